"""Emits the pattern of a `MatcherProgram` with LLVM's `PatternMatch`."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Literal,
    Operand,
    SymbolicConstant,
    Undefined,
    UndefKind,
    collect_dependencies,
    iterate_conjuncts,
)
from verifier.export.cpp import llvm_ops
from verifier.export.cpp.bindings import Bindings, Key, Usage, get_key, suggest_name
from verifier.export.cpp.float_constants import format_float_literal
from verifier.export.cpp.syntax import (
    CodeWriter,
    Expression,
    NameTable,
    build_call,
    join_operator,
    negate_condition,
)
from verifier.ops.op import Flag
from verifier.rewrite.matcher.program import MatcherProgram
from verifier.support.diagnostics import Unsupported

_MAX_LOOP_COUNT = 8
_FLAG_PREFIXES = frozendict({Flag.NSW: "NSW", Flag.NUW: "NUW", Flag.DISJOINT: "Disjoint", Flag.NNEG: "NNeg"})
_FLAG_MATCHER_NAMES = """
    m_NSWAdd m_NUWAdd m_c_NSWAdd m_c_NUWAdd m_NSWSub m_NUWSub m_NSWMul m_NUWMul m_NSWShl m_NUWShl
    m_NSWTrunc m_NUWTrunc m_DisjointOr m_c_DisjointOr m_NNegZExt
"""
_FLAG_MATCHERS = frozenset(_FLAG_MATCHER_NAMES.split())
_LOOSE_LITERALS = frozendict({0: "m_ZeroInt", 1: "m_One", -1: "m_AllOnes"})
_SYMMETRIC_FUNCTIONS = ("==", "!=", "&", "|", "^", "+", "*", "haveNoCommonBitsSet", "Add", "Mul")


def _is_constant(operand: Operand) -> bool:
    return not isinstance(operand, Input | InstructionResult)


def _collect_keys(operands: Sequence[Operand]) -> set[Key]:
    """The keys of `operands` and of everything that they depend on."""
    instructions = collect_dependencies(operands)
    values = [*operands, *[operand for instruction in instructions for operand in instruction.operands]]
    named_values = [
        value for value in values if isinstance(value, Input | SymbolicConstant | InstructionResult)
    ]
    return {*instructions, *map(get_key, named_values)}


def _is_symmetric(precondition: Operand | None, a: Operand, b: Operand) -> bool:
    """Whether exchanging `a` and `b` only reorders conjuncts and the arguments of symmetric functions."""

    def normalize_operand(operand: Operand, renaming: dict[Operand, Operand], depth: int = 0) -> object:
        if not isinstance(operand, Call):
            return operand.value if isinstance(operand, Literal) else renaming.get(operand, operand)
        if depth == 4:
            return object()
        arguments = [normalize_operand(argument, renaming, depth + 1) for argument in operand.arguments]
        name = operand.function.name
        return name, frozenset(arguments) if name.endswith(_SYMMETRIC_FUNCTIONS) else tuple(arguments)

    conjuncts = list(iterate_conjuncts(precondition))
    return {normalize_operand(item, {}) for item in conjuncts} == {
        normalize_operand(item, {a: b, b: a}) for item in conjuncts
    }


class PatternEmitter:
    """`usage` is that of the code after the pattern, and decides which values get a variable.

    The constants of `exact_instructions` may have no poison lanes. `single_use_instructions` get `m_OneUse`.
    `PatternMatch` does not backtrack into a commutative matcher that has succeeded. So where a later test depends on
    the operand order, a loop tries both.
    """

    def __init__(
        self,
        program: MatcherProgram,
        bindings: Bindings,
        names: NameTable,
        usage: Usage,
        exact_instructions: Collection[Instruction],
        single_use_instructions: Collection[Instruction],
    ) -> None:
        self._rule = program.rule
        self._pattern = program.pattern
        self._bindings = bindings
        self._names = names
        self._usage = usage
        self._exact_instructions = exact_instructions
        self._single_use_instructions = single_use_instructions
        self._use_counts = Counter(
            key
            for instruction in self._rule.source
            for operand in instruction.operands
            if isinstance(operand, Input | SymbolicConstant | InstructionResult)
            for key in {
                get_key(operand),
                operand.instruction if isinstance(operand, InstructionResult) else operand,
            }
        )
        self._bound: set[Key] = {self._pattern.root}
        self._bound_earlier: set[Key] = set(self._bound)  # by an earlier call of `match`
        self._postponed: list[Instruction] = []
        self._declared: dict[Key, None] = {}
        self._swap_variables: dict[Instruction, str] = {}
        self._unmatched_flags: dict[Instruction, int] = {}
        #: The constants that no matcher tests, with the `const APInt *` variable that each must equal.
        self.matched_constants: dict[tuple[Instruction, int], str] = {}

    def emit_match(self, writer: CodeWriter) -> None:
        root = self._pattern.root
        conditions = [self._call_match("&I", self._format_instruction(root))]
        conditions += [
            self._call_match(self._bindings.get_pointer(instruction), self._format_instruction(instruction))
            for instruction in self._postponed
        ]
        sibling_matches = []
        for sibling, shared_operand in self._pattern.siblings:
            if isinstance(shared_operand, SymbolicConstant):
                message = (
                    f"{sibling.results[0].name} shares only a constant with the root, so it cannot be found"
                )
                raise Unsupported(message, self._rule.span)
            user = self._names.create_variable("U")
            matcher = self._bind_instruction(sibling)
            sibling_matches.append((sibling, shared_operand, user, self._call_match(user, matcher)))
        if len(self._swap_variables) > _MAX_LOOP_COUNT:
            raise Unsupported(
                f"the source has more than {_MAX_LOOP_COUNT} operand orders to try", self._rule.span
            )
        self._write_declarations(writer)
        for variable in self._swap_variables.values():
            writer.open_loop(f"bool {variable} : {{false, true}}")
        writer.write_guard(*conditions)
        for sibling, shared_operand, user, condition in sibling_matches:
            shared_value = self._find_shared_value(shared_operand, writer)
            writer.open_loop(f"User *{user} : {'I.' if shared_value == '&I' else shared_value + '->'}users()")
            block = self._bindings.call_method(sibling, "getParent")
            writer.write_guard(condition, build_call("SQ.DT->isReachableFromEntry", block))
        writer.write_guard(
            *[item for instruction in self._pattern.instructions for item in self._check_flags(instruction)]
        )

    def _find_shared_value(self, operand: Operand, writer: CodeWriter) -> str:
        """The value that a sibling uses. For a result of an aggregate, opens a loop over its `extractvalue`s."""
        if isinstance(operand, InstructionResult) and len(operand.instruction.results) > 1:
            extract = self._names.create_variable("Extract")
            writer.open_loop(f"User *{extract} : {self._bindings.call_method(operand.instruction, 'users')}")
            return extract
        value = self._bindings.get_value(operand)
        if isinstance(operand, Input):
            writer.write_guard(negate_condition(build_call("isa<Constant>", value)))
        return value

    def _call_match(self, value: str, matcher: Expression) -> Expression:
        self._bound_earlier = set(self._bound)
        return build_call("match", value, matcher)

    def _write_declarations(self, writer: CodeWriter) -> None:
        variables: dict[str, list[str]] = {
            "Value": [],
            "Instruction": [],
            "const APInt": [],
            "const APFloat": [],
        }
        for key in self._declared:
            if isinstance(key, SymbolicConstant):
                variables["const APFloat" if key.format else "const APInt"].append(self._bindings.names[key])
            else:
                variables["Instruction" if isinstance(key, Instruction) else "Value"].append(
                    self._bindings.names[key]
                )
        variables["const APInt"] += self.matched_constants.values()
        for type, names in variables.items():
            if names:
                writer.write_statement(f"{type} {', '.join('*' + name for name in names)};")

    def _check_flags(self, instruction: Instruction) -> Iterator[Expression]:
        """The flags that the matcher of `instruction` does not test, and the equivalent forms that it also accepts."""
        bindings, name = self._bindings, instruction.op.name
        for flag, (subclass, getter, _) in llvm_ops.FLAG_METHODS.items():
            if self._unmatched_flags[instruction] & flag:
                yield llvm_ops.call_flag_method(bindings, instruction, subclass, getter)
        if (
            name == "select" and instruction.fast_math
        ):  # The getters assert this, and types are checked later.
            yield build_call("isa<FPMathOperator>", bindings.get_pointer(instruction))
        for fast_math_flag, (getter, _) in llvm_ops.FAST_MATH_METHODS.items():
            if instruction.fast_math & fast_math_flag:
                yield bindings.call_method(instruction, getter)
        if name == "fneg":  # `m_FNeg` also matches an `fsub`, which may change a NaN.
            yield join_operator("==", bindings.call_method(instruction, "getOpcode"), "Instruction::FNeg")
        if name.startswith(("icmp s", "icmp u")) and (
            instruction in self._exact_instructions or instruction.flags
        ):
            # With `samesign`, `m_SpecificICmp` accepts either signedness.
            yield llvm_ops.call_flag_method(
                bindings, instruction, "ICmpInst", "isSigned" if name[5] == "s" else "isUnsigned"
            )

    def _bind_key(self, key: Key, is_forced: bool = False) -> list[str]:
        """The variable that binds `key`, in a list that is empty if nothing reads it."""
        self._bound.add(key)
        if is_forced or key in self._usage.referenced or self._use_counts[key] > 1:
            self._declared[key] = None
            return [self._bindings.names[key]]
        return []

    def _format_repeat(self, key: Key) -> Expression:
        self._declared.update({key: None} if key is not self._pattern.root else {})
        name = self._bindings.names[key]
        if isinstance(key, SymbolicConstant):
            return build_call("m_DeferredConstant", name)
        if key in self._bound_earlier:
            return build_call("m_Specific", name)
        return build_call("m_DeferredInst" if isinstance(key, Instruction) else "m_Deferred", name)

    def _bind_instruction(self, instruction: Instruction) -> Expression:
        if instruction in self._bound:
            return self._format_repeat(instruction)
        matchers = [] if instruction in self._postponed else [self._format_instruction(instruction)]
        variables = self._bind_key(instruction, is_forced=not matchers)
        matcher = build_call("m_Instruction", *variables, *matchers) if variables else matchers[0]
        return build_call("m_OneUse", matcher) if instruction in self._single_use_instructions else matcher

    def _format_operand(self, instruction: Instruction, index: int) -> Expression:
        operand, is_exact = instruction.operands[index], instruction in self._exact_instructions
        if isinstance(operand, Undefined):
            if operand.kind is UndefKind.POISON:
                return build_call("m_Poison")
            return (
                build_call("m_CombineAnd", "m_UndefValue()", "m_Unless(m_Poison())")
                if is_exact
                else build_call("m_Undef")
            )
        if isinstance(operand, Literal) and operand.format:
            return build_call("m_SpecificFP", format_float_literal(operand, self._rule))
        if isinstance(operand, Literal) and operand.value in _LOOSE_LITERALS and not is_exact:
            return build_call(_LOOSE_LITERALS[operand.value])
        if isinstance(operand, Literal) and -1 <= operand.value < 1 << 63:
            return (
                build_call("m_SpecificInt", operand.value)
                if operand.value >= 0
                else build_call("m_AllOnesForbidPoison")
            )
        if isinstance(operand, Literal | Call):
            if operand.format:
                raise Unsupported("the source has a floating-point constant expression", self._rule.span)
            if (instruction, index) not in self.matched_constants:
                self.matched_constants[instruction, index] = self._names.create_variable("OpC")
            return build_call("m_APInt", self.matched_constants[instruction, index])
        key = get_key(operand)
        if isinstance(key, Instruction):
            return self._bind_instruction(key)
        if isinstance(key, InstructionResult):  # Any `extractvalue` of the result will do.
            matcher = build_call(f"m_ExtractValue<{key.index}>", self._bind_instruction(key.instruction))
            needs_variable = key not in self._bound and key in self._usage.referenced
            return build_call("m_Value", *self._bind_key(key), matcher) if needs_variable else matcher
        if key in self._bound:
            return self._format_repeat(key)
        if isinstance(key, SymbolicConstant):
            return build_call("m_APFloat" if key.format else "m_APInt", *self._bind_key(key, is_forced=True))
        return build_call("m_Value", *self._bind_key(key))

    def _needs_loop(self, instruction: Instruction) -> bool:
        """Whether both operand orders of `instruction` may match, and a later test may accept only one."""
        a, b = instruction.operands[:2]
        if any(_is_constant(operand) or get_key(operand) in self._bound for operand in (a, b)):  # type: ignore[arg-type]
            return False
        if isinstance(a, InstructionResult) and isinstance(b, InstructionResult):
            if a.instruction.op.name not in (b.instruction.op.name, b.instruction.op.commuted_name):
                return False
        elif _collect_keys([a]) < _collect_keys([b]) or _collect_keys([b]) < _collect_keys([a]):
            return False
        inner_instructions = [*collect_dependencies([a, b]), instruction]
        outer_operands = {
            get_key(operand)
            for other in self._rule.source
            if other not in inner_instructions
            for operand in other.operands
            if isinstance(operand, Input | SymbolicConstant | InstructionResult)
        }
        new_keys = _collect_keys([a, b]) - self._bound
        if new_keys & outer_operands:
            return True
        if isinstance(a, Input) and isinstance(b, Input) and _is_symmetric(self._rule.precondition, a, b):
            return False
        return bool(new_keys & self._usage.tested)

    def _order_operands(self, instruction: Instruction) -> list[int]:
        """Binds an input before the instructions that repeat it, so that their operand order is determined."""
        operands, order = instruction.operands, list(range(len(instruction.operands)))

        def has_later_input(index: int) -> bool:
            later_inputs = {operand for operand in operands[index + 1 :] if isinstance(operand, Input)}
            operand = operands[index]
            return isinstance(operand, InstructionResult) and bool(
                later_inputs & _collect_keys([operand]) - self._bound
            )

        if instruction in self._pattern.commuted:
            if has_later_input(0) or (_is_constant(operands[0]) and not _is_constant(operands[1])):
                order[:2] = 1, 0
        elif instruction is self._pattern.root:
            for index in filter(has_later_input, order):
                key, dependencies = get_key(operands[index]), collect_dependencies([operands[index]])  # type: ignore[arg-type]
                if (
                    isinstance(key, Instruction)
                    and key not in self._postponed
                    and self._pattern.commuted.intersection(dependencies)
                ):
                    self._postponed.append(key)
        return order

    def _format_instruction(self, instruction: Instruction) -> Expression:
        op, order = instruction.op, self._order_operands(instruction)
        is_commuted = instruction in self._pattern.commuted or op.commuted_name not in (None, op.name)
        if is_commuted and (
            len(order) > 2 or llvm_ops.get_opcode(op) == "FCmp"
        ):  # These have no `m_c_` matcher.
            assert op.commuted_name
            bound = set(self._bound)
            first = self._format_matcher(instruction, op.name, order, False)
            self._bound = bound
            second = self._format_matcher(
                instruction, op.commuted_name, [order[1], order[0], *order[2:]], False
            )
            return build_call("m_CombineOr", first, second)
        needs_loop = instruction in self._pattern.commuted and self._needs_loop(instruction)
        matcher = self._format_matcher(instruction, op.name, order, is_commuted)
        if not needs_loop:
            return matcher
        if instruction not in self._swap_variables:
            self._swap_variables[instruction] = self._names.create_variable(
                f"Swap {suggest_name(instruction)}"
            )
        return build_call("m_InOrder", self._swap_variables[instruction], matcher)

    def _format_matcher(
        self, instruction: Instruction, op_name: str, order: Sequence[int], is_commuted: bool
    ) -> Expression:
        op, flags, prefix = instruction.op, instruction.flags, "m_c_" if is_commuted else "m_"
        opcode, operands = (
            llvm_ops.get_opcode(op),
            [self._format_operand(instruction, index) for index in order],
        )
        self._unmatched_flags[instruction] = flags
        if opcode == "Call":
            if op.flags & llvm_ops.ARGUMENT_FLAGS:
                operands.append(build_call("m_One" if flags else "m_Value"))
            return build_call(f"{prefix}Intrinsic<{llvm_ops.format_intrinsic(op)}>", *operands)
        if opcode in ("ICmp", "FCmp"):
            return build_call(f"{prefix}Specific{opcode}", llvm_ops.format_predicate(op_name), *operands)
        if opcode == "Xor" and operands[1].text == "m_AllOnes()":
            return build_call("m_Not", operands[0])
        if opcode == "Sub" and operands[0].text == "m_ZeroInt()" and not flags:
            return build_call("m_Neg", operands[1])
        if flags & Flag.EXACT:
            self._unmatched_flags[instruction] = 0
            return build_call("m_Exact", build_call(prefix + opcode, *operands))
        for flag, flag_prefix in _FLAG_PREFIXES.items():
            if flags & flag and prefix + flag_prefix + opcode in _FLAG_MATCHERS:
                self._unmatched_flags[instruction] &= ~flag
                return build_call(prefix + flag_prefix + opcode, *operands)
        return build_call(prefix + opcode, *operands)

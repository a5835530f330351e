"""Lowers a proved rule to the matcher IR, with the checks that make it sound at a match.

A proof assumes one straight-line execution of the source, with no other users. The checks here extend it
to a real function, where matched values have other users and lie in different blocks.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from verifier.dsl.printer import print_operand
from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Operand,
    Rule,
    SymbolicConstant,
    Undefined,
    UndefKind,
    collect_dependencies,
)
from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ops.integer import OPS
from verifier.ops.op import REWRITE_FLAGS, FastMathFlag
from verifier.rewrite.matcher import program as ir
from verifier.rewrite.matcher.ir_mapping import get_ir_flags
from verifier.rewrite.target_info import TargetInfo
from verifier.support.diagnostics import Unsupported
from verifier.verification.proved_rule import ProvedRule

_FREEZE = OPS["freeze"]
_NONDETERMINISTIC_FLAGS = (REWRITE_FLAGS | FastMathFlag.NSZ.value) << FAST_MATH_SHIFT


def _collect_transitive_operands(instruction: Instruction) -> set[Operand]:
    """The transitive operands of `instruction`, all of which dominate it."""
    return {operand for other in collect_dependencies(instruction.results[:1]) for operand in other.operands}


def _iterate_leaf_operands(operand: Operand | None) -> Iterator[Operand]:
    if isinstance(operand, Call):
        for argument in operand.arguments:
            yield from _iterate_leaf_operands(argument)
    elif operand:
        yield operand


def _find_commuted_instructions(rule: Rule) -> frozenset[Instruction]:
    """The source instructions whose swapped operand order can match when the written order does not."""
    use_counts = Counter(_iterate_leaf_operands(rule.precondition))
    use_counts.update(operand for instruction in rule.source for operand in instruction.operands)
    return frozenset(
        instruction
        for instruction in rule.source
        if instruction.op.commuted_name == instruction.op.name
        and instruction.operands[0] is not instruction.operands[1]
        and not all(
            isinstance(operand, Input) and use_counts[operand] == 1 for operand in instruction.operands[:2]
        )
    )


def _build_pattern(rule: Rule) -> ir.Pattern:
    if not isinstance(rule.root, InstructionResult):
        raise Unsupported("the source does not end in an instruction", rule.span)
    matched: list[Instruction] = []
    bound_values: set[Operand] = set()
    siblings = []

    def visit_instruction(instruction: Instruction) -> None:
        matched.append(instruction)
        bound_values.update(instruction.results)
        for operand in instruction.operands:
            if isinstance(operand, Input | SymbolicConstant):
                bound_values.add(operand)
            elif isinstance(operand, InstructionResult) and operand not in bound_values:
                visit_instruction(operand.instruction)

    visit_instruction(rule.root.instruction)
    while unmatched := [instruction for instruction in rule.source if instruction not in matched]:
        links = [
            (instruction, operand)
            for instruction in unmatched
            for operand in instruction.operands
            if operand in bound_values
        ]
        if not links:
            message = f"{unmatched[0].results[0].name} shares no value with the root, so it cannot be found"
            raise Unsupported(message, rule.span)
        siblings.append(min(links, key=lambda link: isinstance(link[1], SymbolicConstant)))
        visit_instruction(siblings[-1][0])
    return ir.Pattern(matched[0], tuple(matched), _find_commuted_instructions(rule), tuple(siblings))


def build_program(proved: ProvedRule, target: TargetInfo) -> ir.MatcherProgram:
    """Raises `Unsupported` if the source cannot be matched from its root."""
    return _ProgramBuilder(proved).build_program(target)


class _ProgramBuilder:
    """Each new instruction is inserted before the first redefined instruction that needs it, its consumer.

    A source instruction that the target reuses is cloned if it depends on a frozen input, or if its own
    replacement uses it: the clone then prevents the replacement from using itself.
    """

    def __init__(self, proved: ProvedRule) -> None:
        self._proved = proved
        self._rule = rule = proved.rule
        self._pattern = _build_pattern(rule)
        self._root = self._pattern.root
        self._frozen_inputs = {operand for operand in rule.inputs if operand.name in proved.coverage.frozen}
        self._exclusive_names = proved.coverage.exclusive
        self._replacements = [
            (replacement.source_value, replacement.target_value)
            for replacement in rule.replacements
            if isinstance(replacement.source_value, InstructionResult)
            and replacement.source_value is not replacement.target_value
        ]
        self._redefined = list(dict.fromkeys(old_value.instruction for old_value, _ in self._replacements))
        self._consumers_of_built: dict[Instruction | Input, list[Instruction]] = {}  # in topological order
        self._consumers_of_reused: dict[
            Input | InstructionResult, list[Instruction]
        ] = {}  # matched values, used unchanged
        self._cloned = {
            instruction
            for instruction in rule.source
            if not self._frozen_inputs.isdisjoint(_collect_transitive_operands(instruction))
        } | {
            old_value.instruction
            for old_value, new_value in self._replacements
            if self._is_used_by_target(new_value, old_value.instruction)
        }
        for old_value, new_value in self._replacements:
            self._record_consumer(new_value, old_value.instruction)
        self._reused = collect_dependencies(self._consumers_of_reused)

    def _is_used_by_target(self, operand: Operand, instruction: Instruction) -> bool:
        """Whether `operand`, or a target instruction that it depends on, uses a result of `instruction`."""
        referenced = [
            operand,
            *[
                inner_operand
                for instruction in collect_dependencies([operand])
                if instruction in self._rule.target
                for inner_operand in instruction.operands
            ],
        ]
        return any(operand in instruction.results for operand in referenced)

    def _record_consumer(self, operand: Operand, consumer: Instruction) -> None:
        if isinstance(operand, InstructionResult) and (
            operand.instruction in self._rule.target or operand.instruction in self._cloned
        ):
            if consumer not in self._consumers_of_built.get(operand.instruction, ()):
                for inner in operand.instruction.operands:
                    self._record_consumer(inner, consumer)
                self._consumers_of_built.setdefault(operand.instruction, []).append(consumer)
        elif isinstance(operand, Input | InstructionResult):
            self._consumers_of_reused.setdefault(operand, []).append(consumer)
            if isinstance(operand, Input) and operand in self._frozen_inputs:
                self._consumers_of_built.setdefault(operand, []).append(consumer)

    def build_program(self, target: TargetInfo) -> ir.MatcherProgram:
        checks = (
            *self._check_progress(),
            *self._check_dominance(),
            *self._check_freezes(),
            *self._check_cloned_floats(),
            *self._check_execution_counts(),
            *self._check_reused_instructions(),
            *self._check_scalar_operands(target),
        )
        steps = tuple(
            ir.Freeze(component, tuple(consumers))
            if isinstance(component, Input)
            else ir.Build(component, tuple(consumers))
            for component, consumers in self._consumers_of_built.items()
        )
        return ir.MatcherProgram(
            self._proved,
            self._pattern,
            checks,
            tuple(self._restrict_flags()),
            steps,
            tuple(self._replacements),
        )

    def _check_progress(self) -> Iterator[ir.Check]:
        """A root that stays live for its other results would match indefinitely."""
        if len(self._root.results) > 1 or self._root not in self._redefined:
            old_values = tuple(old_value for old_value, _ in self._replacements)
            yield ir.AnyUsed("every value that the rule redefines is unused", old_values)
        yield from self._check_distinct(self._redefined)

    def _check_distinct(self, instructions: Sequence[Instruction]) -> Iterator[ir.Check]:
        if len(instructions) > 1:
            yield ir.Distinct("two source lines match the same instruction", tuple(instructions))

    def _check_dominance(self) -> Iterator[ir.Check]:
        pairs = [
            (operand, consumer)
            for operand, consumers in self._consumers_of_reused.items()
            for consumer in consumers
        ]
        # The root's proof may assume that every source instruction ran without undefined behaviour.
        pairs += [
            (instruction.results[0], self._root)
            for instruction in self._rule.source
            if not instruction.op.propagates_poison
        ]
        for operand, consumer in dict.fromkeys(pairs):
            if operand not in consumer.results and operand not in _collect_transitive_operands(consumer):
                reason = f"{print_operand(operand)} does not dominate {consumer.results[0].name}"
                yield ir.Dominates(reason, operand, consumer)
        consumer_sets = {frozenset({instruction}) for instruction in self._redefined}
        for consumers in self._consumers_of_built.values():
            if frozenset(consumers) not in consumer_sets:
                consumer_sets.add(frozenset(consumers))
                yield ir.HasInsertionPoint("no redefined instruction dominates the others", tuple(consumers))

    def _check_freezes(self) -> Iterator[ir.Check]:
        """The proof chooses the result of each source `freeze`, so no user outside the match may observe it."""
        source = self._rule.source
        freezes = [instruction for instruction in source if instruction.op is _FREEZE]
        yield from self._check_distinct(freezes)
        eliminated_freezes = {instruction for instruction in freezes if instruction not in self._reused}
        replaced = {old_value for old_value, _ in self._replacements}
        for instruction in source:
            if not eliminated_freezes.isdisjoint(collect_dependencies(instruction.results[:1])):
                for result in instruction.results:
                    reason = f"the frozen value {result.name} has uses outside the matched pattern"
                    yield ir.NotAnInput(reason, result)
                    if result not in replaced:
                        yield ir.UsedOnlyInMatch(reason, result)

    def _check_cloned_floats(self) -> Iterator[ir.Check]:
        """A clone may choose another NaN or zero sign, so no user outside the match may observe the original."""
        for instruction in self._pattern.instructions:
            is_cloned = instruction in self._consumers_of_built and instruction not in self._redefined
            if is_cloned and instruction.op.is_float and instruction.op.is_nondeterministic:
                result = instruction.results[0]
                yield ir.UsedOnlyInMatch(
                    f"the cloned {result.name} has uses outside the matched pattern", result
                )

    def _check_execution_counts(self) -> Iterator[ir.Check]:
        """The proof chooses the result of a nondeterministic source instruction for one execution of the target.

        That is invalid if a redefined instruction can execute twice on one such result, as in an inner loop.
        A result that stays in the program and that the proof does not choose needs no check.
        """
        for redefined in self._redefined:
            for instruction in collect_dependencies(redefined.results[:1]):
                if instruction is not redefined and self._is_result_chosen(instruction):
                    user_name, name = redefined.results[0].name, instruction.results[0].name
                    reason = f"{user_name} is in a loop that does not contain {name}"
                    yield ir.ExecutesOncePer(reason, redefined, instruction)

    def _is_result_chosen(self, instruction: Instruction) -> bool:
        """Whether `instruction` is nondeterministic and the target may behave as if it had another result."""
        return instruction.op.is_nondeterministic and (
            instruction.results[0].name in self._exclusive_names
            or instruction in self._redefined
            or instruction in self._consumers_of_built
        )

    def _check_reused_instructions(self) -> Iterator[ir.Check]:
        """A reused instruction must compute what it computes in the proof, or a refinement of that."""
        for instruction in self._reused:
            name = instruction.results[0].name
            if any(
                isinstance(operand, Undefined) and operand.kind is UndefKind.UNDEF
                for operand in instruction.operands
            ):
                yield ir.UndefIsNotPoison(f"the reused {name} has poison in place of undef", instruction)
            # Its users would get the new value, which may correspond to another result of the freeze.
            if instruction in self._redefined and any(
                map(self._is_result_chosen, collect_dependencies(instruction.results[:1]))
            ):
                yield ir.Never(
                    f"{name} depends on a nondeterministic value, and is both reused and redefined"
                )

    def _check_scalar_operands(self, target: TargetInfo) -> Iterator[ir.Check]:
        """A proof covers one lane, so a scalar instruction may depend only on uniform values."""
        built = self._rule.target
        scalar_results = [instruction.results[0] for instruction in built if target.is_scalar(instruction.op)]
        for operand in dict.fromkeys(
            operand
            for instruction in collect_dependencies(scalar_results)
            if instruction in built
            for operand in instruction.operands
        ):
            is_matched_result = isinstance(operand, InstructionResult) and operand.instruction not in built
            if is_matched_result or isinstance(operand, Input | SymbolicConstant):
                yield ir.Uniform(
                    f"a scalar instruction would read the divergent {print_operand(operand)}", operand
                )

    def _restrict_flags(self) -> Iterator[ir.RestrictFlags]:
        for instruction in self._reused:
            yield ir.RestrictFlags(instruction, get_ir_flags(instruction), is_reused=True)
        # Another user of a matched instruction must see a result that the proof considers.
        for instruction in self._pattern.instructions[1:]:
            if instruction.op.is_float and instruction not in self._reused:
                yield ir.RestrictFlags(
                    instruction, get_ir_flags(instruction) | ~_NONDETERMINISTIC_FLAGS, is_reused=False
                )

"""Parses one instruction, without its result name and its metadata."""

from collections.abc import Callable

from verifier.ir.attributes import NO_ATTRIBUTES, AttributeSet
from verifier.ir.function import BasicBlock
from verifier.ir.instructions import (
    PLAIN_CALL_SITE,
    AllocaInst,
    AtomicInst,
    BranchInst,
    CallInst,
    CallSite,
    CastInst,
    ExtractElementInst,
    ExtractValueInst,
    FloatOperation,
    GenericOperation,
    GetElementPtrInst,
    InsertElementInst,
    InsertValueInst,
    Instruction,
    LoadInst,
    MemoryAccessInst,
    OperandBundle,
    Operation,
    PhiNode,
    ReturnInst,
    ShuffleVectorInst,
    StoreInst,
    SwitchInst,
    UnreachableInst,
)
from verifier.ir.opcodes import OPS_BY_LLVM_NAME
from verifier.ir.parser.constants import ConstantParser
from verifier.ir.parser.cursor import UnknownSyntaxError
from verifier.ir.parser.types import ModuleContext
from verifier.ir.types import (
    I1,
    VOID,
    FunctionType,
    PointerType,
    Type,
    get_function_type,
    get_integer_type,
    get_pointer_type,
    get_struct_type,
    replace_scalar_type,
)
from verifier.ir.values import ConstantPool, Value
from verifier.ops.op import FLAGS_BY_NAME, FastMathFlag, Op
from verifier.terms.widths import MAX_WIDTH

_FLAG_BITS = frozendict({word: flag.value for word, flag in FLAGS_BY_NAME.items()})
_FAST_MATH_BITS = frozendict(
    {name.lower(): flag.value for name, flag in FastMathFlag.__members__.items() if flag}
)
_ORDERINGS = frozenset({"unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"})


class InstructionParser(ConstantParser):
    """Outside a function it parses only constant expressions. A subclass resolves local names.

    While `is_matchable` is false, no instruction becomes an `Operation`.
    """

    __slots__ = ("is_matchable",)

    def __init__(self, context: ModuleContext, pool: ConstantPool) -> None:
        super().__init__(context, pool)
        self.is_matchable = False

    def parse_value(self, type: Type) -> Value:
        return self.parse_constant(type)

    def parse_block_name(self) -> BasicBlock:
        raise UnknownSyntaxError

    def parse_typed_value(self) -> Value:
        return self.parse_value(self.parse_type())

    def parse_instruction(self) -> Instruction:
        """Raises `UnknownSyntaxError` unless every token is accounted for."""
        opcode = self.take_token()
        parse = _PARSERS.get(opcode)
        if parse is None:
            raise UnknownSyntaxError
        instruction = parse(self, opcode)
        if self.tokens[self.index]:
            raise UnknownSyntaxError
        return instruction

    def parse_constant_expression(self) -> Instruction:
        opcode = self.take_token()
        if opcode == "getelementptr":
            return self._parse_getelementptr(opcode, is_constant=True)
        flags = self._parse_flags(_FLAG_BITS)
        if opcode not in _PARSERS:
            raise UnknownSyntaxError
        self.expect_token("(")
        operands = [self.parse_typed_constant()]
        while self.accept_token(","):
            operands.append(self.parse_typed_constant())
        type = self.parse_type() if self.accept_token("to") else operands[0].type
        self.expect_token(")")
        if op := OPS_BY_LLVM_NAME.get(opcode):
            return GenericOperation(op, flags, type, tuple(operands))
        if len(operands) == 1:
            return CastInst(opcode, operands[0], type)
        return _create_vector_instruction(opcode, tuple(operands))

    def _parse_flags(self, bits_by_word: frozendict[str, int]) -> int:
        flags = 0
        while bits := bits_by_word.get(self.tokens[self.index]):
            flags |= bits
            self.index += 1
        return flags

    def _parse_operands(self) -> tuple[Value, ...]:
        operands = [self.parse_typed_value()]
        while self.accept_token(","):
            operands.append(self.parse_typed_value())
        return tuple(operands)

    def _parse_operand_pair(self, type: Type) -> tuple[Value, Value]:
        first = self.parse_value(type)
        self.expect_token(",")
        return first, self.parse_value(type)

    def _is_lanewise(self, type: Type, operands: tuple[Value, ...]) -> bool:
        """Whether an instruction of `type` on `operands` can be an `Operation`."""
        if not self.is_matchable or not 0 < type.integer_width <= MAX_WIDTH:
            return False
        for operand in operands:  # noqa: SIM110 (a generator costs too much here)
            if not 0 < operand.width <= MAX_WIDTH or operand.lanes != type.lane_count:
                return False
        return True

    def _create_operation(
        self, op: Op, flags: int, type: Type, operands: tuple[Value, ...], fast_math: int = 0
    ) -> Instruction:
        if self._is_lanewise(type, operands):
            return Operation(op, flags, (type.integer_width,), operands)
        return GenericOperation(op, flags, type, operands, fast_math)

    # Arithmetic

    def _parse_binary(self, opcode: str) -> Instruction:
        flags = self._parse_flags(_FLAG_BITS)
        type = self.parse_type()
        return self._create_operation(OPS_BY_LLVM_NAME[opcode], flags, type, self._parse_operand_pair(type))

    def _parse_icmp(self, opcode: str) -> Instruction:
        flags = self._parse_flags(_FLAG_BITS)
        op = OPS_BY_LLVM_NAME[f"icmp {self.take_token()}"]
        type = self.parse_type()
        return self._create_operation(
            op, flags, replace_scalar_type(type, I1), self._parse_operand_pair(type)
        )

    def _parse_select_or_freeze(self, opcode: str) -> Instruction:
        fast_math = self._parse_flags(_FAST_MATH_BITS)
        operands = self._parse_operands()
        return self._create_operation(OPS_BY_LLVM_NAME[opcode], 0, operands[-1].type, operands, fast_math)

    def _parse_cast(self, opcode: str) -> Instruction:
        flags, fast_math = self._parse_flags(_FLAG_BITS), self._parse_flags(_FAST_MATH_BITS)
        value = self.parse_typed_value()
        self.expect_token("to")
        type = self.parse_type()
        if op := OPS_BY_LLVM_NAME.get(opcode):
            return self._create_operation(op, flags, type, (value,))
        return CastInst(opcode, value, type, flags, fast_math)

    def _parse_float_operation(self, opcode: str) -> Instruction:
        fast_math = self._parse_flags(_FAST_MATH_BITS)
        predicate = self.take_token() if opcode == "fcmp" else ""
        type = self.parse_type()
        operands = (self.parse_value(type),) if opcode == "fneg" else self._parse_operand_pair(type)
        return FloatOperation(
            opcode, replace_scalar_type(type, I1) if predicate else type, operands, fast_math, predicate
        )

    # Vectors and aggregates

    def _parse_vector_instruction(self, opcode: str) -> Instruction:
        return _create_vector_instruction(opcode, self._parse_operands())

    def _parse_aggregate_instruction(self, opcode: str) -> Instruction:
        aggregate = self.parse_typed_value()
        self.expect_token(",")
        member = None
        if opcode == "insertvalue":
            member = self.parse_typed_value()
            self.expect_token(",")
        indices = [self.parse_number()]
        while self.accept_token(","):
            indices.append(self.parse_number())
        if member:
            return InsertValueInst(aggregate, member, tuple(indices))
        return ExtractValueInst(aggregate, tuple(indices))

    # Memory

    def _parse_memory_access(self, opcode: str) -> Instruction:
        is_atomic, is_volatile = self.accept_token("atomic"), self.accept_token("volatile")
        type = self.parse_type()
        stored_value = self.parse_value(type) if opcode == "store" else None
        self.expect_token(",")
        pointer_type = self.parse_type()
        assert isinstance(pointer_type, PointerType)
        pointer = self.parse_value(pointer_type)
        sync_scope, ordering = self._parse_atomic_ordering() if is_atomic else ("", "")
        alignment = self._parse_alignment()
        access: MemoryAccessInst
        if stored_value:
            access = StoreInst(stored_value, pointer, alignment, pointer_type.address_space)
        else:
            access = LoadInst(type, pointer, alignment, pointer_type.address_space)
        access.is_volatile, access.sync_scope, access.ordering = is_volatile, sync_scope, ordering
        return access

    def _parse_atomic(self, opcode: str) -> Instruction:
        modifiers, operands = [], list[Value]()
        while opcode != "fence" and self.peek_token() not in ("ptr", ""):
            modifiers.append(self.take_token())
        while opcode != "fence" and (not operands or self.accept_token(",")):
            operands.append(self.parse_typed_value())
        type = operands[1].type if operands else VOID
        if opcode == "cmpxchg":
            type = get_struct_type((type, get_integer_type(1)), False)
        atomic = AtomicInst(opcode, type, tuple(operands), tuple(modifiers))
        atomic.sync_scope, atomic.ordering = self._parse_atomic_ordering()
        if opcode == "cmpxchg":
            atomic.ordering += f" {self.take_token()}"
        atomic.alignment = self._parse_alignment() if operands else 0
        return atomic

    def _parse_atomic_ordering(self) -> tuple[str, str]:
        sync_scope = ""
        if self.accept_token("syncscope"):
            self.expect_token("(")
            sync_scope = self.take_token()[1:-1]
            self.expect_token(")")
        if (ordering := self.take_token()) not in _ORDERINGS:
            raise UnknownSyntaxError
        return sync_scope, ordering

    def _parse_alignment(self) -> int:
        self.expect_token(",")
        self.expect_token("align")
        return self.parse_number()

    def _parse_alloca(self, opcode: str) -> Instruction:
        allocated_type, count = self.parse_type(), None
        if self.peek_token() == "," and self.tokens[self.index + 1] != "align":
            self.index += 1
            count = self.parse_typed_value()
        alignment = self._parse_alignment()
        return AllocaInst(
            allocated_type, count, alignment, self.parse_address_space() if self.accept_token(",") else 0
        )

    def _parse_getelementptr(self, opcode: str, is_constant: bool = False) -> Instruction:
        is_inbounds, is_nusw, is_nuw = map(self.accept_token, ("inbounds", "nusw", "nuw"))
        if is_constant:
            self.expect_token("(")
        source_type = self.parse_type()
        self.expect_token(",")
        instruction = GetElementPtrInst(source_type, self._parse_operands())
        if is_constant:
            self.expect_token(")")
        instruction.is_inbounds, instruction.is_nusw, instruction.is_nuw = (
            is_inbounds,
            is_inbounds or is_nusw,
            is_nuw,
        )
        return instruction

    # Calls

    def _parse_call(self, opcode: str) -> Instruction:
        tail_kind = "" if opcode == "call" else opcode
        if tail_kind:
            self.expect_token("call")
        fast_math, convention = self._parse_flags(_FAST_MATH_BITS), self.parse_convention()
        return_attributes = self.parse_attributes()
        if "addrspace" in return_attributes:  # the callee's
            raise UnknownSyntaxError
        type = self.parse_type()
        variadic_type = self._parse_variadic_type(type) if self.accept_token("(") else None
        callee = self.parse_value(get_pointer_type(0))
        self.expect_token("(")
        operands, parameter_attributes = self._parse_arguments()
        group = self.take_token() if self.peek_token()[:1] == "#" else ""
        function_attributes = self.context.get_attribute_group(group) if group else NO_ATTRIBUTES
        bundles = self.parse_list(lambda: self._parse_bundle(operands), "]") if self.accept_token("[") else []
        call_site = CallSite(
            tail_kind, convention, return_attributes, parameter_attributes, function_attributes
        )
        if not (tail_kind or convention or call_site.has_attributes()):
            call_site = PLAIN_CALL_SITE
        call = CallInst(type, (*operands, callee), call_site, tuple(bundles))
        call.fast_math, call.variadic_type = fast_math, variadic_type
        if type.integer_width and call.is_plain_call() and (matched := call.match_operation()):
            op, flags, op_operands = matched
            if self._is_lanewise(type, op_operands):
                operation = Operation(op, flags, (type.integer_width,), op_operands)
                operation.call_site = call_site
                return operation
        return call

    def _parse_variadic_type(self, return_type: Type) -> FunctionType:
        parameter_types = []
        while not self.accept_token("..."):
            parameter_types.append(self.parse_type())
            self.expect_token(",")
        self.expect_token(")")
        return get_function_type(return_type, tuple(parameter_types), is_variadic=True)

    def _parse_arguments(self) -> tuple[list[Value], tuple[AttributeSet, ...]]:
        arguments: list[Value] = []
        attributes = []
        while not self.accept_token(")"):
            if arguments:
                self.expect_token(",")
            type = self.parse_type()
            attributes.append(self.parse_attributes())
            arguments.append(self.parse_value(type))
        return arguments, tuple(attributes)

    def _parse_bundle(self, operands: list[Value]) -> OperandBundle:
        """Appends the bundle's operands to `operands`."""
        tag = self.take_token()[1:-1]
        self.expect_token("(")
        bundle_operands = self.parse_list(self.parse_typed_value, ")")
        operands += bundle_operands
        return OperandBundle(tag, len(bundle_operands))

    # Control flow

    def _parse_label(self) -> BasicBlock:
        self.expect_token("label")
        return self.parse_block_name()

    def _parse_phi(self, opcode: str) -> Instruction:
        fast_math = self._parse_flags(_FAST_MATH_BITS)
        type, values, blocks = self.parse_type(), [], []
        while self.accept_token("["):
            values.append(self.parse_value(type))
            self.expect_token(",")
            blocks.append(self.parse_block_name())
            self.expect_token("]")
            self.accept_token(",")
        return PhiNode(type, tuple(values), blocks, fast_math)

    def _parse_return(self, opcode: str) -> Instruction:
        return ReturnInst(() if self.accept_token("void") else (self.parse_typed_value(),))

    def _parse_branch(self, opcode: str) -> Instruction:
        if self.peek_token() == "label":
            return BranchInst((), [self._parse_label()])
        condition = self.parse_typed_value()
        self.expect_token(",")
        true_block = self._parse_label()
        self.expect_token(",")
        return BranchInst((condition,), [true_block, self._parse_label()])

    def _parse_switch(self, opcode: str) -> Instruction:
        operands, successors = [], []
        while not self.accept_token("]"):
            operands.append(self.parse_typed_value())
            self.expect_token(",")
            successors.append(self._parse_label())
            self.accept_token("[")
        return SwitchInst(tuple(operands), successors)

    def _parse_unreachable(self, opcode: str) -> Instruction:
        return UnreachableInst()


def _create_vector_instruction(opcode: str, operands: tuple[Value, ...]) -> Instruction:
    vector_type = operands[0].type
    if opcode == "extractelement":
        return ExtractElementInst(vector_type.scalar_type, operands)
    if opcode == "insertelement":
        return InsertElementInst(vector_type, operands)
    return ShuffleVectorInst(replace_scalar_type(operands[2].type, vector_type.scalar_type), operands)


_PARSERS: frozendict[str, Callable[[InstructionParser, str], Instruction]] = frozendict(
    {
        opcode: parse
        for opcodes, parse in {
            "add sub mul udiv sdiv urem srem shl lshr ashr and or xor": InstructionParser._parse_binary,
            "icmp": InstructionParser._parse_icmp,
            "select freeze": InstructionParser._parse_select_or_freeze,
            "trunc zext sext bitcast ptrtoint ptrtoaddr inttoptr addrspacecast": InstructionParser._parse_cast,
            "fptrunc fpext fptoui fptosi uitofp sitofp": InstructionParser._parse_cast,
            "fneg fadd fsub fmul fdiv frem fcmp": InstructionParser._parse_float_operation,
            "extractelement insertelement shufflevector": InstructionParser._parse_vector_instruction,
            "extractvalue insertvalue": InstructionParser._parse_aggregate_instruction,
            "load store": InstructionParser._parse_memory_access,
            "atomicrmw cmpxchg fence": InstructionParser._parse_atomic,
            "alloca": InstructionParser._parse_alloca,
            "getelementptr": InstructionParser._parse_getelementptr,
            "call tail musttail notail": InstructionParser._parse_call,
            "phi": InstructionParser._parse_phi,
            "ret": InstructionParser._parse_return,
            "br": InstructionParser._parse_branch,
            "switch": InstructionParser._parse_switch,
            "unreachable": InstructionParser._parse_unreachable,
        }.items()
        for opcode in opcodes.split()
    }
)

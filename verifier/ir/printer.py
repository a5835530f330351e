"""Prints the IR as LLVM text. An operation that LLVM IR lacks is printed as a rule writes it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count
from typing import Any

from verifier.ir.attributes import AttributeSet, MetadataAttachment
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import (
    AllocaInst,
    AtomicInst,
    BranchInst,
    CallInst,
    CallSite,
    CastInst,
    DebugRecord,
    ExtractValueInst,
    FloatOperation,
    GenericOperation,
    GetElementPtrInst,
    InsertValueInst,
    Instruction,
    LoadInst,
    MemoryAccessInst,
    Operation,
    PhiNode,
    ReturnInst,
    StoreInst,
    SwitchInst,
    UnknownInst,
    UnknownNonTerminator,
    UnknownTerminator,
)
from verifier.ir.module import Module
from verifier.ir.opcodes import FAST_MATH_SHIFT, IMMEDIATE_FLAGS
from verifier.ir.types import PointerType
from verifier.ir.values import Value
from verifier.ops.op import FastMathFlag, Op, get_fast_math_names, get_flag_names
lazy from verifier.ir.float_operations import print_float_constant

_DECLARED_INTRINSIC = re.compile(r"\ndeclare [^@\n]*@(llvm\.[\w.]+)\(")
_CLAUSES_BEFORE_ATTRIBUTES = ("unnamed_addr", "local_unnamed_addr", "addrspace")
_CAST_OPCODES = frozenset(
    {"trunc", "zext", "sext", "bitcast", "fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui"}
)
_FLOAT_SUFFIXES = frozendict(half="f16", bfloat="bf16", float="f32", double="f64")


def print_module(module: Module) -> str:
    declarations: dict[str, str] = {}
    parts = [
        part if isinstance(part, str) else Printer(part, declarations).print_function()
        for part in module.parts
    ]
    return append_declarations("".join(parts), declarations)


def append_declarations(module_text: str, declarations: dict[str, str]) -> str:
    """Appends each of the intrinsics' `declarations` that `module_text` lacks."""
    declared = set(_DECLARED_INTRINSIC.findall("\n" + module_text) if declarations else ())
    return module_text + "".join(f"\n{line}\n" for name, line in declarations.items() if name not in declared)


def print_function(function: Function) -> str:
    return Printer(function).print_function() + "\n"


@cache
def _print_opcode(name: str, flags: int, fast_math: int = 0) -> str:
    """`name` may end in a predicate, which follows the flags."""
    opcode, *predicate = name.split()
    fast_math |= flags >> FAST_MATH_SHIFT
    is_fast = fast_math == FastMathFlag.FAST
    fast_math_words = ["fast"] if is_fast else get_fast_math_names(fast_math)
    return " ".join([opcode, *get_flag_names(flags), *fast_math_words, *predicate])


def _print_constant(constant: Value) -> str:
    assert constant.const is not None
    if constant.width < 0:
        return print_float_constant(constant.width, constant.const, constant.lanes)
    half = 1 << constant.width - 1
    lane = str((constant.const ^ half) - half) if half > 1 else "true" if constant.const else "false"
    if constant.lanes:
        return f"splat (i{constant.width} {lane})" if constant.const else "zeroinitializer"
    return lane


def _mangle_type(value: Value) -> str:
    lane = _FLOAT_SUFFIXES[value.type.scalar_type.text] if value.width < 0 else f"i{value.width}"
    return f".v{value.lanes}{lane}" if value.lanes else f".{lane}"


def _print_result_type(operation: Operation) -> str:
    if len(operation.results) == 1:
        return operation.type.text
    return f"{{ {operation.type.text}, {operation.results[1].type.text} }}"


def _join_words(*words: str) -> str:
    return " ".join(filter(None, words))


class Printer:
    """Numbered values keep their numbers, as LLVM allows gaps, so labels and block addresses stay valid.

    `declarations` collects the declaration of each intrinsic that an `Operation` calls.
    """

    def __init__(self, function: Function, declarations: dict[str, str] | None = None) -> None:
        self._function = function
        self._declarations = {} if declarations is None else declarations
        self._names: dict[Value | BasicBlock, str] = {}
        self._unused_names = self._generate_unused_names()

    def _generate_unused_names(self) -> Iterator[str]:
        function = self._function
        used_names = {
            value.name for instruction in function.list_instructions() for value in instruction.results
        }
        used_names.update(argument.name for argument in function.arguments)
        used_names.update(block.name for block in function.blocks)
        yield from (name for number in count() if (name := f"%v{number}") not in used_names)

    def print_function(self) -> str:
        function = self._function
        if function.body_text:
            return f"{self.print_header()} {{\n{function.body_text}}}"
        lines = [self.print_header() + " {"]
        for index, block in enumerate(function.blocks):
            if label_line := self._print_label(block, is_entry=not index):
                lines.append(f"\n{label_line}" if index else label_line)
            lines += map(self.print_instruction, block)
        return "\n".join([*lines, "}"])

    def _print_label(self, block: BasicBlock, is_entry: bool) -> str:
        if block.label_line is not None:
            return block.label_line
        if is_entry and not block.name and not block.successors:
            return ""
        return f"{self.get_block_name(block)[1:]}:"

    def print_header(self) -> str:
        function = self._function
        parameters = [
            _join_words(argument.type.text, argument.attributes.text, self.get_name(argument))
            for argument in function.arguments
        ]
        clauses: tuple[list[str], list[str]] = [], []
        for keyword, argument in function.clauses.items():
            clause = keyword + argument if argument[:1] in ("", "(") else f"{keyword} {argument}"
            clauses[keyword not in _CLAUSES_BEFORE_ATTRIBUTES].append(clause)
        return _join_words(
            "define",
            *function.qualifiers,
            function.convention,
            function.return_attributes.text,
            function.return_type.text,
            f"@{function.name}({', '.join(parameters + ['...'] * function.is_variadic)})",
            *clauses[0],
            self.print_function_attributes(function.attributes),
            *clauses[1],
            *self.print_attachments(function.metadata),
        )

    def print_function_attributes(self, attributes: AttributeSet) -> str:
        return attributes.group or attributes.text

    def print_attachments(self, attachments: Sequence[MetadataAttachment]) -> list[str]:
        return [f"!{kind} {node.name}" for kind, node in attachments]

    def get_name(self, value: Value) -> str:
        """The text of `value` as an operand, without its type."""
        if value.name:
            return value.name
        name = self._names.get(value)
        if name is None:
            name = next(self._unused_names) if value.const is None else _print_constant(value)
            self._names[value] = name
        return name

    def get_block_name(self, block: BasicBlock) -> str:
        if not block.name and block not in self._names:
            self._names[block] = next(self._unused_names)
        return block.name or self._names[block]

    def _print_operands(self, values: Sequence[Value]) -> str:
        return ", ".join([f"{value.type.text} {value.name or self.get_name(value)}" for value in values])

    def print_as_rule(self, operation: Instruction) -> str:
        """An operation on one line, much as a rule writes it."""
        assert operation.op
        results = ", ".join(map(self.get_name, operation.results))
        opcode = _print_opcode(operation.op.name, operation.flags)
        return f"{results} = {opcode} {self._print_operands(operation.operands)}"

    def print_instruction(self, instruction: Instruction) -> str:
        """The indented line, with its result's name and its metadata."""
        if isinstance(instruction, Operation) and not instruction.op.llvm_name:
            return "  " + self.print_as_rule(instruction)
        text = self.print_code(instruction) + instruction.debug_location
        if instruction.metadata:
            text = ", ".join([text, *self.print_attachments(instruction.metadata)])
        if len(instruction.results) > 1 and isinstance(instruction, Operation):
            return self._print_with_extracts(instruction, text)
        return (
            f"  {self.get_name(instruction)} = {text}"
            if instruction.name or instruction.users or instruction.op
            else f"  {text}"
        )

    def print_code(self, instruction: Instruction) -> str:
        """The instruction without its result's name and its metadata."""
        return _PRINTERS.get(type(instruction), Printer._print_opcode_and_operands)(self, instruction)

    def _print_with_extracts(self, operation: Operation, call_text: str) -> str:
        struct_name, struct_type = next(self._unused_names), _print_result_type(operation)
        lines = [f"  {struct_name} = {call_text}"]
        for index, result in enumerate(operation.results):
            if result.users:
                extract = f"extractvalue {struct_type} {struct_name}, {index}{operation.debug_location}"
                lines.append(f"  {self.get_name(result)} = {extract}")
        return "\n".join(lines)

    def _print_opcode_and_operands(self, instruction: Instruction) -> str:
        return _join_words(instruction.opcode, self._print_operands(instruction.operands))

    def _print_arithmetic(self, opcode: str, instruction: Instruction) -> str:
        """Two operands share one type."""
        operands = instruction.operands
        if len(operands) == 2:
            first, second = operands
            first_name, second_name = first.name or self.get_name(first), second.name or self.get_name(second)
            return f"{opcode} {first.type.text} {first_name}, {second_name}"
        cast = f" to {instruction.type.text}" if instruction.opcode in _CAST_OPCODES else ""
        return f"{opcode} {self._print_operands(operands)}{cast}"

    def _print_operation(self, operation: Operation) -> str:
        op = operation.op
        if op.llvm_name and op.llvm_name.startswith("llvm."):
            return self._print_intrinsic_call(op, operation)
        return self._print_arithmetic(_print_opcode(op.llvm_name or op.name, operation.flags), operation)

    def _print_generic_operation(self, instruction: GenericOperation) -> str:
        opcode = _print_opcode(instruction.generic_op.name, instruction.flags, instruction.fast_math)
        return self._print_arithmetic(opcode, instruction)

    def _print_float_operation(self, instruction: FloatOperation) -> str:
        opcode = _print_opcode(f"{instruction.opcode} {instruction.predicate}", 0, instruction.fast_math)
        return self._print_arithmetic(opcode, instruction)

    def _print_cast(self, cast: CastInst) -> str:
        opcode = _print_opcode(cast.opcode, cast.flags, cast.fast_math)
        return f"{opcode} {self._print_operands(cast.operands)} to {cast.type.text}"

    def _print_aggregate_instruction(self, instruction: ExtractValueInst | InsertValueInst) -> str:
        return ", ".join([self._print_opcode_and_operands(instruction), *map(str, instruction.indices)])

    def _print_memory_access(self, access: MemoryAccessInst) -> str:
        operands = self._print_operands(access.operands)
        if isinstance(access, LoadInst):
            operands = f"{access.type.text}, {operands}"
        if access.is_volatile:
            operands = f"volatile {operands}"
        if access.ordering:
            scope = access.sync_scope and f'syncscope("{access.sync_scope}")'
            operands = _join_words("atomic", operands, scope, access.ordering)
        return f"{access.opcode} {operands}, align {access.alignment}"

    def _print_atomic(self, atomic: AtomicInst) -> str:
        scope = atomic.sync_scope and f'syncscope("{atomic.sync_scope}")'
        operands = self._print_operands(atomic.operands)
        text = _join_words(atomic.opcode, *atomic.modifiers, operands, scope, atomic.ordering)
        return f"{text}, align {atomic.alignment}" if atomic.operands else text

    def _print_alloca(self, alloca: AllocaInst) -> str:
        assert isinstance(alloca.type, PointerType)
        address_space = alloca.type.address_space
        parts = (
            alloca.allocated_type.text,
            self._print_operands(alloca.operands),
            f"align {alloca.alignment}",
            f"addrspace({address_space})" if address_space else "",
        )
        return f"alloca {', '.join(filter(None, parts))}"

    def _print_getelementptr(self, instruction: GetElementPtrInst) -> str:
        flags = (
            " inbounds" if instruction.is_inbounds else " nusw" * instruction.is_nusw
        ) + " nuw" * instruction.is_nuw
        return f"getelementptr{flags} {instruction.source_type.text}, {self._print_operands(instruction.operands)}"

    def _print_call_site(
        self,
        call_site: CallSite,
        fast_math: int,
        type: str,
        callee: str,
        arguments: Sequence[tuple[str, str]],
    ) -> str:
        """`arguments` has the type and the name of each argument."""
        argument_texts = [
            _join_words(type, call_site.get_parameter_attributes(index).text, name)
            for index, (type, name) in enumerate(arguments)
        ]
        return _join_words(
            call_site.tail_kind,
            _print_opcode("call", 0, fast_math),
            call_site.convention,
            call_site.return_attributes.text,
            type,
            f"{callee}({', '.join(argument_texts)})",
            self.print_function_attributes(call_site.function_attributes),
        )

    def _print_call(self, call: CallInst) -> str:
        arguments = [(argument.type.text, self.get_name(argument)) for argument in call.arguments]
        type = call.variadic_type or call.type
        text = self._print_call_site(
            call.call_site, call.fast_math, type.text, self.get_name(call.callee), arguments
        )
        if not call.bundles:
            return text
        bundles = [
            f'"{tag}"({self._print_operands(operands)})' for tag, operands in call.list_bundle_operands()
        ]
        return f"{text} [ {', '.join(bundles)} ]"

    def _print_intrinsic_call(self, op: Op, operation: Operation) -> str:
        name = f"{op.llvm_name}{_mangle_type(operation)}"
        if op.result_types[0] != op.operand_types[0]:
            name += _mangle_type(operation.operands[0])
        arguments = [(operand.type.text, self.get_name(operand)) for operand in operation.operands]
        parameters, result_type = [type for type, _ in arguments], _print_result_type(operation)
        if op.name == "is.fpclass":
            name = f"{op.llvm_name}{_mangle_type(operation.operands[0])}"
            parameters[1], arguments[1] = "i32 immarg", ("i32", str(operation.operands[1].const))
        if op.flags & IMMEDIATE_FLAGS:
            parameters.append("i1 immarg")
            arguments.append(("i1", "true" if operation.flags & IMMEDIATE_FLAGS else "false"))
        self._declarations[name] = f"declare {result_type} @{name}({', '.join(parameters)})"
        fast_math = operation.flags >> FAST_MATH_SHIFT
        return self._print_call_site(operation.call_site, fast_math, result_type, f"@{name}", arguments)

    def _print_phi(self, phi: PhiNode) -> str:
        incoming = [
            f"[ {self.get_name(value)}, {self.get_block_name(block)} ]"
            for value, block in zip(phi.operands, phi.incoming_blocks, strict=True)
        ]
        return f"{_print_opcode('phi', 0, phi.fast_math)} {phi.type.text} {', '.join(incoming)}"

    def _print_return(self, instruction: ReturnInst) -> str:
        return f"ret {self._print_operands(instruction.operands) or 'void'}"

    def _print_branch(self, branch: BranchInst) -> str:
        labels = ", ".join([f"label {self.get_block_name(block)}" for block in branch.successors])
        return f"br {self._print_operands(branch.operands)}, {labels}" if branch.operands else f"br {labels}"

    def _print_switch(self, switch: SwitchInst) -> str:
        default, *cases = [
            f"{self._print_operands([value])}, label {self.get_block_name(block)}"
            for value, block in zip(switch.operands, switch.successors, strict=True)
        ]
        return "".join([f"switch {default} [", *[f"\n    {case}" for case in cases], "\n  ]"])

    def _print_unknown(self, instruction: UnknownInst) -> str:
        return _interleave_fragments(
            instruction.fragments, [value.name or self.get_name(value) for value in instruction.operands]
        )

    def _print_debug_record(self, record: DebugRecord) -> str:
        return _interleave_fragments(
            record.fragments, [self._get_described_name(value) for value in record.described_values]
        )

    def _get_described_name(self, value: Value) -> str:
        """What a debug record shows for `value`: its replacement, or poison if it was erased without one."""
        visited = set()
        while value.instruction and not (
            value.instruction.block and (value.users or len(value.instruction.results) == 1)
        ):
            if value.replacement is None or value in visited:
                return "poison"
            visited.add(value)
            value = value.replacement
        return self.get_name(value)


def _interleave_fragments(fragments: Sequence[str], names: Sequence[str]) -> str:
    text = fragments[0]
    for index, name in enumerate(names, 1):
        text += name + fragments[index]
    return text


#: An instruction of any other class is printed as its opcode and its typed operands.
_PRINTERS: frozendict[type[Instruction], Callable[[Printer, Any], str]] = frozendict(
    {
        Operation: Printer._print_operation,
        GenericOperation: Printer._print_generic_operation,
        FloatOperation: Printer._print_float_operation,
        CastInst: Printer._print_cast,
        ExtractValueInst: Printer._print_aggregate_instruction,
        InsertValueInst: Printer._print_aggregate_instruction,
        LoadInst: Printer._print_memory_access,
        StoreInst: Printer._print_memory_access,
        AtomicInst: Printer._print_atomic,
        AllocaInst: Printer._print_alloca,
        GetElementPtrInst: Printer._print_getelementptr,
        CallInst: Printer._print_call,
        PhiNode: Printer._print_phi,
        ReturnInst: Printer._print_return,
        BranchInst: Printer._print_branch,
        SwitchInst: Printer._print_switch,
        UnknownNonTerminator: Printer._print_unknown,
        UnknownTerminator: Printer._print_unknown,
        DebugRecord: Printer._print_debug_record,
    }
)

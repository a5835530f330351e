"""The subset of LLVM IR that the back end supports. The checks name each rejected construct, and modify nothing."""

import re

from verifier.amdgpu.abi.allowlist import check_module_abi, check_module_output
from verifier.amdgpu.abi.calling_conventions import POINTER_INTRINSICS, IdIntrinsic, TargetOS, parse_target_os
from verifier.amdgpu.abi.types import (
    GLOBAL_POINTER,
    POINTER_TYPES,
    SUPPORTED_TYPES,
    SUPPORTED_WIDTHS,
    has_supported_layout,
)
from verifier.ir.function import Function
from verifier.ir.instructions import (
    CallInst,
    CastInst,
    DebugRecord,
    GetElementPtrInst,
    Instruction,
    LoadInst,
    MemoryAccessInst,
    ReturnInst,
)
from verifier.ir.module import Module
from verifier.ir.values import OTHER, AggregateConstant, Argument, NullConstant, Value
from verifier.support.diagnostics import InputError, Span, Unsupported

MAX_INSTRUCTIONS = 1_000_000
ID_INTRINSICS = frozenset(intrinsic.value for intrinsic in IdIntrinsic)
BUFFER_STORE_INTRINSICS = frozenset(
    f"llvm.amdgcn.raw.{kind}buffer.store.i{width}" for kind in ("", "ptr.") for width in SUPPORTED_WIDTHS[1:]
)

_SUPPORTED_CALLS = ID_INTRINSICS | BUFFER_STORE_INTRINSICS | set(POINTER_INTRINSICS)
_HINT_CALLS = ("llvm.assume", "llvm.donothing", "llvm.experimental.noalias.scope.decl")
_CASTS = ("ptrtoint", "inttoptr", "addrspacecast", "bitcast")
_TRIPLE = re.compile(
    r"amdgcn(-(amd|mesa|unknown|))?(-(amdhsa|amdpal|mesa3d|unknown|)(-(amdgiz|amdgizcl|opencl|unknown|))?)?"
)


def create_unsupported_error(function: Function, instruction: Instruction, construct: str) -> Unsupported:
    return Unsupported(f"{construct} is not supported", function.get_span(instruction))


def list_instructions_within_limit(function: Function) -> list[Instruction]:
    instructions = function.list_instructions()
    if len(instructions) > MAX_INSTRUCTIONS:
        message = f"the function is larger than the limit of {MAX_INSTRUCTIONS} instructions"
        raise InputError(message, function.get_span())
    return instructions


def check_triple(triple: str, span: Span | None = None) -> None:
    if triple.partition("-")[0] != "amdgcn":
        hint = "pass --mtriple amdgcn-amd-amdpal"
        raise InputError(f"the triple '{triple}' is not AMDGPU's", span, hint)
    if not _TRIPLE.fullmatch(triple):
        hint = "use amdgcn-amd-amdhsa, amdgcn-amd-amdpal or amdgcn--"
        raise Unsupported(f"the triple '{triple}' is not supported", span, hint)


def check_module(module: Module, triple: str) -> None:
    check_triple(triple, module.find_text("target triple") if triple == module.triple else None)
    check_module_abi(module)
    check_module_output(module)
    for function in module.functions:
        if parse_target_os(triple) is TargetOS.HSA and function.convention in ("amdgpu_ps", "amdgpu_cs"):
            raise InputError(f"the amdhsa triple has no {function.convention} functions", function.get_span())
    if parse_target_os(triple) is TargetOS.HSA:
        _check_descriptor_symbols(module)


def _check_descriptor_symbols(module: Module) -> None:
    functions = {function.name.strip('"'): function for function in module.functions}
    for name, function in functions.items():
        if function.convention == "amdgpu_kernel" and (other := functions.get(f"{name}.kd")):
            raise InputError(
                f"@{other.name} is also the symbol of @{name}'s kernel descriptor", other.get_span()
            )


def is_hint(instruction: Instruction) -> bool:
    """Whether `instruction` only informs the optimiser or a debugger."""
    if isinstance(instruction, CallInst):
        return instruction.callee_name in _HINT_CALLS
    return isinstance(instruction, DebugRecord)


def check_subset(function: Function) -> None:
    """Raises `Unsupported` unless `function` is one block of instructions that pass `check_instruction`."""
    for instruction in list_instructions_within_limit(function):
        check_instruction(function, instruction)
    if len(function.blocks) > 1:
        raise create_unsupported_error(function, function.blocks[1].end.next, "a second basic block")


def check_instruction(function: Function, instruction: Instruction) -> None:
    """Accepts scalar integer operations, accesses, address arithmetic, ids, hints and a return."""
    operands = instruction.operands
    if (op := instruction.op) is None:
        if is_hint(instruction):
            return
        _check_non_operation(function, instruction)
        if isinstance(instruction, CallInst):
            operands = instruction.arguments
    elif instruction.lanes:
        if op.llvm_name and op.llvm_name.startswith("llvm."):
            callee = f"{op.llvm_name}.v{instruction.lanes}i{instruction.width}"
            raise create_unsupported_error(function, instruction, f"'call' to @{callee}")
        raise create_unsupported_error(function, instruction, f"'{instruction.opcode}'")
    if instruction.width and instruction.width not in SUPPORTED_WIDTHS:
        raise create_unsupported_error(function, instruction, f"the type {instruction.type}")
    for value in operands:
        if value.instruction is None:
            check_leaf_operand(function, instruction, value)


def check_leaf_operand(function: Function, user: Instruction, value: Value) -> None:
    """Accepts an argument, or a constant of a supported type that needs no relocation or evaluation."""
    if value.declared_type not in SUPPORTED_TYPES:
        raise create_unsupported_error(function, user, f"the type {value.type}")
    if value.shape is not OTHER or isinstance(value, Argument | NullConstant):
        return
    if not isinstance(value, AggregateConstant) or any(lane.shape is OTHER for lane in value.elements):
        raise create_unsupported_error(function, user, f"the constant {value.name}")


def _check_non_operation(function: Function, instruction: Instruction) -> None:
    match instruction:
        case ReturnInst():
            pass
        case MemoryAccessInst():
            _check_access(function, instruction)
        case GetElementPtrInst():
            if instruction.type not in POINTER_TYPES:
                raise create_unsupported_error(
                    function, instruction, f"a getelementptr in {instruction.type}"
                )
            if not has_supported_layout(instruction.source_type):
                raise create_unsupported_error(
                    function, instruction, f"a getelementptr over {instruction.source_type}"
                )
        case CastInst(opcode=opcode) if opcode in _CASTS:
            source, target = instruction.operands[0].type, instruction.type
            allowed_types = POINTER_TYPES if opcode == "addrspacecast" else SUPPORTED_TYPES
            if source not in allowed_types or target not in allowed_types:
                raise create_unsupported_error(function, instruction, f"'{opcode}' from {source} to {target}")
        case CallInst(callee_name=callee):
            if callee not in _SUPPORTED_CALLS or instruction.bundles or instruction.call_site.convention:
                raise create_unsupported_error(
                    function, instruction, f"'call' to @{callee}" if callee else "'call'"
                )
        case _:
            raise create_unsupported_error(function, instruction, f"'{instruction.opcode}'")


def _check_access(function: Function, access: MemoryAccessInst) -> None:
    is_load = isinstance(access, LoadInst)
    value, pointer_type = access if is_load else access.operands[0], access.pointer.type
    if pointer_type not in (POINTER_TYPES if is_load else (GLOBAL_POINTER,)):
        raise create_unsupported_error(function, access, f"a {access.opcode} through {pointer_type}")
    if value.type not in SUPPORTED_TYPES:
        raise create_unsupported_error(function, access, f"a {access.opcode} of {value.type}")
    if access.is_volatile or access.ordering:
        raise create_unsupported_error(
            function, access, f"{'volatile' if access.is_volatile else 'atomic'} {access.opcode}"
        )

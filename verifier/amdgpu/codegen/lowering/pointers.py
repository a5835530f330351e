"""Lowers the pointers that the runtime provides: to the dispatch packet and to the kernarg segment."""

from verifier.amdgpu.abi.calling_conventions import (
    KERNARG_SEGMENT_PTR,
    POINTER_INTRINSICS,
    FunctionABI,
    PreloadedPointer,
    TargetOS,
)
from verifier.amdgpu.abi.subset import create_unsupported_error
from verifier.amdgpu.abi.types import POINTER_BITS
from verifier.amdgpu.codegen.lowering.arguments import IdRegister
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.ir.attributes import create_attribute
from verifier.ir.builder import IRBuilder
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, Instruction
from verifier.ir.types import get_integer_type
from verifier.ir.values import Value


class PointerRegisters(IdRegister):
    """The SGPR pair that starts at `location`."""

    __slots__ = ()

    def __init__(self, function: Function, location: PhysicalRegister) -> None:
        super().__init__(function, location, 1 << 32)
        self.set_type(get_integer_type(POINTER_BITS))
        self.attributes = self.attributes.add_attributes(create_attribute("align", 4))


def lower_runtime_pointers(function: Function, signature: FunctionABI) -> None:
    """Replace each pointer intrinsic call and each `byref` argument by an offset from an SGPR pair."""
    instructions, kernel = function.list_instructions(), signature.kernel
    pointer_arguments: dict[PhysicalRegister, PointerRegisters] = {}

    def emit_pointer(pointer: PreloadedPointer, insertion_point: Instruction) -> Value:
        if pointer.location not in pointer_arguments:
            pointer_arguments[pointer.location] = PointerRegisters(function, pointer.location)
        return IRBuilder(function, insertion_point).create_with_constant(
            "add", pointer_arguments[pointer.location], pointer.offset
        )

    if kernel and kernel.kernarg_register:
        for index in kernel.byref_sizes:
            address = emit_pointer(
                PreloadedPointer(kernel.kernarg_register, kernel.offsets[index]), instructions[0]
            )
            function.replace_all_uses(function.arguments[index], address)
    for instruction in instructions:
        if isinstance(instruction, CallInst) and instruction.callee_name in POINTER_INTRINSICS:
            is_provided = (
                signature.target_os is TargetOS.HSA or instruction.callee_name == KERNARG_SEGMENT_PTR
            )
            if not is_provided or instruction.callee_name not in signature.pointers:
                raise create_unsupported_error(
                    function, instruction, f"@{instruction.callee_name} where the ABI passes no such pointer"
                )
            function.replace_all_uses(
                instruction, emit_pointer(signature.pointers[instruction.callee_name], instruction)
            )
            function.erase_instruction(instruction)
    function.arguments += pointer_arguments.values()

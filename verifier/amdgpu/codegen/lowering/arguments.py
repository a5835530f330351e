"""Makes the ABI conversions of arguments and return values explicit in the IR, where rules lower them."""

from verifier.amdgpu.abi.calling_conventions import (
    WORKITEM_ID_BITS,
    FunctionABI,
    IdField,
    IdIntrinsic,
    get_extension_opcode,
)
from verifier.amdgpu.abi.subset import ID_INTRINSICS, create_unsupported_error
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.ir.attributes import Attribute, AttributeSet, create_attribute, create_range_attribute
from verifier.ir.builder import IRBuilder
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst
from verifier.ir.types import get_integer_type
from verifier.ir.values import Argument, Value

_I32 = get_integer_type(32)


class IdRegister(Argument):
    """An implicit argument that holds work-item or work-group ids. It follows the explicit arguments."""

    __slots__ = ("location",)

    def __init__(self, function: Function, location: PhysicalRegister, limit: int) -> None:
        super().__init__(
            function,
            _I32,
            "",
            AttributeSet((create_attribute("noundef"), *_create_range_attributes(0, limit))),
        )
        self.location = location


def _create_range_attributes(low: int, stop: int) -> tuple[Attribute, ...]:
    return (create_range_attribute(32, low, stop),) if stop < 1 << 32 else ()


def lower_formal_arguments(function: Function, signature: FunctionABI) -> None:
    """Extract ids, extended arguments and narrow kernel arguments from 32-bit registers."""
    instructions = function.list_instructions()
    builder = IRBuilder(function, instructions[0])
    for index, argument in enumerate(function.arguments):
        if argument.width >= 32:
            continue
        if signature.kernel:
            shift = signature.kernel.offsets[index] % 4 * 8
            wide_argument = builder.create_with_constant("lshr", _widen_argument(function, index), shift)
            function.replace_all_uses(argument, builder.create_resize(wide_argument, argument.width))
        elif index in signature.extensions:
            is_signed, value_count = signature.extensions[index] == "sext", 1 << argument.width
            low = -value_count // 2 if is_signed else 0
            builder.replace_with_extended(
                argument,
                _widen_argument(function, index, *_create_range_attributes(low, low + value_count)),
                is_signed,
            )
    registers: dict[PhysicalRegister, IdRegister] = {}
    for instruction in instructions:
        if isinstance(instruction, CallInst) and instruction.callee_name in ID_INTRINSICS:
            if not signature.ids:
                raise create_unsupported_error(
                    function, instruction, f"@{instruction.callee_name} in a shader"
                )
            field = signature.ids.get(IdIntrinsic(instruction.callee_name))
            function.replace_all_uses(
                instruction, _read_id(IRBuilder(function, instruction), field, registers)
            )
            function.erase_instruction(instruction)
    function.arguments += registers.values()


def _read_id(
    builder: IRBuilder, field: IdField | None, registers: dict[PhysicalRegister, IdRegister]
) -> Value:
    if field is None or field.limit == 1:
        return builder.get_constant(32, 0)
    if field.location not in registers:
        limit = 1 << 32 if field.is_packed else field.limit
        registers[field.location] = IdRegister(builder.function, field.location, limit)
    if not field.is_packed:
        return registers[field.location]
    shifted = builder.create_with_constant("lshr", registers[field.location], field.shift)
    return builder.create_with_constant(
        "and", shifted, (1 << min(WORKITEM_ID_BITS, (field.limit - 1).bit_length())) - 1
    )


def _widen_argument(function: Function, index: int, *attributes: Attribute) -> Argument:
    """Replace the narrow argument at `index` by an i32 argument with `attributes`, and return the latter."""
    narrow_argument = function.arguments[index]
    preserved_attributes = [create_attribute("inreg")] if "inreg" in narrow_argument.attributes else []
    wide_argument = function.arguments[index] = Argument(
        function, _I32, narrow_argument.name, AttributeSet((*preserved_attributes, *attributes))
    )
    return wide_argument


def promote_arguments_and_return(function: Function) -> None:
    """Pass and return i1 values in 32-bit registers, and apply `zeroext` or `signext` to a narrow result."""
    (block,) = function.blocks
    for index, argument in enumerate(function.arguments):
        if argument.width == 1:
            builder = IRBuilder(function, block.end.next)
            function.replace_all_uses(argument, builder.create_resize(_widen_argument(function, index), 1))
    ret = block.end.previous
    if ret.operands and (width := ret.operands[0].width) < 32:
        extension = get_extension_opcode(function.return_attributes)
        if extension or width == 1:
            extended = IRBuilder(function, ret).create_resize(ret.operands[0], 32, extension == "sext")
            function.set_operands(ret, (extended,))

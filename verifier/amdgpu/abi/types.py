"""The types that the back end supports, and AMDGPU's data layout."""

from functools import cache

from verifier.ir.data_layout import parse_data_layout
from verifier.ir.types import (
    ArrayType,
    FloatType,
    IntegerType,
    PointerType,
    StructType,
    Type,
    VectorType,
    get_integer_type,
    get_pointer_type,
    get_vector_type,
)

#: A module's own layout is absent or a subset of this one, which `check_module_abi` verifies.
DATA_LAYOUT = parse_data_layout(
    "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p8:128:128-i64:64-v16:16-v24:32-v32:32"
    "-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
)
POINTER_BITS = 64
GLOBAL_POINTER, CONSTANT_POINTER = get_pointer_type(1), get_pointer_type(4)
POINTER_TYPES = GLOBAL_POINTER, CONSTANT_POINTER
BUFFER_DESCRIPTOR_TYPES = get_vector_type(get_integer_type(32), 4), get_pointer_type(8)
SUPPORTED_WIDTHS = (1, 8, 16, 32, 64, 128)
#: The types of arguments, results, loads and stores. Each is lowered to an integer of its bit width.
SUPPORTED_TYPES: frozenset[Type] = frozenset(
    {*map(get_integer_type, SUPPORTED_WIDTHS), *POINTER_TYPES, *BUFFER_DESCRIPTOR_TYPES}
)
_MAX_SIZED_ADDRESS_SPACE = 6


@cache
def has_supported_layout(type: Type) -> bool:
    """Whether `type` may be the source type of a `getelementptr`, or the type of a `byref` argument."""
    match type:
        case IntegerType():
            return True
        case FloatType():
            return type.width <= 64
        case PointerType():
            return type.address_space <= _MAX_SIZED_ADDRESS_SPACE
        case ArrayType():
            return has_supported_layout(type.element_type)
        case StructType():
            return all(map(has_supported_layout, type.member_types))
        case VectorType(is_scalable=False, element_type=element) if has_supported_layout(element):
            return DATA_LAYOUT.get_bit_width(element) == 8 * DATA_LAYOUT.get_alloc_size(element)
    return False

"""LLVM types. They are interned, so two types are equal exactly when they are the same object."""

from functools import cache

FLOAT_WIDTHS = frozendict(half=16, bfloat=16, float=32, double=64, x86_fp80=80, fp128=128, ppc_fp128=128)
#: What the rewriter uses in place of a width. See `verifier.ir.float_operations`.
FLOAT_TYPE_CODES = frozendict(half=-1, bfloat=-2, float=-3, double=-4)


class Type:
    """`text` is the type as LLVM prints it. Create types with the `get_*_type` functions.

    For an integer or a fixed vector of integers, `integer_width` is the width of one lane, and `lane_count` is
    the number of lanes or 0 for a scalar. Both are 0 for every other type.
    """

    __slots__ = ("integer_width", "lane_count", "text")

    def __init__(self, text: str, integer_width: int = 0, lane_count: int = 0) -> None:
        self.text = text
        self.integer_width = integer_width
        self.lane_count = lane_count

    @property
    def scalar_type(self) -> Type:
        """The element type of a vector, or else this type."""
        return self

    def __repr__(self) -> str:
        return self.text


class IntegerType(Type):
    __slots__ = ()


class FloatType(Type):
    __slots__ = ()

    @property
    def width(self) -> int:
        return FLOAT_WIDTHS[self.text]


class PointerType(Type):
    __slots__ = ("address_space",)

    def __init__(self, address_space: int) -> None:
        super().__init__(f"ptr addrspace({address_space})" if address_space else "ptr")
        self.address_space = address_space


class VectorType(Type):
    """If `is_scalable`, the vector has `count` times `vscale` elements."""

    __slots__ = ("count", "element_type", "is_scalable")

    def __init__(self, element_type: Type, count: int, is_scalable: bool) -> None:
        width = 0 if is_scalable else element_type.integer_width
        super().__init__(
            f"<{'vscale x ' * is_scalable}{count} x {element_type}>", width, count if width else 0
        )
        self.element_type, self.count, self.is_scalable = element_type, count, is_scalable

    @property
    def scalar_type(self) -> Type:
        return self.element_type


class ArrayType(Type):
    __slots__ = ("count", "element_type")

    def __init__(self, element_type: Type, count: int) -> None:
        super().__init__(f"[{count} x {element_type}]")
        self.element_type, self.count = element_type, count


class StructType(Type):
    """`name` is empty for a literal struct. `body` is the text of the members, even if the struct has a name."""

    __slots__ = ("body", "is_packed", "member_types", "name")

    def __init__(self, member_types: tuple[Type, ...], is_packed: bool, name: str) -> None:
        body = f"{{ {', '.join(member.text for member in member_types)} }}" if member_types else "{}"
        self.body = f"<{body}>" if is_packed else body
        super().__init__(name or self.body)
        self.member_types, self.is_packed, self.name = member_types, is_packed, name


class FunctionType(Type):
    __slots__ = ("is_variadic", "parameter_types", "return_type")

    def __init__(self, return_type: Type, parameter_types: tuple[Type, ...], is_variadic: bool) -> None:
        parameters = [parameter.text for parameter in parameter_types] + ["..."] * is_variadic
        super().__init__(f"{return_type} ({', '.join(parameters)})")
        self.return_type, self.parameter_types, self.is_variadic = return_type, parameter_types, is_variadic


# The caches intern the types. Their parameters are positional and required, so a type has one cache key.


@cache
def get_opaque_type(text: str, /) -> Type:
    """A type with no modelled structure: `void`, `label`, `metadata`, `token`, `target(...)`, an opaque struct."""
    return Type(text)


@cache
def get_integer_type(width: int, /) -> IntegerType:
    return IntegerType(f"i{width}", width)


@cache
def get_float_type(name: str, /) -> FloatType:
    return FloatType(name)


@cache
def get_pointer_type(address_space: int, /) -> PointerType:
    return PointerType(address_space)


_intern_vector_type = cache(VectorType)
_intern_struct_type = cache(StructType)
_intern_function_type = cache(FunctionType)


def get_vector_type(element_type: Type, count: int, is_scalable: bool = False) -> VectorType:
    return _intern_vector_type(element_type, count, is_scalable)


@cache
def get_array_type(element_type: Type, count: int, /) -> ArrayType:
    return ArrayType(element_type, count)


def get_struct_type(member_types: tuple[Type, ...], is_packed: bool = False, name: str = "") -> StructType:
    return _intern_struct_type(member_types, is_packed, name)


def get_function_type(
    return_type: Type, parameter_types: tuple[Type, ...], is_variadic: bool = False
) -> FunctionType:
    return _intern_function_type(return_type, parameter_types, is_variadic)


@cache
def get_lanewise_type(width: int, lane_count: int, /) -> Type:
    """The type with the width or code `width`, or a vector of `lane_count` such elements if that is not 0."""
    float_names = [name for name, code in FLOAT_TYPE_CODES.items() if code == width]
    lane_type = get_float_type(*float_names) if float_names else get_integer_type(width)
    return get_vector_type(lane_type, lane_count) if lane_count else lane_type


def replace_scalar_type(shape: Type, scalar_type: Type) -> Type:
    """`scalar_type`, as a vector of the same length if `shape` is a vector."""
    if isinstance(shape, VectorType):
        return get_vector_type(scalar_type, shape.count, shape.is_scalable)
    return scalar_type


def get_member_type(aggregate_type: Type, index: int) -> Type:
    """The type of member `index` of a struct, an array or a vector. It is `UNKNOWN_TYPE` for an opaque type."""
    match aggregate_type:
        case StructType():
            return aggregate_type.member_types[index]
        case ArrayType() | VectorType():
            return aggregate_type.element_type
    return UNKNOWN_TYPE


VOID = get_opaque_type("void")
METADATA = get_opaque_type("metadata")
I1 = get_integer_type(1)
#: The type of an `UnknownInst` until a use states it.
UNKNOWN_TYPE = get_opaque_type("<unknown type>")

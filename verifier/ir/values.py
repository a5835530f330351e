"""SSA values, arguments and constants, with their use lists."""

from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING

from verifier.ir.attributes import NO_ATTRIBUTES, NO_VALUE_ATTRIBUTES, AttributeSet, ValueAttributes
from verifier.ir.types import Type, get_lanewise_type
from verifier.ops.op import Op

if TYPE_CHECKING:
    from verifier.ir.function import Function
    from verifier.ir.instructions import Instruction


class LeafKind(Enum):
    """The shape of a value that no `Op` computes."""

    ZERO = "zero"
    UNIT = "unit"  # 1 or -1
    CONSTANT = "constant"  # any other integer or splat
    UNDEF = "undef"
    POISON = "poison"
    OTHER = "other"  # an argument, any other constant, or the result of an instruction that has no `op`

    __hash__ = object.__hash__  # Enum's own is written in Python, and shapes key the matchers


ZERO, UNIT, CONSTANT = LeafKind.ZERO, LeafKind.UNIT, LeafKind.CONSTANT
UNDEF, POISON, OTHER = LeafKind.UNDEF, LeafKind.POISON, LeafKind.OTHER


class Value:
    """An SSA value.

    `width` and `lanes` repeat the `integer_width` and `lane_count` of its type, for the matchers' speed. The
    combiner gives a float a negative `width`: see `verifier.ir.float_operations`. `const` is
    the unsigned value of an integer constant or a splat. `shape` is the `Op` that computes the value, as result
    `index` of `instruction`, or else a `LeafKind`. `name` is its text as an operand, or empty if the printer is to
    choose that. `replacement` is the value that took over its uses.

    `known_bits`, `is_divergent` and `undef_poison_mask` cache analysis results. Edits invalidate them.
    """

    __slots__ = (
        "const",
        "declared_type",
        "index",
        "instruction",
        "is_divergent",
        "known_bits",
        "lanes",
        "name",
        "replacement",
        "shape",
        "undef_poison_mask",
        "users",
        "width",
    )  # fmt: skip
    #: The type that the value was created with. It stays if a back end lowers the value to an integer.
    declared_type: Type

    def __init__(self, type: Type, name: str = "", shape: Op | LeafKind = OTHER) -> None:
        self.declared_type = type
        self.width = type.integer_width
        self.lanes = type.lane_count
        self.shape = shape
        self.name = name
        self.const: int | None = None
        self.instruction: Instruction | None = None
        self.index = 0
        self.users: dict[Instruction, None] = {}
        self.replacement: Value | None = None
        self.known_bits: tuple[int, int, int] | None = None
        self.is_divergent: bool | None = None
        self.undef_poison_mask: int | None = None

    @property
    def type(self) -> Type:
        return get_lanewise_type(self.width, self.lanes) if self.width else self.declared_type

    @property
    def value_attributes(self) -> ValueAttributes:
        return NO_VALUE_ATTRIBUTES

    def set_type(self, type: Type) -> None:
        self.declared_type, self.width, self.lanes = type, type.integer_width, type.lane_count

    def lower_to_integer(self, width: int) -> None:
        """Makes this a scalar integer of `width`, as a back end does with a pointer or a descriptor."""
        self.width, self.lanes = width, 0

    def has_one_use(self) -> bool:
        return len(self.users) == 1 and next(iter(self.users)).operands.count(self) == 1

    def __repr__(self) -> str:
        return f"<{self.type} {self.name or (self.shape if self.const is None else self.const)}>"


class Argument(Value):
    __slots__ = ("attributes", "function")

    def __init__(self, function: Function, type: Type, name: str, attributes: AttributeSet = NO_ATTRIBUTES):
        super().__init__(type, name)
        self.function = function
        self.attributes = attributes

    @property
    def value_attributes(self) -> ValueAttributes:
        return self.attributes.value_attributes


class Constant(Value):
    """An instance of this class itself is an integer or a splat (`const`), or undef or poison (`shape`)."""

    __slots__ = ()


class NullConstant(Constant):
    """`null`, or the `zeroinitializer` of a type that is not an integer or a fixed vector of integers."""

    __slots__ = ()


class FloatConstant(Constant):
    """`bits` is the bit pattern in the constant's own format."""

    __slots__ = ("bits",)

    def __init__(self, type: Type, name: str, bits: int) -> None:
        super().__init__(type, name)
        self.bits = bits


class AggregateConstant(Constant):
    """A fixed vector, an array or a struct, given element by element."""

    __slots__ = ("elements",)

    def __init__(self, type: Type, name: str, elements: tuple[Value, ...]) -> None:
        super().__init__(type, name)
        self.elements = elements


class GlobalAddress(Constant):
    """The address of a global variable, an alias or a function."""

    __slots__ = ()

    @property
    def symbol(self) -> str:
        """The name without its `@`. It keeps its quotes, as `Function.name` does."""
        return self.name[1:]


class ConstantExpression(Constant):
    """`expression` is an instruction in no block, whose operands are constants."""

    __slots__ = ("expression",)

    def __init__(self, type: Type, name: str, expression: Instruction) -> None:
        super().__init__(type, name)
        self.expression = expression


class UnknownConstant(Constant):
    """A constant that has only its text: a block address, inline assembly, a metadata operand, and so on."""

    __slots__ = ()


class ConstantPool:
    """Creates each constant once, so that equal constants are one object. A function has its own pool."""

    def __init__(self) -> None:
        self.is_undef_free = False
        self._constants: dict[tuple[object, ...], Value] = {}

    def get_constant(self, width: int, bits: int, lanes: int = 0) -> Value:
        """The integer or splat with the unsigned value `bits`, which must fit in `width`."""
        value = self._constants.get((width, bits, lanes))
        if value is None:
            is_unit = width > 0 and (bits == 1 or (bits + 1) >> width)
            shape = ZERO if not bits else UNIT if is_unit else CONSTANT
            value = self._constants[width, bits, lanes] = Constant(get_lanewise_type(width, lanes), "", shape)
            value.const, value.width, value.lanes = bits, width, lanes
        return value

    def get_undefined(self, width: int, kind: LeafKind, lanes: int = 0) -> Value:
        """The `UNDEF` or `POISON` of an integer type."""
        if kind is UNDEF and self.is_undef_free:
            return self.get_constant(width, 0, lanes)
        value = self.get_undefined_of_type(get_lanewise_type(width, lanes), kind)
        value.width, value.lanes = width, lanes
        return value

    def get_undefined_of_type(self, type: Type, kind: LeafKind) -> Value:
        return self._constants.get((type, kind.value)) or self.intern_constant(
            Constant(type, kind.value, kind)
        )

    def intern_constant(self, constant: Value) -> Value:
        """The pool's constant with the type and the name of `constant`."""
        return self._constants.setdefault((constant.declared_type, constant.name), constant)

    def has_constant(self, predicate: Callable[[Value], bool]) -> bool:
        return any(map(predicate, self._constants.values()))

"""Parsed attributes and metadata. Each keeps its text, so one that no client understands is printed unchanged."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from verifier.ir.types import Type

#: The half-open interval from the first bound to the second, which wraps. The bounds may be negative.
type Range = tuple[int, int]


class Attribute(NamedTuple):
    """`value` is the parsed argument: a number, a type, a range, or else its text. It is None without one.

    A string attribute (`"key"="value"`) has its own name space, so `"noundef"` is not `noundef`.
    """

    name: str
    value: int | str | Type | Range | None
    text: str
    is_string: bool = False


def create_attribute(name: str, value: int | None = None) -> Attribute:
    text = name if value is None else f"align {value}" if name == "align" else f"{name}({value})"
    return Attribute(name, value, text)


def create_range_attribute(width: int, low: int, high: int) -> Attribute:
    return Attribute("range", (low, high), f"range(i{width} {low}, {high})")


class ValueAttributes(NamedTuple):
    """What attributes and metadata guarantee of a value.

    The value is poison if it is null with `is_nonnull`, not a multiple of `alignment`, or outside the union of any
    element of `ranges`. With `is_noundef`, poison or undef is undefined behaviour.
    """

    is_noundef: bool = False
    is_nonnull: bool = False
    alignment: int = 1
    ranges: tuple[tuple[Range, ...], ...] = ()
    dereferenceable_bytes: int = 0
    dereferenceable_or_null_bytes: int = 0
    excluded_float_classes: tuple[str, ...] = ()  # the argument of `nofpclass`


NO_VALUE_ATTRIBUTES = ValueAttributes()


class AttributeSet:
    """The attributes of a function, a parameter or a result. `in` and `get_value` see no string attribute.

    `group` is the `#N` by which the module refers to the set, if it does.
    """

    def __init__(self, attributes: Iterable[Attribute] = (), group: str = "") -> None:
        self._attributes = tuple(attributes)
        self.group = group
        self._values = {item.name: item.value for item in self._attributes if not item.is_string}

    def __iter__(self) -> Iterator[Attribute]:
        return iter(self._attributes)

    def __bool__(self) -> bool:
        return bool(self._attributes)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AttributeSet) and self._attributes == other._attributes

    def __hash__(self) -> int:
        return hash(self._attributes)

    def __repr__(self) -> str:
        return self.text

    @cached_property
    def text(self) -> str:
        return " ".join([attribute.text for attribute in self._attributes])

    @cached_property
    def strings(self) -> frozendict[str, str]:
        """The value of each string attribute, which is empty if it has none."""
        return frozendict({item.name: str(item.value or "") for item in self._attributes if item.is_string})

    def get_value(self, name: str) -> int | str | Type | Range | None:
        return self._values.get(name)

    def get_integer(self, name: str, default: int = 0) -> int:
        value = self._values.get(name)
        return value if isinstance(value, int) else default

    def add_attributes(self, *attributes: Attribute) -> AttributeSet:
        """A new set that also has `attributes`."""
        return AttributeSet((*self._attributes, *attributes))

    def remove_attribute(self, name: str) -> AttributeSet:
        """A new set without the attribute `name`."""
        return AttributeSet(item for item in self._attributes if item.is_string or item.name != name)

    @cached_property
    def value_attributes(self) -> ValueAttributes:
        bounds = self._values.get("range")
        return ValueAttributes(
            "noundef" in self._values,
            "nonnull" in self._values,
            self.get_integer("align", 1),
            ((bounds,),) if isinstance(bounds, tuple) else (),
            self.get_integer("dereferenceable"),
            self.get_integer("dereferenceable_or_null"),
            tuple(str(self._values.get("nofpclass", "")).split()),
        )


NO_ATTRIBUTES = AttributeSet()


def parse_effects(argument: object) -> dict[str, frozenset[str]]:
    """The argument of `memory` or `captures`: the keywords for each location. The key "" has the default."""
    effects: dict[str, frozenset[str]] = {"": frozenset()}
    location = ""
    for item in str(argument).split(","):
        label, colon, keyword = item.rpartition(":")
        location = label.strip() if colon else location
        effects[location] = effects.get(location, frozenset()) | {keyword.strip()}
    return effects


#: An integer constant (signed, as LLVM prints it), a string, a node, or None for anything else.
type MetadataOperand = int | str | MetadataNode | None


class MetadataTable(Protocol):
    """A module's numbered metadata, which is parsed on demand."""

    def get_metadata_text(self, name: str) -> str: ...

    def parse_metadata_operands(self, name: str) -> Sequence[MetadataOperand]: ...


class MetadataNode:
    """The node named `!N`. A specialised node, such as a `!DIFile`, has no operands."""

    def __init__(self, name: str, table: MetadataTable) -> None:
        self.name = name
        self._table = table

    @property
    def text(self) -> str:
        """The definition, without `distinct`."""
        return self._table.get_metadata_text(self.name)

    @cached_property
    def operands(self) -> Sequence[MetadataOperand]:
        return self._table.parse_metadata_operands(self.name)

    @property
    def integers(self) -> list[int]:
        return [operand for operand in self.operands if isinstance(operand, int)]

    @property
    def ranges(self) -> tuple[Range, ...]:
        """The operands of a `!range` node."""
        return tuple(zip(self.integers[::2], self.integers[1::2], strict=True))


class MetadataAttachment(NamedTuple):
    """`kind` has no leading `!`."""

    kind: str
    node: MetadataNode


def find_metadata(attachments: Iterable[MetadataAttachment], kind: str) -> MetadataNode | None:
    return next((attachment.node for attachment in attachments if attachment.kind == kind), None)


def apply_load_metadata(attachments: Iterable[MetadataAttachment]) -> ValueAttributes:
    """The guarantees that the metadata of a load gives for its result."""
    attributes = NO_VALUE_ATTRIBUTES
    for kind, node in attachments:
        match kind:
            case "noundef":
                attributes = attributes._replace(is_noundef=True)
            case "nonnull":
                attributes = attributes._replace(is_nonnull=True)
            case "align":
                attributes = attributes._replace(alignment=node.integers[0])
            case "range":
                attributes = attributes._replace(ranges=(node.ranges,))
            case "dereferenceable":
                attributes = attributes._replace(dereferenceable_bytes=node.integers[0] % (1 << 64))
            case "dereferenceable_or_null":
                attributes = attributes._replace(dereferenceable_or_null_bytes=node.integers[0] % (1 << 64))
    return attributes

"""A module: its functions, global variables and module-level metadata."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from verifier.ir.attributes import MetadataNode, MetadataOperand
from verifier.ir.data_layout import parse_data_layout
from verifier.ir.function import Function
from verifier.ir.types import Type
from verifier.ir.values import Value
from verifier.support.diagnostics import Span

if TYPE_CHECKING:
    from verifier.ir.llvm_frontend import SourceFile


@dataclass(frozen=True)
class GlobalVariable:
    """`kind` is `global`, `constant`, `alias` or `ifunc`. `qualifiers` are the keywords before it.

    `initializer` is an alias's aliasee, and None for a declaration. `alignment` is 0 if it is not stated.
    `clauses` has the keywords of the other clauses, such as `section` and `comdat`.
    """

    name: str
    kind: str
    qualifiers: tuple[str, ...]
    address_space: int
    value_type: Type
    initializer: Value | None
    alignment: int
    clauses: tuple[str, ...]


class Module:
    """`parts` has the function definitions and the text between them, which is printed unchanged.

    This class is a module built in memory. The parser's subclass has the module-level entities, and parses each
    kind on first use.
    """

    def __init__(self, parts: Sequence[str | Function] = (), triple: str = "", layout_text: str = "") -> None:
        self.parts = list(parts)
        self.triple = triple
        self.data_layout = parse_data_layout(layout_text)
        self.source: SourceFile | None = None
        #: False only if the module mentions no address space but 0.
        self.has_address_spaces = True

    @property
    def functions(self) -> list[Function]:
        """The definitions."""
        return [part for part in self.parts if isinstance(part, Function)]

    def materialize_function(self, function: Function, *, is_integer_only: bool = False) -> Function:
        """Parses the body of `function`, unless it has blocks already.

        With `is_integer_only`, an instruction that cannot affect integer rewriting is left as an `UnknownInst`,
        which halves the time to parse and print typical code.
        """
        return function

    def copy_function(self, function: Function) -> Function:
        """A new function, with blocks, parsed from the input text of `function`. It is not added to `parts`."""
        raise NotImplementedError("only a parsed module has its functions' text")

    def find_function(self, name: str) -> Function | None:
        """The definition or declaration of `name`."""
        return next((function for function in self.functions if function.name == name), None)

    def find_global_variable(self, name: str) -> GlobalVariable | None:
        return None

    @property
    def global_variable_texts(self) -> Mapping[str, str]:
        """The text after `@name =`, by name."""
        return {}

    @property
    def global_variable_names(self) -> Sequence[str]:
        return ()

    @property
    def named_type_texts(self) -> Mapping[str, str]:
        """The definition of each named struct, by its name with the `%`."""
        return {}

    @property
    def comdats(self) -> Mapping[str, str]:
        """The selection kind of each comdat."""
        return {}

    def get_metadata_text(self, name: str) -> str:
        raise NotImplementedError("only a parsed module has numbered metadata")

    @property
    def named_metadata(self) -> Mapping[str, Sequence[MetadataNode]]:
        return {}

    @property
    def has_inline_assembly(self) -> bool:
        return False

    @property
    def flags(self) -> dict[str, MetadataOperand]:
        """The value of each entry of `!llvm.module.flags`."""
        entries = [node.operands for node in self.named_metadata.get("llvm.module.flags", ())]
        return {str(key): value for _, key, value in entries}

    def find_text(self, text: str) -> Span | None:
        """The position of `text` in the input, for a diagnostic."""
        return self.source.find_text(text) if self.source else None

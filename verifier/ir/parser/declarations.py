"""Parses the module-level lines: function headers, global variables, attribute groups and metadata nodes."""

from collections.abc import Callable

from verifier.ir.attributes import Attribute, MetadataAttachment, MetadataNode, MetadataOperand
from verifier.ir.function import LINKAGES, Function
from verifier.ir.module import GlobalVariable, Module
from verifier.ir.parser.instructions import InstructionParser
from verifier.ir.parser.types import ModuleContext, parse_integer
from verifier.ir.types import get_pointer_type
from verifier.ir.values import Argument, ConstantPool

_FUNCTION_QUALIFIERS = LINKAGES | {
    "dso_local",
    "dso_preemptable",
    "hidden",
    "protected",
    "dllimport",
    "dllexport",
}
_GLOBAL_KINDS = frozenset({"global", "constant", "alias", "ifunc"})


class DeclarationParser(InstructionParser):
    """Parses one line. Every valid line has a result, so no method raises `UnknownSyntaxError`."""

    __slots__ = ()

    def __init__(self, context: ModuleContext, text: str) -> None:
        super().__init__(context, ConstantPool())
        self.start_text(text)

    def parse_function_header(self, module: Module) -> Function:
        """A `define` line without its brace, or a `declare` line."""
        self.take_token()
        metadata = self._parse_function_metadata()  # A declaration has it first.
        qualifiers = []
        while self.peek_token() in _FUNCTION_QUALIFIERS:
            qualifiers.append(self.take_token())
        convention, return_attributes, return_type = (
            self.parse_convention(),
            self.parse_attributes(),
            self.parse_type(),
        )
        function = Function(self.take_token()[1:], return_type, module)
        function.qualifiers, function.convention = tuple(qualifiers), convention
        function.return_attributes = return_attributes
        self.expect_token("(")
        self.parse_list(lambda: self._parse_parameter(function), ")")
        while self.peek_token()[:1] not in ("", "!"):
            self._parse_function_clause(function)
        function.metadata = (*metadata, *self._parse_function_metadata())
        return function

    def _parse_parameter(self, function: Function) -> None:
        if self.accept_token("..."):
            function.is_variadic = True
            return
        type, attributes = self.parse_type(), self.parse_attributes()
        name = self.take_token() if self.peek_token()[0] == "%" else ""
        function.arguments.append(Argument(function, type, name, attributes))

    def _parse_function_clause(self, function: Function) -> None:
        keyword = self.take_token()
        start_index, following = self.index, self.peek_token()
        if keyword[0] == "#":
            function.attributes = self.context.get_attribute_group(keyword)
            return
        if keyword in ("prefix", "prologue", "personality"):
            self.parse_typed_constant()
        elif following[:1] in ("(", '"') or following.isdigit():
            self.skip_group()
        function.clauses[keyword] = self.get_text_from(start_index) if self.index > start_index else ""

    def _parse_function_metadata(self) -> list[MetadataAttachment]:
        attachments = []
        while self.peek_token()[:1] == "!":
            attachments.append(self.context.get_attachment(self.take_token()[1:], self.take_token()))
        return attachments

    def parse_global_variable(self, name: str) -> GlobalVariable:
        """The text after `@name =`."""
        qualifiers, address_space = [], 0
        while self.peek_token() not in _GLOBAL_KINDS:
            if self.peek_token() == "addrspace":
                address_space = self.parse_address_space()
            else:
                qualifiers.append(self.take_token())
                if self.peek_token() == "(":  # a thread-local storage model
                    self.skip_group()
        kind, value_type, initializer = self.take_token(), self.parse_type(), None
        if kind in ("alias", "ifunc"):
            self.skip_list_item()  # the parameters of a function type
            self.expect_token(",")
            initializer = self.parse_constant(
                self.parse_type() if self.peek_token() == "ptr" else get_pointer_type(0)
            )
        elif "external" not in qualifiers and "extern_weak" not in qualifiers:
            initializer = self.parse_constant(value_type)
        alignment, clauses = 0, []
        while self.peek_token():
            self.accept_token(",")
            if self.accept_token("align"):
                alignment = self.parse_number()
            else:
                clauses.append(self.take_token())
                self.skip_list_item()
        return GlobalVariable(
            name, kind, tuple(qualifiers), address_space, value_type, initializer, alignment, tuple(clauses)
        )

    def parse_attribute_group(self) -> list[Attribute]:
        attributes = []
        while self.peek_token():
            attributes.append(self.parse_attribute())
        return attributes

    def parse_metadata_tuple(self, get_node: Callable[[str], MetadataNode]) -> list[MetadataOperand]:
        """The operands of `!{...}`. Any other node has none."""

        def parse_operand() -> MetadataOperand:
            start_index = self.index
            self.skip_list_item()
            match self.tokens[start_index : self.index]:
                case [token] if token[:2] == '!"':
                    return token[2:-1]
                case [token] if token[1:].isdigit():
                    return get_node(token)
                case [type, token] if type[1:].isdigit() and token not in ("undef", "poison"):
                    return parse_integer(token)
            return None

        return (
            self.parse_list(parse_operand, "}") if self.accept_token("!") and self.accept_token("{") else []
        )

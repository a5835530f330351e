"""Parses a module. Function headers are parsed at once; bodies and other entities on first use."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from verifier.ir.attributes import AttributeSet, MetadataAttachment, MetadataNode, MetadataOperand
from verifier.ir.function import Function
from verifier.ir.llvm_frontend import SourceFile
from verifier.ir.module import GlobalVariable, Module
from verifier.ir.parser.body import BodyParser
from verifier.ir.parser.cursor import NAME
from verifier.ir.parser.declarations import DeclarationParser
from verifier.ir.parser.types import MAX_DEPTH
from verifier.ir.types import Type, get_opaque_type

# A pattern that starts with a newline is searched many times faster than one that starts with `^`.
_DEFINITION = re.compile(r"\n(define .*) \{\n([^}]*(?:(?<!\n)\}[^}]*)*)\}")
_DECLARATION = re.compile(rf'\n(declare (?:"[^"\n]*"|[^@"\n])*@({NAME})\(.*)')
_GLOBAL_VARIABLE = re.compile(rf"\n@({NAME}) = (.*)")
_NAMED_TYPE = re.compile(rf"\n(%{NAME}) = type (.*)")
_ATTRIBUTE_GROUP = re.compile(r"\nattributes (#\d+) = \{ (.*) \}")
_COMDAT = re.compile(rf"\n\$({NAME}) = comdat (\w+)")
_METADATA_NODE = re.compile(r"\n(!\d+) = (?:distinct )?(.*)")
_NAMED_METADATA = re.compile(r"\n!(?!\d)([-\w.$\\]+) = !\{(.*)\}")
_TARGET = re.compile(r'\ntarget (triple|datalayout) = "(.*)"')


class ParsedModule(Module):
    def __init__(self, canonical_text: str, source: SourceFile) -> None:
        text = canonical_text.removeprefix("; ModuleID = '<string>'\n")
        first_gap, *rest = _DEFINITION.split(
            "\n" + text.removeprefix('source_filename = "<string>"\n').lstrip("\n")
        )
        gaps = [first_gap, *rest[2::3]]
        gaps[:-1] = [gap + "\n" for gap in gaps[:-1]]
        self._text_outside_functions = "".join(gaps)
        target = dict(_TARGET.findall(self._text_outside_functions))
        super().__init__([gaps[0][1:]], target.get("triple", ""), target.get("datalayout", ""))
        self.source, self.has_address_spaces = source, "addrspace(" in text
        self._named_types: dict[str, Type] = {}
        self._attribute_groups: dict[str, AttributeSet] = {}
        self._metadata_nodes: dict[str, MetadataNode] = {}
        self._declarations: dict[str, Function] = {}
        self._global_variables: dict[str, GlobalVariable] = {}
        self._definition_texts: dict[str, tuple[str, str]] = {}
        self._definitions: dict[str, Function] = {}
        for header, body, gap in zip(rest[::3], rest[1::3], gaps[1:], strict=True):
            function = self._create_parser(header).parse_function_header(self)
            function.body_text = body
            self._definitions[function.name], self._definition_texts[function.name] = function, (header, body)
            self.parts += function, gap

    def _create_parser(self, text: str) -> DeclarationParser:
        return DeclarationParser(self, text)

    def _find_all(self, pattern: re.Pattern[str]) -> dict[str, str]:
        return dict(pattern.findall(self._text_outside_functions))

    # Functions

    def materialize_function(self, function: Function, *, is_integer_only: bool = False) -> Function:
        if function.body_text:
            text, function.body_text = function.body_text, ""
            BodyParser(self, function, self.named_type_texts, is_integer_only).parse_body(text)
        return function

    def copy_function(self, function: Function) -> Function:
        header, body = self._definition_texts[function.name]
        copy = self._create_parser(header).parse_function_header(self)
        copy.body_text = body
        return self.materialize_function(copy)

    @cached_property
    def _declaration_texts(self) -> dict[str, str]:
        return {name: text for text, name in _DECLARATION.findall(self._text_outside_functions)}

    def find_function(self, name: str) -> Function | None:
        if name in self._definitions or name not in self._declaration_texts:
            return self._definitions.get(name)
        if name not in self._declarations:
            self._declarations[name] = self._create_parser(
                self._declaration_texts[name]
            ).parse_function_header(self)
        return self._declarations[name]

    # Global variables

    @cached_property
    def global_variable_texts(self) -> Mapping[str, str]:
        return self._find_all(_GLOBAL_VARIABLE)

    @property
    def global_variable_names(self) -> Sequence[str]:
        return list(self.global_variable_texts)

    def find_global_variable(self, name: str) -> GlobalVariable | None:
        if name not in self._global_variables and name in self.global_variable_texts:
            parser = self._create_parser(self.global_variable_texts[name])
            self._global_variables[name] = parser.parse_global_variable(name)
        return self._global_variables.get(name)

    @cached_property
    def comdats(self) -> Mapping[str, str]:
        return self._find_all(_COMDAT)

    @property
    def has_inline_assembly(self) -> bool:
        return "\nmodule asm " in self._text_outside_functions

    # Types and attributes

    @cached_property
    def named_type_texts(self) -> Mapping[str, str]:
        return self._find_all(_NAMED_TYPE)

    def get_named_type(self, name: str, depth: int) -> Type:
        if name not in self._named_types:
            text = self.named_type_texts[name]
            is_opaque = text == "opaque" or depth > MAX_DEPTH
            parsed = (
                get_opaque_type(name)
                if is_opaque
                else self._create_parser(text).parse_struct_body(name, depth)
            )
            self._named_types.setdefault(name, parsed)
        return self._named_types[name]

    @cached_property
    def _attribute_group_texts(self) -> dict[str, str]:
        return self._find_all(_ATTRIBUTE_GROUP)

    def get_attribute_group(self, name: str) -> AttributeSet:
        if name not in self._attribute_groups:
            attributes = self._create_parser(self._attribute_group_texts[name]).parse_attribute_group()
            self._attribute_groups[name] = AttributeSet(attributes, name)
        return self._attribute_groups[name]

    # Metadata

    @cached_property
    def _metadata_texts(self) -> dict[str, str]:
        return self._find_all(_METADATA_NODE)

    def get_metadata_node(self, name: str) -> MetadataNode:
        if name not in self._metadata_nodes:
            self._metadata_nodes[name] = MetadataNode(name, self)
        return self._metadata_nodes[name]

    def get_attachment(self, kind: str, node_name: str) -> MetadataAttachment:
        return MetadataAttachment(kind, self.get_metadata_node(node_name))

    def get_metadata_text(self, name: str) -> str:
        return self._metadata_texts[name]

    def parse_metadata_operands(self, name: str) -> Sequence[MetadataOperand]:
        return self._create_parser(self._metadata_texts[name]).parse_metadata_tuple(self.get_metadata_node)

    @cached_property
    def named_metadata(self) -> Mapping[str, Sequence[MetadataNode]]:
        return {
            name: [self.get_metadata_node(node_name) for node_name in re.findall(r"!\d+", operands)]
            for name, operands in self._find_all(_NAMED_METADATA).items()
        }


def parse_module(text: str, file: str = "<module>", canonical_text: str | None = None) -> Module:
    """Raises `InputError` unless `text` is a valid LLVM module. A function has no blocks until it is materialized.

    `canonical_text` is the result of `SourceFile.canonicalize_text`, if the caller has it already.
    """
    source = SourceFile(text, file)
    return ParsedModule(canonical_text or source.canonicalize_text(), source)


def load_module(text: str, file: str = "<module>") -> Module:
    """As `parse_module`, with every function materialized."""
    module = parse_module(text, file)
    for function in module.functions:
        module.materialize_function(function)
    return module

"""Prints a pair as a module that stands alone, for cache keys and exported counterexamples."""

import re
from collections.abc import Iterable, Sequence
from copy import copy

from verifier.analysis.loops import LOOP_METADATA, list_loop_properties
from verifier.ir.attributes import AttributeSet, MetadataAttachment, MetadataNode
from verifier.ir.function import Function
from verifier.ir.instructions import DebugRecord, Instruction
from verifier.ir.module import Module
from verifier.ir.parser.cursor import NAME
from verifier.ir.printer import Printer
from verifier.symexec.alias_metadata import ALIAS_METADATA
from verifier.symexec.attributes import NEUTRAL_METADATA

_LOCAL_LINKAGES = ("private", "internal", "linkonce_odr")
_NODE_REFERENCE = re.compile(r'(!\d+)|"[^"]*"')
_SYMBOL = re.compile(rf'@({NAME})|"[^"]*"')
_GLOBAL_HINTS = re.compile(
    r'(?:, comdat(?:\([^)]*\))?|, !(?:dbg|type|associated|vcall_visibility) !\d+| #\d+)(?=[^"]*$)'
)


def _print_node(kind: str, node: MetadataNode) -> str:
    """A loop's node that is printed in place cannot name itself, so LLVM ignores it. It still distinguishes digests."""
    if kind != LOOP_METADATA:
        return node.name if kind in ALIAS_METADATA else node.text
    properties = [f'!{{!"{name}"}}' for name in list_loop_properties(node)]
    return f"!{{{', '.join(properties)}}}" if properties else ""


class StandalonePrinter(Printer):
    """Prints attribute groups and simple metadata nodes in place, and omits debug information and hints.

    Any other node is referred to by its name, as in the input.
    """

    def print_function_attributes(self, attributes: AttributeSet) -> str:
        return attributes.text

    def print_attachments(self, attachments: Sequence[MetadataAttachment]) -> list[str]:
        texts = [
            (kind, _print_node(kind, node)) for kind, node in attachments if kind not in NEUTRAL_METADATA
        ]
        return [f"!{kind} {text}" for kind, text in texts if text]

    def print_definition(self, instruction: Instruction) -> str:
        """The instruction without the name of its result."""
        return ", ".join([self.print_code(instruction), *self.print_attachments(instruction.metadata)])

    def print_instruction(self, instruction: Instruction) -> str:
        if isinstance(instruction, DebugRecord):
            return ""
        return "  " + f"{instruction.name} = " * bool(instruction.name) + self.print_definition(instruction)


type _NodeNames = dict[tuple[Module, str], str]


def _append_metadata_nodes(module: Module, code: str, node_names: _NodeNames) -> str:
    """`code` with its nodes renumbered after those in `node_names`, and the definitions of the new ones."""
    worklist, texts = [code], []

    def rename_node(match: re.Match[str]) -> str:
        if match[1] and (module, match[1]) not in node_names:
            node_names[module, match[1]] = f"!{len(node_names)}"
            text = module.get_metadata_text(match[1])
            is_distinct = text == "!{}" or match[1] in _NODE_REFERENCE.findall(text)
            worklist.append(f"{match[1]} = {'distinct ' * is_distinct}{text}\n")
        return node_names[module, match[1]] if match[1] else match[0]

    for text in worklist:
        texts.append(_NODE_REFERENCE.sub(rename_node, text))
    return "".join(texts)


def print_renamed_function(function: Function, name: str, node_names: _NodeNames | None = None) -> str:
    """The function, and then the metadata nodes that it refers to and `node_names` does not have yet."""
    renamed = copy(function)
    renamed.name = name
    renamed.qualifiers = tuple([word for word in function.qualifiers if word not in _LOCAL_LINKAGES])
    renamed.clauses = {keyword: text for keyword, text in function.clauses.items() if keyword != "comdat"}
    code = re.sub(r"\n+(?=\n[ }])", "", StandalonePrinter(renamed).print_function()) + "\n"
    if "!" in code and function.module:
        return _append_metadata_nodes(function.module, code, {} if node_names is None else node_names)
    return code


def print_named_types(function: Function, function_text: str) -> list[str]:
    """The definitions of the named types that occur in `function_text`, directly or not."""
    assert function.module
    return _print_module_types(function.module, function_text)


def _print_module_types(module: Module, code: str) -> list[str]:
    type_texts, definitions = module.named_type_texts, {}
    worklist = [code] if type_texts else []
    for text in worklist:
        for name in re.findall(rf"%{NAME}", text):
            if name in type_texts and name not in definitions:
                definitions[name] = f"{name} = type {type_texts[name]}\n"
                worklist.append(type_texts[name])
    return list(definitions.values())


def _print_global(module: Module, symbol: str) -> str:
    """The definition of a variable or the declaration of a function, without hints. Empty for an unknown name."""
    if (text := module.global_variable_texts.get(symbol)) is not None:
        return f"@{symbol} = {_GLOBAL_HINTS.sub('', text)}\n"
    function = module.find_function(symbol)
    if function is None or symbol in ("src", "tgt"):
        return ""
    parameters = [f"{argument.type} {argument.attributes.text}".rstrip() for argument in function.arguments]
    words = [
        "declare",
        "extern_weak" * ("extern_weak" in function.qualifiers),
        function.convention,
        function.return_attributes.text,
        f"{function.return_type} @{symbol}({', '.join(parameters + ['...'] * function.is_variadic)})",
        "unnamed_addr" * ("unnamed_addr" in function.clauses),
        *[f"{keyword}{function.clauses[keyword]}" for keyword in function.clauses.keys() & {"addrspace"}],
        function.attributes.text,
        *[f"{keyword} {function.clauses[keyword]}" for keyword in function.clauses.keys() & {"align"}],
    ]
    return " ".join(filter(None, words)) + "\n"


def print_globals(function: Function, function_text: str) -> dict[str, str]:
    """The line of each variable and function that `function_text` refers to, directly or through an initializer."""
    assert function.module
    lines, worklist = {}, [function_text.partition("\n")[2]]
    for text in worklist:
        for symbol in _SYMBOL.findall(text):
            if symbol and symbol not in lines:
                lines[symbol] = _print_global(function.module, symbol)
                worklist.append(lines[symbol])
    return lines


def list_symbols(function: Function) -> list[str]:
    return list(print_globals(function, print_renamed_function(function, "f")))


def describe_globals(module: Module, symbols: Iterable[str]) -> str:
    """All that `module` says about `symbols` and that a verdict may depend on."""
    lines = [str(module.flags.get("SemanticInterposition"))]
    for symbol in symbols:
        function = module.find_function(symbol)
        is_defined = bool(function and (function.blocks or function.body_text))
        lines.append(f"{_print_global(module, symbol)} {function and function.qualifiers} {is_defined}")
    return "".join([*lines, *_print_module_types(module, "".join(lines))])


def has_address_spaces(source: Function, target: Function) -> bool:
    """Whether the pair mentions an address space other than 0."""
    is_possible = any(function.module and function.module.has_address_spaces for function in (source, target))
    return is_possible and "addrspace(" in print_pair(source, target)


def print_pair(source: Function, target: Function) -> str:
    assert source.module
    node_names: _NodeNames = {}
    source_text = print_renamed_function(source, "src", node_names)
    target_text = print_renamed_function(target, "tgt", node_names)
    layout, triple = source.module.data_layout.text, source.module.triple
    header = f'target datalayout = "{layout}"\n' if layout else f'target triple = "{triple}"\n' * bool(triple)
    old_globals, new_globals = print_globals(source, source_text), print_globals(target, target_text)
    types = dict.fromkeys(
        [
            *print_named_types(source, source_text + "".join(old_globals.values())),
            *print_named_types(target, target_text + "".join(new_globals.values())),
        ]
    )
    global_lines = (old_globals | new_globals).values()
    return f"{header}{''.join(types)}{''.join(global_lines)}{source_text}\n{target_text}"

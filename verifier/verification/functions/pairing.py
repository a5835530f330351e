"""Finds the functions to compare."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

from verifier.ir.data_layout import infer_layout_text, parse_data_layout
from verifier.ir.function import Function
from verifier.ir.instructions import UnknownInst
from verifier.ir.llvm_frontend import SourceFile
from verifier.ir.llvm_process import query_target_layout
from verifier.ir.module import Module
from verifier.ir.parser.cursor import NAME
from verifier.ir.parser.module import parse_module
from verifier.ir.values import AggregateConstant, ConstantExpression, GlobalAddress, UnknownConstant, Value
from verifier.support.diagnostics import InputError, Span
from verifier.verification.functions.callees import find_definition, list_defined_callees
from verifier.verification.functions.printing import describe_globals, list_symbols, print_pair


class ModuleSource:
    """The text of a valid module. It is pickled without its parsed `module`."""

    def __init__(self, text: str, file: str, canonical_text: str | None = None) -> None:
        self._arguments = text, file, canonical_text or SourceFile(text, file).canonicalize_text()

    def __reduce__(self) -> tuple[type[ModuleSource], tuple[str, str, str]]:
        return ModuleSource, self._arguments

    def map_canonical_text(self, transform: Callable[[str], str]) -> ModuleSource:
        text, file, canonical_text = self._arguments
        return ModuleSource(text, file, transform(canonical_text))

    @cached_property
    def module(self) -> Module:
        return parse_module(*self._arguments)

    @cached_property
    def layout_text(self) -> str | None:
        """The data layout that `opt` would use, or None if it depends on a triple whose layout is not known."""
        text = self.module.data_layout.text or infer_layout_text(self.module.triple)
        return query_target_layout(self.module.triple) if text is None else text

    @cached_property
    def is_big_endian(self) -> bool | None:
        return None if self.layout_text is None else parse_data_layout(self.layout_text).is_big_endian


class FunctionReference(NamedTuple):
    module_source: ModuleSource
    name: str

    def get_header(self) -> Function:
        """The function, whose body may not be parsed yet."""
        function = self.module_source.module.find_function(self.name)
        assert function
        return function

    def load_function(self) -> Function:
        return self.module_source.module.materialize_function(self.get_header())


@dataclass(frozen=True)
class Pair:
    """`first_line` is the line of the source. `error` says why there is nothing to compare."""

    name: str
    file: str
    first_line: int
    source: FunctionReference
    target: FunctionReference
    error: InputError | None = None

    @cached_property
    def text(self) -> str:
        """The pair as a module of its own."""
        return print_pair(self.source.load_function(), self.target.load_function())

    @property
    def digest(self) -> str:
        target_module = self.target.module_source.module
        parts = [self.text, target_module.triple, target_module.data_layout.text]
        if "@" in self.text.replace(" @src(", "", 1).replace(" @tgt(", "", 1):
            # A global has one line in `text`, but each module has its own definition.
            symbols = dict.fromkeys(
                [*list_symbols(self.source.load_function()), *list_symbols(self.target.load_function())]
            )
            parts += [
                describe_globals(side.module_source.module, symbols) for side in (self.source, self.target)
            ]
            parts.append(self.source.module_source.module.triple)  # It decides which library exists.
            functions = self.source.load_function(), self.target.load_function()
            for name in list_defined_callees(*functions):
                for callee in filter(
                    None, [find_definition(function.module, name) for function in functions]
                ):
                    assert callee.module
                    parts += print_pair(callee, callee), describe_globals(callee.module, list_symbols(callee))
        content = "\0".join(parts)
        return blake2b(content.encode(), digest_size=16, person=b"pair").hexdigest()


type _Definitions = dict[str, FunctionReference]


def _list_definitions(source: ModuleSource) -> _Definitions:
    return {
        function.name.strip('"'): FunctionReference(source, function.name)
        for function in source.module.functions
    }


def _collect_global_names(reference: FunctionReference) -> set[str]:
    """The names of the functions and variables that a body refers to."""
    names: list[str] = []
    worklist: list[Value] = []
    for instruction in reference.load_function().list_instructions():
        worklist += instruction.operands
        if isinstance(instruction, UnknownInst):
            names += re.findall(rf"@({NAME})", " ".join(instruction.fragments))
    for value in worklist:
        match value:
            case GlobalAddress():
                names.append(value.symbol)
            case AggregateConstant():
                worklist += value.elements
            case ConstantExpression():
                worklist += value.expression.operands
            case UnknownConstant():
                names += re.findall(rf"@({NAME})", value.name)
    return {name.strip('"') for name in names}


def _create_pair(
    name: str, source: FunctionReference, target: FunctionReference | None, missing: str
) -> Pair:
    span = source.get_header().get_span()
    assert span
    error = None if target else InputError(f"@{source.name} has no {missing}", span)
    return Pair(name, span.file, span.line, source, target or source, error)


def _list_partner_names(name: str, old: str, new: str) -> list[str]:
    """`name` with one occurrence of `old` replaced by `new`, leftmost first."""
    return [name[: found.start()] + new + name[found.end() :] for found in re.finditer(old, name)]


def _find_reachable(definitions: _Definitions, roots: Iterable[str]) -> set[str]:
    """`roots`, and the functions that they refer to, directly or not."""
    reachable = set(roots)
    worklist = list(reachable) if len(reachable) < len(definitions) else []
    for name in worklist:
        callees = (_collect_global_names(definitions[name]) & definitions.keys()) - reachable
        reachable |= callees
        worklist += callees
    return reachable


def find_pairs(text: str, file: str) -> Iterator[Pair]:
    """Each function with `src` in its name, and the one that has `tgt` there. Any other must be a callee."""
    definitions = _list_definitions(ModuleSource(text, file))
    if not any("src" in name or "tgt" in name for name in definitions):
        raise InputError(
            "the file holds no @src and @tgt", Span(file), "to compare two modules, use --against"
        )
    targets = {
        name: partner
        for name in definitions
        for partner in reversed(_list_partner_names(name, "src", "tgt"))
        if partner in definitions
    }
    accounted = _find_reachable(definitions, [*targets, *targets.values()])
    if "main" in definitions and {"src", "tgt"} <= _collect_global_names(definitions["main"]):
        accounted.add("main")  # The driver of an exported counterexample.
    for name, definition in definitions.items():
        if name in targets:
            yield _create_pair(name, definition, definitions[targets[name]], "")
        elif name not in accounted:
            partners = _list_partner_names(name, "src", "tgt") + _list_partner_names(name, "tgt", "src")
            missing = "partner, and no pair calls it: name a pair @src_NAME and @tgt_NAME, or delete it"
            yield _create_pair(name, definition, None, f"@{partners[0]}" if partners else missing)


def pair_modules(before_text: str, before_file: str, after_text: str, after_file: str) -> Iterator[Pair]:
    """Each function of the first module with the one of its name in the second. Any other must be a callee."""
    before, after = ModuleSource(before_text, before_file), ModuleSource(after_text, after_file)
    sources, targets = _list_definitions(before), _list_definitions(after)
    if not sources:
        raise InputError("the file defines no function", Span(before_file))
    if {before.is_big_endian, after.is_big_endian} == {False, True}:
        raise InputError("the two modules differ in byte order", Span(after_file))
    common = sources.keys() & targets.keys()
    reachable_sources, reachable_targets = _find_reachable(sources, common), _find_reachable(targets, common)
    for name, source in sources.items():
        if name in common or name not in reachable_sources:
            yield _create_pair(name, source, targets.get(name), f"counterpart in {after_file}")
    for name, target in targets.items():
        if name not in reachable_targets:
            yield _create_pair(name, target, None, f"counterpart in {before_file}")

"""Writes a reported pair as a rule with its concrete types and literals."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import product

from verifier.dsl.parser import parse_rules
from verifier.dsl.rule import InstructionResult, Literal, Operand, Rule
from verifier.inference.generalization.template import Draft, Template, get_width
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, GenericOperation, Instruction, Operation
from verifier.ir.types import IntegerType
from verifier.support.diagnostics import InputError, Unsupported
from verifier.verification.functions.pairing import Pair
from verifier.verification.functions.rule_text import RuleWriter, WidthHeuristic
from verifier.verification.functions.signatures import check_signatures

_VALUE_NAME = re.compile(r"%[\w.]+")
_BOUND = re.compile(r"(?P<name>%[\w.]+) (?P<operator>u?[<>]=?) (?P<limit>\d+)")
_VECTOR_TYPE = re.compile(r"<(?:vscale x )?\d+ x (i\d+)>")
_VECTOR_CONSTANT = re.compile(r"<(i\d+ [^<>]*)>|splat \((i\d+ [^()]*)\)")
_CROSS_LANE_OPERATION = re.compile(
    r"= (shufflevector|extractelement|insertelement|bitcast) |@(llvm\.vector\.[\w.]+)\("
)


def _describe_unsupported(construct: str) -> str:
    return f"a generalised rule cannot express {construct}"


class _ExampleWriter(RuleWriter):
    """Leaves out attributes, which a rewrite does not need, and calls such as `@use`, which it does not change."""

    def __init__(self, pair: Pair) -> None:
        indices = check_signatures(pair.source.load_function(), pair.target.load_function())
        super().__init__(pair, indices, WidthHeuristic.SHIFTS, uses_symbols=False, relates_widths=False)

    def get_type_name(self, width: int) -> str:
        return f"i{width}"

    def write_constant(self, value: int, width: int, opcode: str, operand_index: int) -> str:
        return str(value)

    def describe_unsupported(self, construct: str) -> str:
        return _describe_unsupported(construct)

    def is_ignored(self, instruction: Instruction) -> bool:
        if isinstance(instruction, CallInst):
            return bool(instruction.match_operation()) or not instruction.callee_name.startswith("llvm.")
        return isinstance(instruction, Operation | GenericOperation) or super().is_ignored(instruction)


def _scalarize_constant(vector: re.Match[str]) -> str:
    lanes = {lane.split()[1] for lane in (vector[1] or vector[2]).split(", ")} - {"poison"}
    return lanes.pop() if len(lanes) == 1 else vector[0]


def _scalarize_text(text: str) -> str:
    """Replace integer vectors by their element types, and splats by their elements, in a canonical module."""

    def scalarize_line(line: str) -> str:
        if not line.startswith(("define ", "declare ", "  ")) or not _VECTOR_TYPE.search(line):
            return line
        scalar_line = _VECTOR_CONSTANT.sub(_scalarize_constant, line)
        if _VECTOR_CONSTANT.search(scalar_line) or _CROSS_LANE_OPERATION.search(line):
            return line
        return _VECTOR_TYPE.sub(r"\1", scalar_line).replace("zeroinitializer", "0")

    return "\n".join(map(scalarize_line, text.split("\n")))


def _scalarize_pair(pair: Pair) -> Pair:
    text, span = pair.text, pair.source.get_header().get_span()
    if not _VECTOR_TYPE.search(text):
        return pair
    if found := _CROSS_LANE_OPERATION.search(text):
        raise Unsupported(_describe_unsupported(f"'{found[1] or found[2]}'"), span)
    for vector in _VECTOR_CONSTANT.finditer(text):
        if _scalarize_constant(vector) == vector[0]:
            raise Unsupported(_describe_unsupported(f"the non-splat vector {vector[0]}"), span)
    module_source = pair.source.module_source.map_canonical_text(_scalarize_text)
    source, target = (side._replace(module_source=module_source) for side in (pair.source, pair.target))
    return replace(pair, source=source, target=target)


class ReportedExample:
    """`rule` is the pair with its concrete types and literals. Raises `Unsupported` if no rule can express it."""

    def __init__(self, pair: Pair) -> None:
        pair = _scalarize_pair(pair)
        source = pair.source.load_function()
        if not isinstance(source.return_type, IntegerType):
            raise Unsupported(
                _describe_unsupported(f"a result of type {source.return_type}"), source.get_span()
            )
        self._pair = pair
        writer = _ExampleWriter(pair)
        self._conjuncts, self._lines = writer.write_sides()
        self.rule = _parse_sides(self._conjuncts, self._lines, source)
        self.noundef_names = [
            name
            for index, name in writer.argument_names.items()
            if "noundef" in source.arguments[index].attributes
        ]

    def loosen_bounds(self, is_correct: Callable[[Rule], bool]) -> None:
        """Move each assumed bound out to a literal of the source, so that the rule can relate the two."""
        source = self._pair.source.load_function()
        for index, conjunct in enumerate(self._conjuncts):
            bound = _BOUND.fullmatch(conjunct)
            subject = bound and next(
                (value for value in self.rule.inputs if value.name == bound["name"]), None
            )
            if bound is None or subject is None:
                continue
            width, is_upper = get_width(subject), "<" in bound["operator"]
            sign_bit = 0 if bound["operator"][0] == "u" else 1 << width - 1
            limits = {
                (operand.value + offset) % (1 << width) ^ sign_bit
                for instruction in self.rule.source
                for operand in instruction.operands
                if isinstance(operand, Literal) and operand.width == width
                for offset in (-1, 0, 1)
            }
            old_limit = int(bound["limit"]) ^ sign_bit
            for limit in sorted(limits, reverse=is_upper):
                if limit > old_limit if is_upper else limit < old_limit:
                    conjuncts = list(self._conjuncts)
                    conjuncts[index] = f"{bound['name']} {bound['operator']} {limit ^ sign_bit}"
                    if is_correct(rule := _parse_sides(conjuncts, self._lines, source)):
                        self._conjuncts, self.rule = conjuncts, rule
                        break

    def list_width_relative_constants(
        self, template: Template, draft: Draft
    ) -> list[frozendict[Literal, str]]:
        """Return the ways in which `--any-width` writes the literals of `template` in terms of its widths."""
        uses = {
            operand: (instruction.op.name.split()[0], index)
            for instruction in (*template.source, *template.target)
            for index, operand in enumerate(instruction.operands)
        }
        source_values: list[Operand] = [*template.inputs, *[step.results[0] for step in template.source]]
        variants = []
        for relates_widths, heuristic in product((False, True), WidthHeuristic):
            writer = RuleWriter(self._pair, [], heuristic, uses_symbols=False, relates_widths=relates_widths)
            writer.values_by_width = {
                get_width(value): template.names[value] for value in reversed(source_values)
            }
            texts = {
                slot: writer.write_constant(slot.value, get_width(slot), *uses.get(slot, ("", 0)))
                for slot in (*template.source_slots, *template.list_derived_slots(draft))
            }
            variants.append(frozendict({slot: text for slot, text in texts.items() if "width" in text}))
        return list(dict.fromkeys([*variants, frozendict()]))


def _parse_sides(conjuncts: list[str], lines: list[str], source: Function) -> Rule:
    """Leaves out the `conjuncts` about values that the result does not depend on."""
    source_names = set(_VALUE_NAME.findall(" ".join(lines[: lines.index("  =>")])))
    preconditions = [
        f"Pre: {conjunct}"
        for conjunct in conjuncts
        if set(_VALUE_NAME.findall(conjunct)) - {"%u"} <= source_names
    ]
    try:
        (rule,) = parse_rules("\n".join(["Name: example", *preconditions, *lines]))
    except InputError as error:
        raise Unsupported(
            f"the pair cannot be written as a rule: {error.message}", source.get_span()
        ) from None
    if not isinstance(rule.root, InstructionResult):
        raise Unsupported(f"@{source.name} computes nothing that a rule could match", source.get_span())
    return rule

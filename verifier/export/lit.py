"""A rule as a test for LLVM's lit and FileCheck. The CHECK lines are the output of the combiner with only that rule."""

import re
import shlex
from collections.abc import Iterator, Sequence

from verifier.export.lit_cases import LitCase, generate_lit_cases
from verifier.export.queries import ExportResult
from verifier.ir.parser.module import parse_module
from verifier.rewrite.combiner import run_combiner
from verifier.rewrite.library import RuleLibrary
from verifier.smt.solver import Solver
from verifier.support.diagnostics import InputError
from verifier.targets import get_opcode_registry
from verifier.termination.firing import FiringExample, find_firing_example
from verifier.verification.proved_rule import ProvedRule

_DEFINITION = re.compile(r"^define .*\n((?:.*\n)*?)\}\n", re.MULTILINE)
_DECLARATION = re.compile(r"^declare .*", re.MULTILINE)
_VALUE_NAME = re.compile(r"%[\w.]+")
#: The punctuation that ends a lit or FileCheck directive. Both find directives anywhere in a comment.
_DIRECTIVE = re.compile(r":|(?<=END)\.")


def _format_comment(text: str) -> str:
    return "; " + _DIRECTIVE.sub("_", " ".join(text.split())) + "\n"


def export_lit_test(
    proved_rule: ProvedRule, rule_file: str, rule_name: str, timeout: float, width: int | None
) -> ExportResult:
    """The RUN line selects `rule_name` in `rule_file`, which is relative to the directory of the test."""
    rule = proved_rule.rule
    with Solver(timeout) as solver:
        example = find_firing_example(proved_rule, solver, width)
        if isinstance(example, str):
            return ExportResult(exit_status=1, message=f"not written, because {example}")
        if example.stage != "combine" or not all(
            instruction.op.llvm_name for instruction in rule.source + rule.target
        ):
            return ExportResult(message="skipped: the rule can fire, but only inside `verify compile`")
        cases, untested_conjuncts = generate_lit_cases(example, solver)
    try:
        text = _format_test(example, cases, rule_file, rule_name)
    except InputError as error:
        return ExportResult(exit_status=1, message=f"not written\n{error}")
    comments = "".join(
        _format_comment(f"No function was found here for which `{conjunct}` is false.")
        for conjunct in untested_conjuncts
    )
    return ExportResult((text + ("\n" + comments if comments else ""),))


def _quote_argument(argument: str) -> str:
    if not argument.isprintable():
        raise InputError(f"{argument!r} cannot be written in a RUN line")
    return shlex.quote(argument).replace("%", "%%")


def _format_test(example: FiringExample, cases: Sequence[LitCase], rule_file: str, rule_name: str) -> str:
    target = example.target
    triple = f'target triple = "{target.triple}"\n' * bool(target.triple)
    declarations = sorted({line for case in cases for line in _DECLARATION.findall(case.llvm)})
    preamble = triple + "".join(f"{line}\n" for line in declarations)
    functions = [_DECLARATION.sub("", case.llvm).rstrip() + "\n" for case in cases]
    module = parse_module(preamble + "".join(functions), "<test>")
    expected_bodies = _DEFINITION.findall(
        run_combiner(module, RuleLibrary.from_rules([example.proved_rule], get_opcode_registry()), target)
    )

    options = f"--rules=%S/{_quote_argument(rule_file)} --only={_quote_argument(rule_name)}"
    options += f" --mcpu={target.name}" * bool(target.triple)
    sections = [f"; RUN: verify combine %s {options} | FileCheck %s\n", preamble]
    for case, function, expected_body in zip(cases, functions, expected_bodies, strict=True):
        header, _, body = function.partition("\n")
        outcome = (
            "" if case.name == "fires" else " It still fires." if case.has_fired else " It does not fire."
        )
        checks = "".join(f"; CHECK-NEXT:    {line}\n" for line in _generate_check_patterns(expected_body))
        sections.append(
            f"{_format_comment(case.description + outcome)}{header}\n; CHECK-LABEL: @{case.name}(\n{checks};\n{body}"
        )
    return "\n".join(filter(None, sections))


def _generate_check_patterns(body: str) -> Iterator[str]:
    """The lines of `body` with FileCheck variables for its values, so that the test does not depend on their names."""
    variable_names: dict[str, str] = {}

    def format_variable(match: re.Match[str]) -> str:
        if match[0] in variable_names:
            return f"[[{variable_names[match[0]]}]]"
        name = re.sub(r"\W", "_", match[0][1:]).upper()
        while name in variable_names.values():
            name += "_"
        variable_names[match[0]] = name
        return f"[[{name}:%.*]]"

    return (_VALUE_NAME.sub(format_variable, line.strip()) for line in body.splitlines())

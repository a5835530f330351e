"""Measures `verify infer` on rules whose `Pre:` is the reference answer.

    python -m benchmarks.infer PATH... [--jobs N] [--timeout SECONDS] [--match REGEX]

The conditions on constants are removed, and the command runs on the rest. Its rules are then proved again and compared
with the references by Z3. This module imports nothing from `verifier.inference`.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from verifier import api
from verifier.dsl.lexer import RuleText
from verifier.dsl.parser import parse_rule
from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.dsl.printer import print_operand
from verifier.dsl.rule import Call, Operand, Rule, iterate_conjuncts
from verifier.ops.functions import FunctionKind
from verifier.smt.outcome import Model, Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver, SolverTimeoutError
from verifier.targets import get_opcode_registry
from verifier.terms.term import Term, instantiate_widths
from verifier.terms.widths import Typings, WidthVar
from verifier.verification.rules.execution import RuleExecutor

MAX_ATOM_COUNT = 6
COMPARED_WIDTHS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16)
_TYPINGS_PER_WIDTH = 4
_COMPARISON_TIMEOUT = 20


class Comparison(NamedTuple):
    """`is_as_weak` and `is_weaker` ignore constants for which the source is always poison or UB."""

    is_as_weak: bool
    is_as_weak_on_all_constants: bool
    is_weaker: bool


def is_site_condition(condition: Operand) -> bool:
    return isinstance(condition, Call) and (
        condition.function.kind is FunctionKind.CONTEXT_QUERY
        or (
            condition.function.kind is FunctionKind.LOGIC and all(map(is_site_condition, condition.arguments))
        )
    )


def count_atoms(condition: Operand | None) -> int:
    if condition is None or is_site_condition(condition):
        return 0
    if isinstance(condition, Call) and condition.function.kind is FunctionKind.LOGIC:
        return sum(map(count_atoms, condition.arguments))
    return 1


def remove_site_conditions(rule: Rule) -> Rule:
    conjuncts = [
        conjunct for conjunct in iterate_conjuncts(rule.precondition) if not is_site_condition(conjunct)
    ]
    precondition = conjuncts[0] if conjuncts else None
    for conjunct in conjuncts[1:]:
        precondition = replace(rule.precondition, arguments=(precondition, conjunct))
    return replace(rule, precondition=precondition)


def has_constant_precondition(rule: Rule) -> bool:
    rule = remove_site_conditions(rule)
    return rule.precondition is not None and not rule.has_floats and not PreconditionEncoding(rule).queries


def format_task(text: RuleText, rule: Rule, name: str) -> str:
    """Return `text` under `name`, with only the match-site conjuncts of its precondition."""
    conjuncts = [conjunct for conjunct in iterate_conjuncts(rule.precondition) if is_site_condition(conjunct)]
    lines = [f"Name: {name}", *[f"Pre: {print_operand(conjunct)}" for conjunct in conjuncts]]
    lines += ["".join(" " * token.has_leading_space + token.text for token in line) for line in text.body]
    return "\n".join(lines) + "\n\n"


def iterate_typing_pairs(reference: Rule, inferred: Rule) -> Iterator[tuple[dict, dict | None]]:
    """Yield typings of `reference`, each with the same typing of `inferred`, or None if that does not admit it."""

    def list_values(rule: Rule) -> list[Operand]:
        results = [result for instruction in rule.source + rule.target for result in instruction.results]
        return [*rule.inputs, *rule.symbolic_constants, *results]

    typings = reference.typings
    candidates = [
        typing
        for width in (COMPARED_WIDTHS if typings.variables else ())
        for typing in islice(
            typings.enumerate_typings_at_max_width(range(1, width + 1)), 0, 3 * _TYPINGS_PER_WIDTH, 3
        )
    ]
    for typing in candidates or [typings.find_smallest_typing()]:
        widths = {
            new.width: typing.get(old.width, old.width)
            for old, new in zip(list_values(reference), list_values(inferred), strict=True)
            if isinstance(new.width, WidthVar)
        }
        yield typing, inferred.typings.find_smallest_typing(widths)


def encode_rule(rule: Rule, typing: dict) -> list[Term]:
    """Return the conditions that `rule` fires, and that its source is neither poison nor UB."""
    encoding = PreconditionEncoding(remove_site_conditions(rule))
    executor = RuleExecutor(rule, encoding)
    value, ub = executor.evaluate_use(rule.root, executor.source)
    return instantiate_widths([encoding.firing_condition, ~ub & ~value.poison], typing)


def compare_preconditions(reference: Rule, inferred: Rule) -> Comparison:
    """An analysis query of `inferred` may be false, so it covers nothing. An undecided comparison counts as a miss."""
    is_as_weak = is_as_weak_on_all_constants = True
    is_weaker = False
    with Solver(_COMPARISON_TIMEOUT) as solver:
        portfolio = PortfolioSolver(Typings(), (), solver)
        for typing, inferred_typing in iterate_typing_pairs(reference, inferred):
            if inferred_typing is None:
                return Comparison(False, False, False)
            old, is_defined = encode_rule(reference, typing)
            new, _ = encode_rule(inferred, inferred_typing)
            try:
                if not isinstance(portfolio.check_at_typing(old & ~new, {}), Unsat):
                    is_as_weak_on_all_constants = False
                    is_as_weak &= isinstance(portfolio.check_at_typing(old & ~new & is_defined, {}), Unsat)
                if not is_weaker and is_typical(reference, typing):
                    is_weaker = isinstance(portfolio.check_at_typing(new & ~old & is_defined, {}), Model)
            except SolverTimeoutError:
                return Comparison(False, False, False)
    return Comparison(is_as_weak, is_as_weak_on_all_constants, is_as_weak and is_weaker)


def is_typical(rule: Rule, typing: dict) -> bool:
    """A precondition is not called weaker for the accidents of widths below 4."""
    return max([typing[variable] for variable in rule.typings.variables], default=4) >= 4


def load_references(paths: list[str], pattern: str, job_count: int) -> list[tuple[RuleText, Rule]]:
    """Return the rules that have a precondition over constants only, and are not refuted with it."""
    references = []
    for text in api.load(*paths):
        try:
            rule = parse_rule(text, get_opcode_registry())
        except api.InputError:
            continue
        if has_constant_precondition(rule) and re.search(pattern, text.name):
            references.append((text, rule))
    results = api.prove([text for text, _ in references], timeout=1, widths=range(1, 9), jobs=job_count)
    for result in results:
        if result.verdict not in (api.Verdict.PROVED, api.Verdict.UNKNOWN):
            print(f"skipped, {result.verdict} with its own precondition: {result.name}")
    return [
        reference
        for reference, result in zip(references, results, strict=True)
        if result.verdict in (api.Verdict.PROVED, api.Verdict.UNKNOWN)
    ]


def format_precondition(rule: Rule) -> str:
    precondition = remove_site_conditions(rule).precondition
    return print_operand(precondition) if precondition else "true"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--timeout", default="30")
    parser.add_argument("--match", default="", help="measure only the rules whose names match")
    arguments = parser.parse_args()
    references = load_references(arguments.paths, arguments.match, arguments.jobs)
    if not references:
        sys.exit("no rule has a precondition over constants")
    tasks = "".join(format_task(text, rule, str(index)) for index, (text, rule) in enumerate(references))
    command = [sys.executable, "-m", "verifier", "infer", "-", "--json"]
    command += ["--jobs", str(arguments.jobs), "--timeout", arguments.timeout]
    records = json.loads(subprocess.run(command, input=tasks, stdout=subprocess.PIPE, text=True).stdout)[
        "results"
    ]
    texts = [api.loads(record["rule"])[0] for record in records if record["rule"]]
    proofs = {result.name: result for result in api.prove(texts, jobs=arguments.jobs)}
    passed, weaker_rules = [], []
    for (text, reference), record in zip(references, records, strict=True):
        proof, status, precondition = proofs.get(record["name"]), record["verdict"], ""
        if proof and proof.verdict is api.Verdict.PROVED:
            inferred = parse_rule(api.loads(record["rule"])[0], get_opcode_registry())
            comparison, precondition = (
                compare_preconditions(reference, inferred),
                format_precondition(inferred),
            )
            if not comparison.is_as_weak:
                status = "stronger"
            elif count_atoms(inferred.precondition) > MAX_ATOM_COUNT:
                status = "too long"
            else:
                status = "weaker" if comparison.is_weaker else "equal"
                passed.append((comparison, proof.all_widths, record["weakest"]))
                weaker_rules += [text.name] * comparison.is_weaker
        elif proof:
            status = f"{proof.verdict} when proved again"
        notes = f"weakest: {record['weakest']}, widths: {record['widths'] or 'all'}"
        print(f"{status:<10}{record['seconds']:6.2f} s  {text.name}  ({notes})", flush=True)
        if status != "equal":
            print(f"    reference: {format_precondition(reference)}\n    inferred:  {precondition}")
    seconds = [record["seconds"] for record in records]
    share = f"{len(passed)} of {len(records)} ({len(passed) / len(records):.0%})"
    print(f"\nproved, at least as weak, at most {MAX_ATOM_COUNT} atoms: {share}")
    print(
        f"  also where the source is always undefined: {sum(item[0].is_as_weak_on_all_constants for item in passed)}"
    )
    print(f"  proved for all widths: {sum(item[1] for item in passed)}")
    print(f"  reported as the weakest: {sum(bool(item[2]) for item in passed)}")
    print(f"  weaker than the reference: {len(weaker_rules)}: {', '.join(weaker_rules)}")
    print(
        f"CPU time: median {statistics.median(seconds):.2f} s, maximum {max(seconds):.1f} s, total {sum(seconds):.0f} s"
    )


if __name__ == "__main__":
    main()

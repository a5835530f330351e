"""Serializes results as the `--json` document."""

import json
from collections.abc import Sequence
from typing import Any

from verifier.termination.findings import Cycle, Findings
from verifier.terms.widths import format_widths
from verifier.verification.result import Counterexample, Result
lazy from verifier.driver.outcome import RunResult


def _serialize_counterexample(counterexample: Counterexample) -> dict[str, Any]:
    sides = {
        side: {row.name: row.value for row in counterexample.rows if row.side == side}
        for side in ("input", "source", "target")
    }
    return {
        "kind": counterexample.kind,
        "summary": counterexample.summary,
        "values": sides["input"],
        "source": sides["source"],
        "target": sides["target"],
        "scope": counterexample.scope,
        "llvm": counterexample.llvm,
    }


def _serialize_result(result: Result) -> dict[str, Any]:
    scope = result.coverage
    return {
        "name": result.name,
        "file": result.file,
        "line": result.line,
        "verdict": result.verdict,
        "all_widths": result.all_widths,
        "widths": result.widths,
        "formats": result.formats,
        "width_kind": result.width_range and result.width_range.kind,
        "method": scope.method if scope else "bit-vector" if result.counterexample else "",
        "seconds": round(result.seconds, 6),
        "cached": result.cached,
        "frozen": scope.frozen if scope else (),
        "relation": result.relation or None,
        "unroll": result.unroll,
        "message": result.message,
        "warnings": result.warnings,
        "rule": result.general or None,
        "weakest": result.weakest,
        "weakest_widths": format_widths(result.weakest_widths),
        "excluded": dict(result.excluded) or None,
        "counterexample": result.counterexample and _serialize_counterexample(result.counterexample),
    }


def _serialize_cycle(cycle: Cycle) -> dict[str, Any]:
    return {
        "rules": [rule.name for rule in cycle.rules],
        "llvm": cycle.llvm,
        "positions": [{"file": rule.file, "line": rule.line} for rule in cycle.rules],
        "stage": cycle.stage,
        "target": cycle.target,
        "steps": [step._asdict() for step in cycle.steps],
    }


def _build_document(results: Sequence[Result], findings: Findings | None) -> dict[str, Any]:
    return {
        "format": 1,
        "results": [_serialize_result(result) for result in results],
        "cycles": [_serialize_cycle(cycle) for cycle in findings.cycles] if findings else [],
        "loop_search": findings and {"depth": findings.depth},
        "preempted": [{"rule": rule._asdict(), "by": by._asdict()} for rule, by in findings.preempted]
        if findings
        else [],
    }


def _encode_document(document: dict[str, Any]) -> str:
    """Encode `document`, escaping `##[`: it can occur only in a string, and starts a command in a GitHub log."""
    return json.dumps(document, indent=1).replace("##[", "#\\u0023[") + "\n"


def format_results(results: Sequence[Result], findings: Findings | None = None) -> str:
    return _encode_document(_build_document(results, findings))


def format_run(run: RunResult) -> str:
    document, ledger, since = _build_document(run.results, run.findings), run.ledger, run.since
    for record, item in zip(document["results"], run.items, strict=True):
        record["change"] = item.change
    document["ledger"] = ledger and {
        "file": ledger.file,
        "state": ledger.state,
        "differences": [difference._asdict() for difference in ledger.differences],
    }
    document["since"] = since and {
        "revision": since.revision,
        "unchanged": since.unchanged_count,
        "removed": [{"name": difference.name, "file": difference.file} for difference in since.removed],
    }
    document["errors"] = [str(error) for error in run.errors]
    return _encode_document(document)

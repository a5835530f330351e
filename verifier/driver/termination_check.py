"""Runs the search for rewrite cycles on proved rules, and caches its findings."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
lazy import json
lazy from difflib import SequenceMatcher

from verifier.dsl.lexer import RuleText
from verifier.targets import get_opcode_registry, list_targets
from verifier.termination.findings import Cycle, Findings, Preemption
from verifier.verification.proved_rule import ProofScope
lazy from verifier.dsl.parser import parse_rule
lazy from verifier.ledger.builtin_rules import read_builtin_rule_texts
lazy from verifier.support.disk_cache import DiskCache
lazy from verifier.termination import search as cycle_search
lazy from verifier.verification.certify import certify_rule
lazy from verifier.verification.proof_cache import open_result_cache

type ScopedRules = Sequence[tuple[RuleText, ProofScope]]
#: Rule identities, search depth, the indices of the rules that fired on the inputs generated for each rule,
#: and the indices of the pre-empted rules.
type _SearchSnapshot = tuple[list[str], int | None, dict[str, list[int]], list[int]]


def check_termination(
    rules: ScopedRules, *, jobs: int, use_cache: bool = True, involving: Sequence[RuleText] | None = None
) -> Findings:
    """Search `rules`, which are in priority order. `involving` limits the search to cycles through those rules."""
    selected_ids = {id(text) for text in involving} if involving is not None else None
    if not use_cache:
        return _search_uncached(rules, selected_ids, jobs)
    identities = [f"{text.digest} {scope.widths} {scope.frozen} {scope.exclusive}" for text, scope in rules]
    locations = [
        (text.name, text.file, text.first_line, selected_ids is None or id(text) in selected_ids)
        for text, _ in rules
    ]
    key = blake2b(repr((identities, locations)).encode(errors="replace")).hexdigest()
    with closing(open_result_cache("loops")) as store:
        if (cached_findings := store.read_value(key)) is not None:
            return Findings.parse_json(json.loads(cached_findings))
        findings = (
            _search_uncached(rules, selected_ids, jobs)
            if selected_ids is not None
            else _search_incrementally(rules, identities, store, jobs)
        )
        store.write_value(key, json.dumps(findings.convert_to_json()).encode())
    return findings


def _search_incrementally(rules: ScopedRules, identities: list[str], store: DiskCache, jobs: int) -> Findings:
    """Search `rules`, reusing the last cycle-free search in the working directory.

    A new cycle includes an added rule, or was masked by a removed rule that fired on its input. A changed or
    moved rule counts as removed and added. A pre-empted rule is always searched, to reproduce its warning.
    """

    key = f"last clean set in {Path.cwd()!r}"
    stored = store.read_value(key)
    snapshot: _SearchSnapshot = json.loads(stored) if stored else ([], None, {}, [])
    previous_identities, depth, interactions, preempted = snapshot
    blocks = SequenceMatcher(None, previous_identities, identities, autojunk=False).get_matching_blocks()
    index_map = {block.a + offset: block.b + offset for block in blocks for offset in range(block.size)}
    unaffected = {
        new_index: {index_map[other] for other in others}
        for old_index, new_index in index_map.items()
        for others in [interactions.get(str(old_index), ())]
        if old_index not in preempted and all(other in index_map for other in others)
    }
    affected_ids = {id(text) for index, (text, _) in enumerate(rules) if index not in unaffected}
    findings = (
        _search_uncached(rules, affected_ids if unaffected else None, jobs) if affected_ids else Findings()
    )
    if unaffected:
        findings = replace(findings, depth=min(filter(None, [depth, findings.depth]), default=None))
    if not findings.cycles:
        index_by_location = {
            (text.name, text.file, text.first_line): index for index, (text, _) in enumerate(rules)
        }
        for location, fired in findings.interfering_rules:
            unaffected.setdefault(index_by_location[location], set()).update(
                index_by_location[other] for other in fired
            )
        interactions = {str(index): sorted(others) for index, others in unaffected.items() if others}
        snapshot = (
            identities,
            findings.depth,
            interactions,
            [index_by_location[preemption.rule] for preemption in findings.preempted],
        )
        store.write_value(key, json.dumps(snapshot).encode())
    return findings


def check_termination_with_builtins(
    rules: ScopedRules,
    *,
    jobs: int,
    use_cache: bool = True,
    involving: Sequence[RuleText] | None = None,
    omitted_names: Collection[str] = (),
) -> Findings:
    """Search in the compiler's priority order: `rules`, then the built-in rules not in `omitted_names`."""

    user_texts = [text for text, _ in rules] if involving is None else involving
    builtin_rules = [
        (text, scope) for text, scope in read_builtin_rule_texts() if text.name not in omitted_names
    ]
    return check_termination([*rules, *builtin_rules], jobs=jobs, use_cache=use_cache, involving=user_texts)


def check_termination_since(
    rules: ScopedRules,
    previous_rules: ScopedRules,
    find_cycles: Callable[[ScopedRules, Sequence[RuleText] | None], Findings],
) -> Findings | None:
    """Return the findings for `rules` that `previous_rules` did not have, or None if the rules are identical."""
    added_indices = _find_added_indices(
        [text.digest for text, _ in previous_rules], [text.digest for text, _ in rules]
    )
    if added_indices is not None:
        return find_cycles(rules, [rules[index][0] for index in added_indices]) if added_indices else None
    current = find_cycles(rules, None)
    if not previous_rules or not (current.cycles or current.preempted):
        return current
    previous = find_cycles(previous_rules, None)
    previous_keys = {
        *_compute_finding_keys(previous.cycles, previous_rules),
        *_compute_finding_keys(previous.preempted, previous_rules),
    }
    cycles = zip(current.cycles, _compute_finding_keys(current.cycles, rules), strict=True)
    preempted = zip(current.preempted, _compute_finding_keys(current.preempted, rules), strict=True)
    return Findings(
        tuple(finding for finding, key in cycles if key not in previous_keys),
        tuple(finding for finding, key in preempted if key not in previous_keys),
        current.depth,
    )


def _compute_finding_keys(
    findings: Sequence[Cycle | Preemption], rules: ScopedRules
) -> list[tuple[type, frozenset[object]]]:
    """Identify each of `findings` by its type and its rules' digests, ignoring names and lines."""
    digests = {(text.name, text.file, text.first_line): text.digest for text, _ in rules}
    return [
        (
            type(finding),
            frozenset(
                digests.get(location, location)
                for location in (finding.rules if isinstance(finding, Cycle) else finding)
            ),
        )
        for finding in findings
    ]


def _find_added_indices(previous: Sequence[str], current: Sequence[str]) -> list[int] | None:
    """Return the indices inserted into `previous`, or None for any other edit, which can unmask a cycle."""
    added_indices, matched_count = [], 0
    for index, identity in enumerate(current):
        if matched_count < len(previous) and identity == previous[matched_count]:
            matched_count += 1
        else:
            added_indices.append(index)
    return added_indices if previous and matched_count == len(previous) else None


def _search_uncached(rules: ScopedRules, selected_ids: set[int] | None, jobs: int) -> Findings:

    proved_rules = [certify_rule(parse_rule(text, get_opcode_registry()), scope) for text, scope in rules]
    involving = (
        None
        if selected_ids is None
        else [rule for rule, (text, _) in zip(proved_rules, rules, strict=True) if id(text) in selected_ids]
    )
    return cycle_search.find_cycles(proved_rules, get_opcode_registry(), involving, list_targets(), jobs)

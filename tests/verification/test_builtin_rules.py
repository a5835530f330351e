"""Cross-checks the proofs of the built-in rules by bit-blasting and with cvc5."""

import zlib

import pytest

from testlib.cvc5_replay import check_small_widths, replay_with_cvc5
from verifier.ledger.builtin_rules import load_builtin_rules
from verifier.targets import get_opcode_registry
from verifier.verification.rules.instruction_growth import check_instruction_growth

SHARD_COUNT = 2

#: The rule families with a query on which cvc5 may reach its resource limit.
CVC5_UNDECIDED_FAMILIES = frozenset({
    "bound-of-shifted", "exact-sdiv-by-power-of-two", "fma-by-one", "fuse-signed-bit-field", "halve-and-propose-again",
    "halve-even-division", "merge-lanes", "multiply-signed", "multiply-signed-and-add",
    "narrow-signed-saturation", "pick-from-two", "pick-moved-bytes", "pick-through-pick",
    "quotient-above-bound", "signed-double-product", "signed-high-product", "signed-wide-product",
    "split-double-funnel", "split-funnel", "split-shift-right", "term-of-halves",
    "vector-multiply-by-shift-and-add", "weighted-byte",
})  # fmt: skip


@pytest.fixture(scope="module")
def proved_rules():
    return load_builtin_rules(get_opcode_registry())


@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_bit_blasting_confirms_every_parametric_rule_at_a_small_width(proved_rules, shard):
    rules = [proved.rule for proved in proved_rules if proved.rule.typings.variables][shard::SHARD_COUNT]
    assert rules
    assert [rule.name for rule in rules if not check_small_widths(rule)] == []


@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_cvc5_confirms_proof_queries(proved_rules, shard):
    """Checks the first rule of each family, but only a fifth of the slow, bit-blasted ones.

    That fifth is chosen by name, so adding a rule does not change it. benchmarks/soundness.py checks every rule.
    """
    first_rules = {proved.rule.name.partition("[")[0]: proved for proved in reversed(proved_rules)}
    families = [
        family
        for family, proved in first_rules.items()
        if "bit-vector" not in proved.coverage.method or zlib.crc32(family.encode()) % 5 == 0
    ]
    answers = {
        family: replay_with_cvc5([first_rules[family].rule]) for family in families[shard::SHARD_COUNT]
    }
    assert any(counts["unsat"] for counts in answers.values())
    undecided_families = {family for family, counts in answers.items() if counts["unknown"]}
    assert sorted(undecided_families - CVC5_UNDECIDED_FAMILIES) == []


def test_no_builtin_rule_adds_instructions_for_another_use(proved_rules):
    assert [
        proved.rule.name for proved in proved_rules if check_instruction_growth(proved.rule, proved.coverage)
    ] == []

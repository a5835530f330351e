"""Chooses the flags of a rule's target."""

from collections.abc import Callable, Iterator

import numpy as np

from verifier.dsl.lexer import RuleText
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rule
from verifier.dsl.rule import Rule
from verifier.inference.dataset import MIN_TYPICAL_WIDTH, Dataset
from verifier.inference.grammar import list_values
from verifier.inference.labels import Label, Labeller
from verifier.verification.rules.target_flags import (
    FlagSite,
    describe_flag,
    find_flag_sites,
    replace_flags,
    split_flags,
)

#: A written flag stays if the precondition that it needs keeps this share of the valid constants.
_MIN_KEPT_SHARE = 0.45
_SAMPLE_COUNT = 2048

type FlagAssignment = dict[FlagSite, int]


def get_written_flags(text: RuleText, registry: OpcodeRegistry) -> FlagAssignment:
    return {site: site.flags for site in find_flag_sites(text, registry)}


def _label_sample(dataset: Dataset, rule: Rule) -> list[int]:
    """Return how often each label occurs for `rule`, among some rows of `dataset` that are not invalid there."""
    labeller, counts = Labeller(rule), np.zeros(len(Label), int)
    blocks = [block for block in dataset.blocks if dataset.widths[block[1].start] >= MIN_TYPICAL_WIDTH]
    for typing, rows in (blocks or dataset.blocks[::-1])[:2]:
        indices = rows.start + np.flatnonzero(dataset.labels[rows] != Label.INVALID)
        examples = dataset.examples.select_rows(np.random.default_rng(0).permutation(indices)[:_SAMPLE_COUNT])
        counts += np.bincount(labeller.label_examples(examples, typing), minlength=len(Label))
    return list(counts)


def drop_costly_flags(text: RuleText, registry: OpcodeRegistry) -> FlagAssignment:
    """Return the written flags of the target of `text`, without those that rule out most of the valid constants.

    A rule that only adds flags keeps them all.
    """
    written = get_written_flags(text, registry)
    kept = dict.fromkeys(written, 0)
    if kept == written:
        return written
    rule = parse_rule(replace_flags(text, kept), registry)
    labeller = Labeller(rule)
    executor, root = labeller.executor, rule.replacements[-1]
    source, target = (
        executor.evaluate_use(value, side).value.bits
        for value, side in ((root.source_value, executor.source), (root.target_value, executor.target))
    )
    opcodes = [instruction.op for instruction in rule.source]
    if source is target and all(instruction.op in opcodes for instruction in rule.target):
        return written
    dataset = Dataset(labeller)
    min_valid_count = _MIN_KEPT_SHARE * _label_sample(dataset, rule)[Label.VALID]
    for site, site_flags in written.items():
        for flag in split_flags(site_flags):
            trial = kept | {site: kept[site] | flag}
            trial_rule = parse_rule(replace_flags(text, trial), registry)
            if _label_sample(dataset, trial_rule)[Label.VALID] >= min_valid_count:
                kept = trial
    return kept


def _has_invalid_sample(dataset: Dataset, rule: Rule) -> bool:
    """The rows of `dataset` apply to `rule` only if its precondition left the width variables as they were."""
    types, other_types = (
        (variant.typings, [value.width for value in list_values(variant)])
        for variant in (rule, dataset.labeller.rule)
    )
    is_comparable = types == other_types and not dataset.labeller.includes_inputs
    return is_comparable and _label_sample(dataset, rule)[Label.INVALID] > 0


def add_flags(
    text: RuleText,
    registry: OpcodeRegistry,
    flags: FlagAssignment,
    dataset: Dataset,
    is_proved: Callable[[FlagAssignment], bool],
) -> FlagAssignment:
    """Return `flags` with each further flag that `is_proved` accepts. `text` has its final precondition."""
    for site in flags:
        for flag in split_flags(site.allowed_flags & ~flags[site]):
            trial = flags | {site: flags[site] | flag}
            rule = parse_rule(replace_flags(text, trial), registry)
            if not _has_invalid_sample(dataset, rule) and is_proved(trial):
                flags = trial
    return flags


def describe_flag_changes(flags: FlagAssignment) -> Iterator[str]:
    for site, site_flags in flags.items():
        for flag in split_flags(site.flags & ~site_flags):
            yield f"dropped {describe_flag(site, flag, 'from')}"
        for flag in split_flags(site_flags & ~site.flags):
            yield f"added {describe_flag(site, flag, 'to')}"

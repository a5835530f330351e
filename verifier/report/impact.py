"""Formats the output of `verify impact`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import unified_diff

from verifier.driver.impact import CodeSize, Comparison, CompilationResult, Effect
from verifier.report.text import StyledLine

_METRIC_HEADINGS = frozendict(
    {
        "instructions": "all",
        "valu": "VALU",
        "salu": "SALU",
        "bytes": "bytes",
        "vgprs": "VGPRs",
        "sgprs": "SGPRs",
    }
)
_EFFECT_STYLES = frozendict(
    {Effect.BREAKS: "bold red", Effect.WORSE: "red", Effect.ENABLES: "green", Effect.BETTER: "green"}
)
_DIFF_STYLES = frozendict({"+": "green", "-": "red"})
_LEFT_ALIGNED_COLUMN_COUNT = 3


def format_table(
    comparisons: Sequence[Comparison], rule_names: Sequence[str], show_all: bool, show_diffs: bool
) -> Iterator[StyledLine]:
    """Yield the table, regressions first. Unless `show_all`, omit unchanged functions in which no new rule fired."""
    effect_order, has_multiple_files = list(Effect), len({comparison.file for comparison in comparisons}) > 1
    visible = [
        comparison
        for comparison in comparisons
        if show_all or comparison.after.firings or comparison.effect is not Effect.UNCHANGED
    ]
    visible.sort(
        key=lambda comparison: (
            effect_order.index(comparison.effect),
            -abs(_get_instruction_delta(comparison)),
        )
    )
    rows = [["effect", "function", "CPU", "firings", *_METRIC_HEADINGS.values()]]
    rows += [
        [
            comparison.effect.value,
            _format_title(comparison, has_multiple_files),
            comparison.cpu,
            *_format_cells([comparison]),
        ]
        for comparison in visible
    ]
    for cpu in dict.fromkeys(comparison.cpu for comparison in comparisons):
        comparable = [
            comparison
            for comparison in comparisons
            if comparison.cpu == cpu and comparison.before.size and comparison.after.size
        ]
        rows.append(
            [
                "total",
                f"{len(comparable)} of {_count_functions(comparisons)}",
                cpu,
                *_format_cells(comparable),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    styles = ["bold", *[_EFFECT_STYLES.get(comparison.effect, "") for comparison in visible]]
    for index, row in enumerate(rows):
        cells = [
            (str.ljust if column_index < _LEFT_ALIGNED_COLUMN_COUNT else str.rjust)(cell, width)
            for column_index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        yield [("  ".join(cells), styles[index] if index < len(styles) else "bold")]
    yield []
    for error_message in dict.fromkeys(
        result.error_message for comparison in visible for result in (comparison.before, comparison.after)
    ):
        if error_message:
            yield [(error_message, "")]
    for name, firing_count in _count_firings(comparisons, rule_names).items():
        yield [
            (
                f"'{name}' fired {firing_count} time{'s' * (firing_count != 1)}"
                if firing_count
                else f"'{name}' never fired",
                "",
            )
        ]
    effect_counts = Counter(comparison.effect for comparison in comparisons)
    yield [
        (
            ", ".join(
                [f"{effect_counts[effect]} {effect.value}" for effect in Effect if effect_counts[effect]]
            ),
            "bold",
        )
    ]
    for comparison in visible if show_diffs else ():
        for index, line in enumerate(_diff_assembly(comparison, has_multiple_files)):
            yield from [[]] * (index == 0)
            yield [(line, _DIFF_STYLES.get(line[0], ""))]


def _count_functions(comparisons: Sequence[Comparison]) -> int:
    return sum(comparison.cpu == comparisons[0].cpu for comparison in comparisons)


def _format_title(comparison: Comparison, include_file: bool) -> str:
    return f"{comparison.file}:" * include_file + f"@{comparison.function}"


def _get_instruction_delta(comparison: Comparison) -> int:
    before, after = comparison.before.size, comparison.after.size
    return after.instructions - before.instructions if before and after else 0


def _format_cells(group: Sequence[Comparison]) -> list[str]:
    """Return the totals of `group`, as `before -> after` where they differ."""

    def format_total(sizes: list[CodeSize | None], metric: str) -> str:
        return "-" if None in sizes else str(sum(getattr(size, metric) for size in sizes))

    cells = [str(sum(firings for comparison in group for _, firings in comparison.after.firings))]
    for metric in _METRIC_HEADINGS:
        before = format_total([comparison.before.size for comparison in group], metric)
        after = format_total([comparison.after.size for comparison in group], metric)
        cells.append(before if before == after else f"{before} -> {after}")
    return cells


def _count_firings(comparisons: Sequence[Comparison], rule_names: Sequence[str]) -> dict[str, int]:
    firings = dict.fromkeys(rule_names, 0)
    for comparison in comparisons:
        for name, count in comparison.after.firings:
            firings[name] += count
    return firings


def _diff_assembly(comparison: Comparison, include_file: bool) -> Iterator[str]:
    title = f"{_format_title(comparison, include_file)} on {comparison.cpu}"
    before, after = comparison.before.lines, comparison.after.lines
    return unified_diff(before, after, f"{title}, without", f"{title}, with", lineterm="")


def format_json(comparisons: Sequence[Comparison], rule_names: Sequence[str], include_diffs: bool) -> str:
    def serialize_side(compilation: CompilationResult) -> dict[str, object]:
        return compilation.size._asdict() if compilation.size else {"refusal": compilation.error_message}

    def serialize_comparison(comparison: Comparison) -> dict[str, object]:
        diff = (
            {"diff": "".join([f"{line}\n" for line in _diff_assembly(comparison, False)])}
            if include_diffs
            else {}
        )
        return {
            "name": comparison.function,
            "file": comparison.file,
            "cpu": comparison.cpu,
            "effect": comparison.effect.value,
            "firings": dict(comparison.after.firings),
            "before": serialize_side(comparison.before),
            "after": serialize_side(comparison.after),
            **diff,
        }

    results = list(map(serialize_comparison, comparisons))
    return json.dumps(
        {"format": 1, "results": results, "firings": _count_firings(comparisons, rule_names)}, indent=2
    )

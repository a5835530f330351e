"""Finds and edits the flags of a rule's target in its tokens, and names a flag that makes a rule wrong."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from verifier.dsl.lexer import RuleText, Token, TokenLine
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ops.functions import FUNCTIONS
from verifier.ops.op import FLAGS_BY_NAME, Flag, get_flag_names

_IMMEDIATE_FLAGS = int(Flag.ZERO_POISON | Flag.INT_MIN_POISON)
_IMMEDIATE_VALUES = frozendict({"true": True, "1": True, "false": False, "0": False})


class FlagSite(NamedTuple):
    """A target instruction, whose opcode is at `token_index` of the line `line_index` of the body.

    It has `flags`, which are the tokens at `flag_indices` and the `true` or `false` at `immediate_index`, if any.
    """

    line_index: int
    token_index: int
    opcode: Token
    allowed_flags: int
    flags: int
    flag_indices: tuple[int, ...]
    immediate_index: int | None


def _find_immediate_index(line: TokenLine, start: int) -> int | None:
    """Return the index of the second operand of the instruction at `start`, if that is `true` or `false`."""
    depth, has_comma, end = 0, False, start
    while end < len(line) and (depth := depth + (line[end].text == "(") - (line[end].text == ")")) >= 0:
        has_comma |= line[end].text == "," and not depth
        end += 1
    return end - 1 if has_comma and line[end - 1].text in _IMMEDIATE_VALUES else None


def find_flag_sites(text: RuleText, registry: OpcodeRegistry) -> Iterator[FlagSite]:
    """Yield the instructions of the target of `text` that can have a flag, except those written as a `call`."""
    arrow_index = next(index for index, line in enumerate(text.body) if line and line[0].text == "=>")
    for line_index, line in enumerate(text.body[arrow_index + 1 :], arrow_index + 1):
        for index, token in enumerate(line[:-1]):
            if not index or line[index - 1].text not in ("=", "(") or not token.text[0].isalpha():
                continue
            is_function = token.text in FUNCTIONS and line[index + 1].text == "("
            op = registry.find_op("icmp eq" if token.text == "icmp" else token.text)
            if op is None or not op.flags or (is_function and not line[index + 1].has_leading_space):
                continue
            end, words_left = index + 1, int(token.text == "icmp")
            while end < len(line) and (
                line[end].text in FLAGS_BY_NAME or (words_left := words_left - 1) >= 0
            ):
                end += 1
            flag_indices = tuple(i for i in range(index + 1, end) if line[i].text in FLAGS_BY_NAME)
            flags = sum({FLAGS_BY_NAME[line[i].text].value for i in flag_indices})
            immediate_index = _find_immediate_index(line, index) if op.flags & _IMMEDIATE_FLAGS else None
            if immediate_index and _IMMEDIATE_VALUES[line[immediate_index].text]:
                flags = int(op.flags)
            yield FlagSite(line_index, index, token, int(op.flags), flags, flag_indices, immediate_index)


def list_token_edits(text: RuleText, flags: Mapping[FlagSite, int]) -> dict[tuple[int, int], list[str]]:
    """Return the words that replace the token at each line and token index, so that each site has its `flags`."""
    edits: dict[tuple[int, int], list[str]] = {}
    for site, site_flags in flags.items():
        if site_flags != site.flags:
            edits |= {(site.line_index, index): [] for index in site.flag_indices}
            if site.immediate_index:
                edits[site.line_index, site.immediate_index] = ["true" if site_flags else "false"]
            else:
                edits[site.line_index, site.token_index] = [site.opcode.text, *get_flag_names(site_flags)]
    return edits


def replace_flags(text: RuleText, flags: Mapping[FlagSite, int]) -> RuleText:
    body = [list(line) for line in text.body]
    for (line_index, index), words in sorted(list_token_edits(text, flags).items(), reverse=True):
        token = body[line_index][index]
        body[line_index][index : index + 1] = [
            token._replace(text=word, has_leading_space=token.has_leading_space or position > 0)
            for position, word in enumerate(words)
        ]
    return replace(text, body=body)


def split_flags(flags: int) -> list[int]:
    return [flag.value for flag in Flag(flags)]


def describe_flag(site: FlagSite, flag: int, preposition: str) -> str:
    return (
        f"'{get_flag_names(flag)[0]}' {preposition} the target's {site.opcode.text} (line {site.opcode.line})"
    )


def suggest_flags_to_drop(
    text: RuleText, registry: OpcodeRegistry, is_proved: Callable[[RuleText], bool]
) -> str:
    """Return a note that names a minimal set of target flags without which `text` `is_proved`, or else ""."""
    sites = [site for site in find_flag_sites(text, registry) if site.flags]
    kept_flags = dict.fromkeys(sites, 0)
    if not sites or not is_proved(replace_flags(text, kept_flags)):
        return ""
    candidates = [(site, flag) for site in sites for flag in split_flags(site.flags)]
    dropped: list[str] = []
    for site, flag in candidates:
        trial = kept_flags | {site: kept_flags[site] | flag}
        if (dropped or (site, flag) != candidates[-1]) and is_proved(replace_flags(text, trial)):
            kept_flags = trial
        else:
            dropped.append(describe_flag(site, flag, "from"))
    return f"note: dropping {' and '.join(dropped)} makes the rule correct"

"""A proved rule compiled to Python bytecode, which can be stored and run without parsing the rule."""

import marshal
import os
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from verifier.analysis.known_bits import make_constant_known_bits
from verifier.ir.values import POISON, UNDEF, Value
from verifier.ops.op import Op
from verifier.rewrite.memo_table import MemoTable
from verifier.support.diagnostics import Span
from verifier.support.files import get_data_directory
from verifier.terms.primitives import RUNTIME_GLOBALS
lazy from verifier.analysis.implication import is_implied_condition
lazy from verifier.analysis.predicates import KnownBitsPredicate
lazy from verifier.ir.float_operations import RAISED_OPS_BY_NAME
lazy from verifier.rewrite.float_runtime import load_float_globals

type Operands = tuple[Value, ...]
_PACKAGE_PREFIX = f"{get_data_directory()}{os.sep}"
_PREDICATE_CACHE_SIZE = 4096  # results per predicate

#: The permitted shapes of each root operand, by opcode or `LeafKind.value`. None permits any shape.
type OperandShapes = tuple[frozenset[str] | None, ...]

#: `match(session, root, operands, on_match)` calls `on_match(rule, build, bindings)` until that returns true.
type Matcher = Callable[..., bool]


def swap_operands(operands: Operands) -> Operands:
    return operands[1], operands[0], *operands[2:]


def _list_commuted_operands(operands: Operands) -> tuple[Operands, ...]:
    return operands, (operands[1], operands[0], *operands[2:])


class _ProvedTypingTable(dict[tuple[int, ...], tuple[int, ...] | None]):
    """Maps the widths that a match binds to the smallest complete typing, or to None if that is not proved."""

    def __init__(self, pickled_proof_scope: bytes) -> None:
        self._width_variables, self._typings, self._proof_scope = pickle.loads(pickled_proof_scope)

    def __missing__(self, widths: tuple[int, ...]) -> tuple[int, ...] | None:
        typing = self._typings.find_smallest_typing(dict(zip(self._width_variables, widths, strict=False)))
        self[widths] = None
        if typing is not None and self._proof_scope.includes_typing(self._typings, typing):
            all_widths = tuple(typing[variable] for variable in self._width_variables)
            if all_widths[: len(widths)] == widths:
                self[widths] = all_widths
        return self[widths]


def _load_predicate(pickled_predicate: bytes) -> Callable[..., int]:
    predicate: KnownBitsPredicate = pickle.loads(pickled_predicate)
    return lru_cache(_PREDICATE_CACHE_SIZE)(predicate.is_known_true)


_get_proved_typing_table = cache(_ProvedTypingTable)
_predicate_evaluators = MemoTable[bytes, Callable[..., int]](_load_predicate)


def make_relocatable_location(span: Span) -> tuple[bool, str, int]:
    """Whether `span` is in a built-in rule file, its path and its line.

    A built-in path is relative to the package root, because its matchers are compiled before installation.
    """
    return span.file.startswith(_PACKAGE_PREFIX), span.file.removeprefix(_PACKAGE_PREFIX), span.line


@dataclass(frozen=True, eq=False)
class CompiledRule:
    """A rule's matcher, with the metadata that indexes and orders it. `cost` is that of the target.

    `root_width` is 0 for any width. `value_names` names the matched values, which come first in a match's
    `bindings`. `failure_reasons` is set only for a matcher that explains its failures. A rule that
    `is_preferred` is the user's.
    """

    name: str
    location: tuple[bool, str, int]  # see `make_relocatable_location`
    source_opcodes: tuple[str, ...]
    target_opcodes: tuple[str, ...]
    is_expressible_in_ir: bool  # whether every target opcode has an LLVM IR equivalent
    cost: float
    cost_reduction: float
    root_opcode: str
    root_width: int
    operand_shapes: OperandShapes
    is_commutative: bool
    has_identical_operands: bool  # whether the root has two operands, which are one value
    value_names: tuple[str, ...]
    instruction_indices: tuple[int, ...]  # of the source instructions in `bindings`, the root first
    pickled_proof_scope: bytes
    pickled_predicates: tuple[bytes, ...]  # pickled separately, because most are never evaluated
    op_variables: Mapping[str, str]
    bytecode: bytes
    failure_reasons: tuple[str, ...]
    forwarded_operand_indices: tuple[int, ...]  # see `ReplacementEmitter.find_forwarded_operands`
    has_floats: bool
    float_functions: tuple[tuple[str, str, str], ...]  # see `load_float_globals`
    is_preferred: bool = False

    @property
    def span(self) -> Span:
        is_builtin, file, line = self.location
        return Span(_PACKAGE_PREFIX + file if is_builtin else file, line)

    def get_operand_swaps(self, op: Op) -> tuple[bool, ...]:
        """For each operand order in which to match a root with `op`, whether the operands are swapped."""
        return (True,) if self.root_opcode != op.name else (False, True) if self.is_commutative else (False,)

    def load_matcher(self, ops: Mapping[str, Op]) -> Matcher:
        if self.has_floats:
            ops = {**ops, **RAISED_OPS_BY_NAME}
        matcher_globals: dict[str, Any] = {
            **RUNTIME_GLOBALS,
            "is_implied_condition": lambda *arguments: is_implied_condition(
                *arguments
            ),  # imported on first use
            **(load_float_globals(self.float_functions) if self.has_floats else {}),
            **{variable: ops[name] for name, variable in self.op_variables.items()},
            "POISON": POISON,
            "UNDEF": UNDEF,
            "list_commuted_operands": _list_commuted_operands,
            "proved_typings": _get_proved_typing_table(self.pickled_proof_scope),
            "make_constant_known_bits": make_constant_known_bits,
            "predicate_evaluators": _predicate_evaluators,
            "predicates": self.pickled_predicates,
            "rule": self,
            "swap_operands": swap_operands,
        }
        exec(marshal.loads(self.bytecode), matcher_globals)
        matcher: Matcher = matcher_globals["match"]
        return matcher

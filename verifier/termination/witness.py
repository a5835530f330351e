"""Instantiates a chain as concrete functions, with constants, known bits and divergence that the solver chooses.

The formula only approximates the analyses. No result depends on it, because the rewriter is run on each witness.
"""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from verifier.dsl.type_inference import TypeInference, TypeVariable
from verifier.ir.function import Function
from verifier.ir.module import Module
from verifier.ir.printer import print_module
from verifier.rewrite.target_info import TargetInfo
from verifier.smt.outcome import Model
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.sampling import Sampler
from verifier.smt.solver import Solver
from verifier.support.diagnostics import InputError, Span
from verifier.termination.chain import RewriteChain
from verifier.termination.chain_encoding import ChainEncoding, StepTypings
from verifier.termination.witness_builder import WitnessBuilder
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term
from verifier.terms.widths import MAX_WIDTH, Typings, Width, find_nearest_typing, resolve_width

_RLIMIT = 50_000
_MAX_CIRCUIT_SIZE = 64 * 64  # Z3 would take long to bit-blast a larger circuit, and then exceed `_RLIMIT`.
_MULTIPLICATIONS = (P.MUL, P.UMULH, P.SMULH, P.UMULO, P.SMULO)

_WIDTH_COMPARISON = re.compile(r"width\(%[\w.]+\) *u?(==|[<>]=?) *(\d{1,4})\b")
#: Each operator with its operands swapped: the constant first, then the width.
_SWAPPED_COMPARISONS = frozendict(
    {"==": operator.eq, "<": operator.gt, "<=": operator.ge, ">": operator.lt, ">=": operator.le}
)


@dataclass(frozen=True)
class Witness:
    """A function on which the steps of a chain may fire for `target`."""

    target: TargetInfo
    _encoding: ChainEncoding
    _model: Model
    _use_shifts: bool

    def build_function(self) -> Function:
        """A new copy on each call, because rewriting mutates it."""
        return WitnessBuilder(self._encoding, self._model, self._use_shifts).function

    def print_ir(self) -> str:
        """The function as an LLVM IR module."""
        builder = WitnessBuilder(self._encoding, self._model, self._use_shifts)
        triple = f'target triple = "{self.target.triple}"\n\n' * bool(self.target.triple)
        declarations = [f"\n{line}\n" for line in sorted(builder.ir_builder.declarations.values())]
        return print_module(Module([triple, builder.function, "\n", *declarations]))


def generate_witnesses(
    chain: RewriteChain,
    stage: str,
    targets: Sequence[TargetInfo],
    solver: Solver,
    *,
    is_closed: bool = False,
    widths: Sequence[int] = (),
) -> Iterator[Witness]:
    """Witnesses of `chain` at each of `widths`, on those `targets` that its preconditions distinguish.

    With `is_closed`, the last step repeats the first, and constants that are equal in both are preferred.
    """
    queries = {
        (query.function.name, query.keyword_arguments)
        for step in chain.steps
        for query in step.precondition_encoding.queries
    }
    machine_opcodes = {
        instruction.op.name
        for step in chain.steps
        for instruction in step.rule.target
        if instruction.op.is_machine_opcode
    }
    is_width_dependent = any(name == "legal" for name, _ in queries) or any(
        "width" in step.rule.text or step.proved_rule.coverage.widths for step in chain.steps
    )
    distinct_targets: dict[object, TargetInfo] = {}
    for target in targets:
        if all(map(target.has_feature, machine_opcodes)):
            key = tuple(_compute_target_key(target, name, keywords) for name, keywords in queries)
            distinct_targets.setdefault(key, target)
    portfolio, seen_formulas = PortfolioSolver(Typings(), (), solver), set()
    # At 8 bits, a constant that counts the iterations of a growing function reaches its limit too soon.
    widths = widths or (
        _select_widths(chain) if is_width_dependent else (32,) if is_closed and chain.has_grown() else (8,)
    )
    for typings in _generate_typings(chain, widths):
        for target in distinct_targets.values():
            encoding = ChainEncoding(chain, typings, stage, target)
            formula = encoding.build_formula()
            if formula is FALSE or formula in seen_formulas:
                continue
            seen_formulas.add(formula)
            if (model := _find_preferred_model(encoding, formula, is_closed, portfolio)) is None:
                continue
            yield Witness(target, encoding, model, _use_shifts=False)
            if encoding.analyzed_inputs:
                yield Witness(target, encoding, model, _use_shifts=True)


def _select_widths(chain: RewriteChain) -> list[int]:
    """The common widths, and the nearest solution of each width comparison that none of them satisfies."""
    widths = [8, 32, 64]
    for step in chain.steps:
        for comparison, digits in _WIDTH_COMPARISON.findall(step.rule.text):
            bound = int(digits)
            is_solution = partial(_SWAPPED_COMPARISONS[comparison], bound)
            if not any(map(is_solution, widths)):
                widths += [
                    width
                    for width in range(bound - 1, bound + 2)
                    if 0 < width <= MAX_WIDTH and is_solution(width)
                ][:1]
    return widths


def _find_preferred_model(
    encoding: ChainEncoding, formula: Term, is_closed: bool, portfolio: PortfolioSolver
) -> Model | None:
    """A model of `formula` that also satisfies the strongest satisfiable set of soft constraints."""
    model = _find_model(formula, portfolio)
    if model is None:
        return None
    fixed_point = encoding.build_fixed_point_constraint() if is_closed else TRUE
    soft_constraints, nonconstant = encoding.build_soft_constraints(), encoding.build_nonconstant_constraint()
    for constraint in dict.fromkeys(
        [soft_constraints & fixed_point, soft_constraints, nonconstant & fixed_point, nonconstant]
    ):
        if model.evaluate_terms(constraint) == [1]:
            return model
        if preferred_model := _find_model(formula & constraint, portfolio):
            return preferred_model
    return model


def _find_model(formula: Term, portfolio: PortfolioSolver) -> Model | None:
    if sum(map(_estimate_circuit_size, t.list_subterms([formula]))) > _MAX_CIRCUIT_SIZE:
        return Sampler(formula, ()).find_model([{}], 512)
    model = Sampler(formula, ()).find_model([{}], 64) or portfolio.check_at_typing(formula, {}, _RLIMIT)
    return model if isinstance(model, Model) else None


def _estimate_circuit_size(term: Term) -> int:
    """The full adders of a multiplier or divider, else 0. A product with a constant is only a few additions."""
    if term.prim in P.DIVISIONS | P.ALGEBRAIC or (
        term.prim in _MULTIPLICATIONS and all(argument.prim is not P.CONST for argument in term.args)
    ):
        return resolve_width(term.args[0].width, {}) ** 2
    return 0


def _compute_target_key(target: TargetInfo, predicate: str, keywords: tuple[str, ...]) -> object:
    """A key that is equal for targets on which `predicate` with `keywords` has the same value."""
    match predicate:
        case "legal":
            return tuple(target.is_legal(keywords[0], width) for width in (8, 16, 32, 64))
        case "has":
            return target.has_feature(keywords[0])
        case "cpu":
            return target.name in keywords
        case _:
            return predicate == "divergent" and bool(target.triple)


def _generate_typings(chain: RewriteChain, widths: Sequence[int]) -> Iterator[StepTypings]:
    """For each of `widths`, the nearest typing of every step. There is none if the steps' types do not unify."""
    inference = TypeInference()

    def create_empty_span() -> Span:
        return Span("")

    @cache
    def get_type(step_index: int, width: Width) -> TypeVariable:
        type = inference.create_type(width if isinstance(width, int) else 0, "value")
        type.min_width = 1 if isinstance(width, int) else width.min_width
        return type

    try:
        for index, step in enumerate(chain.steps):
            for variable in step.rule.typings.variables:
                get_type(index, variable)
            for first, order, second in step.rule.typings.constraints:
                inference.add_constraint(
                    get_type(index, first), order, get_type(index, second), create_empty_span
                )
        for a, b in (*chain.bindings.items(), *chain.equal_constants):
            inference.unify_types(
                get_type(a.step_index, a.operand.width),
                get_type(b.step_index, b.operand.width),
                create_empty_span,
            )
        chain_typings = inference.solve_widths(create_empty_span)
    except InputError:
        return
    for width in widths if chain_typings.variables else widths[:1]:
        chain_typing = find_nearest_typing(chain_typings, width)
        typings = [
            step.rule.typings.complete_typing(
                {
                    variable: resolve_width(get_type(index, variable).width, chain_typing)
                    for variable in step.rule.typings.variables
                }
            )
            for index, step in enumerate(chain.steps)
        ]
        if all(
            step.proved_rule.is_proved_at(typing) for step, typing in zip(chain.steps, typings, strict=True)
        ):
            yield typings

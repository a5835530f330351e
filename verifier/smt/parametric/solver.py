"""Schedules the decision procedures that need no concrete width.

Each procedure receives the whole goal, and abstracts the subterms that it does not support. A goal that no
procedure proves is split into cases, which are normalised and tried again.
"""

from collections.abc import Callable, Iterator

from verifier.smt.outcome import ProofMethod, Unsat, WidthHint
from verifier.smt.parametric import bit_serial
from verifier.smt.parametric.abstraction import abstract_facts
from verifier.smt.parametric.integer import TACTIC, NonlinearEncoder
from verifier.smt.parametric.lifting import lift_fixed_widths
from verifier.smt.parametric.symbolic_index import SymbolicIndexEncoder
from verifier.smt.parametric.width_residues import match_power_of_two_width
from verifier.smt.simplify.normalize import (
    CONTRADICTION,
    Conjuncts,
    normalize_formulas,
    parameterize_bit_patterns,
)
from verifier.smt.solver import Query, Solver, Status
from verifier.terms import primitives as P
from verifier.terms.term import Term, list_subterms
from verifier.terms.widths import Typings, get_min_width
lazy from verifier.smt.parametric.lemma_prover import LemmaProver

_FALSE_QUERY = Query("QF_UF", "(assert false)")
_SIGNED_PRIMITIVES = frozenset({P.SDIV, P.SREM, P.SMULO, P.SMULH, P.ASHR})
_MAX_TERMS = 600
_MAX_FIXED_LEMMA_TERMS = 40
_FIXED_LEMMA_PRIMITIVES = frozenset({P.CTPOP, P.CTTZ, P.UREM})
_MAX_SPLITS = 24


class ParametricWidthSolver:
    """A goal is a conjunction of facts to refute. The public methods return a proof and the open goals."""

    def __init__(self, typings: Typings, solver: Solver, bounds_check_rlimit: int = 200_000) -> None:
        self._bounds_check_rlimit = bounds_check_rlimit
        self.typings = typings
        self.solver = solver
        self.width_hints: list[int] = []
        self._split_count = 0

    def try_bit_serial(self, facts: Conjuncts) -> tuple[Unsat, list[Conjuncts]]:
        """Run only the bit-serial prover, with a low state limit. For proofs that are optional."""
        proof = self._prove_bit_serial(abstract_facts(facts), 0.06)
        return (proof, []) if proof else (Unsat(), [facts])

    def prove_directly(self, facts: Conjuncts) -> tuple[Unsat, list[Conjuncts]]:
        """Run each applicable procedure once on `facts`, without case splits."""
        facts, proof = self._run_procedures(facts, 1)
        return (proof, []) if proof else (Unsat(), [facts])

    def prove_with_lemmas(self, facts: Conjuncts, split_depth: int = 2) -> tuple[Unsat, list[Conjuncts]]:
        """Run the procedures for goals that mix theories on `facts`, then on its cases up to `split_depth`."""
        terms = list_subterms(facts)
        if len(terms) > _MAX_TERMS or all(map(bit_serial.is_supported, terms)):
            return Unsat(), [facts]
        if proof := LemmaProver(self).prove_goal(facts):
            return proof, []
        cases = _find_case_split(facts, split_xor=True) if split_depth else ()
        proof = Unsat()
        for case in cases:
            case_proof, open_goals = self.prove_directly(normalize_formulas([*facts, case], self.typings))
            if open_goals:
                case_proof, open_goals = self.prove_with_lemmas(open_goals[0], split_depth - 1)
            if open_goals:
                return Unsat(), [facts]
            proof += case_proof
        return proof, [] if cases else [facts]

    def prove_fixed_width_with_lemmas(self, facts: Conjuncts) -> tuple[Unsat, list[Conjuncts]]:
        """Try the lemmas only on a small goal with counts or remainders. For others, they mostly delay bit-blasting."""
        terms = list_subterms(facts)
        if len(terms) <= _MAX_FIXED_LEMMA_TERMS and any(
            term.prim in _FIXED_LEMMA_PRIMITIVES for term in terms
        ):
            return self.prove_with_lemmas(facts, split_depth=0)
        return Unsat(), [facts]

    def prove_bounds_check(self, facts: Conjuncts) -> tuple[Unsat, list[Conjuncts]]:
        """Run only the integer encoding, if `facts` compare addresses."""
        terms = list_subterms(facts)
        proof = len(terms) <= _MAX_TERMS and _is_bounds_check(terms) and self._prove_bounds_check(facts, 1)
        return (proof, []) if proof else (Unsat(), [facts])

    def prove_by_case_split(self, facts: Conjuncts) -> tuple[Unsat, list[Conjuncts]]:
        """Split `facts` into cases, then retry the open cases with higher limits."""
        proof, open_goals = self._split_recursively(facts)
        for goal in list(open_goals):
            if self.typings.variables or not P.NONLINEAR.isdisjoint(
                term.prim for term in list_subterms(goal)
            ):
                _, case_proof = self._run_procedures(goal, 12)
                if not case_proof:
                    break
                proof += case_proof
                open_goals.remove(goal)
        return (proof, open_goals) if len(open_goals) <= 1 else (Unsat(), [facts])

    def _split_recursively(self, facts: Conjuncts) -> tuple[Unsat, list[Conjuncts]]:
        cases = _find_case_split(facts)
        if not cases or self._split_count >= _MAX_SPLITS:
            return Unsat(), [facts]
        self._split_count += 1
        proof, open_goals = Unsat(), list[Conjuncts]()
        for case in cases:
            case_proof, open_cases = self.prove_directly(normalize_formulas([*facts, case], self.typings))
            if open_cases:
                case_proof, open_cases = self._split_recursively(open_cases[0])
            proof, open_goals = proof + case_proof, open_goals + open_cases
        return proof, open_goals

    def _run_procedures(self, facts: Conjuncts, limit_scale: int) -> tuple[Conjuncts, Unsat | None]:
        """Return `facts` in the form for further attempts, and the proof if a procedure found one."""
        terms = list_subterms(facts)
        if any(map(match_power_of_two_width, facts)) and (
            proof := LemmaProver(self).prove_by_width_residues(facts)
        ):
            return facts, proof
        if (
            not all(map(bit_serial.is_supported, terms))
            and (renamed_facts := parameterize_bit_patterns(facts)) != facts
        ):
            if proof := self._prove_bit_serial(abstract_facts(facts), 0.05):
                return facts, proof
            facts = normalize_formulas(renamed_facts, self.typings)
            terms = list_subterms(facts)
        if facts == CONTRADICTION:
            return facts, self.prove_contradiction()
        if len(terms) <= _MAX_TERMS:
            for procedure in self._select_procedures(terms):
                self.solver.check_deadline()
                if proof := procedure(facts, limit_scale):
                    return facts, proof
        return facts, None

    def _select_procedures(self, terms: list[Term]) -> Iterator[Callable[[Conjuncts, int], Unsat | None]]:
        """Yield the procedures that may prove a goal with the subterms `terms`, the most likely first."""
        unsupported_terms = [term for term in terms if not bit_serial.is_supported(term)]
        if not unsupported_terms:
            yield self._prove_bit_serial
        is_nonlinear = any(term.prim in P.NONLINEAR for term in unsupported_terms)
        has_variable_shift = any(
            term.prim in P.SHIFTS and term.args[1].prim is not P.CONST for term in unsupported_terms
        )
        if not (self.typings.variables or has_variable_shift) and _is_bounds_check(terms):
            yield self._prove_bounds_check
        if is_nonlinear:
            yield self.prove_over_integers
        if self.typings.variables or has_variable_shift:
            if any(
                term.prim in P.SHIFTS and term.args[0].prim in (P.ADD, P.SUB) for term in unsupported_terms
            ):
                yield self.prove_by_abstraction
                unsupported_terms = []
            yield self._prove_by_symbolic_index
            if unsupported_terms:
                yield self.prove_by_abstraction
            if not is_nonlinear:
                yield self.prove_over_integers
        elif 0 < len(unsupported_terms) <= 2 and all(term.prim is P.MUL for term in unsupported_terms):
            yield self.prove_by_abstraction

    def prove_contradiction(self) -> Unsat:
        """The proof of a goal that normalises to false. Its query is exported, but needs no run of Z3."""
        self.solver.check_deadline()
        return Unsat(frozenset({ProofMethod.NORMAL_FORM}), (_FALSE_QUERY,))

    def _prove_bounds_check(self, facts: Conjuncts, limit_scale: int) -> Unsat | None:
        query = NonlinearEncoder(facts, self.typings, False, True).build_query("QF_NIA", TACTIC)
        return self.check_query(ProofMethod.INTEGER, query, self._bounds_check_rlimit * limit_scale)

    def check_query(
        self, method: ProofMethod, query: Query, rlimit: int = 0, width_symbols: list[str] | None = None
    ) -> Unsat | None:
        answer = self.solver.check_sat(
            query, rlimit, width_symbols or (), timeout_fraction=0.15 if rlimit else 1
        )
        if answer.values:
            self.width_hints[-4:] = [*self.width_hints[-3:], max(answer.values.values())]
        return Unsat(frozenset({method}), (query,)) if answer.status is Status.UNSAT else None

    def _prove_bit_serial(self, facts: Conjuncts, limit_scale: float) -> Unsat | None:
        if facts == CONTRADICTION:
            return self.prove_contradiction()
        lifted = lift_fixed_widths(facts, self.typings)
        if lifted and isinstance(
            query := bit_serial.build_invariant_query(*lifted, int(1000 * limit_scale)), Query
        ):
            return self.check_query(ProofMethod.BIT_SERIAL, query)
        if not self.typings.variables:
            return None
        query = bit_serial.build_invariant_query(facts, self.typings, int(2500 * limit_scale))
        if isinstance(query, WidthHint):
            self.width_hints.insert(0, query.width)
        return self.check_query(ProofMethod.BIT_SERIAL, query) if isinstance(query, Query) else None

    def prove_by_abstraction(self, facts: Conjuncts, limit_scale: int = 1) -> Unsat | None:
        return self._prove_bit_serial(abstract_facts(facts), limit_scale)

    def _prove_by_symbolic_index(self, facts: Conjuncts, limit_scale: int) -> Unsat | None:
        encoder = SymbolicIndexEncoder(facts, self.typings)
        width_symbols = [encoder.width_symbols[variable] for variable in self.typings.variables]
        for is_exhaustive in (False, False, True) if limit_scale == 1 else (False, True, True):
            query = encoder.instantiate_quantifiers(is_exhaustive)
            if query and (
                proof := self.check_query(
                    ProofMethod.SYMBOLIC_INDEX, query, 150_000 * limit_scale, width_symbols
                )
            ):
                return proof
        return None

    def prove_over_integers(
        self, facts: Conjuncts, limit_scale: int, encoder_type: type[NonlinearEncoder] = NonlinearEncoder
    ) -> Unsat | None:
        prefer_signed = any(term.prim in _SIGNED_PRIMITIVES for term in list_subterms(facts))
        for use_congruences in (False, True) if self.typings.variables else (True,):
            query = encoder_type(facts, self.typings, prefer_signed, use_congruences).build_query(
                "QF_NIA", TACTIC
            )
            if proof := self.check_query(ProofMethod.INTEGER, query, 60_000 * limit_scale):
                return proof
        return None


def _is_bounds_check(terms: list[Term]) -> bool:
    """Return whether `terms` compare several wide sums, as checks of addresses do. Bit-blasting those is slow."""
    comparison_count = sum(
        term.prim is P.ULT
        and any(arg.prim in (P.ADD, P.SUB) and get_min_width(arg.width) >= 32 for arg in term.args)
        for term in terms
    )
    return comparison_count >= 3


def _find_case_split(facts: Conjuncts, split_xor: bool = False) -> tuple[Term, ...]:
    """Return a condition and its negation, from a disjunction in `facts` or else from an `ite`; or ()."""
    for fact in facts:
        if fact.prim is P.OR or (split_xor and fact.prim is P.XOR):
            return fact.args[0], ~fact.args[0]
        if fact.prim is P.NOT and fact.args[0].prim is P.AND:
            return fact.args[0].args[0], ~fact.args[0].args[0]
    for term in list_subterms(facts):
        if term.prim is P.ITE:
            return term.args[0], ~term.args[0]
    return ()

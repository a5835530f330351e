"""Proves goals that mix theories, such as products with masks, by passing facts between the other procedures.

Sound because a goal is only extended with lemmas, which are valid, and with facts whose negation another query has
refuted under the same goal. The proof includes those queries.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from verifier.smt.outcome import ProofMethod, Unsat
from verifier.smt.parametric import bit_lemmas, division_lemmas
from verifier.smt.parametric.counting_index import CountingIndexEncoder, CountPrecision
from verifier.smt.parametric.power_products import PowerProductEncoder
from verifier.smt.parametric.ring import is_refuted_by_reduction
from verifier.smt.parametric.width_residues import generalize_widths, rewrite_width_masks
from verifier.smt.simplify.normalize import CONTRADICTION, Conjuncts, normalize_formulas
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, Term

if TYPE_CHECKING:
    from verifier.smt.parametric.solver import ParametricWidthSolver

type _Procedure = Callable[[Conjuncts], Unsat | None]

_COUNTING_RLIMIT = 600_000
_MAX_CANDIDATE_FACTS = 4


class LemmaProver:
    def __init__(self, prover: ParametricWidthSolver) -> None:
        self._prover = prover
        self._prove_over_integers = partial(prover.prove_over_integers, limit_scale=1)

    def prove_by_width_residues(self, facts: Conjuncts) -> Unsat | None:
        """Prove a goal in which a width is a power of two."""
        if (residue_facts := rewrite_width_masks(facts)) is None:
            return None
        return self._run_procedures(residue_facts, self._prove_by_counting) or self._run_procedures(
            generalize_widths(facts), self._prover.prove_by_abstraction
        )

    def prove_goal(self, facts: Conjuncts) -> Unsat | None:
        terms = t.list_subterms(facts)
        is_nonlinear = any(term.prim in P.NONLINEAR for term in terms)
        by_abstraction, by_counting = self._prover.prove_by_abstraction, self._prove_by_counting
        if proof := self._prove_by_reduction(facts) or by_counting(facts) or self._prove_by_narrowing(facts):
            return proof
        lemma_sets: list[tuple[Callable[[list[Term]], Iterator[Term]], list[_Procedure]]] = [
            (division_lemmas.generate_signed_overflow_lemmas, [by_abstraction]),
            (division_lemmas.generate_divisibility_lemmas, [by_counting]),
            (division_lemmas.generate_inverse_lemmas, [by_abstraction, by_counting]),
            (division_lemmas.generate_multiple_lemmas, [by_counting, self._prove_over_integers]),
            (bit_lemmas.generate_widening_lemmas, [by_counting]),
            (bit_lemmas.generate_shift_lemmas, [by_abstraction, by_counting]),
            (bit_lemmas.generate_mask_lemmas, [by_abstraction]),
            (bit_lemmas.generate_trailing_zero_lemmas, [by_counting]),
            (bit_lemmas.generate_low_bit_lemmas, [by_abstraction]),
            (bit_lemmas.generate_order_lemmas, [by_abstraction, by_counting]),
            (bit_lemmas.generate_leading_zero_lemmas, [by_counting]),
            (bit_lemmas.generate_congruence_lemmas, [by_abstraction, by_counting]),
        ]
        for generate_lemmas, procedures in lemma_sets:
            lemmas = list(generate_lemmas(terms))
            if lemmas and (proof := self._run_procedures([*facts, *lemmas], *procedures)):
                return proof
        if is_nonlinear and (proof := self._prove_with_derived_facts(facts)):
            return proof
        if any(term.prim in P.SHIFTS or term.prim is P.WIDTH for term in terms):
            return self._prover.prove_over_integers(facts, 2, PowerProductEncoder)
        return None

    def _run_procedures(self, formulas: Iterable[Term], *procedures: _Procedure) -> Unsat | None:
        goal = normalize_formulas(formulas, self._prover.typings)
        if goal == CONTRADICTION:
            return self._prover.prove_contradiction()
        for procedure in procedures:
            self._prover.solver.check_deadline()
            if proof := procedure(goal):
                return proof
        return None

    def _prove_by_reduction(self, facts: Conjuncts) -> Unsat | None:
        return self._prover.prove_contradiction() if is_refuted_by_reduction(facts) else None

    def _prove_by_counting(self, facts: Conjuncts) -> Unsat | None:
        has_counts = any(term.prim is P.CTPOP for term in t.list_subterms(facts))
        for precision in CountPrecision if has_counts else (CountPrecision.WITNESS,):
            encoder = CountingIndexEncoder(facts, self._prover.typings, precision)
            for is_exhaustive in (False, False, True, False):
                query = encoder.instantiate_quantifiers(is_exhaustive)
                if query and (
                    proof := self._prover.check_query(ProofMethod.SYMBOLIC_INDEX, query, _COUNTING_RLIMIT)
                ):
                    return proof
        return None

    def _prove_fact(self, facts: Conjuncts, fact: Term) -> Unsat | None:
        """Prove that `facts` imply `fact`, which is about the position of bits."""
        lemmas = bit_lemmas.generate_leading_zero_lemmas([fact.args[0]]) if fact.prim is P.NOT else ()
        return self._run_procedures([*facts, ~fact, *lemmas], self._prove_by_counting)

    def _prove_by_narrowing(self, facts: Conjuncts) -> Unsat | None:
        """Prove from the widths that no widened product wraps. The rest of the goal is then bit-serial."""
        terms = t.list_subterms(facts)
        overflows = [overflow for _, (overflow, _, _) in bit_lemmas.list_widened_products(terms)]
        if (any_overflow := d.build_disjunction(overflows)) is FALSE:
            return None
        value_facts = [fact for fact in facts if t.collect_variables([fact])]
        exact_proof = self._run_procedures(
            [*value_facts, ~any_overflow, *bit_lemmas.generate_narrowing_lemmas(terms)],
            self._prover.prove_by_abstraction,
        )
        if not exact_proof:
            return None
        width_facts = [fact for fact in facts if fact not in value_facts or ~fact in overflows]
        wrapping_proof = self._run_procedures(
            [*width_facts, any_overflow, *bit_lemmas.generate_widening_lemmas(overflows)],
            self._prove_by_counting,
        )
        return wrapping_proof and exact_proof + wrapping_proof

    def _prove_with_derived_facts(self, facts: Conjuncts) -> Unsat | None:
        """Find the shifts that are exact and the products that do not wrap, and reason algebraically with them."""
        candidates = dict.fromkeys(_generate_candidate_facts(facts))
        proofs = {
            fact: proof
            for fact in islice(candidates, _MAX_CANDIDATE_FACTS)
            if fact not in facts and (proof := self._prove_fact(facts, fact))
        }
        if not proofs:
            return None
        proof = self._run_procedures([*facts, *proofs], self._prove_by_reduction, self._prove_over_integers)
        return proof and sum(proofs.values(), proof)


def _generate_candidate_facts(facts: Conjuncts) -> Iterator[Term]:
    terms = t.list_subterms(facts)
    is_signed = any(term.prim in (P.SDIV, P.SREM, P.SMULO, P.SMULH, P.SEXT) for term in terms)
    for term in terms:
        if term.prim in (P.LSHR, P.ASHR) and term.args[0].prim is not P.SHL:
            yield t.eq(t.shl(term, term.args[1]), term.args[0])
        elif term.prim is P.MUL and any(arg.args for arg in term.args):
            yield ~(t.smulo if is_signed else t.umulo)(*term.args)

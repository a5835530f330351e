"""Converts the conditions that the assembly computes to guards over the IR's atoms."""

from collections.abc import Iterator
from itertools import combinations

from verifier.amdgpu.validator.prover import Effort, GuardedProver
from verifier.amdgpu.validator.symbolic_inputs import InputSample
from verifier.smt.bdd import Bdd
from verifier.terms.term import Term, eq

_MAX_CANDIDATE_COUNT = 3
_MAX_PART_COUNT = 48
_SAMPLE_COUNT = 400
_MAX_DIFFERENT_SAMPLES = 100


class ConditionMatcher:
    """A compiler may test another condition than the IR, which is equal only where the IR is defined."""

    def __init__(self, prover: GuardedProver) -> None:
        self._prover, self._guards = prover, prover.guards
        self._source_atom_count = len(prover.guards.atoms)
        self._samples = InputSample(prover.inputs, _SAMPLE_COUNT, seed=2).points
        self._matches: dict[tuple[int, Bdd], Bdd] = {}

    def convert_condition(self, condition: Term, guard: Bdd) -> Bdd:
        """Return the guard of `condition`. Under `guard`, it uses the IR's atoms where they are proved equal."""
        exact = self._guards.convert_term(self._prover.merge_term(condition))
        levels = [level for level in exact.collect_levels() if level >= self._source_atom_count]
        if not levels or not guard or self._source_atom_count == 1:
            return exact
        matched = exact.substitute_variables({level: self._match_atom(level, guard) for level in levels})
        return guard.select_function(matched, exact)

    def _match_atom(self, level: int, guard: Bdd) -> Bdd:
        if (level, guard) not in self._matches:
            self._matches[level, guard] = self._find_equal_atom(level, guard)
        return self._matches[level, guard]

    def _iterate_candidates(self, term: Term, guard: Bdd) -> Iterator[Bdd]:
        """Yield the IR's atoms, and conjunctions of two, that agree with `term` or its negation at most samples."""
        prover, guards = self._prover, self._guards
        support, signature = prover.get_support(term), self._pack_signature(term)
        ranked, parts = list[tuple[int, int, int, Bdd]](), list[tuple[Bdd, int, int]]()
        all_samples = (1 << _SAMPLE_COUNT) - 1

        def add_candidate(candidate: Bdd, candidate_support: int, bits: int, max_difference: int) -> None:
            for literal, literal_bits in ((candidate, bits), (~candidate, bits ^ all_samples)):
                if (difference := (signature ^ literal_bits).bit_count()) <= max_difference:
                    ranked.append(
                        ((support ^ candidate_support).bit_count(), difference, len(ranked), literal)
                    )

        for level in range(1, self._source_atom_count):
            atom = guards.simplify_term(guards.atoms[level], guard)
            if support & (atom_support := prover.get_support(atom)):
                bits, literal = self._pack_signature(atom), guards.get_atom(level)
                add_candidate(literal, atom_support, bits, _MAX_DIFFERENT_SAMPLES)
                if not atom_support & ~support:
                    parts += (literal, atom_support, bits), (~literal, atom_support, bits ^ all_samples)
        for first, second in combinations(parts[-_MAX_PART_COUNT:], 2):
            if first[1] | second[1] == support and first[0] is not ~second[0]:
                add_candidate(first[0] & second[0], support, first[2] & second[2], 0)
        yield from [candidate for *_, candidate in sorted(ranked)[:_MAX_CANDIDATE_COUNT]]

    def _pack_signature(self, term: Term) -> int:
        return sum(bit << index for index, bit in enumerate(self._samples[term]))

    def _find_equal_atom(self, level: int, guard: Bdd) -> Bdd:
        guards = self._guards
        term = guards.simplify_term(guards.atoms[level], guard)
        for candidate in self._iterate_candidates(term, guard):
            is_equal = eq(guards.simplify_term(guards.build_term(candidate), guard), term)
            facts = self._prover.select_facts([is_equal], guard, (), Effort.LOCAL)
            if self._samples.find_satisfying_indices([~is_equal, *facts]):
                continue
            if self._prover.checker.prove_condition(is_equal, facts) or self._prover.prove_condition(
                is_equal, guard
            ):
                return candidate
        return guards.get_atom(level)

"""SAT sweeping: merges equivalent subterms in topological order.

Two equivalent programs usually have many equivalent intermediate values. Simulation proposes candidate
pairs of values or limbs, a small query proves each pair, and the merged goal is much smaller. Sound because
only proved equalities are used.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verifier.smt import smtlib
from verifier.smt.equivalence.cut_points import CutPointSelector
from verifier.smt.equivalence.polynomial_encoding import PolynomialEncoder
from verifier.smt.equivalence.simulation import create_random_simulator
from verifier.smt.equivalence.structural_hashing import StructuralHasher, Word, create_constant_word
from verifier.smt.outcome import ProofMethod, Unsat
from verifier.smt.simulator import Signature, Simulator, walk_unvisited
from verifier.smt.smtlib import get_concrete_width
from verifier.smt.solver import Query, Solver, Status
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

_LIMB_WIDTH = 32
_SUBWORD_WIDTHS = (16, 8)
_SAMPLE_COUNT = 64
_MAX_CANDIDATES = 3
_MAX_FAILED_CANDIDATES = 150


class SweepLimits(NamedTuple):
    """The limits of one equality check: atoms per query, Z3's rlimit per query, and unproved queries."""

    max_atom_count: int
    rlimit: int
    max_failure_count: int
    follow_fanout: bool = False


_SPECULATIVE_LIMITS = SweepLimits(8, 20_000, 1)
DEFAULT_SWEEP_LIMITS = SweepLimits(48, 150_000, 2)
EXTENDED_SWEEP_LIMITS = SweepLimits(400, 1_500_000, 4, follow_fanout=True)


class _Candidate(NamedTuple):
    """A word, whether it is a whole term, and its support: a bit set of the variables that it depends on."""

    word: Word
    is_whole_term: bool
    support: int
    unconstrained_signature: Signature = ()


def _is_satisfied_by_sample(formula: Term) -> bool:
    """Return whether `formula` is true at some pseudo-random sample."""
    return any(create_random_simulator(_SAMPLE_COUNT)[formula])


def _abstract_applications(formula: Term) -> Term:
    """Replace each function application by a variable. If the result is unsatisfiable, so is `formula`."""
    applications = [term for term in t.list_subterms([formula]) if term.prim is P.APPLY]
    variables = {term: t.var(f"application {index}", term.width) for index, term in enumerate(applications)}
    return t.substitute_terms([formula], variables)[0] if variables else formula


def _is_nearly_constant(signature: Signature) -> bool:
    """Return whether over 7/8 of `signature` is one value, so that a match is weak evidence of equality."""
    return not signature or 8 * max(map(signature.count, signature[:3])) > 7 * len(signature)


def _invert_signature(signature: Signature) -> Signature:
    return tuple([value ^ 1 for value in signature])


class Sweeper:
    """Finds equalities that hold under `facts`, and accumulates their proofs in `proof`.

    If there are `facts`, it searches only for equalities that depend on them: those that are false at a
    sample of `simulator` that violates `facts`.
    """

    def __init__(self, solver: Solver, simulator: Simulator, facts: Sequence[Term] = ()) -> None:
        self.solver = solver
        self._simulator = (
            simulator.select_samples(simulator.find_satisfying_indices(facts)) if facts else simulator
        )
        self._unconstrained_simulator = simulator if facts else None
        self.proof, self.failure_weight = Unsat(), 1
        self._hasher = StructuralHasher()
        self._cut_point_selector = CutPointSelector(self._hasher)
        self._words: dict[Term, Word] = {}
        self._representatives: dict[Word, Word] = {}
        self._candidates_by_signature: dict[tuple[int, Signature], list[_Candidate]] = defaultdict(list)
        self._supports: dict[Term, int] = {}
        self._variable_count = self._failed_candidate_count = 0
        self._query_results: dict[tuple[Term, int], Status] = {}
        self._facts: list[Term] = []
        self._facts = [self.merge_term(fact, find_equivalences=False) for fact in facts]

    def merge_term(self, root: Term, find_equivalences: bool = True) -> Term:
        """Return a term equal to `root`. Without `find_equivalences`, new subterms only become candidates."""
        words = self._words
        for term in walk_unvisited(root, words):
            if term.prim is P.APPLY:
                word = self._hasher.apply_function(
                    term.name, get_concrete_width(term), [words[arg] for arg in term.args]
                )
            elif term.args:
                word = self._hasher.apply_primitive(
                    term.prim, get_concrete_width(term), [words[arg] for arg in term.args]
                )
            else:
                word = self._hasher.encode_leaf(term)
            if word not in self._representatives and max(word) > 1:
                self.solver.check_deadline()
                representative = self._representatives[word] = (
                    self._merge_slices(word, term)
                    if find_equivalences and term.args and term.prim is not P.APPLY
                    else word
                )
                self._register_candidates(representative, term)
            words[term] = self._representatives.get(word, word)
        merged = self._hasher.build_term(words[root])
        words.setdefault(merged, words[root])
        return merged

    def _compute_support(self, word: Word) -> int:
        root, supports = self._hasher.build_term(word), self._supports
        for term in walk_unvisited(root, supports):
            self._variable_count += term.prim is P.VAR
            supports[term] = (term.prim is P.VAR) << self._variable_count
            for arg in term.args:
                supports[term] |= supports[arg]
        return supports[root]

    def _generate_slices(self, term: Term) -> Iterator[tuple[int, int, Signature, Signature]]:
        """Yield (start index, width, signature, unconstrained signature) for `term`, its limbs and low subwords."""
        width, signature = get_concrete_width(term), self._simulator[term]
        unconstrained_signature = self._unconstrained_simulator[term] if self._unconstrained_simulator else ()
        yield 0, width, signature, unconstrained_signature
        if term.prim is P.APPLY:  # Only its own limbs can equal those of an application.
            return
        limbs = (
            [(start_index, _LIMB_WIDTH) for start_index in range(0, width - _LIMB_WIDTH + 1, _LIMB_WIDTH)]
            if width > _LIMB_WIDTH
            else []
        )
        for start_index, slice_width in (
            *limbs,
            *[(0, slice_width) for slice_width in _SUBWORD_WIDTHS if slice_width < width],
        ):
            mask = (1 << slice_width) - 1
            yield (
                start_index,
                slice_width,
                tuple([value >> start_index & mask for value in signature]),
                tuple([value >> start_index & mask for value in unconstrained_signature]),
            )

    def _register_candidates(self, word: Word, term: Term) -> None:
        self._representatives.setdefault(word, word)
        support = self._compute_support(word)
        for start_index, slice_width, signature, unconstrained_signature in self._generate_slices(term):
            word_slice = word[start_index : start_index + slice_width]
            entries = self._candidates_by_signature[slice_width, signature]
            if slice_width == len(word) or all(word_slice != entry.word for entry in entries):
                entries.append(
                    _Candidate(word_slice, slice_width == len(word), support, unconstrained_signature)
                )

    def _merge_slices(self, word: Word, term: Term) -> Word:
        """Return `word` with each slice that is proved equal to an earlier candidate replaced by that candidate."""
        merged_mask = 0
        for start_index, slice_width, signature, unconstrained_signature in self._generate_slices(term):
            word_slice = word[start_index : start_index + slice_width]
            if merged_mask >> start_index & 1 or max(word_slice) < 2:
                continue
            is_unlikely = (
                _is_nearly_constant(signature) or self._failed_candidate_count > _MAX_FAILED_CANDIDATES
            )
            for candidate in self._find_candidates(
                word_slice, signature, unconstrained_signature, slice_width < min(_LIMB_WIDTH, len(word))
            ):
                if (
                    start_index
                    and term.prim is P.ADD
                    and any(self._words[arg][:slice_width] == candidate for arg in term.args)
                ):
                    continue  # May hold for a particular constant, but merging hides the sum's polynomial.
                a, b = self._hasher.build_term(word_slice), self._hasher.build_term(candidate)
                # An operation that equals its operand on all samples usually differs on some other input.
                equals_operand = any(
                    self._words[arg][start_index : start_index + slice_width] == candidate
                    for arg in term.args
                )
                limits = _SPECULATIVE_LIMITS if is_unlikely or equals_operand else DEFAULT_SWEEP_LIMITS
                if a is b or self.prove_equal(a, b, limits):
                    word = word[:start_index] + candidate + word[start_index + slice_width :]
                    merged_mask |= (1 << slice_width) - 1 << start_index
                    break
                self._failed_candidate_count += (limits is DEFAULT_SWEEP_LIMITS) * self.failure_weight
        return word

    def _find_candidates(
        self,
        word_slice: Word,
        signature: Signature,
        unconstrained_signature: Signature,
        whole_terms_only: bool,
    ) -> list[Word]:
        slice_width = len(word_slice)
        entries = [
            entry
            for entry in self._candidates_by_signature.get((slice_width, signature), ())
            if entry.is_whole_term or not whole_terms_only
        ]
        if slice_width == 1:
            inverted_entries = self._candidates_by_signature.get((1, _invert_signature(signature)), ())
            entries += [
                _Candidate(
                    (entry.word[0] ^ 1,),
                    True,
                    entry.support,
                    _invert_signature(entry.unconstrained_signature),
                )
                for entry in inverted_entries
            ]
        if any(entry.word == word_slice for entry in entries):
            return [word_slice]
        is_constant = len(set(signature)) <= 1
        if not entries and not is_constant:
            return []
        # Nearly constant signatures match each other, so such candidates must also have the same support.
        support, is_nearly_constant = self._compute_support(word_slice), _is_nearly_constant(signature)
        ranked_entries = sorted(entries, key=lambda entry: -(entry.support ^ support).bit_count())[::-1]
        candidates = [
            entry.word
            for entry in ranked_entries
            if (entry.support == support or not is_nearly_constant)
            and (not unconstrained_signature or entry.unconstrained_signature != unconstrained_signature)
        ]
        if (
            is_constant
            and signature
            and len(set(unconstrained_signature)) != 1
            and (slice_width > 1 or self._is_carry(word_slice))
        ):
            candidates.insert(0, create_constant_word(signature[0], slice_width))
        return list(dict.fromkeys(candidates))[:_MAX_CANDIDATES]

    def _is_carry(self, bit: Word) -> bool:
        term = self._hasher.build_term(bit)
        return (term.args[0] if term.prim is P.NOT else term).prim in (P.ULT, P.SLT)

    def prove_equal(self, a: Term, b: Term, limits: SweepLimits, facts: Sequence[Term] = ()) -> bool:
        """Return whether `a == b` was proved under `facts`. All arguments must be results of `merge_term`."""
        failure_count = 0
        for miter in self._cut_point_selector.generate_miters(
            a, b, [*self._facts, *facts], limits.max_atom_count, limits.follow_fanout
        ):
            formula = _abstract_applications(miter)
            if (formula, limits.rlimit) not in self._query_results:
                self.solver.check_deadline()
                if _is_satisfied_by_sample(formula):
                    continue
                self._query_results[formula, limits.rlimit] = self._check_miter(formula, limits.rlimit)
            status = self._query_results[formula, limits.rlimit]
            if status is Status.UNSAT:
                return True
            failure_count += 1
            if failure_count >= limits.max_failure_count:
                break
        return False

    def _check_miter(self, formula: Term, rlimit: int) -> Status:
        encoder = PolynomialEncoder(formula, self.solver.check_deadline)
        products = [term for term in t.list_subterms([formula]) if term.prim in P.NONLINEAR]
        if products and encoder.value.high:
            (linear_abstraction,) = t.substitute_terms(
                [formula],
                {product: t.var(f"product {i}", product.width) for i, product in enumerate(products)},
            )
            if (
                not _is_satisfied_by_sample(linear_abstraction)
                and self._check_miter(linear_abstraction, rlimit) is Status.UNSAT
            ):
                return Status.UNSAT
        prefer_integers = bool(products) or not encoder.value.high
        if (
            prefer_integers
            and self._check_query(ProofMethod.INTEGER, encoder.build_query(), rlimit) is Status.UNSAT
        ):
            return Status.UNSAT
        status = self._check_query(ProofMethod.BIT_VECTOR, smtlib.encode_query(formula)[0], rlimit)
        if status is Status.UNKNOWN and not prefer_integers:
            return self._check_query(ProofMethod.INTEGER, encoder.build_query(), rlimit)
        return status

    def _check_query(self, method: ProofMethod, query: Query, rlimit: int) -> Status:
        status = self.solver.check_sat(query, rlimit, timeout_fraction=0.15).status
        if status is Status.UNSAT:
            self.proof += Unsat(frozenset({method}), (query,))
        return status

"""Replaces deep subterms of two terms by free variables (cut points), to compare only the operations above.

Sound because a formula that holds for all values of the cut points, within their known bits, holds for the
values of the subterms that they replace.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

from verifier.smt.equivalence.structural_hashing import StructuralHasher
from verifier.smt.simulator import walk_unvisited
from verifier.smt.smtlib import get_concrete_width
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term


def _rebuild_term(term: Term, operands: list[Term]) -> Term:
    if term.prim is P.APPLY:
        return t.create_application(term.name, term.width, tuple(operands))
    return t.build_term(term.prim, term.width, *operands)


class CutPointSelector:
    """The cone of an atom is its transitive fan-in, as a bit set of atom indices."""

    def __init__(self, hasher: StructuralHasher) -> None:
        self._atoms = hasher.atoms
        self._fanin_atoms: dict[Term, tuple[Term, ...]] = {}
        self._atom_indices: dict[Term, int] = {}
        self._cones: dict[Term, int] = {}

    def _find_nearest_atoms(self, term: Term) -> tuple[Term, ...]:
        """Return `term` if it is an atom, and otherwise the nearest atoms in its fan-in."""
        for subterm in walk_unvisited(term, self._fanin_atoms):
            fanin_atoms = [
                atom
                for arg in subterm.args
                for atom in ((arg,) if arg in self._atoms else self._fanin_atoms[arg])
            ]
            self._fanin_atoms[subterm] = tuple(dict.fromkeys(fanin_atoms))
            self._register_atoms(fanin_atoms)
        self._register_atoms([term] * (term in self._atoms))
        return (term,) if term in self._atoms else self._fanin_atoms[term]

    def _register_atoms(self, atoms: Sequence[Term]) -> None:
        for atom in atoms:
            if atom not in self._atom_indices:
                self._atom_indices[atom] = len(self._atom_indices)
                self._cones[atom] = self._merge_cones(self._fanin_atoms[atom]) | 1 << self._atom_indices[atom]

    def _merge_cones(self, atoms: Sequence[Term]) -> int:
        return reduce(or_, map(self._cones.__getitem__, atoms), 0)

    def generate_miters(
        self, a: Term, b: Term, facts: Sequence[Term], max_atom_count: int, follow_fanout: bool
    ) -> Iterator[Term]:
        """Yield formulas that over-approximate `facts` and `a != b`, with more atoms each, up to `max_atom_count`.

        A fact is included if it tests only values that the formula computes. With `follow_fanout`, it may
        also test values that are functions of those.
        """
        left_atoms, right_atoms = self._find_nearest_atoms(a), self._find_nearest_atoms(b)
        shared_cone = self._merge_cones(left_atoms) & self._merge_cones(right_atoms)
        reached_atoms, expanded_atoms = dict.fromkeys(left_atoms + right_atoms), set[Term]()
        queue = deque(reached_atoms)
        while queue and len(expanded_atoms) < max_atom_count:
            atom = queue.popleft()
            if atom.args and not shared_cone >> self._atom_indices[atom] & 1:
                expanded_atoms.add(atom)
                queue += [
                    fanin_atom for fanin_atom in self._fanin_atoms[atom] if fanin_atom not in reached_atoms
                ]
                reached_atoms.update(dict.fromkeys(self._fanin_atoms[atom]))
        while True:
            yield self._build_miter(d.ne(a, b), expanded_atoms, facts, follow_fanout)
            frontier = [atom for atom in reached_atoms if atom not in expanded_atoms and atom.args]
            if not frontier or len(expanded_atoms) >= max_atom_count:
                return
            for atom in [
                atom
                for atom in frontier
                if any(fanin_atom in reached_atoms for fanin_atom in self._fanin_atoms[atom])
            ] or frontier:
                expanded_atoms.add(atom)
                reached_atoms.update(dict.fromkeys(self._fanin_atoms[atom]))

    def _build_miter(
        self, goal: Term, expanded_atoms: set[Term], facts: Sequence[Term], follow_fanout: bool
    ) -> Term:
        cut_terms: dict[Term, Term] = {}
        stack = [goal]
        while stack:
            term = stack[-1]
            if term in cut_terms:
                stack.pop()
            elif term in self._atoms and term not in expanded_atoms:
                cut_terms[term] = self._create_cut_point(term, len(cut_terms))
            elif pending_operands := [arg for arg in term.args if arg not in cut_terms]:
                stack += pending_operands
            else:
                cut_terms[term] = (
                    _rebuild_term(term, [cut_terms[arg] for arg in term.args]) if term.args else term
                )
        formula, excluded_terms = cut_terms[goal], set[Term]()
        for fact in facts:
            if fact in excluded_terms:
                continue
            for term in walk_unvisited(fact, cut_terms):
                if (
                    term.prim is P.VAR
                    or term in excluded_terms
                    or (not follow_fanout and term.width != 1 and term in self._atoms)
                ):
                    excluded_terms.update((term, fact))
                    break
                cut_terms[term] = (
                    _rebuild_term(term, [cut_terms[arg] for arg in term.args]) if term.args else term
                )
            else:
                formula &= cut_terms[fact]
        return formula

    def _create_cut_point(self, atom: Term, variable_index: int) -> Term:
        """Return any value with the known bits of `atom`.

        The variable is named by `variable_index`, so that the rounds of a hash function give identical
        queries.
        """
        (known_zeros, known_ones, sign_bit_count), width = self._atoms[atom], get_concrete_width(atom)
        known_mask = known_zeros | known_ones
        is_signed = not known_mask >> width - 1
        end_index = width - sign_bit_count + 1 if is_signed else (known_mask ^ (1 << width) - 1).bit_length()
        start_index = (known_mask ^ known_mask + 1).bit_length() - 1
        if start_index >= end_index:
            return atom.coerce_operand(known_ones)
        value = t.shl(
            (t.sext if is_signed else t.zext)(t.var(f"cut {variable_index}", end_index - start_index), width),
            start_index,
        )
        inner_known_mask = known_mask & (1 << end_index) - (1 << start_index)
        return (value & ~inner_known_mask) + known_ones

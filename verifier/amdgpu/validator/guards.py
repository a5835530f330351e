"""Guards: the conditions under which code runs, as decision diagrams over one-bit terms.

The IR and the assembly reach the same condition by different formulas, one with branches and the other with lane
masks. As diagrams over the same atoms they are identical, so most questions about control flow need no solver.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_

from verifier.amdgpu.validator.symbolic_inputs import SymbolicInputs
from verifier.smt.bdd import Bdd, BddManager
from verifier.smt.simulator import walk_unvisited
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

#: Values under disjoint guards.
type Cases[Value] = Sequence[tuple[Bdd, Value]]
_CONNECTIVES = frozenset({P.NOT, P.AND, P.OR, P.XOR, P.ITE})


class GuardAlgebra:
    """`atoms` has the term of each variable, by level. `entry` holds in the lanes that are active at the entry."""

    def __init__(self, inputs: SymbolicInputs, merge_term: Callable[[Term], Term]) -> None:
        self._inputs, self._merge_term, self._manager = inputs, merge_term, BddManager()
        self.false, self.true = self._manager.false, self._manager.true
        self.atoms: list[Term] = []
        self._guards: dict[Term, Bdd] = {FALSE: self.false, TRUE: self.true}
        self._terms: dict[Bdd, Term] = {self.false: FALSE, self.true: TRUE}
        self._simplified_terms: dict[Bdd, dict[Term, Term]] = {}
        self.entry = self.create_atom(is_uniform=False, fixed_sample=1)

    def create_atom(self, is_uniform: bool, fixed_sample: int | None = None) -> Bdd:
        return self.convert_term(self._inputs.create_variable(1, is_uniform, fixed_sample=fixed_sample))

    def get_atom(self, level: int) -> Bdd:
        return self._manager.get_variable(level)

    def join_guards(self, guards: Iterable[Bdd]) -> Bdd:
        return reduce(or_, guards, self.false)

    def convert_term(self, root: Term) -> Bdd:
        """Return the guard for the one-bit `root`. Each subterm that is not a connective is an atom."""
        stack = [root]
        while stack:
            term = stack[-1]
            if term in self._guards:
                stack.pop()
            elif term.prim not in _CONNECTIVES:
                self._guards[term] = self.get_atom(len(self.atoms))
                self.atoms.append(term)
            elif pending := [operand for operand in term.args if operand not in self._guards]:
                stack += pending[::-1]
            else:
                self._guards[term] = _apply_connective(term.prim, [self._guards[arg] for arg in term.args])
        return self._guards[root]

    def build_term(self, guard: Bdd) -> Term:
        if guard not in self._terms:
            high, low = self.build_term(guard.high), self.build_term(guard.low)
            self._terms[guard] = term = t.ite(self.atoms[guard.level], high, low)
            self._guards.setdefault(term, guard)
        return self._terms[guard]

    def select_term(self, cases: Cases[Term]) -> Term:
        """A term that equals each value under its guard. It does not depend on the order of `cases`."""
        guards_by_value = dict[Term, Bdd]()
        for guard, value in cases:
            guards_by_value[value] = guards_by_value.get(value, self.false) | guard
        return self._build_decision_tree(tuple(guards_by_value.values()), list(guards_by_value), {})

    def _build_decision_tree(
        self, guards: tuple[Bdd, ...], values: Sequence[Term], cache: dict[tuple[Bdd, ...], Term]
    ) -> Term:
        indices = [index for index, guard in enumerate(guards) if guard]
        if len(indices) <= 1:
            return values[indices[0] if indices else 0]
        if guards not in cache:
            care = self.join_guards(guards)
            if len(indices) == 2:
                first, second = indices
                condition = guards[first].restrict_to(care)
                if _is_true_at_zero(condition):
                    first, second, condition = second, first, ~condition
                cache[guards] = t.ite(self.build_term(condition), values[first], values[second])
            else:
                atom = self.get_atom(min(guards[index].restrict_to(care).level for index in indices))
                high, low = (
                    self._build_decision_tree(
                        tuple([guard.substitute_variables({atom.level: value}) for guard in guards]),
                        values,
                        cache,
                    )
                    for value in (self.true, self.false)
                )
                cache[guards] = t.ite(self.atoms[atom.level], high, low)
        return cache[guards]

    def simplify_term(self, root: Term, guard: Bdd) -> Term:
        """A term that equals `root` under `guard`, without the conditions that `guard` decides."""
        if guard is self.entry or guard.is_constant:
            return root
        simplified = self._simplified_terms.setdefault(guard, {})
        for term in walk_unvisited(root, simplified):
            condition, operands = self._guards.get(term), tuple([simplified[arg] for arg in term.args])
            if condition is not None and guard.is_subset(condition):
                simplified[term] = TRUE
            elif condition is not None and not guard & condition:
                simplified[term] = FALSE
            elif operands == term.args:
                simplified[term] = term
            elif term.name:
                simplified[term] = t.create_application(term.name, term.width, operands)
            else:
                simplified[term] = t.build_term(term.prim, term.width, *operands)
        return root if simplified[root] is root else self._merge_term(simplified[root])


def _is_true_at_zero(guard: Bdd) -> bool:
    while not guard.is_constant:
        guard = guard.low
    return bool(guard)


def _apply_connective(prim: P.Prim, operands: Sequence[Bdd]) -> Bdd:
    if prim is P.NOT:
        return ~operands[0]
    if prim is P.ITE:
        return operands[0].select_function(*operands[1:])
    a, b = operands
    return a & b if prim is P.AND else a | b if prim is P.OR else a ^ b

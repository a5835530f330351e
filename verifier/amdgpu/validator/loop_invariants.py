"""Facts about the arbitrary iteration of an IR loop, which a compiler may have relied on."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from verifier.amdgpu.asm.instruction_semantics import MemorySpace
from verifier.amdgpu.validator.prover import Effort, GuardedProver
from verifier.amdgpu.validator.source import LoopPhi, SourceLoop
from verifier.smt.bdd import Bdd
from verifier.smt.smtlib import get_concrete_width
from verifier.symexec.values import Lane
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term


class LoopAnalysis:
    """`first_facts` and `next_facts` hold because the first and the next iteration have no undefined behaviour."""

    def __init__(self, loop: SourceLoop, prover: GuardedProver) -> None:
        self.loop, self._prover = loop, prover
        self.variables = list(prover.inputs.variables)[loop.variables.start : loop.variables.stop]
        self.phis = [phi for phi in loop.phis if phi.phi not in loop.derived_phis]
        self.phi_support = prover.get_support(*[term for phi in loop.phis for term in phi.variable[:2]])
        self.support = prover.get_support(*self.variables)
        conditions = [
            condition
            for guard, condition in prover.facts[loop.facts.start : loop.facts.stop]
            if loop.entry_guard.is_subset(guard) and self.is_phi_function(condition)
        ]
        self.first_facts, self.next_facts = self.bind_initial(conditions), self.bind_next(conditions)
        for guard, operation in list(prover.exact_operations):
            terms = [operation.result, *operation.operands]
            if loop.entry_guard.is_subset(guard) and self.is_phi_function(d.concat(*terms)):
                for holds, bind in ((loop.entry_guard, self.bind_initial), (loop.back_guard, self.bind_next)):
                    result, *operands = map(prover.checker.hash_term, bind(terms))
                    prover.add_exact_operations(
                        holds, [operation._replace(result=result, operands=tuple(operands))]
                    )

    def is_phi_function(self, term: Term) -> bool:
        """Whether `term` varies with the header's phis, and with nothing else in the loop."""
        support = self._prover.get_support(term) & self.support
        return bool(support) and not support & ~self.phi_support

    def _bind_phis(self, terms: Sequence[Term], values: Sequence[Lane]) -> list[Term]:
        replacements = {
            variable: term
            for phi, value in zip(self.loop.phis, values, strict=True)
            for variable, term in zip(phi.variable[:2], value[:2], strict=True)
        }
        return t.substitute_terms(terms, replacements)

    def bind_initial(self, terms: Sequence[Term]) -> list[Term]:
        return self._bind_phis(terms, [phi.initial for phi in self.loop.phis])

    def bind_next(self, terms: Sequence[Term]) -> list[Term]:
        return self._bind_phis(terms, [phi.next for phi in self.loop.phis])

    def get_constant_step(self, phi: LoopPhi) -> int | None:
        """The signed amount by which `phi` grows at every sample."""
        samples, modulus = self._prover.samples, 1 << get_concrete_width(phi.variable.bits)
        steps = {
            (y - x) % modulus for x, y in zip(samples[phi.variable.bits], samples[phi.next.bits], strict=True)
        }
        return (steps.pop() + modulus // 2) % modulus - modulus // 2 if len(steps) == 1 else None

    def _iterate_bounds(self, variable: Term) -> Iterator[Term]:
        """The loop-invariant operands of the comparisons on `variable` that decide whether the loop continues."""
        prover = self._prover
        for level in sorted(self.loop.back_guard.collect_levels()):
            atom = prover.guards.atoms[level]
            if atom.prim in (P.EQ, P.ULT, P.SLT) and prover.get_support(atom) & prover.get_support(variable):
                for operand in atom.args:
                    if operand.width == variable.width and not prover.get_support(operand) & self.support:
                        yield operand

    def _iterate_candidates(self) -> Iterator[Term]:
        """Each candidate is true of a poison phi, whose bits are therefore free, as are those of undef."""
        steps = {phi: self.get_constant_step(phi) for phi in self.phis if phi.phi.width > 1}
        yield from [~phi.variable.poison for phi in self.loop.phis if phi.phi in self.loop.derived_phis]
        for phi, step in steps.items():
            value, initial, is_poison = phi.variable.bits, phi.initial.bits, phi.variable.poison
            yield ~is_poison
            if phi.is_initially_undef:
                steps[phi] = None
                continue
            conditions = [~d.is_negative(value)]
            if step:
                conditions += [
                    compare(*(initial, value)[:: 1 if step > 0 else -1]) for compare in (d.sle, d.ule)
                ]
                conditions += [
                    compare(*(value, bound)[:: 1 if step > 0 else -1])
                    for bound in self._iterate_bounds(value)
                    for compare in (t.slt, t.ult)
                ]
                conditions.append(t.eq(value - initial & (step & -step) - 1, 0))
            yield from [is_poison | condition for condition in conditions]
        for first, second in combinations(steps, 2):
            width = min(first.phi.width, second.phi.width)
            initial_bits = [t.trunc(phi.initial.bits, width) for phi in (first, second)]
            is_poison = first.variable.poison | second.variable.poison
            if (
                first.phi.width != second.phi.width
                and len({self._prover.samples[bits] for bits in initial_bits}) == 1
            ):
                yield is_poison | t.eq(*[t.trunc(phi.variable.bits, width) for phi in (first, second)])

    def _prove_case(self, condition: Term, guard: Bdd, assumptions: Sequence[Term]) -> bool:
        return self._prover.prove_condition(condition, guard, assumptions, Effort.NEARBY)

    def prove_invariants(self) -> None:
        """Add the largest inductive set of candidates to the prover's facts."""
        prover, loop = self._prover, self.loop
        candidates = list(dict.fromkeys(self._iterate_candidates()))
        invariants = [
            candidate
            for candidate, initial in zip(candidates, self.bind_initial(candidates), strict=True)
            if self._prove_case(initial, loop.entry_guard, self.first_facts)
        ]
        while failed := [
            invariant
            for invariant, next_invariant in zip(invariants, self.bind_next(invariants), strict=True)
            if not self._prove_case(next_invariant, loop.back_guard, [*invariants, *self.next_facts])
        ]:
            invariants = [invariant for invariant in invariants if invariant not in failed]
        for invariant in invariants:
            prover.add_fact(loop.entry_guard, invariant)

    def mark_uniform_variables(self, inner_loops: Sequence[SourceLoop]) -> None:
        """The live lanes run the same iteration, so a phi is uniform if its first and its next value are."""
        inputs = self._prover.inputs
        loads = [
            (variable, info.address)
            for variable in self.variables
            if (info := inputs.variables[variable]).address is not None
            and info.space in (MemorySpace.GLOBAL, MemorySpace.LDS)
            and not any(info.creation_index in inner.variables for inner in inner_loops)
        ]
        phis = [
            phi
            for phi in self.loop.phis
            if inputs.is_uniform(phi.initial.bits) and not phi.is_initially_undef
        ]
        while True:
            inputs.set_uniformity(self.variables, False)
            inputs.set_uniformity([phi.variable.bits for phi in phis], True)
            for variable, address in loads:
                inputs.set_uniformity([variable], inputs.is_uniform(address))
            uniform_phis = [phi for phi in phis if inputs.is_uniform(phi.next.bits)]
            if len(uniform_phis) == len(phis):
                return
            phis = uniform_phis

"""Tracks which steps of the IR the assembly has performed, and checks that it keeps the order that matters."""

from copy import copy
from typing import Self

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.asm.instruction_semantics import BarrierKind, MemorySpace
from verifier.amdgpu.validator.effects import Cell, Effect, EffectKind, EffectLog, iterate_steps
from verifier.amdgpu.validator.prover import GuardedProver, UnprovedError
from verifier.ir.function import Function
from verifier.smt.bdd import Bdd
from verifier.support.diagnostics import Span
from verifier.symexec.alias_metadata import are_annotated_disjoint
from verifier.symexec.memory import Byte
from verifier.terms import derived as d


class EffectOrder:
    """A step is performed under all of its guard if it is in `_complete`, and under part of it if in `_partial`.

    An optional step is `_skipped` once anything relies on its omission. A fence has no instruction, and counts as
    performed once a later access relies on it. `stored` has the bytes that the assembly stored.
    """

    def __init__(self, function: Function, log: EffectLog, prover: GuardedProver) -> None:
        self._log, self._prover, self._guards = log, prover, prover.guards
        self._function, self._uses_solver = function, True
        self._complete = self._skipped = 0
        self._partial: dict[int, Bdd] = {}
        self._signalled: dict[Effect, Bdd] = {}
        self.stored: dict[int, Byte] = {}
        self.scalar_loads: dict[tuple[Effect, Cell], Bdd] = {}  # those that may be outstanding
        self.open_loops: list[Effect] = []
        self.context = prover.guards.true  # that the lane is live in each of them
        self._disjoint_pairs: dict[tuple[Effect, Effect], bool] = {}

    def copy_state(self) -> Self:
        other = copy(self)
        other._partial, other._signalled, other.stored = (
            dict(self._partial),
            dict(self._signalled),
            dict(self.stored),
        )
        other.scalar_loads, other.open_loops = dict(self.scalar_loads), list(self.open_loops)
        return other

    def substitute_variables(self, replacements: dict[int, Bdd]) -> None:
        for step, guard in list(self._partial.items()):
            del self._partial[step]
            self._mark_performed(step, guard.substitute_variables(replacements))
        self._signalled = {
            key: guard.substitute_variables(replacements) for key, guard in self._signalled.items()
        }
        self.scalar_loads = {
            key: guard.substitute_variables(replacements) for key, guard in self.scalar_loads.items()
        }

    def get_pending(self, step: int) -> Bdd:
        """The condition under which the IR has `step` and the assembly may still perform it."""
        if (self._complete | self._skipped) >> step & 1:
            return self._guards.false
        return (
            self._log.steps[step].effect.guard & self.context & ~self._partial.get(step, self._guards.false)
        )

    def is_optional(self, step: int) -> bool:
        return step in self._log.killers or (
            self._log.is_arbitrary(step) and not self._log.steps[step].effect.is_ordered
        )

    def _mark_performed(self, step: int, guard: Bdd) -> None:
        guard |= self._partial.pop(step, self._guards.false)
        if (self._log.steps[step].effect.guard & self.context & self._prover.defined).is_subset(guard):
            self._complete |= 1 << step
        else:
            self._partial[step] = guard

    def _get_started_steps(self) -> int:
        """The steps that are performed under all or part of their guard."""
        return self._complete | sum(1 << step for step in self._partial)

    def _get_performed(self, step: int) -> Bdd:
        if self._complete >> step & 1:
            return self._log.steps[step].effect.guard
        return self._partial.get(step, self._guards.false)

    def find_missing_step(
        self, steps: int, guard: Bdd, span: Span, later: Effect | None = None
    ) -> int | None:
        """Return one of `steps` that may not have been performed under `guard`, unless it commutes with `later`."""
        guard &= self._prover.defined
        steps &= ~(self._complete | self._skipped) & self._log.get_reachable_steps(guard)
        fences = []
        for step in iterate_steps(steps):
            effect = self._log.steps[step].effect
            if not (pending := guard & self.get_pending(step)):
                continue
            if effect.kind is EffectKind.FENCE:
                fences.append((step, pending))
            elif self.is_optional(step) and step not in self._partial:
                self._skipped |= 1 << step
            elif not (later and self._are_disjoint(effect, later)) and not (
                self._uses_solver and self._prover.prove_infeasible(pending)
            ):
                return step
        for step, pending in reversed(fences):
            self.perform_step(step, pending, span)
        return None

    def require_steps(self, steps: int, guard: Bdd, span: Span, later: Effect | None = None) -> None:
        if (step := self.find_missing_step(steps, guard, span, later)) is not None:
            effect = self._log.steps[step].effect
            line = source_span.line if (source_span := self._function.get_span(effect.instruction)) else 0
            raise UnprovedError(
                f"the {effect.kind.name.lower()} on line {line} of the IR may not have happened", span
            )

    def require_no_later_step(self, steps: int, guard: Bdd, span: Span) -> None:
        """In an iteration that continues, the assembly may not perform what follows the IR's loop `steps`."""
        performed = self._get_started_steps()
        start = max(steps.bit_length(), self.open_loops[-1].first_step + 1)
        for step in iterate_steps(performed >> start << start):
            if not self._prover.prove_infeasible(guard & self._get_performed(step)):
                raise UnprovedError("the loop may repeat an access that follows it in the IR", span)

    def _get_predecessors(self, step: int) -> int:
        log, (effect, index) = self._log, self._log.steps[step]
        if effect.is_clobber or effect.location is None:
            return effect.earlier_steps
        cell = effect.location.add_offset(index)
        aliasing_steps = log.get_aliasing_steps(cell.base) | log.get_cell_steps(cell)
        steps = aliasing_steps if effect.is_write else aliasing_steps & log.write_steps
        return (
            steps | log.clobber_steps | log.loop_steps | log.ordered_steps * effect.is_ordered
        ) & effect.earlier_steps

    def perform_step(self, step: int, guard: Bdd, span: Span, byte: Byte | None = None) -> None:
        effect = self._log.steps[step].effect
        self.require_steps(self._get_predecessors(step), guard, span, effect)
        if effect.is_write:
            self._check_scalar_loads(effect, guard, span)
        if byte:
            old = self.stored.get(step, byte)
            self.stored[step] = Byte(
                self._guards.select_term([(guard, byte.bits), (self._get_performed(step), old.bits)])
            )
        self._mark_performed(step, guard)

    def find_repeatable_store(self, cell: Cell, guard: Bdd) -> int | None:
        """Return the step of a plain store that `cell` still holds, so that writing its byte again changes nothing."""
        log, performed = self._log, self._get_started_steps()
        step = (log.get_cell_steps(cell) & self._complete).bit_length() - 1
        if step not in self.stored or log.loop_steps or self._signalled:
            return None
        later_steps = (log.get_conflicting_writes(cell) | log.ordered_steps) & performed
        effect = log.steps[step].effect
        is_latest = not (effect.is_ordered or later_steps >> step + 1)
        return step if is_latest and guard.is_subset(effect.guard) else None

    def perform_barrier(self, barrier: Effect, kind: BarrierKind, guard: Bdd, span: Span) -> None:
        signalled = self._signalled.get(barrier, self._guards.false)
        if not guard.is_subset(signalled if kind is BarrierKind.WAIT else ~signalled):
            raise UnprovedError("a barrier's signal and wait may not alternate", span)
        if kind is BarrierKind.SIGNAL:
            self.require_steps(barrier.earlier_steps, guard, span)
            self._signalled[barrier] = signalled | guard
        else:
            self.perform_step(barrier.first_step, guard, span)

    def is_next_ordered(self, effect: Effect, guard: Bdd) -> bool:
        steps = self._log.ordered_steps & effect.earlier_steps & ~self._complete
        return not any(
            guard & self.get_pending(step) and self._log.steps[step].effect.kind is not EffectKind.FENCE
            for step in iterate_steps(steps)
        )

    def match_load(
        self, load: Effect, cell: Cell, site_guard: Bdd, span: Span, uses_solver: bool
    ) -> tuple[Bdd, Byte] | None:
        """If `cell` now holds what `load` reads, return the guard under which it does, and the byte."""
        trial = self.copy_state()
        trial._uses_solver = uses_solver
        if match := trial._match_load(load, cell, site_guard, span):
            vars(self).update(vars(trial), _uses_solver=True)
        return match

    def _match_load(self, load: Effect, cell: Cell, site_guard: Bdd, span: Span) -> tuple[Bdd, Byte] | None:
        log, guard = self._log, site_guard & load.guard
        visible = log.get_visible_writes(load, cell)
        conflicts = log.get_conflicting_writes(cell)
        if load.is_constant and not log.get_cell_steps(cell):  # `cell` is invariant only if `load` executes.
            return guard if conflicts else site_guard, log.read_byte(cell, visible, load.guard)
        if any(
            guard & signalled & self.get_pending(barrier.first_step)
            for barrier, signalled in self._signalled.items()
        ):
            return None
        performed = self._get_started_steps()
        for step in iterate_steps(
            conflicts & performed & ~load.earlier_steps & log.get_reachable_steps(guard)
        ):
            if guard & self._get_performed(step) and not self._are_disjoint(load, log.steps[step].effect):
                return None
        if self.find_missing_step(visible, guard, span, load) is not None:
            return None
        for step in iterate_steps(visible & self._skipped):
            if not (step in log.killers and visible >> log.killers[step] & 1):
                return None
        byte = log.read_byte(cell, visible, guard, self.stored)
        is_unconditional = not conflicts & log.get_reachable_steps(site_guard) & (performed | visible)
        return site_guard if is_unconditional else guard, byte

    def begin_scalar_load(self, load: Effect, cell: Cell, guard: Bdd, abi: FunctionABI) -> bool:
        """Whether no earlier store of any lane can be stale in the scalar cache, which vector stores bypass."""
        if load.is_constant:
            return True
        log = self._log
        earlier = load.earlier_steps
        for loop in self.open_loops:
            earlier |= loop.inner_writes
        conflicts = log.get_conflicting_writes(cell) & log.write_steps & earlier
        if abi.convention.is_callable or not all(
            self._are_disjoint(load, log.steps[step].effect, across_lanes=True)
            or not self._may_precede(step, load)
            for step in iterate_steps(conflicts)
        ):
            return False
        self.scalar_loads[load, cell] = self.scalar_loads.get((load, cell), guard) | guard
        return True

    def _may_precede(self, step: int, load: Effect) -> bool:
        """Under a uniform condition that excludes `load`, no lane of the wave performs `step`.

        An earlier iteration may still perform it, and so may another wave if a synchronization lies between them.
        """
        is_divergent = lambda level: not self._prover.inputs.is_uniform(self._guards.atoms[level])  # noqa: E731
        log = self._log
        if self.open_loops or (log.clobber_steps & load.earlier_steps) >> step + 1:
            return True
        write = next((loop for loop in log.effects if loop.inner_writes >> step & 1), log.steps[step].effect)
        return bool(write.guard.quantify_variables(is_divergent) & load.guard)

    def complete_scalar_loads(self, path: Bdd) -> None:
        self.scalar_loads = {key: rest for key, guard in self.scalar_loads.items() if (rest := guard & ~path)}

    def _check_scalar_loads(self, store: Effect, guard: Bdd, span: Span) -> None:
        for (load, cell), load_guard in self.scalar_loads.items():
            conflicts = self._log.get_conflicting_writes(cell) & store.steps
            if conflicts and guard & load_guard and not self._are_disjoint(load, store):
                raise UnprovedError(
                    "store may alias an outstanding scalar load; missing s_waitcnt lgkmcnt(0)", span
                )

    def _are_disjoint(self, first: Effect, second: Effect, across_lanes: bool = False) -> bool:
        """Whether two accesses commute although their bases may alias. This is asked only if they are reordered."""
        if not (first.location and second.location) or first.is_clobber or second.is_clobber:
            return False
        if first.is_ordered and second.is_ordered:
            return False
        if are_annotated_disjoint(first.instruction, second.instruction):
            return True
        spaces = {first.location.base.space, second.location.base.space}
        if across_lanes or (len(spaces) > 1 and spaces != {MemorySpace.GLOBAL, MemorySpace.FLAT}):
            return False
        if (first, second) not in self._disjoint_pairs:
            a, b = first.location.address, second.location.address
            if first.location.base is second.location.base:
                offset = second.location.offset - first.location.offset
                return offset >= len(first.data) or -offset >= len(second.data)
            if not self._uses_solver:
                return False
            is_disjoint = d.ule(a.coerce_operand(len(first.data)), b - a) & d.ule(
                a.coerce_operand(len(second.data)), a - b
            )
            self._disjoint_pairs[first, second] = self._prover.prove_condition(
                is_disjoint, first.guard & second.guard
            )
        return self._disjoint_pairs[first, second]

"""Matches the memory accesses and barriers of the assembly with the IR's effects."""

from collections.abc import Iterator, Sequence
from itertools import batched, groupby, product
from typing import NamedTuple

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.asm.instruction_semantics import BarrierKind, MachineMemoryAccess, MemorySpace
from verifier.amdgpu.asm.memory_addresses import is_buffer_access_in_bounds
from verifier.amdgpu.validator.effect_order import EffectOrder
from verifier.amdgpu.validator.effects import Cell, Effect, EffectKind, iterate_steps
from verifier.amdgpu.validator.memory import AccessBase
from verifier.amdgpu.validator.prover import Effort, Goal, GuardedProver, UnprovedError
from verifier.amdgpu.validator.scratch_buffer import convert_scratch_access
from verifier.amdgpu.validator.source_memory import SourceMemory
from verifier.ir.instructions import Instruction, LoadInst
from verifier.smt.bdd import Bdd
from verifier.support.diagnostics import Span, Unsupported
from verifier.symexec.memory import Byte, Location, join_bytes, split_lane
from verifier.symexec.values import Lane
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term
lazy from verifier.amdgpu.validator.machine_buffers import MachineBuffers

_WORD_BYTES = 4
_MAX_CANDIDATE_COUNT = 3


class AccessSite(NamedTuple):
    """The statement at `statement_index` runs under `guard`."""

    statement_index: int
    span: Span
    guard: Bdd
    is_scalar: bool = False


def _is_torn(effect: Effect, location: Cell, size: int) -> bool:
    """Whether an access of `size` bytes at `location` covers only a part of an indivisible `effect`."""
    assert effect.location
    return effect.is_indivisible and not 0 <= effect.location.offset - location.offset <= size - len(
        effect.data
    )


class MachineMemory:
    """`matches` has the IR instructions that each statement implements. `goals` remain to be proved."""

    def __init__(self, source: SourceMemory, abi: FunctionABI, prover: GuardedProver) -> None:
        self._abi, self._prover, self._guards = abi, prover, prover.guards
        self._log, self._base_table = source.log, source.base_table
        self.order = EffectOrder(source.state.function, source.log, prover)
        self._scratch_descriptor = source.scratch_descriptor
        self.goals: list[Goal] = []
        self.buffers: MachineBuffers | None = None
        self.matches: dict[int, set[Instruction]] = {}

    def execute_access(self, access: MachineMemoryAccess, site: AccessSite) -> Term | None:
        """`access` has terms of the function's inputs. Return the value of its `data` variable, if it has one."""
        if self.buffers and (data := self.buffers.execute_access(access, site)) is not None:
            return data
        if access.conversion:
            raise UnprovedError("the IR may have no such buffer access here", site.span)
        if access.buffer and self._is_scratch_descriptor(access.buffer.resource, site.guard):
            if site.is_scalar:
                raise UnprovedError("a scalar load ignores the swizzle of the scratch descriptor", site.span)
            access = convert_scratch_access(access, self._abi.subtarget, self._abi.features.unaligned_access)
        if access.buffer:
            is_in_bounds = is_buffer_access_in_bounds(access.buffer, access.size, self._abi.subtarget)
            access = access._replace(is_in_range=access.is_in_range & is_in_bounds)
        access, results = access._replace(address=self._prover.checker.hash_term(access.address)), []
        for guard, location in self._match_address(access, site):
            part = site._replace(guard=guard)
            if location is None:
                results.append(
                    (guard, self._prover.inputs.create_variable(8 * access.size, is_uniform=False))
                )
                continue
            self._check_address(access, location, part)
            if access.is_store:
                self._execute_store(access, location, part)
            elif access.atomic:
                results.append((guard, self._execute_atomic(access, location, part)))
            else:
                results.append((guard, self._execute_load(access, location, part)))
        return self._prover.checker.hash_term(self._guards.select_term(results)) if results else None

    def execute_barrier(self, kind: BarrierKind, site: AccessSite, path: Bdd) -> None:
        """The wave executes a barrier once, under `path`, so all lanes that have it in the IR must be active.

        A split barrier is a signal and then a wait, with no access that the barrier orders between them.
        """
        remaining = site.guard & self._prover.defined
        for effect in self._log.effects:
            if effect.kind is EffectKind.BARRIER and (
                guard := remaining & self.order.get_pending(effect.first_step)
            ):
                if not self._prover.prove_infeasible(
                    path & ~site.guard & self.order.get_pending(effect.first_step)
                ):
                    raise UnprovedError(
                        "a lane may be inactive at a barrier that it reaches in the IR", site.span
                    )
                self.order.perform_barrier(effect, kind, guard, site.span)
                self.record_match(site, effect)
                remaining &= ~guard
        if not self._prover.prove_infeasible(remaining):
            raise UnprovedError("the IR may have no barrier here", site.span)

    def complete_scalar_loads(self, path: Bdd) -> None:
        self.order.complete_scalar_loads(path)

    def _is_scratch_descriptor(self, resource: Term, guard: Bdd) -> bool:
        descriptor, samples = self._scratch_descriptor, self._prover.samples
        return (
            descriptor is not None
            and samples[resource] == samples[descriptor]
            and self._prover.prove_equality(descriptor, resource, guard, Effort.LOCAL)
        )

    def record_match(self, site: AccessSite, effect: Effect) -> None:
        self.matches.setdefault(site.statement_index, set()).add(effect.instruction)

    def _add_condition(self, subject: str, site: AccessSite, condition: Term) -> None:
        if condition is not TRUE:
            self.goals.append(Goal(f"{subject} on line {site.span.line}", site.guard, TRUE, condition))

    def _check_address(self, access: MachineMemoryAccess, location: Cell, site: AccessSite) -> None:
        """Only amdhsa guarantees misaligned accesses. Elsewhere the low address bits may be dropped."""
        if location.base.is_undef:
            return
        self._add_condition("the range of the access", site, access.is_in_range & access.is_modelled)
        is_natural = access.atomic or access.space is MemorySpace.LDS
        alignment = 1 << (access.size - 1).bit_length() if is_natural else min(access.size, 4)
        if (access.atomic or not self._abi.features.unaligned_access) and not location.base.is_aligned(
            location.offset, alignment, site.guard
        ):
            self._add_condition("the alignment of the access", site, t.eq(access.address & alignment - 1, 0))

    def _is_reachable(self, base: AccessBase, access: MachineMemoryAccess) -> bool:
        return base.space is access.space or (
            access.space is MemorySpace.FLAT and base.space is MemorySpace.GLOBAL
        )

    def _match_address(
        self, access: MachineMemoryAccess, site: AccessSite
    ) -> Iterator[tuple[Bdd, Cell | None]]:
        """Yield guards that cover the site's, each with its location. A load from LDS cannot fault, and needs none."""
        remaining = site.guard & self._prover.defined
        bases = [base for base in self._base_table.bases if self._is_reachable(base, access)]
        guards = [remaining]
        for guard in guards:
            if (guard := guard & remaining) and (location := self._find_location(access, bases, guard, site)):
                yield guard, location
                if not (remaining := remaining & ~guard):
                    return
            if len(guards) == 1:
                access_guards = {holds for base in bases for holds in base.alignments}
                guards += dict.fromkeys(
                    effect.guard
                    for effect in self._log.effects
                    if effect.guard in access_guards and not remaining.is_subset(effect.guard)
                )
        if self._prover.prove_infeasible(remaining):
            return
        if access.space is MemorySpace.LDS and not (access.is_store or access.atomic):
            yield remaining, None
            return
        if location := self._find_unsampled_location(access, bases, remaining):
            yield remaining, location
            return
        if access.space is MemorySpace.PRIVATE and not bases:
            raise Unsupported("the stack is not modelled", site.span)
        raise UnprovedError(
            f"cannot match the address of a {access.size}-byte access to an IR access", site.span
        )

    def _find_location(
        self, access: MachineMemoryAccess, bases: Sequence[AccessBase], guard: Bdd, site: AccessSite
    ) -> Cell | None:
        candidates = []
        for location in self._base_table.iterate_candidates(access.address, bases, guard):
            offsets = range(location.offset, location.offset + access.size)
            if access.is_store or access.atomic:
                is_allowed = all(
                    self._list_pending(cell := Location(location.base, at), access, guard)
                    or (access.is_store and self.order.find_repeatable_store(cell, guard) is not None)
                    for at in offsets
                )
            elif location.base.space is MemorySpace.LDS:
                is_allowed = any(
                    guard & location.base.access_guards.get(at, self._guards.false) for at in offsets
                )
            else:
                is_allowed = location.base.is_mapped(offsets, guard)
            if is_allowed:
                if self._base_table.prove_location(access.address, location, guard, Effort.ALGEBRAIC):
                    return location
                candidates.append(location)
        for location in candidates[:_MAX_CANDIDATE_COUNT]:
            if self._base_table.prove_location(access.address, location, guard, Effort.CONNECTED):
                return location
        return self._find_undef_location(access, bases, guard)

    def _find_unsampled_location(
        self, access: MachineMemoryAccess, bases: Sequence[AccessBase], guard: Bdd
    ) -> Cell | None:
        """Use the whole solver on the IR access with the most similar address. A model may be a counterexample."""
        get_support = self._prover.get_support
        locations = [
            effect.location
            for effect in self._log.effects
            if effect.location
            and effect.location.base in bases
            and len(effect.data) == access.size
            and guard.is_subset(effect.guard)
            and (self._list_pending(effect.location, access, guard) or not (access.is_store or access.atomic))
            and get_support(effect.location.address) & get_support(access.address)
        ]
        if not locations:
            return None
        location = min(
            locations, key=lambda cell: (get_support(cell.address) ^ get_support(access.address)).bit_count()
        )
        return (
            location
            if self._base_table.prove_location(access.address, location, guard, Effort.THOROUGH)
            else None
        )

    def _find_undef_location(
        self, access: MachineMemoryAccess, bases: Sequence[AccessBase], guard: Bdd
    ) -> Cell | None:
        """Any address is a value of an undef pointer. A store takes the offset at which its data matches."""
        for base in bases:
            locations = [
                Location(base, offset)
                for offset in (base.access_guards if base.is_undef else ())
                if guard.is_subset(base.access_guards[offset])
                and all(
                    self._list_pending(Location(base, offset + at), access, guard)
                    for at in range(access.size)
                )
            ]
            if locations and access.is_store:
                first_byte = t.trunc(access.data, 8)
                return max(
                    locations,
                    key=lambda cell: self._count_matching_samples(
                        self._list_pending(cell, access, guard)[0], first_byte
                    ),
                )
            if locations:
                return locations[0]
        return None

    def _list_pending(self, cell: Cell, access: MachineMemoryAccess, guard: Bdd) -> list[int]:
        """The steps at `cell`, of the kind of `access`, that may be left to perform under `guard`."""
        kind = (
            EffectKind.STORE if access.is_store else EffectKind.ATOMIC if access.atomic else EffectKind.LOAD
        )
        return [
            step
            for step in iterate_steps(self._log.get_cell_steps(cell))
            if self._log.steps[step].effect.kind is kind and guard & self.order.get_pending(step)
        ][::-1]

    def _count_matching_samples(self, step: int, byte: Term) -> int:
        effect, index = self._log.steps[step]
        return sum(map(int.__eq__, self._prover.samples[effect.data[index].bits], self._prover.samples[byte]))

    def _choose_stores(
        self, cells: Sequence[Cell], data: Sequence[Byte], steps: list[int], guard: Bdd
    ) -> list[int]:
        """Drop the dead stores at the start of `steps` that the assembly evidently omits."""

        def count_matches(step: int) -> float:
            effect, index = self._log.steps[step]
            first_step, first_cell = step - index, cells.index(effect.location.add_offset(index)) - index  # type: ignore[union-attr]
            indices = [at for at in range(len(effect.data)) if 0 <= first_cell + at < len(cells)]
            return sum(
                self._count_matching_samples(first_step + at, data[first_cell + at].bits) for at in indices
            ) / len(indices)

        while len(steps) > 1 and self.order.is_optional(steps[0]):
            if count_matches(steps[0]) > max(map(count_matches, steps[1:])):
                break
            steps = steps[1:]
        return steps

    def _execute_store(self, access: MachineMemoryAccess, location: Cell, site: AccessSite) -> None:
        data = split_lane(Lane(self._prover.merge_term(access.data)), access.size)
        cells = [location.add_offset(index) for index in range(access.size)]
        pairs = list[tuple[Bdd, int, Byte]]()
        for cell, byte in zip(cells, data, strict=True):
            remaining = site.guard
            if self._match_repeated_store(access, cell, byte, site):
                continue
            for step in self._choose_stores(
                cells, data, self._list_pending(cell, access, remaining), remaining
            ):
                if guard := remaining & self.order.get_pending(step):
                    pairs.append((guard, step, byte))
                    remaining &= ~guard
            if not self._prover.prove_infeasible(remaining):
                raise UnprovedError("the IR may have no such store here", site.span)
        for guard, step, byte in sorted(pairs, key=lambda pair: pair[1]):
            if _is_torn(self._log.steps[step].effect, location, access.size):
                raise UnprovedError("an atomic or volatile store of the IR may be split", site.span)
            self.order.perform_step(step, guard, site.span, byte)
            self.record_match(site, self._log.steps[step].effect)
        self._add_store_goals(sorted(pairs, key=lambda pair: pair[1]), site)

    def _match_repeated_store(
        self, access: MachineMemoryAccess, cell: Cell, byte: Byte, site: AccessSite
    ) -> bool:
        """The expansion of a copy may end with a store that overlaps the previous one."""
        if (step := self.order.find_repeatable_store(cell, site.guard)) is None:
            return False
        if pending_steps := self._list_pending(cell, access, site.guard):
            match_count = self._count_matching_samples(step, byte.bits)
            if any(self._count_matching_samples(other, byte.bits) >= match_count for other in pending_steps):
                return False
        subject = f"the value stored again on line {site.span.line}"
        self.goals.append(Goal(subject, site.guard, self.order.stored[step].bits, byte.bits))
        self.record_match(site, self._log.steps[step].effect)
        return True

    def _add_store_goals(self, pairs: Sequence[tuple[Bdd, int, Byte]], site: AccessSite) -> None:
        def get_expected_byte(step: int) -> Byte:
            return self._log.steps[step].effect.data[self._log.steps[step].byte_index]

        def get_group_key(pair: tuple[Bdd, int, Byte]) -> tuple[int, ...]:
            guard, step, _ = pair
            return id(guard), id(get_expected_byte(step).poison), id(self._log.steps[step].effect)

        constrained = [pair for pair in pairs if not self._log.is_arbitrary(pair[1])]
        for _, group in groupby(constrained, get_group_key):
            for word in batched(group, _WORD_BYTES, strict=False):
                expected = join_bytes([get_expected_byte(step) for _, step, _ in word])
                actual = join_bytes([byte for _, _, byte in word])
                subject = f"the value stored on line {site.span.line}"
                self.goals.append(Goal(subject, word[0][0], expected.bits, actual.bits, expected.poison))

    def _execute_atomic(self, access: MachineMemoryAccess, location: Cell, site: AccessSite) -> Term:
        assert access.atomic
        remaining, results = site.guard, []
        for step in self._list_pending(location, access, remaining):
            effect = self._log.steps[step].effect
            if not (guard := remaining & self.order.get_pending(step)):
                continue
            widths = [
                [operand.bits.width for operand in effect.operands],
                [x.width for x in access.atomic.operands],
            ]
            if (
                effect.location != location
                or widths[0] != widths[1]
                or effect.operation != access.atomic.operation
            ):
                raise UnprovedError(
                    f"the IR's next atomic update here is another {effect.operation}", site.span
                )
            if effect.first_lane_guard is not None and not self._prover.prove_infeasible(
                guard ^ effect.first_lane_guard
            ):
                raise UnprovedError(
                    "other lanes than the first may perform a combined atomic update", site.span
                )
            performed = guard if effect.first_lane_guard is None else effect.guard
            for index in range(effect.step_count):
                self.order.perform_step(step + index, performed, site.span)
            for expected, actual in zip(effect.operands, access.atomic.operands, strict=True):
                subject = f"the operand of the atomic update on line {site.span.line}"
                self.goals.append(
                    Goal(subject, guard, expected.bits, self._prover.merge_term(actual), expected.poison)
                )
            self.record_match(site, effect)
            results.append((guard, join_bytes(effect.data).bits))
            remaining &= ~guard
        if not self._prover.prove_infeasible(remaining):
            raise UnprovedError("the IR may have no such atomic update here", site.span)
        return self._guards.select_term(results)

    def _execute_load(self, access: MachineMemoryAccess, location: Cell, site: AccessSite) -> Term:
        """A byte that the IR does not load, or not from this state of memory, is arbitrary."""
        data, arbitrary_data = list[Byte](), self._log.create_contents(location, access.size)
        unmatched = site.guard
        for index in range(access.size):
            cell, remaining, cases = location.add_offset(index), site.guard, []
            for load, guard, byte in self._iterate_loads(cell, access, site):
                if guard := guard & remaining:
                    if load and load.is_ordered:
                        assert load.location
                        if _is_torn(load, location, access.size):
                            raise UnprovedError(
                                "an atomic or volatile load of the IR may be split", site.span
                            )
                        self.order.perform_step(
                            load.first_step + cell.offset - load.location.offset, guard, site.span
                        )
                    if load:
                        self.record_match(site, load)
                    cases.append((guard, byte.bits))
                    if not (remaining := remaining & ~guard):
                        break
            data.append(Byte(self._guards.select_term([*cases, (remaining, arbitrary_data[index].bits)])))
            unmatched &= remaining
        if (
            unmatched
            and self._is_volatile(location, access.size)
            and not self._prover.prove_infeasible(unmatched)
        ):
            raise UnprovedError("the IR may have no such volatile load here", site.span)
        return join_bytes(data).bits

    def _is_volatile(self, location: Cell, size: int) -> bool:
        return any(
            isinstance(effect.instruction, LoadInst)
            and effect.instruction.is_volatile
            and not effect.is_constant
            for index in range(size)
            for effect in self._log.accesses.get(location.add_offset(index), ())
        )

    def _iterate_loads(
        self, cell: Cell, access: MachineMemoryAccess, site: AccessSite
    ) -> Iterator[tuple[Effect | None, Bdd, Byte]]:
        """Yield the IR loads that a load of `cell` can implement now, each with a guard and the byte it reads."""
        if cell.base.is_read_only and not self._log.get_cell_steps(cell):
            yield None, site.guard, self._log.read_byte(cell, 0, site.guard)
            return
        loads = [effect for effect in self._log.accesses.get(cell, ()) if effect.kind is EffectKind.LOAD]
        loads.sort(key=lambda load: not load.is_ordered)
        for uses_solver, load in product((False, True), loads):
            assert load.location
            index = cell.offset - load.location.offset
            if not site.guard & load.guard:
                continue
            if load.is_ordered:
                guard = site.guard & self.order.get_pending(load.first_step + index)
                if (
                    guard
                    and self.order.is_next_ordered(load, guard)
                    and (not site.is_scalar or load.is_constant)
                ):
                    yield load, guard, load.data[index]
            elif match := self.order.match_load(load, cell, site.guard, site.span, uses_solver):
                if site.is_scalar and not self.order.begin_scalar_load(load, cell, match[0], self._abi):
                    continue
                yield load, *match

"""Matches buffer instructions with the IR's buffer intrinsics."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verifier.amdgpu.asm.instruction_semantics import MachineMemoryAccess, WaitCounter
from verifier.amdgpu.validator.effect_order import EffectOrder
from verifier.amdgpu.validator.prover import Goal, GuardedProver
from verifier.amdgpu.validator.source_buffers import BufferPart, BufferShape
from verifier.smt.bdd import Bdd
from verifier.symexec.values import get_width
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term
lazy from verifier.amdgpu.validator.machine_memory import AccessSite, MachineMemory

_WRAPPING_ASSUMPTION = "the register and immediate offsets of a buffer access add modulo 2^32"
_DWORD_ASSUMPTION = "a buffer access that is not swizzled acts as separate accesses to its dwords"
_SCALAR_ASSUMPTION = "a vector load at the same total offset reads what llvm.amdgcn.s.buffer.load does"
_DEFAULT_POLICIES = frozenset({"th:TH_LOAD_RT", "th:TH_STORE_RT", "th:TH_ATOMIC_RT", "scope:SCOPE_CU"})
_RETURN_POLICIES = frozenset({"glc", "sc0", "th:TH_ATOMIC_RETURN"})


class _PartMatch(NamedTuple):
    """Under `guard`, the bytes of the instruction from `start` implement `part`."""

    part: BufferPart
    guard: Bdd
    start: int


def _get_shape(access: MachineMemoryAccess) -> BufferShape:
    policy = access.cache_policy - _DEFAULT_POLICIES
    if access.atomic:
        policy = frozenset(name.replace("NT_RETURN", "NT") for name in policy - _RETURN_POLICIES)
    operation = access.atomic.operation if access.atomic else "store" if access.is_store else "load"
    return BufferShape(operation, access.has_index, policy, access.conversion)


class MachineBuffers:
    """Adds its goals and matches to `memory`, and what it relies on to `assumptions`."""

    def __init__(
        self,
        parts: Sequence[BufferPart],
        memory: MachineMemory,
        prover: GuardedProver,
        assumptions: dict[str, None],
    ) -> None:
        self._parts, self._memory, self._prover, self._assumptions = parts, memory, prover, assumptions
        self._undef_choices: dict[object, tuple[Term, ...]] = {}

    @property
    def _order(self) -> EffectOrder:
        return self._memory.order

    def execute_access(self, access: MachineMemoryAccess, site: AccessSite) -> Term | None:
        """Return the access's data, or None if it implements no intrinsic."""
        shape = _get_shape(access)
        parts = [part for part in self._parts if part.shape == shape and access.buffer_operands]
        whole_parts = [part for part in parts if not part.is_divisible and part.size == access.size]
        matches = self._match_parts(whole_parts, access, 0, site) if whole_parts else None
        if matches is None and access.size % 4 == 0:
            matches = self._match_dwords([part for part in parts if part.is_divisible], access, site)
        if not matches:
            return None
        for match in sorted(
            matches, key=lambda match: (match.part.effect.first_step, match.part.dword_index)
        ):
            self._memory.record_match(site, match.part.effect)
            if match.part.effect.is_write:
                self._perform_write(match, access, site)
        if access.is_store:
            return access.data
        guards, words = self._prover.guards, list[Term]()
        for start in sorted({match.start for match in matches}):
            cases = [
                (guard, part.result) for part, guard, at in matches if at == start and part.result is not None
            ]
            words.append(guards.select_term(cases))
        if padding := get_width(access.data) - sum(map(get_width, words)):
            words.append(self._prover.inputs.create_variable(padding, site.is_scalar))
        return self._prover.checker.hash_term(d.concat(*words))

    def _match_dwords(
        self, parts: Sequence[BufferPart], access: MachineMemoryAccess, site: AccessSite
    ) -> list[_PartMatch] | None:
        """A load may have unused dwords at its end, if they round its size up to a power of two."""
        matches = list[_PartMatch]()
        for start in range(0, access.size, 4):
            if (dword_matches := self._match_parts(parts, access, start, site)) is None:
                if access.is_store or 2 * start <= access.size:
                    return None
                break
            matches += dword_matches
        instructions = {match.part.effect.instruction for match in matches}
        part_count = sum(part.effect.instruction in instructions for part in parts)
        if matches and not (
            all(4 * match.part.dword_index == match.start for match in matches)
            and part_count == len(matches) == len(instructions) * access.size // 4
        ):
            self._assumptions[_DWORD_ASSUMPTION] = None
        return matches

    def _match_parts(
        self, parts: Sequence[BufferPart], access: MachineMemoryAccess, start: int, site: AccessSite
    ) -> list[_PartMatch] | None:
        """Return matches whose guards cover the site's, or None."""
        remaining, matches = site.guard & self._prover.defined, list[_PartMatch]()
        for part in parts:
            if site.is_scalar and not part.effect.is_constant:
                continue
            for guard in self._iterate_guards(part, remaining):
                if self._is_same_address(part, access, start, guard) and self._is_current(part, guard, site):
                    matches.append(_PartMatch(part, guard, start))
                    remaining &= ~guard
                    break
            if not remaining:
                return matches
        return matches if matches and self._prover.prove_infeasible(remaining) else None

    def _iterate_guards(self, part: BufferPart, remaining: Bdd) -> Iterator[Bdd]:
        """`llvm.amdgcn.s.buffer.load` is speculatable."""
        effect = part.effect
        guard = remaining & (
            self._order.get_pending(effect.first_step + part.dword_index) if effect.is_write else effect.guard
        )
        if effect.is_constant and guard is not remaining:
            yield remaining
        if guard:
            yield guard

    def _is_current(self, part: BufferPart, guard: Bdd, site: AccessSite) -> bool:
        """Whether memory is now in the state from which `part` loads, if it is a load."""
        load = part.effect
        return load.location is None or bool(
            self._order.match_load(load, load.location, guard, site.span, False)
        )

    def _is_same_address(self, part: BufferPart, access: MachineMemoryAccess, start: int, guard: Bdd) -> bool:
        resource, wide_offset, scalar_offset, index, *initial_data = access.buffer_operands
        offset, assumptions = t.trunc(wide_offset, 32) + start, []
        if part.effect.is_constant:
            offset, scalar_offset = offset + scalar_offset, t.const(0, 32)
            assumptions += [_SCALAR_ASSUMPTION] * (access.counter is not WaitCounter.SCALAR)
        operands = (resource, offset, scalar_offset, index)
        pairs = [
            (expected & mask, actual & mask)
            for expected, actual, mask in zip(part.operands, operands, part.masks, strict=True)
        ]
        pairs += [(data.coerce_operand(0), data) for data in initial_data]
        has_undef = any(mask.bit_count() < get_width(x) for mask, x in zip(part.masks, operands, strict=True))
        if has_undef and part.effect.location:  # All loads that return one value must resolve undef alike.
            pairs += zip(self._undef_choices.get(part.effect.location, operands), operands, strict=True)
        if not all(self._is_plausible(*pair, guard) for pair in pairs) or not all(
            self._prover.prove_equality(expected, self._prover.merge_term(actual), guard)
            for expected, actual in pairs
        ):
            return False
        if has_undef and part.effect.location:
            self._undef_choices.setdefault(part.effect.location, operands)
        if any(
            value >> 32 for value in self._prover.samples[wide_offset]
        ) or not self._prover.prove_condition(t.ult(wide_offset, 1 << 32), guard):
            assumptions.append(_WRAPPING_ASSUMPTION)
        self._assumptions.update(dict.fromkeys(assumptions))
        return True

    def _is_plausible(self, expected: Term, actual: Term, guard: Bdd) -> bool:
        """Whether the terms are equal at most of the samples that satisfy `guard`."""
        samples = self._prover.samples
        indices = samples.find_satisfying_indices([self._prover.guards.build_term(guard)])
        first, second = samples[expected], samples[actual]
        return 2 * sum(first[index] == second[index] for index in indices) >= len(indices)

    def _perform_write(self, match: _PartMatch, access: MachineMemoryAccess, site: AccessSite) -> None:
        part, guard, start = match
        self._order.perform_step(part.effect.first_step + part.dword_index, guard, site.span)
        subject = f"the buffer {'update' if access.atomic else 'store'} on line {site.span.line}"
        operands = access.atomic.operands if access.atomic else (access.data,)
        for lanes, operand in zip(part.values, operands, strict=True):
            low_bit = 8 * start
            for lane in lanes:
                actual = self._prover.merge_term(d.extract(operand, low_bit, get_width(lane.bits)))
                self._memory.goals.append(Goal(subject, guard, lane.bits, actual, lane.poison))
                low_bit += get_width(lane.bits)

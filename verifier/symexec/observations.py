"""What a caller can observe of two executions, and when the target's fails to refine the source's."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

from verifier.symexec.accesses import resolve_undef_bytes
from verifier.symexec.block_ids import is_overlapping, is_private_block, is_stack_block
from verifier.symexec.memory import (
    BaseAddress,
    Byte,
    CallWrite,
    Location,
    Memory,
    RangeWrite,
    StoreGroup,
    find_contiguous_ranges,
)
from verifier.symexec.refinement import FailureKind, ObservedValue, build_refinement_obligations
from verifier.symexec.state import State
from verifier.symexec.values import NULL_BLOCK, Lane, list_terms
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term


class ByteComparison(NamedTuple):
    """The contents of `location`. `is_extra_write` says that only the target writes it."""

    location: Location
    source: Byte
    target: Byte
    differs: Term
    is_extra_write: Term

    @property
    def address(self) -> Term:
        return self.location.address


class Observation(NamedTuple):
    """A lane of the return value or a range of memory. Each of `violations` implies that neither side has UB."""

    source_terms: list[Term]
    target_terms: list[Term]
    violations: list[tuple[FailureKind, Term]]
    bytes: tuple[ByteComparison, ...] = ()


def _loses_provenance(source: Lane | Byte, target: Lane | Byte) -> Term:
    return d.ne(source.block, NULL_BLOCK) & d.ne(source.block, target.block)


def _has_other_value(source: Byte, target: Byte) -> Term:
    return d.ne(source.bits, target.bits) | _loses_provenance(source, target)


class Comparison:
    """The `observations` of two final states on one heap.

    `observed_undef_variables` are the target's choices that a caller makes anew at each use. If `has_probe`, memory
    is compared at one arbitrary address, so a proof holds only if the source's choices do not depend on it.
    """

    def __init__(self, source: State, target: State) -> None:
        assert source.return_value and target.return_value
        self.source, self.target = source, target
        self.new_ub = ~source.ub & target.ub
        self.observed_undef_variables = {*target.return_value.undef_variables, *target.memory.undef_variables}
        self.has_probe = False
        self.observations = [
            *self._observe_iteration_limit(),
            *map(self._observe_lane, source.return_value.lanes, target.return_value.lanes),
            *self._observe_final_memory(),
        ]

    def _observe_iteration_limit(self) -> Iterator[Observation]:
        """The source must make choices with which its loops end, since nothing is known of the later iterations."""
        if (condition := self.source.exceeds_iteration_limit) is not FALSE:
            yield Observation([condition], [], [(FailureKind.UB, condition)])

    def _observe_lane(self, source: Lane, target: Lane) -> Observation:
        source_ub, target_ub = self.source.ub, self.target.ub
        _, poison, value = build_refinement_obligations(
            "",
            TRUE,
            ObservedValue(source.state_value, source_ub),
            ObservedValue(target.state_value, target_ub),
        )
        provenance = _loses_provenance(source, target) & ~source.poison & ~source_ub & ~target_ub
        violations = [
            (FailureKind.POISON, poison.violation),
            (FailureKind.VALUE, value.violation | provenance),
        ]
        return Observation(list(source), list(target), violations)

    def _observe_final_memory(self) -> Iterator[Observation]:
        def is_visible(base: BaseAddress) -> Term:
            return ~is_private_block(base.block_id)

        for observation in self.compare_memories(self.source.memory, self.target.memory, is_visible):
            mismatch = d.build_disjunction(byte.differs | byte.is_extra_write for byte in observation.bytes)
            mismatch &= is_visible(observation.bytes[0].location.base)
            violation = ~self.source.ub & ~self.target.ub & mismatch if mismatch is not FALSE else FALSE
            yield observation._replace(violations=[(FailureKind.MEMORY, violation)])

    def compare_memories(
        self, source: Memory, target: Memory, is_visible: Callable[[BaseAddress], Term]
    ) -> list[Observation]:
        """The `bytes` of each written range that may be visible. The observations have no violations yet."""
        if source.writes == target.writes:  # Comparing them takes quadratic time if the bases may alias.
            return []
        ranges = dict.fromkeys(self._iterate_written_ranges(source, target, is_visible))
        observations = [self._compare_bytes(source, target, location, size) for location, size in ranges]
        self._approximate_aliased_undef_bytes(target, ranges)
        return observations

    def _approximate_aliased_undef_bytes(
        self, target: Memory, ranges: Iterable[tuple[Location, int]]
    ) -> None:
        """Each range has its own value for an undef byte of the target, which one store of the source cannot match."""
        if not self.source.memory.undef_variables:
            return
        undef_ranges = [
            (location, location.address.coerce_operand(size), has_undef)
            for location, size in ranges
            for has_undef in [
                d.build_disjunction(byte.is_undef for byte in target.load_bytes(location, size))
            ]
            if has_undef is not FALSE
        ]
        for (first, first_size, has_undef), (second, second_size, _) in combinations(undef_ranges, 2):
            if first.address.width == second.address.width:
                overlap = is_overlapping(first.address, first_size, second.address, second_size)
                self.target.add_approximation("an undef byte that two stores write", has_undef & overlap)

    def _iterate_written_ranges(
        self, source: Memory, target: Memory, is_visible: Callable[[BaseAddress], Term]
    ) -> Iterator[tuple[Location, int]]:
        """Callees write the same on both sides, so only the lifetime markers that erase it differently count."""
        probes: dict[tuple[Term, int], BaseAddress] = {}
        for write in (*source.writes, *target.writes):
            if isinstance(write, CallWrite):
                continue
            base = write.base if isinstance(write, StoreGroup) else write.location.base
            is_marker = (
                isinstance(write, RangeWrite) and write.size is None and is_stack_block(base.block_id) is TRUE
            )
            if is_visible(base) is FALSE or (
                is_marker and source.list_erasures(base.block_id) == target.list_erasures(base.block_id)
            ):
                continue
            if isinstance(write, StoreGroup):
                for offset, data in find_contiguous_ranges(write.bytes):
                    yield Location(write.base, offset), len(data)
            else:
                self.has_probe = True
                address = t.var(f"probe address in address space {base.memory_space}", base.address.width)
                key = base.block_id, base.memory_space
                probe = BaseAddress(address, block_id=base.block_id, memory_space=base.memory_space)
                yield Location(probes.setdefault(key, probe), 0), 1

    def _compare_bytes(
        self, source_memory: Memory, target_memory: Memory, location: Location, size: int
    ) -> Observation:
        """A byte that only the target writes may be constant, or another thread may access it."""
        self.source.environment.check_deadline()
        source_data = source_memory.load_bytes(location, size)
        target_data = target_memory.load_bytes(location, size)
        unresolved_data = target_data
        if not (is_identical := source_data == target_data):
            target_data, variables = resolve_undef_bytes(self.target, target_data)
            self.observed_undef_variables.update(variables)
            if self.source.has_partially_undef_memory:  # An undef byte then does not have every value.
                source_data, _ = resolve_undef_bytes(self.source, source_data)
        comparisons, source_terms = [], list_terms(source_data)
        for index, (source, target) in enumerate(zip(source_data, target_data, strict=True)):
            byte_location = location.add_offset(index)
            has_other_value = _has_other_value(source, target)
            if (unresolved := unresolved_data[index]).is_undef is not FALSE and source.is_undef is not FALSE:
                # This form simplifies to false if a guess makes the source's byte the unresolved one.
                has_other_value &= unresolved.is_undef | _has_other_value(source, unresolved)
            differs = (
                FALSE
                if is_identical
                else ~source.poison & (target.poison | ~source.is_undef & has_other_value)
            )
            is_written_by_source = source_memory.is_written(byte_location)
            is_extra_write = target_memory.is_written(byte_location) & ~is_written_by_source
            comparisons.append(ByteComparison(byte_location, source, target, differs, is_extra_write))
            source_terms += is_written_by_source, byte_location.address
        target_terms = [*list_terms(target_data), *[byte.is_extra_write for byte in comparisons]]
        return Observation(source_terms, target_terms, [], tuple(comparisons))

"""Locations: an address is a base address of the IR plus a constant offset."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from verifier.amdgpu.asm.instruction_semantics import MemorySpace
from verifier.amdgpu.validator.prover import Effort, GuardedProver
from verifier.ir.values import Argument, Value
from verifier.smt.bdd import Bdd
from verifier.smt.smtlib import get_concrete_width
from verifier.symexec.memory import BaseAddress, Location
from verifier.terms.term import TRUE, Term

PAGE_SIZE = 4096
_MAX_OFFSET = 1 << 31
_MIN_SAMPLE_COUNT = 4


@dataclass(eq=False)
class AccessBase(BaseAddress):
    """A base address that is derived from `root`: an argument or a variable, if it is known.

    `access_guards` has the condition under which the IR accesses each offset, or guarantees that it is readable.
    `alignments` has pairs of an alignment and an offset whose address has it, by the guard under which it does.
    `is_valid` holds at the samples where the address is not poison. The address of an `is_undef` base is arbitrary.
    """

    space: MemorySpace = MemorySpace.GLOBAL
    root: Value | None = None
    is_valid: Term = TRUE
    is_undef: bool = False
    access_guards: dict[int, Bdd] = field(default_factory=dict)
    alignments: dict[Bdd, tuple[int, int]] = field(default_factory=dict)

    def record_access(self, offsets: range, alignment: int, guard: Bdd) -> None:
        for offset in offsets:
            self.access_guards[offset] = self.access_guards.get(offset, guard) | guard
        known = self.alignments.get(guard, (1, 0))
        self.alignments[guard] = max(known, (min(alignment, PAGE_SIZE), offsets.start))

    def get_alignment(self, guard: Bdd) -> tuple[int, int]:
        return max(
            [known for holds, known in self.alignments.items() if guard.is_subset(holds)], default=(1, 0)
        )

    def is_aligned(self, offset: int, alignment: int, guard: Bdd) -> bool:
        known_alignment, start = self.get_alignment(guard)
        return known_alignment >= alignment and (offset - start) % alignment == 0

    def is_mapped(self, offsets: range, guard: Bdd) -> bool:
        """Whether, under `guard`, each byte at `offsets` shares a page with a byte in `access_guards`."""
        guards = self.access_guards
        if all(offset in guards and guard.is_subset(guards[offset]) for offset in offsets):
            return True
        mapped_offsets = sorted(offset for offset, holds in guards.items() if guard.is_subset(holds))
        size, start = self.get_alignment(guard)
        for offset in offsets:
            index = bisect_left(mapped_offsets, offset)
            neighbors = mapped_offsets[max(index - 1, 0) : index + 1]
            is_between = len(neighbors) == 2 and neighbors[1] - neighbors[0] <= PAGE_SIZE
            if not is_between and all(
                (neighbor - start) // size != (offset - start) // size for neighbor in neighbors
            ):
                return False
        return True

    def may_alias(self, other: BaseAddress) -> bool:
        assert isinstance(other, AccessBase)
        if self.is_undef or other.is_undef:
            return False
        if self.space is not other.space and MemorySpace.FLAT not in (self.space, other.space):
            return False
        if self.root is None or other.root is None or self.root is other.root:
            return True
        arguments = [root for root in (self.root, other.root) if isinstance(root, Argument)]
        return bool(arguments) and not any("noalias" in argument.attributes for argument in arguments)


class BaseTable:
    def __init__(self, prover: GuardedProver) -> None:
        self.bases: list[AccessBase] = []
        self._prover = prover
        self._bases_by_shape: dict[tuple[int, ...], list[AccessBase]] = {}

    def _get_shape(self, address: Term) -> tuple[int, ...]:
        """Addresses that differ by a constant have the same shape."""
        column, mask = self._prover.samples[address], (1 << get_concrete_width(address)) - 1
        return (mask, *[value - column[0] & mask for value in column])

    def add_base(self, base: AccessBase) -> AccessBase:
        if not base.is_undef:
            self._bases_by_shape.setdefault(self._get_shape(base.address), []).append(base)
        self.bases.append(base)
        return base

    def locate_pointer(self, new_base: AccessBase, guard: Bdd) -> Location[AccessBase]:
        """The location of an IR access to `new_base.address`. It is in `new_base` if no existing base matches."""
        candidates = [
            base
            for base in self.bases
            if (base.root, base.space, base.is_undef) == (new_base.root, new_base.space, False)
        ]
        for location in self.iterate_candidates(new_base.address, candidates, guard, new_base.is_valid):
            if self.prove_location(new_base.address, location, guard, Effort.ALGEBRAIC):
                return location
        return Location(self.add_base(new_base), 0)

    def prove_location(
        self, address: Term, location: Location[AccessBase], guard: Bdd, effort: Effort
    ) -> bool:
        return self._prover.prove_equality(location.address, address, guard, effort)

    def iterate_candidates(
        self, address: Term, bases: Sequence[AccessBase], guard: Bdd, is_valid: Term = TRUE
    ) -> Iterator[Location[AccessBase]]:
        """Yield the locations in `bases` that equal `address` at many samples, the most likely first."""
        samples, simplify_term = self._prover.samples, self._prover.guards.simplify_term
        modulus = 1 << get_concrete_width(address)

        def create_location(base: AccessBase, difference: int) -> Location[AccessBase]:
            return Location(base, (difference + modulus // 2) % modulus - modulus // 2)

        exact_bases = [
            base for base in self._bases_by_shape.get(self._get_shape(address), ()) if base in bases
        ]
        for base in exact_bases:
            yield create_location(base, samples[address][0] - samples[base.address][0])
        address = simplify_term(address, guard)
        column, support = samples[address], self._prover.get_support(address)
        is_reached = samples[self._prover.guards.build_term(guard)]
        ranked = list[tuple[float, int, Location[AccessBase]]]()
        for base in bases:
            if base in exact_bases or base.address.width != address.width or base.is_undef:
                continue
            base_address = simplify_term(base.address, guard)
            if support and not support & self._prover.get_support(base_address):
                continue
            base_column, indices = (
                samples[base_address],
                samples.find_satisfying_indices([is_valid, base.is_valid]),
            )
            reached_indices = [index for index in indices if is_reached[index]]
            for subset in (indices, reached_indices) if len(reached_indices) < len(indices) else (indices,):
                if len(subset) >= _MIN_SAMPLE_COUNT:
                    differences = Counter(
                        [(column[index] - base_column[index]) % modulus for index in subset]
                    )
                    ((difference, count),) = differences.most_common(1)
                    location = create_location(base, difference)
                    if 3 * count >= len(subset) and abs(location.offset) < _MAX_OFFSET:
                        ranked.append((-count / len(subset), len(ranked), location))
                        break
        yield from [location for _, _, location in sorted(ranked)]

"""Extends the symbolic-index prover with sums of population counts, byte swaps and the low bits of integers.

Bitwise terms over the same leaves partition the indices into regions, on each of which all the terms are constant.
A population count is the sum of the sizes of some regions, and a region has size zero exactly if it has no index.

Sound because every assertion is true of the intended bits, indices and sizes. A shift moves the bits that it
retains, and a byte swap permutes the indices of a width that is a multiple of 8.
"""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum, auto
from functools import reduce

from verifier.smt.parametric.symbolic_index import BitIndex, SymbolicIndexEncoder, ZeroRange
from verifier.smt.parametric.truth_tables import collect_bitwise_leaves, compute_truth_table, is_bitwise
from verifier.smt.solver import Query
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.terms.widths import Typings, WidthRelation

_MAX_LEAVES = 6
_MAX_REGIONS = 16
_MAX_COUNTS = 16
_MAX_LOW_BITS = 4


class CountPrecision(IntEnum):
    """What relates the size of a region to its bits. A higher precision makes the query larger."""

    WITNESS = auto()  # A region of nonzero size has an index.
    EMPTINESS = auto()  # Also, a region of size zero has none.
    SPAN = auto()  # Also, the size is bounded by the span of the indices, and exact if they are contiguous.


class CountingIndexEncoder(SymbolicIndexEncoder):
    def __init__(self, facts: Sequence[Term], typings: Typings, precision: CountPrecision) -> None:
        self._precision = precision
        self._counts: dict[Term, str] = {}
        self._decomposed_terms: set[Term] = set()  # They need regions only as leaves of other terms.
        self._swapped_indices: dict[tuple[BitIndex, BitIndex], BitIndex] = {}
        terms = t.list_subterms(facts)
        self._byte_swaps = [term for term in terms if term.prim is P.BSWAP]
        super().__init__(facts, typings)
        for first, relation, second in typings.constraints:
            if relation is WidthRelation.MULTIPLE and isinstance(first, int):
                self._assert_multiple(self.encode_width(second), first)
                for term in terms:
                    if term.prim is P.UREM and term.args[1] is t.build_width_term(second):
                        self._assert_multiple(
                            f"(- {self.encode_integer(term.args[0])} {self.encode_integer(term)})", first
                        )
        for term in terms:
            if term.prim is P.CTPOP:
                self.encode_integer(term)
        operands = [term for term in self._counts if term not in self._decomposed_terms]
        operands += collect_bitwise_leaves(operands)
        for group in _group_by_leaves([term for term in self._counts if term in operands]):
            self._add_region_constraints(group)
        if low_bit_count := max(map(_count_tested_low_bits, terms), default=0):
            for term in terms:
                if term in self._integer_leaves:
                    self._link_low_bits(term, low_bit_count)

    def _assert_multiple(self, value: str, divisor: int) -> None:
        self.add_assertion(f"(= {value} (* {divisor} {self.declare_symbol('Int')}))")

    def instantiate_quantifiers(self, is_exhaustive: bool) -> Query | None:
        for swap in self._byte_swaps:  # A read of the operand triggers the instances for the swapped index.
            for leaf in collect_bitwise_leaves(swap.args):
                for index in list(self._read_indices.get(leaf, ())):
                    self.encode_bit(swap, self._swap_index(index, self._get_end_index(swap.width)))
        return super().instantiate_quantifiers(is_exhaustive)

    def _generate_instance_indices(
        self, zero_range: ZeroRange, read_indices: dict[Term, list[BitIndex]], is_exhaustive: bool
    ) -> Iterable[BitIndex]:
        """The exhaustive round adds the first and last index of `zero_range`, and those at which a constant changes."""
        yield from super()._generate_instance_indices(zero_range, read_indices, is_exhaustive)
        if is_exhaustive:
            yield zero_range.low.add_multiple(BitIndex(1))
            yield zero_range.high.add_multiple(BitIndex(-1))
            for leaf, offset in self._collect_triggers(zero_range.term, BitIndex()):
                if leaf.prim is P.CONST and leaf.value and offset != BitIndex():
                    end_index = (
                        self._get_end_index(leaf.width)
                        if leaf.value < 0
                        else BitIndex(leaf.value.bit_length())
                    )
                    for step in (0, -1):
                        yield end_index.add_multiple(offset, -1).add_multiple(BitIndex(step))

    def _link_low_bits(self, leaf: Term, bit_count: int) -> None:
        width = self.encode_width(leaf.width)
        summands = [
            f"(ite (and (< {i} {width}) {self.encode_bit(leaf, BitIndex(i))}) {1 << i} 0)"
            for i in range(bit_count)
        ]
        high_bits = f"(* {1 << bit_count} {self.declare_symbol('Int')})"
        self.add_assertion(f"(= {self.encode_integer(leaf)} (+ {high_bits} {' '.join(summands)}))")

    # Byte swaps

    def _encode_bit_uncached(self, term: Term, index: BitIndex) -> str:
        bit = super()._encode_bit_uncached(term, index)
        if term.prim is P.BSWAP:
            swapped_index = self._swap_index(index, self._get_end_index(term.width))
            self.add_assertion(f"(= {bit} {self.encode_bit(term.args[0], swapped_index)})")
        return bit

    def _swap_index(self, index: BitIndex, end_index: BitIndex) -> BitIndex:
        """Map 8 q + r to `end_index` - 8 - 8 q + r. This is an involution that preserves being in range."""
        if (index, end_index) not in self._swapped_indices:
            byte_index = self.declare_symbol("Int")
            self.add_assertion(f"(<= 0 (- {index} (* 8 {byte_index})) 7)")
            swapped = index.add_multiple(end_index).add_multiple(BitIndex(-8, ((byte_index, -16),)))
            self._swapped_indices[index, end_index] = swapped
            self._swapped_indices[swapped, end_index] = index
        return self._swapped_indices[index, end_index]

    # Population counts

    def _encode_population_count(self, term: Term) -> str:
        if term not in self._counts:
            count = self._counts[term] = self.declare_symbol("Int")
            if len(self._counts) < _MAX_COUNTS and (summands := _decompose_count(term)):
                if term.prim in P.SHIFTS or term.prim in (P.OR, P.XOR):
                    self._decomposed_terms.add(term)
                products = [f"(* {sign} {self._encode_population_count(part)})" for sign, part in summands]
                self.add_assertion(f"(= {count} (+ 0 {' '.join(products)}))")
            for leaf in collect_bitwise_leaves([term]):
                if leaf.prim is P.ZEXT and leaf.args[0].prim is not P.CONST:
                    self._encode_population_count(leaf)
        return self._counts[term]

    def _encode_region_size(self, region: Term) -> str:
        if self._precision is CountPrecision.SPAN:
            return super()._encode_population_count(region)
        size, width = self.declare_symbol("Int"), self.encode_width(region.width)
        if self._precision is CountPrecision.EMPTINESS:
            constraint = f"(= (= {size} 0) (= {self._encode_lowest_set_bit(region)} {width}))"
        else:
            index = BitIndex.parse_symbol(self.declare_symbol("Int"))
            constraint = f"(or (= {size} 0) (and (< (- 1) {index} {width}) {self.encode_bit(region, index)}))"
        self.add_assertion(f"(and (<= 0 {size}) {constraint})")
        return size

    def _add_region_constraints(self, operands: list[Term]) -> None:
        leaves = collect_bitwise_leaves(operands)
        regions: Collection[tuple[bool, ...]] = [(False,), (True,)] if len(operands) == 1 else ()
        if len(leaves) <= _MAX_LEAVES:
            regions = dict.fromkeys(
                zip(*[compute_truth_table(term, leaves) for term in operands], strict=True)
            )
        if not 0 < len(regions) <= _MAX_REGIONS:
            for term in operands:
                self._add_region_constraints([term])
            return
        sizes = {
            bits: self._encode_region_size(
                reduce(t.and_, [term if bit else ~term for term, bit in zip(operands, bits, strict=True)])
            )
            for bits in regions
        }
        self.add_assertion(f"(= {self.encode_width(operands[0].width)} (+ 0 {' '.join(sizes.values())}))")
        for i, term in enumerate(operands):
            summands = " ".join(size for bits, size in sizes.items() if bits[i])
            self.add_assertion(f"(= {self._counts[term]} (+ 0 0 {summands}))")


def _count_tested_low_bits(term: Term) -> int:
    """Return the number of low bits that `term` selects from its operand, or 0 if it may select high bits."""
    if term.prim is P.TRUNC and term.width == 1:
        return 1
    if term.prim is P.BSWAP:
        return 3
    if term.prim is P.AND and term.args[1].prim is P.CONST:
        mask = term.args[1].value
        return bit_count if (bit_count := max(mask, ~mask).bit_length()) <= _MAX_LOW_BITS else 0
    return 0


def _decompose_count(term: Term) -> list[tuple[str, Term]]:
    """Return (coefficient, part) pairs such that the count of `term` is the weighted sum of the parts' counts."""
    prim, args, ones = term.prim, term.args, term.coerce_operand(-1)
    if prim in (P.SHL, P.LSHR) and args[0] is not ones:
        return [("1", args[0] & (t.lshr if prim is P.SHL else t.shl)(ones, args[1]))]
    if prim in (P.ZEXT, P.REVERSE, P.BSWAP):
        return [("1", args[0])]
    if prim is P.SEXT:
        return [("1", args[0]), ("1", term & ~t.zext(args[0].coerce_operand(-1), term.width))]
    if is_bitwise(term):
        leaves = collect_bitwise_leaves([term])
        if {leaf.prim for leaf in leaves} in ({P.BSWAP}, {P.REVERSE}):
            return [("1", t.substitute_terms([term], {leaf: leaf.args[0] for leaf in leaves})[0])]
    if prim is P.TRUNC:
        return [("1", args[0] & t.zext(ones, args[0].width))]
    if prim in (P.OR, P.XOR) and any(arg.prim in P.SHIFTS or arg.prim is P.ZEXT for arg in args):
        return [("1", args[0]), ("1", args[1]), ("(- 1)" if prim is P.OR else "(- 2)", args[0] & args[1])]
    return []


def _group_by_leaves(operands: list[Term]) -> list[list[Term]]:
    """Partition `operands` into groups of one width. Few operands stay together, and others need a common leaf."""
    groups: list[list[Term]] = []
    for term in operands:
        leaves = set(collect_bitwise_leaves([term]))
        related = [
            group
            for group in groups
            if group[0].width == term.width
            and (len(operands) <= 3 or not leaves.isdisjoint(collect_bitwise_leaves(group)))
        ]
        groups = [group for group in groups if group not in related]
        groups.append([*(member for group in related for member in group), term])
    return groups

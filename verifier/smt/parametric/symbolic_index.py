"""The symbolic-index prover: shifts, masks and casts, for every width.

A bit-vector is a function from an index to a bit; widths and shift amounts are integers. A property of a
whole bit-vector (a comparison, a bit count, a carry) is encoded through its highest or lowest set bit. The
index of that bit is a new integer, and no bit beyond it is set. The latter constraint is universally
quantified, and is instantiated only at indices that the formula already reads.

Sound because every assertion is true of the intended bits, indices and integers. An out-of-range bit is
unconstrained, and every use of one is under a range check. Missing instances only lose completeness.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from verifier.smt.parametric.linear_encoding import LinearEncoder, is_scaled_width, print_integer
from verifier.smt.solver import Query
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term, is_const
from verifier.terms.widths import Typings, Width

_MAX_INSTANCES = 400
_BIT_COUNT_PRIMITIVES = (P.CTLZ, P.CTTZ, P.CTPOP)
_LINEAR_PRIMITIVES = frozenset({P.ADD, P.SUB, P.NOT, P.ITE, P.UREM, *P.CASTS})


class BitIndex(NamedTuple):
    """A linear combination of SMT integers, in canonical form so that equal indices compare equal."""

    offset: int = 0
    coefficients: tuple[tuple[str, int], ...] = ()

    @staticmethod
    def parse_symbol(name: str) -> BitIndex:
        return BitIndex(int(name)) if name.isdigit() else BitIndex(0, ((name, 1),))

    def add_multiple(self, other: BitIndex, multiplier: int = 1) -> BitIndex:
        coefficients = dict(self.coefficients)
        for name, coefficient in other.coefficients:
            coefficients[name] = coefficients.get(name, 0) + multiplier * coefficient
        return BitIndex(
            self.offset + multiplier * other.offset,
            tuple(sorted(item for item in coefficients.items() if item[1])),
        )

    def __str__(self) -> str:
        summands = [
            name if coefficient == 1 else f"(* {print_integer(coefficient)} {name})"
            for name, coefficient in self.coefficients
        ]
        summands += [print_integer(self.offset)] if self.offset or not summands else []
        return summands[0] if len(summands) == 1 else f"(+ {' '.join(summands)})"


_ZERO, _ONE = BitIndex(0), BitIndex(1)
_PATTERN_INDEX = BitIndex.parse_symbol("anywhere")


@dataclass
class ZeroRange:
    """If `condition` holds, every bit of `term` strictly between `low` and `high` is zero."""

    term: Term
    low: BitIndex
    high: BitIndex
    condition: str = "true"
    instantiated_indices: set[BitIndex] = field(default_factory=set)


class SymbolicIndexEncoder(LinearEncoder):
    def __init__(self, facts: Sequence[Term], typings: Typings) -> None:
        super().__init__(typings)
        self._bits: dict[tuple[Term, BitIndex], str] = {}
        self._leaf_functions: dict[Term, str] = {}
        self._read_indices: dict[Term, dict[BitIndex, None]] = {}
        self._triggers: dict[tuple[Term, BitIndex], list[tuple[Term, BitIndex]]] = {}
        self._witness_indices: dict[tuple[Term, BitIndex | None], BitIndex] = {}
        self._zero_ranges: list[ZeroRange] = []
        self._integer_atoms: dict[Term, str] = {}
        self._linked_leaves: set[Term] = set()
        self._instance_count = self._queried_line_count = 0
        self._asserted_facts = set(facts)
        self._integer_leaves = _collect_integer_leaves(facts)
        for fact in facts:
            self.add_assertion(self.encode_boolean(fact))

    def instantiate_quantifiers(self, is_exhaustive: bool) -> Query | None:
        """Add a round of instances and return the query. Return None if nothing is new or the limit is exceeded."""
        self._link_integers_to_bits()
        read_indices = {leaf: list(indices) for leaf, indices in self._read_indices.items()}
        for zero_range in list(self._zero_ranges):
            for index in self._generate_instance_indices(zero_range, read_indices, is_exhaustive):
                if index not in zero_range.instantiated_indices:
                    zero_range.instantiated_indices.add(index)
                    self._instance_count += 1
                    if self._instance_count > _MAX_INSTANCES:
                        return None
                    is_in_range = (
                        f"{zero_range.condition} (< {zero_range.low} {index}) (< {index} {zero_range.high})"
                    )
                    self.add_assertion(f"(not (and {is_in_range} {self.encode_bit(zero_range.term, index)}))")
        previous_line_count, self._queried_line_count = self._queried_line_count, len(self.lines)
        return self.build_query("QF_UFLIA") if self._queried_line_count > previous_line_count else None

    def _generate_instance_indices(
        self, zero_range: ZeroRange, read_indices: dict[Term, list[BitIndex]], is_exhaustive: bool
    ) -> Iterable[BitIndex]:
        """Yield the indices at which `zero_range` reads an already read leaf bit, or a constant's boundary."""
        for leaf, offset in self._collect_triggers(zero_range.term, _PATTERN_INDEX):
            sign = dict(offset.coefficients).get("anywhere")
            if sign:
                constant_offset = offset.add_multiple(_PATTERN_INDEX, -sign)
                boundaries = (
                    [_ZERO, self._get_sign_index(leaf.width)]
                    if not leaf.args and leaf.prim is not P.VAR
                    else None
                )
                for index in (
                    read_indices.get(leaf, ())
                    if boundaries is None
                    else boundaries
                    if is_exhaustive
                    else boundaries[:1] * is_const(leaf, 1)
                ):
                    yield _ZERO.add_multiple(index.add_multiple(constant_offset, -1), sign)
        if is_exhaustive:
            yield from (_ZERO, self._get_sign_index(zero_range.term.width))
        yield from [
            witness
            for (term, _), witness in self._witness_indices.items()
            if is_exhaustive and term.width == zero_range.term.width
        ]

    def _collect_triggers(self, term: Term, index: BitIndex) -> list[tuple[Term, BitIndex]]:
        """Return the (leaf, index) pairs that bit `index` of `term` reads. They only guide instantiation."""
        if (term, index) not in self._triggers:
            triggers = [
                pair
                for operand in self._get_operand_bits(term, index)
                for pair in self._collect_triggers(*operand)
            ]
            self._triggers[term, index] = list(dict.fromkeys(triggers)) or [(term, index)]
        return self._triggers[term, index]

    def _get_operand_bits(self, term: Term, index: BitIndex) -> list[tuple[Term, BitIndex]]:
        """Return the (operand, index) pairs that bit `index` of `term` reads, except sign bits and carries."""
        prim, args = term.prim, term.args
        if prim in P.SHIFTS:
            return [
                (
                    args[0],
                    index.add_multiple(
                        BitIndex.parse_symbol(self.encode_integer(args[1])), -1 if prim is P.SHL else 1
                    ),
                )
            ]
        if prim is P.REVERSE:
            return [(args[0], self._get_sign_index(term.width).add_multiple(index, -1))]
        if prim in P.BITWISE or prim in P.CASTS or prim in (P.NOT, P.ADD, P.SUB, P.ITE):
            return [(arg, index) for arg in args[prim is P.ITE :]]
        return []

    def _get_end_index(self, width: Width) -> BitIndex:
        return BitIndex.parse_symbol(self.encode_width(width))

    def _get_sign_index(self, width: Width) -> BitIndex:
        return self._get_end_index(width).add_multiple(_ONE, -1)

    # Bits

    def encode_bit(self, term: Term, index: BitIndex) -> str:
        if (term, index) not in self._bits:
            self._bits[term, index] = self.define_symbol("Bool", self._encode_bit_uncached(term, index))
        return self._bits[term, index]

    def _encode_bit_uncached(self, term: Term, index: BitIndex) -> str:
        prim, args = term.prim, term.args
        if prim is P.CONST:
            value = t.get_signed_value(term) or term.value
            transitions = [
                f"(>= {index} {i})"
                for i in range(1, value.bit_length() + 1)
                if (value >> i ^ value >> i - 1) & 1
            ]
            return (
                f"(xor {'true' if value & 1 else 'false'} {' '.join(transitions)})"
                if transitions
                else "true"
                if value & 1
                else "false"
            )
        if prim is P.SIGNBIT:
            return f"(= {index} {self._get_sign_index(term.width)})"
        operands = self._get_operand_bits(term, index)
        if not operands:
            if term not in self._leaf_functions:
                self._leaf_functions[term] = self.declare_symbol("Bool", "Int")
            self._read_indices.setdefault(term, {})[index] = None
            return f"({self._leaf_functions[term]} {index})"
        bits = " ".join(self.encode_bit(*operand) for operand in operands)
        first_operand, operand_index = operands[0]
        if prim is P.SHL:
            return f"(and (>= {operand_index} 0) {bits})"
        if prim in (P.LSHR, P.ZEXT, P.RESIZE, P.ASHR, P.SEXT):
            extension_bit = (
                self.encode_bit(first_operand, self._get_sign_index(first_operand.width))
                if prim in (P.ASHR, P.SEXT)
                else "false"
            )
            return (
                f"(ite (< {operand_index} {self.encode_width(first_operand.width)}) {bits} {extension_bit})"
            )
        if prim is P.ITE:
            return f"(ite {self.encode_boolean(args[0])} {bits})"
        if prim in (P.ADD, P.SUB):
            return f"(xor {bits} {self._encode_carry(prim, args[0], args[1], index)})"
        return bits if prim in (P.TRUNC, P.REVERSE) else f"({prim.name.lower()} {bits})"

    def _encode_carry(self, prim: P.Prim, a: Term, b: Term, index: BitIndex) -> str:
        """Return the carry or borrow into bit `index`, which the nearest lower non-propagating bit determines."""
        if prim is P.ADD and is_const(b, 1):
            return f"(< 0 {index} {self._encode_lowest_set_bit(~a).add_multiple(_ONE)})"
        if prim is P.ADD and is_const(b, -1):
            return f"(> {index} {self._encode_lowest_set_bit(a)})"
        if prim is P.SUB and is_const(a, 0):
            return f"(> {index} {self._encode_lowest_set_bit(b)})"
        generate_index = self._encode_highest_set_bit(~(a ^ b) if prim is P.ADD else a ^ b, index)
        return f"(and (>= {generate_index} 0) {self.encode_bit(b, generate_index)})"

    def _encode_highest_set_bit(self, term: Term, end_index: BitIndex) -> BitIndex:
        """Return the highest set bit's index below `end_index`, or -1. Unconstrained if out of range."""
        if (term, end_index) not in self._witness_indices:
            bit_index = self._witness_indices[term, end_index] = BitIndex.parse_symbol(
                self.declare_symbol("Int")
            )
            is_in_range = self.define_symbol("Bool", f"(<= 0 {end_index} {self.encode_width(term.width)})")
            self.add_assertion(
                f"(=> {is_in_range} (and (<= (- 1) {bit_index}) (< {bit_index} {end_index})"
                f" (or (< {bit_index} 0) {self.encode_bit(term, bit_index)})))"
            )
            self._zero_ranges.append(ZeroRange(term, bit_index, end_index, is_in_range))
        return self._witness_indices[term, end_index]

    def _encode_lowest_set_bit(self, term: Term) -> BitIndex:
        """Return the index of the lowest set bit of `term`, or its width if `term` is zero."""
        if (term, None) not in self._witness_indices:
            bit_index = self._witness_indices[term, None] = BitIndex.parse_symbol(self.declare_symbol("Int"))
            width_value = self.encode_width(term.width)
            self.add_assertion(
                f"(and (<= 0 {bit_index} {width_value})"
                f" (or (= {bit_index} {width_value}) {self.encode_bit(term, bit_index)}))"
            )
            self._zero_ranges.append(ZeroRange(term, BitIndex(-1), bit_index))
        return self._witness_indices[term, None]

    # Integers and atoms

    def encode_operation(self, term: Term) -> tuple[str, bool]:
        if term.prim is P.CTTZ:
            return str(self._encode_lowest_set_bit(term.args[0])), False
        if term.prim is P.CTLZ:
            return str(
                self._get_sign_index(term.width).add_multiple(
                    self._encode_highest_set_bit(term.args[0], self._get_end_index(term.width)), -1
                )
            ), False
        if term.prim is P.CTPOP:
            return self._encode_population_count(term.args[0]), False
        return super().encode_operation(term)

    def _encode_population_count(self, term: Term) -> str:
        """Return ctpop(`term`): exact if the set bits are contiguous, and otherwise bounded by their span."""
        low, high = (
            self._encode_lowest_set_bit(term),
            self._encode_highest_set_bit(term, self._get_end_index(term.width)),
        )
        highest_zero, span, count = (
            self._encode_highest_set_bit(~term, high),
            high.add_multiple(low, -1),
            self.declare_symbol("Int"),
        )
        nonzero_constraint = (
            f"(ite (< {highest_zero} {low}) (= {count} {span.add_multiple(_ONE)}) (<= 2 {count} {span}))"
        )
        self.add_assertion(f"(ite (< {high} 0) (= {count} 0) {nonzero_constraint})")
        return count

    def encode_atom(self, term: Term) -> str:
        if term.prim in P.CASTS:
            return self.encode_bit(term.args[0], _ZERO)
        if term.prim in (P.EQ, P.ULT, P.SLT) and any(
            leaf in self._integer_leaves for leaf in _collect_linear_leaves(term.args)
        ):
            self._integer_atoms[term] = self.define_symbol("Bool", super().encode_atom(term))
            return self._integer_atoms[term]
        return self._encode_atom_bitwise(term)

    def _encode_atom_bitwise(self, term: Term) -> str:
        if term.prim not in (P.EQ, P.ULT, P.SLT):
            return self.declare_symbol("Bool")
        a, b = term.args
        width_value, sign_index = self._get_end_index(a.width), self._get_sign_index(a.width)
        if term.prim is P.SLT and is_const(b, 0):
            return self.encode_bit(a, sign_index)
        if term.prim is P.EQ and term in self._asserted_facts:
            self._zero_ranges.append(ZeroRange(a ^ b, BitIndex(-1), width_value))
            return "true"
        if term.prim is P.EQ and ~term in self._asserted_facts:
            bit_index = self._witness_indices[a ^ b, _PATTERN_INDEX] = BitIndex.parse_symbol(
                self.declare_symbol("Int")
            )
            self.add_assertion(f"(and (<= 0 {bit_index} {sign_index}) {self.encode_bit(a ^ b, bit_index)})")
            return "false"
        highest_difference = self._encode_highest_set_bit(a ^ b, width_value)
        if term.prim is P.EQ:
            return f"(< {highest_difference} 0)"
        is_sign_bit = f"(= {highest_difference} {sign_index})" if term.prim is P.SLT else "false"
        return (
            f"(and (>= {highest_difference} 0) (xor {is_sign_bit} {self.encode_bit(b, highest_difference)}))"
        )

    def _link_integers_to_bits(self) -> None:
        """Relate the integer and bit-level encodings of the atoms and leaves that have both."""
        for atom, atom_value in list(self._integer_atoms.items()):
            if any(
                leaf in self._leaf_functions or (leaf.args and leaf.prim not in _BIT_COUNT_PRIMITIVES)
                for leaf in _collect_linear_leaves(atom.args)
            ):
                del self._integer_atoms[atom]
                self.add_assertion(f"(= {atom_value} {self._encode_atom_bitwise(atom)})")
        for leaf in list(self._leaf_functions):
            if leaf in self._integer_leaves and leaf not in self._linked_leaves:
                self._linked_leaves.add(leaf)
                value, highest_set_bit = (
                    self.encode_integer(leaf),
                    self._encode_highest_set_bit(leaf, self._get_end_index(leaf.width)),
                )
                self.add_assertion(
                    f"(and (< {highest_set_bit} {value}) (= (< {highest_set_bit} 0) (= {value} 0))"
                    f" (= (< {highest_set_bit} 1) (< {value} 2)))"
                )
                self.add_assertion(
                    f"(= (= {highest_set_bit} {self._get_sign_index(leaf.width)})"
                    f" (>= {value} {self.encode_half_modulus(leaf.width)}))"
                )


def _collect_linear_leaves(operands: Sequence[Term]) -> list[Term]:
    """Return the non-constant subterms in which `operands` are linear."""
    leaves: dict[Term, None] = {}
    stack, visited = list(operands), set()
    while stack:
        term = stack.pop()
        if is_scaled_width(term):
            stack.append(term.args[0])
        elif term.prim in _LINEAR_PRIMITIVES and term not in visited:
            visited.add(term)
            stack += term.args[term.prim is P.ITE :]
        elif term.prim not in _LINEAR_PRIMITIVES and term.prim is not P.CONST and term.prim is not P.SIGNBIT:
            leaves[term] = None
    return list(leaves)


def _collect_integer_leaves(facts: Sequence[Term]) -> set[Term]:
    """Return the widths, bit counts and leaves of shift amounts in `facts`, and the variables compared with them."""
    terms = t.list_subterms(facts)
    integer_leaves = {term for term in terms if term.prim is P.WIDTH or term.prim in _BIT_COUNT_PRIMITIVES}
    for term in terms:
        if term.prim in P.SHIFTS:
            integer_leaves.update(_collect_linear_leaves(term.args[1:]))
    comparisons = [_collect_linear_leaves(term.args) for term in terms if term.prim in (P.EQ, P.ULT, P.SLT)]
    for _ in range(2):
        for leaves in comparisons:
            if not integer_leaves.isdisjoint(leaves):
                integer_leaves.update(leaf for leaf in leaves if leaf.prim is P.VAR)
    return integer_leaves

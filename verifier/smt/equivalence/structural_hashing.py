"""Bit-level structural hashing, which normalises extracts, concatenations, masks and constant shifts.

A term is a word of wires. A wire is a constant or one bit of an atom, which is a variable or an operation
that is not decomposed. Casts, constant shifts and masks only rearrange wires, and equal gates on equal
wires share one output wire. So an i64 and its halves, or an i8 and the register that holds it, have the
same wires.

Sound because every wire has exactly one value, given by its definition, and each rewrite is an identity on
single bits. Known bits hold for all values of the variables.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from verifier.analysis.known_bits import KnownBits, get_transfer_function, normalize_known_bits
from verifier.smt.smtlib import get_concrete_width
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

#: Wires, least significant first. 0 and 1 are the constants, and `wire ^ 1` is the complement.
type Word = tuple[int, ...]
#: A wire, or a gate on wires and whether its output is inverted.
type _GateOutput = int | tuple[tuple[int, ...], int]

_LIMB_WIDTH = 32


class _WireDefinition(NamedTuple):
    """The wire is bit `bit_index` of `atom`, xor `inversion`."""

    atom: Term
    bit_index: int
    inversion: int


def create_constant_word(value: int, width: int) -> Word:
    return tuple([value >> index & 1 for index in range(width)])


def _build_and(a: int, b: int) -> _GateOutput:
    if a > b:
        a, b = b, a
    if a == 0 or a == b ^ 1:
        return 0
    return b if a == 1 or a == b else ((P.AND, a, b), 0)


def _build_not(output: _GateOutput) -> _GateOutput:
    return output ^ 1 if isinstance(output, int) else (output[0], output[1] ^ 1)


def _build_or(a: int, b: int) -> _GateOutput:
    return _build_not(_build_and(a ^ 1, b ^ 1))


def _build_xor(a: int, b: int) -> _GateOutput:
    if a > b:
        a, b = b, a
    if a < 2 or a >> 1 == b >> 1:
        return a ^ b
    return (P.XOR, a >> 1, b >> 1), (a ^ b) & 1


def _build_ite(c: int, a: int, b: int) -> _GateOutput:
    if c & 1:
        c, a, b = c ^ 1, b, a
    if c == 0 or a == b:
        return b
    if a < 2:
        return _build_or(c, b) if a else _build_and(c ^ 1, b)
    if b < 2:
        return _build_or(c ^ 1, a) if b else _build_and(c, a)
    return _build_xor(c, b) if a == b ^ 1 else ((P.ITE, c, a & ~1, b ^ a & 1), a & 1)


_GATE_BUILDERS: frozendict[P.Prim, Callable[[int, int], _GateOutput]] = frozendict(
    {P.AND: _build_and, P.OR: _build_or, P.XOR: _build_xor}
)
_FRAGMENTING_PRIMITIVES = frozenset({*_GATE_BUILDERS, P.ITE, P.REVERSE})


def _is_fragmented(word: Word) -> bool:
    """Return whether `word` has more fields than bytes, so that a new atom gives a smaller term."""
    return sum(
        wire > 1 and wire - previous_wire not in (0, 2) for previous_wire, wire in pairwise(word)
    ) > max(4, len(word) // 8)


def _compute_known_bits(word: Word) -> KnownBits:
    known_zeros = known_ones = 0
    for index, wire in enumerate(word):
        if wire < 2:
            known_zeros, known_ones = known_zeros | (wire ^ 1) << index, known_ones | wire << index
    sign_bit_count = 1
    while sign_bit_count < len(word) and word[-1 - sign_bit_count] == word[-1]:
        sign_bit_count += 1
    return normalize_known_bits(len(word), known_zeros, known_ones, sign_bit_count)


def _rearrange_wires(prim: P.Prim, width: int, a: Word, b: Word) -> Word | None:
    """Return the result of `prim` on `a` and `b` if it needs no new gate, and otherwise None."""
    if prim is P.NOT:
        return tuple([wire ^ 1 for wire in a])
    if prim in P.CASTS:
        return (a + (a[-1] if prim is P.SEXT else 0,) * (width - len(a)))[:width]
    if prim is P.REVERSE:
        return a[::-1]
    if prim is P.BSWAP:
        return tuple(
            [wire for start_index in range(width - 8, -1, -8) for wire in a[start_index : start_index + 8]]
        )
    if prim is P.ADD and not any(x and y for x, y in zip(a, b, strict=True)):
        return tuple(map(max, a, b))
    if prim is P.SLT and not any(b):
        return a[-1:]
    if max(b, default=2) > 1:
        return None
    constant_operand = sum(wire << index for index, wire in enumerate(b))
    if prim in (P.MUL, P.UDIV, P.UREM) and constant_operand.bit_count() == 1:
        constant_operand = constant_operand.bit_length() - 1
        if prim is P.UREM:
            return a[:constant_operand] + (0,) * (width - constant_operand)
        prim = P.SHL if prim is P.MUL else P.LSHR
    if prim not in P.SHIFTS:
        return None
    shift_amount = min(constant_operand, width)
    if prim is P.SHL:
        return (0,) * shift_amount + a[: width - shift_amount]
    return a[shift_amount:] + (a[-1] if prim is P.ASHR else 0,) * shift_amount


class StructuralHasher:
    """`atoms` maps each atom to its known bits, in topological order."""

    def __init__(self) -> None:
        self.atoms: dict[Term, KnownBits] = {}
        self._wire_definitions: list[_WireDefinition] = [_WireDefinition(t.FALSE, 0, 0)]
        self._gates: dict[tuple[int, ...], int] = {}
        self._words: dict[Term, Word] = {}
        self._terms: dict[Word, Term] = {}

    def encode_leaf(self, term: Term) -> Word:
        if term.prim is P.CONST:
            return create_constant_word(term.value, get_concrete_width(term))
        return self._words.get(term) or self._create_atom(term, (0, 0, 1))

    def apply_primitive(self, prim: P.Prim, width: int, operands: list[Word]) -> Word:
        if prim is P.MUL and max(operands[0]) < 2:
            operands = operands[::-1]
        if prim is P.CTPOP and width > _LIMB_WIDTH:
            return self._encode_population_count(operands[0])
        if prim in _GATE_BUILDERS:
            word = self._intern_gates(prim, operands, list(map(_GATE_BUILDERS[prim], *operands)))
        elif prim is P.ITE:
            word = self._intern_gates(
                prim, operands, list(map(_build_ite, operands[0] * width, *operands[1:]))
            )
        else:
            word = _rearrange_wires(prim, width, operands[0], operands[1] if operands[1:] else ()) or ()
        if word and (prim not in _FRAGMENTING_PRIMITIVES or not _is_fragmented(word)):
            return word
        if prim is P.EQ and (narrowed_operands := _strip_common_high_bits(*operands)) != operands:
            return self.apply_primitive(prim, 1, narrowed_operands)
        if prim is P.EQ and len(operands[0]) == 1:
            return self.apply_primitive(P.NOT, 1, [self.apply_primitive(P.XOR, 1, operands)])
        term = t.build_term(prim, width, *map(self.build_term, operands))
        if not term.args or term in self._words:
            return self.encode_leaf(term)
        return self._create_atom(
            term,
            get_transfer_function(prim, len(operands))(
                width, len(operands[0]), *map(_compute_known_bits, operands)
            ),
        )

    def apply_function(self, name: str, width: int, operands: list[Word]) -> Word:
        """The factors of a fused multiply-add are sorted by magnitude, and the first has the product's sign."""
        if name.startswith("fp.fma "):
            a, b, addend = operands
            first, second = sorted((a[:-1], b[:-1]))
            operands = [first + self.apply_primitive(P.XOR, 1, [a[-1:], b[-1:]]), (*second, 0), addend]
        return self.encode_leaf(t.create_application(name, width, tuple(map(self.build_term, operands))))

    def _encode_population_count(self, word: Word) -> Word:
        """Return ctpop(`word`) as a sum over limbs: the form in machine code, which solvers cannot derive."""
        total = create_constant_word(0, _LIMB_WIDTH)
        for start_index in range(0, len(word), _LIMB_WIDTH):
            limb = (word[start_index : start_index + _LIMB_WIDTH] + create_constant_word(0, _LIMB_WIDTH))[
                :_LIMB_WIDTH
            ]
            total = self.apply_primitive(
                P.ADD, _LIMB_WIDTH, [total, self.apply_primitive(P.CTPOP, _LIMB_WIDTH, [limb])]
            )
        return total + create_constant_word(0, len(word) - _LIMB_WIDTH)

    def _create_wire(self, atom: Term, bit_index: int, inversion: int = 0) -> int:
        self._wire_definitions.append(_WireDefinition(atom, bit_index, inversion))
        return 2 * len(self._wire_definitions) - 2

    def _create_atom(self, term: Term, known_bits: KnownBits) -> Word:
        known_zeros, known_ones, sign_bit_count = self.atoms[term] = known_bits
        known_mask, significant_bit_count = (
            known_zeros | known_ones,
            get_concrete_width(term) - sign_bit_count + 1,
        )
        wires = [
            known_ones >> index & 1 if known_mask >> index & 1 else self._create_wire(term, index)
            for index in range(significant_bit_count)
        ]
        word = self._words[term] = (*wires, *wires[-1:] * (sign_bit_count - 1))
        if max(word) > 1:
            self._terms.setdefault(word, term)
        return word

    def _intern_gates(self, prim: P.Prim, operands: list[Word], outputs: list[_GateOutput]) -> Word:
        """Return the wires of `outputs`. All gates that are new are defined by one new atom."""
        atom, wires, equals_atom = None, [], True
        for index, output in enumerate(outputs):
            if isinstance(output, int):
                wires.append(output)
                equals_atom &= output < 2
                continue
            gate, inversion = output
            wire = self._gates.get(gate)
            if wire is None:
                if atom is None:
                    atom = t.build_term(prim, len(outputs), *map(self.build_term, operands))
                wire = self._gates[gate] = self._create_wire(atom, index, inversion)
            else:
                equals_atom &= (
                    bool(wires)
                    and wire ^ inversion == wires[-1]
                    and self._wire_definitions[wire >> 1].atom is atom
                )
            wires.append(wire ^ inversion)
        word = tuple(wires)
        if atom is not None:
            self.atoms.setdefault(atom, _compute_known_bits(word))
            if equals_atom:
                self._terms[word] = atom
                self._words[atom] = word
        return word

    def build_term(self, word: Word) -> Term:
        """Return the value of `word` as a sum of disjoint bit fields of atoms."""
        term = self._terms.get(word)
        if term is None:
            width = len(word)
            term = t.const(0, width)
            for start_index, field in self._generate_fields(word):
                term += t.shl(t.zext(field, width), start_index)
            term += sum(1 << index for index, wire in enumerate(word) if wire == 1)
            self._terms[word] = term
            self._words.setdefault(term, word)
        return term

    def _generate_fields(self, word: Word) -> Iterator[tuple[int, Term]]:
        """Yield (start index, term) for each run of consecutive bits of one atom, including its sign extension."""
        start_index, definitions = 0, self._wire_definitions
        while start_index < len(word):
            if word[start_index] < 2:
                start_index += 1
                continue
            atom, atom_bit_index, inversion = definitions[word[start_index] >> 1]
            inversion ^= word[start_index] & 1
            end_index = start_index + 1
            while end_index < len(word) and definitions[word[end_index] >> 1] == (
                atom,
                atom_bit_index + end_index - start_index,
                inversion ^ word[end_index] & 1,
            ):
                end_index += 1
            field = d.extract(atom, atom_bit_index, end_index - start_index)
            while end_index < len(word) and word[end_index] == word[end_index - 1]:
                end_index += 1
            yield start_index, t.sext(~field if inversion else field, end_index - start_index)
            start_index = end_index


def _strip_common_high_bits(a: Word, b: Word) -> list[Word]:
    """Return `a` and `b` without the most significant wires that they share."""
    width = len(a)
    while width > 1 and a[width - 1] == b[width - 1]:
        width -= 1
    return [a[:width], b[:width]]

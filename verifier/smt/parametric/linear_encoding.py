"""Encodes bit-vectors in linear integer arithmetic, with a variable for each modulus 2^w.

Sound because every assertion is true when each SMT symbol has its intended value: the unsigned or signed
value of a term, a width, or a power of two. Nonlinear constraints are omitted.
"""

from itertools import combinations

from verifier.smt.solver import Query
from verifier.terms import primitives as P
from verifier.terms.term import Term, get_signed_value, get_unsigned_value
from verifier.terms.widths import Typings, Width, WidthRelation, WidthVar

_CONNECTIVES = frozendict({P.NOT: "not", P.AND: "and", P.OR: "or", P.XOR: "xor", P.ITE: "ite"})
_MAX_WIDTH_SHIFT = 6


def print_integer(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


def is_scaled_width(term: Term) -> bool:
    """Return whether `term` is a width, shifted by a small constant. Such a term is encoded as an integer."""
    if term.prim not in (P.SHL, P.LSHR):
        return False
    operand, amount = term.args[0], get_unsigned_value(term.args[1])
    width = operand.args[0] if operand.prim is P.ZEXT else operand
    return width.prim is P.WIDTH and amount is not None and amount <= _MAX_WIDTH_SHIFT


class LinearEncoder:
    """With `prefer_signed`, variables and sums are signed integers, which avoids conversions in signed goals."""

    def __init__(self, typings: Typings, prefer_signed: bool = False) -> None:
        self.prefer_signed = prefer_signed
        self._derived_width = typings.derived_width
        self.lines: list[str] = []
        self._defined_symbols: dict[str, str] = {}
        self._integer_values: dict[tuple[Term, bool], str] = {}
        self._primary_values: dict[Term, tuple[str, bool]] = {}
        self._boolean_values: dict[Term, str] = {}
        self._half_moduli: dict[Width, str] = {}
        self.width_symbols = {
            variable: self.declare_symbol("Int")
            for variable in (*typings.variables, *filter(None, [typings.derived_width]))
        }
        for variable, name in self.width_symbols.items():
            self.add_assertion(f"(>= {name} {variable.min_width})")
            if typings.derived_width and variable != typings.derived_width:
                self.add_assertion(f"(>= {self.width_symbols[typings.derived_width]} (+ 2 (* 2 {name})) )")
        if typings.derived_width:
            self.add_assertion(
                f"(>= {self.width_symbols[typings.derived_width]} {2 * typings.max_fixed_width + 2})"
            )
        for first, order, second in typings.constraints:
            a, b = self.encode_width(first), self.encode_width(second)
            formulas = {
                WidthRelation.WIDER: f"(< {a} {b})",
                WidthRelation.DOUBLE: f"(= (* 2 {a}) {b})",
                WidthRelation.MULTIPLE: f"(<= {a} {b})",
            }
            self.add_assertion(formulas[order])

    # SMT-LIB commands

    def declare_symbol(self, sort: str, domain: str = "") -> str:
        name = f"n{len(self.lines)}"
        self.lines.append(f"(declare-fun {name} ({domain}) {sort})")
        return name

    def define_symbol(self, sort: str, expression: str) -> str:
        if expression[0] != "(":
            return expression
        if expression not in self._defined_symbols:
            self._defined_symbols[expression] = name = f"n{len(self.lines)}"
            self.lines.append(f"(define-fun {name} () {sort} {expression})")
        return self._defined_symbols[expression]

    def add_assertion(self, formula: str) -> None:
        self.lines.append(f"(assert {formula})")

    def build_query(self, logic: str, tactic: str = "") -> Query:
        order_assertions = []
        for first, second in combinations(self._half_moduli, 2):
            if isinstance(first, WidthVar) or isinstance(second, WidthVar):
                widths_and_powers = (
                    self.encode_width(first),
                    self.encode_half_modulus(first),
                    self.encode_width(second),
                    self.encode_half_modulus(second),
                )
                order_assertions.append(f"(assert {self.encode_power_order(*widths_and_powers)})")
        return Query(logic, "\n".join(self.lines + order_assertions), tactic)

    @staticmethod
    def encode_power_order(j: str, p: str, k: str, q: str) -> str:
        """Return the linear constraints between p = 2^(j + c) and q = 2^(k + c)."""
        return f"(ite (< {j} {k}) (<= (* 2 {p}) {q}) (ite (= {j} {k}) (= {p} {q}) (<= (* 2 {q}) {p})))"

    # Widths

    def encode_width(self, width: Width) -> str:
        return str(width) if isinstance(width, int) else self.width_symbols[width]

    def encode_half_modulus(self, width: Width) -> str:
        """Return 2^(`width` - 1)."""
        if width not in self._half_moduli:
            if isinstance(width, int):
                self._half_moduli[width] = str(1 << width - 1)
            else:
                self._half_moduli[width] = name = self.declare_symbol("Int")
                self.add_assertion(f"(>= {name} {self.encode_width(width)})")
                for fixed_width in {1, 2, width.min_width} - set(range(width.min_width)):
                    self._relate_to_fixed_width(width, fixed_width)
        return self._half_moduli[width]

    def encode_modulus(self, width: Width) -> str:
        half_modulus = self.encode_half_modulus(width)
        return str(1 << width) if isinstance(width, int) else f"(* 2 {half_modulus})"

    def _relate_to_fixed_width(self, width: Width, fixed_width: int) -> None:
        self.add_assertion(
            self.encode_power_order(
                self.encode_width(width),
                self.encode_half_modulus(width),
                str(fixed_width),
                str(1 << fixed_width - 1),
            )
        )

    def encode_range_check(self, value: str, width: Width, is_signed: bool) -> str:
        if is_signed:
            half_modulus = self.encode_half_modulus(width)
            return f"(and (<= (- {half_modulus}) {value}) (< {value} {half_modulus}))"
        return f"(and (<= 0 {value}) (< {value} {self.encode_modulus(width)}))"

    def declare_bit_vector(self, width: Width, is_signed: bool = False) -> str:
        """Declare an integer that may have any value of a bit-vector of `width`."""
        name = self.declare_symbol("Int")
        self.add_assertion(self.encode_range_check(name, width, is_signed))
        return name

    # Bit-vectors

    def encode_integer(self, term: Term, is_signed: bool = False) -> str:
        """Return the signed or unsigned value of `term`. One is computed, and the other is converted from it."""
        key = term, is_signed
        if key not in self._integer_values:
            constant = get_signed_value(term) if is_signed else get_unsigned_value(term)
            if constant is not None:
                return print_integer(constant)
            if term.prim is P.ITE:
                arms = " ".join(self.encode_integer(arm, is_signed) for arm in term.args[1:])
                expression = f"(ite {self.encode_boolean(term.args[0])} {arms})"
            else:
                if term not in self._primary_values:
                    text, is_primary_signed = self.encode_operation(term)
                    self._primary_values[term] = self.define_symbol("Int", text), is_primary_signed
                expression, is_primary_signed = self._primary_values[term]
                if is_primary_signed != is_signed:
                    expression = self.wrap_once(
                        expression,
                        term.width,
                        is_signed,
                        may_underflow=is_primary_signed,
                        may_overflow=not is_primary_signed,
                    )
            self._integer_values[key] = self.define_symbol("Int", expression)
        return self._integer_values[key]

    def wrap_once(
        self, value: str, width: Width, is_signed: bool, may_underflow: bool = True, may_overflow: bool = True
    ) -> str:
        """Wrap `value`, which is at most one modulus out of range, into the range of `width`."""
        value, modulus = self.define_symbol("Int", value), self.encode_modulus(width)
        low, high = (
            (f"(- {self.encode_half_modulus(width)})", self.encode_half_modulus(width))
            if is_signed
            else ("0", modulus)
        )
        result = f"(ite (< {value} {low}) (+ {value} {modulus}) {value})" if may_underflow else value
        return f"(ite (< {value} {high}) {result} (- {value} {modulus}))" if may_overflow else result

    def reduce_modulo(self, value: str, width: Width, is_signed: bool) -> str:
        """Return the arbitrary integer `value` reduced to the range of `width`; unconstrained if it wraps."""
        result = self.declare_bit_vector(width, is_signed)
        self.add_assertion(f"(=> {self.encode_range_check(value, width, is_signed)} (= {result} {value}))")
        return result

    def encode_operation(self, term: Term) -> tuple[str, bool]:
        """Return an integer value of the bit-vector `term`, and whether it is the signed value."""
        prim, width, args, prefer_signed = term.prim, term.width, term.args, self.prefer_signed
        if prim is P.CONST:
            if get_signed_value(term) is not None:
                return self.encode_integer(term, True), True
            if get_unsigned_value(term) is not None:
                return self.encode_integer(term), False
            self._relate_to_fixed_width(width, term.value.bit_length())
            return self.reduce_modulo(print_integer(term.value), width, term.value < 0), term.value < 0
        if prim is P.WIDTH or prim is P.SIGNBIT:
            return self.encode_width(width) if prim is P.WIDTH else self.encode_half_modulus(width), False
        if prim is P.NOT:
            all_ones = "(- 1)" if prefer_signed else f"(- {self.encode_modulus(width)} 1)"
            return f"(- {all_ones} {self.encode_integer(args[0], prefer_signed)})", prefer_signed
        if prim is P.ADD and (offset := get_signed_value(args[1])) is not None:
            total = f"(+ {self.encode_integer(args[0], prefer_signed)} {print_integer(offset)})"
            return self.wrap_once(
                total, width, prefer_signed, may_underflow=offset < 0, may_overflow=offset > 0
            ), prefer_signed
        if prim in (P.ADD, P.SUB):
            a, b = self.encode_integer(args[0], prefer_signed), self.encode_integer(args[1], prefer_signed)
            total = f"({'+' if prim is P.ADD else '-'} {a} {b})"
            return self.wrap_once(
                total, width, prefer_signed, prefer_signed or prim is P.SUB, prefer_signed or prim is P.ADD
            ), prefer_signed
        if prim in (P.ZEXT, P.SEXT):
            return self.encode_integer(args[0], prim is P.SEXT), prim is P.SEXT
        if prim in P.CASTS:
            is_signed = prefer_signed and prim is P.TRUNC
            return self.reduce_modulo(self.encode_integer(args[0], is_signed), width, is_signed), is_signed
        if prim is P.VAR:
            return self.declare_bit_vector(width, prefer_signed), prefer_signed
        if is_scaled_width(term):
            operand, scale = self.encode_integer(args[0]), 1 << args[1].value
            if prim is P.SHL:
                return self.reduce_modulo(f"(* {scale} {operand})", width, False), False
            quotient = self.declare_symbol("Int")
            self.add_assertion(f"(<= 0 (- {operand} (* {scale} {quotient})) {scale - 1})")
            return quotient, False
        result = self.declare_bit_vector(width)
        if prim in (P.CTLZ, P.CTTZ, P.CTPOP):
            self.add_assertion(f"(<= {result} {self.encode_width(width)})")
        elif prim is P.UREM:
            a, b = map(self.encode_integer, args)
            self.add_assertion(
                f"(ite (or (< {a} {b}) (= {b} 0)) (= {result} {a}) (and (< {result} {b}) (<= {result} (- {a} {b}))))"
            )
            self.add_assertion(f"(=> (and (<= {b} {a}) (< {a} (* 2 {b}))) (= {result} (- {a} {b})))")
        return result, False

    # Booleans

    def encode_boolean(self, term: Term) -> str:
        if term not in self._boolean_values:
            if term.prim is P.CONST:
                text = "true" if term.value else "false"
            elif term.prim in _CONNECTIVES:
                text = f"({_CONNECTIVES[term.prim]} {' '.join(map(self.encode_boolean, term.args))})"
            else:
                text = self.encode_atom(term) if term.args else self.declare_symbol("Bool")
            self._boolean_values[term] = self.define_symbol("Bool", text)
        return self._boolean_values[term]

    def encode_atom(self, term: Term) -> str:
        if term.prim not in (P.EQ, P.ULT, P.SLT):
            return self.declare_symbol("Bool")
        is_signed = self.prefer_signed if term.prim is P.EQ else term.prim is P.SLT
        a, b = (self.encode_integer(arg, is_signed) for arg in term.args)
        return f"({'=' if term.prim is P.EQ else '<'} {a} {b})"

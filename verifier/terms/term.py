"""Immutable, interned terms, and their constructors.

Structurally equal terms are identical. Every constructor folds constants and applies a few identities that
hold at every valid width. A one-bit term is only ever a variable, a constant, NOT, AND, OR,
XOR, ITE, an application, a predicate on wider operands, or a TRUNC of a wider operand.
"""

import gc
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn
from zlib import crc32

from verifier.terms import primitives as P
from verifier.terms.primitives import Prim
from verifier.terms.widths import Width, WidthVar, get_min_width

#: The name suffix of an input's poison flag variable. Sampling sets such variables with low probability.
POISON_SUFFIX = " is poison"


class Term:
    """`value` is a constant's integer: unsigned at a concrete width, modulo 2^w at a symbolic one.

    `structural_hash` depends only on the structure, so it orders commutative operands identically in every process.
    """

    __slots__ = ("__weakref__", "args", "name", "prim", "structural_hash", "value", "width")
    prim: Prim
    width: Width
    args: tuple[Term, ...]
    value: int
    name: str
    structural_hash: int

    def __bool__(self) -> NoReturn:
        raise TypeError("a term has no truth value in Python: use ite, or compare it with `is`")

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern_term, (self.prim, self.width, self.args, self.value, self.name)

    def __repr__(self) -> str:
        if self.prim is P.VAR:
            return self.name
        if self.prim is P.CONST:
            return str(self.value)
        suffix = f":{self.width}" if self.prim in P.CASTS or not self.args else ""
        return f"{self.name or self.prim.name.lower()}{suffix}({', '.join(map(repr, self.args))})"

    def coerce_operand(self, other: Term | int) -> Term:
        """Return `other` as a term, converting an integer to a constant of `self.width`."""
        return other if isinstance(other, Term) else const(other, self.width)

    def __invert__(self) -> Term:
        return not_(self)

    def __neg__(self) -> Term:
        return sub(const(0, self.width), self)

    def __and__(self, other: Term | int) -> Term:
        return and_(self, self.coerce_operand(other))

    def __or__(self, other: Term | int) -> Term:
        return or_(self, self.coerce_operand(other))

    def __xor__(self, other: Term | int) -> Term:
        return xor(self, self.coerce_operand(other))

    def __add__(self, other: Term | int) -> Term:
        return add(self, self.coerce_operand(other))

    def __sub__(self, other: Term | int) -> Term:
        return sub(self, self.coerce_operand(other))

    def __mul__(self, other: Term | int) -> Term:
        return mul(self, self.coerce_operand(other))


_intern_table: dict[tuple[Any, ...], Term] = {}
_MIN_COLLECTION_THRESHOLD = 200_000
_collection_threshold = _MIN_COLLECTION_THRESHOLD


def collect_unused_terms(*, force: bool = False) -> None:
    """Free the terms that only the intern table references. Every other term remains canonical.

    Unless `force` is set, do nothing until the table has doubled, so the amortised cost is constant. The table is
    incomplete during the call: no other thread or signal handler may build terms or interrupt it.
    """
    global _collection_threshold
    if not force and len(_intern_table) < _collection_threshold:
        return
    references = list(map(weakref.ref, _intern_table.values()))
    _intern_table.clear()
    gc.collect()
    for reference in references:
        if (term := reference()) is not None:
            _intern_table[term.prim, term.width, term.args, term.value, term.name] = term
    _collection_threshold = max(_MIN_COLLECTION_THRESHOLD, 2 * len(_intern_table))


def _intern_term(prim: Prim, width: Width, args: tuple[Term, ...], value: int = 0, name: str = "") -> Term:
    key = (prim, width, args, value, name)
    term = _intern_table.get(key)
    if term is None:
        term = Term()
        term.prim, term.width, term.args, term.value, term.name = key
        width_hash = width if isinstance(width, int) else crc32(width.name.encode())
        if args and not name:
            term.structural_hash = hash((prim, width_hash, *[arg.structural_hash for arg in args]))
        else:
            term.structural_hash = hash(
                (prim, width_hash, 2 * value, crc32(name.encode()), *[arg.structural_hash for arg in args])
            )
        term = _intern_table.setdefault(key, term)
    return term


def var(name: str, width: Width) -> Term:
    return _intern_term(P.VAR, width, (), 0, name)


def const(value: int, width: Width) -> Term:
    key = (P.CONST, width, (), value & (1 << width) - 1 if isinstance(width, int) else value, "")
    term = _intern_table.get(key)
    return _intern_term(*key) if term is None else term


def create_application(name: str, width: Width, arguments: tuple[Term, ...]) -> Term:
    """Return the function `name` applied to `arguments`. Unlike `sorts.UninterpretedFunction`, do not check
    sorts.
    """
    if interpretation := P.INTERPRETATIONS.get(name):
        if all(argument.prim is P.CONST for argument in arguments):
            return const(interpretation.evaluate(*[argument.value for argument in arguments]), width)
        if interpretation.is_commutative:
            arguments = _order_operands(*arguments)
    return _intern_term(P.APPLY, width, arguments, 0, name)


def apply_to_constants(application: Term, values: Iterable[int]) -> Term:
    """Return the function of `application` applied to `values`. A model maps such terms to their results."""
    arguments = [const(value, arg.width) for arg, value in zip(application.args, values, strict=True)]
    return create_application(application.name, application.width, tuple(arguments))


FALSE = const(0, 1)
TRUE = const(1, 1)


def build_width_term(width: Width) -> Term:
    """Return the value `width` as a term of that width. It always fits as an unsigned integer."""
    return const(width, width) if isinstance(width, int) else _intern_term(P.WIDTH, width, ())


def signbit(width: Width) -> Term:
    return const(1 << width - 1, width) if isinstance(width, int) else _intern_term(P.SIGNBIT, width, ())


def is_const(term: Term, value: int) -> bool:
    if term.prim is not P.CONST:
        return False
    return term.value == (value & (1 << term.width) - 1 if isinstance(term.width, int) else value)


def get_unsigned_value(term: Term) -> int | None:
    """Return the unsigned value of `term`, if it is a constant with the same value at every valid width."""
    if term.prim is P.CONST and term.value >= 0 and term.value >> get_min_width(term.width) == 0:
        return term.value
    return None


def get_signed_value(term: Term) -> int | None:
    """Return the signed value of `term`, if it is a constant with the same value at every valid width."""
    if term.prim is not P.CONST:
        return None
    sign_mask = 1 << get_min_width(term.width) - 1
    if isinstance(term.width, int):
        return (term.value ^ sign_mask) - sign_mask
    return term.value if -sign_mask <= term.value < sign_mask else None


def _fold_or_intern_term(prim: Prim, width: Width, *args: Term) -> Term:
    """Return `prim` applied to `args`, folded if the operands are constants of a concrete width."""
    first_operand = args[0]
    if len(args) == 2 and first_operand.width != args[1].width:
        raise TypeError(
            f"{prim.name} has mismatched operand widths {first_operand.width} and {args[1].width}"
        )
    if first_operand.prim is P.CONST and args[-1].prim is P.CONST:
        operand_width = first_operand.width
        if isinstance(operand_width, int) and isinstance(width, int):
            values = [arg.value for arg in args]
            return const(
                P.get_constant_folder(prim)(operand_width, 1 << operand_width - 1, (1 << width) - 1, *values),
                width,
            )
    return _intern_term(prim, width, args)


def _order_operands(a: Term, b: Term) -> tuple[Term, Term]:
    """Return the commutative operands `a` and `b` in canonical order, with a constant last."""
    if a.width != b.width:
        raise TypeError(f"mismatched operand widths {a.width} and {b.width}")
    if b.prim is P.CONST:
        return a, b
    return (b, a) if a.prim is P.CONST or a.structural_hash > b.structural_hash else (a, b)


def _is_complement(a: Term, b: Term) -> bool:
    return (a.prim is P.NOT and a.args[0] is b) or (b.prim is P.NOT and b.args[0] is a)


def not_(a: Term) -> Term:
    if a.prim is P.CONST:
        return const(~a.value, a.width)
    return a.args[0] if a.prim is P.NOT else _intern_term(P.NOT, a.width, (a,))


def and_(a: Term, b: Term) -> Term:
    if a is TRUE and b.width == 1:  # Most path conditions are TRUE.
        return b
    a, b = _order_operands(a, b)
    if b.prim is P.CONST:
        if a.prim is P.CONST:
            return const(a.value & b.value, a.width)
        if b.value == 0:
            return b
        if is_const(b, -1):
            return a
    if _is_complement(a, b):
        return const(0, a.width)
    return a if a is b else _intern_term(P.AND, a.width, (a, b))


def or_(a: Term, b: Term) -> Term:
    if a is FALSE and b.width == 1:  # Each disjunction starts with FALSE.
        return b
    a, b = _order_operands(a, b)
    if b.prim is P.CONST:
        if a.prim is P.CONST:
            return const(a.value | b.value, a.width)
        if b.value == 0:
            return a
        if is_const(b, -1):
            return b
    if _is_complement(a, b):
        return const(-1, a.width)
    return a if a is b else _intern_term(P.OR, a.width, (a, b))


def xor(a: Term, b: Term) -> Term:
    a, b = _order_operands(a, b)
    if b.prim is P.CONST:
        if a.prim is P.CONST:
            return const(a.value ^ b.value, a.width)
        if b.value == 0:
            return a
        if is_const(b, -1):
            return not_(a)
    if _is_complement(a, b):
        return const(-1, a.width)
    return const(0, a.width) if a is b else _intern_term(P.XOR, a.width, (a, b))


def add(a: Term, b: Term) -> Term:
    if a.width == 1:
        return xor(a, b)
    a, b = _order_operands(a, b)
    if b.prim is P.CONST:
        if a.prim is P.CONST:
            return const(a.value + b.value, a.width)
        if b.value == 0:
            return a
        if a.prim is P.ADD and a.args[1].prim is P.CONST:
            return add(a.args[0], add(a.args[1], b))
    return _intern_term(P.ADD, a.width, (a, b))


def sub(a: Term, b: Term) -> Term:
    if a.width == 1 or a is b:
        return xor(a, b)
    if b.prim is P.CONST:
        return add(a, const(-b.value, b.width))
    return _fold_or_intern_term(P.SUB, a.width, a, b)


def mul(a: Term, b: Term) -> Term:
    if a.width == 1:
        return and_(a, b)
    a, b = _order_operands(a, b)
    if b.prim is P.CONST:
        if a.prim is P.CONST:
            return const(a.value * b.value, a.width)
        if b.value in (0, 1):
            return a if b.value else b
    return _intern_term(P.MUL, a.width, (a, b))


def udiv(a: Term, b: Term) -> Term:
    if a.width == 1:
        return a | ~b
    return a if is_const(b, 1) else _fold_or_intern_term(P.UDIV, a.width, a, b)


def urem(a: Term, b: Term) -> Term:
    return a & ~b if a.width == 1 else _fold_or_intern_term(P.UREM, a.width, a, b)


def sdiv(a: Term, b: Term) -> Term:
    return a | ~b if a.width == 1 else _fold_or_intern_term(P.SDIV, a.width, a, b)


def srem(a: Term, b: Term) -> Term:
    return a & ~b if a.width == 1 else _fold_or_intern_term(P.SREM, a.width, a, b)


def is_sign_bit_index(term: Term) -> bool:
    """Return whether `term` is `term.width - 1`, the index of the sign bit."""
    if term.prim is P.ADD:
        return term.args[0].prim is P.WIDTH and is_const(term.args[1], -1)
    return term.prim is P.CONST and term.value + 1 == term.width


def _build_shift(prim: Prim, a: Term, amount: Term | int) -> Term:
    b = a.coerce_operand(amount)
    if a.width == 1:
        return a if prim is P.ASHR else a & ~b
    if is_const(b, 0) or is_const(a, 0):
        return a
    if prim is P.SHL and a.prim is P.CONST:
        if is_sign_bit_index(b):
            return signbit(a.width) if a.value & 1 else const(0, a.width)
        shift_amount = get_unsigned_value(b)
        if shift_amount is not None and shift_amount <= 256:
            return const(a.value << shift_amount, a.width)
    return _fold_or_intern_term(prim, a.width, a, b)


def shl(a: Term, amount: Term | int) -> Term:
    return _build_shift(P.SHL, a, amount)


def lshr(a: Term, amount: Term | int) -> Term:
    return _build_shift(P.LSHR, a, amount)


def ashr(a: Term, amount: Term | int) -> Term:
    return _build_shift(P.ASHR, a, amount)


def eq(a: Term, other: Term | int) -> Term:
    a, b = _order_operands(a, a.coerce_operand(other))
    if a is b or a.width == 1:
        return TRUE if a is b else ~(a ^ b)
    if b.prim is P.CONST:
        if a.prim is P.CONST and (a.value - b.value) % (1 << get_min_width(a.width)):
            return FALSE
        if a.prim is P.ITE and a.args[1].prim is P.CONST and a.args[2].prim is P.CONST:
            return ite(a.args[0], eq(a.args[1], b), eq(a.args[2], b))
    return _intern_term(P.EQ, 1, (a, b))


def ult(a: Term, other: Term | int) -> Term:
    b = a.coerce_operand(other)
    if a.width == 1:
        return ~a & b
    if a is b or is_const(b, 0) or is_const(a, -1):
        return FALSE
    a_value, b_value = get_unsigned_value(a), get_unsigned_value(b)
    if a_value is not None and b_value is not None:
        return TRUE if a_value < b_value else FALSE
    if b.prim is P.WIDTH and (
        is_sign_bit_index(a) or (a_value is not None and a_value < get_min_width(b.width))
    ):
        return TRUE
    return _fold_or_intern_term(P.ULT, 1, a, b)


def slt(a: Term, other: Term | int) -> Term:
    b = a.coerce_operand(other)
    if a.width == 1:
        return a & ~b
    a_value, b_value = get_signed_value(a), get_signed_value(b)
    if a_value is not None and b_value is not None:
        return TRUE if a_value < b_value else FALSE
    return FALSE if a is b else _fold_or_intern_term(P.SLT, 1, a, b)


def ite(condition: Term, a: Term, b: Term) -> Term:
    if condition.width != 1 or a.width != b.width:
        raise TypeError(f"ite expects operand widths 1, w, w; got {condition.width}, {a.width}, {b.width}")
    if condition.prim is P.CONST or a is b:
        return a if condition.value else b
    if condition.prim is P.NOT:
        condition, a, b = condition.args[0], b, a
    if a.width == 1:
        if a.prim is P.CONST:
            return condition | b if a.value else ~condition & b
        if b.prim is P.CONST:
            return ~condition | a if b.value else condition & a
    return _intern_term(P.ITE, a.width, (condition, a, b))


def zext(a: Term, width: Width) -> Term:
    """Zero-extend `a` to `width`, which must be at least `a.width` in every typing."""
    if a.width == width:
        return a
    if a.width == 1:
        return ite(a, const(1, width), const(0, width))
    if width == 1:
        return trunc(a, 1)
    if (value := get_unsigned_value(a)) is not None:
        return const(value, width)
    return zext(a.args[0], width) if a.prim is P.ZEXT else _intern_term(P.ZEXT, width, (a,))


def sext(a: Term, width: Width) -> Term:
    """Sign-extend `a` to `width`, which must be at least `a.width` in every typing."""
    if a.width == width:
        return a
    if a.width == 1:
        return ite(a, const(-1, width), const(0, width))
    if width == 1:
        return trunc(a, 1)
    if (value := get_signed_value(a)) is not None:
        return const(value, width)
    return sext(a.args[0], width) if a.prim is P.SEXT else _intern_term(P.SEXT, width, (a,))


def trunc(a: Term, width: Width) -> Term:
    """Truncate `a` to `width`, which must be at most `a.width` in every typing."""
    if a.width == width:
        return a
    if a.width == 1:
        return zext(a, width)
    if a.prim is P.CONST:
        return const(a.value, width)
    if a.prim is P.TRUNC or (a.prim in P.CASTS and a.prim is not P.RESIZE and a.args[0].width == width):
        return trunc(a.args[0], width)
    if a.prim is P.ITE and a.args[1].prim is P.CONST and a.args[2].prim is P.CONST:
        return ite(a.args[0], trunc(a.args[1], width), trunc(a.args[2], width))
    return _intern_term(P.TRUNC, width, (a,))


def zext_or_trunc(a: Term, width: Width) -> Term:
    """Zero-extend or truncate `a` to `width`, depending on the typing."""
    if a.width == width or (isinstance(a.width, int) and a.width <= get_min_width(width)):
        return zext(a, width)
    if isinstance(width, int) and width <= get_min_width(a.width):
        return trunc(a, width)
    value = get_unsigned_value(a)
    return _intern_term(P.RESIZE, width, (a,)) if value is None else const(value, width)


def umulo(a: Term, b: Term) -> Term:
    a, b = _order_operands(a, b)
    return (
        FALSE if a.width == 1 or is_const(b, 0) or is_const(b, 1) else _fold_or_intern_term(P.UMULO, 1, a, b)
    )


def smulo(a: Term, b: Term) -> Term:
    return a & b if a.width == 1 else _fold_or_intern_term(P.SMULO, 1, *_order_operands(a, b))


def umulh(a: Term, b: Term) -> Term:
    return FALSE if a.width == 1 else _fold_or_intern_term(P.UMULH, a.width, *_order_operands(a, b))


def smulh(a: Term, b: Term) -> Term:
    return FALSE if a.width == 1 else _fold_or_intern_term(P.SMULH, a.width, *_order_operands(a, b))


def ctpop(a: Term) -> Term:
    return a if a.width == 1 else _fold_or_intern_term(P.CTPOP, a.width, a)


def ctlz(a: Term) -> Term:
    return ~a if a.width == 1 else _fold_or_intern_term(P.CTLZ, a.width, a)


def cttz(a: Term) -> Term:
    return ~a if a.width == 1 else _fold_or_intern_term(P.CTTZ, a.width, a)


def bitreverse(a: Term) -> Term:
    return a if a.width == 1 else _fold_or_intern_term(P.REVERSE, a.width, a)


def bswap(a: Term) -> Term:
    """Reverse the bytes of `a`. `a.width` must be a multiple of 8."""
    return _fold_or_intern_term(P.BSWAP, a.width, a)


def inverse(a: Term) -> Term:
    return a if a.width == 1 else _fold_or_intern_term(P.INVERSE, a.width, a)


def gcd(a: Term, b: Term) -> Term:
    return a | b if a.width == 1 else _fold_or_intern_term(P.GCD, a.width, *_order_operands(a, b))


def sqrt(a: Term) -> Term:
    return a if a.width == 1 else _fold_or_intern_term(P.SQRT, a.width, a)


def clmul(a: Term, b: Term) -> Term:
    a, b = _order_operands(a, b)
    if a.width == 1 or is_const(b, 0) or is_const(b, 1):
        return a * b
    return _fold_or_intern_term(P.CLMUL, a.width, a, b)


_CONSTRUCTORS: frozendict[Prim, Callable[..., Term]] = frozendict({
    P.NOT: not_, P.AND: and_, P.OR: or_, P.XOR: xor, P.ADD: add, P.SUB: sub, P.MUL: mul,
    P.UDIV: udiv, P.UREM: urem, P.SDIV: sdiv, P.SREM: srem, P.SHL: shl, P.LSHR: lshr, P.ASHR: ashr,
    P.EQ: eq, P.ULT: ult, P.SLT: slt, P.ITE: ite,
    P.ZEXT: zext, P.SEXT: sext, P.TRUNC: trunc, P.RESIZE: zext_or_trunc,
    P.UMULO: umulo, P.SMULO: smulo, P.UMULH: umulh, P.SMULH: smulh,
    P.CTPOP: ctpop, P.CTLZ: ctlz, P.CTTZ: cttz, P.REVERSE: bitreverse, P.BSWAP: bswap,
    P.INVERSE: inverse, P.GCD: gcd, P.SQRT: sqrt, P.CLMUL: clmul,
})  # fmt: skip


def build_term(prim: Prim, width: Width, *args: Term) -> Term:
    """Return `prim` applied to `args`. Only casts use `width`."""
    return _CONSTRUCTORS[prim](args[0], width) if prim in P.CASTS else _CONSTRUCTORS[prim](*args)


def list_subterms(roots: Iterable[Term]) -> list[Term]:
    """Return the distinct subterms of `roots`, each after its operands."""
    visited: dict[Term, None] = {}
    stack = list(roots)[::-1]
    while stack:
        term = stack[-1]
        for arg in term.args:
            if arg not in visited:
                stack.append(arg)
                break
        else:
            visited[stack.pop()] = None
    return list(visited)


def collect_variables(roots: Iterable[Term]) -> list[Term]:
    return [term for term in list_subterms(roots) if term.prim is P.VAR]


def substitute_terms(roots: Iterable[Term], replacements: Mapping[Term, Term]) -> list[Term]:
    """Return `roots` with all `replacements` of subterms applied simultaneously."""
    roots = list(roots)
    rebuilt = dict(replacements)
    for term in list_subterms(roots):
        if term not in rebuilt:
            args = tuple([rebuilt[arg] for arg in term.args])
            if args == term.args:
                rebuilt[term] = term
            elif term.name:
                rebuilt[term] = create_application(term.name, term.width, args)
            else:
                rebuilt[term] = build_term(term.prim, term.width, *args)
    return [rebuilt[root] for root in roots]


def instantiate_widths(roots: Iterable[Term], typing: Mapping[WidthVar, Width]) -> list[Term]:
    """Return `roots` with each width variable in `typing` replaced by its width."""
    roots = list(roots)
    rebuilt: dict[Term, Term] = {}
    for term in list_subterms(roots):
        width = typing.get(term.width, term.width) if isinstance(term.width, WidthVar) else term.width
        if term.prim is P.APPLY:
            rebuilt[term] = create_application(term.name, width, tuple([rebuilt[arg] for arg in term.args]))
        elif term.args:
            rebuilt[term] = build_term(term.prim, width, *[rebuilt[arg] for arg in term.args])
        elif term.prim is P.VAR:
            rebuilt[term] = var(term.name, width)
        elif term.prim is P.CONST:
            rebuilt[term] = const(term.value, width)
        else:
            rebuilt[term] = build_width_term(width) if term.prim is P.WIDTH else signbit(width)
    return [rebuilt[root] for root in roots]

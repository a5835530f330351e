"""Encodes formulas of concrete widths as SMT-LIB bit-vector queries.

Sound because each primitive is the SMT-LIB operator of the same definition, or is expanded bit
by bit. One-bit terms are Booleans.
"""

from collections.abc import Sequence

from verifier.smt.outcome import Model
from verifier.smt.solver import Query, SolverResponse
from verifier.terms import primitives as P
from verifier.terms.term import Term, collect_variables, list_subterms, var
from verifier.terms.widths import WidthVar, resolve_width
lazy from verifier.terms.circuits import expand_algebraic_primitives

#: A tactic with low start-up cost, which dominates for most queries.
LIGHT_TACTIC = "(then simplify bit-blast sat)"
#: The light tactic with word-level elimination of variables, of which the queries for IR functions have many.
#: `qffd` also bit-blasts, and avoids the 3 ms in which the `sat` tactic rebuilds Z3's table of terms.
FUNCTION_TACTIC = "(then simplify solve-eqs elim-uncnstr max-bv-sharing qffd)"
#: Z3's SMT core, which finds the models of formulas with many equalities faster than the SAT solver does.
EQUALITY_TACTIC = "(then simplify solve-eqs elim-uncnstr max-bv-sharing smt)"
#: Z3's full bit-vector preprocessing, which costs milliseconds but is faster on hard queries.
HEAVY_TACTIC = "qfbv"

_BIT_BY_BIT_PRIMITIVES = frozenset({P.CTPOP, P.CTLZ, P.CTTZ, P.REVERSE})
_SECONDS_PER_SQUARED_WIDTH = 4e-7
#: Measured on the circuits of `verifier.terms.circuits`, whose depth is proportional to the width.
_SECONDS_PER_CUBED_WIDTH = frozendict({P.GCD: 1e-6, P.SQRT: 3e-8})
_BOOLEAN_OPERATORS = frozendict(
    {
        P.NOT: "not",
        P.AND: "and",
        P.OR: "or",
        P.XOR: "xor",
        P.ITE: "ite",
        P.EQ: "=",
        P.ULT: "bvult",
        P.SLT: "bvslt",
    }
)
_BIT_VECTOR_OPERATORS = frozendict(
    {
        P.ITE: "ite",
        **{
            prim: f"bv{prim.name.lower()}"
            for prim in (P.NOT, P.ADD, P.SUB, P.MUL, *P.BITWISE, *P.DIVISIONS, *P.SHIFTS)
        },
    }
)


def get_concrete_width(term: Term) -> int:
    assert isinstance(term.width, int)
    return term.width


def estimate_blocking_time(formula: Term) -> float:
    """Return the seconds for which Z3 may ignore an interrupt, while it expands the circuits of `formula`."""
    terms = list_subterms([formula])
    return _SECONDS_PER_SQUARED_WIDTH * sum(
        get_concrete_width(term) ** 2 for term in terms if term.prim in _BIT_BY_BIT_PRIMITIVES
    ) + sum(
        _SECONDS_PER_CUBED_WIDTH[term.prim] * get_concrete_width(term) ** 3
        for term in terms
        if term.prim in _SECONDS_PER_CUBED_WIDTH
    )


def encode_query(
    formula: Term, tactic: str = LIGHT_TACTIC, universals: Sequence[Term] = ()
) -> tuple[Query, dict[str, Term]]:
    """Return the query that `formula` holds for all `universals`, and its free variables by SMT-LIB name."""
    names: dict[Term, str] = {}
    free_variables: dict[str, Term] = {}
    bound_declarations, let_bindings = [], []
    for term in list_subterms([formula]):
        if term.prim is P.CONST:
            names[term] = (
                f"(_ bv{term.value} {term.width})" if term.width != 1 else ("false", "true")[term.value]
            )
            continue
        if term.prim in P.ALGEBRAIC:
            return encode_query(expand_algebraic_primitives(formula), tactic, universals)
        name = names[term] = f"t{len(names)}"
        if term.prim is not P.VAR:
            let_bindings.append(
                f"(let (({name} {_format_expression(term, [names[arg] for arg in term.args])}))\n"
            )
        elif term in universals:
            bound_declarations.append(f"({name} {_format_sort(term)})")
        else:
            free_variables[name] = term
    body = "".join(let_bindings) + names[formula] + ")" * len(let_bindings)
    if bound_declarations:
        body = f"(forall ({' '.join(bound_declarations)}) {body})"
    declarations = "".join(
        f"(declare-const {name} {_format_sort(term)})\n" for name, term in free_variables.items()
    )
    return Query(
        "BV" if bound_declarations else "QF_BV", f"{declarations}(assert\n{body})", tactic
    ), free_variables


def decode_model(
    response: SolverResponse, names: dict[str, Term], formula: Term, typing: dict[WidthVar, int]
) -> Model:
    """Convert `response` to a model of `formula`, whose instance at `typing` was encoded with `names`."""
    values = {names[name]: value for name, value in response.values.items()}
    return Model(
        typing,
        {
            variable: values.get(var(variable.name, resolve_width(variable.width, typing)), 0)
            for variable in collect_variables([formula])
        },
    )


def _format_sort(term: Term) -> str:
    return "Bool" if term.width == 1 else f"(_ BitVec {term.width})"


def _format_extract(name: str, offset: int, width: int = 1) -> str:
    return f"((_ extract {offset + width - 1} {offset}) {name})"


def _format_expression(term: Term, args: list[str]) -> str:
    prim, width, a = term.prim, get_concrete_width(term), args[0]
    if operator := (_BOOLEAN_OPERATORS if width == 1 else _BIT_VECTOR_OPERATORS).get(prim):
        return f"({operator} {' '.join(args)})"
    if prim is P.APPLY:
        raise TypeError(f"the uninterpreted function {term.name} must be eliminated before encoding")
    operand_width = get_concrete_width(term.args[0])
    extend = "sign_extend" if prim in (P.SEXT, P.SMULO, P.SMULH) else "zero_extend"
    if prim in P.CASTS:
        if width > operand_width:
            return f"((_ {extend} {width - operand_width}) {a})"
        return _format_extract(a, 0, width) if width > 1 else f"(= {_format_extract(a, 0)} #b1)"
    if len(args) == 2:
        product = f"(bvmul ((_ {extend} {operand_width}) {a}) ((_ {extend} {operand_width}) {args[1]}))"
        if prim in (P.UMULH, P.SMULH):
            return _format_extract(product, operand_width, operand_width)
        return f"(distinct {product} ((_ {extend} {operand_width}) (bvmul {a} {args[1]})))"
    if prim in (P.REVERSE, P.BSWAP):
        chunk_width = 1 if prim is P.REVERSE else 8
        parts = [_format_extract(a, offset, chunk_width) for offset in range(0, width, chunk_width)]
        return f"(concat {' '.join(parts)})" if len(parts) > 1 else a
    count_width = width.bit_length()
    if prim is P.CTPOP:
        addends = [f"((_ zero_extend {count_width - 1}) {_format_extract(a, i)})" for i in range(width)]
        count = f"(bvadd {' '.join(addends)})"
    else:
        bit_indices = range(width) if prim is P.CTTZ else range(width - 1, -1, -1)
        ite_chain = "".join(
            f"(ite (= {_format_extract(a, i)} #b1) (_ bv{n} {count_width}) "
            for n, i in enumerate(bit_indices)
        )
        count = f"{ite_chain}(_ bv{width} {count_width}){')' * width}"
    return f"((_ zero_extend {width - count_width}) {count})"

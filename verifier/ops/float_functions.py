"""The operators, functions and predicates of rules on floating-point values."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from verifier.ops import float_bits as bits
from verifier.ops.float_choices import drop_choices
from verifier.ops.float_ops import Formats, specialize_op
from verifier.ops.functions import FUNCTIONS, BuiltinFunction, FunctionKind, PartialResult
from verifier.ops.op import InstructionContext, StateValue, parse_signature
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term

#: The operation that each function computes. A `u` comparison is also true if an operand is a NaN.
FLOAT_OPERATIONS = frozendict({
    "+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "%": "frem", "neg": "fneg", "abs": "fabs", "sqrt": "sqrt",
    "==": "fcmp oeq", "!=": "fcmp une", "<": "fcmp olt", "<=": "fcmp ole", ">": "fcmp ogt", ">=": "fcmp oge",
    "u<": "fcmp ult", "u<=": "fcmp ule", "u>": "fcmp ugt", "u>=": "fcmp uge",
})  # fmt: skip
_BITWISE_OPERATIONS = ("fneg", "fabs", "copysign", "bitcast")


def _has_exact_inverse(format: FloatFormat, a: Term) -> Term:
    """Whether `a` is a power of two, and both it and its reciprocal are normal."""
    magnitude = bits.get_magnitude(a)
    is_power_of_two = t.eq(magnitude & format.min_normal - 1, 0) & ~bits.is_zero(a)
    return is_power_of_two & t.ult(magnitude, format.infinity - format.min_normal)


def _make_class_test(names: str, is_member: bool = True) -> Callable[[FloatFormat, Term], Term]:
    mask = sum(bits.CLASS_MASKS[name] for name in names.split())
    return lambda format, a: bits.is_in_classes(format, a, mask if is_member else ~mask)


_PREDICATES: frozendict[str, Callable[..., Term]] = frozendict(
    {
        "isNaN": bits.is_nan,
        "isInf isInfinity": bits.is_infinite,
        "isFinite": bits.is_finite,
        "isZero": lambda format, a: bits.is_zero(a),
        "isPosZero": lambda format, a: t.eq(a, 0),
        "isNegZero": lambda format, a: t.eq(a, format.sign_mask),
        "isNegative": lambda format, a: bits.get_sign(a),
        "isNormal": _make_class_test("norm"),
        "isDenormal": bits.is_subnormal,
        "isFiniteNonZero": _make_class_test("norm sub"),
        "hasExactInverse": _has_exact_inverse,
        "isKnownNeverNaN": lambda format, a: ~bits.is_nan(format, a),
        "isKnownNeverInfinity": lambda format, a: ~bits.is_infinite(format, a),
        "CannotBeNegativeZero cannotBeNegativeZero": lambda format, a: ~t.eq(a, format.sign_mask),
        "CannotBeOrderedLessThanZero cannotBeOrderedLessThanZero": _make_class_test("ninf nnorm nsub", False),
        "SignBitMustBeZero": lambda format, a: ~bits.get_sign(a),
    }
)


def _declare_functions(
    names: str, signature_text: str, kind: FunctionKind, semantics: Callable[..., Term] | None = None
) -> dict[str, BuiltinFunction]:
    parameters, (result,) = parse_signature(signature_text)
    return {name: BuiltinFunction(name, parameters, result, kind, semantics) for name in names.split()}


def _declare_all_functions() -> frozendict[str, BuiltinFunction]:
    functions = {
        **_declare_functions("fabs", "F -> F", FunctionKind.EXACT),
        **_declare_functions("copysign", "F F -> F", FunctionKind.EXACT),
        **_declare_functions("fpext fptrunc", "F -> G", FunctionKind.CAST),
        **_declare_functions("sitofp uitofp", "T -> F", FunctionKind.CAST),
        **_declare_functions("fptosi fptoui", "F -> T", FunctionKind.CAST),
        **_declare_functions("bitcast", "T -> U", FunctionKind.CAST),
        **_declare_functions(
            "fpMantissaWidth",
            "F -> U",
            FunctionKind.COUNT,
            lambda format, a: t.const(format.fraction_width + 1, format.width),
        ),
        **_declare_functions(
            "fpIdentical", "F F -> truth", FunctionKind.PREDICATE, lambda _, a, b: t.eq(a, b)
        ),
    }
    for names, semantics in _PREDICATES.items():
        canonical = _declare_functions(names, "F -> truth", FunctionKind.PREDICATE, semantics)[
            names.split()[0]
        ]
        functions |= dict.fromkeys(names.split(), canonical)
    return frozendict(functions)


#: The functions that exist only for floats. Until `specialize_function`, their `semantics` take a format first.
FLOAT_FUNCTIONS = _declare_all_functions()


def accepts_floats(function: BuiltinFunction) -> bool:
    return (
        function.name in FLOAT_OPERATIONS
        or function.name in FLOAT_FUNCTIONS
        or function.kind is FunctionKind.CONTEXT_QUERY
        or function.name in ("width", "?:")
    )


@cache
def specialize_function(
    function: BuiltinFunction, argument_formats: Formats, result_format: FloatFormat | None, result_width: int
) -> BuiltinFunction:
    """Return `function` on floats. Arithmetic returns the positive quiet NaN for every NaN result."""
    if function.kind is FunctionKind.CONTEXT_QUERY or function is FUNCTIONS["width"]:
        return function
    if function.name == "?:":
        return function
    if function.name in FLOAT_FUNCTIONS and (semantics := FLOAT_FUNCTIONS[function.name].semantics):
        return replace(function, semantics=partial(semantics, argument_formats[0]))
    op = specialize_op(FLOAT_OPERATIONS.get(function.name, function.name), argument_formats, result_format, 0)
    context = InstructionContext(0, (result_width,), lambda width: t.const(0, width))

    def build_result(*arguments: Term) -> PartialResult:
        operands = [StateValue(argument) for argument in arguments[: len(argument_formats)]]
        ((value, poison),) = op.apply_semantics(context, operands).values
        if result_format and op.name not in _BITWISE_OPERATIONS:
            value = drop_choices(result_format, value, ("nan",))
            value = t.ite(bits.is_nan(result_format, value), value.coerce_operand(result_format.nan), value)
        return PartialResult(value, ~poison)

    return replace(function, semantics=build_result)

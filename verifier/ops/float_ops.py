"""The floating-point operations of rules: `Op`s that apply `verifier.ops.floating` at given formats and flags."""

from dataclasses import replace
from functools import cache

from verifier.ops.floating import FLOAT_OPS, FloatContext
from verifier.ops.integer import OPS
from verifier.ops.op import Effect, FastMathFlag, Flag, InstructionContext, Op, StateValue, parse_signature
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat

type Formats = tuple[FloatFormat | None, ...]

_CLASS_COUNT = 10
_SWAPPED_RELATIONS = frozendict(gt="lt", ge="le", lt="gt", le="ge")
_INSTRUCTIONS = "fneg fadd fsub fmul fdiv frem fcmp fpext fptrunc sitofp uitofp fptosi fptoui bitcast select"
_COMMUTATIVE_NAMES = "fadd fmul fma fmuladd minnum maxnum minimum maximum minimumnum maximumnum"
#: LLVM IR has no fast-math flags on these.
FLAGLESS_NAMES = ("sitofp", "uitofp", "fptosi", "fptoui", "fptosi.sat", "fptoui.sat", "bitcast", "is.fpclass")

#: `F` and `G` are floating-point types. Exactly one side of a `bitcast` is one.
_SIGNATURES = frozendict(
    {
        "fneg fabs sqrt canonicalize floor ceil ftrunc rint nearbyint round roundeven": "F -> F",
        "fadd fsub fmul fdiv frem copysign minnum maxnum minimum maximum minimumnum maximumnum": "F F -> F",
        "fma fmuladd": "F F F -> F",
        "fpext fptrunc": "F -> G",
        "sitofp uitofp": "T -> F",
        "fptosi fptoui fptosi.sat fptoui.sat": "F -> T",
        "is.fpclass": "F 32 -> 1",
        "bitcast": "T -> U",
        "select": "1 F F -> F",
    }
)


def _reject_generic_op(*arguments: object) -> None:
    raise TypeError("a floating-point operation has no semantics until `specialize_op` sets its formats")


def _declare_op(name: str, signature_text: str) -> Op:
    opcode, _, predicate = name.partition(" ")
    commuted_name = name if name in _COMMUTATIVE_NAMES.split() else None
    if predicate:
        commuted_name = f"fcmp {predicate[0]}{_SWAPPED_RELATIONS.get(predicate[1:], predicate[1:])}"
    return Op(
        name,
        *parse_signature(signature_text),
        _reject_generic_op,
        int(Flag.NNEG) if name == "uitofp" else 0,
        propagates_poison=False,
        commuted_name=commuted_name,
        llvm_name=name if opcode in _INSTRUCTIONS.split() else f"llvm.{_get_semantics_name(name)}",
        is_float=True,
    )


def _get_semantics_name(name: str) -> str:
    return "trunc" if name == "ftrunc" else name


#: The operations before type inference, by name.
GENERIC_OPS = frozendict(
    {name: _declare_op(name, signature) for names, signature in _SIGNATURES.items() for name in names.split()}
    | {name: _declare_op(name, "F F -> 1") for name in FLOAT_OPS if name.startswith("fcmp ")}
)


def is_rounded(op: Op) -> bool:
    """Whether the result of the floating-point `op` may be inexact."""
    return op.name in FLOAT_OPS and FLOAT_OPS[op.name].is_rounded


def _test_classes(context: FloatContext, a: StateValue, mask: StateValue) -> Effect:
    """`mask` may be symbolic. One with an unknown class is invalid IR, which is modelled as undefined behaviour."""

    def test_mask(value: int) -> StateValue:
        return FLOAT_OPS["is.fpclass"].apply_semantics(context, [a, StateValue(t.const(value, 32))])

    is_invalid = ~t.ult(mask.bits, 1 << _CLASS_COUNT)
    if mask.bits.prim is P.CONST:
        return Effect((test_mask(mask.bits.value),), is_invalid)
    is_member = d.build_disjunction(
        d.ne(mask.bits & 1 << index, 0) & test_mask(1 << index).bits for index in range(_CLASS_COUNT)
    )
    return Effect((StateValue(is_member, a.poison),), is_invalid)


@cache
def specialize_op(
    name: str, operand_formats: Formats, result_format: FloatFormat | None, fast_math: int
) -> Op:
    """Return `GENERIC_OPS[name]` with its semantics in the IEEE denormal mode. A format is None for an integer."""
    float_op = FLOAT_OPS["copy" if name in ("select", "bitcast") else _get_semantics_name(name)]

    def build_effect(context: InstructionContext, *operands: StateValue) -> Effect:
        (width,), formats = context.result_widths, operand_formats
        assert isinstance(width, int)
        if name == "bitcast":
            return Effect(operands)
        if name == "select":
            operands, formats = OPS["select"].apply_semantics(context, operands).values, (result_format,)
        if context.flags & Flag.NNEG:
            operands = (StateValue(operands[0].bits, operands[0].poison | d.is_negative(operands[0].bits)),)
        float_context = FloatContext(
            fast_math, formats, result_format, width, context.create_nondeterministic_value
        )
        if name == "is.fpclass":
            return _test_classes(float_context, *operands)
        return Effect((float_op.apply_semantics(float_context, operands),))

    is_arithmetic = any(operand_formats) and not float_op.is_bitwise
    has_choice = bool(fast_math & FastMathFlag.NSZ) or name == "fmuladd"
    has_choice |= is_arithmetic and not fast_math & FastMathFlag.NNAN
    return replace(
        GENERIC_OPS[name], semantics=build_effect, is_nondeterministic=bool(result_format) and has_choice
    )

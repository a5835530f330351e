"""The definition of an operation: a signature, and one pure function that gives its semantics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntFlag, auto
from typing import Any, NamedTuple

from verifier.terms.derived import build_disjunction
from verifier.terms.term import FALSE, Term
from verifier.terms.widths import Width, WidthRelation


class Flag(IntFlag):
    """Each flag only adds poison, so dropping one is always a refinement."""

    NONE = 0
    NUW = auto()
    NSW = auto()
    EXACT = auto()
    DISJOINT = auto()
    NNEG = auto()
    SAMESIGN = auto()
    ZERO_POISON = auto()  # the second argument of llvm.ctlz and llvm.cttz
    INT_MIN_POISON = auto()  # the second argument of llvm.abs


FLAGS_BY_NAME: dict[str, Flag] = {name.lower(): flag for name, flag in Flag.__members__.items() if flag}


def get_flag_names(flags: int) -> list[str]:
    return [name for name, flag in FLAGS_BY_NAME.items() if flags & flag.value]


class FastMathFlag(IntFlag):
    """In the order in which LLVM prints them."""

    NONE = 0
    REASSOC = 1
    NNAN = 2
    NINF = 4
    NSZ = 8
    ARCP = 16
    CONTRACT = 32
    AFN = 64
    FAST = 127


POISON_FLAGS = int(FastMathFlag.NNAN | FastMathFlag.NINF)
#: They allow rewrites, and do not define a set of results.
REWRITE_FLAGS = int(FastMathFlag.REASSOC | FastMathFlag.ARCP | FastMathFlag.CONTRACT | FastMathFlag.AFN)


FAST_MATH_FLAGS_BY_NAME = frozendict(
    {name.lower(): flag.value for name, flag in FastMathFlag.__members__.items() if flag}
)
FCMP_PREDICATES = (
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
)  # fmt: skip
#: The signature types that are floating-point.
FLOAT_SLOTS = ("F", "G")


def get_fast_math_names(flags: int) -> list[str]:
    return [str(flag.name).lower() for flag in FastMathFlag(flags)]


class StateValue(NamedTuple):
    """An IR value. Where `poison` is true, `bits` is irrelevant."""

    bits: Term
    poison: Term = FALSE


class Effect(NamedTuple):
    """The result `values` of one instruction, and the condition `ub` for its undefined behaviour."""

    values: tuple[StateValue, ...]
    ub: Term = FALSE


def _reject_nondeterministic_value(width: Width) -> Term:
    raise TypeError(f"the instruction context cannot create a nondeterministic value of width {width}")


class InstructionContext(NamedTuple):
    """The `flags` and `result_widths` of one instruction.

    `create_nondeterministic_value(width)` returns a fresh unconstrained variable.
    """

    flags: int
    result_widths: tuple[Width, ...]
    create_nondeterministic_value: Callable[[Width], Term] = _reject_nondeterministic_value

    def build_flag_poison(self, **conditions: Callable[[], Term]) -> Term:
        """Return the poison condition that `flags` adds. `conditions` is keyed by flag name."""
        if not self.flags:
            return FALSE
        return build_disjunction(
            build_condition()
            for name, build_condition in conditions.items()
            if self.flags & FLAGS_BY_NAME[name].value
        )


class StrictResult(NamedTuple):
    """The `results` of a strict operation. All are poison if `poison` is true or an operand is poison."""

    results: tuple[Term, ...]
    poison: Term = FALSE


#: A type in a signature: a fixed width, or the name of a type parameter such as `T`.
type SignatureType = int | str


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """An operation.

    If `propagates_poison` is set, the operation is strict: a poison operand makes every result poison, and
    `semantics(context, *operands)` takes terms and returns a term or a `StrictResult`. Otherwise it takes
    `StateValue`s and returns an `Effect`.

    `commuted_name` names the equivalent operation with the first two operands swapped. `llvm_name` is the
    equivalent instruction or `llvm.*` intrinsic, if LLVM IR has one. An operation that calls
    `InstructionContext.create_nondeterministic_value` must set `is_nondeterministic`. One that `is_float`
    is defined in `verifier.ops.float_ops`.
    """

    name: str
    operand_types: tuple[SignatureType, ...]
    result_types: tuple[SignatureType, ...]
    semantics: Callable[..., Any]
    flags: int = 0
    propagates_poison: bool = True
    commuted_name: str | None = None
    llvm_name: str | None = None
    constraints: tuple[tuple[SignatureType, WidthRelation, SignatureType], ...] = ()
    is_machine_opcode: bool = False
    is_nondeterministic: bool = False
    is_float: bool = False

    def __repr__(self) -> str:
        return self.name

    def apply_semantics(self, context: InstructionContext, operands: Sequence[StateValue]) -> Effect:
        if not self.propagates_poison:
            effect: Effect = self.semantics(context, *operands)
            return effect
        result = self.semantics(context, *[operand.bits for operand in operands])
        results, poison = ((result,), FALSE) if isinstance(result, Term) else result
        for operand in operands:
            if operand.poison is not FALSE:
                poison |= operand.poison
        return Effect(tuple([StateValue(bits, poison) for bits in results]))


def parse_signature(text: str) -> tuple[tuple[SignatureType, ...], tuple[SignatureType, ...]]:
    """Parse a signature such as `T T 1 -> T 1` into operand types and result types."""
    operands, results = (
        tuple(int(token) if token.isdigit() else token for token in side.split()) for side in text.split("->")
    )
    return operands, results

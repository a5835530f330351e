"""Recognizes floating-point instructions and calls. Their semantics is imported only once one executes."""

from verifier.ir.instructions import CallInst, CastInst, FloatOperation, Instruction
from verifier.symexec.environment import CallHandler
from verifier.symexec.state import InstructionHandlers, State
from verifier.symexec.values import SymbolicValue
lazy from verifier.symexec.floats import apply_result_flags, execute_instruction, execute_intrinsic

_INTRINSIC_NAMES = """
    fabs copysign is.fpclass canonicalize sqrt fma fmuladd ldexp minnum maxnum minimum maximum minimumnum maximumnum
    floor ceil trunc rint nearbyint round roundeven lrint llrint lround llround fptosi.sat fptoui.sat
    sin cos tan asin acos atan atan2 sinh cosh tanh pow powi exp exp2 exp10 log log2 log10
    vector.reduce.fadd vector.reduce.fmul vector.reduce.fmin vector.reduce.fmax vector.reduce.fminimum
    vector.reduce.fmaximum
"""


def execute_float_instruction(state: State, instruction: FloatOperation | CastInst) -> SymbolicValue:
    return execute_instruction(state, instruction)


def _execute_float_intrinsic(state: State, call: CallInst) -> SymbolicValue:
    return execute_intrinsic(state, call)


def apply_fast_math_flags(
    state: State, instruction: Instruction, flags: int, value: SymbolicValue
) -> SymbolicValue:
    """The result `value` of a `select`, a `phi` or a call, with its `flags` applied unless its handler did that."""
    is_applied = not flags or (state.float_steps and state.float_steps[-1].instruction is instruction)
    return value if is_applied else apply_result_flags(state, instruction, flags, value)


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict({FloatOperation: execute_float_instruction})
INTRINSIC_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {f"llvm.{name}": _execute_float_intrinsic for name in _INTRINSIC_NAMES.split()}
)

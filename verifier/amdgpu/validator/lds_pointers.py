"""Lets a replay run IR whose LDS layout the code may choose, as long as the IR cannot observe that layout."""

from collections.abc import Sequence

from verifier.amdgpu.abi.lds_layout import LdsVariable
from verifier.ir.instructions import AtomicInst, CallInst, Instruction, StoreInst
from verifier.ir.values import AggregateConstant, ConstantExpression, Value
from verifier.symexec.environment import NotModelledError

#: Variables are this far apart in the interpreter, so that an out-of-bounds access does not reach another one.
_VARIABLE_STRIDE = 0x0135_0000


def _may_expose_constant(value: Value) -> bool:
    if isinstance(value, AggregateConstant):
        return any(map(_may_expose_constant, value.elements))
    return isinstance(value, ConstantExpression) and may_expose_lds_address(value.expression)


def may_expose_lds_address(instruction: Instruction) -> bool:
    """Whether `instruction` uses an LDS pointer other than to access memory or to derive another pointer."""
    operands = instruction.operands
    if any(map(_may_expose_constant, operands)):
        return True
    match instruction:
        case StoreInst():
            operands = operands[:1]
        case AtomicInst():
            operands = operands[1:]
        case CallInst() if instruction.callee_name.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")):
            return False
        case _ if instruction.opcode in ("getelementptr", "load", "phi", "select"):
            return False
    return any("addrspace(3)" in operand.type.text for operand in operands)


def compute_sparse_address(variables: Sequence[LdsVariable], variable: LdsVariable) -> int:
    return _VARIABLE_STRIDE * (variables.index(variable) + 1) + variable.offset


def resolve_sparse_address(variables: Sequence[LdsVariable], address: int, size: int) -> int:
    """Return the offset of `address` in the layout `variables`. Raise unless `size` bytes are within one variable."""
    for variable in variables:
        if 0 <= (offset := address - compute_sparse_address(variables, variable)) <= variable.size - size:
            return variable.offset + offset
    raise NotModelledError("an access outside the LDS variables, whose layout is not fixed,")

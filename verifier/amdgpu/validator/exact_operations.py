"""The operations that do not wrap because an IR value that depends on them is not poison."""

from collections.abc import Iterator

from verifier.ir.instructions import GetElementPtrInst, Operation
from verifier.ir.values import Value
from verifier.ops.op import Flag
from verifier.smt.equivalence.linear_equations import ExactOperation
from verifier.symexec.state import State
from verifier.terms import term as t

#: Their result is poison if any operand is.
_STRICT_OPCODES = frozenset(
    {"add", "sub", "mul", "shl", "or", "and", "sext", "zext", "trunc", "ashr", "lshr", "icmp"}
)


def iterate_exact_operations(state: State, root: Value, visited: set[Value]) -> Iterator[ExactOperation]:
    """Yield what holds if `root` is not poison, apart from what the values in `visited` imply. Adds to `visited`."""
    if root in visited or root not in state.values or len(state.values[root].lanes) != 1:
        return
    visited.add(root)
    if not (
        isinstance(root, GetElementPtrInst)
        or (isinstance(root, Operation) and root.opcode in _STRICT_OPCODES)
    ):
        return
    for operand in root.operands:
        yield from iterate_exact_operations(state, operand, visited)
    if not isinstance(root, Operation) or not root.flags:
        return
    result, opcode = state.values[root].lanes[0].bits, root.opcode
    operands = tuple([state.use_value(operand).lanes[0].bits for operand in root.operands])
    if opcode == "zext" and root.flags & Flag.NNEG:
        yield ExactOperation("sign", True, operands[0], operands)
    if opcode == "or" and root.flags & Flag.DISJOINT:
        yield from [ExactOperation("add", is_signed, result, operands) for is_signed in (False, True)]
    if opcode == "shl" and (amount := root.operands[1].const) is not None and amount < root.width - 1:
        opcode, operands = "mul", (operands[0], t.const(1 << amount, root.width))
    for flag in (Flag.NSW, Flag.NUW):
        if opcode in ("add", "sub", "mul") and root.flags & flag:
            yield ExactOperation(opcode, flag is Flag.NSW, result, operands)

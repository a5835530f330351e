"""The names that LLVM's C++ API has for the operations and flags of rules."""

from verifier.dsl.rule import Instruction
from verifier.export.cpp.bindings import Bindings
from verifier.export.cpp.syntax import Expression, build_call
from verifier.ops.op import FastMathFlag, Flag, Op

_OPCODE_NAMES = """
    Add Sub Mul UDiv SDiv URem SRem Shl LShr AShr And Or Xor ICmp Select Freeze ZExt SExt Trunc
    FNeg FAdd FSub FMul FDiv FRem FCmp FPExt FPTrunc SIToFP UIToFP FPToSI FPToUI BitCast
"""
_OPCODES = frozendict({name.lower(): name for name in _OPCODE_NAMES.split()})
CASTS = ("ZExt", "SExt", "Trunc", "FPExt", "FPTrunc", "SIToFP", "UIToFP", "FPToSI", "FPToUI", "BitCast")
#: The flags that are the second argument of an intrinsic.
ARGUMENT_FLAGS = Flag.ZERO_POISON | Flag.INT_MIN_POISON

#: For each flag: the class to cast an `Instruction` to, if any, the getter and the setter.
FLAG_METHODS = frozendict({
    Flag.NUW: ("", "hasNoUnsignedWrap", "setHasNoUnsignedWrap"),
    Flag.NSW: ("", "hasNoSignedWrap", "setHasNoSignedWrap"),
    Flag.EXACT: ("", "isExact", "setIsExact"),
    Flag.NNEG: ("", "hasNonNeg", "setNonNeg"),
    Flag.DISJOINT: ("PossiblyDisjointInst", "isDisjoint", "setIsDisjoint"),
    Flag.SAMESIGN: ("ICmpInst", "hasSameSign", "setSameSign"),
})  # fmt: skip
#: For each fast-math flag: the getter of `Instruction`, and the setter of `FastMathFlags`.
FAST_MATH_METHODS = frozendict({
    FastMathFlag.REASSOC: ("hasAllowReassoc", "setAllowReassoc"),
    FastMathFlag.NNAN: ("hasNoNaNs", "setNoNaNs"),
    FastMathFlag.NINF: ("hasNoInfs", "setNoInfs"),
    FastMathFlag.NSZ: ("hasNoSignedZeros", "setNoSignedZeros"),
    FastMathFlag.ARCP: ("hasAllowReciprocal", "setAllowReciprocal"),
    FastMathFlag.CONTRACT: ("hasAllowContract", "setAllowContract"),
    FastMathFlag.AFN: ("hasApproxFunc", "setApproxFunc"),
})  # fmt: skip


def get_opcode(op: Op) -> str:
    """The enumerator of `llvm::Instruction` for `op`, which is `Call` for an intrinsic."""
    assert op.llvm_name
    return "Call" if op.llvm_name.startswith("llvm.") else _OPCODES[op.llvm_name.split()[0]]


def format_intrinsic(op: Op) -> str:
    assert op.llvm_name
    return "Intrinsic::" + op.llvm_name.removeprefix("llvm.").replace(".", "_")


def format_predicate(op_name: str) -> str:
    """`ICmpInst::ICMP_ULT` for `icmp ult`."""
    opcode, predicate = op_name.split()
    return f"{_OPCODES[opcode]}Inst::{opcode.upper()}_{predicate.upper()}"


def format_fast_math_flags(flags: int) -> Expression:
    setters = [f"&FastMathFlags::{setter}" for flag, (_, setter) in FAST_MATH_METHODS.items() if flags & flag]
    return build_call("makeFastMathFlags", f"{{{', '.join(setters)}}}")


def count_flags(instruction: Instruction) -> int:
    return instruction.flags.bit_count() + instruction.fast_math.bit_count()


def call_flag_method(
    bindings: Bindings, instruction: Instruction, subclass: str, method: str, *arguments: str
) -> Expression:
    """Calls `method` on the matched `instruction`, which is cast to `subclass` unless that is empty."""
    if not subclass:
        return bindings.call_method(instruction, method, *arguments)
    return build_call(f"cast<{subclass}>({bindings.get_pointer(instruction)})->{method}", *arguments)

"""The SelectionDAG opcode, matcher and flags of each operation."""

from verifier.dsl.rule import Instruction
from verifier.ops.op import Flag


def _parse_table(text: str) -> frozendict[str, str]:
    return frozendict(entry.partition("=")[::2] for entry in text.split())


OPCODES = _parse_table("""
    add=ADD sub=SUB mul=MUL and=AND or=OR xor=XOR clmul=CLMUL udiv=UDIV sdiv=SDIV urem=UREM srem=SREM
    shl=SHL lshr=SRL ashr=SRA fshl=FSHL fshr=FSHR icmp=SETCC ucmp=UCMP scmp=SCMP select=SELECT freeze=FREEZE
    umin=UMIN umax=UMAX smin=SMIN smax=SMAX abs=ABS zext=ZERO_EXTEND sext=SIGN_EXTEND anyext=ANY_EXTEND
    trunc=TRUNCATE uaddo=UADDO saddo=SADDO usubo=USUBO ssubo=SSUBO umulo=UMULO smulo=SMULO
    uadd.sat=UADDSAT usub.sat=USUBSAT sadd.sat=SADDSAT ssub.sat=SSUBSAT ushl.sat=USHLSAT sshl.sat=SSHLSAT
    ctlz=CTLZ cttz=CTTZ ctpop=CTPOP bitreverse=BITREVERSE bswap=BSWAP addcarry=UADDO_CARRY subcarry=USUBO_CARRY
    umulh=MULHU smulh=MULHS abdu=ABDU abds=ABDS join=BUILD_PAIR
""")
#: The operations that have no single node, and that only a target may contain.
EXPANDED_OPERATIONS = ("split", "ZExtOrTrunc")
#: The matchers of SDPatternMatch.h that accept exactly one opcode.
MATCHERS = _parse_table("""
    ADD=m_Add SUB=m_Sub MUL=m_Mul AND=m_And OR=m_Or XOR=m_Xor UDIV=m_UDiv SDIV=m_SDiv UREM=m_URem SREM=m_SRem
    SHL=m_Shl SRL=m_Srl SRA=m_Sra SELECT=m_Select UMIN=m_UMin UMAX=m_UMax SMIN=m_SMin SMAX=m_SMax ABS=m_Abs
    ZERO_EXTEND=m_ZExt SIGN_EXTEND=m_SExt ANY_EXTEND=m_AnyExt TRUNCATE=m_Trunc CTLZ=m_Ctlz CTTZ=m_Cttz
    CTPOP=m_Ctpop BITREVERSE=m_BitReverse BSWAP=m_BSwap
""")
SHIFTS = ("shl", "lshr", "ashr", "ushl.sat", "sshl.sat")
DIVISIONS = ("udiv", "sdiv", "urem", "srem")
_FLAG_NAMES = frozendict({
    Flag.NUW: "NoUnsignedWrap", Flag.NSW: "NoSignedWrap", Flag.EXACT: "Exact", Flag.DISJOINT: "Disjoint",
    Flag.NNEG: "NonNeg", Flag.SAMESIGN: "SameSign",
})  # fmt: skip


def get_operation_name(instruction: Instruction) -> str:
    """The name of the operation without its predicate."""
    return instruction.op.name.split()[0]


def get_opcode_name(instruction: Instruction) -> str:
    return OPCODES[get_operation_name(instruction)] + "_ZERO_UNDEF" * bool(
        instruction.flags & Flag.ZERO_POISON
    )


def format_opcode(instruction: Instruction) -> str:
    return f"ISD::{get_opcode_name(instruction)}"


def format_condition_code(instruction: Instruction) -> str:
    return f"ISD::SET{instruction.op.name.split()[1].removeprefix('s').upper()}"


def format_flags(flags: int) -> list[str]:
    """The `SDNodeFlags` argument for `flags`, or no argument if none of them is a flag of a node."""
    names = [f"SDNodeFlags::{name}" for flag, name in _FLAG_NAMES.items() if flags & flag]
    return [" | ".join(names)] if names else []


def can_have_flags(instruction: Instruction) -> bool:
    return bool(format_flags(instruction.op.flags))


def is_shift_amount(instruction: Instruction, index: int) -> bool:
    return instruction.op.name in SHIFTS and index == 1


def is_boolean_operand(instruction: Instruction, index: int) -> bool:
    """Whether the operand at `index` is a condition or a carry-in, which has the target's boolean contents."""
    return instruction.op.operand_types[index] == 1


def is_boolean_result(instruction: Instruction, index: int) -> bool:
    return instruction.op.result_types[index] == 1

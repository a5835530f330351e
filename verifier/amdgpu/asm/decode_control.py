"""Decodes the instructions that compute no value: waits, barriers, cache maintenance, timing hints and exits."""

import re
from functools import cache
from typing import NamedTuple

from verifier.amdgpu.asm.instruction_semantics import BarrierKind, ExitKind, InstructionSemantics, WaitCounter
from verifier.amdgpu.asm.operands import OperandDecoder, parse_integer
from verifier.amdgpu.asm.parser import Statement
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX9, GFX10, GFX11, GFX12, Family, Feature, Subtarget
from verifier.support.diagnostics import Unsupported

_NUMBER = r"(0x[0-9a-f]{1,4}|0|[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])"
_DEPCTR_FIELD = (
    r"depctr_((hold_cnt|sa_sdst|va_ssrc|va_vcc)\([01]\)|(va_sdst|vm_vsrc)\([0-7]\)|va_vdst\((\d|1[0-5])\))"
)
_DEPCTR = rf"(?!.*(depctr_\w+)\(.*\1\()({_NUMBER}|{_DEPCTR_FIELD}( {_DEPCTR_FIELD})*)"
_DEPCTR_MASKS = frozendict(sa_sdst=0x1, va_vcc=0x2, vm_vsrc=0x1C, va_sdst=0xE00, va_vdst=0xF000)
_DELAY = (
    r"(instid[01]\((NO_DEP|VALU_DEP_[1-4]|TRANS32_DEP_[1-3]|FMA_ACCUM_CYCLE_1|SALU_CYCLE_[1-3])\)"
    r"|instskip\((SAME|NEXT|SKIP_[1-4])\))"
)
_SCOPE = r"(scope:SCOPE_(CU|SE|DEV|SYS))?"
_SCOPE_BITS = r"(sc0|sc1|sc0 sc1|sc1 sc0)?"
_WAIT_COUNT = re.compile(r"(vmcnt|expcnt|lgkmcnt)\((0|[1-9][0-9]{0,2})\)")

_GCN = (GFX6, GFX7, GFX8, GFX9)
_RDNA = (GFX10, GFX11, GFX12)
_NO_EFFECT = InstructionSemantics()
_CACHE_OPERATION = InstructionSemantics(size=8)


class _ControlInstruction(NamedTuple):
    """`operands` is a regular expression. The CPU must have `required_feature`, and lack `excluded_feature`."""

    mnemonic: str
    families: tuple[Family, ...]
    operands: str = ""
    semantics: InstructionSemantics = _NO_EFFECT
    required_feature: Feature | None = None
    excluded_feature: Feature | None = None


_L2_WRITEBACK = InstructionSemantics(size=8, cache_counter=WaitCounter.VECTOR)
_GLOBAL_INVALIDATION = InstructionSemantics(size=12, cache_counter=WaitCounter.VECTOR)
_GLOBAL_WRITEBACK = InstructionSemantics(size=12, cache_counter=WaitCounter.STORE)
_CONTROL_INSTRUCTIONS = (
    _ControlInstruction("s_endpgm", _GCN + _RDNA, "", InstructionSemantics(exit=ExitKind.END_PROGRAM)),
    _ControlInstruction("s_setpc_b64", _GCN + _RDNA, r"s\[30:31\]", InstructionSemantics(exit=ExitKind.RETURN)),
    _ControlInstruction("s_sendmsg", (GFX11, GFX12), r"sendmsg\(MSG_DEALLOC_VGPRS\)"),
    # Timing hints
    _ControlInstruction("s_nop", _GCN + _RDNA, _NUMBER),
    _ControlInstruction("v_nop", _GCN + _RDNA),
    _ControlInstruction("s_sleep", _GCN + _RDNA, r"\d\d?|1[01]\d|12[0-7]|0x[0-7]?[0-9a-f]"),
    _ControlInstruction("s_setprio", _GCN + _RDNA, _NUMBER),
    _ControlInstruction("s_clause", _RDNA, _NUMBER),
    _ControlInstruction("s_delay_alu", (GFX11, GFX12), rf"{_NUMBER}|{_DELAY}( \| {_DELAY})*"),
    _ControlInstruction("s_inst_prefetch", (GFX10, GFX11), "(0x)?[1-3]"),
    _ControlInstruction("s_set_inst_prefetch_distance", (GFX11,), "(0x)?[1-3]"),
    # Waits for ALU dependencies
    _ControlInstruction("s_waitcnt_depctr", _RDNA, _DEPCTR),
    _ControlInstruction("s_wait_alu", (GFX12,), _DEPCTR),
    # Barriers
    _ControlInstruction("s_barrier", (*_GCN, GFX10, GFX11), "", InstructionSemantics(barrier=BarrierKind.FULL)),
    _ControlInstruction("s_barrier_signal", (GFX12,), "-1", InstructionSemantics(barrier=BarrierKind.SIGNAL)),
    _ControlInstruction("s_barrier_wait", (GFX12,), "-1|0xffff", InstructionSemantics(barrier=BarrierKind.WAIT)),
    # Cache maintenance, which a single wave cannot observe
    _ControlInstruction("buffer_wbinvl1", _GCN, "", _CACHE_OPERATION, None, Feature.GFX940_INSTS),
    _ControlInstruction("buffer_wbinvl1_vol", (GFX7, GFX8, GFX9), "", _CACHE_OPERATION, None, Feature.GFX940_INSTS),
    _ControlInstruction("buffer_invl2", (GFX9,), "", _CACHE_OPERATION, Feature.GFX90A_INSTS, Feature.GFX940_INSTS),
    _ControlInstruction("buffer_wbl2", (GFX9,), "", _L2_WRITEBACK, Feature.GFX90A_INSTS, Feature.GFX940_INSTS),
    _ControlInstruction("buffer_wbl2", (GFX9,), _SCOPE_BITS, _L2_WRITEBACK, Feature.GFX940_INSTS),
    _ControlInstruction("buffer_inv", (GFX9,), _SCOPE_BITS, _CACHE_OPERATION, Feature.GFX940_INSTS),
    _ControlInstruction("buffer_gl0_inv", (GFX10, GFX11), "", _CACHE_OPERATION),
    _ControlInstruction("buffer_gl1_inv", (GFX10, GFX11), "", _CACHE_OPERATION),
    _ControlInstruction("global_inv", (GFX12,), _SCOPE, _GLOBAL_INVALIDATION),
    _ControlInstruction("global_wb", (GFX12,), _SCOPE, _GLOBAL_WRITEBACK),
)  # fmt: skip

#: For each wait with a numeric operand, the counter and the mask of each field in the operand.
type _WaitFields = tuple[tuple[WaitCounter, int], ...]
_SPLIT_WAITS: frozendict[str, _WaitFields] = frozendict(
    s_wait_loadcnt=((WaitCounter.VECTOR, 0x3F),),
    s_wait_storecnt=((WaitCounter.STORE, 0x3F),),
    s_wait_dscnt=((WaitCounter.LDS, 0x3F),),
    s_wait_kmcnt=((WaitCounter.SCALAR, 0x1F),),
    s_wait_expcnt=((WaitCounter.EXPORT, 0x7),),
    s_wait_samplecnt=((WaitCounter.SAMPLE, 0x3F),),
    s_wait_bvhcnt=((WaitCounter.BVH, 0x7),),
    s_wait_loadcnt_dscnt=((WaitCounter.VECTOR, 0x3F00), (WaitCounter.LDS, 0x3F)),
    s_wait_storecnt_dscnt=((WaitCounter.STORE, 0x3F00), (WaitCounter.LDS, 0x3F)),
)
_REGISTER_WAITS: frozendict[str, _WaitFields] = frozendict(
    s_waitcnt_vscnt=((WaitCounter.STORE, 0x3F),),
    s_waitcnt_vmcnt=((WaitCounter.VECTOR, 0x3F),),
    s_waitcnt_lgkmcnt=((WaitCounter.SCALAR, 0x3F),),
    s_waitcnt_expcnt=((WaitCounter.EXPORT, 0x7),),
)
_WAITCNT_COUNTERS = (WaitCounter.VECTOR, WaitCounter.EXPORT, WaitCounter.SCALAR)
_WAITCNT_MASKS = frozendict(
    {
        **dict.fromkeys((GFX6, GFX7, GFX8), (0xF, 0x70, 0xF00)),
        GFX9: (0xC00F, 0x70, 0xF00),
        GFX10: (0xC00F, 0x70, 0x3F00),
        GFX11: (0xFC00, 0x7, 0x3F0),
    }
)


def decode_control(statement: Statement, subtarget: Subtarget) -> InstructionSemantics | None:
    """Return None if `statement` is not a control instruction of `subtarget`."""
    mnemonic, family = statement.mnemonic.text, subtarget.family
    if instruction := _get_control_instructions(subtarget).get(mnemonic):
        text = _match_operands(statement, instruction.operands)
        return _decode_dependency_wait(text) if instruction.operands is _DEPCTR else instruction.semantics
    if mnemonic == "s_waitcnt" and family in _WAITCNT_MASKS:
        return _decode_waitcnt(statement, subtarget)
    if mnemonic in _SPLIT_WAITS and family is GFX12:
        return _decode_wait_fields(statement, _match_operands(statement, _NUMBER), _SPLIT_WAITS[mnemonic])
    if mnemonic in _REGISTER_WAITS and family in (GFX10, GFX11):
        text = _match_operands(statement, f"null,{_NUMBER}").removeprefix("null,")
        return _decode_wait_fields(statement, text, _REGISTER_WAITS[mnemonic])
    return None


@cache
def _get_control_instructions(subtarget: Subtarget) -> dict[str, _ControlInstruction]:
    return {
        instruction.mnemonic: instruction
        for instruction in _CONTROL_INSTRUCTIONS
        if subtarget.family in instruction.families
        and instruction.required_feature in (None, *subtarget.features)
        and instruction.excluded_feature not in subtarget.features
    }


def _match_operands(statement: Statement, pattern: str) -> str:
    operands = ",".join(token.text for token in statement.operands)
    text = " ".join([operands, *[token.text for token in statement.modifiers]])
    if not re.fullmatch(pattern, text):
        message = f"{statement.mnemonic.text} with the operands '{text}' is not modelled"
        raise Unsupported(message, statement.span)
    return text


def _decode_dependency_wait(text: str) -> InstructionSemantics:
    number = parse_integer(text)
    return InstructionSemantics(
        dependency_waits=frozenset(
            name
            for name, mask in _DEPCTR_MASKS.items()
            if (f"{name}(0)" in text if number is None else not number & mask)
        )
    )


def _extract_field(number: int, mask: int) -> int:
    """Concatenate the bits of `number` that `mask` selects. They need not be adjacent."""
    positions = [position for position in range(16) if mask >> position & 1]
    return sum((number >> position & 1) << index for index, position in enumerate(positions))


def _create_wait(counts: dict[WaitCounter, int], fields: _WaitFields) -> InstructionSemantics:
    """The largest value of a field encodes that there is no wait for its counter."""
    no_waits = [(counter, (1 << mask.bit_count()) - 1) for counter, mask in fields]
    return InstructionSemantics(waits=tuple(wait for wait in counts.items() if wait not in no_waits))


def _decode_wait_fields(statement: Statement, text: str, fields: _WaitFields) -> InstructionSemantics:
    number = int(text, 0)
    if number & ~sum(mask for _, mask in fields) and statement.mnemonic.text != "s_waitcnt":
        raise Unsupported(f"the count {text}, which exceeds its field, is not modelled", statement.span)
    return _create_wait({counter: _extract_field(number, mask) for counter, mask in fields}, fields)


def _decode_waitcnt(statement: Statement, subtarget: Subtarget) -> InstructionSemantics:
    decoder, tokens = OperandDecoder(statement, subtarget), statement.operands + statement.modifiers
    masks = dict(zip(_WAITCNT_COUNTERS, _WAITCNT_MASKS[subtarget.family], strict=True))
    if len(tokens) == 1 and re.fullmatch(_NUMBER, tokens[0].text):
        return _decode_wait_fields(statement, tokens[0].text, tuple(masks.items()))
    if not tokens:
        raise decoder.create_error("expected a counter, such as vmcnt(0)")
    counts = {}  # The assembler keeps the last count of each.
    for index, token in enumerate(tokens):
        if match := _WAIT_COUNT.fullmatch(token.text):
            counter = WaitCounter(match[1])
            counts[counter], limit = int(match[2]), (1 << masks[counter].bit_count()) - 1
            if counts[counter] > limit:
                raise decoder.create_error(f"{match[1]} must be at most {limit} on {subtarget.name}", token)
        elif not (token.text == "&" and 0 < index < len(tokens) - 1 and tokens[index - 1].text != "&"):
            raise decoder.create_unsupported_error(f"the wait '{token.text}'", token)
    return _create_wait(counts, tuple(masks.items()))

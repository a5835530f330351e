"""Prints assembly in the syntax of llvm-mc."""

import re
from functools import cache

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.codegen.passes.form_vopd import VOPD_MNEMONICS, VopdPair
from verifier.amdgpu.codegen.passes.hazards import BlockSteps
from verifier.amdgpu.codegen.passes.operand_legalization import has_short_encoding
from verifier.amdgpu.codegen.passes.waits import Step, Waitcnt
from verifier.amdgpu.isa.memory_opcodes import ACCESSES_BY_OPCODE, AddressingMode
from verifier.amdgpu.isa.opcode import (
    MASK,
    SCC,
    SGPR,
    SHORT_ENCODINGS,
    VGPR,
    EncodingForm,
    Opcode,
    OperandType,
)
from verifier.amdgpu.isa.opcodes import get_supported_forms
from verifier.amdgpu.isa.registers import count_dwords
from verifier.amdgpu.isa.semantics import SDWA_SELECTORS, SDWA_SEXT_BIT
from verifier.amdgpu.mir.machine_function import (
    EXEC,
    NULL,
    UNASSIGNED,
    VCC,
    MachineBasicBlock,
    MachineInstr,
    Operand,
    Register,
    get_signed_constant,
)
from verifier.amdgpu.subtarget import Subtarget
from verifier.ir.function import Function
from verifier.support.diagnostics import Unsupported

_PLAIN_SYMBOL = re.compile(r"[A-Za-z_][\w.$]*", re.ASCII)
_QUOTED_SYMBOL = re.compile(r'"[^"\\.][^"\\]*"')
_REGISTER_NAMES = {
    bank: {number: f"{letter}{number}" for number in range(256)}
    for bank, letter in ((SGPR, "s"), (VGPR, "v"))
}
_NAMED_MASKS = {VCC: "vcc", EXEC: "exec"}


def format_function(function: Function, signature: FunctionABI, steps: BlockSteps, cpu: Subtarget) -> str:
    name = _validate_symbol(function, function.name)
    lines = []
    if comdat := function.comdat:
        section = '".text.' + name.strip('"') + '"'
        lines.append(f'\t.section\t{section},"axG",@progbits,{_validate_symbol(function, comdat)},comdat')
    if function.linkage not in ("private", "internal"):
        lines.append(f"\t{'.globl' if function.linkage == 'external' else '.weak'}\t{name}")
    if function.visibility:
        lines.append(f"\t.{function.visibility}\t{name}")
    requested_alignment = int(function.clauses.get("align", 1)).bit_length() - 1
    alignment = max(2 if signature.convention.is_callable else 8, requested_alignment)
    lines += [f"\t.p2align\t{alignment}", f"\t.type\t{name},@function", f"{name}:"]
    for block, block_steps in steps.items():
        if block.predecessors:
            lines.append(f"{_format_block_label(name, block)}:")
        lines += [f"\t{format_step(step, cpu)}" for step in block_steps]
    lines += [f"\t{line}" for line in signature.terminator]
    lines.append(f"\t.size\t{name}, .-{name}")
    return "\n".join([*lines, "\t.text\n" if comdat else ""])


def _format_block_label(symbol: str, block: MachineBasicBlock) -> str:
    """Return a local label for `block` that is unique in the module. It is quoted if `symbol` is."""
    label = f".LBB{block.number}_{symbol.strip('"')}"
    return f'"{label}"' if symbol[0] == '"' else label


def _validate_symbol(function: Function, name: str) -> str:
    if not (_PLAIN_SYMBOL.fullmatch(name) or (name.isprintable() and _QUOTED_SYMBOL.fullmatch(name))):
        raise Unsupported(f"the name @{name} cannot be written in assembly", function.get_span())
    return name


def format_step(step: Step | VopdPair, cpu: Subtarget) -> str:
    if isinstance(step, MachineInstr):
        return _format_instruction(step, cpu)
    if isinstance(step, VopdPair):
        return " :: ".join(_format_vopd_component(component, cpu) for component in step)
    if isinstance(step, Waitcnt):
        counts = [f"{name}({count})" for name, count in step._asdict().items() if count is not None]
        return f"s_waitcnt {' '.join(counts)}"
    return f"s_nop {step.wait_states - 1}"


@cache
def _get_print_layout(
    opcode: Opcode, cpu: Subtarget
) -> tuple[EncodingForm, list[tuple[int, OperandType, bool]]]:
    """Return the form of `opcode`, and for each printed field its index, its kind and whether it is one dword."""
    kinds = enumerate(opcode.results + opcode.operands)
    return get_supported_forms(cpu)[opcode], [
        (index, kind, 1 < kind.bits <= 32) for index, kind in kinds if kind.bank is not SCC
    ]


def _format_instruction(instr: MachineInstr, cpu: Subtarget) -> str:
    (mnemonic, encoding, suffix), printed_fields = _get_print_layout(instr.opcode, cpu)
    if encoding in SHORT_ENCODINGS:
        mnemonic += "_e32" if has_short_encoding(instr, encoding, cpu) else "_e64"
    fields, operand_texts = (*instr.results, *instr.operands), []
    for index, kind, is_word in printed_fields:
        first_part = fields[index][0]
        if is_word and not isinstance(first_part, int):
            operand_texts.append(_REGISTER_NAMES[first_part.bank][first_part.number])
        else:
            operand_texts.append(_format_operand(fields[index], kind, cpu))
    if instr.opcode in ACCESSES_BY_OPCODE:
        suffix = _format_memory_fields(instr, operand_texts, suffix, cpu)
    elif instr.selectors:
        suffix = _format_sdwa_modifiers(instr.selectors, operand_texts)
    return (
        f"{mnemonic} {', '.join(operand_texts)} {suffix}"
        if suffix
        else f"{mnemonic} {', '.join(operand_texts)}"
    )


def _format_sdwa_modifiers(selectors: tuple[int, ...], operand_texts: list[str]) -> str:
    """Wrap the sign-extended entries of `operand_texts` in `sext`, and return the SDWA modifiers."""
    modifiers = ["dst_sel:DWORD dst_unused:UNUSED_PAD"]
    for index, selector in enumerate(selectors):
        part = selector % SDWA_SEXT_BIT
        modifiers.append(
            f"src{index}_sel:{SDWA_SELECTORS[part][0] if part < len(SDWA_SELECTORS) else 'DWORD'}"
        )
        if selector & SDWA_SEXT_BIT:
            operand_texts[index + 1] = f"sext({operand_texts[index + 1]})"
    return " ".join(modifiers)


def _format_vopd_component(instr: MachineInstr, cpu: Subtarget) -> str:
    """Format `instr` as a VOPD component, whose VCC operand is implicit."""
    fields = zip((*instr.results, *instr.operands), instr.opcode.results + instr.opcode.operands, strict=True)
    operand_texts = [_format_operand(operand, kind, cpu) for operand, kind in fields if kind.bank is VGPR]
    return f"{VOPD_MNEMONICS[instr.opcode.name]} {', '.join(operand_texts)}"


def _format_memory_fields(instr: MachineInstr, operand_texts: list[str], suffix: str, cpu: Subtarget) -> str:
    """Add the immediate offset or `off` field to `operand_texts`, and return the trailing modifiers."""
    mode = ACCESSES_BY_OPCODE[instr.opcode].mode
    if mode is AddressingMode.SCALAR and len(instr.operands) == 1:
        operand_texts.append(hex(instr.offset // cpu.scalar_offset_unit))
        return suffix
    if mode is AddressingMode.GLOBAL:
        operand_texts.append("off")
    elif mode is AddressingMode.BUFFER:
        operand_texts.insert(1, "off")
    return " ".join(filter(None, (suffix, f"offset:{instr.offset}" * bool(instr.offset), instr.modifiers)))


def _format_operand(operand: Operand, kind: OperandType, cpu: Subtarget) -> str:
    first_part = operand[0]
    if isinstance(first_part, Register):
        return _format_register(
            first_part, cpu.wavefront_size // 32 if first_part.bank is MASK else count_dwords(kind.bits)
        )
    value = get_signed_constant(operand, kind.bits)
    assert value is not None
    return str(value) if -16 <= value <= 64 else hex(value & (1 << kind.bits) - 1)


def _format_register(first_part: Register, register_count: int) -> str:
    number = first_part.number
    assert number != UNASSIGNED
    if first_part.bank is MASK and number >= VCC:
        return "null" if number == NULL else _NAMED_MASKS[number] + ("_lo" if register_count == 1 else "")
    letter = "v" if first_part.bank is VGPR else "s"
    return f"{letter}{number}" if register_count == 1 else f"{letter}[{number}:{number + register_count - 1}]"

"""Checks the hardware hazards on every path, after LLVM's GCNHazardRecognizer and the passes around it.

The tables are independent of the pass that pads the compiler's output. This module has the hazards of clauses and of
single instructions. docs/validation.md lists those that need an instruction that is not modelled.
"""

from collections.abc import Container, Sequence

from verifier.amdgpu.asm.control_flow import AsmBlock
from verifier.amdgpu.asm.decode_alu import WIDE_MADS, has_mad_forwarding
from verifier.amdgpu.asm.dependency_hazards import check_dependencies, is_gfx10_1
from verifier.amdgpu.asm.hazard_search import HazardInstruction, Unit, create_hazard_fault, describe_blocks
from verifier.amdgpu.asm.instruction_semantics import InstructionSemantics, is_vgpr
from verifier.amdgpu.asm.operands import parse_integer
from verifier.amdgpu.asm.parser import Statement
from verifier.amdgpu.asm.sgpr_hazards import check_sgpr_hazards
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.asm.wait_state_hazards import check_wait_states
from verifier.amdgpu.subtarget import GFX9, GFX10, GFX11, GFX12, Feature, Subtarget
from verifier.support.diagnostics import Unsupported

_CLAUSE_LOOKBACK = 5  # LLVM compares this many earlier instructions of a soft clause.
_WIDE_SHIFTS = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")


def check_hazards(
    blocks: Sequence[AsmBlock], subtarget: Subtarget, may_replay: bool, has_epilog: bool = True
) -> None:
    """Raises `MachineFault` at the first hazard. `may_replay` is whether XNACK can be enabled when the code runs.

    `has_epilog` is as for `check_wait_counters`.
    """
    described = describe_blocks(blocks)
    replayed_units = (Unit.SMEM,) if subtarget.family is GFX10 else (Unit.SMEM, Unit.VMEM)
    used_units = {
        unit for block in described.values() for item in block for unit in item.uses | item.definitions
    }
    for instructions in described.values():
        for index, instruction in enumerate(instructions):
            check_wait_states(instruction, subtarget)
            check_dependencies(instruction, subtarget)
            if may_replay and instruction.unit in replayed_units and instruction.semantics.accesses:
                _check_soft_clause(instruction)
            if instruction.mnemonic == "s_clause":
                _check_hard_clause(instructions, index, subtarget)
            if instruction.mnemonic.startswith(WIDE_MADS) and has_mad_forwarding(subtarget):
                _check_mad_overlap(instruction)
            if instruction.mnemonic == "s_sendmsg":
                _check_nop_before_deallocation(instruction)
            if erratum := _find_erratum(instruction, subtarget, used_units):
                message = f"{erratum} is not modelled, because of an erratum of {subtarget.name}"
                raise Unsupported(message, instruction.statement.span)
    if subtarget.family is GFX12:
        check_sgpr_hazards(described, has_epilog)


def _find_erratum(
    instruction: HazardInstruction, subtarget: Subtarget, used_units: Container[str]
) -> str | None:
    """Describe `instruction` if the hardware may not execute it as specified, in a way that llc avoids."""
    mnemonic, features = instruction.mnemonic, subtarget.features
    if mnemonic.startswith("scratch_") and (offset := int(instruction.get_modifier("offset") or "0", 0)) < 0:
        has_vgpr_address = len(instruction.source_vgprs) > len(instruction.semantics.get_data_units())
        if subtarget.family is GFX9 and not has_vgpr_address:
            return "a negative scratch offset from an SGPR"
        if is_gfx10_1(subtarget) and offset % 4:
            return "a negative scratch offset that is not a multiple of 4"
    if mnemonic == "s_inst_prefetch" and is_gfx10_1(subtarget):
        return mnemonic
    has_dot_erratum = Feature.GFX940_INSTS in features or subtarget.family in (GFX11, GFX12)
    if mnemonic.startswith("v_dot") and has_dot_erratum:
        op_sel, op_sel_hi = (instruction.get_modifier(name) or "" for name in ("op_sel", "op_sel_hi"))
        if "1" in op_sel or "0" in op_sel_hi:
            return "op_sel on a dot product"
    if (
        mnemonic.startswith(_WIDE_SHIFTS)
        and Feature.GFX90A_INSTS in features
        and Feature.GFX940_INSTS not in features
    ):
        amount = instruction.statement.operands[1].text.strip("v[]").partition(":")[0]
        is_last = (
            instruction.statement.operands[1].text.startswith("v")
            and amount.isdigit()
            and int(amount) % 8 == 7
        )
        if is_last and f"v{int(amount) + 1}" not in used_units:
            return "a 64-bit shift by the last VGPR of an allocation block"
    return None


def _check_nop_before_deallocation(message: HazardInstruction) -> None:
    for previous in message.predecessors:
        if "m0" in previous.definitions:
            raise Unsupported("llvm.amdgcn.s.sendmsg is not modelled", message.statement.span)
        if previous.mnemonic != "s_nop":
            name = "MSG_DEALLOC_VGPRS does not follow s_nop"
            raise create_hazard_fault(name, previous, message, "insert s_nop 0")


def _check_soft_clause(last: HazardInstruction) -> None:
    """After a page fault the hardware replays a whole clause, so the clause must not change its own inputs."""
    clause, current = list[HazardInstruction](), last
    while len(clause) < _CLAUSE_LOOKBACK:
        if not (earlier := [previous for previous in current.predecessors if previous.unit is last.unit]):
            break
        clause.append(current := earlier[0])
    loads = [instruction for instruction in clause if instruction.definitions]
    if not loads:
        return
    hint = "insert s_nop 0, or disable xnack"
    if last.may_store:
        raise create_hazard_fault("a store follows a load in an XNACK soft clause", loads[0], last, hint)
    for writer in (last, *loads):
        for reader in (*clause, last):
            if conflicts := writer.definitions & reader.uses:
                name = f"an XNACK soft clause overwrites its own input ({min(conflicts)})"
                first = reader if writer is last and reader is not last else loads[0]
                raise create_hazard_fault(name, first, last, hint)


def _check_hard_clause(instructions: Sequence[HazardInstruction], index: int, subtarget: Subtarget) -> None:
    """After gfx10, a clause has only loads, only stores or only atomics."""
    length = (parse_integer(instructions[index].statement.operands[0].text) or 0) + 1
    members = instructions[index + 1 : index + 1 + length]
    types = {
        (
            member.unit,
            member.mnemonic.startswith("flat_"),
            subtarget.family is not GFX10 and (member.may_store, "atomic" in member.mnemonic),
        )
        for member in members
        if member.mnemonic != "s_nop"
    }
    limit = 63 if subtarget.family is GFX10 else 32
    if length > limit or len(members) < length or len(types) != 1 or not members[0].semantics.access:
        message = (
            f"an s_clause that does not cover up to {limit} memory instructions of one type is not modelled"
        )
        raise Unsupported(message, instructions[index].statement.span)


def _describe_mad_overlap(statement: Statement, register_unit: str) -> str:
    name = f"the result of {statement.mnemonic.text} overlaps a source ({register_unit})"
    return f"hazard on line {statement.span.line}: {name}"


def _check_mad_overlap(mad: HazardInstruction) -> None:
    """The addend's high half is exempt: llc overlaps it if only the low result is used."""
    sources = {
        register_unit
        for read in mad.semantics.reads
        if read.dependent_units is None
        for register_unit in read.units
    }
    if conflicts := sorted(filter(is_vgpr, mad.definitions & sources)):
        message = _describe_mad_overlap(mad.statement, conflicts[0])
        raise MachineFault(message, mad.statement.span, "gfx1100 forwards a partial result to that source")


def describe_corrupted_results(decoded: Sequence[tuple[Statement, InstructionSemantics]]) -> list[str]:
    """Describes each wide multiply-add whose high result and carry the decoder leaves unspecified."""
    return [
        _describe_mad_overlap(statement, semantics.writes[0].units[0]) + ", so only its low half is defined"
        for statement, semantics in decoded
        if statement.mnemonic.text.startswith(WIDE_MADS) and semantics.writes[1].value is None
    ]

"""The instruction table and the calling conventions, against llvm-mc and llc."""

import re

import pytest

from testlib.amdgpu.differential import CORPUS, split_functions
from verifier.amdgpu.abi.calling_conventions import compute_function_abi
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.codegen.asm_printer import format_step
from verifier.amdgpu.isa.opcode import MASK
from verifier.amdgpu.isa.opcodes import get_supported_forms
from verifier.amdgpu.isa.registers import count_dwords
from verifier.amdgpu.mir.machine_function import VCC, MachineInstr, Register
from verifier.amdgpu.subtarget import CPUS
from verifier.ir.parser.module import load_module


@pytest.mark.parametrize("cpu", CPUS.values(), ids=CPUS)
@pytest.mark.parametrize("mask", [VCC, 8])
def test_every_form_assembles(cpu, mask, assemble):
    def create_registers(kind):
        return tuple(
            Register(kind.bank, number=mask if kind.bank is MASK else 4 + i)
            for i in range(count_dwords(kind.bits))
        )

    instructions = [
        MachineInstr(
            opcode, list(map(create_registers, opcode.results)), list(map(create_registers, opcode.operands))
        )
        for opcode in get_supported_forms(cpu)
    ]
    assemble(cpu.name, "\n".join(format_step(instruction, cpu) for instruction in instructions))


@pytest.mark.parametrize("cpu", CPUS)
def test_emulated_llc_output_matches_reference(cpu, run_llc, get_case):
    texts = [text for path in CORPUS for text in split_functions(path.read_text())]
    listing = parse_assembly(run_llc(cpu, "".join(texts)))
    for text in texts:
        get_case(text).check(listing, cpu, lenient=True)


@pytest.mark.parametrize("used_indices", [(0,), (3, 5), (7,), (4, 11), (2, 17), (16,)])
def test_pixel_shader_input_registers_match_llc(used_indices, run_llc):
    parameters = ", ".join(f"i32 %a{i}" for i in range(18))
    stores = "".join(f"store volatile i32 %a{i}, ptr addrspace(1) poison\n" for i in used_indices)
    text = f"define amdgpu_ps void @f({parameters}) {{\n{stores}ret void\n}}"
    expected = re.findall(r"global_store_dword \S+ v(\d+)", run_llc("gfx900", text))
    registers = compute_function_abi(load_module(text).functions[0], CPUS["gfx900"]).argument_registers
    assert [registers[i][0].number for i in used_indices] == list(map(int, expected))

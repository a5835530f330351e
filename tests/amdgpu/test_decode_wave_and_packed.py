"""Semantics and encodings of the instructions that write EXEC, access one lane, or have packed operands."""

import pytest

from verifier.amdgpu.asm.decode import decode_statement
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import CPUS
from verifier.support.diagnostics import InputError, Unsupported
from verifier.terms import term as t


def decode_line(cpu, line):
    return decode_statement(parse_assembly(line).get_function(None).statements[0], CPUS[cpu])


def evaluate_terms(semantics, terms, registers):
    bindings = {
        read.variable: read.variable.coerce_operand(registers[read.units[0]] if read.units else read.constant)
        for read in semantics.reads
    }
    return [term.value for term in t.substitute_terms(terms, bindings)]


REGISTERS = {"exec_lo": 0b1100, "exec_hi": 1, "s0": 0b1010, "s1": 3, "s2": 97, "scc": 0}
REGISTERS |= {"v0": 0x7FFF_0002, "v1": 0x0003_FFFF}


@pytest.mark.parametrize(
    ("cpu", "line", "expected"),
    [
        (
            "gfx900",
            "s_and_saveexec_b64 s[0:1], s[0:1]",
            {"s0": 12, "s1": 1, "exec_lo": 8, "exec_hi": 1, "scc": 1},
        ),
        (
            "gfx700",
            "s_andn2_saveexec_b64 s[4:5], s[0:1]",
            {"s4": 12, "s5": 1, "exec_lo": 2, "exec_hi": 2, "scc": 1},
        ),
        ("gfx1100", "s_and_not0_saveexec_b32 s4, s0", {"s4": 12, "exec_lo": 4, "scc": 1}),
        ("gfx1100", "s_and_not1_saveexec_b32 s4, 4", {"s4": 12, "exec_lo": 0, "scc": 0}),
        ("gfx900", "s_and_b64 exec, s[0:1], -16", {"exec_lo": 0, "exec_hi": 3, "scc": 1}),
        ("gfx900", "s_cselect_b64 vcc, -1, exec", {"vcc_lo": 12, "vcc_hi": 1}),
        ("gfx1030", "s_wqm_b32 s0, s2", {"s0": 0xFF, "scc": 1}),
        ("gfx900", "s_bitset0_b64 s[0:1], 33", {"s0": 10, "s1": 1}),
        ("gfx900", "v_cmpx_lt_u32_e32 vcc, 1, v0", {"vcc_lo": 1, "exec_lo": 1}),
        ("gfx1030", "v_cmpx_gt_u32_e32 1, v0", {"exec_lo": 0}),
        ("gfx900", "v_pk_add_u16 v2, v0, v1", {"v2": 0x8002_0001}),
        ("gfx900", "v_pk_add_i16 v2, v0, v1 clamp", {"v2": 0x7FFF_0001}),
        ("gfx900", "v_pk_sub_u16 v2, v0, v1 op_sel:[1,0] op_sel_hi:[0,1]", {"v2": 0xFFFF_8000}),
        ("gfx1030", "v_pk_lshlrev_b16 v2, 17, v1 op_sel_hi:[0,1]", {"v2": 0x0006_FFFE}),
        ("gfx1100", "v_pk_add_u16 v2, v0, 1", {"v2": 0x7FFF_0003}),
    ],
)
def test_instruction_writes_expected_values(cpu, line, expected):
    semantics = decode_line(cpu, line)
    values = evaluate_terms(semantics, [write.value for write in semantics.writes], REGISTERS)
    assert dict(zip([write.units[0] for write in semantics.writes], values, strict=True)) == expected


@pytest.mark.parametrize(("cpu", "expected"), [("gfx900", 33), ("gfx1030", 1)])
def test_lane_index_is_reduced_modulo_wavefront_size(cpu, expected):
    semantics = decode_line(cpu, "v_readlane_b32 s0, v0, s2")
    assert evaluate_terms(semantics, [semantics.lane_index], REGISTERS) == [expected]


@pytest.mark.parametrize(
    ("cpu", "line"),
    [
        ("gfx900", "s_and_saveexec_b32 s0, s1"),
        ("gfx900", "v_writelane_b32 v0, s0, s1"),
        ("gfx900", "v_readlane_b32 s0, v0, 100"),
        ("gfx900", "v_pk_add_u16 v0, s0, s1"),
        ("gfx900", "v_pk_add_u16 v0, v0, 0x12345"),
        ("gfx803", "v_pk_add_u16 v0, v0, v1"),
        ("gfx1030", "v_cmpx_eq_u32_e32 v0, s0"),
        ("gfx900", "v_mov_b64 v[0:1], v[2:3]"),
    ],
)
def test_unencodable_instruction_is_rejected(cpu, line):
    with pytest.raises((InputError, Unsupported)):
        decode_line(cpu, line)

"""The decoder of memory instructions against llvm-mc."""

from itertools import product
from random import Random

import pytest

from testlib.amdgpu.memory_statements import generate_memory_statements
from testlib.amdgpu.operand_mutants import find_disagreements
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS

CPU_NAMES = ["gfx600", "gfx803", "gfx900", "gfx942", "gfx1010", "gfx1100", "gfx1200"]
OFFSET_TEMPLATES = (
    "flat_load_{} v1, v[2:3] offset:{}",
    "global_load_{} v1, v[2:3], off offset:{}",
    "scratch_load_{} v1, v2, off offset:{}",
    "buffer_load_{} v1, off, s[4:7], s8 offset:{}",
    "s_load_{} s1, s[2:3], {}",
    "s_load_{} s1, s[2:3], s8 offset:{}",
    "s_buffer_load_{} s1, s[4:7], s8 offset:{}",
    "ds_read_{} v1, v2 offset:{}",
    "ds_read2_{} v[0:1], v2 offset1:{}",
)
POLICY_TEMPLATES = (
    "global_load_{} v1, v[2:3], off {}",
    "flat_store_{} v[2:3], v1 {}",
    "buffer_load_{} v1, v[2:3], s[4:7], s8 idxen offen {}",
    "s_load_{} s1, s[2:3], 0 {}",
)
POLICIES = (
    "glc,slc,dlc,glc slc dlc,sc0 sc1 nt,scc,th:TH_LOAD_LU,th:TH_STORE_NT scope:SCOPE_SYS,th:TH_LOAD_NT_HT"
)
OFFSETS = [
    offset for bits in (8, 11, 12, 16, 20, 23) for offset in (2**bits - 1, 2**bits, -(2**bits), ~(2**bits))
]


@pytest.mark.parametrize("cpu", CPU_NAMES)
def test_memory_decoder_agrees_with_llvm_mc(cpu, llvm):
    lines = list(generate_memory_statements())
    for templates, values in ((OFFSET_TEMPLATES, OFFSETS), (POLICY_TEMPLATES, POLICIES.split(","))):
        lines += [text.format(*fields) for text, *fields in product(templates, ("dword", "b32"), values)]
    lines = Random(cpu).sample(lines, 600)
    disagreements, decoded_count = find_disagreements(llvm("llvm-mc"), ASSEMBLY_CPUS[cpu], lines)
    assert disagreements == []
    assert decoded_count > 20

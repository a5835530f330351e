"""Generates instructions with mutated operands, and compares the decoder's answer with llvm-mc's."""

import re
import subprocess

from verifier.amdgpu.asm.decode import decode_statement
from verifier.amdgpu.asm.mnemonics import get_opcodes_by_mnemonic
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.isa.opcode import MASK, SCC, SHORT_ENCODINGS, VGPR
from verifier.amdgpu.subtarget import GFX11
from verifier.support.diagnostics import InputError, Unsupported

CONSTANTS = [
    "0",
    "1",
    "64",
    "65",
    "-16",
    "-17",
    "0x1234",
    "0x1234",
    "0xffff",
    "0xfff0",
    "0x3c00",
    "0x8000",
    "-32769",
    "0x10000",
    "0xffffffff",
    "0xffffffef",
    "0x3f800000",
    "0x3e22f983",
    "0.15915494",
    "1.0",
    "-4.0",
    "0x100000000",
    "0x3ff0000000000000",
    "0xffffffffffffffef",
    "0xffffffffffffffff",
]
REGISTERS = {
    1: [
        "s0",
        "s1",
        "s2",
        "s101",
        "s102",
        "s103",
        "s104",
        "s105",
        "s106",
        "vcc_lo",
        "vcc_hi",
        "exec_lo",
        "exec_hi",
        "m0",
        "null",
        "flat_scratch_lo",
        "ttmp0",
        "v0",
        "v1",
        "v127",
        "v128",
        "v255",
        "v256",
        "v1.l",
        "v2.h",
        "v128.l",
        "v200.h",
        "-v1",
        "|v2|",
        "-s1",
        "sext(v1)",
        "sext(s1)",
        "sext(1)",
        "off",
    ],
    2: [
        "s[0:1]",
        "s[2:3]",
        "s[1:2]",
        "s[100:101]",
        "s[102:103]",
        "s[104:105]",
        "vcc",
        "exec",
        "null",
        "flat_scratch",
        "v[0:1]",
        "v[1:2]",
        "v[254:255]",
        "v[255:256]",
        "off",
    ],
}
MODIFIERS = [
    "clamp",
    "glc",
    "slc",
    "dlc",
    "offen",
    "addr64",
    "idxen",
    "offset:0",
    "offset:4",
    "offset:-1",
    "offset:2047",
    "offset:2048",
    "offset:-2048",
    "offset:-2049",
    "offset:4095",
    "offset:4096",
    "offset:-4096",
    "offset:-4097",
    "offset:65536",
    "offset:0x100000",
    "op_sel:[1,0,0]",
    "op_sel:[0,0,0]",
    "op_sel:[0,1,0,1]",
    "op_sel:[1,1]",
    "neg_lo:[1,1,0]",
    "dst_sel:WORD_1",
    "dst_unused:UNUSED_PAD",
    "src0_sel:BYTE_1",
    "src1_sel:WORD_0",
    "row_shl:1",
]
DATA_SUFFIXES = (
    [
        "byte",
        "ubyte",
        "sbyte",
        "short",
        "ushort",
        "sshort",
        "dword",
        "udword",
        "dwordx2",
        "dwordx3",
        "dwordx4",
        "dwordx8",
        "dwordx16",
        "ubyte_d16",
        "byte_d16",
        "byte_d16_hi",
        "short_d16",
        "short_d16_hi",
        "sbyte_d16_hi",
        "ushort_d16",
    ],
    [
        "b8",
        "u8",
        "i8",
        "b16",
        "u16",
        "i16",
        "b32",
        "u32",
        "b64",
        "b96",
        "b128",
        "b256",
        "b512",
        "d16_u8",
        "d16_b8",
        "d16_hi_b8",
        "d16_hi_i8",
        "d16_b16",
        "d16_hi_b16",
    ],
)
FIXED_INSTRUCTIONS = [
    "global_load_d16_hi_i8 v0, v1, exec",
    "s_nop 7",
    "s_nop 65535",
    "s_nop 65536",
    "s_nop 09",
    "s_clause 1",
    "s_waitcnt lgkmcnt(15)",
    "s_waitcnt lgkmcnt(16)",
    "s_waitcnt lgkmcnt(64)",
    "s_waitcnt expcnt(8)",
    "s_waitcnt vmcnt(16)",
    "s_waitcnt vmcnt(0) &",
    "s_waitcnt & vmcnt(0)",
    "s_waitcnt vmcnt(0) & lgkmcnt(0)",
    "s_waitcnt_vscnt null, 0x0",
    "s_waitcnt_depctr 0xfff",
    "s_waitcnt_depctr depctr_x(0)",
    "s_waitcnt_depctr depctr_va_vdst(0) depctr_sa_sdst(0)",
    "s_waitcnt_depctr depctr_sa_sdst(0) depctr_sa_sdst(0)",
    "s_waitcnt_depctr depctr_hold_cnt(0)",
    "s_delay_alu instid0(VALU_DEP_5)",
    "s_delay_alu instid0(VALU_DEP_1) |",
    "exp mrt0 v0, v0, v0, v0 done",
    "v_mov_b32 v0 v1",
    "v_mov_b32 v0, 1 + 2",
    "v_mov_b32 v0, v1,",
    "v_mov_b32 v0, [v1]",
    "v_cmp_eq_u32 v0, v1",
    "v_cndmask_b32 v0, v1, v2",
    "v_mov_b32_dpp v0, v1 quad_perm:[0,1,2,3]",
    "ds_swizzle_b32 v0, v1",
    "image_load v[0:3], v0, s[0:7] dmask:0xf unorm",
    "s_load_dword s0, s[0:1]",
    "s_movk_u32 s0, 1",
    "s_addk_u32 s0, 1",
    "s_cmpk_eq_u64 s[0:1], 1",
    "s_mulk_hi_u32 s0, 1",
    "s_endpgm 1",
    "s_endpgm,",
    "v_mov_b32 v0, (1 + 2)",
    "v_mov_b32 v0, - 1",
]


def generate_operand(rng, is_vector, word_count, mutation_rate):
    if rng.random() < mutation_rate:
        registers = (
            REGISTERS.get(word_count, REGISTERS[2]) if rng.random() < 0.9 else REGISTERS[rng.choice((1, 2))]
        )
        return rng.choice(CONSTANTS if rng.random() < 0.4 else registers)
    letter, first = ("v", rng.randrange(8)) if is_vector else ("s", rng.choice((0, 4, 4, 8, 8, 2)))
    return f"{letter}{first}" if word_count == 1 else f"{letter}[{first}:{first + word_count - 1}]"


def generate_alu_operands(rng, opcode, cpu):
    operands, has_halves = [], cpu.family is GFX11 and rng.random() < 0.6
    for index, kind in enumerate(opcode.results + opcode.operands):
        rate = 0.1 if index < len(opcode.results) else 0.4
        if kind.bank is MASK and rng.random() < 0.6:
            operands.append("vcc" if cpu.wavefront_size == 64 else "vcc_lo")
        elif kind.bank is not SCC:
            word_count = ((cpu.wavefront_size if kind.bank is MASK else kind.bits) + 31) // 32
            text = generate_operand(rng, kind.bank is VGPR, word_count, rate)
            is_half = has_halves and kind.bits == 16 and re.fullmatch(r"v\d+", text)
            operands.append(text + rng.choice((".l", ".h")) if is_half else text)
    return operands


def generate_alu(rng, cpu):
    (name, suffix), opcode = rng.choice(list(get_opcodes_by_mnemonic(cpu).items()))
    operands = generate_alu_operands(rng, opcode, cpu)
    if name.startswith(("s_bitset", "v_dot4c")):
        del operands[1 if name[0] == "s" else -1]
    if name[0] == "s" and rng.random() < 0.1:
        name = rng.choice(("s_movk_i32", "s_addk_i32", "s_mulk_i32", "s_cmpk_lt_u32", "s_cmpk_eq_i32"))
        operands = [generate_operand(rng, False, 1, 0.3), rng.choice(CONSTANTS)]
    if name[0] == "v":
        is_short = opcode.get_form(cpu).encoding in SHORT_ENCODINGS
        name += rng.choice(("", "_e32", "_e64", "_sdwa") if is_short or rng.random() < 0.2 else ("", "_e64"))
    if name.endswith("_sdwa"):
        suffix += " " + " ".join(modifier for modifier in MODIFIERS[-5:-1] if rng.random() < 0.5)
    elif "16" in name and rng.random() < 0.3:
        suffix = f"op_sel:[{','.join(rng.choice('01') for _ in operands)}] {suffix}"
    return f"{name} {', '.join(operands)} {suffix}"


def generate_vopd(rng, cpu):
    components = []
    for names in (
        ("mov_b32", "cndmask_b32") * 3 + ("and_b32",),
        ("mov_b32", "cndmask_b32", "add_nc_u32", "lshlrev_b32", "or_b32"),
    ):
        name = rng.choice(names)
        rates = (0.05, 0.6, 0.1)[: 2 if name == "mov_b32" else 3]
        components.append(
            f"v_dual_{name} {', '.join(generate_operand(rng, True, 1, rate) for rate in rates)}"
        )
    return " :: ".join(components)


def generate_access(rng, cpu):
    unit, direction = rng.choice(("s", "flat", "global", "buffer")), rng.choice(("load", "load", "store"))
    suffix = rng.choice(DATA_SUFFIXES[cpu.family is GFX11])
    size = re.search(r"x(\d+)|b(\d\d+)", suffix)
    word_count = max(int(size[1] or int(size[2]) // 32), 1) if size else 1
    data, modifier = generate_operand(rng, unit != "s", word_count, 0.15), ""
    if unit == "s":
        operands = [data, generate_operand(rng, False, 2, 0.2), generate_operand(rng, False, 1, 0.7)]
    elif unit == "buffer":
        modifier, address = rng.choice((("", "off"), ("offen", "v1"), ("addr64", "v[2:3]")))
        operands = [data, address, generate_operand(rng, False, 4, 0.1), generate_operand(rng, False, 1, 0.6)]
    else:
        has_base = unit == "global" and rng.random() < 0.5
        operands = [data, generate_operand(rng, True, 2 - has_base, 0.1)][
            :: -1 if direction == "store" else 1
        ]
        operands += [generate_operand(rng, False, 2, 0.4) if has_base else "off"] * (unit == "global")
    modifiers = rng.sample(MODIFIERS[1:20], rng.choice((0, 1, 1, 2)))
    return f"{unit}_{direction}_{suffix} {', '.join(operands)} {modifier} {' '.join(modifiers)}"


def generate_instructions(rng, cpu, count):
    generators = [generate_alu] * 6 + [generate_access] * 3 + [generate_vopd] * (cpu.family is GFX11)
    lines = [rng.choice(generators)(rng, cpu) for _ in range(count)]
    return FIXED_INSTRUCTIONS + [
        f"{line} {rng.choice(MODIFIERS)}" if rng.random() < 0.08 else line for line in lines
    ]


def find_disagreements(llvm_mc, cpu, lines):
    """Returns the lines on which the decoder contradicts llvm-mc, and the number that it decoded."""
    command = [llvm_mc, "-triple=amdgcn-amd-amdpal", f"-mcpu={cpu.name}", "-show-encoding"]
    text = "".join(f"line{index}:\n{line}\n" for index, line in enumerate(lines))
    process = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    errors = {
        int(number) // 2 - 1: message
        for number, message in re.findall(r":(\d+):\d+: error: (.*)", process.stderr)
    }
    sizes = {
        int(index): data.count(",") + 1
        for index, data in re.findall(r"line(\d+):\s+.*encoding: \[(.*)\]", process.stdout)
    }
    disagreements, decoded_count = [], 0
    for index, line in enumerate(lines):
        try:
            semantics = decode_statement(parse_assembly(line).get_function(None).statements[0], cpu)
        except Unsupported:
            continue
        except InputError as error:
            if index not in errors:
                disagreements.append(f"{line}: only llvm-mc accepts it: {error.message}")
            continue
        decoded_count += 1
        if index in errors:
            disagreements.append(f"{line}: only llvm-mc rejects it: {errors[index]}")
        elif semantics.size != sizes[index]:
            disagreements.append(f"{line}: the size is {sizes[index]}, not {semantics.size}")
    return disagreements, decoded_count

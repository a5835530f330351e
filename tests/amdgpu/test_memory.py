"""Addressing modes, merged accesses and scalar loads: where they apply, and where they must not."""

import re

import pytest

from testlib.amdgpu.differential import HSA, PAL, DifferentialCase
from testlib.amdgpu.listing import list_instructions, list_mnemonics
from verifier.amdgpu.abi.calling_conventions import compute_function_abi
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.codegen.expand import expand_instructions
from verifier.amdgpu.codegen.passes.hazards import pad_hazards
from verifier.amdgpu.codegen.passes.waits import Nop
from verifier.amdgpu.emulator.call import CallInputs, call_function
from verifier.amdgpu.emulator.memory import Memory
from verifier.amdgpu.emulator.wave import Wave
from verifier.amdgpu.isa.memory_opcodes import OPCODES_BY_ACCESS, AddressingMode, MemoryAccessKind
from verifier.amdgpu.isa.opcode import VGPR
from verifier.amdgpu.mir.machine_function import MachineInstr, Register
from verifier.amdgpu.subtarget import CPUS
from verifier.ir.parser.module import load_module
from verifier.support.diagnostics import Unsupported


def format_function(header, *lines):
    """In `header` and `lines`, `P` abbreviates `ptr addrspace(1)`, and `%p+8` a GEP of %p by 8 bytes."""
    text = "\n".join(lines)
    offsets = dict.fromkeys(re.findall(r"%(\w+)\+(\d+)", text))
    geps = [f"%{base}.{offset} = getelementptr i8, P %{base}, i64 {offset}" for base, offset in offsets]
    text = "\n".join([f"define {header} {{", *geps, re.sub(r"(%\w+)\+", r"\1.", text), "ret void", "}\n"])
    return re.sub(r"\bP\b", "ptr addrspace(1)", text)


def list_accesses(assembly):
    return [mnemonic for mnemonic in list_mnemonics(assembly) if "load" in mnemonic or "store" in mnemonic]


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [("", "load_dword store_dword load_dword store_dword"), ("noalias", "load_dwordx2 store_dwordx2")],
)
def test_accesses_merge_only_across_non_aliasing_accesses(attribute, expected, compile_ir):
    text = format_function(
        f"void @f(P {attribute} %p, P %q)",
        *("%a = load i32, P %p", "store i32 %a, P %q", "%b = load i32, P %p+4", "store i32 %b, P %q+4"),
    )
    assert list_accesses(compile_ir("gfx900", text)) == [f"global_{suffix}" for suffix in expected.split()]


@pytest.mark.parametrize("cpu", CPUS)
def test_overlapping_accesses_keep_their_order(cpu, compile_and_check):
    lines = [
        *("store i64 %x, P %p", "%a = load i32, P %p+8", "store i8 7, P %p+5", "store i32 %a, P %p+8"),
        *("%b = load i32, P %p+4", "store i64 %x, P %p+4", "store i32 %b, P %p+12", "store i32 1, P %p"),
    ]
    compile_and_check(
        cpu,
        format_function(
            "void @f(P %p, i64 %x)", *[f"{line}, align {1 if 'i8' in line else 4}" for line in lines]
        ),
    )


@pytest.mark.parametrize(("loaded_value", "expected_shifted_value"), [(1, 0), (0x12345678, 0x123456)])
def test_range_metadata_does_not_apply_to_another_load(loaded_value, expected_shifted_value, compile_ir):
    """Outside the range, only %a is poison: %b still has the value in memory."""
    text = format_function(
        "void @f(P %p, P %q)",
        *("%a = load i32, P %p, !range !{i32 0, i32 2}", "%b = load i32, P %p", "%c = lshr i32 %b, 8"),
        *("%d = freeze i32 %a", "store i32 %c, P %q", "store i32 %d, P %q+8"),
    )
    arguments = [0x1000, 0x2000]
    wave = Wave(CPUS["gfx900"], 1, Memory())
    wave.memory.store_integer(arguments[0], 4, loaded_value)
    (function,) = load_module(text).functions
    signature = compute_function_abi(function, CPUS["gfx900"], PAL)
    inputs = CallInputs([{0: address} for address in arguments], {})
    call_function(
        wave, parse_assembly(compile_ir("gfx900", text)).get_function("f"), function, signature, inputs
    )
    assert wave.memory.load_integer(0x2000, 4) == expected_shifted_value
    if loaded_value < 2:  # Otherwise %d is a frozen poison value, which is arbitrary.
        assert wave.memory.load_integer(0x2008, 4) == loaded_value


@pytest.mark.parametrize(
    ("header", "store_pointer", "load", "expected"),
    [
        ("amdgpu_cs void @f(P inreg %p, P inreg %q)", "%q", "i32, P %p", "global_load_dword"),
        ("amdgpu_cs void @f(P inreg noalias %p, P inreg %q)", "%q", "i32, P %p", "s_load_dword"),
        ("amdgpu_cs void @f(P inreg %p, P inreg %q)", "%p+4", "i32, P %p", "s_load_dword"),
        ("amdgpu_cs void @f(P inreg %p, P inreg %q)", "%p+4", "i16, P %p, align 4", "s_load_dword"),
        ("amdgpu_cs void @f(P inreg align 4 %p, P inreg %q)", "%p+4", "i8, P %p+3", "s_load_dword"),
        ("amdgpu_cs void @f(P inreg %p, P inreg %q)", "%p+2", "i16, P %p, align 4", "global_load_ushort"),
        ("amdgpu_cs void @f(P inreg %p, P inreg %q)", "%p+4", "i16, P %p", "global_load_ushort"),
        ("void @f(P inreg %p, P inreg %q)", "%p+4", "i32, P %p", "global_load_dword"),
    ],
)
def test_scalar_load_requires_aligned_unclobbered_dword(
    header, store_pointer, load, expected, compile_and_check
):
    loaded_type = load.partition(",")[0]
    text = format_function(
        header, f"store i8 1, P {store_pointer}", f"%a = load {load}", f"store {loaded_type} %a, P %q+64"
    )
    assert list_accesses(compile_and_check("gfx900", text))[1] == expected


@pytest.mark.parametrize(
    ("index", "has_base"),
    [("and i32 %i, 1073741823", True), ("and i32 %i, 2147483647", False), ("or i32 %i, -16", False)],
)
@pytest.mark.parametrize("cpu", ["gfx900", "gfx1030", "gfx1100"])
def test_scalar_base_requires_32_bit_offset(cpu, index, has_base, compile_and_check):
    lines = f"%j = {index}", "%q = getelementptr i32, P %p, i32 %j", "store i32 %i, P %q"
    assembly = compile_and_check(cpu, format_function("amdgpu_cs void @f(P inreg %p, i32 %i)", *lines))
    assert ("off" not in list_instructions(assembly)[-2]) == has_base


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("attribute", ["", "inreg"])
def test_boundary_offsets_match_reference_and_assemble(cpu, attribute, compile_and_check, assemble):
    lines = []
    for n, offset in enumerate(
        [1020, 1024, 2044, 2048, 4092, 4096, -4, -2048, -2052, -4100, 1 << 20, 1 << 32]
    ):
        lines += f"%q{n} = getelementptr i8, P %p, i64 {offset}", f"%x{n} = load i32, P %q{n}"
    lines += [f"store i32 %x{n}, P %q{11 - n}" for n in range(12)]
    assemble(cpu, compile_and_check(cpu, format_function(f"amdgpu_cs void @f(P {attribute} %p)", *lines)))


@pytest.mark.parametrize(("triple", "expected_count"), [(PAL, 8), (HSA, 2)])
def test_only_amdhsa_allows_unaligned_dword_access(triple, expected_count, compile_and_check):
    text = format_function(
        "void @f(P %p, P %q)", "%a = load i32, P %p+1, align 1", "store i32 %a, P %q+3, align 1"
    )
    assert len(list_accesses(compile_and_check("gfx900", text, triple))) == expected_count


@pytest.mark.parametrize(
    ("destinations", "is_padded"), [((4, 5), False), ((0, 5), True), ((4, 2), True), ((4, 1), True)]
)
def test_load_clause_is_broken_only_if_replay_is_unsafe(destinations, is_padded):
    def create_load(destination, address):
        pointer = Register(VGPR, number=address), Register(VGPR, number=address + 1)
        return MachineInstr(
            OPCODES_BY_ACCESS[MemoryAccessKind(AddressingMode.GLOBAL, 32, False)],
            [(Register(VGPR, number=destination),)],
            [pointer],
        )

    first, second = map(create_load, destinations, (0, 2))
    assert pad_hazards([first, second], CPUS["gfx900"]) == [first, *[Nop(1)] * is_padded, second]


def assert_same_stores(compile_ir, cpu, header, lines, expanded_lines):
    """Compares the code for `lines` with the reference execution of the equivalent `expanded_lines`."""
    DifferentialCase(format_function(header, *expanded_lines)).check(
        compile_ir(cpu, format_function(header, *lines)), cpu
    )


@pytest.mark.parametrize("cpu", ["gfx700", "gfx900"])
@pytest.mark.parametrize("alignment", ["", "align 2", "align 16"])
def test_small_memmove_and_memset_match_bytewise_expansion(cpu, alignment, compile_ir):
    header, stores = "void @f(P %p, P %q, i8 %b)", [f"store i8 %x{n}, P %p+{n}" for n in range(23)]
    move = f"call void @llvm.memmove.p1.p1.i64(P {alignment} %p, P align 4 %q+4, i64 23, i1 false)"
    assert_same_stores(
        compile_ir, cpu, header, [move], [f"%x{n} = load i8, P %q+{n + 4}" for n in range(23)] + stores
    )
    fill = f"call void @llvm.memset.p1.i64(P {alignment} %p, i8 %b, i64 7, i1 false)"
    assert_same_stores(compile_ir, cpu, header, [fill], [f"store i8 %b, P %p+{n}" for n in range(7)])


def test_aligned_memcpy_uses_one_load_and_one_store(compile_ir):
    copy = "call void @llvm.memcpy.p1.p1.i64(P align 4 %p, P align 4 %q, i64 16, i1 false)"
    assembly = compile_ir("gfx900", format_function("void @f(P %p, P %q)", copy))
    assert list_mnemonics(assembly) == ["global_load_dwordx4", "global_store_dwordx4"]


@pytest.mark.parametrize(("size", "expected_alignments"), [(7, [8, 4, 2]), (13, [8, 4, 8, 4])])
def test_expanded_memcpy_alignment_accounts_for_offset(size, expected_alignments):
    copy = f"call void @llvm.memcpy.p1.p1.i64(P align 8 %p, P align 8 %q, i64 {size}, i1 false)"
    (function,) = load_module(format_function("void @f(P %p, P %q)", copy)).functions
    expand_instructions(function)
    alignments = [
        instruction.alignment
        for instruction in function.list_instructions()
        if instruction.opcode in ("load", "store")
    ]
    assert alignments == 2 * expected_alignments


@pytest.mark.parametrize("size_and_volatility", ["i64 %n, i1 false", "i64 4, i1 true", "i64 257, i1 false"])
def test_variable_volatile_or_large_memcpy_is_unsupported(size_and_volatility, compile_ir):
    with pytest.raises(Unsupported, match=r"llvm\.memcpy"):
        compile_ir(
            "gfx900",
            format_function(
                "void @f(P %p, P %q, i64 %n)",
                f"call void @llvm.memcpy.p1.p1.i64(P %p, P %q, {size_and_volatility})",
            ),
        )


@pytest.mark.parametrize("cpu", ["gfx803", "gfx1100"])
def test_pointer_icmp_and_select_match_reference(cpu, compile_and_check):
    lines = [
        *("%c = icmp ult P %p, %q", "%low = select i1 %c, P %p, P %q", "%d = icmp eq P %p, %low"),
        *("%maybe = select i1 %d, P null, P %p", "%e = icmp ne P null, %maybe", "store i1 %e, P %low"),
    ]
    compile_and_check(cpu, format_function("void @f(P %p, P inreg %q)", *lines))


def test_invariant_load_is_scalar_in_callable_function(compile_ir):
    text = format_function(
        "void @f(P inreg %p, P %q)", "%a = load i32, P %p, !invariant.load !{}", "store i32 %a, P %q"
    )
    assert list_accesses(compile_ir("gfx900", text))[0] == "s_load_dword"


@pytest.mark.parametrize(
    ("triple", "alignment", "expected_count"), [(PAL, 4, 2), (PAL, 2, 4), (PAL, 1, 5), (HSA, 1, 2)]
)
def test_narrow_constant_stores_merge_if_aligned(triple, alignment, expected_count, compile_and_check):
    lines = [f"store i8 -1, P %p, align {alignment}", *[f"store i8 {n}, P %p+{n}" for n in (3, 1, 4, 2)]]
    assert (
        len(list_accesses(compile_and_check("gfx900", format_function("void @f(P %p)", *lines), triple)))
        == expected_count
    )


def test_narrow_flat_loads_share_an_address(compile_and_check):
    loads = [f"%x{n} = load i{bits}, P %p+{n}" for n, bits in ((1, 8), (0, 8), (2, 16), (4, 16))]
    uses = [
        "%s = sext i8 %x0 to i16",
        "%t = zext i8 %x1 to i16",
        "%u = sub i16 %s, %t",
        "%v = mul i16 %x2, %x4",
    ]
    text = format_function("void @f(P %p, P %q)", *loads, *uses, "%w = xor i16 %u, %v", "store i16 %w, P %q")
    assert list_accesses(compile_and_check("gfx803", text, HSA))[:-1] == [
        "flat_load_ushort",
        "flat_load_dword",
    ]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(("mask", "needs_add"), [(255, False), (-1, True)])
def test_small_index_folds_into_scalar_load(cpu, mask, needs_add, compile_and_check, assemble):
    lines = (
        f"%j = and i32 %i, {mask}",
        "%g = getelementptr i32, P %p+64, i32 %j",
        "%x = load i64, P %g, align 4",
    )
    assembly = compile_and_check(
        cpu,
        format_function("amdgpu_cs void @f(P inreg %p, i32 inreg %i, P %q)", *lines, "store i64 %x, P %q"),
    )
    assemble(cpu, assembly)
    assert ("s_addc_u32" in list_mnemonics(assembly)) == needs_add


def test_independent_loads_are_issued_before_first_use(compile_and_check):
    lines = "%a = load i32, P %p", "%b = mul i32 %a, %a", "%c = load i32, P %p+64", "%d = xor i32 %b, %c"
    mnemonics = list_mnemonics(
        compile_and_check("gfx1030", format_function("void @f(P %p)", *lines, "store i32 %d, P %p"))
    )
    assert mnemonics[:3] == ["global_load_dword", "global_load_dword", "v_mul_lo_u32"]

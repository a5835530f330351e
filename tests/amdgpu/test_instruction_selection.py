"""Every operation compiles, and the generated code has the expected instructions."""

import random
import re
from pathlib import Path

import pytest

from testlib.amdgpu.differential import CORPUS, split_functions
from testlib.amdgpu.listing import list_mnemonics
from testlib.amdgpu.programs import IR_OPS
from verifier.amdgpu.abi.types import SUPPORTED_WIDTHS
from verifier.amdgpu.subtarget import CPUS, Feature

FILECHECK_PATHS = [Path(__file__).with_name(name) for name in ("func.ll", "shader.ll")]
FUNCTIONS = {
    re.search(r"@(\w+)", text)[1]: text for path in CORPUS for text in split_functions(path.read_text())
}
DIVISIONS = ("udiv", "sdiv", "urem", "srem")
#: Before gfx900 the scalar unit has no s_mul_hi, which wide multiplication and division need.
MULHI_OPERATIONS = ("mul", "umulo", "smulo", *DIVISIONS)


def format_operation(op, width, last_operand="%b"):
    """Returns IR that defines %r as `op` applied to %a and `last_operand`, and the width of %r."""
    type_name = f"i{width}"
    values = (
        [*["%a", "%c"][: len(op.operand_types) - 1], last_operand] if len(op.operand_types) > 1 else ["%a"]
    )
    if op.name == "select":
        return (
            f"%t = icmp ult {type_name} %a, %c\n%r = select i1 %t, {type_name} %a, {type_name} {last_operand}",
            width,
        )
    if not op.llvm_name.startswith("llvm."):
        return f"%r = {op.name} {type_name} {', '.join(values)}", 1 if op.result_types == (1,) else width
    arguments = ", ".join([f"{type_name} {value}" for value in values] + ["i1 false"] * bool(op.flags))
    if op.result_types == ("U",):
        return f"%r = call i8 @{op.llvm_name}.i8.{type_name}({arguments})", 8
    if len(op.result_types) == 1:
        return f"%r = call {type_name} @{op.llvm_name}.{type_name}({arguments})", width
    struct_type = f"{{{type_name}, i1}}"
    extracts = "".join(f"%p{index} = extractvalue {struct_type} %p, {index}\n" for index in (0, 1))
    return (
        f"%p = call {struct_type} @{op.llvm_name}.{type_name}({arguments})\n{extracts}"
        f"%r = select i1 %p1, {type_name} %c, {type_name} %p0",
        width,
    )


def format_function(name, width, lines, result_width, is_uniform):
    """A uniform result is returned in SGPRs, so v_readfirstlane appears only if the VALU computes it."""
    parameters = ", ".join(f"i{width} {'inreg ' * is_uniform}%{letter}" for letter in "abc")
    return_width = max(result_width, 32)
    extension = (
        f"%z = {'zext' if result_width < return_width else 'bitcast'} i{result_width} %r to i{return_width}"
    )
    header = f"define {'amdgpu_ps ' * is_uniform}i{return_width} @{name}({parameters})"
    return f"{header} {{\n{lines}\n{extension}\nret i{return_width} %z\n}}\n"


def generate_operation_functions(width, is_uniform):
    """Maps each function name to the operation's name and the function's IR."""
    functions = {}
    for index, op in enumerate(IR_OPS):
        if op.name in ("zext", "sext", "trunc"):
            target_widths = [
                target_width
                for target_width in SUPPORTED_WIDTHS
                if target_width != width and (target_width < width) == (op.name == "trunc")
            ]
            bodies = [
                (f"%r = {op.name} i{width} %a to i{target_width}", target_width)
                for target_width in target_widths
            ]
        elif op.name == "bswap" and width < 16:
            bodies = []
        else:
            bodies = [
                format_operation(op, width, ("7" if width > 1 else "1") if op.name in DIVISIONS else "%b")
            ]
        for lines, result_width in bodies:
            name = f"f{index}_{result_width}"
            functions[name] = op.name, format_function(name, width, lines, result_width, is_uniform)
    return functions


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("width", SUPPORTED_WIDTHS)
def test_every_operation_compiles_and_stays_scalar_if_uniform(width, cpu, compile_ir):
    assert "v_" in compile_ir(
        cpu, "".join(text for _, text in generate_operation_functions(width, False).values())
    )
    uniform_functions = generate_operation_functions(width, True)
    assembly = compile_ir(cpu, "".join(text for _, text in uniform_functions.values()))
    for name, (op, _) in uniform_functions.items():
        vector_mnemonics = {
            mnemonic for mnemonic in list_mnemonics(assembly, name) if mnemonic.startswith("v_")
        }
        if op in MULHI_OPERATIONS and Feature.GFX9_INSTS not in CPUS[cpu].features:
            vector_mnemonics = {
                mnemonic
                for mnemonic in vector_mnemonics
                if not mnemonic.startswith(("v_mul_hi", "v_mov", "v_readfirst"))
            }
        assert not vector_mnemonics, op


@pytest.mark.parametrize("width", SUPPORTED_WIDTHS[1:])
@pytest.mark.parametrize("op", DIVISIONS)
def test_division_by_constant_matches_reference(op, width, compile_and_check):
    """The divisors cover each kind of magic multiplier."""
    sign_bit = 1 << width - 1
    divisors = [
        2,
        3,
        7,
        14,
        56,
        64,
        -3,
        -7,
        -sign_bit,
        sign_bit - 1,
        random.Random(width).randrange(3, sign_bit),
    ]
    texts = [
        format_function(f"f{index}", width, f"%r = {op} i{width} %a, {divisor}", width, False)
        for index, divisor in enumerate(divisors[: 4 if width == 128 else None])
    ]
    compile_and_check("gfx900", "".join(texts))


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("path", FILECHECK_PATHS, ids=lambda path: path.name)
def test_idioms_match_filecheck_patterns(path, cpu, compile_and_check, assemble, run_llvm_tool):
    text = path.read_text()
    assembly = compile_and_check(cpu, text)
    assemble(cpu, assembly)
    (prefixes,) = re.findall(rf"--mcpu {cpu} \| FileCheck %s (\S+)", text)
    run_llvm_tool("FileCheck", path, prefixes, text=assembly)


@pytest.mark.parametrize("cpu", CPUS)
def test_reassociation_leaves_one_vector_add_per_dword(cpu, compile_ir):
    names = [name for name in FUNCTIONS if re.match("reassoc_(?!.*(negative|loop))", name)]
    assert len(names) == 15
    for name in names:
        vector_adds = re.findall(r"\bv_(?:dual_)?(?:add|sub)", compile_ir(cpu, FUNCTIONS[name]))
        assert len(vector_adds) == 1 + ("i64" in name), name


@pytest.mark.parametrize("cpu", CPUS)
def test_sum_of_absolute_differences_selects_v_sad_u8(cpu, compile_ir):
    assert list_mnemonics(compile_ir(cpu, FUNCTIONS["sad_4x8"]), "sad_4x8") == ["v_sad_u8"]

"""Every exact floating-point operation, against LLVM's JIT and its constant folder."""

import ctypes
import itertools
import re
import subprocess
from random import Random

import llvmlite.binding as binding
import pytest

from testlib.amdgpu.reference import get_host_target
from verifier.ops.float_choices import TARGET_PAYLOAD
from verifier.ops.floating import FLOAT_OPS, FloatContext
from verifier.ops.op import StateValue
from verifier.smt.floating.sampling import list_special_values
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.floats import FORMATS

FLOAT_TYPES = ("half", "bfloat", "float", "double")
INTEGER_TYPES = ("i1", "i8", "i32", "i64")
BINARY_INSTRUCTIONS = ("fadd", "fsub", "fmul", "fdiv", "frem")
CASTS = ("fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui")
ROUNDING_CONVERSIONS = ("lrint", "llrint", "lround", "llround")
CLASS_MASKS = (*[1 << bit for bit in range(10)], 3, 96, 615)
EXACT_OPS = [op for op in FLOAT_OPS.values() if op.is_exact and op.name != "copy"]
FOLDED_OPS = [op for op in EXACT_OPS if op.name not in ROUNDING_CONVERSIONS]


def get_width(type):
    return FORMATS[type].width if type in FORMATS else int(type[1:])


def list_signatures(name, float_types):
    """Each has the result type, and then the type of each operand or its constant value."""
    if name in ("fpext", "fptrunc"):
        pairs = [(a, b) for a in float_types for b in float_types if get_width(a) > get_width(b)]
        return pairs if name == "fpext" else [pair[::-1] for pair in pairs]
    if name.endswith("tofp"):
        return list(itertools.product(float_types, INTEGER_TYPES))
    if name.startswith("fpto") or name in ROUNDING_CONVERSIONS:
        return list(itertools.product(INTEGER_TYPES if name[0] == "f" else ["i64"], float_types))
    if name == "is.fpclass":
        return list(itertools.product(["i1"], float_types, CLASS_MASKS))
    if name == "ldexp":
        return [(type, type, "i32") for type in float_types]
    is_binary = name in BINARY_INSTRUCTIONS or name.startswith(("fcmp", "min", "max", "copysign"))
    arity = 3 if name in ("fma", "fmuladd") else 1 + is_binary
    return [("i1" if name.startswith("fcmp") else type, *[type] * arity) for type in float_types]


def print_function(function_name, name, signature, parameters, inputs):
    """A function from integers to an `i64`. `inputs` are the operands' bits, as `i64` values."""
    result_type, *operand_types = signature
    lines, operands = [], []
    for index, type in enumerate(operand_types):
        if isinstance(type, int):
            operands.append(f"i32 {type}")
            continue
        width = get_width(type)
        lines.append(f"%b{index} = {'trunc' if width < 64 else 'bitcast'} i64 {inputs[index]} to i{width}")
        lines.append(f"%x{index} = bitcast i{width} %b{index} to {type}")
        operands.append(f"{type} %x{index}")
    if name in CASTS:
        lines.append(f"%r = {name} {operands[0]} to {result_type}")
    elif name in (*BINARY_INSTRUCTIONS, "fneg") or name.startswith("fcmp"):
        lines.append(f"%r = {name} {operands[0]}" + ", %x1" * (len(operands) - 1))
    else:
        lines.append(f"%r = call {result_type} @llvm.{name}({', '.join(operands)})")
    width = get_width(result_type)
    lines.append(f"%b = bitcast {result_type} %r to i{width}")
    lines.append(f"%z = {'zext' if width < 64 else 'bitcast'} i{width} %b to i64")
    return "\n".join([f"define i64 @{function_name}({parameters}) {{", *lines, "ret i64 %z", "}"])


def generate_rows(signature, count):
    random = Random(0)

    def generate_value(type):
        if isinstance(type, int):
            return type
        width = get_width(type)
        if type not in FORMATS:
            return random.getrandbits(random.randint(1, width)) ^ random.choice((0, (1 << width) - 1))
        format = FORMATS[type]
        limit = format.round_magnitude(1, random.choice((0, 7, 8, 31, 32, 63, 64))) + random.randint(-1, 1)
        moderate = format.one + random.randrange(-3 * format.min_normal, 12 * format.min_normal)
        special = random.choice(list_special_values(format))
        value = random.choice((special, special, limit, moderate, random.getrandbits(width)))
        return value ^ random.getrandbits(1) * format.sign_mask

    corner_values = [
        [sign | value for sign in (0, FORMATS[type].sign_mask) for value in (0, FORMATS[type].infinity)]
        if type in FORMATS
        else [generate_value(type)]
        for type in signature[1:]
    ]
    return [
        *itertools.product(*corner_values),
        *[list(map(generate_value, signature[1:])) for _ in range(count)],
    ]


def compile_checker(op, signature):
    """Returns a function of the operands and LLVM's result: whether ours is poison, and whether it can be LLVM's."""
    result_type, *operand_types = signature
    variables = [
        t.var(f"x{index}", get_width(type) if isinstance(type, str) else 32)
        for index, type in enumerate(operand_types)
    ]
    operands = [
        t.const(type, 32) if isinstance(type, int) else x
        for type, x in zip(operand_types, variables, strict=True)
    ]
    observed, flag = t.var("observed", get_width(result_type)), t.var("flag", 1)
    context = FloatContext(
        0, tuple(map(FORMATS.get, operand_types)), FORMATS.get(result_type), observed.width,
        lambda width: flag if width == 1 else observed,
    )  # fmt: skip
    bits, poison = op.apply_semantics(context, list(map(StateValue, operands)))
    evaluate = compile_terms([poison, t.eq(bits, observed)], [*variables, observed, flag, TARGET_PAYLOAD])
    return lambda row, result: max(evaluate(*row, result, choice, 0) for choice in (0, 1))


@pytest.mark.parametrize("op", EXACT_OPS, ids=lambda op: op.name)
def test_results_match_jit(op):
    """The JIT has no runtime library for the 16-bit formats.

    Unlike the LangRef and the constant folder, x86 code for `minnum` and `maxnum` does not order the two zeros.
    """
    signatures = list_signatures(op.name, FLOAT_TYPES[2:])
    functions = [
        print_function(f"f{index}", op.name, signature, "i64 %a, i64 %b., i64 %c", ["%a", "%b.", "%c"])
        for index, signature in enumerate(signatures)
    ]
    module = binding.parse_assembly("\n".join(functions))
    engine = binding.create_mcjit_compiler(module, get_host_target().create_target_machine(opt=0))
    engine.finalize_object()
    for index, signature in enumerate(signatures):
        run = ctypes.CFUNCTYPE(*[ctypes.c_uint64] * 4)(engine.get_function_address(f"f{index}"))
        check = compile_checker(op, signature)
        for row in generate_rows(signature, 800 // len(signatures)):
            if op.name in ("minnum", "maxnum") and {*row} == {0, FORMATS[signature[0]].sign_mask}:
                continue
            result = run(*[*row, 0, 0][:3])
            assert any(check(row, result)), (signature, list(map(hex, row)), hex(result))


@pytest.mark.parametrize("op", FOLDED_OPS, ids=lambda op: op.name)
def test_results_and_poison_match_constant_folder(op, llvm):
    signatures = list_signatures(op.name, FLOAT_TYPES)
    cases = [
        (signature, row)
        for signature in signatures
        for row in generate_rows(signature, 320 // len(signatures))
    ]
    module = "\n".join(
        print_function(f"f{index}", op.name, signature, "", row)
        for index, (signature, row) in enumerate(cases)
    )
    output = subprocess.run(
        [llvm("opt"), "-S", "-passes=instsimplify"], input=module, capture_output=True, text=True, check=True
    ).stdout
    results = re.findall(r"ret i64 (\S+)", output)
    assert sum(result[0] != "%" for result in results) > len(cases) // 4
    checkers = {signature: compile_checker(op, signature) for signature in signatures}
    for (signature, row), result in zip(cases, results, strict=True):
        if result[0] != "%":
            is_poison, is_equal = checkers[signature](
                row, 0 if result == "poison" else int(result) % (1 << 64)
            )
            assert is_poison if result == "poison" else is_equal and not is_poison, (
                signature,
                list(map(hex, row)),
                result,
            )

"""Every operation and flag, against LLVM's JIT and its constant folder."""

import ctypes
import itertools
import re
import subprocess

import llvmlite.binding as binding
import pytest

from testlib.amdgpu.reference import get_host_target
from testlib.op_oracles import (
    EXPANSIONS,
    FLAG_POISON,
    OPS_WITH_IMMEDIATE_FLAG,
    POISON,
    UB,
    compile_semantics,
    enumerate_signatures,
    instantiate_template,
    list_flag_sets,
    print_op,
)
from testlib.samples import generate_samples
from verifier.ops.integer import OPS
from verifier.ops.op import FLAGS_BY_NAME, InstructionContext, StateValue, get_flag_names
from verifier.terms import term as t

WIDTHS = (1, 2, 3, 4, 8, 13, 16, 32, 48, 64, 65, 128)
CAST_WIDTHS = (1, 2, 3, 6, 32, 64, 128)
SLOT_SIZE = 16  # bytes for each operand and result


@pytest.fixture(scope="module")
def target():
    return get_host_target()


def build_oracle_function(name, op, operand_widths, result_widths):
    """A function that overwrites its operands with: UB, poison, one bit per flag, and the results."""
    lines = []
    for i, (operand, width) in enumerate(zip("abc", operand_widths, strict=False)):
        lines += [
            f"%at{i} = getelementptr i128, ptr %io, i32 {i}",
            f"%in{i} = load i128, ptr %at{i}, align 1",
            f"%{operand} = {'trunc' if width < 128 else 'bitcast'} i128 %in{i} to i{width}",
        ]
    slots = itertools.count()

    def emit_store(width, value):
        i = next(slots)
        return [
            f"%to{i} = getelementptr i128, ptr %io, i32 {i}",
            f"%out{i} = {'zext' if width < 128 else 'bitcast'} i{width} {value} to i128",
            f"store i128 %out{i}, ptr %to{i}, align 1",
        ]

    def emit_condition(label, template):
        renamed_template = re.sub(r"%(?!(?:a|b|r0)\b)", f"%{label}.", template)
        return instantiate_template(renamed_template, operand_widths, result_widths) + emit_store(
            1, f"%{label}.p"
        )

    for label, table in (("ub", UB), ("poison", POISON)):
        lines += emit_condition(label, table.get(op.name, "%p = or i1 0, 0"))
        lines += [f"br i1 %{label}.p, label %done, label %no.{label}", f"no.{label}:"]
    if op.llvm_name:
        lines += print_op(op, 0, ["%a", "%b", "%c"][: len(operand_widths)], operand_widths, result_widths)
    else:
        lines += instantiate_template(EXPANSIONS[op.name], operand_widths, result_widths)
    for word in get_flag_names(op.flags):
        lines += emit_condition(word, FLAG_POISON[op.name.split()[0], word])
    for i, width in enumerate(result_widths):
        lines += emit_store(width, f"%r{i}")
    return "\n".join([f"define void @{name}(ptr %io) {{", *lines, "br label %done", "done:", "ret void", "}"])


@pytest.mark.parametrize("op", OPS.values(), ids=str)
def test_values_flags_and_ub_match_jit(op, target):
    """An operation or flag that has no oracle fails here with a KeyError."""
    signatures = list(
        enumerate_signatures(op, CAST_WIDTHS if "U" in op.operand_types + op.result_types else WIDTHS)
    )
    assert signatures
    module = binding.parse_assembly(
        "\n".join(build_oracle_function(f"f{i}", op, *signature) for i, signature in enumerate(signatures))
    )
    module.verify()
    engine = binding.create_mcjit_compiler(module, target.create_target_machine(opt=1))
    engine.finalize_object()
    masks = [FLAGS_BY_NAME[word].value for word in get_flag_names(op.flags)]
    for i, (operand_widths, result_widths) in enumerate(signatures):
        run_oracle = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(engine.get_function_address(f"f{i}"))
        models = {
            flags: compile_semantics(op, flags, operand_widths, result_widths) for flags in list_flag_sets(op)
        }
        slot_count = 2 + len(masks) + len(result_widths)
        for operands in generate_samples(operand_widths):
            io = ctypes.create_string_buffer(
                b"".join(x.to_bytes(SLOT_SIZE, "little") for x in operands), 8 * SLOT_SIZE
            )
            run_oracle(io)
            ub, poison, *rest = (
                int.from_bytes(io[k * SLOT_SIZE : (k + 1) * SLOT_SIZE], "little") for k in range(slot_count)
            )
            violated_flags = sum(mask for mask, bit in zip(masks, rest, strict=False) if bit)
            for flags, evaluate_op in models.items():
                actual_ub, *results = evaluate_op(*operands, *[0] * len(operand_widths))
                case = (flags, operand_widths, result_widths, operands)
                assert actual_ub == ub, case
                if not ub:
                    assert results[1::2] == [bool(poison or flags & violated_flags)] * len(result_widths), (
                        case
                    )
                    assert results[1] or results[::2] == rest[len(masks) :], case


def fold_with_instsimplify(opt, cases):
    """The instsimplify result for each argument tuple of `print_op`: a number, `poison` or a register."""
    text = "".join(
        f"define i{case[4][0]} @f{i}() {{\n" + "\n".join(print_op(*case)) + f"\nret i{case[4][0]} %r0\n}}\n"
        for i, case in enumerate(cases)
    )
    process = subprocess.run([opt, "-S", "-passes=instsimplify"], input=text, text=True, capture_output=True)
    assert process.returncode == 0, process.stderr
    return re.findall(r"ret i\d+ (\S+)", process.stdout)


def test_poison_matches_constant_folder(llvm):
    """LLVM's constant folder gives poison for UB too. It ignores most flags, and any value refines poison."""
    names = ("add", "sub", "mul", "xor", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "select")
    cases = []
    for op in (
        OPS[name] for name in (*names, *OPS_WITH_IMMEDIATE_FLAG, "icmp ult", "zext", "sext", "trunc", "umin")
    ):
        for operand_widths, result_widths in enumerate_signatures(op, (2, 3)):
            for operands in itertools.product(*[[*range(1 << width), "poison"] for width in operand_widths]):
                cases += [
                    (op, f, operands, operand_widths, result_widths)
                    for f in (list_flag_sets(op) if op.name in OPS_WITH_IMMEDIATE_FLAG else [0])
                ]
    for (op, flags, operands, operand_widths, result_widths), folded in zip(
        cases, fold_with_instsimplify(llvm("opt"), cases), strict=True
    ):
        poison_bits = [int(operand == "poison") for operand in operands]
        numbers = [0 if operand == "poison" else operand for operand in operands]
        ub, bits, poison = compile_semantics(op, flags, operand_widths, result_widths)(*numbers, *poison_bits)
        case = (op, flags, operands, operand_widths)
        if ub or poison:
            assert folded == "poison", case
        else:
            assert int({"true": 1, "false": 0}.get(folded, folded)) % (1 << result_widths[0]) == bits, case


@pytest.mark.parametrize("op", [op for op in OPS.values() if op.name not in ("select", "freeze")], ids=str)
def test_poison_operand_propagates_to_every_result(op):
    operand_widths, result_widths = next(enumerate_signatures(op, (8, 16)))
    evaluate_op = compile_semantics(op, 0, operand_widths, result_widths)
    for poison_index in range(len(operand_widths)):
        ub, *results = evaluate_op(
            *[1] * len(operand_widths), *[int(i == poison_index) for i in range(len(operand_widths))]
        )
        assert all(results[1::2])
        assert ub == (op.name in UB and poison_index == 1)


@pytest.mark.parametrize(("name", "ub"), [("sdiv", 1), ("srem", 1), ("udiv", 0), ("urem", 0)])
def test_poison_divided_by_minus_one(name, ub):
    assert compile_semantics(OPS[name], 0, (8, 8), (8,))(5, 255, 1, 0)[0] == ub


def test_freeze_chooses_value_only_for_poison():
    x, choice = t.var("x", 8), t.var("choice", 8)
    context = InstructionContext(0, (8,), lambda width: choice)
    assert OPS["freeze"].apply_semantics(context, [StateValue(x, t.TRUE)]) == ((StateValue(choice),), t.FALSE)
    assert OPS["freeze"].apply_semantics(context, [StateValue(x)]) == ((StateValue(x),), t.FALSE)


def test_anyext_high_bits_are_nondeterministic():
    context = InstructionContext(0, (8,), lambda width: t.const(0xAF, width))
    assert OPS["anyext"].apply_semantics(context, [StateValue(t.const(0x5, 4))]).values == (
        StateValue(t.const(0xA5, 8)),
    )


@pytest.mark.parametrize("op", [op for op in OPS.values() if op.commuted_name], ids=str)
def test_swapped_op_is_equivalent_with_swapped_operands(op):
    """Exhaustive up to i4, and on boundary and random values at i64."""
    swapped_op = OPS[op.commuted_name]
    assert (swapped_op.commuted_name, swapped_op.flags, swapped_op.operand_types) == (
        op.name,
        op.flags,
        op.operand_types,
    )
    for (operand_widths, result_widths), flags in itertools.product(
        enumerate_signatures(op, (1, 2, 3, 4, 64)), list_flag_sets(op)
    ):
        evaluate_op, evaluate_swapped_op = (
            compile_semantics(op, flags, operand_widths, result_widths),
            compile_semantics(swapped_op, flags, operand_widths, result_widths),
        )
        for (a, b, *c), (p, q, *r) in itertools.product(
            generate_samples(operand_widths), generate_samples([1] * len(operand_widths))
        ):
            assert evaluate_op(a, b, *c, p, q, *r) == evaluate_swapped_op(b, a, *c, q, p, *r), (
                flags,
                operand_widths,
                a,
                b,
                c,
            )

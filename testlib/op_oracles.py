"""LLVM IR that computes, for each operation, its results and the conditions that the LangRef states."""

import itertools
import re

from verifier.ops.op import FLAGS_BY_NAME, InstructionContext, StateValue
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.widths import resolve_width

OPS_WITH_IMMEDIATE_FLAG = ("abs", "ctlz", "cttz")


def enumerate_signatures(op, widths):
    """Each well-typed choice from `widths`, as (operand widths, result widths)."""
    type_variables = sorted({slot for slot in op.operand_types + op.result_types if isinstance(slot, str)})
    for choice in itertools.product(widths, repeat=len(type_variables)):
        typing = dict(zip(type_variables, choice, strict=True))
        if all(
            order.is_satisfied(resolve_width(a, typing), resolve_width(b, typing))
            for a, order, b in op.constraints
        ):
            yield tuple(
                tuple(resolve_width(slot, typing) for slot in side)
                for side in (op.operand_types, op.result_types)
            )


def list_flag_sets(op):
    return [flags for flags in range(op.flags + 1) if not flags & ~op.flags]


def compile_semantics(op, flags, operand_widths, result_widths):
    """The semantics of `op`, as a function from operands and their poison bits to (UB, bits, poison, bits, ...)."""
    values = [StateValue(t.var(f"x{i}", width), t.var(f"p{i}", 1)) for i, width in enumerate(operand_widths)]
    effect = op.apply_semantics(
        InstructionContext(flags, result_widths, lambda width: t.const(0, width)), values
    )
    inputs = [value.bits for value in values] + [value.poison for value in values]
    return compile_terms([effect.ub, *itertools.chain(*effect.values)], inputs)


def print_op(op, flags, operands, operand_widths, result_widths):
    """The IR lines that compute the results of `op` into %r0 and %r1."""
    flag_text = " ".join(word for word, flag in FLAGS_BY_NAME.items() if flags & flag)
    typed_operands = [f"i{width} {operand}" for width, operand in zip(operand_widths, operands, strict=True)]
    if op.name in OPS_WITH_IMMEDIATE_FLAG:
        typed_operands.append(f"i1 {int(bool(flags))}")
    if len(result_widths) == 2:
        struct_type = f"{{i{result_widths[0]}, i1}}"
        fields = [f"%r{i} = extractvalue {struct_type} %pair, {i}" for i in (0, 1)]
        return [f"%pair = call {struct_type} @{op.llvm_name}({', '.join(typed_operands)})", *fields]
    if op.llvm_name.startswith("llvm."):
        return [f"%r0 = call i{result_widths[0]} @{op.llvm_name}({', '.join(typed_operands)})"]
    opcode, _, predicate = op.llvm_name.partition(" ")
    operand_text = (
        f"{typed_operands[0]}, {operands[1]}" if len(operand_widths) == 2 else ", ".join(typed_operands)
    )
    return [
        f"%r0 = {opcode} {flag_text} {predicate} {operand_text}"
        + (f" to i{result_widths[0]}" if op.constraints else "")
    ]


# Below, T is the type of the first operand, R that of the first result, and D is twice as wide as T.
# BITS is the width of T and MIN its least signed value. The operands are %a, %b and %c.


def _format_widened_op(extend, opcode):
    return f"%x = {extend} T %a to D; %y = {extend} T %b to D; %z = {opcode} D %x, %y; "


def _format_carry_op(opcode):
    return _format_widened_op("zext", opcode) + (
        f"%k = zext i1 %c to D; %s = {opcode} D %z, %k; %r0 = trunc D %s to T; "
        "%h = lshr D %s, BITS; %r1 = trunc D %h to i1"
    )


def _format_multiply_high(extend):
    return _format_widened_op(extend, "mul") + "%h = lshr D %z, BITS; %r0 = trunc D %h to T"


def _format_absolute_difference(extend):
    return _format_widened_op(extend, "sub") + "%m = call D @llvm.abs(D %z, i1 0); %r0 = trunc D %m to T"


#: IR expansions of the opcodes that LLVM IR does not have.
EXPANSIONS = {
    "addcarry": _format_carry_op("add"),
    "subcarry": _format_carry_op("sub"),
    "umulh": _format_multiply_high("zext"),
    "smulh": _format_multiply_high("sext"),
    "abdu": _format_absolute_difference("zext"),
    "abds": _format_absolute_difference("sext"),
    "split": "%v = bitcast T %a to <2 x R>; %r0 = extractelement <2 x R> %v, i32 0; "
    "%r1 = extractelement <2 x R> %v, i32 1",
    "join": "%x = zext T %a to D; %y = zext T %b to D; %h = shl D %y, BITS; %r0 = add D %h, %x",
    "anyext": "%r0 = zext T %a to R",  # `compile_semantics` chooses zeros.
    "ZExtOrTrunc": "%x = zext T %a to i256; %r0 = trunc i256 %x to R",
}


def _format_overflow_check(name):
    return f"%o = call {{T, i1}} @llvm.{name}.with.overflow(T %a, T %b); %p = extractvalue {{T, i1}} %o, 1"


def _format_round_trip_check(inverse):
    return f"%back = {inverse}; %p = icmp ne T %back, %a"


#: Templates that set %p if a flag causes poison. They may use the result without flags, %r0.
FLAG_POISON = {
    **{(name, f"n{s}w"): _format_overflow_check(s + name) for name in ("add", "sub", "mul") for s in "us"},
    ("shl", "nuw"): _format_round_trip_check("lshr T %r0, %b"),
    ("shl", "nsw"): _format_round_trip_check("ashr T %r0, %b"),
    **{
        (name, "exact"): "%n = call T @llvm.cttz(T %a, i1 0); %p = icmp ult T %n, %b"
        for name in ("lshr", "ashr")
    },
    **{(name, "exact"): _format_round_trip_check("mul T %r0, %b") for name in ("udiv", "sdiv")},
    ("trunc", "nuw"): _format_round_trip_check("zext R %r0 to T"),
    ("trunc", "nsw"): _format_round_trip_check("sext R %r0 to T"),
    ("or", "disjoint"): "%s = xor T %a, %b; %p = icmp ne T %s, %r0",
    ("zext", "nneg"): "%s = sext T %a to R; %p = icmp ne R %s, %r0",
    ("icmp", "samesign"): "%u = icmp ult T %a, %b; %s = icmp slt T %a, %b; %p = xor i1 %u, %s",
    ("abs", "int_min_poison"): "%p = icmp slt T %r0, 0",
    **{(name, "zero_poison"): "%p = icmp eq T %r0, BITS" for name in ("ctlz", "cttz")},
}

#: Templates that set %p if an operation is poison without any flag.
POISON = dict.fromkeys(("shl", "lshr", "ashr", "ushl.sat", "sshl.sat"), "%p = icmp uge T %b, BITS")

UB = {
    **dict.fromkeys(("udiv", "urem"), "%p = icmp eq T %b, 0"),
    **dict.fromkeys(
        ("sdiv", "srem"),
        "%z = icmp eq T %b, 0; %l = icmp eq T %a, MIN; %m = icmp eq T %b, -1; "
        "%o = and i1 %l, %m; %p = or i1 %z, %o",
    ),
}


def instantiate_template(template, operand_widths, result_widths):
    bits = operand_widths[0]
    substitutions = {
        "T": f"i{bits}",
        "R": f"i{result_widths[0]}",
        "D": f"i{2 * bits}",
        "BITS": bits,
        "MIN": -1 << bits - 1,
    }
    return re.sub(r"\b(T|R|D|BITS|MIN)\b", lambda match: str(substitutions[match[0]]), template).split("; ")

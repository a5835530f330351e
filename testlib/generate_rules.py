"""Seeded random rules, valid and invalid, and an oracle that evaluates them exhaustively at small widths."""

import itertools
import random
import re
from collections import defaultdict

from verifier.dsl.parser import parse_rules
from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.ops.integer import ICMP_PREDICATES, OPS
from verifier.ops.op import get_flag_names
from verifier.support.diagnostics import InputError
from verifier.terms.derived import build_disjunction
from verifier.terms.evaluate import compile_terms
from verifier.terms.term import collect_variables
from verifier.terms.widths import resolve_width
from verifier.verification.rules.execution import RuleExecutor

FRAGMENTS = {
    "sums": "add sub and or xor umin smax usub.sat sadd.sat abdu abs",
    "shifts": "shl lshr ashr shl lshr and or xor add sub fshl",
    "products": "mul mul udiv urem sdiv srem add sub shl lshr and umulh smulh",
    "counts": "ctlz cttz ctpop bitreverse and xor shl lshr sub",
}
CONSTANTS = [
    "C1", "C1", "C2", "0", "1", "-1", "2", "3", "-2", "width(%x) - 1", "1 << (width(%x) - 1)",
]  # fmt: skip
PRECONDITIONS = [
    "isPowerOf2(C1)", "C1 u< C2", "C1 < C2", "C1 == ~C2", "C1 + C2 == width(%x)", "isSignBit(C1)",
    "MaskedValueIsZero(%x, C1)", "isPowerOf2OrZero(C1 + 1)", "C1 != 0", "C1 & C2 == 0", "width(%x) u> 2",
    "C2 == 1 << C1", "log2(C1) == C2", "ComputeNumSignBits(%x) u> C1", "WillNotOverflowUnsignedMul(C1, C2)",
    "countTrailingZeros(C1) == 0", "C1 %u C2 == 0", "isKnownNonNegative(%x)",
]  # fmt: skip

#: (precondition, source, target) of rules in each fragment, as inputs for `mutate_rule`.
SEED_RULES = [
    ("", "umin (sub %x, %y), %x", "select (icmp ult %x, %y), %x, (sub %x, %y)"),
    ("", "add nsw (and %x, %y), (or %x, %y)", "add nsw %x, %y"),
    ("C1 u< C2", "shl (lshr exact %x, C1), C2", "shl %x, C2 - C1"),
    ("", "lshr (shl %x, C1), C1", "and %x, -1 u>> C1"),
    ("", "shl (add (lshr %x, C1), %y), C1", "and (add %x, (shl %y, C1)), -1 << C1"),
    ("ComputeNumSignBits(%x) u> C1", "shl %x, C1", "shl nsw %x, C1"),
    ("isPowerOf2(C1)", "udiv exact %x, C1", "lshr exact %x, log2(C1)"),
    ("isPowerOf2(C1)", "mul nuw %x, C1", "shl nuw %x, log2(C1)"),
    ("isPowerOf2(C1)", "urem %x, (shl C1, %y)", "and %x, (add (shl C1, %y), -1)"),
    ("WillNotOverflowUnsignedMul(C1, C2)", "udiv (udiv %x, C1), C2", "udiv %x, C1 * C2"),
    ("", "sdiv (mul nsw %x, %y), %y", "add %x, 0"),
    ("", "sub %x, (mul (sdiv %x, %y), %y)", "srem %x, %y"),
    ("", "zext (trunc nuw %x) to Ty", "add Ty %x, 0"),
    ("", "add (sext Ty %x), (sext Ty %y)", "add (sext %y), (sext %x)"),
    ("", "udiv (zext Ty %x), (zext Ty %y)", "zext (udiv %x, %y)"),
    ("", "trunc (shl (zext Ty %x), (zext Ty %y)) to Ty", "ushl.sat (and %x, 0), (and %y, 0)"),
    ("", "icmp slt (zext Ty %x), (zext Ty %y)", "icmp ult %x, %y"),
    ("", "trunc (lshr (mul (zext Ty %x), (zext Ty %y)), 1) to Ty", "lshr (mul nuw %x, %y), 1"),
    ("", "icmp eq (ctpop %x), 1", "icmp ugt (xor %x, (add %x, -1)), (add %x, -1)"),
    ("", "cttz (bitreverse %x)", "ctlz %x"),
    ("", "or (shl %x, C1), (lshr %y, (sub width(%x), C1))", "fshl %x, %y, C1"),
    ("", "join (trunc %x), (trunc %y)", "join (trunc %x), (trunc %y)"),
]

_POWER_OF_TWO_WIDTH = "isPowerOf2(width(%x))"

#: Valid rules that need the lemmas, the ring prover, the counting encoder or the residues of a width.
LEMMA_SEED_RULES = [
    ("", "add (ctpop (and %x, %y)), (ctpop (or %x, %y))", "add (ctpop %x), (ctpop %y)"),
    ("", "ctpop (fshl %x, %x, %y)", "ctpop %x"),
    ("", "ctpop (lshr exact %x, %y)", "ctpop %x"),
    ("", "ctpop (and (xor %x, -1), (add %x, -1))", "cttz %x"),
    ("", "and (xor (ctpop %x), (ctpop %y)), 1", "and (ctpop (xor %x, %y)), 1"),
    ("isKnownNonNegative(%x)", "ctpop (sext %x)", "zext (ctpop %x)"),
    ("C2 == ctpop(C1)", "icmp eq (ctpop (and %x, C1)), C2", "icmp eq (and %x, C1), C1"),
    ("C1 & 7 == 0", "bswap (shl %x, C1)", "lshr (bswap %x), C1"),
    ("", "and (bswap %x), 255", "lshr %x, width(%x) - 8"),
    ("", "ctpop (and (bswap %x), (bswap %y))", "ctpop (and %x, %y)"),
    (_POWER_OF_TWO_WIDTH, "fshl %x, %x, (sub 0, %y)", "fshr %x, %x, %y"),
    (_POWER_OF_TWO_WIDTH, "fshl %x, 0, (add %y, C1)", "shl %x, (and (add %y, C1), width(%x) - 1)"),
    (_POWER_OF_TWO_WIDTH, "xor (ctlz zero_poison %x), width(%x) - 1", "sub width(%x) - 1, (ctlz %x)"),
    (_POWER_OF_TWO_WIDTH, "lshr (ctpop %x), log2(width(%x))", "zext (icmp eq %x, -1)"),
    ("cttz(C1) + cttz(C2) u>= width(%x)", "mul (and %x, C1), C2", "0"),
    ("C1 != 0", "icmp eq (mul %x, C1), (mul %y, C1)", "icmp eq (shl (xor %x, %y), cttz(C1)), 0"),
    ("cttz(C1) u< cttz(C2)", "udiv exact (or %x, C1), C2", "poison"),
    ("isPowerOf2(abs(C2)) && cttz(C2) u<= C1", "srem (shl nsw %x, C1), C2", "0"),
    ("width(%x) u> 1", "and (mul %x, %x), 2", "0"),
    ("ctlz(C1) + ctlz(C2) u>= width(%x)", "mul (and %x, C1), C2", "mul nuw (and %x, C1), C2"),
    ("width(%r) >= width(%x) + width(%y)", "mul (sext %x), (sext %y)", "mul nsw (sext %x), (sext %y)"),
    (
        "width(%r) >= 2 * width(%x)",
        "lshr (mul (zext Ty %x), (zext Ty %y)), width(%x)",
        "zext (umulh %x, %y)",
    ),
    (
        "width(C1) >= 2 * width(%x) && C1 == 1 << width(%x)",
        "icmp uge (mul (zext Ty %x), (zext Ty %y)), C1",
        "icmp ne (umulh %x, %y), 0",
    ),
    ("-1 /u C1 u<= C2 & ~(C2 + 1)", "and (udiv %x, C1), C2", "udiv %x, C1"),
    ("", "udiv %x, (and %y, (sub 0, %y))", "lshr %x, (cttz %y)"),
    ("C1 %u C2 == 0", "urem (add nuw %x, C1), C2", "urem %x, C2"),
    ("C1 %u C2 == 0", "urem (sub nuw %x, C1), C2", "urem %x, C2"),
    ("cttz(C1) u>= C2", "lshr (mul nuw %x, C1), C2", "mul nuw %x, C1 u>> C2"),
    ("C1 * C2 == 1", "add (sdiv exact %x, C1), C2", "add (mul %x, C2), C2"),
    ("C1 * C2 == 1", "icmp ule (mul %x, C2), (udiv -1, C1)", "icmp eq (urem %x, C1), 0"),
    ("C1 & ((1 << C2) - 1) == 0", "mul (lshr exact %x, C2), C1", "mul %x, C1 u>> C2"),
    ("C1 != 0", "umulh %x, (shl 1, C1)", "lshr %x, width(%x) - C1"),
    ("isPowerOf2(C1)", "shl %x, (srem %y, C1)", "shl %x, (and %y, C1 - 1)"),
    (_POWER_OF_TWO_WIDTH, "icmp ult (or %x, %y), width(%x)", "icmp ult (umax %x, %y), width(%x)"),
    ("width(%r) >= 2 * width(%x)", "udiv (mul (zext Ty %x), (zext Ty %y)), (zext %y)", "zext %x"),
    ("haveNoCommonBitsSet(%x, %y)", "mul (or %x, %y), C1", "add (mul %x, C1), (mul %y, C1)"),
    (
        "C1 != 0",
        "icmp eq (ashr (shl %x, C1), C1), %x",
        "icmp ult (add %x, 1 << (width(%x) - C1 - 1)), 1 << (width(%x) - C1)",
    ),
]

#: Conditions on %z that can be false only at some of its widths, in the fragment of each prover.
WIDTH_DEPENDENT_CONDITIONS = {
    "i1": [
        "icmp ne (add %z, 1), (add %z, -1)",
        "icmp sle (and %z, 0), (ctpop (and %z, 1))",
        "icmp sge (udiv (or %z, 1), (or %z, 1)), 0",
    ],
    "odd": [
        "icmp eq (urem (or %z, -1), 3), 0",
        "icmp ne (and (xor %z, (lshr %z, 1)), (sub 0, (and %z, 1))), -1",
        "icmp ne (bitreverse %z), (select (icmp eq (ctpop %z), 1), %z, (xor (bitreverse %z), -1))",
    ],
    "above 64": [
        "icmp ule %z, 0xffffffffffffffff",
        "icmp eq (lshr (lshr %z, 32), 32), 0",
        "icmp ule (cttz %z), 64",
        "icmp ule (udiv %z, 0x100000000), 0xffffffff",
    ],
}


def format_rule(precondition, source, target):
    return f"{'Pre: ' + precondition if precondition else ''}\n%r = {source}\n=>\n%r = {target}\n"


def inject_bug(condition, precondition, source, target):
    """The text of the rule, with a target that is poison exactly where `condition` is false."""
    return format_rule(
        precondition, f"select ({condition}), ({source}), 0", f"select ({condition}), ({target}), poison"
    )


def generate_expression(rng, opcodes, depth):
    def generate_operand():
        if depth > 1 and rng.random() < 0.6:
            return f"({generate_expression(rng, opcodes, depth - 1)})"
        return rng.choice(["%x", "%x", "%y"]) if rng.random() < 0.6 else rng.choice(CONSTANTS)

    draw = rng.random()
    if draw < 0.12:
        condition = f"icmp {rng.choice(list(ICMP_PREDICATES))} {generate_operand()}, {generate_operand()}"
        return f"select ({condition}), {generate_operand()}, {generate_operand()}"
    if draw < 0.2:
        outer_cast, inner_cast = rng.choice(
            [("zext", "trunc"), ("sext", "trunc"), ("trunc", "zext"), ("trunc", "sext")]
        )
        return f"{outer_cast} ({inner_cast} Ty {generate_operand()}) to Ty"
    op = OPS[rng.choice(opcodes)]
    flags = [word for word in get_flag_names(op.flags) if rng.random() < 0.2]
    return " ".join([op.name, *flags, ", ".join(generate_operand() for _ in op.operand_types)])


def mutate_rule(rng, text):
    """Changes one opcode, flag, constant, operator or operand."""
    groups = [
        ["add", "sub", "or", "xor", "and", "mul", "umin", "smax"], ["shl", "lshr", "ashr"],
        ["udiv", "sdiv", "urem", "srem"], ["zext", "sext"], ["ctlz", "cttz", "ctpop"], list(ICMP_PREDICATES),
        ["nuw", "nsw", ""], ["exact", ""], ["0", "1", "2", "-1", "C1", "C2"], ["%x", "%y"],
        ["u<", "<", "u<=", "u>", "==", "!="], ["+", "-", "*"], ["u>>", ">>", "<<"],
        ["isPowerOf2", "isPowerOf2OrZero", "isSignBit"],
    ]  # fmt: skip
    tokens = re.split(r"([ ,()\n])", text)
    candidates = [
        (i, group) for i, token in enumerate(tokens) for group in groups if token and token in group
    ]
    i, group = rng.choice(candidates)
    if rng.random() < 0.15 and tokens[i] in OPS:
        tokens[i] += " " + rng.choice(get_flag_names(OPS[tokens[i]].flags) or [""])
    else:
        tokens[i] = rng.choice(group)
    return "".join(tokens)


def try_parse_rule(text):
    try:
        return parse_rules(text)[0]
    except InputError:
        return None


def list_violations(rule):
    execution = RuleExecutor(rule, PreconditionEncoding(rule))
    return [obligation.violation for obligation in execution.build_obligations(execution.build_assumptions())]


def find_model_exhaustively(formula, typings, max_bits=12):
    """A typing and values that make `formula` true, among all of the typings with at most `max_bits` input bits."""
    inputs, widths = (
        collect_variables([formula]),
        [*typings.variables, *filter(None, [typings.derived_width])],
    )
    evaluate_formula = compile_terms([formula], inputs, widths)
    for typing in typings.enumerate_typings(range(1, 8)):
        sizes = [resolve_width(variable.width, typing) for variable in inputs]
        if sum(sizes) <= max_bits:
            width_values = [[typing[width]] for width in widths]
            for values in itertools.product(*width_values, *[range(1 << bits) for bits in sizes]):
                if evaluate_formula(*values)[0]:
                    return typing, values
    return None


def _generate_candidate_rules(rng, count):
    """Rules whose two sides agree on a few samples, and so are often valid at some widths only."""
    opcodes = FRAGMENTS[rng.choice(list(FRAGMENTS))].split()
    width = rng.choice([2, 3, 4, 5])
    samples = [{name: rng.getrandbits(width) for name in ("%x", "%y", "C1", "C2")} for _ in range(6)]
    buckets = defaultdict(list)
    for _ in range(count):
        text = generate_expression(rng, opcodes, rng.choice([1, 2, 2]))
        if rule := try_parse_rule(format_rule("", f"add (add Ty %x, %y), ({text})", "%x")):
            execution = RuleExecutor(rule, PreconditionEncoding(rule))
            value = execution.evaluate_use(rule.source[-1].operands[1], execution.source).value.bits
            inputs = collect_variables([value])
            if typing := rule.typings.find_smallest_typing({rule.root.width: width}):
                evaluate_value = compile_terms([value], inputs, list(typing))
                fingerprint = tuple(
                    evaluate_value(*typing.values(), *[sample[variable.name] for variable in inputs])
                    for sample in samples
                )
                buckets[fingerprint].append(text)
    for texts in buckets.values():
        for source, target in itertools.islice(itertools.pairwise(texts), 3):
            yield format_rule(
                rng.choice(["", "", rng.choice(PRECONDITIONS)]), f"add Ty ({source}), 0", target
            )


def generate_rules(seed):
    """An infinite iterator of (text, rule)."""
    rng = random.Random(seed)
    while True:
        texts = list(_generate_candidate_rules(rng, 120))
        for _ in range(40):
            text = format_rule(*rng.choice(SEED_RULES))
            for _ in range(rng.choice([0, 1, 1, 1, 2])):
                text = mutate_rule(rng, text)
            texts.append(text)
        texts += [mutate_rule(rng, text) for text in rng.sample(texts, 10)]
        yield from ((text, rule) for text in dict.fromkeys(texts) if (rule := try_parse_rule(text)))


def generate_lemma_rules(seed):
    """An infinite iterator of (text, rule): mutants of `LEMMA_SEED_RULES`, of which many are invalid."""
    rng = random.Random(seed)
    for seed_rule in itertools.cycle(LEMMA_SEED_RULES):
        text = format_rule(*seed_rule)
        for _ in range(rng.choice([1, 1, 2])):
            text = mutate_rule(rng, text)
        if rule := try_parse_rule(text):
            yield text, rule


def has_small_counterexample(rule):
    return find_model_exhaustively(build_disjunction(list_violations(rule)), rule.typings) is not None

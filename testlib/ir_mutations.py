"""Small random edits of a function's canonical text. LLVM rejects some of the results; the caller discards those."""

import re

_FLAGS = {
    r"add|sub|mul|shl|trunc": ["nuw", "nsw"],
    r"[us]div|[la]shr": ["exact"],
    r"or": ["disjoint"],
    r"zext|uitofp": ["nneg"],
    r"icmp": ["samesign"],
    r"getelementptr": ["inbounds", "nuw", "nusw"],
    r"f(?:add|sub|mul|div|rem|neg|cmp|pext|ptrunc)|select|phi|(?:tail )?call": ["nnan", "ninf", "nsz"],
}
_INTERCHANGEABLE_WORDS = [
    ["add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr", "udiv", "sdiv", "urem", "srem"],
    ["zext", "sext"],
    ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"],
    ["oeq", "one", "olt", "ole", "ogt", "oge", "ord", "uno", "ueq", "une"],
    ["fadd", "fsub", "fmul", "fdiv"],
    ["sitofp", "uitofp"],
    ["true", "false", "undef", "poison"],
    ["0.000000e+00", "-0.000000e+00", "1.000000e+00", "-1.000000e+00"],
    ["monotonic", "unordered", "seq_cst"],
]
_VALUE_ATTRIBUTES = [
    "noundef",
    "nonnull",
    "align 8",
    "dereferenceable(16)",
    "noalias",
    "readonly",
    "captures(none)",
]
_VALUE_ATTRIBUTES += ["nofpclass(nan)", "nofpclass(nzero)"]
_CALL_ATTRIBUTES = ["nounwind", "willreturn", "nofree", "memory(read)", "memory(none)", "noreturn"]
_LOCAL_NAME = r"%[\w.]+"
_SIMPLE_TYPE = r"\b(?:i\d+|ptr|half|float|double)\b>?"


def _replace_random_match(rng, text, pattern, replace):
    matches = list(re.finditer(pattern, text))
    if not matches:
        return text
    match = rng.choice(matches)
    return text[: match.start()] + replace(match) + text[match.end() :]


def add_flag(rng, text):
    opcodes, flags = rng.choice(list(_FLAGS.items()))
    return _replace_random_match(
        rng, text, rf"= (?:{opcodes}) ", lambda match: f"{match[0]}{rng.choice(flags)} "
    )


def replace_word(rng, text):
    words = rng.choice(_INTERCHANGEABLE_WORDS)
    pattern = rf"(?<= )(?:{'|'.join(map(re.escape, words))})(?=[ ,)\n])"
    return _replace_random_match(rng, text, pattern, lambda _: rng.choice(words))


def change_constant(rng, text):
    pattern = r"(?<= )(?<!align )-?\d{1,30}(?=[,)>\n])"
    return _replace_random_match(rng, text, pattern, lambda match: str(int(match[0]) + rng.choice([-1, 1])))


def replace_operand(rng, text):
    header, _, body = text.partition("\n")
    candidates = [*re.findall(_LOCAL_NAME, text), "undef", "poison"]
    return f"{header}\n" + _replace_random_match(
        rng, body, rf"{_LOCAL_NAME}(?=[,)\n])", lambda _: rng.choice(candidates)
    )


def swap_operands(rng, text):
    pattern = rf"({_LOCAL_NAME}), ((?:{_SIMPLE_TYPE} )?)({_LOCAL_NAME})(?=[,)\n])"
    return _replace_random_match(rng, text, pattern, lambda match: f"{match[3]}, {match[2]}{match[1]}")


def add_parameter_attribute(rng, text):
    pattern = rf"(?:\(|, )(?:<\d+ x )?{_SIMPLE_TYPE} (?=.*\))"
    return _replace_random_match(
        rng, text, pattern, lambda match: f"{match[0]}{rng.choice(_VALUE_ATTRIBUTES)} "
    )


def add_return_attribute(rng, text):
    pattern = r"\b(?:define|call) "
    return _replace_random_match(
        rng, text, pattern, lambda match: f"{match[0]}{rng.choice(_VALUE_ATTRIBUTES)} "
    )


def add_function_attribute(rng, text):
    pattern = r"\)(?= \{\n|\n)"
    return _replace_random_match(rng, text, pattern, lambda _: f") {rng.choice(_CALL_ATTRIBUTES)}")


def raise_alignment(rng, text):
    return _replace_random_match(rng, text, r"align (\d+)", lambda match: f"align {2 * int(match[1])}")


def add_load_metadata(rng, text):
    kind = rng.choice(["noundef", "nonnull", "invariant.load"])
    return _replace_random_match(rng, text, r"= load .*", lambda match: f"{match[0]}, !{kind} !{{}}")


def remove_word(rng, text):
    return _replace_random_match(rng, text, r" (?:volatile|inbounds|noundef)(?= )", lambda _: "")


def remove_or_repeat_side_effect(rng, text):
    pattern = r"\n  (?:store|fence|(?:tail )?call void) .*"
    return _replace_random_match(rng, text, pattern, lambda match: match[0] * rng.choice([0, 2]))


def swap_side_effects(rng, text):
    line = r"\n  (?:\S+ = )?(?:store|load|fence|(?:tail )?call) .*"
    return _replace_random_match(rng, text, f"({line})({line})", lambda match: match[2] + match[1])


MUTATIONS = [
    add_flag,
    replace_word,
    change_constant,
    replace_operand,
    swap_operands,
    add_parameter_attribute,
    add_return_attribute,
    add_function_attribute,
    raise_alignment,
    add_load_metadata,
    remove_word,
    remove_or_repeat_side_effect,
    swap_side_effects,
]

"""Assembly mutations that model compiler bugs. Each returns the new lines, or None if inapplicable."""

import re

_MNEMONIC_FAMILIES = [
    ("add", "sub", "subrev"),
    ("and", "or", "xor"),
    ("lshl", "lshr"),
    ("lshlrev", "lshrrev"),
    ("min", "max"),
    ("lt", "le", "gt", "ge", "eq"),
    ("u32", "i32"),
    ("u64", "i64"),
    ("u24", "i24"),
    ("lo", "hi"),
    ("addc", "subb"),
    ("ubyte", "sbyte"),
    ("ushort", "sshort"),
]
_INVERTED_CONDITIONS = {"z": "nz", "nz": "z", "0": "1", "1": "0"}
_REGISTER = re.compile(r"\b([sv])(\d+)\b")
_NUMBER = re.compile(r"(?<=[ :])-?(?:0x[0-9a-f]+|\d+)(?=,|$| )")
_EXCLUDED_MNEMONICS = (
    "s_waitcnt",
    "s_nop",
    "s_delay_alu",
    "s_clause",
    "s_setpc",
    "s_endpgm",
    "s_code_end",
    "s_sendmsg",
)


def _replace_line(lines, index, line):
    return [*lines[:index], line, *lines[index + 1 :]] if line != lines[index] else None


def _replace_match(lines, index, match, text):
    return _replace_line(lines, index, lines[index][: match.start()] + text + lines[index][match.end() :])


def mutate_opcode(rng, lines, index):
    mnemonic, _, operands = lines[index].strip().partition(" ")
    parts = mnemonic.split("_")
    candidates = [
        (part_index, replacement)
        for part_index, part in enumerate(parts)
        for family in _MNEMONIC_FAMILIES
        if part in family
        for replacement in family
    ]
    if candidates:
        part_index, parts[part_index] = rng.choice(candidates)
        return _replace_line(lines, index, f"\t{'_'.join(parts)} {operands}")


def swap_operands(rng, lines, index):
    mnemonic, _, operand_text = lines[index].strip().partition(" ")
    operands = operand_text.split(", ")
    if len(operands) > 2:
        operand_index = rng.randrange(1, len(operands) - 1)
        operands[operand_index : operand_index + 2] = operands[operand_index + 1], operands[operand_index]
        return _replace_line(lines, index, f"\t{mnemonic} {', '.join(operands)}")


def mutate_constant(rng, lines, index):
    if numbers := list(_NUMBER.finditer(lines[index])):
        value = int((match := rng.choice(numbers))[0], 0)
        return _replace_match(
            lines,
            index,
            match,
            str(rng.choice([value + 1, value - 1, value + 4, value ^ 1 << rng.randrange(31)])),
        )


def mutate_register(rng, lines, index):
    if registers := list(_REGISTER.finditer(lines[index])):
        match = rng.choice(registers)
        candidates = [other[0] for other in _REGISTER.finditer("\n".join(lines)) if other[1] == match[1]]
        return _replace_match(lines, index, match, rng.choice([*candidates, f"{match[1]}40"]))


def drop_wait(rng, lines, index):
    return _drop_matching_line(rng, lines, r"\ts_wait(cnt |cnt_vscnt|_\w+cnt)")


def clobber_scc(rng, lines, index):
    if readers := [
        line_index for line_index, line in enumerate(lines) if re.match(r"\ts_(addc|subb|cselect)", line)
    ]:
        line_index = rng.choice(readers)
        clobber = rng.choice(
            ["s_cmp_eq_u32 0, 0", "s_cmp_lg_u32 0, 0", "s_cmp_lt_u32 s0, s1", "s_and_b32 s29, s1, 1"]
        )
        return [*lines[:line_index], f"\t{clobber}", *lines[line_index:]]


def _drop_matching_line(rng, lines, pattern):
    if indices := [index for index, line in enumerate(lines) if re.match(pattern, line)]:
        return _replace_line(lines, rng.choice(indices), "")


def drop_exec_restore(rng, lines, index):
    return _drop_matching_line(rng, lines, r"\ts_(or|mov)_b(32|64) exec")


def drop_barrier(rng, lines, index):
    return _drop_matching_line(rng, lines, r"\ts_barrier")


def drop_nop(rng, lines, index):
    return _drop_matching_line(rng, lines, r"\ts_nop")


def invert_branch(rng, lines, index):
    if branches := [line_index for line_index, line in enumerate(lines) if line.startswith("\ts_cbranch_")]:
        line_index = rng.choice(branches)
        match = re.search(r"(nz|z|0|1)(?= )", lines[line_index])
        return match and _replace_match(lines, line_index, match, _INVERTED_CONDITIONS[match[0]])


MUTATIONS = (mutate_opcode, swap_operands, mutate_constant, mutate_register, drop_wait, clobber_scc)
#: For instructions that only llc emits.
CONTROL_MUTATIONS = (invert_branch, drop_exec_restore, drop_barrier, drop_nop)


def mutate_assembly(rng, assembly, mutation):
    lines = [line.partition(";")[0].rstrip() for line in assembly.splitlines()]
    instruction_indices = [
        line_index
        for line_index, line in enumerate(lines)
        if re.match(r"\t[a-z]", line) and not line[1:].startswith(_EXCLUDED_MNEMONICS)
    ]
    mutated_lines = mutation(rng, lines, rng.choice(instruction_indices)) if instruction_indices else None
    return mutated_lines and "\n".join(mutated_lines) + "\n"

"""Prints the tables of docs/instructions.md: the external evidence for each decoded instruction.

python -m benchmarks.evidence VERDICTS.json [CASES...] [--functions 100]

VERDICTS.json is the output of `benchmarks.single_instructions --json`. Each CASES directory is one of
`benchmarks.validate_llc`.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache, partial
from itertools import batched, product
from pathlib import Path

from benchmarks.single_instructions import AGREES, PARTLY_AGREES, get_mnemonic, is_decoded
from benchmarks.tinygrad_deviations import DEVIATIONS
from benchmarks.validate import create_jobs
from benchmarks.validate_llc import validate_case
from testlib.amdgpu.differential import CORPUS, PAL, DifferentialCase, MismatchError, split_functions
from testlib.amdgpu.memory_statements import generate_memory_statements
from testlib.amdgpu.programs import generate_function
from verifier.amdgpu.asm.mnemonics import get_opcodes_by_mnemonic
from verifier.amdgpu.asm.parser import AsmFunction, parse_assembly
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS, CPUS
from verifier.ops.integer import OPS
from verifier.support import process_pool
from verifier.support.diagnostics import InputError
from verifier.verification.result import Verdict

BATCH_SIZE = 25  # functions per compiler invocation
PROOF_ATTEMPT_COUNT, PROOF_TIMEOUT = 3, 2  # cases per mnemonic, and seconds per case


def build_lane_sum(lane_width: int, extract_template: str, combine_template: str) -> str:
    total = "c"
    for low in range(0, 32, lane_width):
        parts = [
            extract_template.format(
                x, low=low, mask=2**lane_width - 1, spare=32 - lane_width - low, rest=32 - lane_width
            )
            for x in "ab"
        ]
        total = f"add({total}, {combine_template.format(*parts)})"
    return total


#: Patterns that are rare in generated functions, as (width, expression over a, b and c).
IDIOMS = [
    *[(w, f"xor({op}(a, b), -1)") for w in (32, 64) for op in ("and", "or", "xor")],
    *[(32, f"add(shl(a, {n}), b)") for n in range(1, 5)],
    *[(w, f"{op}({op}(a, b), c)") for w in (16, 32) for op in ("smax", "umax", "smin", "umin")],
    *[(w, f"{s}min({s}max(a, 12), 1000)") for w in (16, 32) for s in "su"],
    *[(32, f"{s}max({s}min(a, b), c)") for s in "su"],
    *[(w, f"{op}.sat(a, b)") for w in (16, 32) for op in ("uadd", "usub", "sadd", "ssub")],
    *[(w, f"shl(sub(shl(1, and(a, {w - 1})), 1), and(b, {w - 1}))") for w in (32, 64)],
    *[
        (32, f"or({low}, {high})")
        for low in ("and(a, 65535)", "lshr(a, 16)")
        for high in ("shl(b, 16)", "and(b, -65536)")
    ],
    (32, "and(a, xor(b, -1))"),
    (32, "shl(add(a, b), 3)"),
    (32, "sub(shl(1, and(a, 31)), 1)"),
    (32, "abs(sub(a, b), false)"),
    (32, "and(a, -65537)"),
    (64, "cttz(or(a, 65536), true)"),
    (64, "and(lshr(a, 20), 1099511627775)"),
    (16, "xor(a, -1)"),
    *[
        (32, build_lane_sum(lane_width, extract_template, combine_template))
        for lane_width in (8, 16)
        for extract_template in ("and(lshr({}, {low}), {mask})", "ashr(shl({}, {spare}), {rest})")
        for combine_template in ("mul({0}, {1})", "sub(umax({0}, {1}), umin({0}, {1}))")
    ],
]


def build_idiom_function(name: str, width: int, expression: str, is_uniform: bool) -> str:
    lines, type_name = [], f"i{width}"

    def emit_instruction(call: re.Match[str]) -> str:
        op, operands = call[1], [f"%{x}" if x in "abc" else x for x in call[2].split(", ")]
        typed_operands = ", ".join(f"{'i1' if x.isalpha() else type_name} {x}" for x in operands)
        is_instruction = not OPS[op].llvm_name.startswith("llvm.")
        lines.append(
            f"{op} {type_name} {', '.join(operands)}"
            if is_instruction
            else f"call {type_name} @llvm.{op}.{type_name}({typed_operands})"
        )
        return f"%t{len(lines)}"

    while "(" in expression:
        expression = re.sub(r"([a-z.]+)\(([^()]*)\)", emit_instruction, expression)
    parameters = ", ".join(f"{type_name} {'inreg ' * is_uniform}%{x}" for x in "abc")
    body = "".join(f"  %t{index} = {line}\n" for index, line in enumerate(lines, 1))
    return f"define {type_name} @{name}({parameters}) {{\n{body}  ret {type_name} {expression}\n}}\n"


def collect_mnemonics(function: AsmFunction) -> set[str]:
    statements = [half for bundle in function.statements for half in (bundle, bundle.vopd_second) if half]
    return {get_mnemonic(statement.mnemonic.text).replace("_dual", "") for statement in statements}


def collect_executed_mnemonics(seed: int, function_count: int) -> set[str]:
    """Return the mnemonics in llc's code for which the emulator agrees with LLVM's JIT."""
    texts = [text for path in CORPUS for text in split_functions(path.read_text())]
    texts += [
        build_idiom_function(f"idiom{i}.{u}", *idiom, bool(u))
        for i, idiom in enumerate(IDIOMS)
        for u in (0, 1)
    ]
    texts += [generate_function(seed, index) for index in range(function_count)]
    texts_by_name = {re.search(r"@([\w.]+)\(", text)[1]: text for text in texts}
    get_case, parse_cached, mnemonics = cache(DifferentialCase), cache(parse_assembly), set()
    for cpu, batch in product(CPUS, batched(texts, BATCH_SIZE, strict=False)):
        for job in create_jobs("".join(batch), cpu, PAL, "llc"):
            assembly_module = parse_cached(job.assembly)
            used_mnemonics = collect_mnemonics(assembly_module.get_function(job.name))
            if not used_mnemonics <= mnemonics and (case := get_case(texts_by_name[job.name])).trials:
                with suppress(MismatchError, InputError):
                    case.check(assembly_module, cpu, PAL, lenient=True)
                    mnemonics |= used_mnemonics
    return mnemonics


def collect_proved_mnemonics(directories: list[Path], candidates: set[str]) -> set[str]:
    """Return the `candidates` that occur in a proved case. The smallest cases of each are tried."""
    paths = [path for directory in directories for path in sorted(directory.glob("*.s"))]
    attempt_counts, mnemonics, selected = Counter[str](), set(), {}
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        words = re.findall(r"(?:^\t|:: )([a-z]\w+)", path.read_text(), re.MULTILINE)
        used_mnemonics = {get_mnemonic(word).replace("_dual", "") for word in words} & candidates
        if any(attempt_counts[name] < PROOF_ATTEMPT_COUNT for name in used_mnemonics):
            attempt_counts.update(used_mnemonics)
            selected[path.with_suffix(".ll")] = used_mnemonics
    validate, mnemonic_sets = partial(validate_case, PROOF_TIMEOUT), list(selected.values())
    for index, result in process_pool.run_jobs(validate, list(selected), 1, PROOF_TIMEOUT + 2):
        if not isinstance(result, process_pool.JobFailure) and result.verdict is Verdict.PROVED:
            mnemonics |= mnemonic_sets[index]
    return mnemonics


def format_mnemonics(mnemonics: list[str]) -> str:
    """Abbreviate `mnemonics` with a shell's braces, in their last two words."""
    suffixes, stems = defaultdict(list), defaultdict(list)
    for name in sorted(mnemonics):
        stem, _, suffix = name.rpartition("_")
        suffixes[stem].append(suffix)
    for stem, words in suffixes.items():
        prefix, separator, word = stem.rpartition("_")
        stems[prefix + separator, format_alternatives(words)].append(word)
    return " ".join(
        f"`{prefix}{format_alternatives(words)}_{suffix}`" for (prefix, suffix), words in stems.items()
    )


def format_alternatives(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{{{','.join(words)}}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("verdicts", type=Path)
    parser.add_argument("cases", nargs="*", type=Path)
    parser.add_argument("--functions", type=int, default=100, help="functions to generate besides the corpus")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    verdicts, memory_lines = defaultdict(set), list(generate_memory_statements())
    for verdict_by_line in json.loads(options.verdicts.read_text()).values():
        for line, verdict in verdict_by_line.items():
            if "::" not in line:
                verdicts[get_mnemonic(line)].add(verdict)
    mnemonics = set(verdicts)
    for cpu in {cpu.features: cpu for cpu in ASSEMBLY_CPUS.values()}.values():
        mnemonics.update(name for name, _ in get_opcodes_by_mnemonic(cpu))
        mnemonics.update(
            get_mnemonic(line)
            for line in memory_lines
            if get_mnemonic(line) not in mnemonics and is_decoded(line, cpu)
        )
    used_by_llc = collect_executed_mnemonics(options.seed, options.functions)
    used_by_llc |= collect_proved_mnemonics(options.cases, mnemonics - used_by_llc)
    rows = {marks: [] for marks in ("LT", "T", "LP", "P", "L", "")}
    for name in mnemonics:
        tinygrad_mark = "T" if AGREES in verdicts[name] else "P" * (PARTLY_AGREES in verdicts[name])
        rows["L" * (name in used_by_llc) + tinygrad_mark].append(name)
    print("| Evidence | Count | Mnemonics |\n|---|---|---|")
    for marks, names in rows.items():
        print(f"| {marks or 'none'} | {len(names)} | {format_mnemonics(names)} |")
    print("\n| Where tinygrad differs | How |\n|---|---|")
    for deviation in DEVIATIONS:
        print(f"| {deviation.instructions} | {deviation.reason} |")


if __name__ == "__main__":
    main()

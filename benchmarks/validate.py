"""Validates a compiler's assembly against its IR. With --mutants, validates mutated assembly instead.

python -m benchmarks.validate --compiler llc [FILE.ll...]      # default: the corpus
python -m benchmarks.validate --compiler ours --generated 200 --seed 1
python -m benchmarks.validate --mutants 500
"""

import argparse
import random
import re
import statistics
import subprocess
import sys
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from testlib.amdgpu import mutants
from testlib.amdgpu.differential import CORPUS, PAL, DifferentialCase, MismatchError, split_functions
from testlib.amdgpu.programs import generate_function
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.codegen.pipeline import Compiler
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.amdgpu.opcode_registry import OPCODE_REGISTRY
from verifier.amdgpu.subtarget import CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module, parse_module
from verifier.rewrite.library import RuleLibrary
from verifier.support import process_pool
from verifier.support.diagnostics import InputError, Unsupported
from verifier.verification.result import Result, Verdict

LLC_OPTIONS = {"llc": ["-O2"], "gisel": ["-O2", "-global-isel"]}


class Job(NamedTuple):
    module: str
    name: str
    cpu: str
    triple: str
    assembly: str
    note: str = ""


@cache
def load_library() -> RuleLibrary:
    return RuleLibrary.load_builtin(OPCODE_REGISTRY)


def run_llvm_tool(tool: str, text: str, cpu: str, *options: str) -> str | None:
    command = [f"{tool}-22", f"-mcpu={cpu}", *options]
    process = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    return None if process.returncode else process.stdout


def compile_module(module: str, cpu: str, triple: str, compiler: str) -> str | None:
    if compiler in LLC_OPTIONS:
        return run_llvm_tool("llc", module, cpu, f"-mtriple={triple}", *LLC_OPTIONS[compiler])
    try:
        return Compiler(load_library(), get_amdgpu_target(cpu)).compile_module(load_module(module), triple)
    except Unsupported:
        return None


def find_triple(module: str) -> str:
    match = re.search(r'-mtriple=(\S+)|target triple = "(.*)"', module)
    return match[1] or match[2] if match else PAL


def create_jobs(module: str, cpu: str, triple: str, compiler: str) -> list[Job]:
    """Create one job per function. If `module` fails to compile, compile its functions separately."""
    if assembly := compile_module(module, cpu, triple, compiler):
        return [
            Job(module, function.name, cpu, triple, assembly) for function in parse_module(module).functions
        ]
    function_texts = split_functions(module)
    if len(function_texts) == 1:
        print(f"not compiled for {cpu}: {module.partition('(')[0]}", file=sys.stderr)
    return [
        job
        for function_text in function_texts
        if len(function_texts) > 1
        for job in create_jobs(function_text, cpu, triple, compiler)
    ]


def classify_mutant(job: Job, case: DifferentialCase) -> str | None:
    """Compare the emulated mutant with its IR. Return None if the mutant is invalid assembly."""
    try:
        case.check(job.assembly, job.cpu, job.triple, lenient=True)
    except MismatchError, MachineFault:
        return "differs"
    except Unsupported:
        return "unmodelled"
    except InputError:
        return None
    return "same"


def create_mutant_jobs(modules: list[str], options: argparse.Namespace) -> list[Job]:
    rng, jobs = random.Random(options.seed), []
    functions = [(text, find_triple(module)) for module in modules for text in split_functions(module)]
    get_case, compile_cached = cache(partial(DifferentialCase, rounds=12)), cache(compile_module)
    while len(jobs) < options.mutants:
        (text, triple), cpu = rng.choice(functions), rng.choice(options.cpu)
        mutation = mutants.MUTATIONS[len(jobs) % len(mutants.MUTATIONS)]
        assembly = mutants.mutate_assembly(
            rng, compile_cached(text, cpu, triple, options.compiler) or "", mutation
        )
        if assembly and run_llvm_tool("llvm-mc", assembly, cpu, f"-triple={triple}") is not None:
            job = Job(text, get_case(text).function.name, cpu, triple, assembly)
            if classification := classify_mutant(job, get_case(text)):
                jobs.append(job._replace(note=f"{mutation.__name__} {classification}"))
    return jobs


parse_assembly_cached = cache(parse_assembly)


def validate_job(timeout: float, job: Job) -> Result:
    module = parse_module(job.module)
    function = module.materialize_function(
        next(candidate for candidate in module.functions if candidate.name == job.name)
    )
    return validate_function(
        function,
        parse_assembly_cached(job.assembly).get_function(job.name),
        CPUS[job.cpu],
        job.triple,
        timeout,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, default=CORPUS)
    parser.add_argument("--compiler", choices=[*LLC_OPTIONS, "ours"], default="llc")
    parser.add_argument("--cpu", action="append", choices=CPUS)
    parser.add_argument("--generated", type=int, help="number of functions to generate, each for one CPU")
    parser.add_argument("--mutants", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=10)
    parser.add_argument("--jobs", type=int, default=process_pool.get_cpu_count())
    parser.add_argument("--keep", type=Path, help="output directory for slow jobs and unexpected verdicts")
    options = parser.parse_args()
    options.cpu = cpus = options.cpu or list(CPUS)
    modules = [generate_function(options.seed, index) for index in range(options.generated or 0)]
    modules = modules or [path.read_text() for path in options.files]
    if options.mutants:
        jobs = create_mutant_jobs(modules, options)
    else:
        jobs = [
            job
            for index, module in enumerate(modules)
            for cpu in ([cpus[index % len(cpus)]] if options.generated else cpus)
            for job in create_jobs(module, cpu, find_triple(module), options.compiler)
        ]
    verdict_counts, durations = Counter[str](), []
    for index, result in process_pool.run_jobs(
        partial(validate_job, options.timeout), jobs, options.jobs, options.timeout + 1
    ):
        job = jobs[index]
        if isinstance(result, process_pool.JobFailure):
            result = Result(
                job.name, "", 0, Verdict.UNKNOWN, message=result.reason, seconds=result.elapsed_time
            )
        verdict_counts[f"{job.note.partition(' ')[2]} {result.verdict}".strip()] += 1
        durations.append(result.seconds)
        expected = Verdict.REFUTED if job.note.endswith("differs") else Verdict.PROVED
        if (
            result.verdict is not expected and not (job.note and result.verdict is expected.REFUTED)
        ) or result.seconds > 2:
            detail = result.counterexample.summary if result.counterexample else result.message
            print(
                f"{result.verdict} {job.name} {job.cpu} {job.note} {result.seconds:.1f} s {detail[:160]!r}",
                flush=True,
            )
            if options.keep:
                options.keep.mkdir(exist_ok=True)
                (options.keep / f"{job.name}.ll").write_text(job.module)
                (options.keep / f"{job.name}.{job.cpu}.s").write_text(job.assembly)
    print(
        f"{len(jobs)} functions:",
        ", ".join(f"{count} {label}" for label, count in sorted(verdict_counts.items())),
    )
    print(
        f"seconds: median {statistics.median(durations):.3f}, max {max(durations):.1f}, total {sum(durations):.0f}"
    )
    sys.exit(bool(verdict_counts["refuted"] or verdict_counts["differs proved"]))


if __name__ == "__main__":
    main()

"""The Python API: load rules, prove them, and combine or compile LLVM IR with them."""

import os
from collections.abc import Iterable
from dataclasses import replace

from verifier.driver.discovery import find_files
from verifier.driver.rule_library import RuleListener, RulesLoop, build_library, prove_rules
from verifier.dsl.lexer import RuleText, lex_rules
from verifier.support.diagnostics import InputError, Unsupported, read_text
from verifier.support.process_pool import get_cpu_count
from verifier.targets import get_opcode_registry, select_combine_target
from verifier.termination.findings import Cycle, Findings
from verifier.terms.widths import MAX_WIDTH
from verifier.verification.batch import NotProved, verify_all
from verifier.verification.result import (
    DEFAULT_INFERENCE_TIMEOUT,
    DEFAULT_TIMEOUT,
    DEFAULT_UNROLL,
    DEFAULT_WIDTHS,
    Counterexample,
    Options,
    Result,
    Verdict,
)
lazy from verifier.amdgpu.codegen.pipeline import Compiler
lazy from verifier.amdgpu.codegen.target_info import get_amdgpu_target
lazy from verifier.driver import termination_check
lazy from verifier.inference.batch import infer_all
lazy from verifier.inference.generalization.batch import generalize_all
lazy from verifier.ir.parser.module import parse_module
lazy from verifier.rewrite import combiner
lazy from verifier.rewrite.library import RuleLibrary
lazy from verifier.verification.functions.pairing import find_pairs, pair_modules

__all__ = [
    "Counterexample", "Cycle", "Findings", "InputError", "NotProved", "Result", "RuleText", "RulesLoop",
    "Unsupported", "Verdict", "combine", "compile", "find_loops", "generalize", "infer", "load", "loads",
    "prove", "prove_pairs",
]  # fmt: skip


def loads(text: str, file: str = "<rules>") -> list[RuleText]:
    """Return the rules in `text`, one per member of a family. Proving a malformed rule gives `invalid`."""
    return list(lex_rules(text.replace("\r\n", "\n").replace("\r", "\n"), file))


def load(*paths: str | os.PathLike[str]) -> list[RuleText]:
    """Return the rules in files and in the `*.opt` files of directories. Raise `InputError` if a read fails."""
    rules = []
    for file in find_files([os.fspath(path) for path in paths], (".opt",)):
        if isinstance(file, InputError):
            raise file
        rules += loads(read_text(file), file)
    return rules


def prove(
    rules: Iterable[RuleText],
    *,
    timeout: float = DEFAULT_TIMEOUT,
    widths: Iterable[int] = DEFAULT_WIDTHS,
    equivalence: bool = False,
    jobs: int | None = None,
    cache: bool = True,
) -> list[Result]:
    """Return one result per rule, in order. `widths` are proved if no proof for all widths is found."""
    options = _create_options(timeout, widths, equivalence)
    return verify_all(
        _validate_rule_texts(rules),
        get_opcode_registry,
        options,
        jobs=_resolve_job_count(jobs),
        use_cache=cache,
    )


def infer(
    rules: Iterable[RuleText],
    *,
    timeout: float = DEFAULT_INFERENCE_TIMEOUT,
    widths: Iterable[int] = DEFAULT_WIDTHS,
    jobs: int | None = None,
) -> list[Result]:
    """Return one result per rule. `general` is the proved rule, with the weakest precondition found."""
    texts, options = _validate_rule_texts(rules), _create_options(timeout, widths)
    inferences = infer_all(texts, get_opcode_registry(), options, _resolve_job_count(jobs))
    return [inference.result for inference in inferences]


def generalize(
    ir: str,
    *,
    timeout: float = DEFAULT_INFERENCE_TIMEOUT,
    widths: Iterable[int] = DEFAULT_WIDTHS,
    undef_inputs: bool = True,
    jobs: int | None = None,
) -> list[Result]:
    """Return one result per `@src`/`@tgt` pair of the module `ir`. `general` is a proved rule that covers the pair."""
    options = replace(_create_options(timeout, widths), undef_inputs=undef_inputs)
    return generalize_all(list(find_pairs(ir, "<module>")), options, _resolve_job_count(jobs))


def prove_pairs(
    ir: str,
    *,
    against: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    unroll: int = DEFAULT_UNROLL,
    undef_inputs: bool = True,
    jobs: int | None = None,
    cache: bool = True,
) -> list[Result]:
    """Return one result per `@src`/`@tgt` pair of the module `ir`, or per function if `against` is its new version."""
    if not (timeout > 0 and unroll > 0):
        raise ValueError(f"timeout and unroll must be positive, got {timeout} and {unroll}")
    pairs = (
        find_pairs(ir, "<module>") if against is None else pair_modules(ir, "<module>", against, "<against>")
    )
    options = Options(timeout, undef_inputs=undef_inputs, unroll=unroll)
    return verify_all(
        list(pairs), get_opcode_registry, options, jobs=_resolve_job_count(jobs), use_cache=cache
    )


def find_loops(rules: Iterable[RuleText], *, jobs: int | None = None) -> Findings:
    """Return the rewrite cycles and pre-empted rules of `rules`. Raise `NotProved` unless all are proved."""

    texts, job_count = _validate_rule_texts(rules), _resolve_job_count(jobs)
    user_rules = prove_rules(texts, job_count, RuleListener())
    return termination_check.check_termination(user_rules.with_proof_scopes, jobs=job_count)


def combine(ir: str, *, rules: Iterable[RuleText] = (), cpu: str | None = None, jobs: int | None = 1) -> str:
    """Apply `rules`, then the built-in rules, to the module `ir`. Preconditions are evaluated for `cpu`."""

    module = parse_module(ir)
    return combiner.run_combiner(
        module, _load_library(rules, jobs), select_combine_target(cpu, module.triple), jobs
    )


def compile(
    ir: str, cpu: str, *, triple: str = "", rules: Iterable[RuleText] = (), jobs: int | None = 1
) -> str:
    """Compile the module `ir` to AMDGPU assembly. Raise `Unsupported` for IR that the back end rejects."""

    target, module = get_amdgpu_target(cpu), parse_module(ir)
    return Compiler(_load_library(rules, jobs), target).compile_module(module, triple, jobs)


def _create_options(timeout: float, widths: Iterable[int], equivalence: bool = False) -> Options:
    options = Options(timeout, tuple(sorted(set(widths))), equivalence)
    if not options.widths or not 1 <= options.widths[0] <= options.widths[-1] <= MAX_WIDTH:
        raise ValueError(f"widths must be a non-empty set of integers from 1 to {MAX_WIDTH}")
    if not timeout > 0:
        raise ValueError(f"timeout must be positive, got {timeout}")
    return options


def _validate_rule_texts(rules: Iterable[RuleText]) -> list[RuleText]:
    texts = list(rules)
    if not all(isinstance(text, RuleText) for text in texts):
        raise TypeError("rules must be RuleText objects from load() or loads()")
    return texts


def _resolve_job_count(jobs: int | None) -> int:
    if jobs is not None and jobs < 1:
        raise ValueError(f"jobs must be positive, got {jobs}")
    return jobs or get_cpu_count()


def _load_library(rules: Iterable[RuleText], jobs: int | None) -> RuleLibrary:
    library, texts = RuleLibrary.load_builtin(get_opcode_registry()), _validate_rule_texts(rules)
    return build_library(library, texts, _resolve_job_count(jobs), RuleListener()) if texts else library

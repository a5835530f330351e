"""Compiles each function with two rule libraries, and compares the generated code."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from verifier.amdgpu.codegen.asm_printer import format_step
from verifier.amdgpu.codegen.code_size import WORD_BYTES, compute_code_metrics, compute_encoded_size
from verifier.amdgpu.codegen.pipeline import Compiler, resolve_triple
from verifier.amdgpu.codegen.subset import compute_compiled_abi
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.amdgpu.subtarget import Subtarget
from verifier.driver.rule_library import RuleListener, UserRules, reject_cycles
from verifier.ir.function import Function
from verifier.ir.parser.module import parse_module
from verifier.ledger.builtin_rules import read_builtin_rule_texts
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.rewriter import Rewriter
from verifier.support.diagnostics import InputError, Span, Unsupported, suggest_spelling
from verifier.support.process_pool import parallel_map
from verifier.targets import get_opcode_registry

_RELATIVE_COST = 8  # Compiling twice takes about this many times as long as combining the same text.


class CodeSize(NamedTuple):
    """Size metrics, compared lexicographically in field order."""

    instructions: int
    valu: int
    vgprs: int
    bytes: int
    sgprs: int
    salu: int


class CompilationResult(NamedTuple):
    """The assembly of one function, or `error_message`. `firings` counts applications of the new rules."""

    lines: Sequence[str] = ()
    size: CodeSize | None = None
    error_message: str = ""
    firings: Sequence[tuple[str, int]] = ()


class Effect(Enum):
    """The effect of the new rules on one function. Members are in report order."""

    BREAKS = "breaks"  # compiles only without the new rules
    WORSE = "worse"
    ENABLES = "enables"
    BETTER = "better"
    EQUAL = "equal"  # different code of the same size
    UNCHANGED = "unchanged"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True, slots=True)
class Comparison:
    file: str
    function: str
    cpu: str
    before: CompilationResult
    after: CompilationResult

    @property
    def effect(self) -> Effect:
        before, after = self.before.size, self.after.size
        if before is None:
            return Effect.UNSUPPORTED if after is None else Effect.ENABLES
        if after is None:
            return Effect.BREAKS
        if before != after:
            return Effect.WORSE if after > before else Effect.BETTER
        return Effect.UNCHANGED if self.before.lines == self.after.lines else Effect.EQUAL


def build_libraries(
    user_rules: UserRules,
    excluded_names: Sequence[str],
    should_keep_replaced: bool,
    jobs: int,
    listener: RuleListener,
) -> tuple[RuleLibrary, RuleLibrary]:
    """Return the baseline library and the library with `user_rules`.

    Both omit the built-in rules and families in `excluded_names`. A user rule replaces the built-in rule or
    family of the same name, which the baseline omits too unless `should_keep_replaced`.
    """
    members = _index_builtin_rule_names()
    for name in excluded_names:
        if name not in members:
            raise InputError(f"no built-in rule is named '{name}'", hint=suggest_spelling(name, members))
    excluded = {member for name in excluded_names for member in members[name]}
    replaced = {member for proved in user_rules.rules for member in members.get(proved.rule.name, ())}
    reject_cycles(user_rules, jobs, listener, excluded | replaced)
    baseline, modified = (
        RuleLibrary.load_builtin(get_opcode_registry()),
        RuleLibrary.load_builtin(get_opcode_registry()),
    )
    baseline.disable_rules(excluded if should_keep_replaced else excluded | replaced)
    modified.disable_rules(excluded | replaced)
    modified.add_preferred_rules(user_rules.rules)
    return baseline, modified


def _index_builtin_rule_names() -> dict[str, set[str]]:
    """Map the name of each built-in rule or family to the names of its members."""
    members: dict[str, set[str]] = {}
    for text, _ in read_builtin_rule_texts():
        for name in (text.name, text.name.partition("[")[0].rstrip()):
            members.setdefault(name, set()).add(text.name)
    return members


class CodeComparator:
    """Compiles with `libraries`: the baseline, then the library with the rules in `new_rule_names`."""

    def __init__(
        self,
        libraries: tuple[RuleLibrary, RuleLibrary],
        new_rule_names: Collection[str],
        cpus: Sequence[Subtarget],
    ) -> None:
        self._new_rule_names = new_rule_names
        self._compiler_pairs = [
            [Compiler(library, get_amdgpu_target(cpu.name)) for library in libraries] for cpu in cpus
        ]

    def compare_module(
        self, text: str, file: str, triple: str = "", jobs: int | None = 1
    ) -> list[Comparison]:
        """Return the comparisons for the module `text`, ordered by function, then by CPU."""
        module = parse_module(text, file)
        if not module.functions:
            raise InputError("the file defines no function", Span(file))
        triple = resolve_triple(module, triple)
        tasks = [(function, compilers) for function in module.functions for compilers in self._compiler_pairs]

        def compare_function(task_index: int) -> Comparison:
            function, compilers = tasks[task_index]
            # Compiling consumes a function, so each compiler gets a copy.
            before, after = [
                self._compile_function(compiler, module.copy_function(function), triple)
                for compiler in compilers
            ]
            return Comparison(file, function.name.strip('"'), compilers[0].cpu.name, before, after)

        return parallel_map(
            compare_function, [len(function.body_text) * _RELATIVE_COST for function, _ in tasks], jobs
        )

    def _compile_function(self, compiler: Compiler, function: Function, triple: str) -> CompilationResult:
        cpu = compiler.cpu
        rewriters = [member for member in vars(compiler).values() if isinstance(member, Rewriter)]
        for rewriter in rewriters:
            rewriter.firing_counts.clear()
        try:
            signature = compute_compiled_abi(function, cpu, triple)
            _, block_steps = compiler.run_stages(function, signature)
        except Unsupported as error:
            result = CompilationResult(
                error_message=f"{error.span}: {error.message}" if error.span else error.message
            )
        else:
            steps = [step for block in block_steps.values() for step in block]
            lines = [format_step(step, cpu) for step in steps] + signature.terminator
            byte_count = sum(compute_encoded_size(step, cpu) for step in steps) + WORD_BYTES * len(
                signature.terminator
            )
            result = CompilationResult(
                lines, CodeSize(bytes=byte_count, **compute_code_metrics(lines)._asdict())
            )
        firing_counts = sum((rewriter.firing_counts for rewriter in rewriters), Counter[str]())
        return result._replace(
            firings=[(name, total) for name, total in firing_counts.items() if name in self._new_rule_names]
        )

"""Validates each function of a module against its assembly, in worker processes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from verifier.amdgpu.abi.allowlist import check_module_abi
from verifier.amdgpu.abi.subset import check_triple
from verifier.amdgpu.asm.parser import AsmModule
from verifier.amdgpu.subtarget import Subtarget
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.function import Function
from verifier.ir.module import Module
from verifier.support import process_pool
from verifier.support.diagnostics import InputError, Span, Unsupported, suggest_spelling
from verifier.verification.batch import run_batch
from verifier.verification.result import DEFAULT_UNROLL, Result, Verdict

_DISCARDABLE_LINKAGES = ("private", "internal", "linkonce", "linkonce_odr", "available_externally")


class CompiledModule(NamedTuple):
    """`asm_module` is claimed to implement `module`."""

    module: Module
    asm_module: AsmModule
    subtarget: Subtarget
    triple: str


def get_symbol_name(function: Function) -> str:
    return function.name.strip('"')


def _explain_missing_symbol(function: Function) -> str | None:
    """Return why a correct compiler may emit no symbol with the name of `function`, or None."""
    if function.name.isdigit():
        return "the compiler chooses the symbol of an unnamed function"
    if function.linkage in _DISCARDABLE_LINKAGES:
        return f"a compiler may discard a function with {function.linkage} linkage"
    return None


def validate_module_function(
    compiled: CompiledModule, timeout: float, function: Function, unroll: int = DEFAULT_UNROLL
) -> Result:
    """Validate `function` in this process."""
    module, asm_module, subtarget, triple = compiled
    name = get_symbol_name(function)
    try:
        check_module_abi(module, allows_version_4=True)
    except Unsupported as error:
        return Result(function.name, asm_module.file, 0, Verdict.UNSUPPORTED, message=str(error))
    asm_function = asm_module.functions.get(name) or asm_module.functions.get(f".L{name}")
    if asm_function is None and (reason := _explain_missing_symbol(function)):
        error_text = str(Unsupported(f"the code has no function '{name}': {reason}", Span(asm_module.file)))
        return Result(function.name, asm_module.file, 0, Verdict.UNSUPPORTED, message=error_text)
    if asm_function is None:
        hint = suggest_spelling(name, asm_module.functions)
        message = str(InputError(f"the code has no function '{name}'", Span(asm_module.file), hint))
        return Result(function.name, asm_module.file, 0, Verdict.INVALID, message=message)
    return validate_function(
        module.materialize_function(function), asm_function, subtarget, triple, timeout, unroll
    )


def validate_module(
    compiled: CompiledModule,
    functions: Sequence[Function],
    timeout: float,
    jobs: int | None = None,
    on_result: Callable[[Result], None] = lambda result: None,
    unroll: int = DEFAULT_UNROLL,
) -> list[Result]:
    """Return one result for each of `functions`, which belong to `compiled`."""
    if not ((target := compiled.asm_module.target) and target.triple == compiled.triple):
        check_triple(compiled.triple)
    validate = partial(validate_module_function, compiled, timeout, unroll=unroll)
    file = compiled.asm_module.file
    base_results = [Result(function.name, file, 0, Verdict.UNKNOWN) for function in functions]
    return run_batch(
        validate, functions, base_results, jobs or process_pool.get_cpu_count(), timeout + 1, on_result
    )

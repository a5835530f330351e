"""Validates an assembly file against an LLVM IR module, for `verify asm` and `verify compile --validate`."""

from collections.abc import Collection

from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.codegen.pipeline import DEFAULT_TRIPLE
from verifier.amdgpu.subtarget import Subtarget
from verifier.amdgpu.validator.module import CompiledModule, get_symbol_name, validate_module
from verifier.driver.cpu_selection import select_assembly_subtarget
from verifier.ir.parser.module import parse_module
from verifier.support.diagnostics import InputError, Span, suggest_spelling
from verifier.verification.result import DEFAULT_UNROLL, Result
lazy from verifier.driver.pipeline import ProgressTracker

#: The contents of a file, and its name.
type SourceText = tuple[str, str]


def load_compiled_module(
    ir: SourceText, assembly: SourceText, cpu: Subtarget | None, triple: str
) -> CompiledModule:
    """If `cpu` is None, the input must name the CPU."""
    module, asm_module = parse_module(*ir), parse_assembly(*assembly)
    cpu = cpu or select_assembly_subtarget("", asm_module, module, ir[1])
    triple = asm_module.resolve_triple(cpu.name, triple) or module.triple or DEFAULT_TRIPLE
    return CompiledModule(module, asm_module, cpu, triple)


def validate_assembly(
    ir: SourceText,
    assembly: SourceText,
    cpu: Subtarget | None,
    triple: str,
    timeout: float,
    jobs: int | None,
    track_progress: ProgressTracker,
    function_names: Collection[str] = (),
    unroll: int = DEFAULT_UNROLL,
) -> list[Result]:
    """Return a result for each function in `function_names`, or for every function of `ir` if it is empty."""
    compiled, ir_span = load_compiled_module(ir, assembly, cpu, triple), Span(ir[1])
    definitions = {get_symbol_name(function): function for function in compiled.module.functions}
    for name in function_names:
        if name not in definitions:
            raise InputError(f"no function '{name}' is defined", ir_span, suggest_spelling(name, definitions))
    if not definitions:
        raise InputError("the module defines no function", ir_span)
    functions = [
        function for name, function in definitions.items() if not function_names or name in function_names
    ]
    with track_progress("proving", len(functions)) as advance_progress:
        return validate_module(compiled, functions, timeout, jobs, advance_progress, unroll)

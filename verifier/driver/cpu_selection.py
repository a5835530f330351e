"""Selects the CPU from `--mcpu`, or else from the input."""

from verifier.amdgpu.subtarget import ASSEMBLY_CPUS, CPU_ALIASES, Subtarget, get_subtarget
from verifier.support.diagnostics import InputError, Span
lazy from verifier.amdgpu.asm.parser import AsmModule
lazy from verifier.ir.module import Module

_NO_CPU_MESSAGE, _HINT = "the input does not name a CPU", "pass --mcpu"


def find_target_cpu(module: Module, path: str) -> str:
    """Return the one CPU that the `target-cpu` attributes in `module` name, or raise `InputError`."""
    stated_names = {function.attributes.strings.get("target-cpu", "") for function in module.functions}
    names = sorted({CPU_ALIASES.get(name, name) for name in stated_names - {""}})
    if not names:
        raise InputError(_NO_CPU_MESSAGE, Span(path), _HINT)
    if len(names) > 1:
        raise InputError(f"the functions name several CPUs: {', '.join(names)}", Span(path), _HINT)
    return names[0]


def select_assembly_subtarget(
    requested_name: str, asm_module: AsmModule, module: Module | None, ir_path: str
) -> Subtarget:
    """`requested_name` takes precedence over the target id, which takes precedence over `target-cpu`."""
    name = requested_name or (asm_module.target.cpu if asm_module.target else "")
    if not name:
        if module is None:
            raise InputError(_NO_CPU_MESSAGE, Span(asm_module.file), _HINT)
        name = find_target_cpu(module, ir_path)
    return get_subtarget(name, ASSEMBLY_CPUS)

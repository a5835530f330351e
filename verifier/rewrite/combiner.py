"""Applies the rules of stage `combine` to each function of a module, and prints the result."""

from verifier.ir.function import Function
from verifier.ir.module import Module
from verifier.ir.printer import Printer, append_declarations
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.rewriter import Rewriter, SessionTracer
from verifier.rewrite.target_info import TargetInfo
from verifier.support.process_pool import parallel_map
from verifier.transforms.overflow_intrinsics import raise_overflow_intrinsics
lazy from verifier.rewrite.raise_floats import raise_float_operations

#: `optnone` forbids optimisation. `strictfp` requires that attribute on every call, and rules create calls without it.
_SKIPPED_ATTRIBUTES = frozenset({"optnone", "strictfp"})


def _has_ieee_denormals(function: Function) -> bool:
    """Floating-point rules are proved only in this mode."""
    return "denormal_fpenv" not in function.attributes and all(
        mode in ("ieee", "ieee,ieee")
        for name, mode in function.attributes.strings.items()
        if name.startswith("denormal-fp-math")
    )


def _may_have_floats(function: Function) -> bool:
    text = function.body_text
    return not text or "float" in text or "double" in text or "half" in text


def run_combiner(
    module: Module,
    library: RuleLibrary,
    target: TargetInfo,
    jobs: int | None = 1,
    tracer: SessionTracer | None = None,
) -> str:
    """Returns the combined module's text, which does not depend on `jobs`.

    `jobs` is None for all cores. With a `tracer`, one process is used.
    """
    rewriters = {
        has_floats: Rewriter(
            library, "combine", target, is_ir_only=True, has_floats=has_floats, tracer=tracer
        )
        for has_floats in (False, True)
    }
    functions = module.functions

    def combine_function(index: int) -> tuple[str, dict[str, str]]:
        function, declarations = functions[index], dict[str, str]()
        if not any(name in function.attributes for name in _SKIPPED_ATTRIBUTES):
            is_ieee = _has_ieee_denormals(function)
            has_floats = is_ieee and _may_have_floats(function)
            module.materialize_function(function, is_integer_only=not target.triple and not has_floats)
            raise_overflow_intrinsics(function)
            if has_floats:
                raise_float_operations(function)
            rewriters[is_ieee].rewrite_function(function)
        return Printer(function, declarations).print_function(), declarations

    body_sizes = [len(function.body_text) for function in functions]
    results = parallel_map(combine_function, body_sizes, 1 if tracer else jobs)
    function_texts = (text for text, _ in results)
    module_text = "".join([part if isinstance(part, str) else next(function_texts) for part in module.parts])
    return append_declarations(
        module_text,
        {name: line for _, new_declarations in results for name, line in new_declarations.items()},
    )

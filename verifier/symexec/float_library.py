"""The C math functions that equal a floating-point intrinsic."""

from functools import partial

from verifier.ir.attributes import AttributeSet
from verifier.ir.instructions import CallInst
from verifier.ops.op import FastMathFlag
from verifier.symexec.attributes import NEUTRAL_FUNCTION_ATTRIBUTES
from verifier.symexec.call_contracts import find_callee, has_callee_type
from verifier.symexec.environment import CallHandler
from verifier.symexec.library_names import is_library_call
from verifier.symexec.state import State
lazy from verifier.ops.floating import FLOAT_OPS
lazy from verifier.symexec.floats import execute_call

#: These never set `errno`.
_PURE_NAMES = (
    "fabs copysign floor ceil trunc rint nearbyint round roundeven fmin fmax fminimum_num fmaximum_num"
)
#: These equal an intrinsic only in a call that accesses no memory.
_ERRNO_NAMES = (
    "sqrt fmod ldexp sin cos tan asin acos atan atan2 sinh cosh tanh pow exp exp2 exp10 log log2 log10"
)
_OP_NAMES = frozendict(
    fmin="minnum", fmax="maxnum", fminimum_num="minimumnum", fmaximum_num="maximumnum", fmod="frem"
)
_BINARY_NAMES = frozenset({"copysign", "atan2", "pow", *_OP_NAMES})
#: The name without its suffix, and the type.
_FUNCTIONS = frozendict(
    {
        name + suffix: (name, type_name)
        for name in f"{_PURE_NAMES} {_ERRNO_NAMES}".split()
        for suffix, type_name in (("", "double"), ("f", "float"), ("l", "fp128"))
    }
)
_DECLARATION_ATTRIBUTES = NEUTRAL_FUNCTION_ATTRIBUTES - {"strictfp"} | {"memory", "speculatable"}


def _is_repeated(declared: AttributeSet, at_call_site: AttributeSet) -> bool:
    return set(declared) <= set(at_call_site)


def find_library_handler(state: State, call: CallInst) -> CallHandler | None:
    """The handler for a call with the C prototype, unless its declaration says more than its call site."""
    if (
        call.callee_name not in _FUNCTIONS
        or not state.environment.has_floating_point
        or state.environment.apply_float_operation
    ):
        return None
    (name, type_name), call_site = _FUNCTIONS[call.callee_name], call.call_site
    callee = find_callee(state.function, call)
    if not callee or callee.blocks or callee.body_text or not is_library_call(state.function, call, callee):
        return None
    parameter_types = [type_name, "i32"] if name == "ldexp" else [type_name] * (1 + (name in _BINARY_NAMES))
    has_prototype = (
        [value.type.text for value in (call, *call.arguments)] == [type_name, *parameter_types]
        and has_callee_type(call, callee)
        and call.is_plain_call()
        and not (callee.is_variadic or callee.convention)
    )
    has_plain_declaration = (
        all(
            attribute.is_string or attribute.name in _DECLARATION_ATTRIBUTES
            for attribute in callee.attributes
        )
        and _is_repeated(callee.return_attributes, call_site.return_attributes)
        and all(
            _is_repeated(argument.attributes, call_site.get_parameter_attributes(index))
            for index, argument in enumerate(callee.arguments)
        )
    )
    attribute_sets = (callee.attributes, call_site.function_attributes)
    is_pure = name in _PURE_NAMES.split() or any(
        item.get_value("memory") == "none" for item in attribute_sets
    )
    is_strict = "strictfp" in call_site.function_attributes or "strictfp" in state.function.attributes
    if not (has_prototype and has_plain_declaration and is_pure) or is_strict:
        return None
    implied_flags = FastMathFlag.NSZ if name in ("fmin", "fmax") else 0  # C does not order -0.0 and +0.0.
    return partial(execute_call, FLOAT_OPS[_OP_NAMES.get(name, name)], implied_flags)

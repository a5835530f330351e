"""The value of the MODE register on entry to a function."""

from verifier.amdgpu.abi.attributes import parse_float_mode
from verifier.amdgpu.asm.launch import LaunchState
from verifier.amdgpu.isa.float_semantics import ModeRegister
from verifier.ir.function import Function
from verifier.support.diagnostics import Unsupported


def get_attribute_mode(function: Function) -> ModeRegister:
    """IEEE mode is the default everywhere but in shaders."""
    mode = ModeRegister(*parse_float_mode(function))
    is_shader = function.convention.startswith("amdgpu_") and function.convention != "amdgpu_kernel"
    return mode if "amdgpu-ieee" in function.attributes.strings else mode._replace(ieee_mode=not is_shader)


def require_static_denormal_mode(function: Function) -> None:
    """A proof covers one value of MODE, but with `dynamic` the caller chooses the value."""
    for name in ("denormal-fp-math", "denormal-fp-math-f32"):
        if "dynamic" in (value := function.attributes.strings.get(name, "")):
            raise Unsupported(f"the denormal mode '{value}' is not modelled", function.get_span())


def compute_entry_mode(function: Function, launch: LaunchState) -> int:
    """A kernel's launch settings take precedence over its attributes. A driver sets the mode of a shader."""
    if not launch.float_mode:
        return get_attribute_mode(function).encode_fields()
    mode, span = launch.float_mode
    if mode >> 10:
        raise Unsupported("the FP16 overflow mode is not modelled", span)
    if mode & 15:
        raise Unsupported("a rounding mode other than round to nearest even is not modelled", span)
    return mode

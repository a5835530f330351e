"""What the matcher of a floating-point rule needs at run time."""

from collections.abc import Iterable

from verifier.analysis.float_classes import compute_float_classes
from verifier.ops.float_arithmetic import get_function
from verifier.terms.floats import FORMATS


def load_float_globals(functions: Iterable[tuple[str, str, str]]) -> dict[str, object]:
    """Registers the `functions` that the matcher evaluates, which a process that parses no rule does not know.

    Each is the kind, the format and the parameter of a `FloatFunction`.
    """
    for kind, format_name, parameter in functions:
        get_function(kind, FORMATS[format_name], *[FORMATS.get(parameter, parameter)] * bool(parameter))
    return {"compute_float_classes": compute_float_classes}

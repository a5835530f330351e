"""Concrete evaluation of terms, by interpretation or by compilation to Python."""

from collections.abc import Callable, Mapping, Sequence
from typing import cast

from verifier.terms import primitives as P
from verifier.terms.term import Term, apply_to_constants, list_subterms
from verifier.terms.widths import Typing, Width, WidthVar, resolve_width


class PythonEmitter:
    """Emits terms as Python assignments over unsigned integers, to be run with `primitives.RUNTIME_GLOBALS`.

    `names` maps each variable to its Python identifier, and `widths` each width variable. The names of variables
    never appear in the generated code.
    """

    def __init__(self, names: Mapping[Term, str], widths: Mapping[WidthVar, str], prefix: str = "t") -> None:
        self.names = dict(names)
        self._width_names = widths
        self._prefix = prefix
        self._emitted_widths: set[WidthVar] = set()
        self._lines: list[str] = []

    def emit_term(self, root: Term) -> str:
        """Return an identifier or literal that has the value of `root` after the lines from `take_lines` run."""
        names = self.names
        for term in list_subterms([root]) if root not in names else ():
            if term in names:
                continue
            if term.prim is P.CONST and (isinstance(term.width, int) or term.value in (0, 1)):
                names[term] = hex(term.value)
                continue
            expression = self._format_expression(term)
            names[term] = f"{self._prefix}{len(names)}"
            self._lines.append(f"{names[term]} = {expression}")
        return names[root]

    def take_lines(self) -> list[str]:
        """Return and clear the lines emitted since the last call."""
        lines, self._lines = self._lines, []
        return lines

    def _format_expression(self, term: Term) -> str:
        width, sign_mask, mask = self._emit_width_constants(term.width)
        if term.name in P.INTERPRETATIONS and term.args:
            arguments = ", ".join([self.names[arg] for arg in term.args])
            return f"_interpretations[{term.name!r}].evaluate({arguments})"
        if term.args:
            width, sign_mask, _ = self._emit_width_constants(term.args[0].width)
            operands = dict(zip("abc", [self.names[arg] for arg in term.args], strict=False))
            return P.PYTHON_TEMPLATES[term.prim].format(w=width, h=sign_mask, m=mask, **operands)
        if term.prim is P.VAR:
            raise KeyError(f"the variable {term.name} has no value")
        if term.prim is P.CONST:
            return f"{hex(term.value)} & {mask}"
        return width if term.prim is P.WIDTH else sign_mask

    def _emit_width_constants(self, width: Width) -> tuple[str, str, str]:
        """Return Python expressions for `width`, its sign mask and its all-ones mask."""
        if isinstance(width, int):
            return str(width), hex(1 << width - 1), hex((1 << width) - 1)
        width_name = self._width_names[width]
        if width not in self._emitted_widths:
            self._emitted_widths.add(width)
            self._lines.append(
                f"{width_name}_half = 1 << {width_name} - 1; {width_name}_mask = (1 << {width_name}) - 1"
            )
        return width_name, f"{width_name}_half", f"{width_name}_mask"


def compile_terms(
    roots: Sequence[Term], inputs: Sequence[Term], widths: Sequence[WidthVar] = ()
) -> Callable[..., tuple[int, ...]]:
    """Compile a function that takes the `widths`, then the unsigned `inputs`, and returns the values of `roots`."""
    width_names = {width: f"w{i}" for i, width in enumerate(widths)}
    parameters = [f"x{i}" for i in range(len(inputs))]
    writer = PythonEmitter(dict(zip(inputs, parameters, strict=True)), width_names)
    results = "".join(writer.emit_term(root) + ", " for root in roots)
    lines = [
        f"def run({', '.join([*width_names.values(), *parameters])}):",
        *writer.take_lines(),
        f"return ({results})",
    ]
    namespace = dict(P.RUNTIME_GLOBALS)
    exec("\n    ".join(lines), namespace)
    return cast(Callable[..., tuple[int, ...]], namespace["run"])


def evaluate_terms(
    roots: Sequence[Term], values: Mapping[Term, int], typing: Typing | None = None
) -> list[int]:
    """Evaluate `roots` once, without compiling them. A variable or application that is missing from `values` is
    zero.
    """
    typing = typing or {}
    results: dict[Term, int] = {}
    for term in list_subterms(roots):
        width = resolve_width(term.width, typing)
        mask = (1 << width) - 1
        if term.prim is P.APPLY:
            point = apply_to_constants(term, [results[arg] for arg in term.args])
            results[term] = values.get(point, point.value)
        elif term.args:
            width = resolve_width(term.args[0].width, typing)
            results[term] = P.get_constant_folder(term.prim)(
                width, 1 << width - 1, mask, *[results[arg] for arg in term.args]
            )
        elif term.prim is P.VAR or term.prim is P.CONST:
            results[term] = values.get(term, term.value) & mask
        else:
            results[term] = width if term.prim is P.WIDTH else 1 << width - 1
    return [results[root] for root in roots]

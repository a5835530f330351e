"""Reduces formulas with uninterpreted functions to plain bit-vector formulas, and maps their models back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from verifier.smt.outcome import Model
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, Term

type _FunctionTable = list[tuple[tuple[Term, ...], Term]]


def has_applications(formulas: Iterable[Term]) -> bool:
    return any(term.prim is P.APPLY for term in t.list_subterms(formulas))


def is_uninterpreted(term: Term) -> bool:
    return term.prim is P.APPLY and term.name not in P.INTERPRETATIONS


def has_interpreted_applications(formulas: Iterable[Term]) -> bool:
    return bool(P.INTERPRETATIONS) and any(
        term.prim is P.APPLY and not is_uninterpreted(term) for term in t.list_subterms(formulas)
    )


def _get_function_key(application: Term) -> tuple[object, ...]:
    return application.name, application.width, *[argument.width for argument in application.args]


def _build_table_lookup(table: _FunctionTable, arguments: Sequence[Term], default: Term) -> Term:
    """Return the value of the first row of `table` whose key equals `arguments`, or `default`."""
    for key, value in reversed(table):
        if (is_match := d.build_conjunction(map(d.compare_by_offset, key, arguments))) is not FALSE:
            default = t.ite(is_match, value, default)
    return default


def replace_applications(formulas: Sequence[Term], replace_application: Callable[[Term], Term]) -> list[Term]:
    """Rewrite `formulas` bottom-up, calling `replace_application` on each application after its arguments."""
    replacements: dict[Term, Term] = {}
    for term in t.list_subterms(formulas):
        arguments = tuple([replacements[argument] for argument in term.args])
        if term.prim is P.APPLY:
            replacements[term] = replace_application(t.create_application(term.name, term.width, arguments))
        else:
            replacements[term] = (
                term if arguments == term.args else t.build_term(term.prim, term.width, *arguments)
            )
    return [replacements[formula] for formula in formulas]


class FunctionElimination:
    """`formulas` has a variable for each uninterpreted application of the original formulas.

    If `is_exact`, an application takes the value of the first one with equal arguments (the encoding of Bryant,
    German and Velev), so the formulas are equisatisfiable. Otherwise a model may be spurious.
    """

    def __init__(
        self, formulas: Sequence[Term], check_timeout: Callable[[], None], *, is_exact: bool
    ) -> None:
        self._variables: dict[Term, Term] = {}
        tables: dict[object, _FunctionTable] = defaultdict(list)

        def replace_application(application: Term) -> Term:
            if not is_uninterpreted(application):
                return application
            check_timeout()
            name = f"application {len(self._variables)} of {application.name}"
            variable = self._variables.setdefault(application, t.var(name, application.width))
            if not is_exact:
                return variable
            table = tables[_get_function_key(application)]
            value = _build_table_lookup(table, application.args, variable)
            table.append((application.args, variable))
            return value

        self.formulas = replace_applications(formulas, replace_application)

    def restore_model(self, model: Model) -> Model:
        """Convert `model`, a model of `self.formulas`, to a model of the original formulas."""
        variables = set(self._variables.values())
        values = {term: value for term, value in model.values.items() if term not in variables}
        argument_values = iter(
            model.evaluate_terms(*[argument for term in self._variables for argument in term.args])
        )
        for application, variable in self._variables.items():
            point = t.apply_to_constants(application, [next(argument_values) for _ in application.args])
            values.setdefault(point, model.values.get(variable, 0))
        return Model(model.typing, values)

    def translate_model(self, model: Model) -> Model:
        """Convert `model`, a model of the original formulas, to a model of `self.formulas`."""
        result = Model(model.typing, dict(model.values))
        for application, variable in self._variables.items():
            (result.values[variable],) = result.evaluate_terms(application)
        return Model(model.typing, {term: value for term, value in result.values.items() if not term.args})


def interpret_functions(formula: Term, model: Model) -> Term:
    """Return `formula` with each uninterpreted function replaced by its table in `model`."""
    tables: dict[object, _FunctionTable] = defaultdict(list)
    for term, value in model.values.items():
        if term.prim is P.APPLY and value:
            tables[_get_function_key(term)].append((term.args, t.const(value, term.width)))

    def replace_application(application: Term) -> Term:
        if not is_uninterpreted(application):
            return application
        return _build_table_lookup(
            tables[_get_function_key(application)], application.args, application.coerce_operand(0)
        )

    return replace_applications([formula], replace_application)[0]

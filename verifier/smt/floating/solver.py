"""Checks a formula with floating-point functions: by sampling, then with fewer and fewer of them abstracted.

Sound because an abstracted application is a variable that only true lemmas constrain. A model counts only if the
formula evaluates to true under it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

from verifier.ops.float_arithmetic import FloatFunction, find_float_function
from verifier.ops.float_bits import match_magnitude
from verifier.ops.float_choices import TARGET_PAYLOAD
from verifier.smt import smtlib
from verifier.smt.floating import theory
from verifier.smt.floating.lemmas import (
    build_integer_lemma,
    build_value_lemma,
    iterate_congruence_lemmas,
    iterate_threshold_lemmas,
)
from verifier.smt.floating.sampling import create_value_generator, list_formats, list_special_values
from verifier.smt.floating.theory import Application
from verifier.smt.outcome import Model, ProofMethod, Unknown, Unsat
from verifier.smt.sampling import Sampler
from verifier.smt.solver import Solver, Status
from verifier.smt.uninterpreted import replace_applications
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.term import Term

_FIRST_SAMPLE_COUNT = 48
_SECOND_SAMPLE_COUNT = 1500
_MAX_THRESHOLD_COUNT = 6
_CONVERSION_KINDS = frozenset({"convert", "unsigned", "integral"})
#: Z3 builds a remainder from a divider as wide as the exponent range, and cannot be interrupted meanwhile.
_MAX_REMAINDER_EXPONENT_WIDTH = 5


class Abstraction:
    """`formulas` has definitions expanded, and a variable for each of the other `applications`."""

    def __init__(self, formulas: Sequence[Term]) -> None:
        self.applications: dict[Term, Application] = {}
        self.formulas = replace_applications(formulas, self._replace_application)

    def _replace_application(self, term: Term) -> Term:
        if not (function := find_float_function(term)):
            return term
        if function.definition:
            return function.definition(*term.args)
        if (split := self._split_on_selected_constant(function, term.args)) is not None:
            return split
        variable = t.var(f"float result {len(self.applications)}", term.width)
        return self.applications.setdefault(term, Application(function, variable, term.args)).result

    def _split_on_selected_constant(
        self, function: FloatFunction, arguments: tuple[Term, ...]
    ) -> Term | None:
        """Move `function` into the arms of a select, if it then folds in one arm."""
        for argument in arguments:
            select = argument if (signed := match_magnitude(argument)) is None else signed
            if select.prim is P.ITE:
                arms = [
                    function(*t.substitute_terms(arguments, {select.args[0]: value}))
                    for value in (t.TRUE, t.FALSE)
                ]
                if any(arm.prim is P.CONST for arm in arms):
                    return t.ite(select.args[0], *map(self._replace_application, arms))
        return None

    def iterate_lemmas(self, check_deadline: Callable[[], None]) -> Iterator[Term]:
        """Two applications are compared only if they share an input, which keeps the lanes of a vector apart."""
        inputs: dict[Term, set[Term]] = {}
        groups: dict[object, list[Application]] = defaultdict(list)
        for application in self.applications.values():
            check_deadline()
            yield build_value_lemma(*application)
            variables = t.collect_variables(application.arguments)
            inputs[application.result] = set().union(*[inputs.get(term, {term}) for term in variables])
            inputs[application.result].discard(TARGET_PAYLOAD)
            groups[application.function, application.arguments[0].width].append(application)
        for group in groups.values():
            for first, second in combinations(group, 2):
                if len(group) <= 4 or inputs[first.result] & inputs[second.result]:
                    check_deadline()
                    yield from iterate_congruence_lemmas(*first, second.result, second.arguments)


def _build_integer_lemmas(formula: Term) -> Term:
    return d.build_conjunction(
        build_integer_lemma(function, term, term.args)
        for term in t.list_subterms([formula])
        if (function := find_float_function(term))
    )


def _build_threshold_lemmas(formula: Term, applications: Iterable[Application], solver: Solver) -> Term:
    """The bounds are the constants of `formula`, and their successors."""
    constants = [term for term in t.list_subterms([formula]) if term.prim is P.CONST]
    lemmas: list[Term] = []
    for application in applications:
        solver.check_deadline()
        format = application.function.format
        magnitudes = dict.fromkeys(
            term.value & ~format.sign_mask for term in constants if term.width == format.width
        )
        numbers = [value for value in magnitudes if value <= format.infinity][:_MAX_THRESHOLD_COUNT]
        lemmas += iterate_threshold_lemmas(
            *application, sorted({*numbers, *[value + 1 for value in numbers]})
        )
    return d.build_conjunction(lemmas)


def _estimate_cost(application: Application) -> int:
    """Return the first stage that defines `application` exactly. Stage 3 is never reached."""
    function = application.function
    if function.kind == "rem":
        return 2 if function.format.exponent_width <= _MAX_REMAINDER_EXPONENT_WIDTH else 3
    if function.kind in _CONVERSION_KINDS:
        return 0
    has_constant = any(argument.prim is P.CONST for argument in application.arguments)
    return 1 if function.kind in ("add", "ldexp") or (function.kind == "mul" and has_constant) else 2


def check_float_formulas(
    formulas: Sequence[Term],
    solver: Solver,
    check_bit_vector_formula: Callable[[Term], Unsat | Model | Unknown],
    rlimit: int = 0,
) -> Unsat | Model | Unknown:
    """Check the disjunction of `formulas`, which have no uninterpreted function."""
    formula = d.build_disjunction(formulas)
    result = _check_formula(formula, solver, check_bit_vector_formula, rlimit)
    if isinstance(result, Model) and result.values.get(TARGET_PAYLOAD):
        portable = Model({}, result.values | {TARGET_PAYLOAD: 0})
        return portable if portable.evaluate_terms(formula) == [1] else result
    return result


def _check_formula(
    formula: Term,
    solver: Solver,
    check_bit_vector_formula: Callable[[Term], Unsat | Model | Unknown],
    rlimit: int,
) -> Unsat | Model | Unknown:
    sampler, generate_values = Sampler(formula, ()), create_value_generator(formula)
    if model := sampler.find_model([{}], _FIRST_SAMPLE_COUNT, generate_values):
        return model
    abstraction = Abstraction([formula & _build_integer_lemmas(formula)])
    abstract_formula = abstraction.formulas[0] & d.build_conjunction(
        abstraction.iterate_lemmas(solver.check_deadline)
    )

    def replay_model(model: Model) -> Model | None:
        model = Model(
            {}, {variable: model.values.get(variable, 0) for variable in t.collect_variables([formula])}
        )
        return model if model.evaluate_terms(formula) == [1] else None

    result = check_bit_vector_formula(abstract_formula)
    applications = list(abstraction.applications.values())
    if isinstance(result, Model) and not replay_model(result):
        thresholds = _build_threshold_lemmas(formula, applications, solver)
        if thresholds is not t.TRUE:
            abstract_formula &= thresholds
            result = check_bit_vector_formula(abstract_formula)
    if not isinstance(result, Model):
        return result
    if model := replay_model(result) or sampler.find_model([{}], _SECOND_SAMPLE_COUNT, generate_values):
        return model
    for stage in sorted({*map(_estimate_cost, applications)} - {3}):
        exact = [application for application in applications if _estimate_cost(application) <= stage]
        query, names = theory.encode_query(abstract_formula, exact)
        response = solver.check_sat(query, rlimit, list(names))
        if response.status is Status.UNSAT:
            return Unsat(frozenset({ProofMethod.FLOATING_POINT}), (query,))
        if response.status is Status.UNKNOWN:
            break
        if model := replay_model(smtlib.decode_model(response, names, abstract_formula, {})):
            return model
    return Unknown()


def minimize_float_model(formula: Term, model: Model) -> Model:
    """Return a model of `formula` in which as many variables as possible are zero or a readable number."""
    variables, formats = t.collect_variables([formula]), list_formats(formula)
    evaluate, values = compile_terms([formula], variables), model.evaluate_terms(*variables)
    for index, variable in sorted(enumerate(variables), key=lambda item: item[1].width != 1):
        numbers = [
            value
            for format in formats
            if format.width == variable.width
            for value in list_special_values(format)
        ]
        for value in numbers or range(min(values[index], 4)):
            if evaluate(*values[:index], value, *values[index + 1 :]) == (1,):
                values[index] = value
                break
    return Model({}, model.values | dict(zip(variables, values, strict=True)))

"""Exists-forall solving by counterexample-guided instantiation (CEGIS).

The source's nondeterministic variables are universally quantified: a counterexample must hold for all their
values. It then satisfies any finite set of instances, so refinement is proved if those instances are
unsatisfiable. An instantiation maps the variables to terms, starting with the target's nondeterministic
variables. If evaluation or Z3 finds an instantiation that refutes a model of the instances, that instance is added.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from verifier.smt import smtlib
from verifier.smt.outcome import Model, ProofMethod, Unknown, Unsat
from verifier.smt.portfolio import PortfolioSolver, SatResult
from verifier.smt.solver import SolverTimeoutError, Status
from verifier.smt.uninterpreted import has_applications, interpret_functions
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction, build_disjunction
from verifier.terms.term import Term
from verifier.terms.widths import Width
lazy from verifier.smt.instance_search import InstanceSearch

_MAX_ROUNDS = 16
_MAX_SEARCH_ROUNDS = 10
_MAX_EXPANDED_BITS = 3
_SECOND_USE_SUFFIX = " used again"
_INSTANTIATION_RLIMIT = 2_000_000


def solve_exists_forall(
    portfolio: PortfolioSolver,
    formula: Term,
    universals: Sequence[Term],
    preferred_terms: Sequence[Term] = (),
    initial_instantiation: Mapping[Term, Term] | None = None,
) -> SatResult:
    """Return a model under which `formula` holds for all values of `universals`, or a proof that none exists.

    `initial_instantiation` is tried first. Neither its terms nor `preferred_terms` may contain any of
    `universals`.
    """
    formula_variables = set(t.collect_variables([formula]))
    universals = [variable for variable in universals if variable in formula_variables]
    if not universals:
        return portfolio.check_formulas([formula])
    try:
        candidates = _collect_candidates(
            formula, universals, [variable for variable in preferred_terms if variable in formula_variables]
        )
        first_instantiation = _build_initial_instantiation(universals, preferred_terms, initial_instantiation)
        searched_instances, instances = t.substitute_terms([formula], first_instantiation), list[Term]()
        search = None
        for round_index in range(_MAX_ROUNDS):
            result = portfolio.check_formulas([build_conjunction([*searched_instances, *instances])])
            if not isinstance(result, Model):
                return result
            if not portfolio.width_variables and round_index < _MAX_SEARCH_ROUNDS:
                portfolio.solver.check_deadline()
                search = search or InstanceSearch(formula, first_instantiation)
                if instantiations := search.find_instantiations(result):
                    searched_instances = [t.substitute_terms([formula], terms)[0] for terms in instantiations]
                    continue
            refutation = _find_refuting_instance(portfolio, formula, universals, result, candidates)
            if isinstance(refutation, Unsat):
                return result
            if isinstance(refutation, Unknown):
                break
            instances += t.substitute_terms([formula], refutation)
            if round_index % 4 == 1:
                instances += islice(_generate_solved_instances(formula, refutation), 2)
        return _check_quantified_formula(portfolio, formula, universals)
    except SolverTimeoutError:
        return Unknown()


def solve_with_freeze_and_undef(
    portfolio: PortfolioSolver,
    formula: Term,
    source_freezes: Sequence[Term],
    source_undefs: Sequence[Term],
    target_freezes: Sequence[Term],
    target_undefs: Sequence[Term],
    initial_instantiation: Mapping[Term, Term] | None = None,
) -> SatResult:
    """Like `solve_exists_forall`, but `source_freezes` are fixed before `target_undefs` are chosen.

    A proof needs one instantiation of `source_freezes` that is valid for all values of `target_undefs`. A
    counterexample may use the result twice.
    """
    formula_variables = set(t.collect_variables([formula]))
    source_freezes, target_undefs = (
        [variable for variable in group if variable in formula_variables]
        for group in (source_freezes, target_undefs)
    )
    preferred_terms = [*target_freezes, *target_undefs]
    if not source_freezes or not target_undefs:
        return solve_exists_forall(
            portfolio, formula, [*source_freezes, *source_undefs], preferred_terms, initial_instantiation
        )

    def solve_with_freezes(instantiation: dict[Term, Term]) -> SatResult:
        return solve_exists_forall(
            portfolio,
            t.substitute_terms([formula], instantiation)[0],
            source_undefs,
            preferred_terms,
            initial_instantiation,
        )

    inner_variables = {*source_freezes, *source_undefs, *target_undefs}
    outer_instantiation = {
        variable: term
        for variable, term in (initial_instantiation or {}).items()
        if inner_variables.isdisjoint(t.collect_variables([term]))
    }
    first_freezes = _build_initial_instantiation(source_freezes, target_freezes, outer_instantiation)
    if isinstance(result := solve_with_freezes(first_freezes), Unsat):
        return result

    def solve_with_copies(instantiations: Sequence[Mapping[Term, Term]]) -> SatResult:
        """The target makes its later choices anew for each of `instantiations` of `source_freezes`."""
        instances, guess, preferred = [], dict[Term, Term](), list(target_freezes)
        for index, freezes in enumerate(instantiations):
            copies = {v: t.var(f"{v.name} copy {index}", v.width) for v in (*source_undefs, *target_undefs)}
            instances += t.substitute_terms([formula], {**freezes, **copies})
            terms = t.substitute_terms([first_undefs[variable] for variable in source_undefs], copies)
            guess |= zip([copies[variable] for variable in source_undefs], terms, strict=True)
            preferred += [copies[variable] for variable in target_undefs]
        return solve_exists_forall(portfolio, build_conjunction(instances), list(guess), preferred, guess)

    bits = [variable for variable in source_freezes if variable.width == 1]
    is_exhausted = False
    if 0 < len(bits) <= _MAX_EXPANDED_BITS:
        first_undefs = _build_initial_instantiation(source_undefs, preferred_terms, initial_instantiation)
        assignments = product((t.FALSE, t.TRUE), repeat=len(bits))
        result = solve_with_copies(
            [first_freezes | dict(zip(bits, values, strict=True)) for values in assignments]
        )
        if isinstance(result, Unsat):
            return result
        is_exhausted = isinstance(result, Model) and len(bits) == len(source_freezes)
    if not isinstance(
        result := solve_exists_forall(
            portfolio, formula, [*source_freezes, *source_undefs], preferred_terms, initial_instantiation
        ),
        Unsat,
    ):
        return result
    second_use_variables = {
        variable: t.var(variable.name + _SECOND_USE_SUFFIX, variable.width)
        for variable in (*source_undefs, *target_undefs)
    }
    two_use_formula = formula | t.substitute_terms([formula], second_use_variables)[0]
    two_use_instantiation = {
        **(initial_instantiation or {}),
        **{
            second_use_variables[variable]: t.substitute_terms(
                [initial_instantiation[variable]], second_use_variables
            )[0]
            for variable in source_undefs
            if initial_instantiation and variable in initial_instantiation
        },
    }
    result = solve_exists_forall(
        portfolio,
        two_use_formula,
        [*source_freezes, *source_undefs, *[second_use_variables[variable] for variable in source_undefs]],
        preferred_terms,
        two_use_instantiation,
    )
    if not isinstance(result, Unsat):
        return result
    if is_exhausted:
        return Unknown()
    candidates = _collect_candidates(formula, list(inner_variables), target_freezes)
    for terms in islice(product(*[candidates[variable.width] for variable in source_freezes]), 60):
        if not isinstance(result := solve_with_freezes(dict(zip(source_freezes, terms, strict=True))), Model):
            return result
    return Unknown()


def is_two_use_counterexample(model: Model) -> bool:
    """Return whether the counterexample `model` needs two uses of the result: the source can match either alone."""
    return any(variable.name.endswith(_SECOND_USE_SUFFIX) for variable in model.values)


def _generate_solved_instances(formula: Term, instantiation: dict[Term, Term]) -> Iterator[Term]:
    """Yield instances in which one variable of `instantiation` solves an equation such as `undef + x == y`."""
    for variable in instantiation:
        (partial_instance,) = t.substitute_terms(
            [formula], {other: term for other, term in instantiation.items() if other is not variable}
        )
        for atom in reversed(t.list_subterms([partial_instance])):
            for left, right in (atom.args, atom.args[::-1]) if atom.prim is P.EQ else ():
                value = _isolate_variable(variable, left, right)
                if value is not None and variable not in t.collect_variables([value]):
                    yield t.substitute_terms([partial_instance], {variable: value})[0]


def _isolate_variable(variable: Term, left: Term, right: Term) -> Term | None:
    """Return a value of `variable` that may make `left` equal `right`. It is a heuristic and need not be exact."""
    while left is not variable:
        operand_indices = [
            i
            for i, arg in enumerate(left.args)
            if variable in t.collect_variables([arg]) and (left.prim is not P.ITE or i)
        ]
        if (
            not operand_indices
            or left.prim is P.APPLY
            or (left.width == 1 and left.args[operand_indices[0]].width != 1)
        ):
            return None
        inner, other = left.args[operand_indices[0]], left.args[operand_indices[0] - 1]
        if left.prim in P.CASTS:
            right = t.zext_or_trunc(right, inner.width)
        elif left.prim is P.NOT or left.prim is P.XOR:
            right = ~right if left.prim is P.NOT else right ^ other
        elif left.prim is P.ADD or left.prim is P.SUB:
            right = (
                right - other
                if left.prim is P.ADD
                else other - right
                if operand_indices[0]
                else right + other
            )
        elif left.prim in P.SHIFTS and not operand_indices[0]:
            right = (t.lshr if left.prim is P.SHL else t.shl)(right, other)
        left = inner
    return right


def _build_initial_instantiation(
    universals: Sequence[Term],
    preferred_terms: Sequence[Term],
    initial_instantiation: Mapping[Term, Term] | None,
) -> dict[Term, Term]:
    """Map each of `universals` to its entry in `initial_instantiation`, or the next preferred term of its width."""
    instantiation = {}
    for width in dict.fromkeys(variable.width for variable in universals):
        candidates = [term for term in preferred_terms if term.width == width] or [t.const(0, width)]
        for i, variable in enumerate(variable for variable in universals if variable.width == width):
            instantiation[variable] = (initial_instantiation or {}).get(
                variable, candidates[min(i, len(candidates) - 1)]
            )
    return instantiation


def _collect_candidates(
    formula: Term, excluded: Sequence[Term], preferred_terms: Sequence[Term]
) -> dict[Width, list[Term]]:
    """Return the candidate terms for instantiation by width: the subterms that do not depend on `excluded`."""
    dependent = set(excluded)
    independent = []
    for term in t.list_subterms([formula]):
        if term in dependent or any(arg in dependent for arg in term.args):
            dependent.add(term)
        else:
            independent.append(term)
    independent.sort(key=lambda term: term.prim is P.CONST)
    return {
        width: list(
            dict.fromkeys(
                [
                    *[term for term in (*preferred_terms, *independent) if term.width == width][:40],
                    t.const(0, width),
                    t.const(-1, width),
                ]
            )
        )
        for width in {variable.width for variable in excluded}
    }


def _find_refuting_instance(
    portfolio: PortfolioSolver,
    formula: Term,
    universals: Sequence[Term],
    model: Model,
    candidates: dict[Width, list[Term]],
) -> dict[Term, Term] | Unsat | Unknown:
    """Return an instantiation under which `model` falsifies `formula`, or Unsat if Z3 proves that none exists."""
    existentials = [variable for variable in t.collect_variables([formula]) if variable not in universals]
    (formula_at_model,) = t.substitute_terms(
        [formula],
        {variable: t.const(model.values.get(variable, 0), variable.width) for variable in existentials},
    )
    formula_at_model = interpret_functions(formula_at_model, model)
    terms_by_value = {
        width: dict(reversed(list(zip(model.evaluate_terms(*terms), terms, strict=True))))
        for width, terms in candidates.items()
    }
    variable_values = {
        width: [value for value, term in terms.items() if term.prim is P.VAR]
        for width, terms in terms_by_value.items()
    }
    restrictions = [
        build_conjunction(
            build_disjunction(t.eq(variable, value) for value in values[variable.width])
            for variable in universals
        )
        for values in (variable_values, terms_by_value)
    ]
    result: SatResult = Unknown()
    for restriction in (*restrictions, t.TRUE):
        result = portfolio.check_at_typing(
            ~formula_at_model & restriction, model.typing, _INSTANTIATION_RLIMIT
        )
        if isinstance(result, Model):
            values = zip(universals, result.evaluate_terms(*universals), strict=True)
            return {
                variable: terms_by_value[variable.width].get(value, t.const(value, variable.width))
                for variable, value in values
            }
    assert not isinstance(result, Model)
    return result


def _check_quantified_formula(
    portfolio: PortfolioSolver, formula: Term, universals: Sequence[Term]
) -> SatResult:
    """Pass the quantified formula to Z3, one typing at a time."""
    if has_applications([formula]):  # An application to a bound variable cannot be eliminated.
        return Unknown()
    proof = Unsat()
    for typing in portfolio.typings.enumerate_typings(portfolio.widths):
        concrete_formula, *bound_variables = t.instantiate_widths([formula, *universals], typing)
        query, names = smtlib.encode_query(concrete_formula, "(then simplify smt)", bound_variables)
        response = portfolio.solver.check_sat(query, model_names=list(names))
        if response.status is Status.SAT:
            model = smtlib.decode_model(response, names, formula, typing)
            refutation = _find_refuting_instance(
                portfolio, formula, universals, model, _collect_candidates(formula, universals, ())
            )
            return model if isinstance(refutation, Unsat) else Unknown()
        if response.status is Status.UNKNOWN:
            return Unknown()
        proof += Unsat(frozenset({ProofMethod.BIT_VECTOR}), (query,))
    return portfolio.restrict_proof_to_widths(proof)

"""The cases of undef inputs that the proof without undef does not already cover.

If a target's observation makes at most one choice for an undef input, the source can repeat that choice at all its
uses. Both sides then behave as if the input had that value, so the input need not be undef. Each condition for
undefined behaviour is such an observation. Once the target is known to add none, a value that it requires to be well
defined is the same for all choices, so those choices do not count.
Choices in opposite arms of an if-then-else count as one, because an evaluation reads only one of them.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence

from verifier.ir.instructions import CallInst, Instruction, ShuffleVectorInst
from verifier.ir.values import AggregateConstant
from verifier.smt.simplify.normalize import flatten_conjuncts
from verifier.symexec.nondeterminism import INITIAL_MEMORY, PerUseChoice
from verifier.symexec.observations import Observation
from verifier.symexec.refinement import FailureKind
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.derived import build_disjunction
from verifier.terms.term import FALSE, TRUE, Term
from verifier.verification.functions.execution import PairExecution, is_argument_undef

#: The conditions of if-then-else terms, each with the value that selects an arm.
type _Guards = frozenset[tuple[Term, bool]]


def _list_roots(observation: Observation) -> list[Term]:
    return [*observation.target_terms, *[formula for _, formula in observation.violations]]


def _repeats_lane(instruction: Instruction) -> bool:
    """Whether `instruction` is a shuffle that may select a lane twice. Each selection is a use of its own."""
    if not isinstance(instruction, ShuffleVectorInst):
        return False
    mask = instruction.operands[2]
    if not isinstance(mask, AggregateConstant):
        return True
    indices = [element.const for element in mask.elements if element.const is not None]
    return len(set(indices)) < len(indices)


def is_covered_by_plain_proof(plain: PairExecution, undef_indices: Collection[int]) -> bool:
    """Whether the target makes at most one choice for each argument in `undef_indices`, judged without executing it.

    A value that depends on an undef argument may also be poison. So a source without choices freezes no such value,
    and a target without undefined behaviour requires none to be well defined.
    """
    source, target = plain.source, plain.target
    if (
        target.ub is not FALSE
        or source.nondeterminism.origins
        or any(state.calls or state.accesses or state.memory.writes for state in (source, target))
    ):
        return False
    use_counts: dict[object, int] = {target.function.arguments[index]: 0 for index in undef_indices}
    for instruction in target.conditions:
        for operand in instruction.operands:
            if (definition := operand.instruction or operand) in use_counts:
                use_counts[definition] += 2 if _repeats_lane(instruction) else 1
                if instruction.opcode != "freeze":
                    use_counts[instruction] = 0
    return max(use_counts.values(), default=0) <= 1


def _compute_guards(roots: list[Term], excluded_variables: Collection[Term]) -> dict[Term, _Guards]:
    """For each subterm of `roots`, the arms that all paths to it take. No condition has `excluded_variables`."""
    subterms, dependents = t.list_subterms(roots), set(excluded_variables)
    for term in subterms:
        if not dependents.isdisjoint(term.args):
            dependents.add(term)
    guards: dict[Term, _Guards] = dict.fromkeys(roots, frozenset())
    for term in reversed(subterms):
        has_arms = term.prim is P.ITE and term.args[0] not in dependents
        for index, argument in enumerate(term.args):
            arms = guards[term] | {(term.args[0], index == 1)} if has_arms and index else guards[term]
            guards[argument] = guards[argument] & arms if argument in guards else arms
    return guards


class UndefCases:
    """`execution` has undef inputs, and the same pair is proved without them."""

    def __init__(self, execution: PairExecution) -> None:
        self._execution = execution
        self._target = execution.target.nondeterminism
        inputs = dict.fromkeys(origin.input for origin in self._target.origins.values())
        self._flags: dict[Hashable, Term] = {
            input: is_argument_undef(input) for input in inputs if isinstance(input, tuple)
        }
        conditions = {execution.target.ub, *execution.target.ub_after.values()}
        self._ub_terms = conditions | {~condition for condition in conditions}
        # One variable may stand for several copies of one undef byte.
        self._has_copy = any(
            isinstance(access.instruction, CallInst) and not access.is_write
            for access, _, _ in execution.target.accesses
        )

    def reduce_ub(self) -> tuple[Term, list[Hashable]]:
        """The undefined behaviour that remains to be excluded, and the inputs that may be undef in it."""
        conditions, repeated_inputs = [], []
        for negation in flatten_conjuncts([~self._execution.target.ub]):
            if inputs := self._list_repeated_inputs(t.collect_variables([negation])):
                conditions.append(~negation)
                repeated_inputs += inputs
        return self._execution.new_ub & build_disjunction(conditions), list(dict.fromkeys(repeated_inputs))

    def list_observed_inputs(
        self, source_variables: Collection[Term], observations: Sequence[Observation]
    ) -> list[Hashable]:
        """The inputs that may be undef in `observations`, which depend on the choices `source_variables`.

        A source's freeze precedes the uses of the result, so it can only follow a choice that the target freezes.
        The same holds for a floating-point choice, unless the input makes an operand of its operation undef.
        """
        variables = dict.fromkeys(
            variable for observation in observations for variable in self._list_choices(observation)
        )
        source = self._execution.source.nondeterminism
        conditions = [
            source.dependent_choices.get(v, FALSE) for v in source.frozen_variables if v in source_variables
        ]
        late_inputs = {
            input
            for variable in variables.keys() - self._target.frozen_variables
            for input in self._list_inputs(variable)
        }
        late_inputs = {input for input in late_inputs if not self._implies_conditions(input, conditions)}
        inputs = self._list_repeated_inputs(variables, late_inputs)
        if not inputs:
            return inputs
        roots = [term for observation in observations for term in _list_roots(observation)]
        excluded_variables = set(source.origins)
        if conditions:  # A choice that is made once cannot follow an arm that each use selects anew.
            excluded_variables |= self._target.origins.keys() - self._target.frozen_variables
            excluded_variables -= self._target.well_defined_variables
        return self._list_repeated_inputs(variables, late_inputs, _compute_guards(roots, excluded_variables))

    def _implies_conditions(self, input: Hashable, conditions: list[Term]) -> bool:
        """Whether all `conditions` simplify to true if `input` is undef."""
        flags = {self._flags[input]: TRUE} if input in self._flags else {}
        return all(condition is TRUE for condition in t.substitute_terms(conditions, flags))

    def _list_inputs(self, variable: Term) -> Sequence[Hashable]:
        """The inputs that, by being undef, make the target choose `variable` at each use."""
        input = self._target.origins[variable].input if variable in self._target.origins else None
        return input.operand_inputs if isinstance(input, PerUseChoice) else [input] * (input is not None)

    def _list_choices(self, observation: Observation) -> list[Term]:
        """The variables of `observation`, except those that only its assumption of a defined target has."""
        ub_formulas = [formula for kind, formula in observation.violations if kind is FailureKind.UB]
        worklist = [formula for kind, formula in observation.violations if kind is not FailureKind.UB]
        visited = set(self._ub_terms)
        for term in worklist:
            if term not in visited:
                visited.add(term)
                worklist += term.args
        roots = [*observation.target_terms, *[term for term in worklist if not term.args]]
        variables = [v for v in t.collect_variables(roots) if v not in self._target.well_defined_variables]
        return variables + t.collect_variables(ub_formulas)

    def _list_repeated_inputs(
        self,
        variables: Iterable[Term],
        late_inputs: Collection[Hashable] = (),
        guards: Mapping[Term, _Guards] = frozendict(),
    ) -> list[Hashable]:
        uses: dict[Hashable, list[_Guards]] = {}
        is_input_repeated: dict[Hashable, bool] = {}
        for variable in variables:
            if (origin := self._target.origins.get(variable)) and origin.input is not None:
                is_copied = self._has_copy and origin.input == INITIAL_MEMORY
                arms, earlier_uses = guards.get(variable, frozenset()), uses.setdefault(origin.input, [])
                opposite_arms = {(condition, not is_taken) for condition, is_taken in arms}
                is_repeated = (
                    is_copied or self._execution.has_probe or any(map(opposite_arms.isdisjoint, earlier_uses))
                )
                for input in self._list_inputs(variable):
                    is_late = input in late_inputs and variable not in self._target.frozen_variables
                    is_input_repeated[input] = is_input_repeated.get(input, False) or is_repeated or is_late
                earlier_uses.append(arms)
        return [input for input, is_repeated in is_input_repeated.items() if is_repeated]

    def iterate_cases(self, undef_inputs: Collection[Hashable]) -> Iterator[dict[Term, Term]]:
        """Values of `is_argument_undef`: each of `undef_inputs` is the first that is undef, and no other input is."""
        flags = {flag: FALSE for input, flag in self._flags.items() if input not in undef_inputs}
        for flag in [flag for input, flag in self._flags.items() if input in undef_inputs]:
            yield flags | {flag: TRUE}
            flags[flag] = FALSE
        if any(input not in self._flags for input in undef_inputs):
            yield flags

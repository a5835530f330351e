"""Symbolically executes the source and the target of a rule."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count

from verifier.dsl.precondition_encoding import PreconditionEncoding, get_value_variable
from verifier.dsl.rule import Input, Instruction, InstructionResult, Operand, Rule, Undefined, UndefKind
from verifier.ops.functions import NOT_POISON_QUERIES
from verifier.ops.integer import OPS
from verifier.ops.op import Effect, InstructionContext, StateValue
from verifier.support.diagnostics import Unsupported
from verifier.symexec.refinement import (
    Obligation,
    ObservedValue,
    build_refinement_obligations,
    create_symbolic_input,
)
from verifier.terms.derived import build_conjunction, build_disjunction
from verifier.terms.term import FALSE, TRUE, Term, const, substitute_terms, var
from verifier.terms.widths import Width

FREEZE = OPS["freeze"]
MAX_UNDEF_PATHS = 200


@dataclass(eq=False)
class NondeterministicVariables:
    """The nondeterministic values of one side. A freeze variable is fixed once; an undef variable is per use."""

    side_name: str
    freeze_variables: list[Term] = field(default_factory=list)
    undef_variables: list[Term] = field(default_factory=list)

    def create_variable(self, width: Width, is_frozen: bool) -> Term:
        variables = self.freeze_variables if is_frozen else self.undef_variables
        variables.append(
            var(f"{self.side_name} {'freeze' if is_frozen else 'undef'} {len(variables)}", width)
        )
        return variables[-1]


class RuleExecutor:
    """`read_input(input, is_source)` returns an input's value at one use; `undef_inputs` may differ per use.

    Each side executes its own copy of an instruction: a freeze that the target reuses stays in the program,
    so the source cannot choose its result there. Nor may the source choose the results of
    `shared_instructions`, which may have users outside the matched pattern. Both sides share those, and the
    result of a freeze among them is unconstrained.
    """

    def __init__(
        self,
        rule: Rule,
        precondition: PreconditionEncoding,
        read_input: Callable[[Input, bool], StateValue] = lambda value, _: create_symbolic_input(
            value.name, value.width
        ),
        undef_inputs: frozenset[Input] = frozenset(),
        shared_instructions: frozenset[Instruction] = frozenset(),
    ) -> None:
        self.rule, self.precondition = rule, precondition
        self.source, self.target = NondeterministicVariables("source"), NondeterministicVariables("target")
        self.first_uses: dict[
            tuple[Operand, NondeterministicVariables], ObservedValue
        ] = {}  # The value at the first use on each side.
        self._read_input = read_input
        self._cached_effects: dict[tuple[Instruction, NondeterministicVariables], Effect] = {}
        self._undef_path_count = 0
        self._get_source_choice = cache(lambda _, index, width: self.source.create_variable(width, True))
        self._undef_dependent: set[Input | Instruction] = set(undef_inputs)
        for instruction in rule.source + rule.target:
            if instruction.op is not FREEZE and any(map(self._is_undef_dependent, instruction.operands)):
                self._undef_dependent.add(instruction)
        self._shared_instructions = shared_instructions
        for instruction in shared_instructions:
            if instruction.op is FREEZE:
                self._cached_effects[instruction, self.target] = Effect(
                    (StateValue(get_value_variable(instruction.results[0])),)
                )

    def _is_undef_dependent(self, operand: Operand) -> bool:
        if isinstance(operand, Undefined):
            return operand.kind is UndefKind.UNDEF
        return (
            operand.instruction if isinstance(operand, InstructionResult) else operand
        ) in self._undef_dependent

    def evaluate_use(
        self, operand: Operand, side: NondeterministicVariables, is_frozen: bool = False
    ) -> ObservedValue:
        """Evaluate one use of `operand`. With `is_frozen`, undef gets a freeze variable, not an undef variable."""
        if isinstance(operand, InstructionResult):
            effect = self._execute_instruction(operand.instruction, side, is_frozen)
            observed = ObservedValue(effect.values[operand.index], effect.ub)
        elif isinstance(operand, Input):
            observed = ObservedValue(self._read_input(operand, side is self.source), FALSE)
        elif not isinstance(operand, Undefined):
            observed = ObservedValue(StateValue(self.precondition.encode_constant(operand)), FALSE)
        elif operand.kind is UndefKind.UNDEF:
            observed = ObservedValue(StateValue(side.create_variable(operand.width, is_frozen)), FALSE)
        else:
            observed = ObservedValue(StateValue(const(0, operand.width), TRUE), FALSE)
        self.first_uses.setdefault((operand, side), observed)
        return observed

    def _create_choice_factory(
        self, instruction: Instruction, side: NondeterministicVariables, is_frozen: bool
    ) -> Callable[[Width], Term]:
        """A NaN or a zero sign is chosen at each use if an operand is undef.

        An operand that only depends on undef may have one value, so the source then chooses once for all uses.
        """
        if not instruction.op.is_float:
            return partial(side.create_variable, is_frozen=True)
        if side is self.target or any(
            isinstance(operand, Undefined) and operand.kind is UndefKind.UNDEF
            for operand in instruction.operands
        ):
            return partial(side.create_variable, is_frozen=is_frozen)
        indices = count()
        return lambda width: self._get_source_choice(instruction, next(indices), width)

    def _execute_instruction(
        self, instruction: Instruction, side: NondeterministicVariables, is_frozen: bool
    ) -> Effect:
        """Return the results of `instruction`, with the undefined behaviour of it and its transitive operands."""
        choosing_side = self.target if instruction in self._shared_instructions else side
        if instruction not in self._undef_dependent:
            side, is_frozen = choosing_side, True
        if (instruction, side) in self._cached_effects:
            return self._cached_effects[instruction, side]
        if instruction in self._undef_dependent:
            self._undef_path_count += 1
            if self._undef_path_count > MAX_UNDEF_PATHS:
                raise Unsupported(
                    f"undef reaches the result along more than {MAX_UNDEF_PATHS} paths", self.rule.span
                )
        operands = [self.evaluate_use(operand, side, is_frozen) for operand in instruction.operands]
        widths = tuple([result.width for result in instruction.results])
        context = (
            InstructionContext(
                instruction.flags, widths, self._create_choice_factory(instruction, choosing_side, is_frozen)
            )
            if instruction.op.is_nondeterministic
            else InstructionContext(instruction.flags, widths)
        )
        values, ub = instruction.op.apply_semantics(context, [operand.value for operand in operands])
        effect = Effect(values, build_disjunction([ub, *[operand.ub for operand in operands]]))
        if instruction not in self._undef_dependent:
            self._cached_effects[instruction, side] = effect
        return effect

    def build_assumptions(self, *, allow_poison: bool = True) -> Term:
        """Return the condition that the rule fires, conjoined with the guarantees of its analysis queries.

        A guarantee holds for every value that its subject may take, so the subject is evaluated with the
        target's nondeterministic variables, which the source cannot choose.
        """
        guarantees = []
        for query in self.precondition.queries:
            if query.function.name in NOT_POISON_QUERIES:
                value, ub = self.evaluate_use(query.operands[0], self.target)
                guarantees.append(~query.result_variable | ~value.poison | ub)
            elif query.condition is not TRUE:
                subjects = {
                    get_value_variable(subject): self.evaluate_use(subject, self.target)
                    for subject in query.operands
                }
                (guarantee,) = substitute_terms(
                    [query.assumption],
                    {placeholder: subject.value.bits for placeholder, subject in subjects.items()},
                )
                is_undefined = build_disjunction(
                    subject.value.poison | subject.ub for subject in subjects.values()
                )
                guarantees.append(guarantee | is_undefined if allow_poison else guarantee)
        return self.precondition.firing_condition & build_conjunction(guarantees)

    def build_obligations(self, assumptions: Term, *, is_reversed: bool = False) -> list[Obligation]:
        """Return the obligations of each replacement, assuming only that its transitive operands are executed."""
        all_obligations: list[Obligation] = []
        for replacement in self.rule.replacements:
            source_value, target_value = (
                self.evaluate_use(replacement.source_value, self.source),
                self.evaluate_use(replacement.target_value, self.target),
            )
            all_obligations += build_refinement_obligations(
                replacement.name,
                assumptions,
                *((target_value, source_value) if is_reversed else (source_value, target_value)),
            )
        return all_obligations

"""The search for rewrite cycles: compose rules, instantiate each chain that returns to its start, and run it.

One rule of a cycle rewrites the instruction nearest the root, so a chain is only extended at or below its first
rule. The budget counts unifications, not time, so the result is deterministic.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial

from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.rule import InstructionResult
from verifier.ir.printer import print_function
from verifier.rewrite.compiled_rule import CompiledRule
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.rewriter import NonTerminationError, Rewriter, RewriteSession
from verifier.rewrite.target_info import TargetInfo
from verifier.smt.solver import Solver
from verifier.support import process_pool
from verifier.support.diagnostics import Unsupported
from verifier.termination.chain import RewriteChain, RewriteStep, create_rewrite_steps
from verifier.termination.findings import Cycle, CycleStep, Findings, Preemption, RuleLocation
from verifier.termination.opcode_counts import DeltaPacker, compute_opcode_delta, find_recurrent_deltas
from verifier.termination.shadowing import is_more_general
from verifier.termination.witness import Witness, generate_witnesses
from verifier.verification.proved_rule import ProvedRule

MAX_DEPTH = 6
_BASE_DEPTH = 3  # Up to this depth, the budget of a rule does not depend on the number of rules.
_STAGE_BUDGET = 20_000  # unifications past `_BASE_DEPTH`, for all the rules of a stage together
_MAX_RULE_BUDGET = 3_000  # unifications past `_BASE_DEPTH`, for one rule
_WITNESS_COST = 60  # the cost of instantiating one chain, in unifications
_MAX_PAIRWISE_NEW_STEPS = 16  # Up to this many new steps are each checked for subsuming every old one.
_MAX_REPORTED_STEPS = 24
_TIMEOUT = 120


def find_cycles(
    rules: Sequence[ProvedRule],
    opcode_registry: OpcodeRegistry,
    involving: Collection[ProvedRule] | None = None,
    targets: Sequence[TargetInfo] = (TargetInfo(),),
    jobs: int = 1,
) -> Findings:
    """`rules` are in priority order. Their preconditions are evaluated for each of `targets`.

    `involving` restricts the search to cycles and preemptions that include one of its rules.
    """
    library = RuleLibrary.from_rules(rules, opcode_registry)
    new_rules = set(rules if involving is None else involving)
    stages = dict.fromkeys(
        stage for proved_rule in rules if proved_rule in new_rules for stage in proved_rule.rule.stages
    )
    searches = [_StageSearch(stage, rules, new_rules, library, targets) for stage in stages]
    tasks = [(search, steps) for search in searches for steps in search.step_groups]
    batch_count = min(len(tasks), 8 * jobs)
    batches = [
        tasks[index * len(tasks) // batch_count : (index + 1) * len(tasks) // batch_count]
        for index in range(batch_count)
    ]
    batch_results: dict[int, list[Findings]] = {}
    with closing(process_pool.run_jobs(_check_batch, batches, jobs, _TIMEOUT)) as outcomes:
        for index, outcome in outcomes:
            if isinstance(outcome, process_pool.JobFailure):
                raise Unsupported(
                    f"the termination check did not finish: {outcome.reason}",
                    None,
                    "pass --no-termination to skip the check",
                )
            batch_results[index] = outcome
    results = [result for index in sorted(batch_results) for result in batch_results[index]]
    all_cycles = [cycle for result in results for cycle in result.cycles]
    shortest_cycles = {
        frozenset(cycle.rules): cycle for cycle in sorted(all_cycles, key=lambda cycle: -len(cycle.llvm))
    }
    return Findings(
        tuple(sorted(shortest_cycles.values(), key=lambda cycle: (len(cycle.rules), cycle.rules))),
        tuple(dict.fromkeys(preemption for result in results for preemption in result.preempted)),
        min([result.depth for result in results if result.depth], default=None),
        tuple(pair for result in results for pair in result.interfering_rules),
    )


def _check_batch(batch: Sequence[tuple[_StageSearch, Sequence[RewriteStep]]]) -> list[Findings]:
    with Solver(_TIMEOUT) as solver:
        return [search.check_instances(steps, solver) for search, steps in batch]


def _get_location(rule: ProvedRule | CompiledRule) -> RuleLocation:
    definition = rule.rule if isinstance(rule, ProvedRule) else rule
    return RuleLocation(definition.name, definition.span.file, definition.span.line)


class _BudgetExhaustedError(Exception):
    pass


@dataclass
class _Budget:
    remaining: int

    def charge_cost(self, cost: int) -> None:
        self.remaining -= cost
        if self.remaining < 0:
            raise _BudgetExhaustedError


class _ObservedSession(RewriteSession):
    """Calls `on_fire` with each rule that fires."""

    on_fire: Callable[[CompiledRule], None]

    def _fire_rule(
        self, rule: CompiledRule, build: Callable[..., bool], bindings: tuple[object, ...]
    ) -> bool:
        has_fired = super()._fire_rule(rule, build, bindings)
        if has_fired:
            self.on_fire(rule)
        return has_fired


class _StageSearch:
    """The search among the rules of `stage`. Only findings that include one of `new_rules` are reported."""

    def __init__(
        self,
        stage: str,
        rules: Sequence[ProvedRule],
        new_rules: set[ProvedRule],
        library: RuleLibrary,
        targets: Sequence[TargetInfo],
    ) -> None:
        self._stage, self._targets = stage, targets
        instances = {rule: rule.list_instances() for rule in rules if stage in rule.rule.stages}
        # Each group has one step, as it is in each instance of its rule.
        self.step_groups = [
            steps
            for rule_instances in instances.values()
            for steps in zip(*map(create_rewrite_steps, rule_instances), strict=True)
        ]
        self.steps = [step for steps in self.step_groups for step in steps]
        self._new_rule_locations = set(map(_get_location, new_rules))
        self._new_rules = new_rules = {instance for rule in new_rules for instance in instances.get(rule, ())}
        self._steps_by_location = {_get_location(steps[0].proved_rule): steps for steps in self.step_groups}
        self._rewriters = {target: Rewriter(library, stage, target, has_floats=True) for target in targets}
        deltas = {step: compute_opcode_delta(step.source_result, step.replacement) for step in self.steps}
        with Solver(_TIMEOUT) as solver:
            recurrent_deltas = find_recurrent_deltas(list(deltas.values()), solver)
        self._packer = packer = DeltaPacker(list(recurrent_deltas))
        # The steps that opcode counts do not exclude from cycles, with their packed deltas.
        self._recurrent_steps = {
            step: packer.pack_delta(delta) for step, delta in deltas.items() if delta in recurrent_deltas
        }
        self._new_steps = [step for step in self.steps if step.proved_rule in new_rules]
        self._new_deltas = {
            self._recurrent_steps[step] for step in self._new_steps if step in self._recurrent_steps
        }
        if not self._new_deltas:
            self._recurrent_steps = {}
        self._steps_by_root: dict[tuple[str, int], list[tuple[RewriteStep, int]]] = defaultdict(list)
        for step, packed_delta in self._recurrent_steps.items():
            op = step.source_result.instruction.op
            for opcode in {op.name, op.commuted_name or op.name}:
                self._steps_by_root[opcode, step.source_result.index].append((step, packed_delta))

    def check_instances(self, steps: Sequence[RewriteStep], solver: Solver) -> Findings:
        """Checks one step in each instance of its rule. The rule is preempted only if every instance is."""
        results = []
        for step in steps:
            results.append(self._check_step(step, solver))
            if results[-1].cycles:
                break
        location = _get_location(steps[0].proved_rule)
        other_rules = frozenset(
            rule for result in results for _, rules in result.interfering_rules for rule in rules
        )
        return Findings(
            results[-1].cycles,
            results[0].preempted if sum(bool(result.preempted) for result in results) == len(steps) else (),
            min([result.depth for result in results if result.depth], default=None),
            ((location, other_rules),) * bool(other_rules),
        )

    def _check_step(self, step: RewriteStep, solver: Solver) -> Findings:
        """Searches for a cycle that starts with `step`, and for a rule that preempts it."""
        initial_chain, fired_rules = RewriteChain.create_initial_chain(step), list[RuleLocation]()
        cycle, location = None, _get_location(step.proved_rule)
        is_affected = (
            step.proved_rule in self._new_rules
            or len(self._new_steps) > _MAX_PAIRWISE_NEW_STEPS
            or any(is_more_general(new_step, step, solver) for new_step in self._new_steps)
        )
        for witness in (
            generate_witnesses(initial_chain, self._stage, self._targets, solver) if is_affected else ()
        ):
            cycle = cycle or self._confirm_cycle(witness, fired_rules.append)
            if location in fired_rules and step not in self._recurrent_steps:
                break
        preemptions: tuple[Preemption, ...] = ()
        if (
            fired_rules
            and location not in fired_rules
            and not step.rule.has_machine_instructions
            and any(
                self._new_rules & {first_step.proved_rule, step.proved_rule}
                and is_more_general(first_step, step, solver)
                for first_step in self._steps_by_location.get(fired_rules[0], ())
            )
        ):
            preemptions = (Preemption(location, fired_rules[0]),)
        depth = None
        if step in self._recurrent_steps and not cycle:
            cycle, depth = self._search_chains(initial_chain, solver, fired_rules.append)
        other_rules = frozenset(fired_rules) - {location}
        return Findings(
            (cycle,) if cycle else (), preemptions, depth, ((location, other_rules),) * bool(other_rules)
        )

    def _search_chains(
        self, initial_chain: RewriteChain, solver: Solver, on_fire: Callable[[RuleLocation], None]
    ) -> tuple[Cycle | None, int | None]:
        """Iterative deepening. Returns a cycle, or else the greatest depth that was searched completely."""
        budget = _Budget(4 * _MAX_RULE_BUDGET)
        counts = self._packer.initial_counts + self._recurrent_steps[initial_chain.steps[0]]
        for depth in range(1, MAX_DEPTH + 1):
            if depth == _BASE_DEPTH + 1:
                budget.remaining = min(_MAX_RULE_BUDGET, _STAGE_BUDGET // len(self._recurrent_steps))
                if budget.remaining < _WITNESS_COST:
                    return None, _BASE_DEPTH
            try:
                for chain in self._generate_closed_chains(initial_chain, counts, depth - 1, budget):
                    budget.charge_cost(_WITNESS_COST)
                    for witness in generate_witnesses(
                        chain, self._stage, self._targets, solver, is_closed=True
                    ):
                        if cycle := self._confirm_cycle(witness, on_fire):
                            return cycle, None
            except _BudgetExhaustedError:
                return None, max(1, depth - 1)
        return None, MAX_DEPTH

    def _generate_closed_chains(
        self, chain: RewriteChain, counts: int, step_count: int, budget: _Budget
    ) -> Iterator[RewriteChain]:
        """The extensions of `chain` by `step_count` steps after which its first rule matches again.

        `counts` are the packed opcode counts after `chain`.
        """
        first_step, can_restore_counts = chain.steps[0], self._packer.can_restore_counts
        has_new_rule = any(step.proved_rule in self._new_rules for step in chain.steps)
        if not can_restore_counts(counts, step_count):
            return
        if not has_new_rule and not (
            step_count
            and any(can_restore_counts(counts + delta, step_count - 1) for delta in self._new_deltas)
        ):
            return
        root_opcodes = (
            first_step.source_result.instruction.op.name,
            first_step.source_result.instruction.op.commuted_name,
        )
        for position in chain.find_rewrite_positions():
            assert isinstance(position.operand, InstructionResult)
            opcode = position.operand.instruction.op.name
            if not step_count:
                if opcode not in root_opcodes or not chain.may_match(first_step, position):
                    continue
                budget.charge_cost(1)
                for closed_chain in chain.apply_step(first_step, position, may_refine=False):
                    if replace(closed_chain, replacements=chain.replacements).is_cycle_candidate():
                        yield closed_chain
                continue
            for step, delta in self._steps_by_root[opcode, position.operand.index]:
                if (
                    (step_count > 1 or has_new_rule or step.proved_rule in self._new_rules)
                    and can_restore_counts(counts + delta, step_count - 1)
                    and chain.may_match(step, position)
                ):
                    budget.charge_cost(1)
                    for extension in chain.apply_step(step, position):
                        yield from self._generate_closed_chains(
                            extension, counts + delta, step_count - 1, budget
                        )

    def _run_rewriter(
        self, witness: Witness, on_fire: Callable[[CompiledRule, RewriteSession], None]
    ) -> NonTerminationError | None:
        session = _ObservedSession(self._rewriters[witness.target], witness.build_function())
        session.on_fire = lambda rule: on_fire(rule, session)
        try:
            session.run_to_fixed_point()
        except NonTerminationError as error:
            return error
        return None

    def _confirm_cycle(self, witness: Witness, on_fire: Callable[[RuleLocation], None]) -> Cycle | None:
        """The cycle, if the rewriter does not terminate on `witness` and a new rule is involved."""
        error = self._run_rewriter(witness, lambda rule, _: on_fire(_get_location(rule)))
        if error is None:
            return None
        firings: list[tuple[RuleLocation, str]] = []
        with suppress(_BudgetExhaustedError):
            self._run_rewriter(witness, partial(_record_firing, firings, error.rule_names))
        locations = tuple(
            dict.fromkeys(location for location, _ in firings if location.name in error.rule_names)
        )
        if self._new_rule_locations.isdisjoint(locations):
            return None
        steps = tuple(CycleStep(location.name, body) for location, body in firings)
        return Cycle(locations, witness.print_ir(), self._stage, witness.target.name, steps)


def _record_firing(
    firings: list[tuple[RuleLocation, str]],
    cycle_rule_names: Sequence[str],
    rule: CompiledRule,
    session: RewriteSession,
) -> None:
    """Appends to `firings`. Aborts the rewriter once all of `cycle_rule_names` have fired and the first repeats."""
    fired_names = [location.name for location, _ in firings if location.name in cycle_rule_names]
    if len(firings) == _MAX_REPORTED_STEPS or (
        set(fired_names) == set(cycle_rule_names) and rule.name == fired_names[0]
    ):
        raise _BudgetExhaustedError
    lines = print_function(session.function).splitlines()[1:-1]
    firings.append((_get_location(rule), "\n".join(line.strip() for line in lines)))

"""Searches for a counterexample to an unproved goal, and reports the first that the emulator confirms."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from verifier.amdgpu.abi.attributes import get_max_workgroup_size, get_required_workgroup_size
from verifier.amdgpu.asm.hazards import describe_corrupted_results
from verifier.amdgpu.asm.launch import LaunchState
from verifier.amdgpu.isa.opcode import SGPR
from verifier.amdgpu.validator.comparison import ValidationSubject
from verifier.amdgpu.validator.differential_search import iterate_sampled_replays
from verifier.amdgpu.validator.entry_state import EntryState
from verifier.amdgpu.validator.interpreter import LaneInterpreter
from verifier.amdgpu.validator.loading import decode_for_launch
from verifier.amdgpu.validator.replay import Replay, ReplayMismatch
from verifier.amdgpu.validator.symbolic_inputs import InputSample, SymbolicInputs, VariableKind
from verifier.amdgpu.validator.wave_inputs import WaveSample
from verifier.smt.equivalence.checker import EquivalenceChecker
from verifier.smt.outcome import Model
from verifier.smt.sampling import Sampler
from verifier.smt.solver import SolverTimeoutError
from verifier.support.diagnostics import Span
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.verification.result import Counterexample
from verifier.verification.verdicts import Inconclusive, Refutation

#: The active lanes of each replay. The candidate model runs in the first listed lane.
_ACTIVE_LANE_SETS = ((0,), (21,), (1, 0, 6), (0, 3, 31), (45,), (2, 63))
_EXTRA_SAMPLE_COUNT = 600
_MAX_SHRINK_TERM_COUNT = 400
_MAX_CANDIDATE_COUNT = 4
_DEAD_INPUT_SAMPLE_COUNT = 64
_STALL_LIMIT = 64
_MAX_SEARCH_SECONDS = 2
_GRACE_PERIOD = 0.3  # seconds after the deadline in which a replay may still start


def format_source_line(prefix: str, span: Span | None) -> str:
    return f"{prefix} {span.file}:{span.line}: {' '.join(span.text.split())}" if span else ""


class CounterexampleFinder:
    """`mismatch_models` may grow after construction. `locate_fault` finds the instruction that causes a mismatch.

    It gets the instruction at which the mismatch is observed, or None for the result, and the inputs of that lane.
    """

    def __init__(
        self,
        subject: ValidationSubject,
        entry_state: EntryState,
        inputs: SymbolicInputs,
        launch: LaunchState,
        prover: EquivalenceChecker,
        mismatch_models: Sequence[Model],
        locate_fault: Callable[[Span | None, Mapping[Term, int]], Span | None] = lambda span, values: span,
    ) -> None:
        self._subject, self._entry_state, self._inputs, self._launch = subject, entry_state, inputs, launch
        self._prover, self._mismatch_models, self._locate_fault = prover, mismatch_models, locate_fault
        function, subtarget = subject.function, subject.subtarget
        # The work-group shape limits which ids share a wave. llc relies on that, but samples ignore it.
        has_fixed_shape = get_required_workgroup_size(function) or get_max_workgroup_size(function) == 1
        self._lane_sets = [
            lanes
            for lanes in _ACTIVE_LANE_SETS
            if max(lanes) < subtarget.wavefront_size and not (has_fixed_shape and lanes[1:])
        ]

    def refute_condition(self, facts: list[Term], outcome: object) -> Refutation | Inconclusive | None:
        """Replay candidate models of `facts`, which describe a mismatch. `outcome` is the prover's result for them."""
        return self._replay_models(self._iterate_candidate_models(facts, outcome))

    def search_sampled_inputs(self) -> Refutation | Inconclusive | None:
        """Replay the mismatch models, then search without a model, for a tenth of the timeout at most."""
        if outcome := self._replay_models(self._mismatch_models[:_MAX_CANDIDATE_COUNT]):
            return outcome
        solver = self._prover.solver
        duration = max(min(solver.timeout / 10, _MAX_SEARCH_SECONDS), _GRACE_PERIOD)
        deadline = min(time.process_time() + duration, solver.deadline + _GRACE_PERIOD)
        for sample, replay in iterate_sampled_replays(
            self._subject, self._entry_state, self._inputs, deadline, _STALL_LIMIT
        ):
            if mismatch := replay.find_mismatch():
                return self._build_refutation(mismatch, sample)
        return None

    def _iterate_candidate_models(self, facts: list[Term], outcome: object) -> Iterator[Model]:
        """Yield the solver's model, then more realistic ones, since its addresses may be impossible on a GPU."""
        if isinstance(outcome, Model):
            yield from self._shrink_model(outcome, d.build_conjunction(facts))
            yield outcome
        points = InputSample(self._inputs, _EXTRA_SAMPLE_COUNT, seed=1).points
        yield from map(points.build_model, points.find_satisfying_indices(facts)[:_MAX_CANDIDATE_COUNT])
        if isinstance(outcome, Model):
            facts = [*facts, *self._iterate_address_constraints(facts)]
            with suppress(SolverTimeoutError):
                if isinstance(disjoint_model := self._prover.check_satisfiability(facts), Model):
                    yield disjoint_model

    def _iterate_address_constraints(self, facts: list[Term]) -> Iterator[Term]:
        """Put each pointer that `facts` depend on in a region of its own, and each load at a mappable address."""
        variables = t.collect_variables(facts)
        for number, variable in enumerate(variables, 1):
            info = self._inputs.variables[variable]
            if info.kind is not VariableKind.INTEGER and variable.width == 64:
                yield t.ult(variable - (number << 36), 1 << 34)
            if info.address is not None and info.address.width == 64:
                sources = [self._inputs.variables[source] for source in t.collect_variables([info.address])]
                if all(source.fixed_sample is None for source in sources):
                    yield t.ult(info.address - (1 << 32), 1 << 46)

    def _shrink_model(self, model: Model, mismatch_condition: Term) -> Iterator[Model]:
        """Yield `model` with minimized integers and unchanged pointers, if the condition is small and evaluable."""
        terms = t.list_subterms([mismatch_condition])
        is_evaluable = all(term.prim is not P.APPLY or term.name in P.INTERPRETATIONS for term in terms)
        if is_evaluable and len(terms) <= _MAX_SHRINK_TERM_COUNT:
            variables = self._inputs.variables
            pointers = {
                x: x.coerce_operand(bits)
                for x, bits in model.values.items()
                if x in variables and variables[x].kind is not VariableKind.INTEGER
            }
            yield Sampler(t.substitute_terms([mismatch_condition], pointers)[0], ()).shrink_model(model)

    def _replay_models(self, models: Iterable[Model]) -> Refutation | Inconclusive | None:
        for model in models:
            # The solver's pointers may be impossible on a GPU, so the last attempt samples them instead.
            integers = {
                variable: model.values[variable]
                for variable, info in self._inputs.variables.items()
                if variable in model.values and info.kind is VariableKind.INTEGER
            }
            attempts = [*[(lanes, model.values) for lanes in self._lane_sets], ((0,), integers)]
            for seed, (lanes, values) in enumerate(attempts):
                if time.process_time() > self._prover.solver.deadline + _GRACE_PERIOD:
                    return None
                sample = WaveSample(self._inputs, lanes, seed, values)
                if mismatch := Replay(self._subject, self._entry_state, sample).find_mismatch():
                    return self._build_refutation(mismatch, sample)
        return None

    def check_dead_inputs(self) -> Inconclusive | None:
        if input_name := self._find_dead_input():
            return Inconclusive(
                f"{input_name} affects nothing, so a compiler may have given its register to the next input"
            )
        return None

    def _build_refutation(self, mismatch: ReplayMismatch, sample: WaveSample) -> Refutation | Inconclusive:
        if inconclusive := self.check_dead_inputs():
            return inconclusive
        span = mismatch.span
        if mismatch.kind == "value":
            span = self._locate_fault(
                span, {variable: sample.points[variable][0] for variable in self._inputs.variables}
            )
        location_note = format_source_line("first mismatching instruction:", span)
        blocks = decode_for_launch(self._subject.asm_function, self._launch, self._subject.subtarget)
        steps = [instruction for block in blocks for instruction in block.instructions]
        summary = "; ".join([mismatch.summary, *describe_corrupted_results(steps)])
        return Refutation(Counterexample(mismatch.kind, summary, mismatch.rows, location_note), span)

    def _find_dead_input(self) -> str | None:
        """Return a pixel shader input that affects no sampled output. llc assigns no register to a dead input."""
        function, _, abi, _ = self._subject
        if not abi.convention.drops_unused_inputs:
            return None
        for argument_index, locations in abi.argument_registers.items():
            varied = t.collect_variables([self._entry_state.arguments[argument_index]])
            if locations[0].bank is not SGPR and not any(
                self._affects_outputs(varied, seed) for seed in range(_DEAD_INPUT_SAMPLE_COUNT)
            ):
                return function.arguments[argument_index].name
        return None

    def _affects_outputs(self, variables: Iterable[Term], seed: int) -> bool:
        """Whether other values of `variables` change the IR's result or stores, on the sample `seed`."""
        points = InputSample(self._inputs, _DEAD_INPUT_SAMPLE_COUNT).points
        baseline = {
            variable: [points[variable][seed]]
            for variable in t.collect_variables(self._entry_state.arguments)
        }
        outputs = []
        for columns in (baseline, baseline | {variable: [points[variable][~seed]] for variable in variables}):
            sample = WaveSample(self._inputs, (0,), seed, columns=columns)
            run = LaneInterpreter(self._subject.function, self._subject.abi, self._entry_state, sample, 0)
            run.run_function(stops_at_ub=False)
            stores = [(access.addresses, access.value.bits) for access in run.accesses if access.is_write]
            outputs.append((run.result and run.result.bits, stores, run.buffer_stores))
        return outputs[0] != outputs[1]

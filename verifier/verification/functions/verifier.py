"""From a pair of functions to its verdict."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial

from verifier.ir.cfg import has_loop
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst
from verifier.ir.types import METADATA, FloatType
from verifier.ops.op import FastMathFlag
from verifier.smt.outcome import Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver, SolverTimeoutError
from verifier.support.diagnostics import InputError, Unsupported
from verifier.symexec.blocks import BlockHeap
from verifier.symexec.environment import AssumedAddresses
from verifier.symexec.nondeterminism import UndefLimitError
from verifier.symexec.refinement import FailureKind
from verifier.symexec.state import State
from verifier.symexec.types import list_scalar_types
from verifier.terms.derived import build_disjunction
from verifier.terms.term import TRUE
from verifier.terms.widths import Typings
from verifier.verification.functions.address_matching import match_addresses
from verifier.verification.functions.callees import find_definition, list_defined_callees
from verifier.verification.functions.execution import (
    CheckMode,
    Inputs,
    PairExecution,
    PairMemory,
    Side,
    create_likely_model,
    execute_side,
)
from verifier.verification.functions.pairing import FunctionReference, Pair
from verifier.verification.functions.printing import print_globals, print_named_types, print_renamed_function
from verifier.verification.functions.refinement_check import CheckResult, Mismatch, check_refinement
from verifier.verification.functions.signatures import check_signatures
from verifier.verification.functions.undef_attributes import check_added_noundef, forbids_undef
from verifier.verification.functions.undef_cases import is_covered_by_plain_proof
from verifier.verification.result import Options, Result, Verdict, WidthRange
from verifier.verification.rules.undefined_source import check_source_is_defined
from verifier.verification.verdicts import (
    Inconclusive,
    Refutation,
    create_result,
    describe_timeout,
    run_verification,
)
lazy from verifier.verification.functions.any_width import generalize_pair
lazy from verifier.verification.functions.counterexample import build_counterexample, list_undef_arguments
lazy from verifier.verification.functions.exception_lowering import lower_exceptions
lazy from verifier.verification.functions.loop_check import check_loops
lazy from verifier.verification.functions.rewrite_flags import describe_source_flags, find_unjustified_flag
lazy from verifier.verification.functions.scalable_vectors import reduce_to_two_lanes
lazy from verifier.verification.functions.weakening import iterate_weakenings

_ADVICE_TIMEOUT_SHARE = 0.2


def verify_function_pair(pair: Pair, options: Options) -> Result:
    blank = Result(pair.name, pair.file, pair.first_line, Verdict.UNKNOWN)
    return run_verification(blank, partial(_verify_pair, pair, options, blank))


def _verify_pair(pair: Pair, options: Options, blank: Result) -> Result:
    if pair.error:
        raise pair.error
    start_time = time.thread_time()
    with Solver(options.timeout, is_deterministic=False) as solver:
        verifier = FunctionVerifier(pair, options, solver)
        result = verifier.verify_pair(replace(blank, digest=pair.digest))
    if not options.any_width:
        return result
    timeout = max(0.01, options.timeout - (time.thread_time() - start_time))
    return generalize_pair(pair, verifier.parameter_indices, result, replace(options, timeout=timeout))


class FunctionVerifier:
    def __init__(self, pair: Pair, options: Options, solver: Solver) -> None:
        self._pair, self._options, self._solver = pair, options, solver
        self._portfolio = PortfolioSolver(
            Typings(), (), solver, options.bit_blast_only, is_tuned_for_functions=True
        )
        self._source = Side(pair.source.load_function(), pair.source.module_source)
        self._target = Side(pair.target.load_function(), pair.target.module_source)
        self.parameter_indices = check_signatures(self._source.function, self._target.function)
        self._widths: set[int] = set()
        self._is_rewritten = False
        self._source_execution: tuple[State, BlockHeap] | None = None

    def verify_pair(self, blank: Result) -> Result:
        outcome = self._check_pair(self._source, self._target)
        if isinstance(outcome, Mismatch):
            counterexample = build_counterexample(self._pair, outcome)
            self._solver.shorten_deadline(_ADVICE_TIMEOUT_SHARE)
            advice = "\n".join(self._suggest_fixes(outcome, counterexample.has_undef_input))
            return create_result(blank, Refutation(counterexample, advice=advice))
        if isinstance(outcome, Unsat):
            outcome = self._check_callees(outcome)
        result = create_result(blank, outcome)
        if not isinstance(outcome, Unsat):
            return result
        if self._options.equivalence:
            result = replace(result, relation=self._find_relation())
        return replace(
            result, width_range=WidthRange.from_fixed_types(self._widths), warnings=self._check_source()
        )

    def _check_callees(self, proof: Unsat) -> Unsat | Inconclusive:
        """Extends `proof` to the functions that the target refers to, where the modules define them differently.

        A caller can pass undef even if its own inputs are free of it.
        """
        options = replace(self._options, undef_inputs=True)
        sides = self._source, self._target
        for name in list_defined_callees(
            self._source.function, self._target.function, self._options.undef_inputs
        ):
            old, new = (find_definition(side.function.module, name) for side in sides)
            outcome: CheckResult | None = None
            if old and new:
                callees = self._source._replace(function=old), self._target._replace(function=new)
                if _is_identical(*callees):
                    continue
                source, target = (FunctionReference(side.module_source, name) for side in sides)
                with suppress(InputError, Unsupported):
                    pair = replace(self._pair, source=source, target=target)
                    outcome = FunctionVerifier(pair, options, self._solver)._check_pair(*callees)
            if not isinstance(outcome, Unsat):
                return Inconclusive(f"the modules define @{name} differently, and that pair is not proved")
            proof += outcome
        return proof

    def _find_relation(self) -> str:
        """The reverse direction has its own signature check: it adds each attribute that the target drops."""
        reverse_pair = replace(self._pair, source=self._pair.target, target=self._pair.source)
        try:
            outcome = FunctionVerifier(reverse_pair, self._options, self._solver)._check_pair(
                self._target, self._source
            )
        except Unsupported:
            return "unknown"
        return {Unsat: "equivalent", Mismatch: "refines"}.get(type(outcome), "unknown")

    def _check_source(self) -> tuple[str, ...]:
        """Warns of a source that is never defined. An undef input only adds behaviours, so none is undef."""
        if self._is_rewritten or has_loop(self._source.function):
            return ()
        try:
            state, heap = self._source_execution or self._execute_source()
        except UndefLimitError:
            return ()
        if any(call.contract.is_event for call in state.calls):
            return ()
        assert state.return_value
        lanes = state.return_value.lanes
        no_poison = (
            build_disjunction(~lane.poison for lane in lanes) if lanes and not state.memory.writes else TRUE
        )
        choices = list(state.nondeterminism.origins)
        return check_source_is_defined(
            self._portfolio, ~state.ub, no_poison, choices, create_likely_model(state, heap)
        )

    def _execute_source(self) -> tuple[State, BlockHeap]:
        memory = PairMemory(self._source.function, self._target.function, has_undef_bytes=False)
        inputs = Inputs(self.parameter_indices)
        return execute_side(self._source, self._target, inputs, memory, is_target=False), memory.heap

    def _list_undef_candidates(self, source: Function) -> list[int]:
        indices = self.parameter_indices if self._options.undef_inputs else []
        return [index for index in indices if not forbids_undef(source.arguments[index].value_attributes)]

    def _check_pair(
        self, source: Side, target: Side, undef_indices: Collection[int] | None = None
    ) -> CheckResult:
        """A pair with exception handling or scalable vectors is rewritten first, and is then never refuted."""
        try:
            return self._check_plain_pair(source, target, undef_indices)
        except Unsupported as error:
            if any(f"'{opcode}'" in error.message for opcode in ("invoke", "landingpad", "resume")):
                sides = lower_exceptions(source), lower_exceptions(target)
                reason = "every counterexample depends on an approximation: exception handling"
            elif "scalable" in error.message and (reduced_sides := reduce_to_two_lanes(source, target)):
                sides = reduced_sides
                reason = "refinement fails if each scalable vector is replaced with a vector of 2 lanes"
            else:
                raise
        self._is_rewritten = True
        verifier = copy(self)
        verifier.parameter_indices = check_signatures(sides[0].function, sides[1].function)
        outcome = verifier._check_plain_pair(*sides, undef_indices)
        return Inconclusive(reason) if isinstance(outcome, Mismatch) else outcome

    def _check_plain_pair(
        self, source: Side, target: Side, undef_indices: Collection[int] | None
    ) -> CheckResult:
        check = partial(self._check_acyclic_pair, undef_indices, _is_identical(source, target))
        if not (has_loop(source.function) or has_loop(target.function)):
            return check(source, target, CheckMode.EXACT)
        return check_loops(source, target, self._options, check)

    def _check_acyclic_pair(
        self,
        undef_indices: Collection[int] | None,
        is_identical: bool,
        source: Side,
        target: Side,
        mode: CheckMode,
    ) -> CheckResult:
        try:
            return self._execute_and_check(undef_indices, is_identical, source, target, mode)
        except SolverTimeoutError:
            return Inconclusive(describe_timeout(self._options.timeout))

    def _execute_and_check(
        self,
        undef_indices: Collection[int] | None,
        is_identical: bool,
        source: Side,
        target: Side,
        mode: CheckMode,
    ) -> CheckResult:
        """Checks first without undef inputs, where proofs and counterexamples are simplest."""
        arguments = source.function.arguments
        noundef_indices = [
            index for index in self.parameter_indices if "noundef" in arguments[index].attributes
        ]
        inputs = Inputs(
            self.parameter_indices,
            noundef_indices,
            has_undef_constants=not is_identical,
            check_deadline=self._solver.check_deadline,
        )
        try:
            plain = PairExecution(source, target, inputs)
        except UndefLimitError as error:
            return Inconclusive(str(error))
        self._widths |= _collect_widths(plain.source) | _collect_widths(plain.target)
        if is_identical:
            return self._prove_trivially()
        if source is self._source:
            self._source_execution = plain.source, plain.heap
        addresses = frozendict() if mode is CheckMode.BOUNDED else match_addresses(plain.source, plain.target)
        proof = self._prove_with_addresses(source, target, inputs, addresses, None)
        outcome = proof or check_refinement(plain, plain, self._portfolio, mode)
        is_rewritable = isinstance(outcome, Unsat) and (
            plain.source.float_steps
            or plain.target.float_steps
            or source.function.attributes.strings != target.function.attributes.strings
        )
        if is_rewritable and (reason := find_unjustified_flag(plain.source, plain.target)):
            return Inconclusive(reason)
        if plain.source.float_steps and outcome == Inconclusive(describe_timeout(self._options.timeout)):
            return Inconclusive(describe_timeout(self._options.timeout) + describe_source_flags(plain.source))
        if undef_indices is None:
            undef_indices = self._list_undef_candidates(source.function)
        inputs = inputs._replace(
            undef_indices=[
                i for i in undef_indices if arguments[i] not in plain.source.well_defined_arguments
            ],
            has_undef_memory=mode is CheckMode.INDUCTION
            or (
                self._options.undef_inputs
                and any(state.accesses or _has_call_result(state) for state in (plain.source, plain.target))
            ),
            two_valued_indices=[
                i for i in undef_indices if forbids_undef(target.function.arguments[i].value_attributes)
            ],
        )
        if not isinstance(outcome, Unsat) or not (undef_indices or inputs.has_undef_memory):
            return outcome
        if not inputs.has_undef_memory and is_covered_by_plain_proof(plain, inputs.undef_indices):
            return outcome
        try:
            undef_outcome = self._check_undef_inputs(
                source, target, inputs, addresses if proof else frozendict(), plain, mode
            )
            if (
                isinstance(undef_outcome, Unsat)
                and self._options.undef_inputs
                and mode is not CheckMode.BOUNDED
            ):
                outcome += undef_outcome
                undef_outcome = check_added_noundef(source, target, inputs, plain, self._portfolio)
        except UndefLimitError as error:
            undef_outcome = Inconclusive(str(error))
        except SolverTimeoutError:
            undef_outcome = Inconclusive(describe_timeout(self._options.timeout))
        if isinstance(undef_outcome, Inconclusive) and mode is CheckMode.EXACT:
            note = "the transformation is correct if no input is undef: add noundef, or pass --disable-undef-input"
            return Inconclusive(f"{undef_outcome.reason}; {note}")
        return outcome + undef_outcome if isinstance(undef_outcome, Unsat) else undef_outcome

    def _check_undef_inputs(
        self,
        source: Side,
        target: Side,
        inputs: Inputs,
        addresses: AssumedAddresses,
        plain: PairExecution,
        mode: CheckMode,
    ) -> CheckResult:
        """`plain` is the pair without undef inputs, which is proved with the target's `addresses`."""
        if not (inputs.undef_indices or inputs.has_undef_memory):
            return Unsat()
        execution = PairExecution(source, target, inputs)
        # The addresses are terms of the plain inputs, so they apply only if no undef input reaches them.
        if addresses and (
            inputs.undef_indices or match_addresses(execution.source, execution.target) != addresses
        ):
            addresses = frozendict()
        proof = self._prove_with_addresses(source, target, inputs, addresses, plain)
        return proof or check_refinement(execution, plain, self._portfolio, mode)

    def _prove_with_addresses(
        self,
        source: Side,
        target: Side,
        inputs: Inputs,
        addresses: AssumedAddresses,
        plain: PairExecution | None,
    ) -> Unsat | None:
        """A proof that assumes the target's `addresses`. With undef `inputs`, `plain` must be proved with them too."""
        if not addresses:
            return None
        execution = PairExecution(source, target, inputs._replace(target_addresses=addresses))
        outcome = check_refinement(execution, plain or execution, self._portfolio, CheckMode.PROOF_ONLY)
        return outcome if isinstance(outcome, Unsat) else None

    def _prove_trivially(self) -> Unsat | Inconclusive:
        outcome = self._portfolio.check_formulas([])
        return (
            outcome if isinstance(outcome, Unsat) else Inconclusive(describe_timeout(self._options.timeout))
        )

    def _is_proved(self, target: Side, undef_indices: Collection[int] | None = None) -> bool:
        return isinstance(self._check_pair(self._source, target, undef_indices), Unsat)

    def _suggest_fixes(self, mismatch: Mismatch, has_undef_input: bool) -> Iterator[str]:
        """Repairs, each of them proved."""
        source, target = self._source.function, self._target.function
        candidates, undef_indices = self._list_undef_candidates(source), list_undef_arguments(mismatch)
        for group in (
            (*[[index] for index in undef_indices], undef_indices, candidates) if undef_indices else ()
        ):
            is_implied = group is candidates and not mismatch.execution.inputs.has_undef_memory
            if is_implied or self._is_proved(
                self._target, [index for index in candidates if index not in group]
            ):
                names = [source.arguments[index].name for index in group]
                yield (
                    f"refinement fails only if {' or '.join(names)} is undef;"
                    f" add noundef or freeze {' and '.join(names)}"
                )
                break
        else:
            if has_undef_input:
                inputs = "memory, a call's result" if mismatch.execution.source.calls else "memory"
                yield f"refinement fails only if {inputs} or an argument is undef; freeze the value or add noundef"
        has_nsz = any(step.flags & FastMathFlag.NSZ for step in mismatch.execution.target.float_steps)
        if not has_nsz and mismatch.failure not in (
            FailureKind.UB,
            FailureKind.POISON,
            FailureKind.MEMORY,
            FailureKind.CALL,
        ):
            return
        for keyword, subject, instruction, create_function in iterate_weakenings(target):
            if time.process_time() >= self._solver.deadline:
                return
            if self._is_proved(self._target._replace(function=create_function())):
                span = target.get_span(instruction)
                yield (
                    f"note: dropping '{keyword}' from {subject} in @{target.name} (line {span.line if span else 0})"
                    " makes the transformation correct"
                )
                return


def _has_call_result(state: State) -> bool:
    return any(call.instruction.users for call in state.calls)


def _collect_widths(state: State) -> set[int]:
    types = {value.type for value in state.values}
    for instruction in state.conditions:
        operands = instruction.arguments if isinstance(instruction, CallInst) else instruction.operands
        types.update(operand.type for operand in operands)
    scalar_types = {scalar for type in types - {METADATA} for scalar in list_scalar_types(type)}
    if any(
        isinstance(scalar, FloatType) for scalar in scalar_types
    ):  # Integer widths do not describe such a proof.
        return set()
    return {scalar.integer_width for scalar in scalar_types} - {0}


def _is_identical(source: Side, target: Side) -> bool:
    """Whether both have the same text and the same types. The executor refuses a global that differs."""
    layouts = [
        (side.module_source.layout_text, side.module_source.is_big_endian) for side in (source, target)
    ]
    source_text, target_text = (print_renamed_function(side.function, "f") for side in (source, target))
    return (
        source_text == target_text
        and layouts[0] == layouts[1]
        and print_globals(source.function, source_text) == print_globals(target.function, target_text)
        and print_named_types(source.function, source_text) == print_named_types(target.function, target_text)
    )

"""When the calls of a target fail to refine those of its source.

The target must make the source's events in order, with arguments and memory that refine. If an event may not return,
only undefined behaviour that precedes it excuses a difference up to it. A call that is no event may have undefined
behaviour, so the target may make it only if the source does, unless it is `speculatable`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verifier.ir.instructions import CallInst
from verifier.symexec.block_ids import check_block_id, is_private_block
from verifier.symexec.call_contracts import ARGUMENT_MEMORY, CallContract, find_callee
from verifier.symexec.call_records import (
    GLOBAL_LOCATIONS,
    CallRecord,
    are_inputs_refined,
    count_events,
    is_byte_refined,
    list_lane_violations,
    simplify_conditions,
)
from verifier.symexec.memory import RangeWrite, StoreGroup
from verifier.symexec.observations import ByteComparison, Comparison, Observation
from verifier.symexec.refinement import FailureKind
from verifier.symexec.state import State
from verifier.symexec.values import Lane, list_terms
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

#: Nothing else in a contract implies them, so a target that adds one is wrong for some callee.
_EXACT_GUARANTEES = frozenset({"nounwind", "willreturn", "memory"})


class CallMismatch(NamedTuple):
    """Under `violation`, the `target` call does not refine the `source` call. Either may be missing.

    The cause is one of `added_guarantees` or `bytes` if there are any.
    """

    violation: Term
    source: CallRecord | None
    target: CallRecord | None
    added_guarantees: Sequence[str] = ()
    bytes: Sequence[ByteComparison] = ()


def _list_position_terms(call: CallRecord) -> list[Term]:
    return [call.condition, call.event_index.term]


def _list_call_terms(call: CallRecord) -> list[Term]:
    return [*_list_position_terms(call), *list_terms([*call.list_lanes(), *call.copied_bytes]), *call.inputs]


def _has_undef_constant(state: State, call: CallRecord) -> bool:
    origins = state.nondeterminism.origins
    return any(
        origins[variable].input is None for _, value in call.arguments for variable in value.undef_variables
    )


def _use_arguments_again(state: State, call: CallRecord) -> CallRecord:
    refresh_value = state.nondeterminism.refresh_value
    return call._replace(arguments=[(type, refresh_value(value, ("", 0))) for type, value in call.arguments])


def _may_commute(first: CallContract, second: CallContract) -> bool:
    """Whether both calls return, and neither writes a location that the other accesses."""
    return (
        not (first.may_not_return or second.may_not_return)
        and first.writes.isdisjoint(second.reads | second.writes)
        and second.writes.isdisjoint(first.reads)
    )


class CallComparison:
    """Adds the observations of calls to `comparison`. `mismatches` explain their violations."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._source, self._target = comparison.source, comparison.target
        self._observations: list[Observation] = []
        self._violations = {FALSE, comparison.new_ub}
        self.mismatches: list[CallMismatch] = []
        for call in self._target.calls:
            for _, value in call.arguments:
                comparison.observed_undef_variables.update(value.undef_variables)
        for position, call in enumerate(self._source.calls):
            if call.contract.is_event:
                self._observe_event(position, call)
        self._observe_extra_events()
        self._observe_pure_calls(self._source.calls, self._target.calls, ~self._source.ub, [])
        self._add_approximations()
        comparison.observations[:0] = self._observations
        self._link_choices()

    def _add_observation(
        self,
        source_terms: list[Term],
        target_terms: list[Term],
        mismatches: Sequence[CallMismatch],
        failure: FailureKind = FailureKind.CALL,
    ) -> None:
        mismatches = [mismatch for mismatch in mismatches if mismatch.violation not in self._violations]
        self._violations.update(mismatch.violation for mismatch in mismatches)
        self.mismatches += mismatches if failure is FailureKind.CALL else ()
        violations = [(failure, mismatch.violation) for mismatch in mismatches]
        self._observations.append(Observation(source_terms, target_terms, violations))

    def _add_approximation(self, construct: str, condition: Term) -> None:
        self._source.add_approximation(construct, condition)

    def _find_excusing_ub(self, position: int) -> Term:
        """The source's undefined behaviour before the first call from `position` that may not return."""
        call, ub = self._source.calls[position], self._source.ub
        if call.contract.may_not_return or call.ub is ub:
            return call.ub
        origins = self._source.nondeterminism.origins
        if call.contract.writes and not origins.keys().isdisjoint(
            t.collect_variables(_list_call_terms(call))
        ):
            # The source must not choose its arguments from the callee's response.
            self._add_approximation(
                "undef or freeze in a call that precedes undefined behaviour", call.condition & ub
            )
            return call.ub
        for later in reversed(self._source.calls[position + 1 :]):
            if later.contract.may_not_return:
                ub = t.ite(later.condition, later.ub, ub)
        return ub

    def _iterate_counterparts(self, source: CallRecord) -> Iterator[tuple[int, CallRecord, Term]]:
        """The target's events to the same function, each with its position and the condition that it is at the index
        of `source`. Whether threads converge is not modelled, so a convergent call has at most one counterpart.
        """
        calls, signature, indices = self._target.calls, source.contract.signature, source.event_index.values
        positions = [
            position
            for position, call in enumerate(calls)
            if call.contract.is_event and call.contract.signature == signature
        ]
        if source.contract.is_convergent:
            similar = [
                call.instruction for call in self._source.calls if call.contract.signature == signature
            ]
            positions = positions[similar.index(source.instruction) :][:1]
        positions = [
            position
            for position in positions
            if calls[position].event_index.values[0] <= indices[-1]
            and indices[0] <= calls[position].event_index.values[-1]
        ]
        conditions = simplify_conditions(
            [calls[position].condition for position in positions], source.condition
        )
        counterparts = [
            (
                position,
                calls[position],
                condition & t.eq(source.event_index.term, calls[position].event_index.term),
            )
            for position, condition in zip(positions, conditions, strict=True)
        ]
        certain = [counterpart for counterpart in counterparts if counterpart[2] is TRUE]
        return (counterpart for counterpart in certain or counterparts if counterpart[2] is not FALSE)

    def _observe_event(self, position: int, source: CallRecord) -> None:
        excusing_ub = self._find_excusing_ub(position)
        is_required, source_terms = source.condition & ~excusing_ub, _list_position_terms(source)
        counterparts = list(self._iterate_counterparts(source))
        is_missing = is_required & ~d.build_disjunction(is_at_index for _, _, is_at_index in counterparts)
        target_terms = [term for _, target, _ in counterparts for term in _list_position_terms(target)]
        first_mismatch_index = len(self.mismatches)
        self._add_observation(source_terms, target_terms, [CallMismatch(is_missing, source, None)])
        for target_position, target, is_at_index in counterparts:
            is_matched = is_required & is_at_index
            if excusing_ub is not self._source.ub:
                mismatch = CallMismatch(is_matched & target.ub, source, target)
                self._add_observation(source_terms, [], [mismatch], FailureKind.UB)
            if source.contract.may_not_return:
                earlier_calls = self._source.calls[: position + 1], self._target.calls[:target_position]
                self._observe_pure_calls(*earlier_calls, is_matched, source_terms)
            self._compare_events(source, target, is_matched & ~target.ub)
        contract = source.contract
        if not isinstance(source.instruction, CallInst):
            self._add_approximation("whether a volatile access traps", source.condition & self._source.ub)
        is_local_write = bool(contract.writes) and contract.writes <= {ARGUMENT_MEMORY, "errnomem"}
        is_idempotent = contract.reads.isdisjoint(contract.writes) and any(
            contract.writes and earlier.contract == contract for earlier in self._source.calls[:position]
        )
        may_move = any(
            other is not source and other.contract.is_event and _may_commute(contract, other.contract)
            for other in self._source.calls
        )
        if (
            contract.is_convergent
            or is_idempotent
            or may_move
            or (is_local_write and not contract.may_not_return)
        ):
            violations = [mismatch.violation for mismatch in self.mismatches[first_mismatch_index:]]
            self._add_approximation(
                f"the order of the calls to {contract.name}", d.build_disjunction(violations)
            )

    def _compare_events(self, source: CallRecord, target: CallRecord, is_matched: Term) -> None:
        position_terms = _list_position_terms(source)
        if added := target.contract.list_added_guarantees(source.contract):
            self._add_observation(position_terms, [], [CallMismatch(is_matched, source, target, added)])
            if _EXACT_GUARANTEES.isdisjoint(added):
                self._add_approximation(f"'{added[0]}' on a call to {target.contract.name}", is_matched)
        for old, new in zip(source.list_lanes(), target.list_lanes(), strict=True):
            violations = [*list_lane_violations(old, new), self._has_other_base(target, old, new, is_matched)]
            mismatches = [CallMismatch(is_matched & violation, source, target) for violation in violations]
            self._add_observation([*position_terms, *old], list(new), mismatches)
        if source.copied_bytes:
            is_refined = d.build_conjunction(map(is_byte_refined, source.copied_bytes, target.copied_bytes))
            mismatch = CallMismatch(is_matched & ~is_refined, source, target)
            self._add_observation(_list_call_terms(source), list_terms(target.copied_bytes), [mismatch])
        self._compare_memory(source, target, is_matched)

    def _compare_memory(self, source: CallRecord, target: CallRecord, is_matched: Term) -> None:
        """The callee sees what it may read, and if it unwinds, the caller sees all but the stack."""
        contract, position_terms = source.contract, _list_position_terms(source)
        is_barrier = contract.may_not_return or contract.may_synchronize
        for block_id in source.local_blocks:
            is_lost = source.is_reachable(block_id) & target.memory.is_dead(block_id)
            self._add_observation(
                _list_call_terms(source), [], [CallMismatch(is_matched & is_lost, source, target)]
            )
        for observation in self._comparison.compare_memories(
            source.memory,
            target.memory,
            lambda base: source.is_reachable(base.block_id) | ~is_private_block(base.block_id),
        ):
            comparisons, block_id = [], observation.bytes[0].location.base.block_id
            outlives_call = ~is_private_block(block_id)
            for byte in observation.bytes:
                is_visible = source.may_access(contract.reads, block_id, byte.address)
                is_visible |= outlives_call if contract.may_unwind else FALSE
                differs = FALSE if byte.source == byte.target else byte.differs
                differs |= self._has_other_base(target, byte.source, byte.target, is_matched)
                is_extra_write = byte.is_extra_write & outlives_call if is_barrier else FALSE
                comparisons.append(byte._replace(differs=is_visible & differs, is_extra_write=is_extra_write))
            violation = d.build_disjunction(byte.differs | byte.is_extra_write for byte in comparisons)
            mismatch = CallMismatch(is_matched & violation, source, target, bytes=comparisons)
            pointer_terms = [] if contract.reads & GLOBAL_LOCATIONS else list_terms(source.pointers)
            pointer_terms += source.local_blocks.values()
            source_terms = [*position_terms, *pointer_terms, *observation.source_terms]
            self._add_observation(source_terms, observation.target_terms, [mismatch])

    def _has_other_base(
        self, target: CallRecord, old: Sequence[Term], new: Sequence[Term], is_matched: Term
    ) -> Term:
        """Whether the callee gets a pointer that is based on another argument, whose attributes it may violate."""
        if not target.contract.has_caller_guarantees:
            return FALSE
        source_lane, target_lane = Lane(*old[:4]), Lane(*new[:4])
        differs = ~source_lane.poison & d.ne(source_lane.based_on, target_lane.based_on)
        self._add_approximation("the argument on which a pointer is based", is_matched & differs)
        return differs

    def _observe_extra_events(self) -> None:
        source_terms = [call.condition for call in self._source.calls]
        for target in self._target.calls:
            if target.contract.is_event and not self._has_certain_counterpart(target):
                count = count_events(self._source.calls, target.condition)
                if target.event_index.values[-1] >= count.values[0]:
                    violation = (
                        ~self._source.ub & target.condition & d.ule(count.term, target.event_index.term)
                    )
                    self._add_observation(
                        source_terms, _list_position_terms(target), [CallMismatch(violation, None, target)]
                    )

    def _has_certain_counterpart(self, target: CallRecord) -> bool:
        position_terms = _list_position_terms(target)
        return any(
            source.contract.is_event and _list_position_terms(source) == position_terms
            for source in self._source.calls
        )

    def _is_speculatable(self, target: CallRecord) -> bool:
        """Except for an intrinsic, only the source's module can say what holds of the callee."""
        call = target.instruction
        if not (target.contract.is_speculatable and isinstance(call, CallInst)):
            return False
        old, new = (find_callee(state.function, call) for state in (self._source, self._target))
        return call.callee_name.startswith("llvm.") or bool(
            old
            and new
            and set(new.attributes) <= set(old.attributes)
            and [argument.attributes for argument in old.arguments]
            == [argument.attributes for argument in new.arguments]
        )

    def _observe_pure_calls(
        self,
        source_calls: Sequence[CallRecord],
        target_calls: Sequence[CallRecord],
        is_required: Term,
        position_terms: list[Term],
    ) -> None:
        """Each of `target_calls` that is no event needs one of `source_calls` with the same inputs."""
        for target in target_calls:
            if target.contract.is_event:
                continue
            is_covered, source_terms = FALSE, list(position_terms)
            is_speculatable, target_terms = self._is_speculatable(target), _list_call_terms(target)
            candidates = [
                source
                for source in (() if is_speculatable else source_calls)
                if not source.contract.writes and source.contract.signature == target.contract.signature
            ]
            # One call must cover all values of undef. Poison already forces that for an undef input.
            second_use = None
            if len(candidates) > 1 and _has_undef_constant(self._target, target):
                second_use = _use_arguments_again(self._target, target)
                target_terms += _list_call_terms(second_use)
                for _, value in second_use.arguments:
                    self._comparison.observed_undef_variables.update(value.undef_variables)
            for source in candidates:
                if target.contract.list_added_guarantees(source.contract):
                    self._add_approximation(
                        f"the attributes of a call to {target.contract.name}", target.condition
                    )
                    continue
                (is_executed,) = simplify_conditions([source.condition], target.condition)
                other_bases = [
                    self._has_other_base(target, old, new, target.condition)
                    for old, new in zip(source.list_lanes(), target.list_lanes(), strict=True)
                ]
                is_refined = are_inputs_refined(source, target)
                if second_use:
                    repeated_source = _use_arguments_again(self._source, source)
                    is_refined &= are_inputs_refined(repeated_source, second_use)
                    source_terms += _list_call_terms(repeated_source)
                is_covered |= is_executed & is_refined & ~d.build_disjunction(other_bases)
                source_terms += _list_call_terms(source)
            violation = FALSE if is_speculatable else is_required & target.condition & ~is_covered
            self._add_observation(source_terms, target_terms, [CallMismatch(violation, None, target)])

    def _add_approximations(self) -> None:
        """Where LLVM may know more of the callees than the model uses."""
        source, target = self._source, self._target
        calls = [*source.calls, *target.calls]
        has_reads = bool(source.accesses or target.accesses) or not all(
            call.contract.writes for call in calls
        )
        names = [sorted(call.contract.name for call in state.calls) for state in (source, target)]
        for call in calls:
            if not call.contract.name:
                is_known = check_block_id(call.list_lanes()[-1].block, lambda leaf: leaf.prim is P.CONST)
                is_promoted = [name for name in names[0] if name] != [name for name in names[1] if name]
                self._add_approximation("the callee of an indirect call", TRUE if is_promoted else is_known)
        silent_events = [call for call in source.calls if call.contract.is_event and not call.contract.writes]
        for call in silent_events:
            if (
                "mustprogress" in call.contract.guarantees
                or len({other.contract.name for other in silent_events}) > 1
            ):
                self._add_approximation(f"whether {call.contract.name} returns", call.condition)
        for call in source.calls:
            contract = call.contract
            for guarantee in sorted(contract.guarantees):
                is_unconditional = guarantee.startswith("memory") or guarantee.endswith("the result")
                is_about_memory = (" " in guarantee and " on byval " not in guarantee) or guarantee == "tail"
                if is_unconditional or (
                    is_about_memory
                    and has_reads
                    and not guarantee.startswith(("returned", "captures(none) on"))
                ):
                    self._add_approximation(f"'{guarantee}', for a call to {contract.name}", call.condition)
            if any(
                other.contract.signature == contract.signature
                and contract.list_added_guarantees(other.contract)
                for other in target.calls
                if other.contract is not contract and (has_reads or call.instruction.users)
            ):
                self._add_approximation(f"an attribute that a call to {contract.name} loses", call.condition)
        self._approximate_frees()

    def _approximate_frees(self) -> None:
        """LLVM assumes that a call frees no `dereferenceable` argument, and only memory that it may write."""
        has_nofree = any(
            call.contract.may_free
            and ("nofree" in call.contract.guarantees or not call.contract.writes & GLOBAL_LOCATIONS)
            for call in self._source.calls
            if call.contract.writes
        )
        has_dereferenceable = any(
            argument.value_attributes.dereferenceable_bytes
            or argument.value_attributes.dereferenceable_or_null_bytes
            for argument in self._source.function.arguments
        )
        for access, _, _ in self._target.accesses if has_nofree or has_dereferenceable else ():
            self._add_approximation(
                "whether a call frees a block", self._target.memory.is_freed(access.pointer)
            )

    def _link_choices(self) -> None:
        """Makes all observations share the source's choices, where one may not choose for each separately.

        That is so if a choice that a call observes also decides later undefined behaviour, or the target's results.
        """
        comparison, origins = self._comparison, self._source.nondeterminism.origins.keys()
        if not origins:
            return
        ub = self._source.ub
        early_terms = [
            term
            for call in self._source.calls
            if call.contract.is_event and call.ub is not ub
            for term in (*_list_call_terms(call), *call.memory.undef_variables, *_list_written_terms(call))
        ]
        linked = origins & set(t.collect_variables(early_terms)) & set(t.collect_variables([ub]))
        linked |= origins & set(
            t.collect_variables(term for call in self._target.calls for term in call.inputs)
        )
        if linked:
            comparison.observations.append(Observation([], [], [(FailureKind.UB, comparison.new_ub)]))
            for observation in comparison.observations:
                observation.source_terms.extend(linked)


def _list_written_terms(call: CallRecord) -> list[Term]:
    """The terms of the explicit writes that precede `call`."""
    terms = []
    for write in call.memory.writes:
        terms.append(write.condition)
        if isinstance(write, StoreGroup):
            terms += write.base.address, *list_terms(write.bytes.values())
        elif isinstance(write, RangeWrite):
            size = write.location.address if write.size is None else write.size
            terms += write.location.address, size, *write.get_byte(size)
    return terms

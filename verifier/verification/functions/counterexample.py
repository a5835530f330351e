"""A pair's counterexample: the inputs, every value that was computed, and what differs."""

from collections.abc import Iterator, Sequence

from verifier.ir.instructions import Instruction
from verifier.ir.types import ArrayType, FloatType, IntegerType, PointerType, StructType, Type, VectorType
from verifier.ir.values import Argument, Value
from verifier.symexec.memory import Byte, Location
from verifier.symexec.nondeterminism import INITIAL_MEMORY
from verifier.symexec.observations import ByteComparison
from verifier.symexec.refinement import FailureKind
from verifier.symexec.state import State
from verifier.symexec.types import list_member_types, list_scalar_types
from verifier.symexec.values import BLOCK_ID_WIDTH, Lane, SymbolicValue, list_terms
from verifier.terms import term as t
from verifier.terms.floats import FORMATS, format_float
from verifier.verification.functions.execution import get_argument_lane, is_argument_undef
from verifier.verification.functions.pairing import Pair
from verifier.verification.functions.printing import StandalonePrinter
from verifier.verification.functions.refinement_check import Mismatch
from verifier.verification.result import Counterexample, CounterexampleRow
from verifier.verification.rules.llvm_pair import print_main_function
lazy from verifier.verification.functions.call_counterexample import (
    describe_call_mismatch,
    find_last_call,
    format_call,
)

_MAX_SHOWN_BYTES = 32
_UB = "undefined behaviour"


def list_undef_arguments(mismatch: Mismatch) -> list[int]:
    """The indices of the arguments that have an undef lane."""
    arguments = mismatch.execution.source.function.arguments
    return [
        index
        for index in mismatch.execution.inputs.undef_indices
        for lane_count in [len(list_scalar_types(arguments[index].type))]
        if any(
            mismatch.model.evaluate_terms(*[is_argument_undef((index, lane)) for lane in range(lane_count)])
        )
    ]


def _format_constant(type: Type, lane_texts: Iterator[str]) -> str:
    """As LLVM prints it, with the type of each scalar."""
    if isinstance(type, StructType | ArrayType):
        return (
            f"{{ {', '.join(_format_constant(member, lane_texts) for member in list_member_types(type))} }}"
        )
    scalars = ", ".join(f"{scalar_type} {next(lane_texts)}" for scalar_type in list_scalar_types(type))
    return f"<{scalars}>" if isinstance(type, VectorType) else scalars or "void"


def _format_definition(state: State, instruction: Instruction) -> str:
    return " ".join(StandalonePrinter(state.function).print_definition(instruction).split())


def _format_step(state: State, step: Value) -> str:
    if isinstance(step, Instruction):
        return f"{step.name} = " * bool(step.name) + _format_definition(state, step)
    assert isinstance(step, Argument)
    return f"{step.type} {step.attributes.text} {step.name}"


class _CounterexampleBuilder:
    def __init__(self, mismatch: Mismatch) -> None:
        self._execution, self._model, self._failure = mismatch
        self._heap = self._execution.heap
        self._block_rows: dict[int, CounterexampleRow] = {}
        self.has_poison_input = self.has_undef_input = self.has_two_valued_input = False

    def _format_location(self, pointer: Lane) -> str:
        """Also numbers the block of `pointer`, and records its row."""
        block = self._heap.get_block(pointer)
        block_id, address, start, size, is_valid, is_live = self._model.evaluate_terms(
            pointer.block, pointer.bits, *block
        )
        if not is_valid:
            return f"{address:#x} (no block)" if address else "null"
        if block_id not in self._block_rows:
            description = f"{size} byte{'s' * (size != 1)} at {start:#x}" + ", freed" * (not is_live)
            known = self._heap.known_blocks.get(t.const(block_id, BLOCK_ID_WIDTH))
            name = f"block {known.name if known else len(self._block_rows) + 1}"
            self._block_rows[block_id] = CounterexampleRow("input", name, description)
        return f"{self._block_rows[block_id].name} {'-' if address < start else '+'} {abs(address - start)}"

    def _format_lane(self, scalar_type: Type, lane: Lane, bits: int, is_poison: int) -> str:
        if is_poison:
            return "poison"
        if isinstance(scalar_type, FloatType):
            format = FORMATS.get(scalar_type.text)
            return format_float(format, bits) if format else f"{bits:#x}"
        return self._format_location(lane) if isinstance(scalar_type, PointerType) else str(bits)

    def _format_values(self, typed_values: list[tuple[Type, SymbolicValue]]) -> list[str]:
        lanes = [lane for _, value in typed_values for lane in value.lanes]
        scalar_types = [scalar for type, _ in typed_values for scalar in list_scalar_types(type)]
        numbers = self._model.evaluate_terms(*list_terms(lane.state_value for lane in lanes))
        lane_texts = map(self._format_lane, scalar_types, lanes, numbers[::2], numbers[1::2])
        return [_format_constant(type, lane_texts) for type, _ in typed_values]

    def _format_byte(self, byte: Byte) -> str:
        bits, is_poison, block_id, _, is_undef = self._model.evaluate_terms(*byte)
        if is_poison or is_undef:
            return "poison" if is_poison else "undef"
        block_row = self._block_rows.get(block_id)
        return f"{bits:#04x}" + f" (part of a pointer{f' to {block_row.name}' if block_row else ''})" * bool(
            block_id
        )

    def list_argument_rows(self) -> list[CounterexampleRow]:
        state, inputs, rows = self._execution.source, self._execution.inputs, []
        for index in inputs.modelled_indices:
            argument, lane_texts = state.function.arguments[index], []
            for lane_index, scalar_type in enumerate(list_scalar_types(argument.type)):
                position, width = (index, lane_index), state.get_scalar_width(scalar_type)
                is_pointer = isinstance(scalar_type, PointerType)
                lane = get_argument_lane(position, width, is_pointer)
                if "byval" in argument.attributes:
                    (lane,) = state.values[argument].lanes
                bits, is_poison, is_undef = self._model.evaluate_terms(
                    lane.bits, lane.poison, is_argument_undef(position)
                )
                self.has_poison_input |= bool(is_poison)
                self.has_undef_input |= bool(is_undef)
                if is_poison or not is_undef:
                    lane_texts.append(self._format_lane(scalar_type, lane, bits, is_poison))
                elif index in inputs.two_valued_indices:
                    second = get_argument_lane(position, width, is_pointer, is_second_value=True)
                    texts = [
                        self._format_lane(scalar_type, value, self._model.evaluate_terms(value.bits)[0], 0)
                        for value in (lane, second)
                    ]
                    lane_texts.append(
                        texts[0] if texts[0] == texts[1] else f"{' or '.join(texts)} (partially undef)"
                    )
                    self.has_two_valued_input = True
                else:
                    lane_texts.append("undef")
            rows.append(
                CounterexampleRow("input", argument.name, _format_constant(argument.type, iter(lane_texts)))
            )
        return rows

    def list_denormal_rows(self) -> list[CounterexampleRow]:
        """The dynamic denormal modes."""
        modes = self._execution.source.dynamic_denormal_modes | self._execution.target.dynamic_denormal_modes
        names = ("ieee", "preserve-sign", "positive-zero", "preserve-sign")
        values = self._model.evaluate_terms(*modes)
        return [
            CounterexampleRow("input", mode.name, names[value])
            for mode, value in zip(modes, values, strict=True)
        ]

    def list_memory_rows(self) -> list[CounterexampleRow]:
        """The blocks that were shown, and the initial contents of what is read."""
        rows = {}
        for access, location, _ in (*self._execution.source.accesses, *self._execution.target.accesses):
            is_valid = self._heap.is_dereferenceable(access.pointer, access.size) & ~access.pointer.poison
            is_executed, size = self._model.evaluate_terms(access.condition & is_valid, access.size)
            known = self._heap.known_blocks.get(access.pointer.block)
            if is_executed and not access.is_write and not (known and known.read_byte):
                name = f"memory at {self._format_location(access.pointer)}"
                rows[name, size] = CounterexampleRow(
                    "input", name, self._format_initial_bytes(location, size)
                )
        return [*self._block_rows.values(), *rows.values()]

    def _format_initial_bytes(self, location: Location, size: int) -> str:
        data = self._heap.read_initial_bytes(location, min(size, _MAX_SHOWN_BYTES))
        texts = [self._format_byte(byte).partition(" ")[0] for byte in data]
        return f"bytes {' '.join(texts)}" + " ..." * (size > len(data))

    def find_first_ub(self, state: State) -> Value | None:
        """The first parameter or instruction that has undefined behaviour."""
        flags = self._model.evaluate_terms(*state.ub_after.values())
        return next((step for step, has_ub in zip(state.ub_after, flags, strict=True) if has_ub), None)

    def _depends_on_undef(self, state: State, value: SymbolicValue) -> bool:
        if not value.undef_variables:
            return False
        present = (
            set(t.collect_variables(list_terms(value.lanes)))
            if state.accesses
            else set(value.undef_variables)
        )
        for input in {state.nondeterminism.origins[v].input for v in value.undef_variables if v in present}:
            if input == INITIAL_MEMORY:
                flags = [byte.is_undef for record in state.accesses for byte in record.data]
            else:
                flags = [is_argument_undef(input) if isinstance(input, tuple) else t.TRUE]
            if any(self._model.evaluate_terms(*flags)):
                return True
        return False

    def iterate_value_rows(self, state: State) -> Iterator[CounterexampleRow]:
        """The values in execution order, up to the first undefined behaviour, and last the result."""
        side, culprit, executed = state.nondeterminism.side, self.find_first_ub(state), list(state.conditions)
        last_call = (
            None if state.environment.is_target or not state.calls else find_last_call(state, self._model)
        )
        culprit = last_call.instruction if last_call else culprit
        if culprit:
            executed = executed[: executed.index(culprit)] if isinstance(culprit, Instruction) else []
        *flags, has_ub = self._model.evaluate_terms(*[state.conditions[step] for step in executed], state.ub)
        shown = [step for step, is_executed in zip(executed, flags, strict=True) if is_executed and step.name]
        texts = self._format_values([(step.type, state.values[step]) for step in shown])
        for step, text in zip(shown, texts, strict=True):
            text = "depends on undef" if self._depends_on_undef(state, state.values[step]) else text
            yield CounterexampleRow(side, step.name, text, _format_definition(state, step))
        if last_call:
            yield CounterexampleRow(
                side, "result", f"{format_call(last_call, self._format_values)} does not return"
            )
            return
        if isinstance(culprit, Instruction) and culprit.name:
            yield CounterexampleRow(side, culprit.name, _UB, _format_definition(state, culprit))
        elif culprit:
            yield CounterexampleRow(side, _format_step(state, culprit), _UB)
        assert state.return_value
        result = _UB if has_ub else self._format_values([(state.function.return_type, state.return_value)])[0]
        yield CounterexampleRow(side, "result", result)

    def _format_address(self, comparison: ByteComparison) -> str:
        for access, _, _ in (*self._execution.source.accesses, *self._execution.target.accesses):
            if (
                access.size.width == comparison.address.width
                and self._model.evaluate_terms(
                    access.condition & t.ult(comparison.address - access.pointer.bits, access.size)
                )[0]
            ):
                return self._format_location(access.pointer._replace(bits=comparison.address))
        return f"{self._model.evaluate_terms(comparison.address)[0]:#x}"

    def describe_call(self) -> str:
        mismatches = self._execution.call_mismatches
        mismatch = mismatches[self._model.evaluate_terms(*[item.violation for item in mismatches]).index(1)]
        if mismatch.bytes and mismatch.source:
            point = f"at the call to {format_call(mismatch.source, self._format_values)}"
            return self.describe_memory_mismatch(mismatch.bytes, point)[0]
        return describe_call_mismatch(mismatch, self._execution.target, self._model, self._format_values)

    def describe_memory_mismatch(
        self, comparisons: Sequence[ByteComparison] = (), point: str = "after the return"
    ) -> tuple[str, CounterexampleRow, CounterexampleRow]:
        """The summary, and the source's and the target's row for the first byte that differs."""
        comparisons = comparisons or [
            byte for observation in self._execution.observations for byte in observation.bytes
        ]
        flags = self._model.evaluate_terms(
            *[byte.differs for byte in comparisons], *[byte.is_extra_write for byte in comparisons]
        )
        is_extra_write, index = divmod(flags.index(1), len(comparisons))
        comparison = comparisons[index]
        name = f"byte at {self._format_address(comparison)}"
        old, new = self._format_byte(comparison.source), self._format_byte(comparison.target)
        summary = f"{point}, the {name} is {old} in the source, but {new} in the target"
        if is_extra_write:
            summary = f"only the target writes the {name}, which may be constant or in use by another thread"
        return summary, CounterexampleRow("source", name, old), CounterexampleRow("target", name, new)


def build_counterexample(pair: Pair, mismatch: Mismatch) -> Counterexample:
    builder, source, target = (
        _CounterexampleBuilder(mismatch),
        mismatch.execution.source,
        mismatch.execution.target,
    )
    argument_rows = builder.list_argument_rows()
    source_rows, target_rows = (
        list(builder.iterate_value_rows(source)),
        list(builder.iterate_value_rows(target)),
    )
    old, new = source_rows[-1].value, target_rows[-1].value
    match mismatch.failure:
        case FailureKind.UB if culprit := builder.find_first_ub(target):
            summary = f"the target has {_UB} at `{_format_step(target, culprit)}`, and the source does not"
        case FailureKind.UB:
            summary = (
                f"the target has {_UB} because an access violates its attributes, and the source does not"
            )
        case FailureKind.POISON:
            summary = f"the target returns {new}, which is more poisonous than the source's {old}"
        case FailureKind.VALUE:
            summary = f"the source returns {old}, but the target returns {new}"
        case FailureKind.UNDEF:
            summary = "the target's result may differ between uses, in a way that the source's cannot"
        case FailureKind.CALL:
            summary = builder.describe_call()
        case FailureKind.MEMORY:
            summary, source_row, target_row = builder.describe_memory_mismatch()
            source_rows.append(source_row)
            target_rows.append(target_row)
    if len(source.nondeterminism.origins) > len(source.float_choices):
        summary += "; the mismatch holds for every value of the source's undef and freeze"
    module, function = pair.text, source.function
    types = [function.return_type, *[argument.type for argument in function.arguments]]
    if all(isinstance(type, IntegerType) for type in types) and not builder.has_two_valued_input:
        module = (
            module.rstrip()
            + print_main_function(function.return_type.text, [row.value for row in argument_rows])
            + "\n"
        )
    rows = (
        *argument_rows,
        *builder.list_denormal_rows(),
        *builder.list_memory_rows(),
        *source_rows,
        *target_rows,
    )
    has_undef_input = builder.has_undef_input or mismatch.execution.inputs.has_undef_memory
    return Counterexample(
        mismatch.failure, summary, rows, "", module, builder.has_poison_input, has_undef_input
    )

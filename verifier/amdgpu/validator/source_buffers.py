"""The IR's buffer intrinsics, recorded as effects whose operands the assembly must reproduce.

The descriptor is never interpreted. A load reads from a base of its own that may alias all global memory.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from verifier.amdgpu.asm.encoding_rules import get_encoding_rules
from verifier.amdgpu.asm.instruction_semantics import DESCRIPTOR_FORMAT, BufferConversion
from verifier.amdgpu.subtarget import GFX12, Feature, Subtarget
from verifier.amdgpu.validator.effects import Effect, EffectKind
from verifier.amdgpu.validator.memory import AccessBase
from verifier.amdgpu.validator.prover import GuardedProver
from verifier.amdgpu.validator.results import is_undefined_lane
from verifier.amdgpu.validator.source_memory import SourceMemory, get_atomic_suffix
from verifier.amdgpu.validator.symbolic_inputs import VariableKind
from verifier.ir.instructions import CallInst
from verifier.ir.values import Value
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import NotModelledError
from verifier.symexec.instructions import regroup_lanes
from verifier.symexec.memory import Byte, Location, join_bytes
from verifier.symexec.state import State
from verifier.symexec.values import VOID_VALUE, Lane, Lanes, SymbolicValue, get_width
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term

BUFFER_INTRINSIC = re.compile(
    r"llvm\.amdgcn\.(?:(?P<kind>raw|struct)(?:\.ptr)?|s)\.(?P<typed>t?)buffer\."
    r"(?:(?P<direction>load|store)(?P<format>\.format)?|atomic\.(?P<operation>cond\.sub\.u32|[a-z]+))"
    r"(?:\.(?:(?:v\d+)?(?:i\d+|b?f\d+|p\d+)|(?P<status>sl_\w+i32s)))+"
)
#: The `atomicrmw` operation of each intrinsic that has another name.
_ATOMIC_OPERATIONS = frozendict(
    {"swap": "xchg", "cmpswap": "cmpxchg", "smin": "min", "smax": "max"}
    | {"inc": "uinc_wrap", "dec": "udec_wrap", "cond.sub.u32": "usub_cond"}
)
_TEMPORAL_HINTS = frozendict(
    load=("RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "RESERVED"),
    store=("RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"),
    atomic=("RT", "RT", "NT", "NT", "CASCADE_RT", "CASCADE_RT", "CASCADE_NT", "CASCADE_NT"),
)
_SCOPES = ("CU", "SE", "DEV", "SYS")
_VOLATILE_BIT = 1 << 31


class BufferShape(NamedTuple):
    """What an instruction encodes besides its operands. `operation` is `load`, `store`, or an atomic operation."""

    operation: str
    has_index: bool
    policy: frozenset[str]
    conversion: BufferConversion | None


class BufferPart(NamedTuple):
    """A dword of an access if `is_divisible`, or else all of it. It is the step at `dword_index` of a writing `effect`.

    `operands` are the descriptor, the offset, the scalar offset and the index, and `masks` have their bits that are
    not undef. `values` are the data of a store or the operands of an update. `result` has what is loaded.
    """

    effect: Effect
    dword_index: int
    shape: BufferShape
    size: int
    operands: tuple[Term, ...]
    masks: tuple[int, ...]
    is_divisible: bool
    values: tuple[Lanes, ...] = ()
    result: Term | None = None


def _decode_policy(bits: int, direction: str, subtarget: Subtarget) -> frozenset[str]:
    """The modifiers for the intrinsic's last argument, without the one that makes an update return a value."""
    if subtarget.family is GFX12:
        names = {f"th:TH_{direction.upper()}_{_TEMPORAL_HINTS[direction][bits & 7]}"}
        names.add(f"scope:SCOPE_{_SCOPES[bits >> 3 & 3]}")
        return frozenset(names - {f"th:TH_{direction.upper()}_RT", "scope:SCOPE_CU"})
    flags = {1: "glc", 2: "slc"}
    if Feature.GFX940_INSTS in subtarget.features:
        flags = {1: "sc0", 2: "nt", 16: "sc1"}
    elif Feature.GFX90A_INSTS in subtarget.features:
        flags[16] = "scc"
    elif get_encoding_rules(subtarget).has_dlc:
        flags[4] = "dlc"
    return frozenset(name for bit, name in flags.items() if bits & bit and (bit, direction) != (1, "atomic"))


def _mark_undef_lanes(value: Value, lanes: Lanes) -> Lanes:
    return tuple(
        lane._replace(poison=TRUE) if is_undefined_lane(value, index) else lane
        for index, lane in enumerate(lanes)
    )


def _slice_lanes(lanes: Lanes, start: int, width: int) -> Lanes:
    """The parts of `lanes` within the `width` bits from bit `start`."""
    parts, end = [], 0
    for lane in lanes:
        begin, end = end, end + get_width(lane.bits)
        if (low := max(begin, start)) < (high := min(end, start + width)):
            parts.append(Lane(d.extract(lane.bits, low - begin, high - low), lane.poison))
    return tuple(parts)


class SourceBuffers:
    """`parts` are in program order."""

    def __init__(self, memory: SourceMemory, subtarget: Subtarget, prover: GuardedProver) -> None:
        self._memory, self._subtarget, self._prover = memory, subtarget, prover
        self.parts: list[BufferPart] = []
        self._bases: dict[object, AccessBase] = {}

    def execute_call(self, state: State, call: CallInst) -> SymbolicValue:
        match = BUFFER_INTRINSIC.fullmatch(call.callee_name)
        assert match
        direction, is_scalar = match["direction"] or "atomic", not match["kind"]
        operation = match["direction"] or _ATOMIC_OPERATIONS.get(match["operation"], match["operation"])
        value_count = (direction != "load") + (operation == "cmpxchg")
        address_count = 2 if is_scalar else 3 + (match["kind"] == "struct")
        arguments = [
            _mark_undef_lanes(argument, use.lanes)
            for argument, use in zip(call.arguments, use_arguments(state, call), strict=True)
        ]
        immediates = [argument.const for argument in call.arguments[value_count + address_count :]]
        widths = [sum(get_width(lane.bits) for lane in lanes) for lanes in arguments]
        value_type = call.arguments[0].type if direction == "store" and arguments else call.type
        lane_widths = list(state.list_lane_widths(value_type))
        data_widths = lane_widths[:-1] if match["status"] else lane_widths
        width = sum(data_widths)
        if (
            None in immediates
            or widths != [width] * value_count + [128] + [32] * (address_count + bool(match["typed"]))
            or not (width in (8, 16) or (width and width % 32 == 0) or match["format"] or match["typed"])
            or any(lane_width % 8 for lane_width in lane_widths)
            or (is_scalar and (direction != "load" or match["format"] or match["typed"] or match["status"]))
            or (match["status"] and (direction != "load" or lane_widths[-1:] != [32]))
        ):
            raise NotModelledError(f"a call to @{call.callee_name} with these operands")
        policy_bits = immediates[-1] or 0
        if policy_bits & _VOLATILE_BIT:
            raise NotModelledError("a volatile buffer access")
        conversion = BufferConversion(None, width, 1, True) if match["status"] else None
        if match["format"] or match["typed"]:
            if not data_widths or len(set(data_widths)) > 1:
                raise NotModelledError(f"a call to @{call.callee_name} with these operands")
            code = immediates[0] if match["typed"] else DESCRIPTOR_FORMAT
            conversion = BufferConversion(code, data_widths[0], len(data_widths), bool(match["status"]))
        if direction == "atomic":
            operation += get_atomic_suffix(value_type)
        policy = _decode_policy(policy_bits, direction, self._subtarget)
        shape = BufferShape(operation, match["kind"] == "struct", policy, conversion)
        is_swizzled = policy_bits & (64 if self._subtarget.family is GFX12 else 8)
        is_divisible = not (conversion or is_swizzled or direction == "atomic" or width < 32)
        operands, masks = self._build_address(state, call, arguments, value_count, address_count)
        kind = EffectKind.LOAD if direction == "load" else EffectKind.BUFFER
        whole = BufferPart(
            Effect(kind, call, self._memory.guard, is_constant=is_scalar),
            0,
            shape,
            width // 8,
            operands,
            masks,
            is_divisible,
            tuple(reversed(arguments[:value_count])),
        )
        parts = self._split_part(whole) if is_divisible else [whole]
        if direction == "load":
            parts = [self._record_load(part) for part in parts]
        else:
            effect = whole.effect
            effect.is_ordered = effect.is_clobber = effect.is_write = True
            effect.data = [Byte(t.const(0, 8))] * len(parts)  # Each part is one step.
            self._memory.log.add_effect(effect)
            if direction == "atomic":
                parts = [whole._replace(result=self._prover.inputs.create_variable(width, is_uniform=False))]
        self.parts += parts
        results = [Lane(part.result) for part in parts if part.result is not None]
        return SymbolicValue(regroup_lanes(tuple(results), lane_widths)) if results else VOID_VALUE

    def _build_address(
        self, state: State, call: CallInst, arguments: Sequence[Lanes], start: int, count: int
    ) -> tuple[tuple[Term, ...], tuple[int, ...]]:
        """A write at a poison offset or index is undefined behaviour, unless the operand is a constant."""
        pairs = list[tuple[Term, int]]()
        for index in range(start, start + count):
            mask, low_bit = 0, 0
            for lane_index, lane in enumerate(arguments[index]):
                if not is_undefined_lane(call.arguments[index], lane_index):
                    mask |= (1 << get_width(lane.bits)) - 1 << low_bit
                    if start and index > start:
                        state.add_ub(lane.poison)
                low_bit += get_width(lane.bits)
            pairs.append((self._prover.merge_term(d.concat(*[lane.bits for lane in arguments[index]])), mask))
        if count == 4:
            pairs.append(pairs.pop(1))
        pairs += [(t.const(0, 32), (1 << 32) - 1)] * (4 - count)
        return tuple([term for term, _ in pairs]), tuple([mask for _, mask in pairs])

    def _split_part(self, whole: BufferPart) -> list[BufferPart]:
        resource, offset, *others = whole.operands
        return [
            whole._replace(
                dword_index=index,
                size=4,
                operands=(resource, self._prover.merge_term(offset + 4 * index), *others),
                values=tuple([_slice_lanes(lanes, 32 * index, 32) for lanes in whole.values]),
            )
            for index in range(whole.size // 4)
        ]

    def _record_load(self, part: BufferPart) -> BufferPart:
        """Loads with equal operands share a base, and so return the same value unless a write separates them."""
        log, inputs, is_scalar = self._memory.log, self._prover.inputs, part.effect.is_constant
        key = (part.shape, part.size, part.operands, part.masks, part.is_divisible, is_scalar)
        if key not in self._bases:
            is_uniform = is_scalar and all(map(inputs.is_uniform, part.operands))
            self._bases[key] = AccessBase(
                inputs.create_variable(64, is_uniform, VariableKind.NOALIAS_POINTER)
            )
        load = Effect(
            EffectKind.LOAD, part.effect.instruction, part.effect.guard, Location(self._bases[key], 0)
        )
        load.is_constant, load.first_step = is_scalar, len(log.steps)
        has_status = bool(part.shape.conversion and part.shape.conversion.has_status)
        load.data = log.read_bytes(load, part.size + 4 * has_status, VariableKind.INTEGER)
        return part._replace(effect=log.add_effect(load), result=join_bytes(load.data).bits)

"""Concrete inputs for the lanes of one wave: arguments, ids, and initial memory that is sampled on first use."""

import math
from collections.abc import Mapping, Sequence
from random import Random

from verifier.amdgpu.abi.attributes import get_max_workgroup_size, get_required_workgroup_size
from verifier.amdgpu.abi.calling_conventions import WORKITEM_IDS
from verifier.amdgpu.asm.instruction_semantics import MemorySpace
from verifier.amdgpu.emulator.memory import list_addresses
from verifier.amdgpu.validator.entry_state import EntryState
from verifier.amdgpu.validator.symbolic_inputs import InputSample, SymbolicInputs, VariableInfo, VariableKind
from verifier.ir.function import Function
from verifier.ir.types import FloatType, PointerType, Type
from verifier.smt.equivalence.simulation import generate_sample_values
from verifier.symexec.types import get_float_format, list_scalar_types
from verifier.symexec.values import get_width
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

_SAMPLE_POOL_SIZE = 32
#: Pointer arguments are misaligned, aligned for any access, or left to the default sampler.
_PAGE_OFFSET_SETS = ((1, 2, 2, 3, 4, 8), (0,), (0,), ())
_LDS_FILL_BYTES = (0x3F, 0, 1, 0x40, 0xC1)


class ValueGenerator:
    """With probability `small_share`, an integer is small or near one of `constants`, and a float is ordinary."""

    def __init__(self, small_share: float = 0, constants: Sequence[int] = ()) -> None:
        self._small_share, self._constants = small_share, constants

    def draw_value(self, random: Random, scalar_type: Type, width: int) -> int:
        """Return `width` bits, as consecutive values of `scalar_type`."""
        if isinstance(scalar_type, PointerType):
            scalar_width = min(width, 64)
        else:
            scalar_width = (
                scalar_type.width if isinstance(scalar_type, FloatType) else scalar_type.integer_width
            )
        mask = (1 << scalar_width) - 1
        value = sum(
            (self._draw_scalar(random, scalar_type, scalar_width) & mask) << low_bit
            for low_bit in range(0, width, scalar_width)
        )
        return value & (1 << width) - 1

    def _draw_scalar(self, random: Random, scalar_type: Type, width: int) -> int:
        is_small = random.random() < self._small_share
        if isinstance(scalar_type, PointerType):
            return (random.randrange(0x400, 0x600) << 36) + 16 * random.getrandbits(20)
        if isinstance(scalar_type, FloatType):
            format = get_float_format(scalar_type)
            unit, sign = format.min_normal, format.sign_mask * random.getrandbits(1)
            one = format.infinity >> 1 & -unit
            if is_small:
                fraction = random.choice((0, unit // 2, unit // 4, random.randrange(unit)))
                return sign | one + unit * random.randint(-3, 6) | fraction
            special_values = (
                0,
                1,
                unit,
                one,
                format.infinity - 1,
                format.infinity,
                format.infinity | unit // 2,
            )
            return sign | random.choice((*special_values, random.getrandbits(width)))
        if not is_small and random.random() < 0.4:
            return random.choice((0, 1 << width - 1)) - random.randrange(2)
        if not is_small:
            return random.choice(generate_sample_values(width, random.randrange(64), _SAMPLE_POOL_SIZE))
        if self._constants and random.random() < 0.25:
            return random.choice(self._constants) + random.choice((-1, 0, 0, 1))
        return random.randrange(random.choice((2, 4, 8, 20)))


_DEFAULT_GENERATOR = ValueGenerator()


class WaveSample(InputSample):
    """Point i runs in `lanes[i]`. A variable has its values from `columns`, else from `model_values` at point 0.

    The model is a hint: of several variables that were loaded from one address, the oldest sets the initial memory.
    """

    def __init__(
        self,
        inputs: SymbolicInputs,
        lanes: Sequence[int],
        seed: int,
        model_values: Mapping[Term, int] = {},
        columns: Mapping[Term, Sequence[int]] = {},
        generator: ValueGenerator = _DEFAULT_GENERATOR,
    ) -> None:
        super().__init__(inputs, len(lanes), seed, model_values, is_wave=True)
        self.lanes, self.seed, self._columns, self._generator = lanes, seed, columns, generator
        self._determined_terms: set[Term] = set()
        for variable, info in inputs.variables.items() if model_values else ():
            if info.address is not None and variable in model_values:
                self.points[variable]

    @property
    def lds_fill_byte(self) -> int:
        """The initial value of all of LDS if its layout is not fixed."""
        return _LDS_FILL_BYTES[self.seed % len(_LDS_FILL_BYTES)]

    def is_determined(self, root: Term) -> bool:
        """Whether the inputs determine `root`: it has no nondeterministic choice and no uninterpreted function."""
        if root not in self._determined_terms:
            for term in t.list_subterms([root]):
                if term.prim is P.APPLY or (term.prim is P.VAR and term not in self._inputs.variables):
                    return False
            self._determined_terms.add(root)
        return True

    def load_initial_bytes(
        self, space: MemorySpace, point: int, address: int, size: int, scalar_type: Type
    ) -> list[int]:
        """Bytes that have no value yet get values of `scalar_type`, which depend only on the seed and `address`."""
        contents, addresses = self.get_memory(space, point).bytes, list_addresses(address, size)
        if not all(map(contents.__contains__, addresses)):
            value = self._generator.draw_value(Random(address + (self.seed << 64)), scalar_type, 8 * size)
            return list(map(contents.setdefault, addresses, value.to_bytes(size, "little")))
        return [contents[byte_address] for byte_address in addresses]

    def _draw_values(self, variable: Term, info: VariableInfo, width: int) -> list[int]:
        if variable in self._columns:
            return list(self._columns[variable])
        return super()._draw_values(variable, info, width)


def list_compared_constants(function: Function) -> list[int]:
    return sorted(
        {
            operand.const
            for instruction in function.list_instructions()
            if instruction.opcode in ("icmp", "switch")
            for operand in instruction.operands
            if operand.const is not None
        }
    )


def draw_argument_columns(
    random: Random,
    generator: ValueGenerator,
    function: Function,
    entry_state: EntryState,
    inputs: SymbolicInputs,
    lane_count: int,
) -> dict[Term, list[int]]:
    """Return values for the arguments and the work-group ids. Pointers that may alias sometimes do."""
    columns: dict[Term, list[int]] = {}
    shared_region = 0x300 << 36 if random.random() < 0.3 else 0
    page_offsets = random.choice(_PAGE_OFFSET_SETS)
    for argument, term in zip(function.arguments, entry_state.arguments, strict=True):
        for variable in t.collect_variables([term]):
            info, width = inputs.variables[variable], get_width(variable)
            if shared_region and info.kind is VariableKind.POINTER:
                columns[variable] = [
                    shared_region + 4096 * point + random.choice((0, 0, 0, 4, 16))
                    for point in range(lane_count)
                ]
            elif info.kind is not VariableKind.INTEGER and width == 64 and page_offsets:
                start = (0x600 + info.creation_index << 36) + random.choice(page_offsets)
                columns[variable] = [start + 4096 * point for point in range(lane_count)]
            elif isinstance(argument.type, PointerType) and width == 32:
                start = 0x4000 + 0x400 * random.randrange(16)
                columns[variable] = [start + 256 * point for point in range(lane_count)]
            elif info.fixed_sample is None and not isinstance(argument.type, PointerType):
                scalar_type = list_scalar_types(argument.type)[0]
                columns[variable] = [
                    generator.draw_value(random, scalar_type, width) for _ in range(lane_count)
                ]
    for name, term in entry_state.ids.items():
        for variable in t.collect_variables([term]) if name not in WORKITEM_IDS.values() else ():
            columns[variable] = [random.choice((0, 0, 0, 1, 2, random.getrandbits(16)))] * lane_count
    return columns


def draw_workitem_id_columns(
    random: Random, function: Function, entry_state: EntryState, lanes: Sequence[int], wavefront_size: int
) -> dict[Term, list[int]] | None:
    """Return the ids of `lanes` in one wave of a possible work-group, or None if that wave lacks one of `lanes`."""
    max_size = get_max_workgroup_size(function)
    shapes = [
        (max_size, 1, 1),
        (max_size, 1, 1),
        (2, 2, max_size // 4),
        (3, max_size // 3, 1),
        (1, max_size, 1),
    ]
    shape = tuple(get_required_workgroup_size(function) or ()) or random.choice(shapes)
    size = math.prod(shape)
    if size <= max(lanes):
        return None
    wave_count = (size - 1 - max(lanes)) // wavefront_size + 1
    first_index = wavefront_size * random.choice((0, 0, 0, wave_count - 1, random.randrange(wave_count)))
    columns: dict[Term, list[int]] = {}
    for axis, name in enumerate(WORKITEM_IDS.values()):
        column = [(first_index + lane) // math.prod(shape[:axis]) % shape[axis] for lane in lanes]
        for variable in t.collect_variables([entry_state.ids[name]]):
            columns[variable] = [value & (1 << get_width(variable)) - 1 for value in column]
    return columns

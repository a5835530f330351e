"""The input variables of one call, and sample values for them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from random import Random
from typing import NamedTuple

from verifier.amdgpu.asm.instruction_semantics import MemorySpace
from verifier.amdgpu.emulator.memory import Memory, list_addresses
from verifier.smt.equivalence.simulation import generate_sample_values
from verifier.smt.simulator import Simulator, walk_unvisited
from verifier.smt.smtlib import get_concrete_width
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term


class VariableKind(Enum):
    INTEGER = auto()
    POINTER = auto()  # may alias other pointers
    NOALIAS_POINTER = auto()


class VariableInfo(NamedTuple):
    """With an `address`, the variable is loaded from there in `space`. `fixed_sample` is its value in all samples."""

    creation_index: int
    is_uniform: bool
    kind: VariableKind = VariableKind.INTEGER
    address: Term | None = None
    fixed_sample: int | None = None
    space: MemorySpace = MemorySpace.GLOBAL


class SymbolicInputs:
    def __init__(self) -> None:
        self.variables: dict[Term, VariableInfo] = {}
        self._uniformity_cache: dict[Term, bool] = {}

    def create_variable(
        self,
        width: int,
        is_uniform: bool,
        kind: VariableKind = VariableKind.INTEGER,
        address: Term | None = None,
        fixed_sample: int | None = None,
        space: MemorySpace = MemorySpace.GLOBAL,
    ) -> Term:
        variable = t.var(f"unknown {len(self.variables)}", width)
        self.variables[variable] = VariableInfo(
            len(self.variables), is_uniform, kind, address, fixed_sample, space
        )
        return variable

    def set_uniformity(self, variables: Iterable[Term], is_uniform: bool) -> None:
        for variable in variables:
            if self.variables[variable].is_uniform != is_uniform:
                self.variables[variable] = self.variables[variable]._replace(is_uniform=is_uniform)
                self._uniformity_cache.clear()

    def is_uniform(self, root: Term) -> bool:
        """Whether every variable in `root` is uniform across lanes."""
        cache = self._uniformity_cache
        for term in walk_unvisited(root, cache):
            cache[term] = (
                self.variables[term].is_uniform if term.prim is P.VAR else all(map(cache.get, term.args))
            )
        return cache[root]


class InputSample:
    """Input values at `count` sample points, each with its own memory. Point 0 has `fixed_values`.

    If `is_wave`, the points are the lanes of one wave: they share memory and uniform variables.
    """

    def __init__(
        self,
        inputs: SymbolicInputs,
        count: int,
        seed: int = 0,
        fixed_values: Mapping[Term, int] = {},
        is_wave: bool = False,
    ) -> None:
        self._inputs, self._seed, self._fixed_values, self._is_wave = inputs, seed, fixed_values, is_wave
        self.points = Simulator(count, self._generate_column)
        self._memories = defaultdict[tuple[MemorySpace, int], Memory](Memory)

    def get_memory(self, space: MemorySpace, point: int) -> Memory:
        """Return the initial bytes of `space` that have been sampled so far."""
        return self._memories[space, 0 if self._is_wave and space is not MemorySpace.PRIVATE else point]

    def _generate_column(self, variable: Term) -> Sequence[int]:
        info, width = self._inputs.variables[variable], get_concrete_width(variable)
        column = self._draw_values(variable, info, width)
        if info.fixed_sample is None:
            column[0] = self._fixed_values.get(variable, column[0])
        if self._is_wave and info.is_uniform:
            column = column[:1] * len(column)
        if info.address is None:
            return column
        size, loaded = width // 8, []
        for point, (address, value) in enumerate(zip(self.points[info.address], column, strict=True)):
            memory = self.get_memory(info.space, point)
            contents = map(
                memory.bytes.setdefault, list_addresses(address, size), value.to_bytes(size, "little")
            )
            loaded.append(int.from_bytes(contents, "little"))
        return loaded

    def _draw_values(self, variable: Term, info: VariableInfo, width: int) -> list[int]:
        count, variable_seed = self.points.sample_count, info.creation_index + 1009 * self._seed
        if info.fixed_sample is not None:
            return [info.fixed_sample] * count
        random = Random(variable_seed)
        if info.kind is not VariableKind.INTEGER:
            return [self._draw_pointer(info, random, index) for index in range(count)]
        return list(generate_sample_values(width, variable_seed, count))

    def _draw_pointer(self, info: VariableInfo, random: Random, index: int) -> int:
        """Draw a pointer. Most are aligned; some overlap, and some lie just below a carry into the high 32 bits."""
        region = (0x100 + 37 * index % 0x100 << 36) + (index // 8 % 8 if index % 8 == 6 else 0)
        if info.kind is VariableKind.POINTER and index % 5 == 3:
            return region + 16 * random.choice((0, 0, -1, 1))
        return (
            region + (1 + info.creation_index % 256 << 36) + random.choice((-16, 16 * random.getrandbits(28)))
        )

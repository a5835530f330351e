"""The IR's effects on memory, in program order, and the values that its loads return.

Each byte that an effect accesses is a step, and sets of steps are bit sets. A loaded byte is the stored byte, if the
last write that may reach it certainly does. Otherwise it is a variable that stands for the contents after a given
set of writes. So assembly that performs the same writes, in an equivalent order, loads the same variable.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from verifier.amdgpu.asm.instruction_semantics import MemorySpace
from verifier.amdgpu.validator.memory import AccessBase
from verifier.amdgpu.validator.prover import GuardedProver
from verifier.amdgpu.validator.symbolic_inputs import VariableKind
from verifier.ir.instructions import Instruction
from verifier.smt.bdd import Bdd
from verifier.symexec.memory import Byte, Location, select_byte
from verifier.terms import derived as d
from verifier.terms.term import FALSE, TRUE, Term

_MAX_VARIABLE_BYTES = 64

type Cell = Location[AccessBase]


class EffectKind(Enum):
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    BUFFER = auto()  # an access through a descriptor, which may reach any global memory
    FENCE = auto()
    BARRIER = auto()
    LOOP = auto()  # the earlier iterations of a loop


@dataclass(eq=False)
class Effect:
    """An `is_ordered` effect must happen exactly once, in order with the other such effects.

    After an `is_clobber` effect, any memory that is not constant may have new contents. `data` has the bytes that are
    stored or loaded. `operation` and `operands` are those of an atomic update, or the address of a buffer access.
    One access must implement all bytes of an `is_indivisible` effect.
    """

    kind: EffectKind
    instruction: Instruction
    guard: Bdd
    location: Cell | None = None
    data: Sequence[Byte] = ()
    is_ordered: bool = False
    is_clobber: bool = False
    is_write: bool = False
    is_constant: bool = False
    is_indivisible: bool = False
    operation: str = ""
    operands: tuple[Byte, ...] = ()
    first_lane_guard: Bdd | None = None  # the lane that performs a combined atomic update for all of `guard`
    first_step: int = 0
    step_count: int = 0
    inner_writes: int = 0  # the steps in a loop that write

    @property
    def steps(self) -> int:
        return (1 << self.step_count) - 1 << self.first_step

    @property
    def earlier_steps(self) -> int:
        return (1 << self.first_step) - 1


class Step(NamedTuple):
    effect: Effect
    byte_index: int


def iterate_steps(steps: int) -> Iterator[int]:
    """Yield the members of the bit set `steps`, in descending order."""
    while steps:
        yield (step := steps.bit_length() - 1)
        steps ^= 1 << step


@dataclass
class EffectLog:
    """`killers` has, for a dead store's step, the later step that overwrites its byte."""

    prover: GuardedProver
    effects: list[Effect] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    accesses: dict[Cell, list[Effect]] = field(default_factory=dict)
    killers: dict[int, int] = field(default_factory=dict)
    variables: dict[tuple[Cell, int], Term] = field(default_factory=dict)
    clobber_steps: int = 0
    ordered_steps: int = 0
    write_steps: int = 0
    loop_steps: int = 0
    _steps_by_guard: dict[Bdd, int] = field(default_factory=dict)
    _steps_by_base: dict[AccessBase, int] = field(default_factory=dict)
    _steps_by_cell: dict[Cell, int] = field(default_factory=dict)
    _cache: dict[object, int] = field(default_factory=dict)

    def add_effect(self, effect: Effect) -> Effect:
        """A plain load has no step, since the assembly may omit or repeat it."""
        location, effect.first_step = effect.location, len(self.steps)
        self.effects.append(effect)
        cells = [location.add_offset(index) for index in range(len(effect.data))] if location else []
        for cell in cells:
            self.accesses.setdefault(cell, []).append(effect)
        if effect.kind is EffectKind.LOAD and not effect.is_ordered:
            return effect
        self._cache.clear()
        effect.step_count = len(effect.data) or 1
        self.steps += [Step(effect, index) for index in range(effect.step_count)]
        self._steps_by_guard[effect.guard] = self._steps_by_guard.get(effect.guard, 0) | effect.steps
        self.clobber_steps |= effect.steps * effect.is_clobber
        self.ordered_steps |= effect.steps * effect.is_ordered
        self.write_steps |= effect.steps * effect.is_write
        self.loop_steps |= effect.steps * (effect.kind is EffectKind.LOOP)
        if location:
            self._steps_by_base[location.base] = self._steps_by_base.get(location.base, 0) | effect.steps
        for step, cell in enumerate(cells, effect.first_step):
            if not effect.is_ordered:
                self._find_dead_stores(cell, step, effect.guard)
            self._steps_by_cell[cell] = self._steps_by_cell.get(cell, 0) | 1 << step
        return effect

    def _find_dead_stores(self, cell: Cell, killer: int, guard: Bdd) -> None:
        first_step = self.ordered_steps.bit_length()
        for step in iterate_steps(self._steps_by_cell.get(cell, 0) >> first_step << first_step):
            if self.steps[step].effect.guard.is_subset(guard):
                self.killers.setdefault(step, killer)

    def is_arbitrary(self, step: int) -> bool:
        """Whether `step` stores undef or poison."""
        effect, index = self.steps[step]
        if effect.kind is not EffectKind.STORE:
            return False
        return effect.data[index].poison is TRUE or effect.data[index].is_undef is TRUE

    def get_cell_steps(self, cell: Cell) -> int:
        return self._steps_by_cell.get(cell, 0)

    def _get_cached(self, key: object, groups: Callable[[], list[int]]) -> int:
        if key not in self._cache:
            self._cache[key] = sum(groups())
        return self._cache[key]

    def get_reachable_steps(self, guard: Bdd) -> int:
        """The steps that may happen in an execution that satisfies `guard`."""
        return self._get_cached(
            guard, lambda: [steps for at, steps in self._steps_by_guard.items() if at & guard]
        )

    def get_aliasing_steps(self, base: AccessBase) -> int:
        """The steps through other bases that may access a byte of `base`."""
        return self._get_cached(
            base,
            lambda: [
                steps
                for other, steps in self._steps_by_base.items()
                if other is not base and base.may_alias(other)
            ],
        )

    def get_conflicting_writes(self, cell: Cell) -> int:
        """The steps that may change `cell`."""
        return (
            self.get_aliasing_steps(cell.base) | self.get_cell_steps(cell)
        ) & self.write_steps | self.clobber_steps

    def get_visible_writes(self, load: Effect, cell: Cell) -> int:
        """The steps that may determine what `load` reads from `cell`."""
        if load.is_constant and not self.get_cell_steps(cell):
            return 0
        steps = self.get_conflicting_writes(cell) & load.earlier_steps & self.get_reachable_steps(load.guard)
        for step in iterate_steps(steps & self.get_cell_steps(cell)):
            effect = self.steps[step].effect
            if effect.kind is EffectKind.STORE and load.guard.is_subset(effect.guard):
                return steps >> step << step
        return steps

    def read_byte(
        self, cell: Cell, writes: int, guard: Bdd, stored: Mapping[int, Byte] | None = None
    ) -> Byte:
        """The contents of `cell` after `writes`, under `guard`. `stored` replaces the data of the IR's stores."""
        step = writes.bit_length() - 1
        if not self._is_forwarded(cell, step):
            if (cell, writes) not in self.variables:
                self.create_variables(cell, [writes])
            return Byte(self.variables[cell, writes])
        effect, index = self.steps[step]
        if stored is None:
            byte = effect.data[index]._replace(is_undef=FALSE)
        else:
            byte = stored[step] if step in stored else self.create_contents(cell, 1)[0]
        if guard.is_subset(effect.guard):
            return byte
        older = self.read_byte(cell, writes ^ 1 << step, guard & ~effect.guard, stored)
        return select_byte(self.prover.guards.build_term(effect.guard.restrict_to(guard)), byte, older)

    def _is_forwarded(self, cell: Cell, step: int) -> bool:
        if step < 0 or not self.get_cell_steps(cell) >> step & 1:
            return False
        return not self.steps[step].effect.is_ordered

    def read_bytes(self, load: Effect, size: int, kind: VariableKind) -> list[Byte]:
        """The result of `load`. Adjacent new bytes are parts of one variable."""
        assert load.location
        data = list[Byte]()
        for start in range(0, size, _MAX_VARIABLE_BYTES):
            cells = [
                load.location.add_offset(index)
                for index in range(start, min(size, start + _MAX_VARIABLE_BYTES))
            ]
            writes = [self.get_visible_writes(load, cell) for cell in cells]
            keys = [self._strip_forwarded_writes(*pair) for pair in zip(cells, writes, strict=True)]
            if any(key not in self.variables for key in zip(cells, keys, strict=True)):
                self.create_variables(cells[0], keys, kind)
            data += [
                self.read_byte(cell, steps, load.guard) for cell, steps in zip(cells, writes, strict=True)
            ]
        return data

    def _strip_forwarded_writes(self, cell: Cell, writes: int) -> int:
        while self._is_forwarded(cell, step := writes.bit_length() - 1):
            writes ^= 1 << step
        return writes

    def create_variables(
        self, start: Cell, keys: Sequence[int], kind: VariableKind = VariableKind.INTEGER
    ) -> list[Term]:
        data = self.create_contents(start, len(keys), kind)
        return [
            self.variables.setdefault((start.add_offset(index), key), byte.bits)
            for index, (key, byte) in enumerate(zip(keys, data, strict=True))
        ]

    def create_contents(
        self, start: Cell, size: int, kind: VariableKind = VariableKind.INTEGER
    ) -> list[Byte]:
        """Arbitrary bytes, which are the same in all lanes if the address is."""
        base, inputs = start.base, self.prover.inputs
        is_uniform = base.space in (MemorySpace.GLOBAL, MemorySpace.LDS) and inputs.is_uniform(base.address)
        address = None if base.is_undef else start.address
        variable = inputs.create_variable(8 * size, is_uniform, kind, address, space=base.space)
        return [Byte(d.extract(variable, 8 * index, 8)) for index in range(size)]

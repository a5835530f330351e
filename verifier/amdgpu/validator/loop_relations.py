"""Proposes what each register holds at a loop's header, in terms of the IR's phis. Nothing here is trusted.

The loop's body runs once on variables, for a wave of one lane. Simulating a few iterations of that and of the IR
gives a trace for each register and each IR value, and matching traces suggest a relation.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from verifier.amdgpu.asm.control_flow import AsmBlock
from verifier.amdgpu.asm.instruction_semantics import MODE_UNIT, BarrierKind, ExitKind, MachineMemoryAccess
from verifier.amdgpu.validator.lanes import LaneModel
from verifier.amdgpu.validator.loop_invariants import LoopAnalysis
from verifier.amdgpu.validator.machine_executor import Edges, MachineExecutor
from verifier.amdgpu.validator.machine_memory import AccessSite
from verifier.amdgpu.validator.prover import GuardedProver
from verifier.amdgpu.validator.regions import Region
from verifier.amdgpu.validator.registers import MaskWord
from verifier.amdgpu.validator.source import LoopPhi, SourceExecution
from verifier.smt.bdd import Bdd
from verifier.smt.simulator import Simulator
from verifier.smt.smtlib import get_concrete_width
from verifier.support.diagnostics import Span
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

_ITERATION_COUNT = 4
_SAMPLE_COUNT = 24
_MIN_MATCHING_SAMPLES = 15

#: The value at each sample, in each iteration.
type Trace = list[tuple[int, ...]]


class Relation(NamedTuple):
    """The bits of the register tuple `units` from `low_bit` are `value`. They may be any bits of a poison `phi`."""

    units: tuple[str, ...]
    value: Term
    low_bit: int = 0
    phi: LoopPhi | None = None


class _ProbeExecutor(MachineExecutor):
    """Runs an inner loop once, and loads from a pseudorandom memory."""

    def __init__(self, machine: MachineExecutor, prover: GuardedProver) -> None:
        lanes = LaneModel(
            prover, machine.lanes.half_count, lambda term, guard: prover.guards.convert_term(term)
        )
        super().__init__(machine.registers.copy_state(), lanes, self, prover, self._execute_once)
        self.merge_term = lambda term: term
        self.read_support, self.aliases = 0, dict[Term, Term]()

    def read_word(self, unit: str, guard: Bdd) -> Term:
        word = super().read_word(unit, guard)
        self.read_support |= self._prover.get_support(word)
        return word

    def _execute_once(self, region: Region[AsmBlock], path: Bdd) -> Edges:
        """A variable stands for each constant, so that a constant trip count does not hide the exit."""
        for unit in list_written_units(region):
            (_, value), *others = self.registers.read_cases(unit, path)
            if not others and isinstance(value, Term) and value.prim is P.CONST and unit != MODE_UNIT:
                self.aliases[variable := self.registers.create_arbitrary_value(unit)] = value
                self.registers.write_value(unit, path, variable)
        edges = self.execute_region(region, path)
        edges.pop(region.header, None)
        return edges

    def test_mask(self, mask: Bdd) -> Bdd:
        return mask

    def execute_access(self, access: MachineMemoryAccess, site: AccessSite) -> Term | None:
        return self._prover.inputs.create_variable(8 * access.size, False, address=access.address)

    def execute_barrier(self, kind: BarrierKind, site: AccessSite, path: Bdd) -> None:
        pass

    def complete_scalar_loads(self, path: Bdd) -> None:
        pass


def list_written_units(region: Region[AsmBlock]) -> list[str]:
    return list(
        {
            unit: None
            for block in region.iterate_blocks()
            for _, semantics in block.instructions
            for write in semantics.writes
            for unit in write.units
        }
    )


def get_region_span(region: Region[AsmBlock]) -> Span:
    return next(statement.span for block in region.iterate_blocks() for statement, _ in block.instructions)


def _find_live_units(region: Region[AsmBlock]) -> set[str]:
    """The units that some path from an exit of `region` reads before it writes them. A return reads any."""
    live_units, killed_by_block = set[str](), dict[AsmBlock, set[str]]()
    worklist = [
        (target, set[str]())
        for block in region.blocks
        for target in block.successors
        if target not in region.blocks
    ]
    for block, killed in worklist:
        if block in killed_by_block and killed_by_block[block] <= killed:
            continue
        killed_by_block[block] = killed & killed_by_block.get(block, killed)
        killed = set(killed_by_block[block])
        for _, semantics in block.instructions:
            live_units |= {unit for read in semantics.reads for unit in read.units} - killed
            killed |= {unit for write in semantics.writes for unit in write.units}
        if not block.successors and block.exit is not ExitKind.END_PROGRAM:
            live_units |= set(list_written_units(region)) - killed
        worklist += [(successor, killed) for successor in block.successors]
    return live_units


def _load_pseudorandom(size: int, sample_index: int, address: int) -> int:
    """At every other sample memory has small integers, which comparisons treat differently from random ones."""
    if sample_index % 2:
        data = [hash((sample_index, address + at, 1)) >> 8 & 255 for at in range(size)]
    else:
        data = [
            0 if (address + at) % 4 else hash((sample_index, address + at, 1)) >> 8 & 3 for at in range(size)
        ]
    return int.from_bytes(data, "little")


def _count_matches(first: Trace, second: Trace) -> int:
    return sum(a == b for a, b in zip(zip(*first, strict=True), zip(*second, strict=True), strict=True))


def _subtract_first(trace: Trace, width: int, scale: int = 1) -> Trace:
    return [
        tuple([scale * (x - y) % (1 << width) for x, y in zip(row, trace[0], strict=True)])
        for row in trace[1:]
    ]


class RelationFinder:
    """`mask_halves` has the written units that hold a lane mask at the back edge. `entry_values` has the others."""

    def __init__(
        self,
        machine: MachineExecutor,
        region: Region[AsmBlock],
        units: Sequence[str],
        analysis: LoopAnalysis,
        source: SourceExecution,
        prover: GuardedProver,
    ) -> None:
        self._analysis, self._source, self._prover, live = analysis, source, prover, machine.active
        probe = _ProbeExecutor(machine, prover)
        self.entry_values, self._variables = dict[str, Term](), dict[str, Term]()
        for unit in units:
            if not any(isinstance(value, MaskWord) for _, value in machine.registers.read_cases(unit, live)):
                self.entry_values[unit] = machine.read_word(unit, live)
                self._variables[unit] = machine.registers.create_arbitrary_value(unit)
                probe.registers.write_value(unit, live, self._variables[unit])
        back = probe.execute_region(region, live).get(region.header, prover.guards.false)
        self.mask_halves = {
            unit: value.half
            for unit in units
            for _, value in (
                *machine.registers.read_cases(unit, live),
                *probe.registers.read_cases(unit, back),
            )
            if isinstance(value, MaskWord)
        }
        live_units = _find_live_units(region) | {
            unit
            for unit, variable in self._variables.items()
            if prover.get_support(variable) & probe.read_support
        }
        self._next_values = {
            unit: probe.read_word(unit, back)
            for unit in self._variables
            if back and unit in live_units and unit not in self.mask_halves
        }
        self._simulators = self._simulate_iterations(probe.aliases)

    def _simulate_iterations(self, aliases: dict[Term, Term]) -> list[Simulator]:
        loop, simulators = self._analysis.loop, list[Simulator]()
        inner_values = aliases | {
            phi.variable.bits: phi.initial.bits
            for inner in self._source.loops
            if inner is not loop and inner.variables.start in loop.variables
            for phi in inner.phis
        }
        first = {phi.variable.bits: phi.initial.bits for phi in loop.phis}
        first |= {variable: self.entry_values[unit] for unit, variable in self._variables.items()}
        later = {phi.variable.bits: phi.next.bits for phi in loop.phis}
        later |= {self._variables[unit]: value for unit, value in self._next_values.items()}

        def generate_signature(iteration: int, variable: Term) -> Sequence[int]:
            simulator, info = simulators[iteration], self._prover.inputs.variables[variable]
            if iteration and variable in later:
                return simulators[iteration - 1][later[variable]]
            if variable in first or variable in inner_values:
                return simulator[first[variable] if variable in first else inner_values[variable]]
            if info.address is None or info.creation_index < self._source.input_count:
                return self._prover.samples[variable][:_SAMPLE_COUNT]
            load = partial(_load_pseudorandom, get_concrete_width(variable) // 8)
            return list(map(load, range(_SAMPLE_COUNT), simulator[info.address]))

        simulators += [
            Simulator(_SAMPLE_COUNT, partial(generate_signature, i)) for i in range(_ITERATION_COUNT)
        ]
        return simulators

    def _get_trace(self, term: Term) -> Trace:
        return [simulator[term] for simulator in self._simulators]

    def propose_relations(self) -> list[list[Relation]]:
        """Return the alternatives for each register or pair, the most likely first."""
        proposals, used_values = dict[str, list[Relation]](), set[Term]()
        get_support = self._prover.get_support
        units = [unit for unit, value in self._next_values.items() if value.width == 32]
        units_by_support = {get_support(self._variables[unit]): unit for unit in units}
        carried_support = sum(units_by_support)
        for unit in units:
            if self._next_values[unit] in (self._variables[unit], self.entry_values[unit]):
                proposals[unit] = [Relation((unit,), self.entry_values[unit])]
            elif relations := sorted(
                self._iterate_phi_relations(unit), key=lambda found: found.value in used_values
            ):
                proposals[unit] = relations
                used_values.add(relations[0].value)
        for high in units:
            own_support = get_support(self._variables[high])
            low = units_by_support.get(get_support(self._next_values[high]) & carried_support ^ own_support)
            is_pair = low and low[1:].isdigit() and high == f"{low[0]}{int(low[1:]) + 1}"
            is_carry = is_pair or (
                low and low != high and not get_support(self._next_values[low]) & own_support
            )
            if (
                low
                and is_carry
                and high not in proposals
                and (relations := self._list_affine_relations((low, high)))
            ):
                proposals[high], proposals[low] = relations, []
        for unit in units:
            if unit not in proposals:
                proposals[unit] = self._list_affine_relations((unit,))
        return [relations for relations in proposals.values() if relations]

    def _iterate_phi_parts(self) -> Iterator[tuple[Term, LoopPhi | None]]:
        """The parts of phis that a register may hold: limbs, narrow scalars, and packed pairs of them."""
        for _, group in groupby(self._analysis.phis, lambda phi: id(phi.phi)):
            phis = list(group)
            for phi in phis:
                bits, width = phi.variable.bits, get_concrete_width(phi.variable.bits)
                limbs = [d.extract(bits, start, min(32, width - start)) for start in range(0, width, 32)]
                yield from [(extend(limb, 32), phi) for limb in limbs for extend in (t.zext, t.sext)]
            for first, second in zip(phis[::2], phis[1::2], strict=False):
                if first.variable.bits.width == 16:
                    yield d.concat(first.variable.bits, second.variable.bits), None
            yield from [
                (phi.variable.bits, phi) for phi in phis if get_concrete_width(phi.variable.bits) < 32
            ]

    def _iterate_phi_relations(self, unit: str) -> Iterator[Relation]:
        for value, phi in dict(self._iterate_phi_parts()).items():
            width, start = get_concrete_width(value), bool(phi and phi.is_initially_undef)
            for low_bit in (0, 16) if width == 16 else (0,):
                trace = self._get_trace(d.extract(self._variables[unit], low_bit, width))
                if _count_matches(trace[start:], self._get_trace(value)[start:]) >= _SAMPLE_COUNT - 2:
                    yield Relation((unit,), value, low_bit, phi)

    def _list_affine_relations(self, units: tuple[str, ...]) -> list[Relation]:
        """Relations in which the register has moved from its entry value by a multiple of what an IR value has."""
        variable, entry, next_value = (
            d.concat(*[values[unit] for unit in units])
            for values in (self._variables, self.entry_values, self._next_values)
        )
        analysis, width = self._analysis, 32 * len(units)
        if (
            not self._prover.get_support(next_value) & self._prover.get_support(variable)
            and len(set(self._get_trace(variable))) == 1
        ):
            return []
        distances, ranked = _subtract_first(self._get_trace(variable), width), list[tuple[int, int, Term]]()
        for value, scales in self._list_induction_values(width, distances, next_value - variable).items():
            for scale in scales:
                (initial,) = analysis.bind_initial([value])
                moved = (value - initial) * scale
                count = _count_matches(distances, _subtract_first(self._get_trace(moved), width))
                is_same = t.is_const(scale, 1) and self._get_trace(initial)[0] == self._get_trace(entry)[0]
                if count >= _MIN_MATCHING_SAMPLES and any(map(any, distances)):
                    ranked.append((-count - is_same, len(ranked), value if is_same else entry + moved))
        return [Relation(units, value) for value in dict.fromkeys([value for _, _, value in sorted(ranked)])]

    def _list_induction_values(self, width: int, distances: Trace, step: Term) -> Mapping[Term, list[Term]]:
        """The functions of the phis to try, each with its candidate scales."""
        analysis, scales = self._analysis, dict[Term, list[Term]]()
        for lane in analysis.loop.values:
            if lane.bits.width == width and analysis.is_phi_function(lane.bits):
                scales[lane.bits] = [t.const(1, width)]
        zeros = {variable: variable.coerce_operand(0) for variable in self._variables.values()}
        (step,) = t.substitute_terms([step], zeros)
        is_invariant = all(row == self._get_trace(step)[0] for row in self._get_trace(step))
        constant = distances[0][0] if len(set(distances[0])) == 1 else None
        for phi in analysis.phis:
            bits, phi_step = phi.variable.bits, analysis.get_constant_step(phi)
            if not phi_step or bits.width == 1:
                continue
            values = (
                [t.trunc(bits, width)]
                if get_concrete_width(bits) >= width
                else [t.zext(bits, width), t.sext(bits, width)]
            )
            for value in values:
                if constant is not None:
                    signed = (constant + (1 << width - 1)) % (1 << width) - (1 << width - 1)
                    if signed % phi_step == 0:
                        scales.setdefault(value, []).append(t.const(signed // phi_step, width))
                    elif phi_step.bit_count() == 1 and phi_step > 0:
                        (initial,) = analysis.bind_initial([value])
                        count = t.lshr(value - initial, phi_step.bit_length() - 1)
                        scales.setdefault(count, []).append(t.const(signed, width))
                elif is_invariant and abs(phi_step).bit_count() == 1:
                    (initial,) = analysis.bind_initial([value])
                    count = t.lshr(
                        value - initial if phi_step > 0 else initial - value, abs(phi_step).bit_length() - 1
                    )
                    scales.setdefault(count, []).append(step)
        return scales

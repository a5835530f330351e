"""Executes decoded instructions symbolically, for one lane, each under the guard of its block."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

from verifier.amdgpu.asm.control_flow import AsmBlock, DecodedInstruction
from verifier.amdgpu.asm.instruction_semantics import (
    EXEC_UNITS,
    MODE_UNIT,
    SCC_UNIT,
    BarrierKind,
    Branch,
    BufferAddress,
    ExecutionScope,
    InstructionSemantics,
    MachineMemoryAccess,
    RegisterRead,
    WaitCounter,
    is_vgpr,
)
from verifier.amdgpu.validator.fault_localization import ExecutedInstruction
from verifier.amdgpu.validator.lanes import (
    BITWISE_MNEMONIC_PATTERN,
    MASK_TEST_PATTERN,
    LaneModel,
    build_truth_tables,
)
from verifier.amdgpu.validator.machine_memory import AccessSite
from verifier.amdgpu.validator.prover import GuardedProver, UnprovedError
from verifier.amdgpu.validator.regions import Region
from verifier.amdgpu.validator.registers import MaskWord, RegisterFile, RegisterValue
from verifier.smt.bdd import Bdd
from verifier.support.diagnostics import Span, Unsupported
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term
lazy from verifier.amdgpu.isa.float_opcodes import expand_float_instructions

#: Their results are swept only when another instruction reads them. Most are addresses, which polynomials decide.
_ADDRESS_ARITHMETIC = re.compile(
    r"[sv]_(addc|add_co|add_nc_u64|lshl_add_u64|mad_(co_)?[iu]64|mov_b)|s_add_u32|v_dual_mov"
)

type Edges = dict[AsmBlock | None, Bdd]


class MemoryPort(Protocol):
    def execute_access(self, access: MachineMemoryAccess, site: AccessSite) -> Term | None: ...

    def execute_barrier(self, kind: BarrierKind, site: AccessSite, path: Bdd) -> None: ...

    def complete_scalar_loads(self, path: Bdd) -> None: ...


def _bind_access(access: MachineMemoryAccess, bindings: dict[Term, Term]) -> MachineMemoryAccess:
    buffer, operands = access.buffer or (), access.atomic.operands if access.atomic else ()
    address, is_in_range, is_modelled, data, *rest = t.substitute_terms(
        [access.address, access.is_in_range, access.is_modelled, access.data, *buffer, *operands], bindings
    )
    return access._replace(
        address=address,
        is_in_range=is_in_range,
        is_modelled=is_modelled,
        data=data,
        buffer_operands=tuple(t.substitute_terms(access.buffer_operands, bindings)),
        buffer=BufferAddress(*rest[: len(buffer)]) if access.buffer else None,
        atomic=access.atomic._replace(operands=tuple(rest[len(buffer) :])) if access.atomic else None,
    )


class MachineExecutor:
    """The wave reaches the current block under `path`, and this lane executes vector instructions under `active`.

    `exits` has the path of each block that leaves the function. `execute_loop` runs a loop from a path, and returns
    the paths of the edges that leave it. In a loop, only lanes in `allowed_active` may execute vector instructions.
    `steps` and `last_writers`, which has indices of steps, serve only to locate a fault.
    """

    def __init__(
        self,
        registers: RegisterFile,
        lanes: LaneModel,
        memory: MemoryPort,
        prover: GuardedProver,
        execute_loop: Callable[[Region[AsmBlock], Bdd], Edges],
    ) -> None:
        self.registers, self.lanes, self.memory, self._execute_loop = registers, lanes, memory, execute_loop
        self._prover, self._guards = prover, prover.guards
        self.merge_term: Callable[[Term], Term] = prover.merge_term
        self.exec_units = EXEC_UNITS[: lanes.half_count]
        self.path = self.active = self.allowed_active = self._guards.true
        self._is_merge_deferred = False
        self.write_spans: dict[str, Span] = {}
        self.steps: list[ExecutedInstruction] = []
        self.last_writers: dict[str, int] = {}
        self.exits: list[tuple[AsmBlock, Bdd]] = []

    def execute_region(self, region: Region[AsmBlock], path: Bdd) -> Edges:
        """Run each member once. Return the paths of the edges back to the header, and out of `region`."""
        edges: Edges = {region.header: path}
        for member in region.members:
            if not (
                path := edges.pop(member.header if isinstance(member, Region) else member, self._guards.false)
            ):
                continue
            new_edges = (
                self._execute_loop(member, path)
                if isinstance(member, Region)
                else self._execute_block(member, path)
            )
            for target, guard in new_edges.items():
                edges[target] = edges.get(target, guard) | guard
        return edges

    def enter_path(self, path: Bdd) -> None:
        self.path = path
        self.active = path & self.read_mask(self.exec_units, path)

    def _execute_block(self, block: AsmBlock, path: Bdd) -> Edges:
        self.enter_path(path)
        for index, instruction in enumerate(block.instructions, block.start_index):
            self._prover.checker.solver.check_deadline()
            self.execute_instruction(index, instruction)
        if not block.successors:
            self.exits.append((block, path))
            return {}
        branch = block.instructions[-1].semantics.branch if block.instructions else None
        if not (branch and branch.units and block.branch_target is not block.fallthrough):
            return {block.successors[0]: path}
        is_taken = self._evaluate_branch(branch)
        return {block.branch_target: path & is_taken, block.fallthrough: path & ~is_taken}

    def _evaluate_branch(self, branch: Branch) -> Bdd:
        is_nonzero = self.read_mask(branch.units, self.path)
        if branch.units != (SCC_UNIT,):
            is_nonzero = self.test_mask(is_nonzero)
        return ~is_nonzero if branch.is_taken_on_zero else is_nonzero

    def test_mask(self, mask: Bdd) -> Bdd:
        return self.lanes.build_nonzero_test(mask, self.path)

    def read_mask(self, units: Sequence[str], guard: Bdd) -> Bdd:
        """This lane's bit of the mask in `units`, or the value of SCC. It is valid under `guard`."""
        return self.lanes.join_halves([self.read_bit(unit, half, guard) for half, unit in enumerate(units)])

    def read_bit(self, unit: str, half: int, guard: Bdd) -> Bdd:
        return self.lanes.compute_bit(self.registers.read_cases(unit, guard), half, self.active)

    def read_word(self, unit: str, guard: Bdd) -> Term:
        cases = self.registers.read_cases(unit, guard)
        if len(cases) == 1:
            return self.lanes.get_word(cases[0][1])
        words = [(case_guard, self.lanes.get_word(value)) for case_guard, value in cases]
        return self.merge_term(self._guards.select_term(words))

    def _evaluate_read(self, read: RegisterRead, guard: Bdd) -> Term:
        if not read.units:
            return read.variable.coerce_operand(read.constant)
        if not read.is_mask:
            return self.read_word(read.units[0], guard)
        (_, first), *others = [case for unit in read.units for case in self.registers.read_cases(unit, guard)]
        if (
            isinstance(first, MaskWord)
            and guard.is_subset(first.guard)
            and [value for _, value in others] == [first._replace(half=1)] * (len(read.units) - 1)
            and first.half == 0
        ):
            return first.condition
        return self._guards.build_term(self.read_mask(read.units, guard).restrict_to(guard))

    def get_observed_guard(self) -> Bdd:
        """Where this lane must justify what a scalar instruction does. Elsewhere an active lane does."""
        return self.active | self.path & ~self.test_mask(self.active)

    def execute_instruction(self, index: int, instruction: DecodedInstruction) -> None:
        statement, semantics = instruction
        if (WaitCounter.SCALAR, 0) in semantics.waits:
            self.memory.complete_scalar_loads(self.path)
        if semantics.barrier:
            self.memory.execute_barrier(
                semantics.barrier, AccessSite(index, statement.span, self.get_observed_guard()), self.path
            )
        if not semantics.reads and not semantics.writes:
            return
        site = AccessSite(index, statement.span, self.active, semantics.scope is not ExecutionScope.LANES)
        self._is_merge_deferred = bool(_ADDRESS_ARITHMETIC.match(statement.mnemonic.text))
        units = [unit for read in semantics.reads for unit in read.units if unit in self.last_writers]
        self.steps.append(
            ExecutedInstruction(statement.span, [], [self.last_writers[unit] for unit in units])
        )
        for write in semantics.writes:
            self.last_writers.update(dict.fromkeys(write.units, len(self.steps) - 1))
            self.write_spans.update(dict.fromkeys(write.units, statement.span))
        if semantics.scope is ExecutionScope.LANES:
            if not self.active.is_subset(self.allowed_active):
                raise UnprovedError("a lane that is not in the loop may be active", statement.span)
            self._execute_vector_instruction(semantics, site)
        elif semantics.scope is ExecutionScope.SELECTED_LANE:
            self._execute_lane_access(instruction)
        elif not self._execute_mask_instruction(instruction):
            self._execute_scalar_instruction(semantics, site)
        if any(write.units[0] in EXEC_UNITS for write in semantics.writes):
            self.enter_path(self.path)

    def _compute_results(self, semantics: InstructionSemantics, site: AccessSite) -> list[Term]:
        bindings = {read.variable: self._evaluate_read(read, site.guard) for read in semantics.reads}
        if semantics.scope is ExecutionScope.FIRST_LANE:
            bindings = {
                variable: self.lanes.read_first_lane(value, site.guard)
                for variable, value in bindings.items()
            }
        for access in semantics.accesses:
            bound_access = _bind_access(access, bindings)
            value = self.memory.execute_access(bound_access, site)
            if access.is_store:
                self.steps[-1].values.append(bound_access.data)
            else:
                bindings[access.data] = access.data.coerce_operand(0) if value is None else value
        write_terms = [write.value for write in semantics.writes if write.value is not None]
        if any(MODE_UNIT in read.units for read in semantics.reads):
            float_terms = self._prover.float_terms
            bindings = expand_float_instructions(
                write_terms, bindings, float_terms.restore_operand, float_terms.record_result
            )
        values = iter(t.substitute_terms(write_terms, bindings))
        results = [
            self._prover.inputs.create_variable(
                1 if write.is_mask or write.units == (SCC_UNIT,) else 32, site.is_scalar
            )
            if write.value is None
            else next(values)  # Most values of SCC are dead, so its readers merge it.
            if write.units == (SCC_UNIT,)
            else next(values)
            if self._is_merge_deferred
            else self.merge_term(next(values))
            for write in semantics.writes
        ]
        self.steps[-1].values.extend(results)
        return results

    def _execute_vector_instruction(self, semantics: InstructionSemantics, site: AccessSite) -> None:
        values = self._compute_results(semantics, site) if site.guard else [FALSE] * len(semantics.writes)
        for write, value in zip(semantics.writes, values, strict=True):
            if write.is_mask:
                for half, unit in enumerate(write.units):
                    self.registers.write_value(unit, self.path, MaskWord(site.guard, half, value))
            elif is_vgpr(write.units[0]):
                self.registers.write_value(write.units[0], site.guard, value)
                self.registers.invalidate_lane_slots(write.units[0], self.path)
            else:
                self.registers.write_value(
                    write.units[0], self.path, self.registers.create_arbitrary_value(write.units[0])
                )

    def _execute_scalar_instruction(self, semantics: InstructionSemantics, site: AccessSite) -> None:
        """Unless the operands are the same on all of `path`, compute the results only for an active lane.

        A uniform result is also what an inactive lane sees, if any lane is active. Otherwise it sees any value.
        """
        is_exact = semantics.scope is ExecutionScope.WAVE and not semantics.accesses
        is_exact = is_exact and all(
            len(self.registers.read_cases(read.units[0], self.path)) == 1
            for read in semantics.reads
            if read.units
        )
        guard = self.path if is_exact else self.get_observed_guard() if semantics.accesses else self.active
        values = self._compute_results(semantics, site._replace(guard=guard)) if guard else []
        for index, write in enumerate(semantics.writes):
            unit, known_guard = write.units[0], guard
            if values and guard is not self.path and self._prover.inputs.is_uniform(values[index]):
                known_guard |= self.path & self.test_mask(self.active)
            if known_guard is not self.path:
                self.registers.write_value(unit, self.path, self.registers.create_arbitrary_value(unit))
            if values:
                self.registers.write_value(unit, known_guard, values[index])

    def _find_mask_half(self, units: Sequence[str]) -> int | None:
        values = [value for unit in units for _, value in self.registers.read_cases(unit, self.path)]
        return next((value.half for value in values if isinstance(value, MaskWord)), None)

    def _write_flag(self, is_set: Bdd) -> None:
        self.registers.write_value(SCC_UNIT, self.path, FALSE)
        self.registers.write_value(SCC_UNIT, self.path & is_set, TRUE)

    def _execute_mask_instruction(self, instruction: DecodedInstruction) -> bool:
        """Execute a bitwise instruction or a test for zero on guards, if an operand is a lane mask."""
        mnemonic, semantics = instruction.statement.mnemonic.text, instruction.semantics
        units = [read.units[0] for read in semantics.reads if read.units]
        is_test = MASK_TEST_PATTERN.fullmatch(mnemonic)
        if (
            not (is_test or BITWISE_MNEMONIC_PATTERN.fullmatch(mnemonic))
            or self._find_mask_half(units) is None
        ):
            return False
        half_count = self.lanes.half_count
        is_whole_mask = mnemonic.endswith(str(32 * half_count))
        if is_test:
            if (
                not is_whole_mask
                or len(units) != half_count
                or any(read.constant for read in semantics.reads)
            ):
                return False
            is_nonzero = self.test_mask(self.read_mask(units, self.path))
            self._write_flag(~is_nonzero if is_test[1] == "eq" else is_nonzero)
            return True
        if (tables := build_truth_tables(semantics)) is None or (
            not is_whole_mask and mnemonic.endswith("64")
        ):
            return False
        results = dict[str, MaskWord]()
        for index, (unit, table) in enumerate(tables.items()):
            half = index % half_count if is_whole_mask else self._find_mask_half(table.units) or 0
            bits = [self.read_bit(operand, half, self.path) for operand in table.units]
            results[unit] = MaskWord(self.lanes.apply_truth_table(table, bits).restrict_to(self.path), half)
        if any(write.units == (SCC_UNIT,) for write in semantics.writes):
            tested_units = self.exec_units if "exec" in mnemonic else list(results)
            if is_whole_mask:
                self._write_flag(
                    self.test_mask(self.lanes.join_halves([results[unit].guard for unit in tested_units]))
                )
            else:
                self.registers.write_value(
                    SCC_UNIT, self.path, self.registers.create_arbitrary_value(SCC_UNIT)
                )
        for unit, value in results.items():
            self.registers.write_value(unit, self.path, value)
        return True

    def _execute_lane_access(self, instruction: DecodedInstruction) -> None:
        """A constant lane of a VGPR keeps a scalar, as a spill needs, until a vector instruction writes the VGPR."""
        statement, semantics = instruction
        assert semantics.lane_index is not None
        constants = {
            read.variable: read.variable.coerce_operand(read.constant)
            for read in semantics.reads
            if not read.units
        }
        lane = t.get_unsigned_value(t.substitute_terms([semantics.lane_index], constants)[0])
        (write,) = semantics.writes
        if lane is None:
            raise Unsupported("an access to a lane at a variable index is not modelled", statement.span)
        (source,) = [read for read in semantics.reads if read.variable is write.value]
        unit, registers = write.units[0], self.registers
        cases: Sequence[tuple[Bdd, RegisterValue]] = [
            (self.path, source.variable.coerce_operand(source.constant))
        ]
        if source.units:
            source_unit = source.units[0] if is_vgpr(unit) else registers.get_lane_slot(source.units[0], lane)
            cases = registers.read_cases(source_unit, self.path)
        for guard, value in cases:
            registers.write_value(
                registers.get_lane_slot(unit, lane) if is_vgpr(unit) else unit, guard, value
            )
            if is_vgpr(unit) and self.allowed_active is not self._guards.true:
                raise Unsupported("a write to a lane in a loop is not modelled", statement.span)
            if is_vgpr(unit):
                is_selected = self._guards.convert_term(t.eq(self.lanes.lane_id, lane))
                registers.write_value(unit, guard & is_selected, self.lanes.get_word(value))

"""What must hold where the assembly leaves the function."""

from collections.abc import Iterator

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.asm.control_flow import AsmBlock
from verifier.amdgpu.asm.instruction_semantics import is_vgpr
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.emulator.call import check_exit
from verifier.amdgpu.validator.machine_executor import MachineExecutor
from verifier.amdgpu.validator.machine_memory import MachineMemory
from verifier.amdgpu.validator.prover import Goal, GuardedProver, UnprovedError
from verifier.amdgpu.validator.source import SourceExecution
from verifier.smt.smtlib import get_concrete_width
from verifier.support.diagnostics import Span
from verifier.terms import derived as d


def _check_terminator(
    machine: MachineExecutor, block: AsmBlock, span: Span, abi: FunctionABI, prover: GuardedProver
) -> None:
    """A fault is certain only if every execution has it."""
    path, registers, entry = machine.path, machine.registers, prover.guards.entry
    written = {
        unit: write_span for unit, write_span in machine.write_spans.items() if unit not in machine.exec_units
    }
    try:
        check_exit(block.exit, span, abi, written, lambda unit: registers.is_restored(unit, path))
    except MachineFault as fault:
        if path is prover.guards.true and len(prover.guards.atoms) == 1:
            raise
        raise UnprovedError(f"it may be that {fault.message}", fault.span or span) from None
    is_continued = abi.convention.is_callable or abi.has_return
    if is_continued and not prover.prove_infeasible(machine.active ^ path & entry):
        raise UnprovedError("EXEC may not be restored at the return", span)
    for unit in written if abi.convention.is_callable else ():
        if is_vgpr(unit) and not registers.is_restored(unit, path & ~entry):
            raise UnprovedError(
                f"{unit} may be changed in a lane that is inactive in the caller", written[unit]
            )


def iterate_exit_goals(
    source: SourceExecution,
    machine: MachineExecutor,
    memory: MachineMemory,
    prover: GuardedProver,
    span: Span,
) -> Iterator[Goal]:
    """Raises `UnprovedError` or `MachineFault` for what needs no solver."""
    for block, path in machine.exits:
        exit_span = block.instructions[-1].statement.span if block.instructions else span
        machine.enter_path(path)
        # A wave has a lane that was active at the entry. If the IR is undefined for it, anything is allowed.
        if not block.exit and prover.prove_infeasible(path & prover.guards.entry):
            continue
        _check_terminator(machine, block, exit_span, source.abi, prover)
        guard = path & prover.guards.entry
        if not prover.prove_infeasible(guard & ~source.return_guard):
            raise UnprovedError("the IR may not return here", exit_span)
        memory.order.require_steps((1 << len(source.memory.log.steps)) - 1, guard, exit_span)
        for unit, low_bit, value in source.result_pieces if guard else ():
            actual = prover.merge_term(machine.read_word(unit, guard))
            if not is_vgpr(unit):  # A shader returns its first lane's value.
                actual, bits, poison = map(
                    machine.lanes.assume_first_lane, (actual, value.bits, value.poison)
                )
                value = value._replace(bits=bits, poison=poison)
            actual = d.extract(actual, low_bit, get_concrete_width(value.bits))
            yield Goal("the result", guard, value.bits, actual, value.poison)

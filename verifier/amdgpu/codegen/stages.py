"""The stage names, and the printing and verification that run after each stage."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from verifier.amdgpu.mir.machine_function import UNASSIGNED, MachineFunction, Operand, Register
from verifier.amdgpu.subtarget import Subtarget
from verifier.ir.function import Function
from verifier.support.diagnostics import InputError, suggest_spelling
lazy from verifier.amdgpu.mir.machine_verifier import verify_allocation, verify_ssa
lazy from verifier.ir.printer import Printer

STAGES = (
    "subset",
    "combine",
    "compose",
    "legalize",
    "refine",
    "select",
    "lower",
    "schedule",
    "flags",
    "banks",
    "allocate",
)
_BANK_PREFIXES = {"SGPR": "s", "VGPR": "v", "SCC": "scc", "MASK": "m"}


@dataclass(frozen=True)
class StageObserver:
    """Calls `write` with the function after each of `printed_stages`, and verifies machine IR if `should_verify`."""

    printed_stages: Collection[str] = ()
    write: Callable[[str], None] = print
    should_verify: bool = False

    def __post_init__(self) -> None:
        for stage in self.printed_stages:
            if stage not in (*STAGES, "all"):
                hint = suggest_spelling(stage, STAGES) or f"use all or one of {', '.join(STAGES)}"
                raise InputError(f"unknown stage '{stage}'", hint=hint)

    def notify_stage(self, stage: str, function: Function | MachineFunction, cpu: Subtarget) -> None:
        if stage in self.printed_stages or "all" in self.printed_stages:
            text = (
                _format_ir_function(function)
                if isinstance(function, Function)
                else _format_machine_function(function)
            )
            self.write(f"; after {stage}\n{text}")
        if self.should_verify and isinstance(function, MachineFunction):
            verify_ssa(function)
            if stage == "allocate":
                verify_allocation(function, cpu)


def _format_ir_function(function: Function) -> str:
    printer = Printer(function)
    lines = [
        f"  {printer.print_as_rule(instruction)}"
        if instruction.op
        else printer.print_instruction(instruction)
        for instruction in function.list_instructions()
    ]
    return "\n".join([printer.print_header() + " {", *lines, "}"])


def _format_machine_function(machine_function: MachineFunction) -> str:
    """A register is printed as `%`, its bank and an index, followed by `:number` once it is allocated."""
    names: dict[Register, str] = {}

    def format_register(reg: Register) -> str:
        number = "" if reg.number == UNASSIGNED else f":{reg.number}"
        return names.setdefault(reg, f"%{_BANK_PREFIXES[reg.bank.name]}{len(names)}{number}")

    def format_operand(operand: Operand) -> str:
        parts = " ".join(
            format_register(part) if isinstance(part, Register) else hex(part) for part in operand
        )
        return parts if len(operand) == 1 else f"[{parts}]"

    lines = [
        f"{machine_function.source.name}({', '.join(map(format_register, machine_function.arguments))}):"
    ]
    for block in machine_function.blocks:
        if len(machine_function.blocks) > 1:
            lines.append(
                f"bb.{block.number}: ; successors: {[successor.number for successor in block.successors]}"
            )
        for instr in block.instructions:
            results = ", ".join(map(format_operand, instr.results))
            lines.append(
                f"  {results}{' = ' if results else ''}{instr.opcode} {', '.join(map(format_operand, instr.operands))}"
            )
    lines += [
        f"  out {location.bank.name} {location.number} = {format_operand((part,))}"
        for location, part in machine_function.outputs.items()
    ]
    return "\n".join(lines)

"""Machine functions with several blocks, built by hand."""

import pytest

from verifier.amdgpu.abi.calling_conventions import compute_function_abi
from verifier.amdgpu.codegen.asm_printer import format_function
from verifier.amdgpu.codegen.passes.condition_registers import assign_condition_registers
from verifier.amdgpu.codegen.passes.hazards import pad_function_hazards
from verifier.amdgpu.codegen.passes.operand_legalization import legalize_operands
from verifier.amdgpu.codegen.passes.pressure import minimize_pressure
from verifier.amdgpu.codegen.passes.register_allocation import allocate_registers
from verifier.amdgpu.codegen.passes.schedule import schedule_instructions
from verifier.amdgpu.codegen.passes.waits import insert_waits
from verifier.amdgpu.isa.opcode import VGPR
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.mir.liveness import compute_live_intervals, compute_live_outs
from verifier.amdgpu.mir.machine_function import MachineFunction, Register, create_instruction
from verifier.amdgpu.mir.machine_verifier import (
    MachineVerifierError,
    verify_allocation,
    verify_cfg,
    verify_ssa,
)
from verifier.amdgpu.subtarget import GFX900
from verifier.ir.function import Function
from verifier.support.diagnostics import Unsupported

SIGNATURE = compute_function_abi(Function("f"), GFX900)


def create_function(*edges):
    function = MachineFunction(Function("f"), [Register(VGPR, number=0)])
    blocks = [function.add_block() for _ in range(max(map(max, edges)) + 1)]
    for source, destination in edges:
        blocks[source].add_successor(blocks[destination])
    return function


def append_not(block, operand):
    block.instructions.append(create_instruction("v_not_b32", (operand,)))
    return block.instructions[-1].results[0][0]


def create_loop():
    """The header reads a value of the entry block, and the latch defines the result."""
    function = create_function((0, 1), (1, 2), (2, 1), (2, 3))
    invariant = append_not(function.blocks[0], function.arguments[0])
    temporary = append_not(function.blocks[1], invariant)
    result = function.outputs[PhysicalRegister(VGPR, 0)] = append_not(function.blocks[2], temporary)
    return function, invariant, temporary, result


def test_loop_invariant_is_live_until_the_back_edge():
    function, invariant, temporary, result = create_loop()
    verify_ssa(function)
    assert list(compute_live_outs(function).values()) == [
        {invariant},
        {invariant, temporary},
        {invariant, result},
        {result},
    ]
    compute_live_intervals(function, GFX900)
    assert invariant.stop > result.start >= temporary.stop


def test_scheduler_keeps_instructions_in_their_blocks():
    function, *_ = create_loop()
    expected = [list(block.instructions) for block in function.blocks]
    schedule_instructions(function)
    assert [block.instructions for block in function.blocks] == expected


def test_verifier_rejects_definition_that_does_not_dominate_its_use():
    function = create_function((0, 1), (0, 2), (1, 2))
    append_not(function.blocks[2], append_not(function.blocks[1], function.arguments[0]))
    with pytest.raises(MachineVerifierError, match="read before it is written"):
        verify_ssa(function)


def test_verifier_rejects_one_sided_edge():
    function = create_function((0, 1), (1, 2))
    function.blocks[0].successors.append(function.blocks[2])
    with pytest.raises(MachineVerifierError, match="only one end"):
        verify_cfg(function)


def test_verifier_rejects_block_before_all_its_predecessors():
    with pytest.raises(MachineVerifierError, match="block 1 follows none"):
        verify_cfg(create_function((0, 2), (2, 1), (1, 3)))


def test_printer_labels_branch_targets():
    function = create_function((0, 1))
    assembly = format_function(function.source, SIGNATURE, dict.fromkeys(function.blocks, ()), GFX900)
    assert "f:\n.LBB1_f:\n\ts_setpc_b64" in assembly


@pytest.mark.parametrize(
    "run_pass",
    [
        minimize_pressure,
        lambda function: assign_condition_registers(function, GFX900),
        lambda function: legalize_operands(function, GFX900),
        lambda function: allocate_registers(function, GFX900, SIGNATURE.allocatable_registers),
        lambda function: insert_waits(function, SIGNATURE),
        lambda function: pad_function_hazards(function, dict.fromkeys(function.blocks, ()), GFX900),
        lambda function: verify_allocation(function, GFX900),
    ],
)
def test_straight_line_pass_rejects_multiple_blocks(run_pass):
    with pytest.raises(Unsupported, match="needs one basic block without branches; @f has 4"):
        run_pass(create_loop()[0])

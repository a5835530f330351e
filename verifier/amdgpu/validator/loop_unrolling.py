"""Runs each loop of the assembly a bounded number of times. That can find a counterexample, but proves nothing."""

from verifier.amdgpu.asm.control_flow import AsmBlock
from verifier.amdgpu.validator.loop_relations import get_region_span
from verifier.amdgpu.validator.machine_executor import Edges, MachineExecutor
from verifier.amdgpu.validator.prover import GuardedProver, UnprovedError
from verifier.amdgpu.validator.regions import Region
from verifier.smt.bdd import Bdd


def execute_unrolled_loop(
    machine: MachineExecutor, prover: GuardedProver, iteration_count: int, region: Region[AsmBlock], path: Bdd
) -> Edges:
    """This lane must leave the loop within `iteration_count` iterations, and the other lanes are assumed to."""
    exits: Edges = {}
    for _ in range(iteration_count):
        edges = machine.execute_region(region, path)
        path = edges.pop(region.header, prover.guards.false)
        for target, guard in edges.items():
            exits[target] = exits.get(target, guard) | guard
        if not path:
            return exits
    machine.enter_path(path)
    if not prover.prove_infeasible(machine.active):
        raise UnprovedError("the loop may run more iterations than in the IR", get_region_span(region))
    prover.defined &= ~path
    return exits

"""Runs the validator's differential search and static checks alone, with no proof."""

import math
import time

from verifier.amdgpu.asm.control_flow import build_control_flow_graph
from verifier.amdgpu.asm.hazards import check_hazards
from verifier.amdgpu.asm.launch import compute_launch_abi
from verifier.amdgpu.asm.wait_counters import MachineFault, check_wait_counters
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS, get_subtarget
from verifier.amdgpu.validator.comparison import ValidationSubject
from verifier.amdgpu.validator.differential_search import iterate_sampled_replays
from verifier.amdgpu.validator.entry_state import EntryState
from verifier.amdgpu.validator.loading import is_xnack_possible
from verifier.amdgpu.validator.module import get_symbol_name
from verifier.amdgpu.validator.symbolic_inputs import SymbolicInputs
from verifier.driver.assembly_check import load_compiled_module
from verifier.support.diagnostics import InputError


def _load_subject(ir, assembly, cpu_name):
    compiled = load_compiled_module(
        (ir, "input.ll"), (assembly, "input.s"), get_subtarget(cpu_name, ASSEMBLY_CPUS), ""
    )
    function = compiled.module.materialize_function(compiled.module.functions[0])
    name, asm_functions = get_symbol_name(function), compiled.asm_module.functions
    if not (asm_function := asm_functions.get(name) or asm_functions.get(f".L{name}")):
        raise InputError(f"the code has no function '{name}'")
    abi = compute_launch_abi(function, asm_function, compiled.subtarget, compiled.triple)
    return ValidationSubject(function, asm_function, abi, abi.subtarget)


def find_static_fault(ir, assembly, cpu_name):
    """Return the message of the first missing wait or hazard, or None."""
    _, asm_function, abi, subtarget = _load_subject(ir, assembly, cpu_name)
    try:
        blocks = build_control_flow_graph(asm_function, subtarget)
        check_wait_counters(blocks, subtarget, abi.convention.is_callable, abi.has_return)
        check_hazards(blocks, subtarget, is_xnack_possible(asm_function, abi), abi.has_return)
    except MachineFault as fault:
        return fault.message
    return None


def search_mismatch(ir, assembly, cpu_name, stall_limit, timeout=math.inf, search_seed=0):
    """Return the number of replays on defined inputs, and the summary of the first mismatch or None."""
    subject, inputs, replay_count = _load_subject(ir, assembly, cpu_name), SymbolicInputs(), 0
    entry_state = EntryState(inputs, subject.function, subject.abi, subject.subtarget)
    for _, replay in iterate_sampled_replays(
        subject, entry_state, inputs, time.process_time() + timeout, stall_limit, search_seed
    ):
        replay_count += 1
        if mismatch := replay.find_mismatch():
            return replay_count, mismatch.summary
    return replay_count, None

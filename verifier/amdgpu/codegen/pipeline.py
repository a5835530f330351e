"""The code generation pipeline, from an LLVM IR module to assembly."""

from collections.abc import Mapping, Sequence

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.abi.subset import check_module
from verifier.amdgpu.codegen.asm_printer import format_function
from verifier.amdgpu.codegen.lowering.accesses import select_accesses
from verifier.amdgpu.codegen.lowering.arguments import lower_formal_arguments, promote_arguments_and_return
from verifier.amdgpu.codegen.lowering.lower import lower_to_machine_ir
from verifier.amdgpu.codegen.lowering.pointers import lower_runtime_pointers
from verifier.amdgpu.codegen.metadata import CompiledFunction, attach_metadata, format_module
from verifier.amdgpu.codegen.passes.condition_registers import assign_condition_registers
from verifier.amdgpu.codegen.passes.form_vopd import form_vopd_pairs, hoist_copies
from verifier.amdgpu.codegen.passes.hazards import BlockSteps, pad_function_hazards
from verifier.amdgpu.codegen.passes.operand_legalization import legalize_operands
from verifier.amdgpu.codegen.passes.register_allocation import OutOfRegistersError, allocate_registers
from verifier.amdgpu.codegen.passes.schedule import cluster_scc_readers, schedule_instructions
from verifier.amdgpu.codegen.passes.waits import insert_waits
from verifier.amdgpu.codegen.register_budget import compute_register_budget, select_allocatable_registers
from verifier.amdgpu.codegen.stages import StageObserver
from verifier.amdgpu.codegen.subset import compute_compiled_abi, lower_to_integer_subset
from verifier.amdgpu.codegen.target_info import AmdgpuTarget
from verifier.amdgpu.isa.opcode import RegisterBank
from verifier.amdgpu.mir.machine_function import MachineFunction
from verifier.amdgpu.opcode_registry import COMBINE, COMPOSE, LEGALIZE, REFINE, SELECT
from verifier.ir.function import Function
from verifier.ir.module import Module
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.rewriter import Rewriter, SessionTracer
from verifier.support.process_pool import parallel_map
from verifier.transforms.overflow_intrinsics import raise_overflow_intrinsics
lazy from verifier.amdgpu.codegen.passes.pressure import minimize_pressure

DEFAULT_TRIPLE = "amdgcn-amd-amdpal"
_COMPILE_COST_FACTOR = 4  # Compiling takes about this many times as long as combining the same text.


def resolve_triple(module: Module, requested_triple: str = "") -> str:
    """Return `requested_triple`, the module's triple or the default. Raise `InputError` if it is unsupported."""
    triple = requested_triple or module.triple or DEFAULT_TRIPLE
    check_module(module, triple)
    return triple


class Compiler:
    def __init__(
        self,
        library: RuleLibrary,
        target: AmdgpuTarget,
        observer: StageObserver | None = None,
        tracer: SessionTracer | None = None,
    ) -> None:
        self.observer = observer or StageObserver()
        self.target = target
        self.cpu = target.cpu
        self.combiner = Rewriter(library, COMBINE, target, tracer=tracer)
        self.composer = Rewriter(library, COMPOSE, target, is_users_first=True, tracer=tracer)
        self.legalizer = Rewriter(library, LEGALIZE, target, tracer=tracer)
        self.refiner = Rewriter(library, REFINE, target, tracer=tracer)
        self.selector = Rewriter(
            library, SELECT, target, is_users_first=True, is_cost_ordered=True, tracer=tracer
        )

    def compile_module(self, module: Module, triple: str = "", jobs: int | None = 1) -> str:
        """Return the assembly for `module`, whose functions are modified in place. May raise `Unsupported`."""
        triple = resolve_triple(module, triple)
        functions = module.functions
        estimated_costs = [len(function.body_text) * _COMPILE_COST_FACTOR for function in functions]
        compiled_functions = parallel_map(
            lambda index: self._compile_function(module.materialize_function(functions[index]), triple),
            estimated_costs,
            jobs,
        )
        return format_module(module, compiled_functions, triple, self.cpu)

    def _compile_function(self, function: Function, triple: str) -> CompiledFunction:
        signature = compute_compiled_abi(function, self.cpu, triple)
        cpu = signature.subtarget
        machine_function, steps = self.run_stages(function, signature)
        return attach_metadata(
            format_function(function, signature, steps, cpu), machine_function, signature, cpu
        )

    def run_stages(self, function: Function, signature: FunctionABI) -> tuple[MachineFunction, BlockSteps]:
        """Run all stages on `function`. The rewriters compute divergence on demand, so it is never stale."""
        cpu, notify_stage = signature.subtarget, self.observer.notify_stage
        raise_overflow_intrinsics(function)
        lower_to_integer_subset(function)
        lower_formal_arguments(function, signature)
        lower_runtime_pointers(function, signature)
        select_accesses(function, signature, self.target)
        notify_stage("subset", function, cpu)
        self.combiner.rewrite_function(function)
        notify_stage("combine", function, cpu)
        promote_arguments_and_return(function)
        self.composer.rewrite_function(function)
        notify_stage("compose", function, cpu)
        self.legalizer.rewrite_function(function)
        notify_stage("legalize", function, cpu)
        self.refiner.rewrite_function(function)
        notify_stage("refine", function, cpu)
        self.selector.rewrite_function(function)
        notify_stage("select", function, cpu)
        allocatable = select_allocatable_registers(
            signature, compute_register_budget(function, signature, cpu)
        )
        try:
            machine_function = self._generate_code(function, signature, allocatable, minimizes_pressure=False)
        except OutOfRegistersError:
            machine_function = self._generate_code(function, signature, allocatable, minimizes_pressure=True)
        paired = {
            block: form_vopd_pairs(steps, cpu)
            for block, steps in insert_waits(machine_function, signature).items()
        }
        return machine_function, pad_function_hazards(machine_function, paired, cpu)

    def _generate_code(
        self,
        function: Function,
        signature: FunctionABI,
        allocatable: Mapping[RegisterBank, Sequence[int]],
        minimizes_pressure: bool,
    ) -> MachineFunction:
        """Run the stages from `lower` to `allocate`, which do not modify `function`."""
        cpu, notify_stage = signature.subtarget, self.observer.notify_stage
        machine_function = lower_to_machine_ir(function, signature)
        notify_stage("lower", machine_function, cpu)
        if minimizes_pressure:
            minimize_pressure(machine_function)
            cluster_scc_readers(machine_function)
        else:
            schedule_instructions(machine_function)
        notify_stage("schedule", machine_function, cpu)
        assign_condition_registers(machine_function, cpu)
        notify_stage("flags", machine_function, cpu)
        legalize_operands(machine_function, cpu, minimizes_pressure)
        if not minimizes_pressure:
            hoist_copies(machine_function, cpu)
        notify_stage("banks", machine_function, cpu)
        allocate_registers(machine_function, cpu, allocatable)
        notify_stage("allocate", machine_function, cpu)
        return machine_function

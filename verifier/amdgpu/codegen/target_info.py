"""The target hooks that the rewriter and the analyses query for an AMDGPU CPU."""

from functools import cache

from verifier.amdgpu.abi.types import POINTER_TYPES
from verifier.amdgpu.codegen.lowering.arguments import IdRegister
from verifier.amdgpu.codegen.lowering.lower import FREE_OPS, SelectedMemoryInst
from verifier.amdgpu.isa.memory_opcodes import AddressingMode
from verifier.amdgpu.isa.opcode import VECTOR_COST, VGPR
from verifier.amdgpu.isa.opcodes import OPCODES, get_supported_forms
from verifier.amdgpu.subtarget import Subtarget, get_subtarget
from verifier.ir.instructions import AtomicInst, CallInst, Instruction, LoadInst, UnknownInst
from verifier.ir.values import Argument, Value
from verifier.ops.op import Op
from verifier.rewrite.target_info import TargetInfo

_UNIFORM_CALLS = ("llvm.amdgcn.workgroup.id.", "llvm.amdgcn.readfirstlane")
_PURE_OPCODES = ("getelementptr", "ptrtoint", "inttoptr", "bitcast", "extractvalue", "insertvalue")


class AmdgpuTarget(TargetInfo):
    triple = "amdgcn-amd-amdpal"

    def __init__(self, cpu: Subtarget) -> None:
        self.cpu = cpu
        self.name = cpu.name
        self._feature_names = {feature.value for feature in cpu.features} | {
            opcode.name for opcode in get_supported_forms(cpu)
        }

    def has_feature(self, feature: str) -> bool:
        return feature in self._feature_names

    def is_legal(self, op: str, width: int) -> bool:
        """Carry operations are legal from 32 bits up, since no instruction carries out of a narrower integer."""
        return width >= 32 if op in ("addcarry", "subcarry") else width <= 32

    def get_cost(self, op: Op) -> float:
        """Return the cost of `op`. An unselected operation is estimated at one vector instruction."""
        if op.is_machine_opcode:
            return OPCODES[op.name].cost
        return 0 if op.name in FREE_OPS else VECTOR_COST

    def is_scalar(self, op: Op) -> bool:
        return op.is_machine_opcode and OPCODES[op.name].requires_uniform_operands

    def is_divergent(self, value: Value) -> bool | None:
        if isinstance(value.instruction, SelectedMemoryInst):  # Keep the result of a vector load in VGPRs.
            return value.instruction.access.mode is not AddressingMode.SCALAR
        if isinstance(value, IdRegister):
            return value.location.bank is VGPR
        if isinstance(value, Argument):
            convention = value.function.convention
            return convention != "amdgpu_kernel" and "inreg" not in value.attributes
        if not isinstance(value, Instruction) or value.op:
            return None if value.instruction else False
        if isinstance(value, UnknownInst | AtomicInst):
            return True
        if isinstance(value, LoadInst):  # In global memory, equal addresses hold equal values for all lanes.
            return None if value.pointer.type in POINTER_TYPES else True
        if isinstance(value, CallInst):
            return not value.callee_name.startswith(_UNIFORM_CALLS)
        return None if value.opcode in _PURE_OPCODES else True


@cache
def get_amdgpu_target(cpu_name: str) -> AmdgpuTarget:
    return AmdgpuTarget(get_subtarget(cpu_name))

"""The AMDGPU opcodes, stages, CPUs and features that rule files may name."""

from verifier.amdgpu.isa.dag_nodes import DAG_OPS
from verifier.amdgpu.isa.opcodes import OPCODES
from verifier.amdgpu.subtarget import CPUS, RULE_FEATURES
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ops.integer import OPS
lazy from verifier.amdgpu.real_names import is_real_cpu, is_real_mnemonic

COMBINE, COMPOSE, LEGALIZE, REFINE, SELECT = "combine", "compose", "legalize", "refine", "select"

_MACHINE_OPS = {name: opcode.op for name, opcode in OPCODES.items() if opcode.op}


def _is_real_name(kind: str, word: str) -> bool:
    if kind == "cpu":
        return is_real_cpu(word)
    return kind in ("opcode", "feature") and is_real_mnemonic(word, OPCODES)


OPCODE_REGISTRY = OpcodeRegistry(
    {**OPS, **DAG_OPS, **_MACHINE_OPS},
    {
        "stage": (COMBINE, COMPOSE, LEGALIZE, REFINE, SELECT),
        "cpu": tuple(CPUS),
        "has": (*[feature.value for feature in RULE_FEATURES], *_MACHINE_OPS),
    },
    _is_real_name,
)

"""The target registry. A back end is imported on first use."""

lazy from verifier.amdgpu.codegen.target_info import get_amdgpu_target
lazy from verifier.amdgpu.opcode_registry import OPCODE_REGISTRY
lazy from verifier.amdgpu.subtarget import CPUS
lazy from verifier.dsl.lexer import RuleText
lazy from verifier.dsl.opcode_registry import OpcodeRegistry
lazy from verifier.dsl.parser import parse_rule
lazy from verifier.rewrite.matcher.precondition import PreconditionEmitter
lazy from verifier.rewrite.target_info import TargetInfo


def get_opcode_registry() -> OpcodeRegistry:
    """Return the registry of the opcodes and predicate arguments that a rule file may use."""
    return OPCODE_REGISTRY


def select_combine_target(cpu: str | None, triple: str) -> TargetInfo:
    """Return the target that answers precondition queries when a module for `cpu` and `triple` is combined."""
    if not cpu and not triple.startswith("amdgcn"):
        return TargetInfo()
    return get_amdgpu_target(cpu or "gfx900")


def list_targets() -> list[TargetInfo]:
    """Return the generic target, followed by the target of each CPU."""
    return [TargetInfo(), *map(get_amdgpu_target, CPUS)]


def find_applicable_cpus(text: RuleText) -> tuple[str, ...] | None:
    """Return the CPUs that have the opcodes of the valid rule `text` and may satisfy its precondition.

    Return None if the rule has no machine opcode and no `cpu` or `has` predicate.
    """
    ops = get_opcode_registry().ops
    token_texts = {token.text for line in text.preconditions + text.body for token in line}
    if token_texts.isdisjoint(("cpu", "has")) and not any(
        ops[word].is_machine_opcode for word in token_texts & ops.keys()
    ):
        return None

    rule = parse_rule(text, get_opcode_registry())
    required_opcodes = [
        instruction.op.name for instruction in rule.source + rule.target if instruction.op.is_machine_opcode
    ]
    return tuple(
        target.name
        for target in list_targets()[1:]
        if all(map(target.has_feature, required_opcodes))
        and any(PreconditionEmitter(rule, stage, target).may_hold for stage in rule.stages)
    )

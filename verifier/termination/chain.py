"""Symbolic composition of rules: a chain of rewrites on the most general function that they all match.

A node is an operand of a rule at one step of the chain. Matching is unification, so it may refine an input of
the function to an instruction or a constant. Equalities between constants are only recorded, for the solver.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.dsl.rule import Input, InstructionResult, Literal, Operand, Rule, Undefined
from verifier.rewrite.matcher.ir_mapping import get_ir_flags
from verifier.smt.simplify.normalize import flatten_conjuncts
from verifier.verification.proved_rule import ProvedRule


@dataclass(frozen=True, eq=False)
class RewriteStep:
    """The rewrite by `proved_rule` of one result of its root, `source_result`, to `replacement`."""

    proved_rule: ProvedRule
    source_result: InstructionResult
    replacement: Operand

    @property
    def rule(self) -> Rule:
        return self.proved_rule.rule

    @cached_property
    def precondition_encoding(self) -> PreconditionEncoding:
        return PreconditionEncoding(self.rule)

    @cached_property
    def target_instructions(self) -> frozenset[object]:
        return frozenset(self.rule.target)

    @cached_property
    def operand_opcodes(self) -> list[frozenset[str]]:
        """For each distinct instruction among the root's operands, its opcode and the commuted opcode."""
        ops = [
            operand.instruction.op
            for operand in dict.fromkeys(self.source_result.instruction.operands)
            if isinstance(operand, InstructionResult)
        ]
        return [frozenset({op.name, op.commuted_name or op.name}) for op in ops]

    @cached_property
    def required_predicates(self) -> list[tuple[str, bool, Operand]]:
        """The name, value and argument of each `divergent` and `isConstant` that the precondition forces."""
        conjuncts = flatten_conjuncts([self.precondition_encoding.firing_condition])
        return [
            (query.function.name, query.result_variable in conjuncts, query.operands[0])
            for query in self.precondition_encoding.queries
            if query.function.name in ("divergent", "isConstant")
            and (query.result_variable in conjuncts or ~query.result_variable in conjuncts)
        ]


def create_rewrite_steps(proved_rule: ProvedRule) -> list[RewriteStep]:
    """One step for each result of the root instruction that `proved_rule` replaces. It must have no template."""
    root = proved_rule.rule.root
    return [
        RewriteStep(proved_rule, replacement.source_value, replacement.target_value)
        for replacement in proved_rule.rule.replacements
        if isinstance(root, InstructionResult)
        and isinstance(replacement.source_value, InstructionResult)
        and replacement.source_value.instruction is root.instruction
    ]


class ChainNode(NamedTuple):
    """An operand of the rule at `step_index` in a chain."""

    step_index: int
    operand: Operand


def get_operand_nodes(node: ChainNode) -> list[ChainNode]:
    assert isinstance(node.operand, InstructionResult)
    return [ChainNode(node.step_index, operand) for operand in node.operand.instruction.operands]


@dataclass(frozen=True)
class RewriteChain:
    """`bindings` maps a node to the one it was unified with, and `replacements` a rewritten node to its new value.

    `constant_inputs` must be constants, and the two nodes of each pair in `equal_constants` must be equal.
    """

    steps: tuple[RewriteStep, ...]
    bindings: dict[ChainNode, ChainNode] = field(default_factory=dict)
    replacements: dict[ChainNode, ChainNode] = field(default_factory=dict)
    constant_inputs: frozenset[ChainNode] = frozenset()
    equal_constants: tuple[tuple[ChainNode, ChainNode], ...] = ()

    @staticmethod
    def create_initial_chain(step: RewriteStep) -> RewriteChain:
        return RewriteChain(
            (step,), replacements={ChainNode(0, step.source_result): ChainNode(0, step.replacement)}
        )

    @property
    def root(self) -> ChainNode:
        return ChainNode(0, self.steps[0].source_result)

    def resolve_binding(self, node: ChainNode) -> ChainNode:
        """The value of `node` when it was matched: follows `bindings` only."""
        while node in self.bindings:
            node = self.bindings[node]
        return node

    def _resolve_current(self, node: ChainNode) -> ChainNode:
        """The value of `node` after the last step: follows `bindings` and `replacements`."""
        while (next_node := self.bindings.get(node) or self.replacements.get(node)) is not None:
            node = next_node
        return node

    def _collect_dependencies(self, node: ChainNode) -> list[ChainNode]:
        """The current value of `node` and its transitive operands."""
        nodes = [self._resolve_current(node)]
        visited = set(nodes)
        for step_index, value in nodes:
            for operand in value.instruction.operands if isinstance(value, InstructionResult) else ():
                if (dependency := self._resolve_current(ChainNode(step_index, operand))) not in visited:
                    visited.add(dependency)
                    nodes.append(dependency)
        return nodes

    def collect_variable_inputs(self, node: ChainNode) -> list[ChainNode]:
        """The non-constant inputs on which `node` depends."""
        return [
            dependency
            for dependency in self._collect_dependencies(node)
            if isinstance(dependency.operand, Input) and dependency not in self.constant_inputs
        ]

    def find_rewrite_positions(self) -> list[ChainNode]:
        """The instructions after the last step, except those that depend only on constants and so are folded."""
        root = self._resolve_current(self.root)
        nodes, users = [root], {root: list[ChainNode]()}
        for node in nodes:
            for operand in (
                map(self._resolve_current, get_operand_nodes(node))
                if isinstance(node.operand, InstructionResult)
                else ()
            ):
                if operand not in users:
                    users[operand] = []
                    nodes.append(operand)
                users[operand].append(node)
        # Remove every node that depends on a variable input from `users`, which leaves the constant ones.
        worklist = [
            node for node in nodes if isinstance(node.operand, Input) and node not in self.constant_inputs
        ]
        while worklist:
            worklist.extend(users.pop(worklist.pop(), ()))
        return [node for node in nodes if isinstance(node.operand, InstructionResult) and node not in users]

    def may_match(self, step: RewriteStep, position: ChainNode) -> bool:
        """A prefilter for `apply_step`, on the width and the operands of `position`.

        Each instruction among the operands of the pattern needs the same opcode or a variable input.
        """
        expected_width, actual_width = step.source_result.width, position.operand.width
        if (
            isinstance(expected_width, int)
            and isinstance(actual_width, int)
            and expected_width != actual_width
        ):
            return False
        if step.operand_opcodes:
            nodes = [self._resolve_current(operand) for operand in get_operand_nodes(position)]
            input_count = sum(
                isinstance(node.operand, Input) and node not in self.constant_inputs for node in nodes
            )
            opcodes = [
                node.operand.instruction.op.name
                for node in nodes
                if isinstance(node.operand, InstructionResult)
            ]
            return sum(expected.isdisjoint(opcodes) for expected in step.operand_opcodes) <= input_count
        return True

    def apply_step(
        self, step: RewriteStep, position: ChainNode, *, may_refine: bool = True
    ) -> Iterator[RewriteChain]:
        """Each way to apply `step` at `position`. Only with `may_refine` can an input become an instruction."""
        step_index = len(self.steps)
        unmatched = RewriteChain(
            (*self.steps, step), self.bindings, self.replacements, self.constant_inputs, self.equal_constants
        )
        for chain in unmatched._unify_pairs(
            [(ChainNode(step_index, step.source_result), position)], may_refine
        ):
            replacement = ChainNode(step_index, step.replacement)
            if (
                position not in chain._collect_dependencies(replacement)
                and chain._has_consistent_predicates()
            ):
                replacements = {**chain.replacements, position: replacement}
                yield RewriteChain(
                    chain.steps, chain.bindings, replacements, chain.constant_inputs, chain.equal_constants
                )

    def _has_consistent_predicates(self) -> bool:
        """False if one precondition requires a value to be divergent or variable and another excludes that."""
        predicates = [
            (name, is_true, self.collect_variable_inputs(ChainNode(step_index, argument)))
            for step_index, step in enumerate(self.steps)
            for name, is_true, argument in step.required_predicates
        ]
        uniform_inputs = {
            node
            for name, is_true, inputs in predicates
            if (name == "isConstant") == is_true
            for node in inputs
        }
        return all(
            not uniform_inputs.issuperset(inputs) if name == "divergent" else inputs
            for name, is_true, inputs in predicates
            if (name == "isConstant") != is_true
        )

    def is_cycle_candidate(self) -> bool:
        """Whether the function has its initial shape again, or has grown."""
        initial_shape, current_shape = (
            self._format_shape(self.root, resolve)
            for resolve in (self.resolve_binding, self._resolve_current)
        )
        return initial_shape == current_shape or self.has_grown()

    def has_grown(self) -> bool:
        """Whether the expression tree has more instructions than it had initially."""
        current_size = self._format_shape(self.root, self._resolve_current).count("(")
        return current_size > self._format_shape(self.root, self.resolve_binding).count("(")

    def _format_shape(self, node: ChainNode, resolve: Callable[[ChainNode], ChainNode]) -> str:
        """The tree of `node`, canonical under commutation, with `x` for an input and `c` for a constant."""
        node = resolve(node)
        if not isinstance(node.operand, InstructionResult):
            return "x" if isinstance(node.operand, Input) and node not in self.constant_inputs else "c"
        op = node.operand.instruction.op
        shapes = [self._format_shape(operand, resolve) for operand in get_operand_nodes(node)]
        if set(shapes) == {"c"}:
            return "c"
        ordered_shapes = sorted(shapes[:2]) + shapes[2:] if op.commuted_name else shapes
        return f"{min(op.name, op.commuted_name or op.name)}({' '.join(ordered_shapes)})"

    def _bind_node(self, node: ChainNode, value: ChainNode) -> RewriteChain:
        return RewriteChain(
            self.steps,
            {**self.bindings, node: value},
            self.replacements,
            self.constant_inputs,
            self.equal_constants,
        )

    def _unify_pairs(
        self, pairs: list[tuple[ChainNode, ChainNode]], may_refine: bool
    ) -> Iterator[RewriteChain]:
        """Each unifier of `pairs`, which hold a node of the last step's pattern and a node of the function."""
        if not pairs:
            yield self
            return
        remaining_pairs = pairs[:-1]
        pattern, subject = map(self._resolve_current, pairs[-1])
        a, b = pattern.operand, subject.operand
        if pattern == subject:
            yield from self._unify_pairs(remaining_pairs, may_refine)
        elif a.format is not b.format or (
            isinstance(a.width, int) and isinstance(b.width, int) and a.width != b.width
        ):
            return
        elif isinstance(a, Input) and pattern not in self.constant_inputs:
            may_bind = (
                pattern.step_index == len(self.steps) - 1
                or may_refine
                or not isinstance(b, InstructionResult)
            )
            if may_bind and pattern not in self._collect_dependencies(subject):
                yield from self._bind_node(pattern, subject)._unify_pairs(remaining_pairs, may_refine)
        elif isinstance(b, Input) and subject not in self.constant_inputs:
            may_bind = may_refine or not isinstance(a, InstructionResult)
            if may_bind and subject not in self._collect_dependencies(pattern):
                yield from self._bind_node(subject, pattern)._unify_pairs(remaining_pairs, may_refine)
        elif isinstance(a, Undefined) or isinstance(b, Undefined):
            if isinstance(a, Undefined) and isinstance(b, Undefined):
                yield from self._unify_pairs(remaining_pairs, may_refine)
        elif isinstance(a, InstructionResult) and isinstance(b, InstructionResult):
            yield from self._unify_instructions(pattern, subject, remaining_pairs, may_refine)
        elif not (isinstance(a, InstructionResult) and pattern.step_index == len(self.steps) - 1):
            yield from self._unify_constants(pattern, subject, remaining_pairs, may_refine)

    def _unify_instructions(
        self,
        pattern: ChainNode,
        subject: ChainNode,
        remaining_pairs: list[tuple[ChainNode, ChainNode]],
        may_refine: bool,
    ) -> Iterator[RewriteChain]:
        a, b = pattern.operand, subject.operand
        assert isinstance(a, InstructionResult) and isinstance(b, InstructionResult)
        pattern_op, subject_op = a.instruction.op, b.instruction.op
        if a.index != b.index or subject_op.name not in (pattern_op.name, pattern_op.commuted_name):
            return
        # An instruction of the initial function can be given a missing flag; one that a rule created cannot.
        missing_flags = get_ir_flags(a.instruction) & ~get_ir_flags(b.instruction)
        if missing_flags and b.instruction in self.steps[subject.step_index].target_instructions:
            return
        if pattern in self._collect_dependencies(subject):
            return
        chain = self._bind_node(pattern, subject)
        pattern_operands, subject_operands = get_operand_nodes(pattern), get_operand_nodes(subject)
        operand_orders = [subject_operands] if pattern_op.name == subject_op.name else []
        if pattern_op.commuted_name == subject_op.name:
            operand_orders.append([*subject_operands[1::-1], *subject_operands[2:]])
        for order in operand_orders:
            pairs = [*remaining_pairs, *zip(pattern_operands, order, strict=True)]
            yield from chain._unify_pairs(pairs, may_refine)

    def _unify_constants(
        self,
        pattern: ChainNode,
        subject: ChainNode,
        remaining_pairs: list[tuple[ChainNode, ChainNode]],
        may_refine: bool,
    ) -> Iterator[RewriteChain]:
        """An instruction that a rule created is folded to a constant if all its inputs are constants."""
        a, b = pattern.operand, subject.operand
        if (
            isinstance(a, Literal)
            and isinstance(b, Literal)
            and a.value != b.value
            and {a.value, b.value} != {1, -1}  # These are equal at i1.
        ):
            return
        nodes = self._collect_dependencies(pattern) + self._collect_dependencies(subject)
        for step_index, value in nodes:
            if isinstance(value, Undefined) or (
                isinstance(value, InstructionResult)
                and value.instruction not in self.steps[step_index].target_instructions
            ):
                return
        inputs = {node for node in nodes if isinstance(node.operand, Input)}
        chain = RewriteChain(
            self.steps,
            self.bindings,
            self.replacements,
            self.constant_inputs | inputs,
            (*self.equal_constants, (pattern, subject)),
        )
        yield from chain._unify_pairs(remaining_pairs, may_refine)

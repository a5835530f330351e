"""Encodes the preconditions of a chain as one formula over the constants, known bits and divergence of its inputs."""

from functools import lru_cache

from verifier.dsl.precondition_encoding import AnalysisQuery, get_value_variable
from verifier.dsl.rule import Input, InstructionResult, SymbolicConstant, Undefined
from verifier.ops.functions import FunctionKind
from verifier.ops.op import InstructionContext, StateValue
from verifier.rewrite.matcher.precondition import find_required_classes
from verifier.rewrite.target_info import TargetInfo
from verifier.termination.chain import ChainNode, RewriteChain, get_operand_nodes
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term
from verifier.terms.widths import WidthVar, resolve_width

#: Values for the unknown bits of the inputs. An analysis predicate is taken to hold if it holds on all of them.
_SAMPLE_PATTERNS = (0, -1, 0x5555_5555_5555_5555, ~0x5555_5555_5555_5555)

type StepTypings = list[dict[WidthVar, int]]


@lru_cache(maxsize=1 << 14)
def _instantiate_for_step(step_index: int, term: Term, typing: tuple[tuple[WidthVar, int], ...]) -> Term:
    (term,) = t.instantiate_widths([term], dict(typing))
    renaming = {
        leaf: t.var(f"value {step_index} {leaf.name}", leaf.width) for leaf in t.collect_variables([term])
    }
    return t.substitute_terms([term], renaming)[0]


class ChainEncoding:
    """A chain at one typing, on one target.

    An input `x` that an analysis reads is modelled as `ashr(ones | (x & free), copies)`, where the variables
    `ones`, `free` and `copies` determine its known ones, its unknown bits and its sign bits.
    """

    def __init__(self, chain: RewriteChain, typings: StepTypings, stage: str, target: TargetInfo) -> None:
        self.chain, self.typings, self.stage, self.target = chain, typings, stage, target
        self.analyzed_inputs: dict[ChainNode, int] = {}  # each with its index, in order of first use
        self.one_use_variables: dict[ChainNode, Term] = {}  # the value of `hasOneUse` for each node
        #: For each floating-point input, the result of each query that it affects, and the classes that make it true.
        self.class_queries: dict[ChainNode, dict[Term, int]] = {}
        self._values: dict[tuple[ChainNode, int], Term] = {}

    def get_width(self, node: ChainNode) -> int:
        return resolve_width(node.operand.width, self.typings[node.step_index])

    def get_variable(self, node: ChainNode, property_name: str, width: int = 0) -> Term:
        """The solver variable for a property of `node`. `width` defaults to that of `node`."""
        assert isinstance(node.operand, Input | SymbolicConstant | InstructionResult)
        return t.var(f"{property_name} {node.step_index} {node.operand.name}", width or self.get_width(node))

    def _instantiate_term(self, step_index: int, term: Term) -> Term:
        """A term of the rule at `step_index`, at that step's typing and with its variables renamed apart."""
        return _instantiate_for_step(step_index, term, tuple(self.typings[step_index].items()))

    def encode_value(self, node: ChainNode, sample_index: int = 0) -> Term:
        """The value of `node` when the unknown bits of the inputs take the patterns of `sample_index`."""
        node = self.chain.resolve_binding(node)
        if (node, sample_index) not in self._values:
            self._values[node, sample_index] = self._compute_value(node, sample_index)
        return self._values[node, sample_index]

    def _compute_value(self, node: ChainNode, sample_index: int) -> Term:
        match operand := node.operand:
            case Input() if node not in self.chain.constant_inputs:
                input_index = self.analyzed_inputs.setdefault(node, len(self.analyzed_inputs))
                # In the two alternating samples, consecutive inputs take complementary patterns.
                pattern = _SAMPLE_PATTERNS[sample_index ^ (input_index & sample_index >> 1)]
                return t.ashr(
                    self.get_variable(node, "ones") | self.get_variable(node, "free") & pattern,
                    self.get_variable(node, "copies"),
                )
            case Input():
                return self._instantiate_term(node.step_index, get_value_variable(operand))
            case InstructionResult():
                instruction = operand.instruction
                widths = tuple(
                    self.get_width(ChainNode(node.step_index, result)) for result in instruction.results
                )
                arguments = [
                    StateValue(self.encode_value(argument, sample_index))
                    for argument in get_operand_nodes(node)
                ]
                context = InstructionContext(0, widths, lambda width: t.const(0, width))
                return instruction.op.apply_semantics(context, arguments).values[operand.index].bits
            case Undefined():
                return t.const(0, self.get_width(node))
            case _:
                return self._instantiate_term(
                    node.step_index,
                    self.chain.steps[node.step_index].precondition_encoding.encode_constant(operand),
                )

    def build_formula(self) -> Term:
        """The condition under which every step of the chain matches and has a true precondition."""
        constraints = [
            t.eq(self.encode_value(a), self.encode_value(b)) for a, b in self.chain.equal_constants
        ]
        for step_index, step in enumerate(self.chain.steps):
            context_results = {}
            for query in step.precondition_encoding.queries:
                result = self._instantiate_term(step_index, query.result_variable)
                if query.function.kind is FunctionKind.CONTEXT_QUERY:
                    context_results[result] = self._encode_context_query(step_index, query)
                elif classes := find_required_classes(query):
                    constraints.append(self._encode_class_query(step_index, query, classes))
                elif any(operand.format for operand in query.operands):  # No analysis decides it.
                    context_results[result] = result.coerce_operand(0)
                else:
                    condition = d.build_conjunction(
                        self._encode_analysis_query(step_index, query, sample_index)
                        for sample_index in range(len(_SAMPLE_PATTERNS))
                    )
                    is_predicate = query.function.kind is FunctionKind.PREDICATE
                    constraints.append(t.eq(result, condition) if is_predicate else condition)
            constraints += t.substitute_terms(
                [self._instantiate_term(step_index, step.precondition_encoding.firing_condition)],
                context_results,
            )
        return d.build_conjunction(constraints)

    def _encode_analysis_query(self, step_index: int, query: AnalysisQuery, sample_index: int) -> Term:
        arguments = {
            self._instantiate_term(step_index, get_value_variable(operand)): self.encode_value(
                ChainNode(step_index, operand), sample_index
            )
            for operand in query.operands
        }
        return t.substitute_terms([self._instantiate_term(step_index, query.condition)], arguments)[0]

    def _encode_class_query(self, step_index: int, query: AnalysisQuery, classes: int) -> Term:
        """The result is exact for a constant. Otherwise it is free, and restricts the classes of the inputs."""
        result = self._instantiate_term(step_index, query.result_variable)
        inputs = self.chain.collect_variable_inputs(ChainNode(step_index, query.operands[0]))
        for node in inputs:
            self.class_queries.setdefault(node, {})[result] = classes
        return TRUE if inputs else t.eq(result, self._encode_analysis_query(step_index, query, 0))

    def _encode_context_query(self, step_index: int, query: AnalysisQuery) -> Term:
        """The result of a query about the target, the stage or the IR, which no run-time value determines."""
        name, keywords, target = query.function.name, query.keyword_arguments, self.target
        if not query.operands:
            if name == "has":
                return t.const(target.has_feature(keywords[0]), 1)
            return t.const((target.name if name == "cpu" else self.stage) in keywords, 1)
        node = self.chain.resolve_binding(ChainNode(step_index, query.operands[0]))
        if name == "legal":
            return t.const(target.is_legal(keywords[0], self.get_width(node)), 1)
        inputs = self.chain.collect_variable_inputs(node)
        if name == "divergent":
            return (
                d.build_disjunction(self.get_variable(leaf, "divergent", 1) for leaf in inputs)
                if target.triple
                else FALSE
            )
        if name == "isConstant":
            return d.build_conjunction(self.get_variable(leaf, "constant", 1) for leaf in inputs)
        if name == "hasOneUse" and isinstance(node.operand, Input | InstructionResult):
            return self.one_use_variables.setdefault(node, self.get_variable(node, "one use", 1))
        return self._instantiate_term(step_index, query.result_variable)

    def build_nonconstant_constraint(self) -> Term:
        """The condition that every analyzed input has an unknown bit."""
        return d.build_conjunction(
            d.ne(self.encode_value(node, 0), self.encode_value(node, 1))
            & ~d.is_oversized_shift(self.get_variable(node, "copies"))
            for node in list(self.analyzed_inputs)
        )

    def build_soft_constraints(self) -> Term:
        """Preferences for a simple function: single uses, few known bits, and constants other than -1, 0 and 1."""
        constraints = [
            self.build_nonconstant_constraint(),
            *[
                t.eq(self.get_variable(node, "ones") | self.get_variable(node, "copies"), 0)
                for node in self.analyzed_inputs
            ],
        ]
        for node in self.chain.constant_inputs | {
            ChainNode(0, symbol) for symbol in self.chain.steps[0].rule.symbolic_constants
        }:
            if any(node in pair for pair in self.chain.equal_constants):
                continue
            if format := node.operand.format:  # 2 or 3, times 1 or 4, with either sign
                free_bits = format.sign_mask | format.quiet_mask | 2 * format.min_normal
                constraints.append(t.eq(self.encode_value(node) & ~free_bits, format.one + format.min_normal))
            elif self.get_width(node) > 2:
                constraints.append(t.ult(t.const(2, self.get_width(node)), self.encode_value(node) + 1))
        return d.build_conjunction(
            sorted([*constraints, *self.one_use_variables.values()], key=lambda term: term.structural_hash)
        )

    def build_fixed_point_constraint(self) -> Term:
        """The condition that the last step, which repeats the first rule, matches the same constants."""
        last_index = len(self.chain.steps) - 1
        pairs = [
            (self.encode_value(ChainNode(0, symbol)), self.encode_value(ChainNode(last_index, symbol)))
            for symbol in self.chain.steps[0].rule.symbolic_constants
        ]
        return d.build_conjunction(t.eq(a, b) for a, b in pairs if a.width == b.width)

"""Builds the IR function that a model of a chain's encoding describes."""

from functools import cached_property

from verifier.dsl.rule import Input, InstructionResult, Undefined, UndefKind
from verifier.ir.attributes import Attribute, AttributeSet, create_attribute
from verifier.ir.builder import IRBuilder
from verifier.ir.types import get_lanewise_type
from verifier.ir.values import POISON, UNDEF, Value
from verifier.rewrite.matcher.ir_mapping import get_ir_flags, get_ir_op, get_ir_width
from verifier.smt.outcome import Model
from verifier.termination.chain import ChainNode, get_operand_nodes
from verifier.termination.chain_encoding import ChainEncoding
lazy from verifier.analysis.float_classes import ALL_CLASSES, CLASS_KEYWORDS


class WitnessBuilder:
    """Builds `function`, the function before the first step of the chain.

    With `use_shifts`, the known zeros of an input come from shifts, not from an `and` that a rule might fold.
    """

    def __init__(self, encoding: ChainEncoding, model: Model, use_shifts: bool) -> None:
        self._encoding, self._model, self._use_shifts = encoding, model, use_shifts
        self._values: dict[ChainNode, Value] = {}
        self.ir_builder = IRBuilder.create_function("loops")
        self.function = self.ir_builder.function
        chain = encoding.chain
        return_value = self._build_value(chain.root)
        for replacement in chain.steps[0].rule.replacements:
            node = ChainNode(0, replacement.source_value)
            if replacement.source_value is not chain.root.operand and not self._build_value(node).users:
                self.ir_builder.create_extra_use(self._build_value(node))
        for node, has_one_use in encoding.one_use_variables.items():
            if node in self._values and has_one_use in model.values and not model.values[has_one_use]:
                self.ir_builder.create_extra_use(self._values[node])
        self.ir_builder.create_return(return_value)

    @cached_property
    def _required_flags(self) -> dict[ChainNode, int]:
        """For each instruction, the flags of all the patterns that match it."""
        flags: dict[ChainNode, int] = {}
        for node in self._encoding.chain.bindings:
            if isinstance(node.operand, InstructionResult):
                matched_node = self._encoding.chain.resolve_binding(node)
                flags[matched_node] = flags.get(matched_node, 0) | get_ir_flags(node.operand.instruction)
        return flags

    def _get_width(self, node: ChainNode) -> int:
        width = get_ir_width(node.operand)
        return width if isinstance(width, int) else self._encoding.get_width(node)

    def _build_value(self, node: ChainNode) -> Value:
        encoding = self._encoding
        node = encoding.chain.resolve_binding(node)
        if node not in self._values:
            width = self._get_width(node)
            match operand := node.operand:
                case InstructionResult():
                    instruction = operand.instruction
                    result_nodes = [ChainNode(node.step_index, result) for result in instruction.results]
                    operation = self.ir_builder.create_operation(
                        get_ir_op(instruction),
                        get_ir_flags(instruction) | self._required_flags.get(node, 0),
                        [*map(self._get_width, result_nodes)],
                        tuple(map(self._build_value, get_operand_nodes(node))),
                    )
                    self._values.update(zip(result_nodes, operation.results, strict=True))
                case Undefined():
                    kind = UNDEF if operand.kind is UndefKind.UNDEF else POISON
                    self._values[node] = self.function.get_undefined(width, kind)
                case Input() if node not in encoding.chain.constant_inputs:
                    self._values[node] = self._build_input(node, width)
                case _:
                    self._values[node] = self._build_constant(node, width)
        return self._values[node]

    def _build_constant(self, node: ChainNode, width: int) -> Value:
        return self.function.get_constant(
            width, self._model.evaluate_terms(self._encoding.encode_value(node))[0]
        )

    def _build_class_attributes(self, node: ChainNode) -> list[Attribute]:
        """The `nofpclass` that makes the model's class queries on the input `node` true, if there are any."""
        queries = self._encoding.class_queries.get(node, {}) if node.operand.format else {}
        excluded_classes, keywords = 0, []
        for result, classes in queries.items():
            if self._model.evaluate_terms(result) == [1]:
                excluded_classes |= ALL_CLASSES & ~classes
        for keyword, classes in CLASS_KEYWORDS.items() if excluded_classes else ():
            if not classes & ~excluded_classes or (keyword == "nan" and classes & excluded_classes):
                keywords.append(keyword)
                excluded_classes &= ~classes
        return [Attribute("nofpclass", " ".join(keywords), f"nofpclass({' '.join(keywords)})")] * bool(
            keywords
        )

    def _build_input(self, node: ChainNode, width: int) -> Value:
        """A constant, or an argument followed by the instructions that give it the known bits of the model."""
        encoding, function = self._encoding, self.function
        is_divergent, is_constant, known_ones, free_bits, sign_shift = self._model.evaluate_terms(
            encoding.get_variable(node, "divergent", 1),
            encoding.get_variable(node, "constant", 1),
            encoding.get_variable(node, "ones"),
            encoding.get_variable(node, "free"),
            encoding.get_variable(node, "copies"),
        )
        all_ones = (1 << encoding.get_width(node)) - 1
        if node in encoding.analyzed_inputs and width > 0 and not free_bits & ~known_ones:
            return self._build_constant(node, width)
        if is_constant:
            return function.get_constant(width, 5 & all_ones)
        attribute_names = ["inreg"] * (bool(encoding.target.triple) and not is_divergent) + ["noundef"]
        name = f"%{('s', 'vec')[is_divergent] if encoding.target.triple else 'x'}{len(function.arguments)}"
        attributes = [*map(create_attribute, attribute_names), *self._build_class_attributes(node)]
        value: Value = self.ir_builder.add_argument(
            get_lanewise_type(width, 0), name, AttributeSet(attributes)
        )
        if width < 0:
            value.width = width
            return value
        masking_operations = []
        if node in encoding.analyzed_inputs:
            if self._use_shifts:
                leading_zeros = width - free_bits.bit_length()
                trailing_zeros = (free_bits & -free_bits).bit_length() - 1
                masking_operations = [("lshr", leading_zeros + trailing_zeros), ("shl", trailing_zeros)]
            elif free_bits != all_ones:
                masking_operations = [("and", free_bits)]
        for opcode, constant in [
            *masking_operations,
            ("or", known_ones),
            ("ashr", min(sign_shift, width - 1)),
        ]:
            value = self.ir_builder.create_with_constant(opcode, value, constant)
        return value

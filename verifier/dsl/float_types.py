"""Infers which types of a rule are floating-point, and which formats each may have."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from verifier.dsl.float_literals import encode_literal
from verifier.dsl.lexer import RuleText, Token
from verifier.dsl.rule import Call, Instruction, Literal, SymbolicConstant
from verifier.dsl.type_inference import TypeVariable
from verifier.dsl.unmodelled import is_llvm_name
from verifier.ops.float_functions import FLOAT_FUNCTIONS, accepts_floats
from verifier.support.diagnostics import InputError, Unsupported
from verifier.terms.floats import FORMATS, FloatFormat

#: The formats of an untyped rule, in the order in which they are proved.
RULE_FORMATS = tuple(FORMATS[name] for name in ("half", "bfloat", "float", "double"))


@dataclass(frozen=True)
class FloatTypes:
    """The keys are union-find representatives. `conversions` are (narrow, wide), and `bitcasts` (float, integer)."""

    formats: Mapping[TypeVariable, Sequence[FloatFormat]]
    conversions: Sequence[tuple[TypeVariable, TypeVariable]]
    bitcasts: Sequence[tuple[TypeVariable, TypeVariable]]


def _get_signature(node: Instruction | Call) -> tuple[str, list[TypeVariable]]:
    """The name of `node`, and the types of its operands and then its results."""
    name, values = (
        (node.op.name, [*node.operands, *node.results])
        if isinstance(node, Instruction)
        else (node.function.name, [*node.arguments, node])
    )
    return name, [value.type.find_representative() for value in values]


def _iterate_integer_types(node: Instruction | Call) -> Iterator[TypeVariable]:
    name, types = _get_signature(node)
    if name in ("sitofp", "uitofp"):
        yield types[0]
    elif name.startswith("fpto") or name in ("width", "fpMantissaWidth"):
        yield types[-1]
    elif isinstance(node, Call):
        yield from () if accepts_floats(node.function) else types
    elif not node.op.is_float and name not in ("select", "freeze"):
        yield from types


def infer_float_types(
    rule_text: RuleText,
    declarations: Iterable[tuple[TypeVariable, Token]],
    node_tokens: Mapping[Instruction | Call, Token],
    literal_tokens: Mapping[Literal, Token],
) -> FloatTypes:
    """`declarations` are the types that a token makes floating-point. A type name also sets the format."""
    get_span = rule_text.get_token_span
    integer_users = {type: node for node in node_tokens for type in _iterate_integer_types(node)}
    formats: dict[TypeVariable, list[FloatFormat]] = {}

    def is_integer(type: TypeVariable) -> bool:
        return bool(type.fixed_width) or type in integer_users

    for declared_type, token in declarations:
        type = declared_type.find_representative()
        if is_integer(type):
            if token.text in FLOAT_FUNCTIONS and is_llvm_name("function", token.text):
                raise Unsupported(
                    f"the function '{token.text}' is not supported on integers", get_span(token)
                )
            user = integer_users.get(type)
            found = f"an integer of '{_get_signature(user)[0]}'" if user else f"i{type.fixed_width}"
            raise InputError(f"type mismatch: expected a floating-point type, found {found}", get_span(token))
        candidates = formats.setdefault(type, list(RULE_FORMATS))
        if token.text in FORMATS:
            if FORMATS[token.text] not in candidates:
                raise InputError(
                    f"type mismatch: expected {candidates[0]}, found {token.text}", get_span(token)
                )
            formats[type] = [FORMATS[token.text]]

    conversions, pending_bitcasts, bitcasts = [], [], []
    for node, token in node_tokens.items():
        name, types = _get_signature(node)
        if name in ("fpext", "fptrunc"):
            conversions.append((types[0], types[1]) if name == "fpext" else (types[1], types[0]))
        elif name == "bitcast":
            pending_bitcasts.append((types[0], types[1], token))
        elif (
            isinstance(node, Instruction)
            and name == "is.fpclass"
            and not isinstance(node.operands[1], Literal | SymbolicConstant | Call)
        ):
            raise InputError("the mask of is.fpclass must be a constant", get_span(token))
    while pending_bitcasts:
        pending_bitcasts.sort(key=lambda cast: any(type in formats or is_integer(type) for type in cast[:2]))
        float_type, integer_type, token = pending_bitcasts.pop()
        if integer_type in formats or is_integer(float_type):
            float_type, integer_type = integer_type, float_type
        if integer_type in formats or is_integer(float_type) or float_type is integer_type:
            message = "'bitcast' is modelled in rules only between a floating-point type and an integer"
            raise Unsupported(message, get_span(token))
        formats.setdefault(float_type, list(RULE_FORMATS))
        integer_users.setdefault(integer_type, next(iter(node_tokens)))
        bitcasts.append((float_type, integer_type))

    for literal, token in literal_tokens.items():
        if candidates := formats.get(type := literal.type.find_representative(), []):
            formats[type] = [
                format for format in candidates if encode_literal(token.text, format) is not None
            ]
            if not formats[type]:
                message = f"{token.text} is not exactly representable in {' or '.join(map(str, candidates))}"
                raise InputError(message, get_span(token), "write the value as LLVM prints it")
    return FloatTypes(formats, conversions, bitcasts)

"""What the attributes of a call site, its callee and its caller say about a call that has no other semantics.

An attribute that is not modelled is a guarantee: breaking it is undefined behaviour. Ignoring a guarantee is sound in
the source, and the target may have only guarantees that the source's matching call has.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from verifier.ir.attributes import NO_ATTRIBUTES, Attribute, AttributeSet, ValueAttributes, parse_effects
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst
from verifier.ir.types import PointerType
from verifier.ir.values import NullConstant, UnknownConstant
from verifier.symexec.attributes import NEUTRAL_FUNCTION_ATTRIBUTES, VALUE_ATTRIBUTES
from verifier.symexec.environment import NotModelledError
from verifier.symexec.library_names import is_library_call
from verifier.symexec.types import list_scalar_types

#: The locations of the `memory` attribute. The empty name stands for all the others.
ARGUMENT_MEMORY, INACCESSIBLE_MEMORY, OTHER_MEMORY = "argmem", "inaccessiblemem", ""
ALL_LOCATIONS = frozenset(
    {ARGUMENT_MEMORY, INACCESSIBLE_MEMORY, "errnomem", "target_mem0", "target_mem1", OTHER_MEMORY}
)

#: On a caller, they hold of each of its calls.
_INHERITED_ATTRIBUTES = frozenset(
    {"nounwind", "willreturn", "nofree", "nosync", "mustprogress", "norecurse", "nocallback"}
)
_MODELLED_ATTRIBUTES = frozenset({"memory", "noreturn", "speculatable", "null_pointer_is_valid"})
_HINT_ATTRIBUTES = NEUTRAL_FUNCTION_ATTRIBUTES - _INHERITED_ATTRIBUTES | _MODELLED_ATTRIBUTES
#: Any other attribute of a parameter or a result, except a value attribute, says how the value is passed.
_POINTER_GUARANTEES = frozenset({
    "captures", "dead_on_return", "dead_on_unwind", "initializes", "noalias", "nofree", "readnone", "readonly",
    "returned", "writable", "writeonly",
})  # fmt: skip
_UNSUPPORTED_ATTRIBUTES = frozenset({"returns_twice", "inalloca", "preallocated", "swifterror"})
#: They capture their string only by storing its end through their second argument.
_NUMBER_PARSERS = frozenset({"strtol", "strtoll", "strtoul", "strtoull", "strtof", "strtod", "strtold"})


class CallContract(NamedTuple):
    """Calls can match only if their `signature`s are equal. `name` is empty for an indirect call.

    `reads` and `writes` are memory locations. `parameter_attributes` has the sets of the call site and the callee for
    each argument. `approximation` names what LLVM may know of the call beyond this contract, if anything.
    A call that `is_deallocation` invalidates a block, whose locations `writes` need not list.
    """

    name: str
    signature: tuple[object, ...]
    reads: frozenset[str] = ALL_LOCATIONS
    writes: frozenset[str] = ALL_LOCATIONS
    guarantees: frozenset[str] = frozenset()
    parameter_attributes: tuple[tuple[AttributeSet, ...], ...] = ()
    result_attributes: tuple[ValueAttributes, ...] = ()
    is_noreturn: bool = False
    is_speculatable: bool = False
    is_convergent: bool = False
    approximation: str = ""
    has_caller_guarantees: bool = False
    may_free: bool = True
    is_deallocation: bool = False

    @property
    def may_unwind(self) -> bool:
        return "nounwind" not in self.guarantees

    @property
    def may_not_return(self) -> bool:
        return self.may_unwind or "willreturn" not in self.guarantees

    @property
    def may_synchronize(self) -> bool:
        return "nosync" not in self.guarantees and OTHER_MEMORY in self.writes

    @property
    def is_event(self) -> bool:
        """Whether the call must be neither removed nor reordered."""
        return bool(self.writes) or self.may_not_return or self.is_convergent

    def get_parameter_attributes(self, index: int) -> tuple[AttributeSet, ...]:
        return self.parameter_attributes[index] if index < len(self.parameter_attributes) else ()

    def has_parameter_attribute(self, index: int, name: str) -> bool:
        return any(name in attributes for attributes in self.get_parameter_attributes(index))

    def get_parameter_value(self, index: int, name: str) -> object:
        values = [attributes.get_value(name) for attributes in self.get_parameter_attributes(index)]
        return next(filter(None, values), None)

    def list_added_guarantees(self, source: CallContract) -> list[str]:
        """The guarantees of this contract that the `source` contract does not imply."""
        is_narrower = not (source.reads <= self.reads and source.writes <= self.writes)
        return sorted(self.guarantees - source.guarantees) + ["memory"] * is_narrower


def _find_accessed_locations(attribute_sets: list[AttributeSet], kind: str) -> frozenset[str]:
    """The locations for which each of `attribute_sets` allows the access `kind`, which is `read` or `write`."""
    locations = ALL_LOCATIONS
    for attributes in attribute_sets:
        if "memory" in attributes:
            effects = parse_effects(attributes.get_value("memory"))
            locations = frozenset(
                {name for name in locations if {kind, "readwrite"} & effects.get(name, effects[""])}
            )
    return locations


def _iterate_attributes(attribute_sets: Iterable[AttributeSet]) -> Iterator[Attribute]:
    for attributes in attribute_sets:
        for attribute in attributes:
            if not attribute.is_string:
                if attribute.name in _UNSUPPORTED_ATTRIBUTES:
                    raise NotModelledError(f"the attribute '{attribute.name}'")
                yield attribute


def iterate_caller_guarantees(caller: Function) -> Iterator[str]:
    """The attributes of `caller` that restrict what its callees do to memory."""
    if "memory" in caller.attributes:
        yield f"memory({caller.attributes.get_value('memory')}) of the caller"
    for index, argument in enumerate(caller.arguments):
        for attribute in argument.attributes if argument.users or "noalias" in argument.attributes else ():
            if attribute.name in _POINTER_GUARANTEES and attribute.name != "returned":
                yield f"{attribute.text} of parameter {index + 1} of the caller"


def find_callee(caller: Function, call: CallInst) -> Function | None:
    return caller.module.find_function(call.callee_name) if caller.module and call.callee_name else None


def has_callee_type(call: CallInst, callee: Function) -> bool:
    argument_types = [argument.type for argument in call.arguments]
    fixed_types = list(call.variadic_type.parameter_types) if call.variadic_type else argument_types
    return (call.type, fixed_types, call.variadic_type is not None) == (
        callee.return_type,
        [argument.type for argument in callee.arguments],
        callee.is_variadic,
    )


def _is_inline_assembly(call: CallInst) -> bool:
    return isinstance(call.callee, UnknownConstant) and call.callee.name.startswith("asm ")


def _describe_approximation(caller: Function, call: CallInst, callee: Function | None) -> str:
    if _is_inline_assembly(call):
        return "inline assembly"
    if call.bundles:
        return f'the operand bundle "{call.bundles[0].tag}"'
    if not call.callee_name:
        return ""
    if callee is None:
        return f"a call to @{call.callee_name}, which is not a function"
    if callee.blocks or callee.body_text:
        return f"the body of @{callee.name}"
    if callee.name.startswith("llvm.") or is_library_call(caller, call, callee):
        return f"the semantics of @{callee.name}"
    if not has_callee_type(call, callee) or callee.convention != call.call_site.convention:
        return f"a call to @{callee.name} with another type or calling convention"
    return ""


def build_call_contract(caller: Function, call: CallInst) -> CallContract:
    call_site, callee = call.call_site, find_callee(caller, call)
    declaration = callee if callee and has_callee_type(call, callee) else None
    is_assembly = _is_inline_assembly(call)
    name = call.callee.name if is_assembly or call.callee_name else ""
    function_sets = [call_site.function_attributes, declaration.attributes if declaration else NO_ATTRIBUTES]
    result_sets = (
        call_site.return_attributes,
        declaration.return_attributes if declaration else NO_ATTRIBUTES,
    )
    declared_sets = [argument.attributes for argument in declaration.arguments] if declaration else []
    parameter_sets = tuple(
        (call_site.get_parameter_attributes(index), *declared_sets[index : index + 1])
        for index in range(len(call.arguments))
    )
    function_attributes = list(_iterate_attributes(function_sets))
    names = {attribute.name for attribute in function_attributes}
    guarantees = {
        attribute.text for attribute in function_attributes if attribute.name not in _HINT_ATTRIBUTES
    }
    guarantees.update(name for name in _INHERITED_ATTRIBUTES if name in caller.attributes)
    assembly_keywords = name.partition('"')[0].split() if is_assembly else []
    if is_assembly and "unwind" not in assembly_keywords:
        guarantees.add("nounwind")
    # A bundle or a side effect may access memory whatever the callee's attributes say.
    effect_sets = [] if call.bundles or "sideeffect" in assembly_keywords else function_sets
    reads, writes = (_find_accessed_locations(effect_sets, kind) for kind in ("read", "write"))
    if not any(
        isinstance(argument.type.scalar_type, PointerType)
        and not any("byval" in item for item in attribute_sets)
        for argument, attribute_sets in zip(call.arguments, parameter_sets, strict=True)
    ):
        reads, writes = reads - {ARGUMENT_MEMORY}, writes - {ARGUMENT_MEMORY}
    if not writes:
        guarantees.add("nofree")
    if "willreturn" in guarantees:
        guarantees.add("mustprogress")
    passing_attributes = set()
    for index, attribute_sets in enumerate((result_sets, *parameter_sets)):
        is_byval = any("byval" in attributes for attributes in attribute_sets)
        for attribute in _iterate_attributes(attribute_sets):
            if attribute.name in _POINTER_GUARANTEES:
                subject = f"{'byval ' * is_byval}argument {index}" if index else "the result"
                guarantees.add(f"{attribute.text} on {subject}")
            elif attribute.name not in VALUE_ATTRIBUTES or (is_byval and attribute.name == "align"):
                passing_attributes.add(f"{index} {attribute.text}")
    has_pointers = any(
        isinstance(scalar_type, PointerType)
        for operand in call.operands[:-1]
        for scalar_type in list_scalar_types(operand.type)
    )
    returns_pointer = any(
        isinstance(scalar_type, PointerType) for scalar_type in list_scalar_types(call.type)
    )
    is_restricted = reads or writes or has_pointers or returns_pointer
    caller_guarantees = list(iterate_caller_guarantees(caller)) if is_restricted else []
    guarantees.update(caller_guarantees)
    if is_library_call(caller, call, callee):
        guarantees.add("builtin")
        if call.callee_name in _NUMBER_PARSERS and isinstance(
            next(iter(call.arguments[1:]), None), NullConstant
        ):
            guarantees.add("captures(none) on argument 1")
    signature = (
        name,
        *[
            (value.type.text, *map(str, list_scalar_types(value.type)))
            for value in (call, *call.operands[:-1])
        ],
        call.variadic_type and len(call.variadic_type.parameter_types),
        call_site.convention,
        call_site.tail_kind == "musttail",
        call.bundles,
        call.fast_math,
        *sorted(passing_attributes),
        name.startswith("@llvm.vscale.") and caller.attributes.get_value("vscale_range"),
        *sorted(item for item in caller.attributes.strings.items() if item[0].startswith("denormal-fp-math")),
    )
    approximation = _describe_approximation(caller, call, callee)
    if not approximation and (unknown := names - _HINT_ATTRIBUTES - _INHERITED_ATTRIBUTES):
        approximation = f"the attribute '{min(unknown)}'"
    if (
        not approximation
        and "speculatable" in names
        and (writes or not {"nounwind", "willreturn"} <= guarantees)
    ):
        approximation = "the attribute 'speculatable' on a call that is modelled with side effects"
    if not approximation and call.fast_math:
        approximation = "fast-math flags on a call"
    return CallContract(
        name,
        signature,
        reads,
        writes,
        frozenset(guarantees),
        parameter_sets,
        (result_sets[1].value_attributes, call.value_attributes),
        "noreturn" in names,
        "speculatable" in function_sets[1]
        and not (reads or has_pointers or call_site.function_attributes)
        and not any("returned" in attribute_sets[0] for attribute_sets in parameter_sets),
        "convergent" in names,
        approximation,
        bool(caller_guarantees),
        not {"nofree", "nosync"} <= guarantees,  # Another thread may free for the callee.
    )

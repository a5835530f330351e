"""The semantics of value attributes, and the allow-lists for attributes and metadata."""

from collections.abc import Collection, Iterable

from verifier.ir.attributes import NO_VALUE_ATTRIBUTES, AttributeSet, MetadataAttachment, ValueAttributes
from verifier.ir.types import Type
from verifier.symexec.blocks import BlockHeap
from verifier.symexec.environment import NotModelledError
from verifier.symexec.state import State
from verifier.symexec.types import get_float_format, list_scalar_types
from verifier.symexec.values import Lane, SymbolicValue, get_width
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term
lazy from verifier.ops.floating import build_class_poison


def _parse_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: They say how a value is passed, and nothing about the value.
ABI_ATTRIBUTES = _parse_names("signext zeroext noext inreg immarg")
#: `apply_value_attributes` models these, as attributes and, except for `nofpclass`, as the metadata of a load.
VALUE_ATTRIBUTES = _parse_names(
    "noundef range nonnull align dereferenceable dereferenceable_or_null nofpclass"
)
#: Hints, and properties of all code that has no loop, no unknown call, no allocation and no atomic access.
NEUTRAL_FUNCTION_ATTRIBUTES = _parse_names("""
    nounwind nofree nosync norecurse nocallback willreturn mustprogress

    alignstack alwaysinline builtin cold convergent denormal_fpenv disable_sanitizer_instrumentation
    fn_ret_thunk_extern hot inlinehint minsize nobuiltin nocf_check noduplicate noimplicitfloat noinline nomerge
    nonlazybind nooutline noprofile noredzone nosanitize_bounds nosanitize_coverage optdebug optforfuzzing optnone
    optsize safestack sanitize_address sanitize_alloc_token sanitize_hwaddress sanitize_memory sanitize_memtag
    sanitize_numerical_stability sanitize_realtime sanitize_realtime_blocking sanitize_thread sanitize_type
    shadowcallstack skipprofile speculative_load_hardening ssp sspreq sspstrong strictfp uwtable vscale_range
""")
#: Debug information, profile data and hints.
NEUTRAL_METADATA = _parse_names(
    "dbg prof unpredictable annotation DIAssignID nosanitize srcloc pcsections nontemporal"
)
#: Events with these match only if they have the same.
ATOMIC_METADATA = _parse_names("""
    mmra amdgpu.no.fine.grained.memory amdgpu.no.fine.grained.host.memory amdgpu.no.remote.memory
    amdgpu.no.remote.memory.access amdgpu.ignore.denormal.mode
""")


def check_attributes(attributes: AttributeSet, allowed: Collection[str], allow_strings: bool = False) -> None:
    for attribute in attributes:
        if not (allow_strings if attribute.is_string else attribute.name in allowed):
            raise NotModelledError(f"the attribute '{attribute.name}'")


def check_metadata(attachments: Iterable[MetadataAttachment], allowed: Collection[str] = ()) -> None:
    for kind, _ in attachments:
        if kind not in NEUTRAL_METADATA and kind not in allowed:
            raise NotModelledError(f"the metadata '!{kind}'")


def is_misaligned(address: Term, alignment: int) -> Term:
    base, offset = d.split_offset(address)
    if base.prim is P.AND and base.args[1].prim is P.CONST and not base.args[1].value % max(alignment, 1):
        return TRUE if offset % max(alignment, 1) else FALSE
    return d.ne(address & max(alignment, 1) - 1, 0)


def _is_null(state: State, pointer: Lane) -> Term:
    heap = state.memory.heap
    return heap.is_null(pointer) if isinstance(heap, BlockHeap) else t.eq(pointer.bits, 0)


def _is_dereferenceable(state: State, pointer: Lane, size: int) -> Term:
    if not size:
        return TRUE
    if size >> get_width(pointer.bits):
        return FALSE
    is_in_block = state.memory.heap.is_dereferenceable(pointer, pointer.bits.coerce_operand(size))
    return is_in_block & ~state.memory.is_freed(pointer)


def _exclude_float_classes(
    value: SymbolicValue, type: Type | None, class_names: Iterable[str]
) -> SymbolicValue:
    if type is None:
        raise NotModelledError("the attribute 'nofpclass'")
    lanes = [
        lane.add_poison(build_class_poison(class_names, get_float_format(scalar_type), lane.bits))
        for scalar_type, lane in zip(list_scalar_types(type), value.lanes, strict=True)
    ]
    return SymbolicValue(tuple(lanes), value.undef_variables)


def apply_value_attributes(
    state: State, value: SymbolicValue, attributes: ValueAttributes, type: Type | None = None
) -> SymbolicValue:
    """`value` with the poison that `attributes` add. Their undefined behaviour is added to `state`.

    `nofpclass` needs the `type` of `value`.
    """
    if attributes == NO_VALUE_ATTRIBUTES:
        return value
    if attributes.excluded_float_classes:
        value = _exclude_float_classes(value, type, attributes.excluded_float_classes)
    lanes = []
    for lane in value.lanes:
        violations = [~d.is_in_ranges(lane.bits, ranges) for ranges in attributes.ranges]
        violations.append(_is_null(state, lane) if attributes.is_nonnull else FALSE)
        violations.append(is_misaligned(lane.bits, attributes.alignment))
        lanes.append(lane.add_poison(d.build_disjunction(violations)))
    value = SymbolicValue(tuple(lanes), value.undef_variables)
    size, size_or_null = attributes.dereferenceable_bytes, attributes.dereferenceable_or_null_bytes
    if not (attributes.is_noundef or size or size_or_null):
        return value
    defined_lanes = state.require_well_defined(value, is_noundef=True)
    for lane in defined_lanes if size or size_or_null else ():
        state.add_ub(~_is_dereferenceable(state, lane, size))
        state.add_ub(d.ne(lane.bits, 0) & ~_is_dereferenceable(state, lane, size_or_null))
    return SymbolicValue(tuple([lane._replace(poison=FALSE) for lane in defined_lanes]))

"""The globals of a pair. A name has one block in both modules, which must agree on its definition.

The target's module may add constants and declarations, and raise the alignment of a variable that it defines. A mutable
global has arbitrary contents when the function is called.
"""

from dataclasses import replace

from verifier.ir.data_layout import DataLayout, UnsizedTypeError
from verifier.ir.function import Function
from verifier.ir.module import GlobalVariable, Module
from verifier.ir.types import PointerType, Type, get_integer_type
from verifier.ir.values import GlobalAddress
from verifier.symexec.block_ids import FIRST_GLOBAL_ID
from verifier.symexec.blocks import BlockHeap, KnownBlock
from verifier.symexec.environment import NotModelledError
from verifier.symexec.initializers import Initializer
from verifier.symexec.state import State
from verifier.symexec.values import Lane, SymbolicValue, select_lane
from verifier.terms import term as t
from verifier.verification.functions.printing import list_symbols, print_named_types

_LOCAL_LINKAGES = frozenset({"internal", "private"})
_INTERPOSABLE_LINKAGES = frozenset({"weak", "linkonce", "common", "extern_weak"})
#: The linker may take the definition of another module, which is equivalent but may be less aligned.
_REPLACEABLE_LINKAGES = _INTERPOSABLE_LINKAGES | {"weak_odr", "linkonce_odr", "available_externally"}
_NEUTRAL_CLAUSES = frozenset(
    {"section", "partition", "comdat", "code_model", "!dbg", "!type", "!associated", "!vcall_visibility"}
    | {"no_sanitize_address", "no_sanitize_hwaddress", "sanitize_address_dyninit"}
)


def _is_interposable(variable: GlobalVariable, module: Module) -> bool:
    if not _INTERPOSABLE_LINKAGES.isdisjoint(variable.qualifiers):
        return True
    is_local = not {"dso_local", "private", "internal", "hidden", "protected"}.isdisjoint(variable.qualifiers)
    return not is_local and bool(module.flags.get("SemanticInterposition"))


def _describe_function(function: Function, address_space: int) -> GlobalVariable:
    """A function is a constant of at least one byte, with unknown contents."""
    qualifiers = _INTERPOSABLE_LINKAGES.intersection(function.qualifiers) | function.clauses.keys() & {
        "unnamed_addr"
    }
    alignment = int(function.clauses.get("align", 1))
    return GlobalVariable(
        function.name,
        "constant",
        tuple(sorted(qualifiers)),
        address_space,
        get_integer_type(8),
        None,
        alignment,
        (),
    )


def _find_global(module: Module, symbol: str, address_space: int) -> GlobalVariable | None:
    function = module.find_function(symbol)
    return _describe_function(function, address_space) if function else module.find_global_variable(symbol)


def _get_definition_key(variable: GlobalVariable) -> object:
    """Equal for two definitions that differ only in alignment and in `local_unnamed_addr`."""
    initializer = variable.initializer
    qualifiers = tuple([word for word in variable.qualifiers if word != "local_unnamed_addr"])
    value = initializer and (initializer.const if initializer.const is not None else initializer.name)
    return replace(variable, qualifiers=qualifiers, initializer=None, alignment=0), value


def _get_size(type: Type, layout: DataLayout) -> int:
    try:
        return layout.get_alloc_size(type)
    except UnsizedTypeError:
        return 0


def _is_strong_definition(variable: GlobalVariable) -> bool:
    return variable.initializer is not None and _REPLACEABLE_LINKAGES.isdisjoint(variable.qualifiers)


def _get_alignment(variable: GlobalVariable, layout: DataLayout) -> int:
    """Without `align`, what LLVM's code generator gives a definition, and else the ABI alignment."""
    size = _get_size(variable.value_type, layout)
    if variable.alignment or not size:
        return variable.alignment or 1
    if not _is_strong_definition(variable):
        return layout.get_alignment(variable.value_type)
    return max(layout.get_preferred_alignment(variable.value_type), 16 if size > 16 else 1)


class GlobalTable:
    def __init__(self, source: Function, target: Function, heap: BlockHeap) -> None:
        assert source.module and target.module
        self._functions, self._heap = (source, target), heap
        self._modules = source.module, target.module
        self._blocks: dict[str, KnownBlock] = {}

    def allocate_constants(self, state: State) -> None:
        """Allocates each constant that the pair refers to, because any store may have to be checked against it."""
        for function, module in zip(self._functions, self._modules, strict=True):
            for symbol in list_symbols(function) if module.global_variable_names else ():
                variable = module.find_global_variable(symbol)
                if variable and variable.kind == "constant":
                    self._get_block(state, self._resolve_symbol(state, symbol, variable.address_space))
        self._approximate_merged_constants(state)

    def _approximate_merged_constants(self, state: State) -> None:
        """The target may refer to an equal constant in place of one whose address is not significant."""
        names_by_contents: dict[object, list[str]] = {}
        for name, block in self._blocks.items():
            variable = _find_global(self._modules[0], name, 0) or _find_global(self._modules[1], name, 0)
            if block.is_constant and variable and (initializer := variable.initializer):
                contents = initializer.type, initializer.const, initializer.name
                names_by_contents.setdefault(contents, []).append(name)
        for names in names_by_contents.values():
            if len(names) > 1 and any(self._blocks[name].is_mergeable for name in names):
                old_names, new_names = (
                    set(list_symbols(function)) & set(names) for function in self._functions
                )
                if old_names - new_names and new_names:
                    state.add_approximation(
                        f"the merging of the constant @{min(old_names - new_names)}", t.TRUE
                    )

    def _resolve_symbol(self, state: State, symbol: str, address_space: int) -> GlobalVariable:
        old, new = (_find_global(module, symbol, address_space) for module in self._modules)
        variable, layout = new or old, state.environment.get_data_layout()
        assert variable
        if self._modules[0].data_layout.text != self._modules[1].data_layout.text and old:
            raise NotModelledError(f"a change of the data layout, with the global @{symbol},")
        for clause in set(variable.clauses) - _NEUTRAL_CLAUSES:
            raise NotModelledError(f"'{clause}' on the global @{symbol}")
        is_new_constant = variable.kind == "constant" and _is_strong_definition(variable)
        if not (old or is_new_constant or self._modules[1].find_function(symbol)):
            raise NotModelledError(f"the global @{symbol}, which only the target has,")
        if not new and not _LOCAL_LINKAGES.isdisjoint(variable.qualifiers):
            state.add_approximation(f"the removal of @{symbol}, whose other uses are not analysed", t.TRUE)
        if old and new and old is not new:
            old_alignment, new_alignment = _get_alignment(old, layout), _get_alignment(new, layout)
            is_realigned = new_alignment > old_alignment and _is_strong_definition(new)
            text = new.initializer.name if new.initializer else ""
            old_types, new_types = (print_named_types(function, text) for function in self._functions)
            if (
                _get_definition_key(old) != _get_definition_key(new)
                or old_types != new_types
                or not (is_realigned or new_alignment == old_alignment)
                or _is_interposable(old, self._modules[0]) != _is_interposable(new, self._modules[1])
            ):
                raise NotModelledError(f"a change of the global @{symbol}")
        return variable

    def _get_block(self, state: State, variable: GlobalVariable) -> KnownBlock:
        if variable.name in self._blocks:
            return self._blocks[variable.name]
        layout, name = state.environment.get_data_layout(), f"@{variable.name}"
        width = state.environment.get_pointer_width(variable.address_space)
        minimum_size = _get_size(variable.value_type, layout)
        if minimum_size >> width - 2:
            raise NotModelledError(f"a global of {minimum_size} bytes")
        is_interposable = _is_interposable(variable, self._modules[1])
        size = t.const(minimum_size, width)
        if variable.initializer is None or is_interposable:  # The definition that is linked may be larger.
            excess = t.var(f"excess size of {name}", width - 1)
            size += t.zext(t.ite(t.ult(~excess, minimum_size), excess.coerce_operand(0), excess), width)
        block = self._heap.allocate_block(FIRST_GLOBAL_ID, name, name, size, _get_alignment(variable, layout))
        self._blocks[variable.name] = block
        block.minimum_size, block.address_space = minimum_size, variable.address_space
        block.is_constant = variable.kind == "constant"
        block.is_mergeable = is_interposable or "unnamed_addr" in variable.qualifiers
        block.is_internal = not (block.is_constant or _LOCAL_LINKAGES.isdisjoint(variable.qualifiers))
        is_definitive = not (is_interposable or "externally_initialized" in variable.qualifiers)
        if block.is_constant and variable.initializer and is_definitive:
            block.read_byte = Initializer(state, variable.initializer).read_byte
        return block

    def get_address(self, state: State, address: GlobalAddress) -> SymbolicValue:
        assert isinstance(address.type, PointerType)
        variable = self._resolve_symbol(state, address.symbol, address.type.address_space)
        if variable.kind in ("alias", "ifunc"):
            if variable.kind == "ifunc" or _is_interposable(variable, self._modules[1]):
                raise NotModelledError(f"the ifunc or interposable alias {address.name}")
            assert variable.initializer
            return state.use_value(variable.initializer)
        pointer = self._get_block(state, variable).pointer
        if "extern_weak" in variable.qualifiers:
            is_absent = t.var(f"{address.name} is absent", 1)
            pointer = select_lane(is_absent, Lane(pointer.bits.coerce_operand(0)), pointer)
        return SymbolicValue((pointer,))

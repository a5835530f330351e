"""The functions that a pair refers to, and that its two modules define.

A proof takes a name to mean the same function on both sides. Where the modules define it differently, the proof holds
only if the target's definition refines the source's, which is another pair.
"""

from verifier.ir.function import Function
from verifier.ir.module import Module
from verifier.verification.functions.printing import list_symbols


def find_definition(module: Module | None, symbol: str) -> Function | None:
    function = module and module.find_function(symbol)
    return (
        module.materialize_function(function)
        if module and function and (function.blocks or function.body_text)
        else None
    )


def list_defined_callees(source: Function, target: Function, is_proved_for_undef: bool = True) -> list[str]:
    """The functions that `target` refers to, directly or not, and that either module defines.

    There are none if both sides are in one module. The pair itself is omitted if `is_proved_for_undef`:
    it holds of each nested call by induction on the depth of the calls.
    """
    if source.module is target.module:
        return []
    names, worklist = dict.fromkeys([target.name] * is_proved_for_undef), [target]
    for function in worklist:
        for symbol in list_symbols(function):
            definition = find_definition(target.module, symbol)
            if symbol not in names and (definition or find_definition(source.module, symbol)):
                names[symbol] = None
                worklist += [definition] if definition else []
    return list(names)[is_proved_for_undef:]

"""The functions of a comparison predicate, such as `swapped(P)` and `isSigned(P)`, under `CmpInst`'s names."""

import re
from collections.abc import Callable

from verifier.ops.integer import ICMP_PREDICATES
from verifier.ops.op import FCMP_PREDICATES

_SWAPPED_ORDERS = frozendict(lt="gt", gt="lt", le="ge", ge="le")
_INVERSE_ORDERS = frozendict(lt="ge", ge="lt", le="gt", gt="le", eq="ne", ne="eq")
_FLIPPED_ORDERS = frozendict(lt="le", le="lt", gt="ge", ge="gt")


def _map_order(predicate: str, orders: frozendict[str, str]) -> str:
    return predicate[:-2] + orders.get(predicate[-2:], predicate[-2:])


def _invert_predicate(predicate: str, is_float: bool) -> str:
    if not is_float:
        return _map_order(predicate, _INVERSE_ORDERS)
    special = {"true": "false", "false": "true", "ord": "uno", "uno": "ord"}
    return special.get(predicate) or ("u" if predicate[0] == "o" else "o") + _INVERSE_ORDERS[predicate[1:]]


def _is_strict(predicate: str) -> bool:
    return predicate[-2:] in ("lt", "gt")


def _is_non_strict(predicate: str) -> bool:
    return predicate[-2:] in ("le", "ge")


def _set_signedness(predicate: str, is_float: bool, prefix: str) -> str:
    return predicate if is_float or len(predicate) == 2 else prefix + predicate[1:]


def _expand_aliases[T](table: dict[str, T]) -> frozendict[str, T]:
    return frozendict({name: value for names, value in table.items() for name in names.split()})


#: Each takes a predicate, and whether it is one of `fcmp`.
PREDICATE_FUNCTIONS: frozendict[str, Callable[[str, bool], str]] = _expand_aliases(
    {
        "swapped getSwappedPredicate": lambda p, _: _map_order(p, _SWAPPED_ORDERS),
        "inverse getInversePredicate": _invert_predicate,
        "signed getSignedPredicate": lambda p, is_float: _set_signedness(p, is_float, "s"),
        "unsigned getUnsignedPredicate": lambda p, is_float: _set_signedness(p, is_float, "u"),
        "flippedSignedness getFlippedSignednessPredicate": lambda p, is_float: _set_signedness(
            p, is_float, "u" if p[0] == "s" else "s"
        ),
        "strict getStrictPredicate": lambda p, _: p if _is_strict(p) else _map_order(p, _FLIPPED_ORDERS),
        "nonStrict getNonStrictPredicate": lambda p, _: (
            _map_order(p, _FLIPPED_ORDERS) if _is_strict(p) else p
        ),
        "flippedStrictness getFlippedStrictnessPredicate": lambda p, _: _map_order(p, _FLIPPED_ORDERS),
    }
)
PREDICATE_TESTS: frozendict[str, Callable[[str, bool], bool]] = frozendict(
    isEquality=lambda p, _: p[-2:] in ("eq", "ne"),
    isRelational=lambda p, _: p[-2:] not in ("eq", "ne"),
    isSigned=lambda p, _: p[0] == "s",
    isUnsigned=lambda p, is_float: p[0] == "u" and not is_float,
    isStrictPredicate=lambda p, _: _is_strict(p),
    isNonStrictPredicate=lambda p, _: _is_non_strict(p),
)
_PREDICATE_VARIABLE = re.compile(r"(?!C$)[A-Z]+|(P|CC|Pred)\d*")


def get_predicates(is_float: bool) -> tuple[str, ...]:
    return FCMP_PREDICATES if is_float else tuple(ICMP_PREDICATES)


def is_predicate_variable(text: str, is_float: bool) -> bool:
    """`ULT` is a misspelling, not a variable."""
    return bool(_PREDICATE_VARIABLE.fullmatch(text)) and text.lower() not in get_predicates(is_float)

"""The correspondence between `Op`s and LLVM's instruction and intrinsic names."""

import re
from functools import lru_cache

from verifier.ops.integer import OPS
from verifier.ops.op import Flag

#: The flags that an intrinsic takes as its last argument.
IMMEDIATE_FLAGS = int(Flag.ZERO_POISON | Flag.INT_MIN_POISON)
#: The position of the fast-math flags in the `flags` of an `Operation`.
FAST_MATH_SHIFT = len(Flag)

OPS_BY_LLVM_NAME = frozendict({op.llvm_name: op for op in OPS.values() if op.llvm_name})

_OVERLOAD_SUFFIXES = re.compile(r"(?:\.(?:(?:nx)?v\d+)?(?:i\d+|b?f\d+|ppcf128|p\d+))+$")


@lru_cache(maxsize=4096)
def get_intrinsic_name(callee_name: str) -> str:
    """`llvm.umin` for `llvm.umin.v2i8`. It is empty unless the name has the prefix `llvm.` and type suffixes.

    LLVM treats a non-overloaded intrinsic's name with suffixes, such as `llvm.assume.i1`, as an unknown function.
    """
    suffixes = _OVERLOAD_SUFFIXES.search(callee_name) if callee_name.startswith("llvm.") else None
    return callee_name[: suffixes.start()] if suffixes else ""

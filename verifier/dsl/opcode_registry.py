"""The opcodes and keyword arguments that rules may use. A target extends them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from verifier.ops.integer import OPCODE_ALIASES, OPS
from verifier.ops.op import Op


def _normalize_opcode(opcode: str) -> str:
    return opcode.lower().removeprefix("llvm.").replace(".", "").replace("_", "")


@dataclass(frozen=True)
class OpcodeRegistry:
    """`keyword_arguments` lists the names that `cpu`, `has` and `stage` accept.

    `is_target_name(kind, name)` is whether the target has the opcode, CPU or feature `name`, modelled or not.
    """

    ops: Mapping[str, Op] = field(default_factory=lambda: OPS)
    keyword_arguments: Mapping[str, Collection[str]] = field(default_factory=lambda: {"stage": ("combine",)})
    is_target_name: Callable[[str, str], bool] | None = None

    @cached_property
    def _canonical_names(self) -> dict[str, str]:
        return {**{_normalize_opcode(name): name for name in OPS}, **OPCODE_ALIASES}

    def find_op(self, opcode: str) -> Op | None:
        """The operation named `opcode`. `uadd.sat`, `uadd_sat` and `llvm.uadd.sat` are aliases."""
        if opcode in self.ops or opcode[0].isupper():
            return self.ops.get(opcode)
        return self.ops.get(self._canonical_names.get(_normalize_opcode(opcode), ""))

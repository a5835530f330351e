"""The target hooks of the rewriter and the analyses."""

from verifier.ir.values import Value
from verifier.ops.op import Op


class TargetInfo:
    """A generic 32-bit target with one lane. A back end overrides the hooks that differ.

    Matchers are compiled and cached per `name`, so `name` must determine the results of `has_feature`,
    `get_cost` and `is_scalar`. `cpu(...)` in a precondition also compares against it.
    """

    name = "generic"
    triple = ""  # Selects this target in a module. If empty, no value is divergent.

    def has_feature(self, feature: str) -> bool:
        """Whether the target has the feature or machine instruction named `feature`."""
        return False

    def is_legal(self, opcode: str, width: int) -> bool:
        """Whether the target supports `opcode` natively at `width`."""
        return width <= 32

    def get_cost(self, op: Op) -> float:
        """The cost of `op`, which orders the rules of a cost-ordered stage."""
        return 1

    def is_scalar(self, op: Op) -> bool:
        """Whether `op` executes once for all lanes. A rule never gives such an `op` a divergent operand."""
        return False

    def is_divergent(self, value: Value) -> bool | None:
        """Whether `value` is divergent. It is an argument, or the result of an opaque or machine instruction.

        None means divergent if any operand is. False for a `phi` means that the target has one lane.
        """
        return False

    def get_known_zeros(self, value: Value) -> int:
        """The mask of known zero bits of `value`, an argument or the result of an opaque instruction."""
        return 0

"""A solver for forward dataflow problems on the control-flow graph of assembly."""

from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import Protocol, Self

lazy from verifier.amdgpu.asm.control_flow import AsmBlock


class DataflowState(Protocol):
    def copy_state(self) -> Self: ...

    def merge_state(self, other: Self) -> bool:
        """Join `other` into this state, and return whether it changed."""


def solve_dataflow[State: DataflowState](
    blocks: Sequence[AsmBlock], entry_state: State, transfer: Callable[[AsmBlock, State], None]
) -> None:
    """Call `transfer`, which updates a copy of a block's input state in place, until no input state changes.

    If `transfer` is monotone, it may raise at a violation: what an intermediate state has, the fixed point has.
    """
    indices = {block: index for index, block in enumerate(blocks)}
    input_states, worklist = {0: entry_state}, [0]
    while worklist:
        index = heappop(worklist)
        transfer(blocks[index], state := input_states[index].copy_state())
        for successor in map(indices.__getitem__, blocks[index].successors):
            if successor not in input_states:
                input_states[successor] = state.copy_state()
            elif not input_states[successor].merge_state(state) or successor in worklist:
                continue
            heappush(worklist, successor)

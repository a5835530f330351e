"""Searches for a mismatch without a model, on seeded inputs that are guided by the IR's block coverage."""

import time
from collections.abc import Iterator
from itertools import count
from random import Random

from verifier.amdgpu.validator.comparison import ValidationSubject
from verifier.amdgpu.validator.entry_state import EntryState
from verifier.amdgpu.validator.replay import Replay
from verifier.amdgpu.validator.symbolic_inputs import SymbolicInputs
from verifier.amdgpu.validator.wave_inputs import (
    ValueGenerator,
    WaveSample,
    draw_argument_columns,
    draw_workitem_id_columns,
    list_compared_constants,
)
from verifier.ir.function import BasicBlock
from verifier.terms.term import Term

#: A kernel's wave starts with consecutive lanes. Any lanes may be active in a callable function or a shader.
_KERNEL_LANE_SETS = ((0,), (0, 1), (0,), (0, 1, 2, 3))
_LANE_SETS = ((0,), (0, 1), (21,), (0, 1, 2, 3), (3, 6, 31), (2, 63))
_SMALL_VALUE_SHARES = (1, 0.9, 0.6, 0.2)
_PARENT_VALUE_SHARE = 0.75


def iterate_sampled_replays(
    subject: ValidationSubject,
    entry_state: EntryState,
    inputs: SymbolicInputs,
    deadline: float,
    stall_limit: int,
    search_seed: int = 0,
) -> Iterator[tuple[WaveSample, Replay]]:
    """Yield valid replays until the CPU time `deadline`, or until `stall_limit` inputs in a row reach no new block."""
    function, wavefront_size = subject.function, subject.subtarget.wavefront_size
    constants, random = list_compared_constants(function), Random(search_seed)
    lane_sets = (
        _KERNEL_LANE_SETS
        if subject.abi.kernel
        else [lanes for lanes in _LANE_SETS if max(lanes) < wavefront_size]
    )
    covered_blocks, last_progress = set[BasicBlock | None](), 0
    parents: list[dict[Term, list[int]]] = []
    for seed in count():
        if seed - last_progress > stall_limit or time.process_time() > deadline:
            return
        lanes, generator = (
            random.choice(lane_sets),
            ValueGenerator(random.choice(_SMALL_VALUE_SHARES), constants),
        )
        ids = draw_workitem_id_columns(random, function, entry_state, lanes, wavefront_size)
        if ids is None:
            continue
        columns = draw_argument_columns(random, generator, function, entry_state, inputs, len(lanes))
        if len(parents) > 1 and seed % 2:
            for variable, column in random.choice(parents[-3:]).items():
                if variable in columns and random.random() < _PARENT_VALUE_SHARE:
                    columns[variable][0] = column[0]
        sample = WaveSample(
            inputs, lanes, seed + (search_seed << 20), columns=columns | ids, generator=generator
        )
        if (replay := Replay(subject, entry_state, sample)).is_valid:
            if not replay.visited_blocks <= covered_blocks:
                covered_blocks |= replay.visited_blocks
                parents.append(columns)
                last_progress = seed
            yield sample, replay

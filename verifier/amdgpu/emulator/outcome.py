"""The observable result of one emulated run."""

from collections.abc import Sequence
from typing import NamedTuple

from verifier.amdgpu.emulator.wave import StoreRecord


class DisplayedValue(NamedTuple):
    """`values` has one entry per active lane if `is_per_lane`, and otherwise one entry. None is undefined."""

    name: str
    bits: int
    values: Sequence[int | None]
    is_per_lane: bool


class EmulationResult(NamedTuple):
    lanes: list[int]
    result: list[DisplayedValue]
    registers: list[DisplayedValue]
    stores: list[StoreRecord]

"""Formats the output of `verify run`."""

import json
from collections.abc import Sequence

from verifier.amdgpu.asm.instruction_semantics import MemorySpace
from verifier.amdgpu.emulator.outcome import DisplayedValue, EmulationResult
from verifier.support.diagnostics import InputError


def format_outcome_text(outcome: EmulationResult) -> str:
    lines = [
        line
        for variable in outcome.result + outcome.registers
        for line in _format_lane_values(variable, outcome.lanes)
    ]
    for store in outcome.stores:
        drop_note = "" if store.is_in_range else "  dropped: past the end of the buffer"
        operation = f"atomic {store.atomic}" if store.atomic else "store"
        space = "" if store.space is MemorySpace.GLOBAL else f"{store.space.name.lower()} "
        lines.append(
            f"{operation} i{8 * store.size} {space}[{store.address:#x}] = {_format_number(store.value, 8 * store.size)}"
            f"  lane {store.lane}, line {store.line}{drop_note}"
        )
    return "\n".join(lines) or "no result and no store"


def _format_lane_values(variable: DisplayedValue, lanes: Sequence[int]) -> list[str]:
    if len(set(variable.values)) == 1:
        return [f"{variable.name} = {_format_number(variable.values[0], variable.bits)}"]
    lane_values = zip(lanes, variable.values, strict=True)
    return [
        f"{variable.name} = {_format_number(value, variable.bits)}  lane {lane}"
        for lane, value in lane_values
    ]


def _format_number(value: int | None, width: int) -> str:
    if value is None:
        return "undefined"
    signed_suffix = f", {value - (1 << width)}" if value >> width - 1 else ""
    return str(value) if width == 1 else f"{value:#0{width // 4 + 2}x} ({value}{signed_suffix})"


def format_outcome_json(outcome: EmulationResult) -> str:
    """Serialize `outcome`. Values are hexadecimal strings, because JSON parsers round large numbers."""

    def serialize_values(variable: DisplayedValue) -> object:
        texts = [None if value is None else hex(value) for value in variable.values]
        return texts if variable.is_per_lane else texts[0]

    document = {
        "status": "ok",
        "lanes": outcome.lanes,
        "result": serialize_values(outcome.result[0]) if outcome.result else None,
        "registers": {variable.name: serialize_values(variable) for variable in outcome.registers},
        "stores": [
            {
                **store._asdict(),
                "address": hex(store.address),
                "value": hex(store.value),
                "space": store.space.name.lower(),
            }
            for store in outcome.stores
        ],
    }
    return json.dumps(document, indent=2)


def format_error_json(error: InputError) -> str:
    line = error.span.line if error.span else None
    return json.dumps({"status": error.label, "message": error.message, "line": line}, indent=2)

"""Parses the options of `verify run` into lanes, registers, arguments and memory, and runs the emulator."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from verifier.amdgpu.abi.calling_conventions import FunctionABI, IdIntrinsic
from verifier.amdgpu.asm.instruction_semantics import EXEC_UNITS, SCC_UNIT, is_vgpr
from verifier.amdgpu.asm.operands import parse_integer, parse_register_units
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.emulator.call import (
    CallInputs,
    call_function,
    get_argument_width,
    get_result_width,
    is_uniform,
)
from verifier.amdgpu.emulator.memory import Memory, create_random_fill
from verifier.amdgpu.emulator.outcome import DisplayedValue, EmulationResult
from verifier.amdgpu.emulator.wave import Wave
from verifier.amdgpu.isa.opcode import VGPR
from verifier.amdgpu.subtarget import Subtarget
from verifier.ir.function import Function
from verifier.support.diagnostics import InputError, suggest_spelling

_ID_INTRINSICS = {name.value.removeprefix("llvm.amdgcn.").replace(".id", ""): name for name in IdIntrinsic}
_ID_WIDTHS = {"workitem": 10, "workgroup": 32}


@dataclass(frozen=True, slots=True)
class RunOptions:
    """The options of `verify run`, unparsed."""

    arguments: Sequence[str]
    registers: Sequence[str]
    memory: Sequence[str]
    fill: str | None
    lanes: str | None
    exec_mask: str | None
    printed_registers: Sequence[str]
    is_lenient: bool
    seed: int


def run_emulator(
    asm_function: AsmFunction,
    subtarget: Subtarget,
    options: RunOptions,
    source: tuple[Function, FunctionABI] | None,
) -> EmulationResult:
    subtarget = source[1].subtarget if source else subtarget
    wave = Wave(
        subtarget,
        _parse_exec_mask(options, subtarget),
        _create_memory(options),
        options.seed,
        options.is_lenient,
    )
    lanes, result = wave.lanes, []
    for setting in options.registers:
        _set_register(wave, setting)
    printed_units = {name: _parse_register(name, subtarget) for name in options.printed_registers}
    if source:
        function, abi = source
        if values := call_function(
            wave, asm_function, *source, _parse_call_inputs(wave, options.arguments, *source)
        ):
            is_per_lane = abi.convention.result_bank is VGPR
            result.append(
                DisplayedValue("result", get_result_width(function), list(values.values()), is_per_lane)
            )
    elif options.arguments:
        raise InputError("--arg needs the function's signature", hint="add --ir IN.ll, or use --set")
    else:
        wave.run_function(asm_function)
        written = sorted(wave.last_writes, key=lambda unit: (not is_vgpr(unit), len(unit), unit))
        printed_units = printed_units or {unit: (unit,) for unit in written}
    return EmulationResult(
        lanes,
        result,
        [_read_displayed_value(wave, name, units, lanes) for name, units in printed_units.items()],
        wave.stores,
    )


def _parse_number(text: str, width: int, subject: str) -> int:
    value = parse_integer(text.strip())
    if value is None or not -(1 << width - 1) <= value < 1 << width:
        raise InputError(f"{subject}: expected a decimal or 0x number that fits {width} bits, not '{text}'")
    return value & (1 << width) - 1


def _parse_exec_mask(options: RunOptions, subtarget: Subtarget) -> int:
    if options.exec_mask is not None:
        mask = _parse_number(options.exec_mask, subtarget.wavefront_size, "--exec")
        if options.lanes is not None or not mask:
            raise InputError("--exec needs at least one bit set, and cannot go with --lanes")
        return mask
    longest_list_length = max(
        [setting.count(",") + 1 for setting in (*options.arguments, *options.registers)], default=1
    )
    count = (
        subtarget.wavefront_size
        if options.lanes == "all"
        else parse_integer(options.lanes or str(longest_list_length))
    )
    if count is None or not 1 <= count <= subtarget.wavefront_size:
        raise InputError(f"a wave of {subtarget.name} has 1 to {subtarget.wavefront_size} active lanes")
    return (1 << count) - 1


def _parse_lane_values(
    text: str, width: int, subject: str, lanes: Sequence[int], is_wave_uniform: bool, random: Random
) -> dict[int, int]:
    if text == "random":
        values = [random.getrandbits(width) for _ in lanes[: 1 if is_wave_uniform else None]]
    elif ":" in text:
        first, step = (_parse_number(part, width, subject) for part in text.split(":", 1))
        values = [first + step * lane & (1 << width) - 1 for lane in lanes]
    else:
        values = [_parse_number(part, width, subject) for part in text.split(",")]
    if is_wave_uniform and len(set(values)) > 1:
        raise InputError(f"{subject} has one value for the whole wave")
    if len(values) not in (1, len(lanes)):
        raise InputError(f"{subject} has {len(values)} values, but {len(lanes)} lanes are active")
    return dict(zip(lanes, values * len(lanes), strict=False))


def _create_memory(options: RunOptions) -> Memory:
    memory = Memory(create_random_fill(options.seed) if options.fill == "random" else None)
    if options.fill not in (None, "random"):
        byte = _parse_number(options.fill or "", 8, "--fill")
        memory.fill = lambda address: byte
    for setting in options.memory:
        parts = re.fullmatch(r"([^:=]+)(?::i(8|16|32|64|128))?=(.+)", setting)
        if not parts:
            raise InputError(
                f"cannot read --memory {setting}", hint="write it as 0x1000=1,2,3 or 0x1000:i8=255"
            )
        address, size = _parse_number(parts[1], 64, "an address"), int(parts[2] or 32) // 8
        for index, text in enumerate(parts[3].split(",")):
            memory.store_integer(address + index * size, size, _parse_number(text, 8 * size, "--memory"))
    return memory


def _parse_register(name: str, subtarget: Subtarget) -> tuple[str, ...]:
    units = (name,) if name == SCC_UNIT else parse_register_units(name, subtarget)
    if units is None:
        raise InputError(
            f"{subtarget.name} has no register '{name}'", hint="write it as v0, s[4:5], vcc or scc"
        )
    return units


def _get_register_width(units: Sequence[str]) -> int:
    return 1 if units[0] == SCC_UNIT else 32 * len(units)


def _set_register(wave: Wave, setting: str) -> None:
    name, _, text = setting.partition("=")
    units = _parse_register(name, wave.subtarget)
    if units[0] in EXEC_UNITS:
        raise InputError("EXEC is set with --exec or --lanes")
    wave.write_registers(
        units,
        _parse_lane_values(
            text, _get_register_width(units), name, wave.lanes, not is_vgpr(units[0]), wave.random
        ),
    )


def _parse_call_inputs(
    wave: Wave, settings: Sequence[str], function: Function, abi: FunctionABI
) -> CallInputs:
    names = [argument.name[1:].strip('"') for argument in function.arguments]
    value_texts: dict[str, str] = {}
    for setting in settings:
        name, separator, text = setting.rpartition("=")
        name = (
            name.removeprefix("%")
            if separator
            else next((other for other in names if other not in value_texts), "")
        )
        if not name:
            raise InputError(f"@{function.name} takes {len(names)} arguments, and more were value_texts")
        if name not in (*names, *_ID_INTRINSICS):
            raise InputError(
                f"@{function.name} has no argument %{name}",
                hint=suggest_spelling(name, [*names, *_ID_INTRINSICS]),
            )
        if name in value_texts:
            raise InputError(f"%{name} is value_texts twice")
        value_texts[name] = text
    arguments, ids = [], {}
    for name, argument in zip(names, function.arguments, strict=True):
        if name not in value_texts:
            raise InputError(f"the argument %{name} has no value", hint=f"add --arg {name}=VALUE")
        is_wave_uniform = is_uniform(argument, abi)
        arguments.append(
            _parse_lane_values(
                value_texts[name],
                get_argument_width(argument, abi),
                f"%{name}",
                wave.lanes,
                is_wave_uniform,
                wave.random,
            )
        )
    for name, kind in _ID_INTRINSICS.items():
        text, scope = (
            value_texts.get(name, "0:1" if kind is IdIntrinsic.WORKITEM_X else "0"),
            name.partition(".")[0],
        )
        ids[kind] = _parse_lane_values(
            text, _ID_WIDTHS[scope], name, wave.lanes, scope == "workgroup", wave.random
        )
    return CallInputs(arguments, ids)


def _read_displayed_value(
    wave: Wave, name: str, units: tuple[str, ...], lanes: Sequence[int]
) -> DisplayedValue:
    is_per_lane = is_vgpr(units[0])
    values = [
        wave.read_registers(units, [lane])[0]
        if all(wave.is_defined(unit, [lane]) for unit in units)
        else None
        for lane in lanes[: None if is_per_lane else 1]
    ]
    return DisplayedValue(name, _get_register_width(units), values, is_per_lane)

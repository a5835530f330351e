"""Differential testing: compares assembly, run on the emulator, with the IR, run by LLVM's JIT."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from testlib.amdgpu.programs import IDS, generate_boundary_value
from testlib.amdgpu.reference import ReferenceExecutor
from verifier.amdgpu.abi.calling_conventions import IdIntrinsic, compute_function_abi
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.emulator.call import KERNARG_ADDRESS, CallInputs, call_function
from verifier.amdgpu.emulator.memory import Memory, create_random_fill
from verifier.amdgpu.emulator.wave import Wave
from verifier.amdgpu.subtarget import CPUS, Feature

CORPUS = sorted((Path(__file__).parents[2] / "tests" / "corpus" / "amdgpu").glob("*/*.ll"))
PAL, HSA, BARE = "amdgcn-amd-amdpal", "amdgcn-amd-amdhsa", "amdgcn--"
MAX_ACTIVE_LANES = 4


class MismatchError(AssertionError):
    pass


def split_functions(text):
    return re.findall(r"(?ms)^define .*?^}\n?", text)


def get_supported_triples(text):
    return (PAL, BARE) if re.search("amdgpu_[pc]s", text) else (PAL, BARE, HSA)


@dataclass
class Trial:
    """The arguments and reference trace of each lane. No lane yields poison or has a data race."""

    seed: int
    arguments: list
    traces: list


class DifferentialCase:
    """One function and its trials, which are reused for every CPU and compiler."""

    def __init__(self, text, rounds=4, seed=0):
        self.text, self.reference = text, ReferenceExecutor(text)
        self.function = self.reference.function
        trials = (self._generate_trial(seed * 1000 + index) for index in range(3 * rounds))
        self.trials = [trial for _, trial in zip(range(rounds), filter(None, trials), strict=False)]

    def _generate_trial(self, seed):
        rng, parameters = random.Random(seed), self.function.arguments
        is_kernel = self.function.convention == "amdgpu_kernel"

        def generate_inputs():
            """Some pointers alias, and some are near a 4 GiB boundary, to test the address carry."""
            values, region = [], rng.randrange(1, 1 << 14) << 32
            for parameter in parameters:
                if parameter.width and not parameter.lanes:
                    same_type_values = [
                        value
                        for value, other in zip(values, parameters, strict=False)
                        if other.type is parameter.type
                    ]
                    value = (
                        rng.choice(same_type_values)
                        if same_type_values and rng.random() < 0.15
                        else generate_boundary_value(rng, parameter.width)
                    )
                else:
                    value = region + 16 * rng.choice(
                        [0, 0, 1, -1, -3, rng.getrandbits(28), rng.getrandbits(28)]
                    )
                values.append(value)
            ids = {name: generate_boundary_value(rng, 10 if "item" in name else 31) for name in IDS}
            return values, ids

        uniform_values, uniform_ids = generate_inputs()
        trial = Trial(seed, [], [])
        for _ in range(MAX_ACTIVE_LANES):
            values, ids = generate_inputs()
            for index, parameter in enumerate(parameters):
                if is_kernel or "inreg" in parameter.attributes:
                    values[index] = uniform_values[index]
            ids |= {name: value for name, value in uniform_ids.items() if "group" in name}
            trace = self.reference.run(values, ids, create_random_fill(seed))
            if trace and not any(
                _has_data_race(trace, other) or _has_data_race(other, trace) for other in trial.traces
            ):
                trial.arguments.append(values)
                trial.traces.append(trace)
        return trial if trial.traces else None

    def check(self, assembly, cpu, triple=PAL, lenient=False, make_wave=Wave, trials=None):
        """Raises `MismatchError`, or the emulator's error. `assembly` is text or a parsed listing."""
        listing = parse_assembly(assembly) if isinstance(assembly, str) else assembly
        routine, cpu = listing.get_function(self.function.name), CPUS[cpu]
        signature = compute_function_abi(self.function, cpu, triple)
        for trial in trials or self.trials:
            if (
                Feature.GLOBAL_INSTS not in cpu.features
                and triple != HSA
                and not all(map(_is_buffer_addressable, trial.traces))
            ):
                continue
            lanes = sorted(random.Random(trial.seed).sample(range(cpu.wavefront_size), len(trial.traces)))
            wave = make_wave(
                cpu,
                sum(1 << lane for lane in lanes),
                Memory(create_random_fill(trial.seed)),
                trial.seed,
                lenient,
            )
            traces = dict(zip(lanes, trial.traces, strict=True))
            inputs = CallInputs(
                [dict(zip(lanes, column, strict=True)) for column in zip(*trial.arguments, strict=True)],
                {
                    IdIntrinsic(name): {lane: trace.ids[name] for lane, trace in traces.items()}
                    for name in IDS
                },
            )
            results = call_function(wave, routine, self.function, signature, inputs)
            if difference := _find_difference(wave, results, traces):
                arguments_by_lane = {
                    lane: list(map(hex, row)) for lane, row in zip(lanes, trial.arguments, strict=True)
                }
                raise MismatchError(
                    f"{self.function.name} on {cpu.name}: {difference}\narguments by lane: {arguments_by_lane}"
                )


def _is_buffer_addressable(trace):
    """Virtual addresses and the base address of a buffer descriptor have 48 bits."""
    return max([*trace.loaded, *trace.memory.bytes], default=0) < 1 << 48


def _has_data_race(writer, other):
    """The order of lanes is undefined, so two lanes may share a stored byte only by storing one value."""
    other_bytes = other.memory.bytes
    return any(
        address in other.loaded or other_bytes.get(address, byte) != byte
        for address, byte in writer.memory.bytes.items()
    )


def _find_difference(wave, results, traces):
    for lane, result in results.items():
        if result != traces[lane].result:
            return f"lane {lane} returns {result:#x}, not {traces[lane].result:#x}"
    expected = Memory(wave.memory.fill)
    for lane, trace in traces.items():
        expected.bytes |= trace.memory.bytes
        dropped = [store.value for store in wave.stores if store.lane == lane and not store.is_in_range]
        if dropped != trace.dropped:
            return f"lane {lane} stores {dropped} past the end of a buffer, not {trace.dropped}"
    for address in sorted(expected.bytes.keys() | wave.memory.bytes.keys()):
        if address not in expected.bytes and address >> 16 != KERNARG_ADDRESS >> 16:
            return f"the byte at {address:#x} is stored, but should not be"
        if address in expected.bytes and wave.memory.load_integer(address, 1) != expected.bytes[address]:
            actual_byte = wave.memory.load_integer(address, 1)
            return f"the byte at {address:#x} is {actual_byte:#x}, not {expected.bytes[address]:#x}"
    return None


def reduce_function(text, is_failing):
    """Reduces `text` while `is_failing` holds, by deleting lines and replacing their values."""
    lines, has_changed = text.splitlines(keepends=True), True
    while has_changed:
        has_changed = False
        for index in reversed(range(1, len(lines) - 1)):
            if reduced_lines := next(
                (
                    candidate
                    for candidate in _generate_reductions(lines, index)
                    if is_failing("".join(candidate))
                ),
                None,
            ):
                lines, has_changed = reduced_lines, True
    return "".join(lines)


def _generate_reductions(lines, index):
    line, before, after = lines[index], lines[:index], lines[index + 1 :]
    if match := re.match(r"\s*ret (i\d+) %", line):
        yield [*before, f"  ret {match[1]} 0\n", *after]
    elif match := re.match(r"\s*(%[\w.]+) = (.*)", line):
        name_pattern = re.compile(re.escape(match[1]) + r"(?![\w.])")
        replacements = re.findall(r"%[\w.]+", match[2]) + re.findall(r"%[\w.]+", lines[0])
        for replacement in (
            dict.fromkeys([*replacements, "1"]) if name_pattern.search("".join(after)) else [""]
        ):
            yield before + [name_pattern.sub(replacement, later_line) for later_line in after]
    elif "ret " not in line:
        yield before + after

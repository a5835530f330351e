"""Reference execution of a function for one lane, with LLVM's JIT.

Memory accesses, IDs and buffer stores become Python callbacks. The verifier's semantics is used
only to detect inputs that yield poison.
"""

import ctypes
import ctypes.util
import re
from dataclasses import dataclass, field
from functools import cache

import llvmlite.binding as binding

from testlib.amdgpu.programs import BUFFER_STORE, POINTER
from verifier.amdgpu.emulator.call import get_argument_width, get_result_width
from verifier.amdgpu.emulator.memory import Memory, list_addresses
from verifier.ir.parser.module import load_module
from verifier.ops.op import InstructionContext, StateValue
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.transforms.overflow_intrinsics import raise_overflow_intrinsics

SLOT_SIZE = 16  # bytes for each argument and the result
_WORD = ctypes.c_uint64
_HOOK = ctypes.CFUNCTYPE(None, _WORD, _WORD, _WORD, ctypes.c_void_p)
_LOAD, _STORE, _ID, _BUFFER = range(4)
_ID_CALL = re.compile(r"call i32 @(llvm\.amdgcn\.work\w+\.id\.[xyz])\(\)")


@dataclass
class Trace:
    """`memory` holds only what the lane stored. `inputs` are its loads and ids, in order."""

    memory: Memory
    ids: dict
    result: int = 0
    loaded: set = field(default_factory=set)
    inputs: list = field(default_factory=list)
    dropped: list = field(default_factory=list)


@cache
def get_host_target():
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    if runtime := ctypes.util.find_library("gcc_s"):  # It provides 128-bit division.
        binding.load_library_permanently(runtime)
    return binding.Target.from_default_triple()


class ReferenceExecutor:
    def __init__(self, text):
        """`text` defines one function, with one instruction per line."""
        (self.function,) = load_module(text).functions
        raise_overflow_intrinsics(self.function)
        self.id_names = _ID_CALL.findall(text)
        self._hook = _HOOK(self._handle_callback)
        module = binding.parse_assembly(self._build_host_ir(text))
        self._engine = binding.create_mcjit_compiler(module, get_host_target().create_target_machine(opt=1))
        self._engine.finalize_object()
        self._entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._engine.get_function_address("entry"))
        self._is_poison = _compile_poison_check(self.function)

    def run(self, arguments, ids, fill):
        """Returns the trace, or None if the result, an address, or a stored or frozen value is poison."""
        self._trace = trace = Trace(Memory(fill), ids)
        slots = b"".join(argument.to_bytes(SLOT_SIZE, "little") for argument in arguments)
        io_buffer = ctypes.create_string_buffer(slots, len(slots) + SLOT_SIZE)
        self._entry(io_buffer)
        trace.result = int.from_bytes(io_buffer.raw[:SLOT_SIZE], "little") % 2 ** get_result_width(
            self.function
        )
        return None if self._is_poison(*arguments, *trace.inputs)[0] else trace

    def _handle_callback(self, kind, address, bits, buffer):
        trace, size = self._trace, (bits + 7) // 8
        value = int.from_bytes(ctypes.string_at(buffer, size), "little") % 2**bits
        if kind == _STORE:
            trace.memory.store_integer(address, size, value)
        elif kind == _BUFFER:
            data, low, high, records, _, offset, extra = (value >> 32 * i & 0xFFFFFFFF for i in range(7))
            if offset + 4 <= records:
                trace.memory.store_integer(low + (high << 32) + offset + extra, 4, data)
            else:
                trace.dropped.append(data)
        else:
            if kind == _LOAD:
                trace.loaded.update(list_addresses(address, size))
            value = (
                trace.memory.load_integer(address, size)
                if kind == _LOAD
                else trace.ids[self.id_names[address]]
            )
            trace.inputs.append(value % 2**bits)
            ctypes.memmove(buffer, value.to_bytes(size, "little"), size)

    def _build_host_ir(self, text):
        hook = f"call void inttoptr (i64 {ctypes.cast(self._hook, ctypes.c_void_p).value} to ptr)"
        lines = ["define void @entry(ptr %.io) {", "%.buffer = alloca [32 x i8], align 16"]
        for index, argument in enumerate(self.function.arguments):
            lines.append(f"%.a{index} = getelementptr i8, ptr %.io, i32 {SLOT_SIZE * index}")
            lines.append(f"{argument.name} = load {argument.type}, ptr %.a{index}, align 1")
        pointer = re.escape(POINTER)

        def format_callback(kind, address, bits):
            return f"{hook}(i64 {kind}, {address}, i64 {bits}, ptr %.buffer)"

        for line in re.search(r"(?s)define [^\n]*\n(.*?)\n}", text)[1].splitlines():
            if match := re.match(rf"\s*(\S+) = load i(\d+), ({pointer} [^,]+)", line):
                lines += [
                    format_callback(_LOAD, match[3], match[2]),
                    f"{match[1]} = load i{match[2]}, ptr %.buffer",
                ]
            elif match := re.match(rf"\s*store i(\d+) ([^,]+), ({pointer} [^,]+)", line):
                lines += [
                    f"store i{match[1]} {match[2]}, ptr %.buffer",
                    format_callback(_STORE, match[3], match[1]),
                ]
            elif match := _ID_CALL.search(line):
                index = self.id_names.index(match[1])
                lines += [
                    format_callback(_ID, f"i64 {index}", 32),
                    f"{line.split()[0]} = load i32, ptr %.buffer",
                ]
            elif match := re.search(
                rf"@{BUFFER_STORE}\((.*?), (<4 x i32> (?:<.*>|\S+)), (.*?), (.*?),", line
            ):
                for operand, offset in zip(match.groups(), (0, 4, 20, 24), strict=True):
                    lines.append(f"%.b{len(lines)} = getelementptr i8, ptr %.buffer, i32 {offset}")
                    lines.append(f"store {operand}, ptr %.b{len(lines) - 1}, align 4")
                lines.append(format_callback(_BUFFER, "i64 0", 224))
            elif match := re.match(r"\s*ret (.*)", line):
                lines += [f"store {match[1]}, ptr %.io, align 1"] * (match[1] != "void") + ["ret void"]
            else:
                lines.append(line)
        return "\n".join([*lines, "}"])


def _compile_poison_check(function):
    """Returns a predicate for poison or UB, whose parameters are the arguments and `Trace.inputs`."""
    inputs, values, poisons = [], {}, []

    def add_input(value, bits):
        inputs.append(t.var(f"x{len(inputs)}", bits))
        values[value] = StateValue(inputs[-1])

    for argument in function.arguments:
        add_input(argument, get_argument_width(argument))
    for instruction in function.list_instructions():
        operands = [
            values.get(value) or StateValue(t.const(value.const or 0, value.width or 64))
            for value in instruction.operands
        ]
        if instruction.op and not instruction.op.is_nondeterministic:
            effect = instruction.op.apply_semantics(
                InstructionContext(instruction.flags, tuple(value.width for value in instruction.results)),
                operands,
            )
            values.update(zip(instruction.results, effect.values, strict=True))
            poisons.append(effect.ub)
            continue
        poisons += [value.poison for value in operands]
        if instruction.op:
            values[instruction] = operands[0]
        elif instruction.opcode in ("load", "call") and instruction.width and not instruction.lanes:
            add_input(instruction, instruction.width)
    return compile_terms([d.build_disjunction(poisons)], inputs)

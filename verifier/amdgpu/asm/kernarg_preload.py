"""Checks that the two entry points of a kernel with preloaded arguments reach its body in the same state.

Firmware that preloads arguments into SGPRs starts the kernel 256 bytes after its label. Older firmware starts it at
the label, where a prologue loads the same SGPRs. A proof from the label then covers both.
"""

import re

from verifier.amdgpu.asm.descriptor import USER_SGPRS, Descriptor
from verifier.amdgpu.asm.directives import Alignment
from verifier.amdgpu.asm.parser import AsmFunction, Statement
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.support.diagnostics import Unsupported

_LOAD = re.compile(r"s_load_dword\w* s\[?(\d+)(?::(\d+)\])?, s\[(\d+):\d+\], (0x[0-9a-f]+|0)")
_ENTRY_OFFSET = 256
_MAX_LOAD_COUNT = 16  # This keeps the prologue shorter than `_ENTRY_OFFSET`.


def _format_statement(statement: Statement) -> str:
    operands = ", ".join(token.text for token in statement.operands)
    return " ".join(
        filter(None, [statement.mnemonic.text, operands, *(token.text for token in statement.modifiers)])
    )


def check_preload_prologue(
    asm_function: AsmFunction, descriptor: Descriptor, kernarg_register: PhysicalRegister | None
) -> None:
    """Raises `MachineFault` if the prologue and `descriptor` assign different arguments to an SGPR."""
    values, statements = descriptor.values, asm_function.statements
    first_sgpr = sum(size * values[f"user_sgpr_{name}"] for name, size in USER_SGPRS.items())
    preloaded = range(first_sgpr, first_sgpr + values["user_sgpr_kernarg_preload_length"])
    texts = list(map(_format_statement, statements[: _MAX_LOAD_COUNT + 2]))
    load_count = 0
    while load_count < len(texts) and (load := _LOAD.fullmatch(texts[load_count])):
        first, last, base = int(load[1]), int(load[2] or load[1]), int(load[3])
        offset = 4 * (values["user_sgpr_kernarg_preload_offset"] + first - first_sgpr)
        is_preloaded = first in preloaded and last in preloaded and int(load[4], 16) == offset
        if not (is_preloaded and kernarg_register and base == kernarg_register.number):
            message = "the prologue loads SGPRs with other values than the descriptor preloads"
            raise MachineFault(message, statements[load_count].span)
        load_count += 1
    position = asm_function.position
    is_aligned = position.section.contents[position.item_count + load_count + 2 :][:1] == [
        Alignment(_ENTRY_OFFSET)
    ]
    body_labels = [label for label, index in asm_function.labels.items() if index == load_count + 2]
    if not is_aligned or not any(
        texts[load_count : load_count + 2] == ["s_waitcnt lgkmcnt(0)", f"s_branch {label}"]
        for label in body_labels
    ):
        raise Unsupported(
            "this prologue of a kernel with preloaded arguments is not modelled", asm_function.span
        )

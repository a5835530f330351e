"""Validates short assembly snippets against IR, in process."""

from testlib.amdgpu.differential import PAL
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module

PTR = "ptr addrspace(1)"
ENTRY_WAIT, RETURN = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", "s_setpc_b64 s[30:31]"
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"


def validate_module(text, assembly, cpu="gfx900", triple=PAL, timeout=30):
    listing = parse_assembly(assembly, "code.s")
    return [
        validate_function(function, listing.get_function(function.name), CPUS[cpu], triple, timeout)
        for function in load_module(text).functions
    ]


def validate_snippet(header, body, code, cpu="gfx900", prologue=ENTRY_WAIT, timeout=30):
    """Validates `code` against the IR function. Semicolons separate the lines of `body` and `code`."""
    text = f"define {header} {{\n{body.replace(';', chr(10))}\n}}\n"
    epilogue = [RETURN] if "amdgpu_" not in header else ["s_endpgm"] * ("void" in header)
    (result,) = validate_module(
        text, "\n".join(["f:", prologue, *code.split(";"), *epilogue]), cpu, timeout=timeout
    )
    return result


def replace_once(code, old_text, new_text):
    assert code.count(old_text) == 1, f"{old_text!r} must occur exactly once"
    return code.replace(old_text, new_text)

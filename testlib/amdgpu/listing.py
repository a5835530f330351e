"""Extracts the instructions of one function from assembly text."""

from verifier.amdgpu.asm.parser import parse_assembly

CONTROL_MNEMONICS = ("s_waitcnt", "s_nop", "s_setpc_b64", "s_endpgm")


def list_instructions(assembly, name="f"):
    lines = assembly.splitlines()
    return [
        lines[statement.span.line - 1].strip()
        for statement in parse_assembly(assembly).get_function(name).statements
    ]


def list_mnemonics(assembly, name="f"):
    mnemonics = [line.split()[0] for line in list_instructions(assembly, name)]
    return [mnemonic for mnemonic in mnemonics if mnemonic not in CONTROL_MNEMONICS]

"""Looks up opcodes by their mnemonic on each subtarget."""

from functools import cache
lazy from difflib import get_close_matches

from verifier.amdgpu.isa.opcode import MASK, Encoding, Opcode
from verifier.amdgpu.isa.opcodes import OPCODES
from verifier.amdgpu.isa.unselected_opcodes import UNSELECTED_OPCODES
from verifier.amdgpu.subtarget import Subtarget
lazy from verifier.amdgpu.real_names import is_real_mnemonic_part


@cache
def get_opcodes_by_mnemonic(subtarget: Subtarget) -> dict[tuple[str, str], Opcode]:
    """Return the opcodes of `subtarget` by mnemonic and suffix, without the per-lane mask opcodes.

    SDWA entries are also omitted: the decoder applies the selectors to the base opcode.
    """
    table: dict[tuple[str, str], Opcode] = {}
    for opcode in (*UNSELECTED_OPCODES, *OPCODES.values()):
        form = opcode.get_form(subtarget)
        has_mask_operand = any(operand_type.bank is MASK for operand_type in opcode.operands + opcode.results)
        if (
            form
            and opcode.op
            and form.encoding is not Encoding.SDWA
            and not (has_mask_operand and form.encoding is Encoding.SALU)
        ):
            table.setdefault((form.mnemonic, form.suffix), opcode)
    return table


def suggest_mnemonic(name: str, subtarget: Subtarget) -> str:
    """Return a hint if the operation in `name` is misspelt. The unit, type and qualifiers must match exactly."""
    unit, operation, *qualifiers = *name.split("_"), ""
    known_mnemonics = [(*mnemonic.split("_"), "") for mnemonic, _ in get_opcodes_by_mnemonic(subtarget)]
    known_operations = {
        form.mnemonic.split("_")[1]
        for opcode in (*UNSELECTED_OPCODES, *OPCODES.values())
        for form in opcode.forms.values()
        if form
    }
    if operation in known_operations or is_real_mnemonic_part(operation):
        return ""
    candidates = {words[1] for words in known_mnemonics if words[0] == unit and list(words[2:]) == qualifiers}
    matches = get_close_matches(operation, sorted(candidates), n=1, cutoff=0.65)
    return f"did you mean '{name.replace(f'_{operation}', f'_{matches[0]}', 1)}'?" if matches else ""

"""The result of exporting several rules as one source file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from verifier.export.cpp.syntax import NameTable
from verifier.support.diagnostics import Unsupported
from verifier.verification.proved_rule import ProvedRule


class BackEndOnly(Unsupported):
    """The rule belongs to another part of a compiler than the output format, so omitting it is no failure."""


@dataclass(frozen=True)
class SourceExport:
    """Each rule is a key of either `function_names` or `refusals`."""

    text: str
    function_names: Mapping[ProvedRule, str]
    refusals: Mapping[ProvedRule, Unsupported]


def emit_rule_functions(
    proved_rules: Sequence[ProvedRule],
    names: NameTable,
    prefix: str,
    emit_function: Callable[[ProvedRule, str], tuple[str, str]],
) -> tuple[SourceExport, dict[ProvedRule, str]]:
    """Return the definitions of one function per rule, and the root opcode of each rule that is not refused."""
    function_names, refusals, opcodes, definitions = {}, {}, {}, []
    for proved in proved_rules:
        name = names.create_function_name(prefix, proved.rule.name)
        try:
            opcodes[proved], definition = emit_function(proved, name)
        except Unsupported as error:
            refusals[proved] = error
            continue
        function_names[proved] = name
        definitions.append(definition + "\n")
    return SourceExport("".join(definitions), function_names, refusals), opcodes

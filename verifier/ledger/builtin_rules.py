"""The built-in rules. Their proofs are recorded in the ledger, so loading them does not import Z3."""

from collections.abc import Iterator
from pathlib import Path

import verifier
from verifier.dsl.lexer import RuleText, lex_rules
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ledger import file_format
from verifier.support.diagnostics import InputError, read_text
from verifier.support.files import get_data_directory, hash_files
from verifier.verification.proved_rule import ProofScope, ProvedRule
lazy from verifier.dsl.parser import parse_rule
lazy from verifier.verification.certify import certify_rule


def list_builtin_rule_files() -> list[Path]:
    return sorted((get_data_directory() / "rules").rglob("*.opt"))


def hash_builtin_rules() -> str:
    """A hash of the built-in rules, their ledger and the source code of the package."""
    source_files = sorted(Path(verifier.__file__).parent.rglob("*.py"))
    return hash_files(
        [*list_builtin_rule_files(), get_data_directory() / file_format.LEDGER_PATH, *source_files]
    )


def read_builtin_rule_texts() -> Iterator[tuple[RuleText, ProofScope]]:
    """Each built-in rule, unparsed, with its proof scope. Raises `InputError` for a rule that is not in the ledger."""
    scopes_by_digest = {
        entry.digest: entry.coverage
        for entry in file_format.read_ledger(get_data_directory() / file_format.LEDGER_PATH)
    }
    for path in list_builtin_rule_files():
        for text in lex_rules(read_text(str(path)), str(path)):
            if text.error or text.digest not in scopes_by_digest:
                hint = "record the proof with `verify rules/ --update`, or reinstall the package"
                raise text.error or InputError(
                    f"the rule '{text.name}' has no proof in the ledger", text.span, hint
                )
            yield text, scopes_by_digest[text.digest]


def load_builtin_rules(opcode_registry: OpcodeRegistry) -> list[ProvedRule]:
    return [
        certify_rule(parse_rule(text, opcode_registry), scope) for text, scope in read_builtin_rule_texts()
    ]

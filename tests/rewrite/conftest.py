import re

import pytest

from testlib.ir import load_rewritable_module
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ir.parser.module import load_module
from verifier.ir.printer import print_module
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.rewriter import Rewriter
from verifier.rewrite.target_info import TargetInfo
from verifier.verification.batch import prove_rule_text


@pytest.fixture
def rewrite():
    """Applies rules, as text or proved, to a module. Returns the lines of its first function's body."""

    def apply_rules(rules, text, target=None, **options):
        proved_rules = prove_rule_text(rules, OpcodeRegistry()) if isinstance(rules, str) and rules else rules
        rewriter = Rewriter(
            RuleLibrary.from_rules(proved_rules), "combine", target or TargetInfo(), **options
        )
        module = load_rewritable_module(text, "in.ll")
        for function in module.functions:
            rewriter.rewrite_function(function)
        printed = print_module(module)
        load_module(printed)  # LLVM's verifier must accept it
        body = re.search(r"^define .*\n((?:.*\n)*?)\}", printed, re.MULTILINE)[1]
        return [line.partition(";")[0].strip() for line in body.splitlines() if line]

    return apply_rules


@pytest.fixture
def divergent_target_class():
    """A `Target` subclass on which only `inreg` arguments are uniform."""

    class DivergentTarget(TargetInfo):
        name = "lanes"

        def is_divergent(self, value):
            return "inreg" not in getattr(value, "attributes", ())

    return DivergentTarget

"""Counts the instructions of printed LLVM IR, to compare the combiner with InstCombine."""

import re

INSTCOMBINE = "-passes=instcombine<no-verify-fixpoint>"


def extract_function_bodies(text):
    return dict(re.findall(r"^define [^@]*@([^(]+)\(.*\n((?:.*\n)*?)\}", text, re.MULTILINE))


def count_instructions(body):
    """Every instruction counts, `freeze` too. Labels, debug records and switch cases do not."""
    return len(re.findall(r"^  [%a-z]", body, re.MULTILINE))

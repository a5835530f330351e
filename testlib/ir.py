"""Parses IR for tests."""

from verifier.ir.llvm_frontend import SourceFile
from verifier.ir.parser.module import load_module
from verifier.transforms.overflow_intrinsics import raise_overflow_intrinsics


def canonicalize_text(text):
    """The module as LLVM prints it. Raises `InputError` if LLVM rejects it."""
    return SourceFile(text, "").canonicalize_text()


def load_rewritable_module(text, file="<module>"):
    """The module in the form that the combiner gives to the rewriter."""
    module = load_module(text, file)
    for function in module.functions:
        raise_overflow_intrinsics(function)
    return module


def map_values_by_name(function):
    return {value.name: value for value in (*function.arguments, *function.list_instructions())}

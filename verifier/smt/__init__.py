"""Satisfiability checking for formulas over terms, independent of rules and LLVM IR."""

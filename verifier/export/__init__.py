"""Writes rules for other tools: LLVM IR pairs, SMT-LIB queries and lit tests."""

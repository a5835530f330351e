"""Exports proved rules as C++ for LLVM, from the matcher IR of `verifier.rewrite.matcher`."""

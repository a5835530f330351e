"""Translation validation of pairs of LLVM IR functions."""

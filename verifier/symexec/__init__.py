"""The semantics of LLVM IR above single operations. It imports no solver and no target."""

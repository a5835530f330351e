"""The only reader of LLVM IR. It reads the canonical text that LLVM prints for a module that it has verified."""

"""The program graph, and LLVM text in and out."""

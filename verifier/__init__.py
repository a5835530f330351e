"""Proves compiler peephole rules for every width, and compiles with them."""

DISTRIBUTION = "rewrite-verifier"

"""The semantics of operations, and of the functions that preconditions call."""

"""Runs the output of `verify export --format dag` on a SelectionDAG."""

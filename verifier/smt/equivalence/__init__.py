"""Equivalence checking of large terms of concrete widths."""

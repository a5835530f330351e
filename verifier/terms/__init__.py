"""Bit-vector terms with concrete or symbolic widths, in which all semantics are expressed."""

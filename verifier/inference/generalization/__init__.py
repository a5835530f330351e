"""Generalises a concrete pair of functions to a rule over all widths and constants."""

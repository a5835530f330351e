"""Analyses of a rule set: rewrite cycles, shadowed rules, and functions on which a rule fires."""

"""Transformations of the IR that are not rules."""

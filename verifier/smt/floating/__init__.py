"""Decides formulas that have floating-point arithmetic."""

"""Rewrites formulas into equivalent, simpler ones."""

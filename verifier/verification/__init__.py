"""Turns rules and pairs of functions into results."""

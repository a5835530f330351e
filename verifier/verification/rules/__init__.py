"""Verifies rules, for every width."""

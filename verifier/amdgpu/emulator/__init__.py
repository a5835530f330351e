"""Runs decoded assembly on a concrete wave."""

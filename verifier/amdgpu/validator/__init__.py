"""Proves that assembly refines its IR. It imports nothing from the code generator."""

"""Parses and decodes assembly, and runs the checks that do not depend on register values."""

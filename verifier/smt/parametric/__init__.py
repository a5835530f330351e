"""Decision procedures for formulas with width variables."""

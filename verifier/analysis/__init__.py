"""Static analyses of IR values: known bits, divergence, undef and poison, and dominance."""

"""Long-running measurements. Run one with `python -m benchmarks.NAME`."""

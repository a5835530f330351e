"""Results as text, as JSON, and as the files of `--report`."""

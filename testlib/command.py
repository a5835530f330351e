"""Runs `verify` in a subprocess."""

import subprocess
import sys


def run_verify(*arguments, **options):
    command = [sys.executable, "-m", "verifier", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)

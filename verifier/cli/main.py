"""Dispatches to a command, and converts errors to messages and exit statuses."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module

lazy import typer

from verifier.support.imports import enable_lazy_imports
lazy from verifier.report.terminal import print_diagnostic
lazy from verifier.support.diagnostics import InputError, Unsupported

#: Modules of this package that define `run_command`. Only the selected module is imported.
COMMANDS = ("prove", "combine", "compile", "asm", "run", "impact", "export", "infer", "generalize")


def run_cli(arguments: list[str]) -> int:
    has_command_name = bool(arguments) and arguments[0] in COMMANDS
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    module = import_module(f"verifier.cli.{arguments[0] if has_command_name else 'prove'}")
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(module.run_command)
    try:
        app(arguments[has_command_name:], prog_name=" ".join(["verify", *arguments[:has_command_name]]))
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except InputError as error:
        print_diagnostic(str(error))
        return 1 if isinstance(error, Unsupported) else 2
    return 0


def main() -> None:
    enable_lazy_imports()
    gc.set_threshold(200_000, 20, 100)  # Nearly everything that a command allocates lives until exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Also terminates the worker processes.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = run_cli(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            print(f"error: {error}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Discards the unflushed output.
        status = 2
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # Every file is closed and every worker has ended. Finalisation would only free memory.

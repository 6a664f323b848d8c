"""The `tinygrad-rnn` command. This package parses arguments; the library does the work."""

import argparse
import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from . import course, language, pictures

INTERRUPTED, PIPE_CLOSED = 130, 141  # the exit codes that a shell gives for these


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or with the process's own. Returns the exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows code page lacks most characters
    usual_format, warnings.formatwarning = warnings.formatwarning, _warning_line
    try:
        return _run(argv)
    except OSError:  # `_run` reports all others, so this one is about our own output
        # Whoever read it has left, as `head` does. Python's last flush, on exit, must not fail as well.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, sys.stdout.fileno())
        os.dup2(nowhere, sys.stderr.fileno())
        return PIPE_CLOSED
    finally:
        warnings.formatwarning = usual_format


def _run(argv: Sequence[str] | None) -> int:
    parser = _Parser(prog="tinygrad-rnn", description="See backpropagation through time at work.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    pictures.add_commands(commands)
    language.add_commands(commands)
    course.add_commands(commands)
    try:
        try:
            arguments = parser.parse_args(argv)
            return int(arguments.run(arguments) or 0)
        finally:
            print(end="", flush=True)
    except (ValueError, OSError, ImportError) as error:  # the library's errors name their cause and remedy
        if _is_closed_pipe(error):
            raise
        print(f"tinygrad-rnn: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED


def _is_closed_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None  # Windows calls a write to a closed pipe an invalid argument
    return isinstance(error, BrokenPipeError)


def _warning_line(message: Warning | str, *_: Any, **__: Any) -> str:
    """A command's user has no line of code to be pointed at."""
    return f"tinygrad-rnn: warning: {message}\n"

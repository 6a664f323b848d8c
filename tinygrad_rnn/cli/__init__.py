"""The `tinygrad-rnn` command. This package parses arguments; the library does the work."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from . import language, pictures


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="tinygrad-rnn", description="See backpropagation through time at work.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    pictures.add_commands(commands)
    language.add_commands(commands)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments) or 0)
    except (ValueError, OSError, ImportError) as error:  # the library's errors name their cause and remedy
        print(f"tinygrad-rnn: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130

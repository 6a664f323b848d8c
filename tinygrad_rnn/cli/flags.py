"""What the commands' parsers share. A senseless value of a flag gets one clear line."""

import argparse
import math
from collections.abc import Callable
from typing import Any, TypeVar

Number = TypeVar("Number", int, float)


def command(commands: Any, name: str, summary: str, run: Callable[[argparse.Namespace], None]) -> Any:
    """A new parser among argparse's subparsers."""
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(run=run)
    return parser


def between(kind: type[Number], low: float, high: float = math.inf) -> Callable[[str], Number]:
    """A finite number of this kind, from `low` to `high`, both included."""
    wanted = "an integer" if kind is int else "a number"
    wanted += f" of at least {low:,}" if high == math.inf else f" from {low:,} to {high:,}"

    def parse(text: str) -> Number:
        try:
            number = kind(text)
            if low <= number <= high and number != math.inf:
                return number
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return parse

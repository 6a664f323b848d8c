"""What `diagnose()` returns, and how it prints."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..tensors import Value
from ..tracing.cells import Cell

WIDTH = 100


@dataclass(frozen=True)
class Finding:
    """One thing that was measured in a run, and may keep the model from learning. It holds no part of the run."""

    kind: str
    message: str  # what was measured, and where
    advice: str  # what to try
    numbers: dict[str, float]
    layer: int | None = None  # None outside the recurrent layers
    steps: range | None = None
    names: tuple[str, ...] = ()  # of the gates, the weights or the op
    cause: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}\nTry: {self.advice}"


class Findings(list[Finding]):
    """A list of findings, the likeliest cause first. It prints as advice."""

    def __init__(self, findings: Iterable[Finding] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(findings)
        self._notes = list(notes)

    def __repr__(self) -> str:
        lines = [] if self else ["Nothing was found in this run."]
        first_to_advise: dict[str, int] = {}
        for number, finding in enumerate(self, 1):
            first = first_to_advise.setdefault(finding.advice, number)
            advice = finding.advice if first == number else f"As for {first}."
            lines += [_wrapped(f"{number}. ", f"{finding.kind}: {finding.message}"), _wrapped("   ", f"Try: {advice}")]
        return "\n".join([*lines, *(textwrap.fill(note, WIDTH) for note in self._notes)])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # a notebook would otherwise print it as a plain list


def _wrapped(start: str, text: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=start, subsequent_indent="   ", break_on_hyphens=False)


def steps_of(cells: Iterable[Cell]) -> range:
    columns = [cell.column for cell in cells]
    return range(min(columns), max(columns) + 1)


def steps_in_words(steps: range) -> str:
    return f"step {steps[0]}" if len(steps) == 1 else f"steps {steps[0]} to {steps[-1]}"


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def rounded(number: float) -> str:
    """To three digits, as 2000 and not 2e+03."""
    return f"{float(f'{number:.3g}'):g}"


def name_of(value: Value) -> str:
    return value.name or f"a tensor of shape {value.shape}"


def name_and_shape(weight: Value) -> str:
    """Many layers have a "weight" and a "bias"."""
    return f"{weight.name or 'a tensor'} of shape {weight.shape}"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last

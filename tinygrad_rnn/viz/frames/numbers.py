"""One number format for a whole deck, in which every sum adds up as it is printed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...tensors import Array
from ..text import number

TOO_LARGE = 1e4  # to be written with decimals


class Entry(NamedTuple):
    """One number, with the bytes of its table and its position there."""

    x: float
    place: tuple[bytes, int] | None = None


def entries(table: Array) -> list[Entry]:
    data = table.tobytes()
    return [Entry(x, (data, i)) for i, x in enumerate(table.ravel().tolist())]


class Digits:
    """Rounds to `decimals`, with halves away from 0. A table is printed the same wherever it appears."""

    def __init__(self, decimals: int, settled: dict[Entry, int] | None = None) -> None:
        self.decimals, self.scale = decimals, 10**decimals
        self.settled = dict(settled or {})  # in units of the last digit; with no place, for the same number elsewhere

    def units(self, entry: Entry) -> int:
        rounded = int(math.copysign(math.floor(abs(entry.x) * self.scale + 0.5), entry.x))
        return self.settled.get(entry, self.settled.get(Entry(entry.x), rounded))

    def settle(self, entry: Entry, units: int | None = None) -> None:
        if abs(entry.x) < TOO_LARGE:
            self.settled[entry] = self.units(entry) if units is None else units
            self.settled.setdefault(Entry(entry.x), self.settled[entry] if entry.x else 0)

    def add_up(self, terms: Sequence[Entry], total: Entry) -> None:
        """The largest remainder method: round the other way those terms that are nearest to half way.

        A term that is exact, or is printed elsewhere, stays as it is. If no other is left, the total gives way.
        """
        if not all(abs(entry.x) < TOO_LARGE for entry in [*terms, total]):
            return
        units = {term: self.units(term) for term in terms}
        gap = self.units(total) - sum(units[term] for term in terms)
        step = 1 if gap > 0 else -1
        free = [term for term in terms if (term if total in self.settled else Entry(term.x)) not in self.settled]
        for remainder, term in sorted((step * (units[term] - term.x * self.scale), term) for term in free)[: abs(gap)]:
            units[term] += step if remainder < -0.01 else 0
        for term in terms:
            self.settle(term, units[term])
        self.settle(total, sum(units[term] for term in terms))

    def text(self, x: float, place: tuple[bytes, int] | None = None) -> str:
        """Only 0 is written as 0."""
        units = self.units(Entry(x, place)) if abs(x) < TOO_LARGE else None
        text = number(x) if units is None or x == units == 0 else f"{units / self.scale:.{self.decimals}f}"
        return text.replace("-", "−")

    def size(self, x: float) -> str:
        """A norm or a scale, which is never rounded away."""
        return self.text(x) if x * self.scale >= 1 else number(x).replace("-", "−")

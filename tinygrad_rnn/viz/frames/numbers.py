"""One number format for a whole deck, in which every sum adds up as it is printed."""

import math
from collections.abc import Sequence

from ..text import number

TOO_LARGE = 1e4  # to be written with decimals


class Digits:
    """Rounds to `decimals`, with halves away from 0. A number is printed the same wherever it appears."""

    def __init__(self, decimals: int, settled: dict[float, int] | None = None) -> None:
        self.decimals, self.scale = decimals, 10**decimals
        self.settled = dict(settled or {})  # by a number's size, how it is printed, in units of the last digit

    def units(self, x: float) -> int:
        size = self.settled.get(abs(x), math.floor(abs(x) * self.scale + 0.5))
        return size if x > 0 else -size

    def settle(self, x: float, units: int | None = None) -> None:
        if 0 < abs(x) < TOO_LARGE:
            self.settled[abs(x)] = (self.units(x) if units is None else units) * (1 if x > 0 else -1)

    def add_up(self, terms: Sequence[float], total: float) -> None:
        """The largest remainder method: round the other way those terms that are nearest to half way.

        A term that is exact, or is settled already, stays as it is. If no other is left, the total gives way.
        """
        if not all(abs(x) < TOO_LARGE for x in [*terms, total]):
            return
        gap, sizes = self.units(total) - sum(map(self.units, terms)), list(map(abs, terms))
        step = 1 if gap > 0 else -1
        free = [x for x in terms if abs(x) not in self.settled and sizes.count(abs(x)) == 1]
        for remainder, x in sorted((step * (self.units(x) - x * self.scale), x) for x in free)[: abs(gap)]:
            if remainder < -0.01:
                self.settle(x, self.units(x) + step)
        for x in terms:
            self.settle(x)
        self.settle(total, sum(map(self.units, terms)))

    def text(self, x: float) -> str:
        """Only 0 is written as 0."""
        is_plain = 0 < abs(x) < TOO_LARGE
        return (f"{self.units(x) / self.scale:.{self.decimals}f}" if is_plain else number(x)).replace("-", "−")

    def size(self, x: float) -> str:
        """A norm or a scale, which is never rounded away."""
        return self.text(x) if x * self.scale >= 1 else number(x).replace("-", "−")

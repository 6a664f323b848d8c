"""From keys to digits, shades and widths. `numbers.js` does the same for the player."""

import math
from collections.abc import Iterable

import numpy as np

from ...norms import joint_norm
from ...tensors import Array
from ..style import GRADIENT, LAYER_COLOURS
from ..text import number, superscript
from ..worked.data import Key, Tables
from .items import Sum, Table

# By whether it is a gradient: the colour of what is positive, and in a heat map of what is negative.
HEAT_COLOURS = {False: (LAYER_COLOURS[0], "#A87400"), True: (GRADIENT, "#5B3FA0")}
SHADES = 16
THINNEST, THICKEST, DECADES = 1.0, 5.0, 3  # an arrow is thinnest this many powers of ten below the largest


class Numbers:
    def __init__(self, values: Tables, grads: Tables) -> None:
        self.values, self.grads = values, grads

    @np.errstate(all="ignore")
    def total(self, keys: Sum, table: Table) -> Array:
        tables = self.grads if table.is_gradient else self.values
        found = [tables[key] for key in keys if key in tables]
        return np.array(found).sum(0).reshape(table.shape) if found else np.zeros(table.shape)

    def largest(self, table: Table, peers: Iterable[Sum] = ()) -> float:
        """Of the finite elements."""
        totals = [self.total(keys, table) for keys in [table.keys, *peers]]
        return max(float(np.abs(total[np.isfinite(total)]).max(initial=0)) for total in totals)

    def norm(self, keys: Iterable[Key]) -> float:
        return joint_norm(self.grads[key] for key in keys if key in self.grads)


def power_and_decimals(largest: float) -> tuple[int, int]:
    """A table's power of ten, and how many decimals then fit."""
    if largest == 0 or 0.1 <= largest < 9.995:
        return 0, 2
    if 0.01 <= largest < 0.1:
        return 0, 3
    if 9.995 <= largest < 999.5:
        return 0, 1 if largest < 99.95 else 0
    return int(f"{largest:.2e}".split("e")[1]), 2


def digits(x: float, power: int, decimals: int) -> str:
    """Only 0 is written as 0. Three decimals go without the 0 before them, to fit the same room."""
    if x == 0 or not math.isfinite(x):
        return number(x).replace("-", "−")
    text = f"{x / 10.0**power:.{decimals}f}".replace("-", "−")
    return text.replace("0.", ".") if decimals == 3 else text


def times_ten_to(power: int) -> str:
    return f"×10{superscript(power)}" if power else ""


def shade(x: float, largest: float) -> float:
    """From 0 to 1, in steps. What is not finite is as dark as can be."""
    if not math.isfinite(x):
        return 1
    return math.floor(SHADES * abs(x) / largest + 0.5) / SHADES if largest else 0


def arrow_width(norm: float, largest: float) -> float:
    if not 0 < norm < math.inf:
        return THINNEST if norm == 0 else THICKEST
    return THINNEST + (THICKEST - THINNEST) * max(0, 1 + math.log10(norm / largest) / DECADES)

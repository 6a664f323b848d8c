"""Words and numbers for labels."""

import math
import unicodedata
from functools import lru_cache

import numpy as np

from ..norms import norm
from ..tensors import Array

# A subscript stands between these two. `visible` replaces them, so no user's text can hold one.
LOWER, RAISE = "\x0e", "\x0f"
_SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥"}
_BELOW = str.maketrans("0123456789tk-+", "₀₁₂₃₄₅₆₇₈₉ₜₖ₋₊")
_ABOVE = str.maketrans("0123456789()-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾⁻")


def visible(text: object, keep_spaces: bool = False) -> str:
    """The text as typed, with a sign for each character that would not show."""

    def sign(character: str) -> str:
        if character.isprintable() and (keep_spaces or character != " "):
            return character
        return _SIGNS.get(character, f"⟨U+{ord(character):04X}⟩")  # few fonts have Unicode's control pictures

    return "".join(map(sign, str(text)))


@lru_cache(4096)
def width_of(text: str, size: float) -> int:
    """A generous guess, in whole points, so that no position depends on how floats are summed."""
    hundredths = sum(105 if unicodedata.east_asian_width(c) in "WF" or c in "WMmw@%" else 63 for c in text)
    hundredths -= 2 * 63 * text.count(LOWER)
    return math.ceil(size * hundredths / 100)


def subscript(text: object) -> str:
    return str(text).translate(_BELOW)


def superscript(text: object) -> str:
    return str(text).translate(_ABOVE)


def number(x: float) -> str:
    """Two or three digits. Only 0 prints as 0."""
    if x == 0 or not math.isfinite(x):
        return "NaN" if math.isnan(x) else "∞" if x > 0 else "-∞" if x < 0 else "0"
    for smallest, decimals in (100, 0), (10, 1), (0.1, 2), (0.01, 3):
        if smallest <= abs(x) < 1e4:
            return f"{x:.{decimals}f}"
    digits, exponent = f"{x:.1e}".split("e")
    return f"{digits}e{int(exponent)}"


def summary(x: Array) -> str:
    """A few elements in full; more by their norm."""
    items = [number(item) if x.dtype.kind == "f" else str(item) for item in np.ravel(x)[:4].tolist()]
    if x.size > 4:
        return f"norm {number(norm(x))}" if x.dtype.kind == "f" else f"[{', '.join(items[:3])}, …]"
    return f"[{', '.join(items)}]" if x.ndim else items[0]

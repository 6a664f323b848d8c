"""Characters to ids and back."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..autograd.arrays import Array

PIECE = 1 << 16  # characters encoded at a time, so that a long text needs no long temporaries


class Vocabulary:
    """The distinct characters of a text. Their ids follow code point order, so every run agrees on them."""

    def __init__(self, text: str) -> None:
        if not text:
            raise ValueError("The text is empty, so it has no vocabulary.")
        self.characters = "".join(sorted(set(text)))
        self._code_points = _code_points(self.characters)

    def __len__(self) -> int:
        return len(self.characters)

    def __repr__(self) -> str:
        return f"Vocabulary({self.characters!r})"

    def encode(self, text: str) -> Array:
        """One id for each character, in the smallest integer type that holds them all."""
        if unknown := set(text).difference(self.characters):
            raise ValueError(_unknown_characters(text, unknown))
        ids = np.empty(len(text), np.min_scalar_type(len(self) - 1))
        for start in range(0, len(text), PIECE):
            ids[start : start + PIECE] = self._code_points.searchsorted(_code_points(text[start : start + PIECE]))
        return ids

    def decode(self, ids: Iterable[Any]) -> str:
        numbers = [int(i) for i in ids]
        if bad := [i for i in numbers if not 0 <= i < len(self)]:
            raise IndexError(f"Got id {bad[0]}, but the {len(self)} ids run from 0 to {len(self) - 1}.")
        return "".join(self.characters[i] for i in numbers)


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _unknown_characters(text: str, unknown: set[str]) -> str:
    named = sorted(unknown)[:5]
    listed = ", ".join(f"{c!r} (U+{ord(c):04X}, line {text.count(chr(10), 0, text.index(c)) + 1})" for c in named)
    more = f" and {len(unknown) - len(named):,} more" if len(unknown) > len(named) else ""
    return f"The model has never seen {listed}{more}. Leave such characters out, or train on a text that has them."

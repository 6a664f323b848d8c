"""Characters to ids and back."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..tensors import Array

PIECE = 1 << 16  # characters encoded at a time, so that a long text needs no long temporaries
LOOKALIKES = ["'’‘ʼ′`´", '"“”„«»″', "-‐‑–—−", " \t\u00a0\u202f\u3000"]  # keyboards type the first of each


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
        self.check(text)
        ids = np.empty(len(text), np.min_scalar_type(len(self) - 1))
        for start in range(0, len(text), PIECE):
            ids[start : start + PIECE] = self._code_points.searchsorted(_code_points(text[start : start + PIECE]))
        return ids

    def decode(self, ids: Iterable[Any]) -> str:
        """The characters that these ids stand for."""
        numbers = ids if isinstance(ids, np.ndarray) and ids.dtype.kind in "iu" else np.array(list(map(int, ids)), int)
        if len(bad := numbers[(numbers < 0) | (numbers >= len(self))]):
            raise IndexError(f"Got id {bad[0]}, but the {len(self)} ids run from 0 to {len(self) - 1}.")
        return bytes(self._code_points[numbers]).decode("utf-32-le", "surrogatepass")

    def check(self, text: str, remedy: str = "Leave such characters out, or train on a text that has them.") -> None:
        """Raise a ValueError if the text has characters that this vocabulary lacks. It names them, then the remedy."""
        unknown = sorted(set(text).difference(self.characters))
        if unknown:
            named = [_described(character, text, self.characters) for character in unknown[:5]]
            more = f" and {len(unknown) - len(named):,} more" if len(unknown) > len(named) else ""
            raise ValueError(f"The model has never seen {', '.join(named)}{more}. {remedy}")


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _described(character: str, text: str, known: str) -> str:
    line = text.count("\n", 0, text.index(character)) + 1
    near = _nearest(character, known)
    hint = f"; did you mean {near!r}, U+{ord(near):04X}?" if near else ""
    return f"{character!r} (U+{ord(character):04X}, line {line}{hint})"


def _nearest(character: str, known: str) -> str | None:
    """A known character that looks like this one, or else is the same letter in another case or with another accent."""
    candidates = [other for group in LOOKALIKES if character in group for other in group]
    candidates.append(character.swapcase())
    same_letter = [other for other in known if _bare(other) == _bare(character)]
    candidates += [other for other in same_letter if other.isupper() == character.isupper()]
    candidates += same_letter
    return next((other for other in candidates if len(other) == 1 and other in known), None)


def _bare(character: str) -> str:
    """In lower case, and without accents."""
    return "".join(part for part in unicodedata.normalize("NFKD", character.lower()) if not unicodedata.combining(part))

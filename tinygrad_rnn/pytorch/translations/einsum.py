"""`einsum` of two operands as one batched matrix product, so that a trace knows it for a layer."""

import math
import string
from typing import Any

from ...tensors import Tensor
from .table import OF_FLOATS, translates


@translates(OF_FLOATS, "einsum")
def _einsum(equation: Any, *operands: Any) -> Tensor | None:
    operands = tuple(operands[0]) if isinstance(operands[0], (tuple, list)) else operands
    if not isinstance(equation, str) or len(operands) != 2 or "->" not in equation:
        return None
    a, b = operands
    left, right, out = _letters(equation, a, b)
    sizes = dict(zip(left + right, a.shape + b.shape))
    takes_a_diagonal = len(set(left)) < len(left) or len(set(right)) < len(right)
    sums_one_operand = not (set(left) ^ set(right)).issubset(out)
    broadcasts = tuple(map(sizes.get, left)) != a.shape or tuple(map(sizes.get, right)) != b.shape
    if takes_a_diagonal or sums_one_operand or broadcasts:
        return None

    batch = [letter for letter in left if letter in right and letter in out]
    summed = [letter for letter in left if letter in right and letter not in out]
    rows = [letter for letter in left if letter not in right]
    columns = [letter for letter in right if letter not in left]

    def as_matrices(x: Tensor, letters: str, down: list[str], across: list[str]) -> Tensor:
        in_order = x.permute([letters.index(letter) for letter in batch + down + across])
        height, width = (math.prod(sizes[letter] for letter in group) for group in (down, across))
        return in_order.reshape([*(sizes[letter] for letter in batch), height, width])

    product = as_matrices(a, left, rows, summed) @ as_matrices(b, right, summed, columns)
    order = batch + rows + columns
    return product.reshape([sizes[letter] for letter in order]).permute([order.index(letter) for letter in out])


def _letters(equation: str, a: Tensor, b: Tensor) -> list[str]:
    """The letters of a, of b and of the result, with a digit for each axis that "..." stands for."""
    left, right, out = equation.replace(" ", "").replace("...", ".").replace("->", ",").split(",")
    unnamed_axes = [x.ndim - len(letters) + 1 for x, letters in [(a, left), (b, right)] if "." in letters]
    digits = string.digits[: max(unnamed_axes, default=0)]
    return [letters.replace(".", digits) for letters in (left, right, out)]

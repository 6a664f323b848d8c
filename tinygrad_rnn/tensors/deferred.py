"""For speed: gradients that are worked out only when their sum is whole.

A VJP usually returns arrays. Where one would be wasteful to build at every step, it returns a
`Product` or a `Scatter`, which describes the array. To the engine they are arrays like any other:
they have a shape, `+` adds them, and `np.asarray` gives the numbers.
"""

from typing import Any

import numpy as np

from ..autograd.ops import Array
from .arrays import Shape, matrix_product


class Deferred:
    """A gradient that is described, and not yet computed."""

    __slots__ = ("shape",)
    __array_ufunc__ = None  # so that `array + deferred` comes here too
    shape: Shape

    def __add__(self, other: Any) -> Any:
        return Sum(self.shape) + self + other

    __radd__ = __add__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise NotImplementedError


class Product(Deferred):
    """`left @ right`, in the given shape. Nothing is spent on an input that needs no gradient, and a
    shared weight's T thin products become one, since Σ_t a_t @ b_t = [a_1 … a_T] @ [b_1; …; b_T]."""

    __slots__ = ("left", "right")

    def __init__(self, shape: Shape, left: Array, right: Array) -> None:
        self.shape, self.left, self.right = shape, left, right

    def is_thin(self) -> bool:
        """Whether the result is larger than its factors, as a weight's gradient from a small batch is."""
        rows, inner = self.left.shape
        return rows > inner and self.right.shape[1] > inner  # type: ignore[no-any-return]

    def __add__(self, other: Any) -> Any:
        if self.is_thin():
            return Sum(self.shape) + self + other
        return self.__array__() + other

    __radd__ = __add__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        product = matrix_product(self.left, self.right)
        return np.asarray(product if product.shape == self.shape else product.reshape(self.shape), dtype)


class Scatter(Deferred):
    """Zeros of the given shape, with `values` at `key`. The T gradients of `x[t]` then share one array of zeros."""

    __slots__ = ("key", "values")

    def __init__(self, shape: Shape, key: tuple[Any, ...], values: Array) -> None:
        self.shape, self.key, self.values = shape, key, values

    def add_into(self, result: Array) -> None:
        """Add the values at their places in `result`, which the caller owns."""
        if not any(isinstance(part, np.ndarray) for part in self.key):
            result[self.key] += self.values
            return
        # += would count a repeated index once. add.at does not, and is fast only along one axis.
        positions = np.zeros(self.values.shape, int)
        for size, along in zip(self.shape, np.indices(self.shape, sparse=True)):
            positions = positions * size + np.broadcast_to(along, self.shape)[self.key]
        np.add.at(result.reshape(-1), positions.ravel(), self.values.ravel())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        result = np.zeros(self.shape, dtype or self.values.dtype)
        self.add_into(result)
        return result


class Sum(Deferred):
    """Terms that are waiting. A sum belongs to the one total that began it, so `+` extends it in place."""

    __slots__ = ("plain", "products", "scatters")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.plain: Any = 0
        self.products: list[Product] = []
        self.scatters: list[Scatter] = []

    def __add__(self, term: Any) -> "Sum":
        if type(term) is Product and term.is_thin():
            self.products.append(term)
        elif type(term) is Scatter:
            self.scatters.append(term)
        else:
            self.plain = self.plain + np.asarray(term)
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.products:
            left = np.concatenate([product.left.T for product in self.products]).T
            right = np.concatenate([product.right for product in self.products])
            result = np.ascontiguousarray(left @ right, dtype).reshape(self.shape)
            result += self.plain
        else:
            result = np.full(self.shape, self.plain, dtype or self.scatters[0].values.dtype)
        for scatter in self.scatters:
            scatter.add_into(result)
        return result

"""Adding up the gradients that reach one tensor.

A tensor used in several places gets the sum of what each use sends back. That one rule is all
that weight sharing needs: a recurrent weight is used once per step, so dW = Σ_t dW_t.

A VJP usually sends an array. Where that array would be wasteful to build at every step, it sends
a `Scatter` or a `Product`, which describe it.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]


@dataclass(slots=True)
class Scatter:
    """Zero everywhere except at `key`. The T gradients of `x[t]` then share one array of zeros."""

    key: tuple[Any, ...]
    values: Array


@dataclass(slots=True)
class Product:
    """`left @ right`, not yet multiplied: nothing is spent on an input that needs no gradient, and a
    shared weight's T thin products become one, since Σ_t a_t @ b_t = [a_1 … a_T] @ [b_1; …; b_T]."""

    left: Array
    right: Array


Gradient: TypeAlias = Array | Scatter | Product


class Sum:
    """The running total for a tensor of this shape. It never writes into an array that it was sent."""

    __slots__ = ("dense", "dtype", "products", "scatters", "shape")

    def __init__(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype = shape, dtype
        self.dense: Array | None = None
        self.products: list[Product] = []
        self.scatters: list[Scatter] = []

    def add(self, grad: Gradient, sender: str) -> None:
        if isinstance(grad, Scatter):
            return self.scatters.append(grad)
        if isinstance(grad, Product):
            rows, inner = grad.left.shape
            if inner < rows and inner < grad.right.shape[1]:
                return self.products.append(grad)
            grad = (grad.left @ grad.right).reshape(self.shape)
        elif grad.shape != self.shape:
            grad = unbroadcast(grad, self.shape, sender)
        self.dense = grad if self.dense is None else self.dense + grad

    def total(self) -> Array:
        total = self.dense
        if self.products:
            left = np.concatenate([product.left.T for product in self.products]).T
            right = np.concatenate([product.right for product in self.products])
            merged = (left @ right).reshape(self.shape)
            total = merged if total is None else total + merged
        if total is None or self.scatters:
            total = np.zeros(self.shape, self.dtype) if total is None else np.array(total)
            for scatter in self.scatters:
                if any(isinstance(part, np.ndarray) for part in scatter.key):
                    np.add.at(total, scatter.key, scatter.values)  # += would count a repeated index once
                else:
                    total[scatter.key] += scatter.values
        return np.asarray(total, self.dtype)


def unbroadcast(grad: Array, shape: Shape, sender: str) -> Array:
    """Broadcasting used each element many times, so sum the gradient over the axes that it stretched."""
    added = grad.ndim - len(shape)
    if added >= 0 and grad.shape[added:] == shape:
        return np.asarray(np.add.reduce(grad, tuple(range(added))))
    if added < 0 or any(size not in (1, got) for size, got in zip(shape, grad.shape[added:])):
        raise ValueError(
            f"The VJP of {sender} returned a gradient of shape {grad.shape} for an input of shape {shape}. "
            "Give each gradient its input's shape, or the shape that the input was broadcast to."
        )
    stretched = [added + axis for axis, size in enumerate(shape) if size == 1]
    return np.asarray(grad.sum((*range(added), *stretched))).reshape(shape)

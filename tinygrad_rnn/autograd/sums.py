"""Adding up the gradients that reach one tensor.

A tensor used in several places gets the sum of what each use sends back. That one rule is all
that weight sharing needs: a recurrent weight is used once per step, so dW = Σ_t dW_t.

A VJP usually sends an array. Where that array would be wasteful to build at every step, it sends
a `Scatter` or a `Product`, which describe it.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias, final

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]


@final
@dataclass(slots=True)
class Scatter:
    """Zero everywhere except at `key`. The T gradients of `x[t]` then share one array of zeros."""

    key: tuple[Any, ...]
    values: Array


@final
@dataclass(slots=True)
class Product:
    """`left @ right`, not yet multiplied: nothing is spent on an input that needs no gradient, and a
    shared weight's T thin products become one, since Σ_t a_t @ b_t = [a_1 … a_T] @ [b_1; …; b_T]."""

    left: Array
    right: Array


Gradient: TypeAlias = Array | Scatter | Product
Total: TypeAlias = Array | list[Any]  # a sum so far: an array, or [an array or 0, *terms that are waiting]


def added(total: Total | None, grad: Gradient, shape: Shape, sender: str) -> Total:
    """total + grad, for a tensor of this shape. Arrays may be shared, so none is written to."""
    if type(grad) is Product and not len(grad.left) > len(grad.right) < grad.right.shape[1]:
        grad = (grad.left @ grad.right).reshape(shape)  # only a thin product gains by waiting
    if type(grad) is Product or type(grad) is Scatter:
        terms = total if isinstance(total, list) else [0 if total is None else total]
        terms.append(grad)
        return terms
    if grad.shape != shape:
        grad = unbroadcast(grad, shape, sender)
    if isinstance(total, list):
        total[0] = total[0] + grad
        return total
    return grad if total is None else total + grad


def finished(total: Total, shape: Shape, dtype: np.dtype[Any]) -> Array:
    if not isinstance(total, list):
        return np.asarray(total, dtype)
    if products := [term for term in total if type(term) is Product]:
        left = np.concatenate([product.left.T for product in products]).T if products[1:] else products[0].left
        right = np.concatenate([product.right for product in products]) if products[1:] else products[0].right
        result = np.ascontiguousarray(left @ right, dtype).reshape(shape)
        result += total[0]
    else:
        result = np.full(shape, total[0], dtype)
    for term in total:
        if type(term) is Scatter and any(isinstance(part, np.ndarray) for part in term.key):
            # += would count a repeated index once. add.at does not, and is fast only along one axis.
            flat = np.zeros(term.values.shape, int)
            for size, along in zip(shape, np.indices(shape, sparse=True)):
                flat = flat * size + np.broadcast_to(along, shape)[term.key]
            np.add.at(result.reshape(-1), flat.ravel(), term.values.ravel())
        elif type(term) is Scatter:
            result[term.key] += term.values
    return result


def unbroadcast(grad: Array, shape: Shape, sender: str) -> Array:
    """Broadcasting used each element many times, so sum the gradient over the axes that it stretched."""
    extra = grad.ndim - len(shape)
    if grad.shape[1:] == shape:  # a bias, at every step
        return np.asarray(np.add.reduce(grad))
    if extra < 0 or any(size not in (1, got) for size, got in zip(shape, grad.shape[extra:])):
        raise ValueError(
            f"The VJP of {sender} returned a gradient of shape {grad.shape} for an input of shape {shape}. "
            "Give each gradient its input's shape, or the shape that the input was broadcast to."
        )
    stretched = [extra + axis for axis, size in enumerate(shape) if size == 1]
    return np.asarray(grad.sum((*range(extra), *stretched))).reshape(shape)

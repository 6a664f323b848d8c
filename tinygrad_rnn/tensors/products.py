"""For speed: the engine's `matmul`, with lazy gradients where many rows share one matrix."""

from ..autograd import ops
from ..autograd.ops import Array, Result
from .arrays import as_rows, matrix_product, shared_dtype
from .deferred import Product


def matmul(a: Array, b: Array) -> Result:
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"Cannot multiply shapes {a.shape} @ {b.shape}: the inner sizes must be equal.")
    shared_dtype(a, b)
    if a.ndim == b.ndim == 2:
        return matrix_product(a, b), lambda g: (Product(a.shape, g, b.T), Product(b.shape, a.T, g))
    return _rows_times_one_matrix(a, b) if b.ndim <= 2 else ops.matmul(a, b)


def _rows_times_one_matrix(a: Array, b: Array) -> Result:
    rows, a_shape = as_rows(a), a.shape
    matrix = b if b.ndim == 2 else b[:, None]

    def vjp(g: Array) -> tuple[Product, Product]:
        g = g.reshape(len(rows), matrix.shape[1])
        return Product(a_shape, g, matrix.T), Product(b.shape, rows.T, g)

    return (rows @ matrix).reshape(a.shape[:-1] + b.shape[1:]), vjp

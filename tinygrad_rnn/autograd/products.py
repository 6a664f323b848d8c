"""For NumPy's corner cases and for speed: `matmul` with vectors, and with one matrix that many rows share."""

import functools

from .arrays import Array, Op, Result, as_rows, matrix_product, shared_dtype
from .deferred import Product


def for_any_shapes(rule: Op) -> Op:
    """Extend the rule for matrices. A vector is a row on the left and a column on the right."""

    @functools.wraps(rule)
    def matmul(a: Array, b: Array) -> Result:
        if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
            raise ValueError(f"Cannot multiply shapes {a.shape} @ {b.shape}: the inner sizes must be equal.")
        shared_dtype(a, b)
        if a.ndim == b.ndim == 2:
            a_shape, b_shape = a.shape, b.shape
            return matrix_product(a, b), lambda g: (Product(a_shape, g, b.T), Product(b_shape, a.T, g))
        if b.ndim <= 2:
            return _rows_times_one_matrix(a, b)
        if a.ndim == 1:
            y, vjp = rule(a[None], b)
            assert vjp is not None
            return y[..., 0, :], lambda g: vjp(g[..., None, :])
        return rule(a, b)

    return matmul


def _rows_times_one_matrix(a: Array, b: Array) -> Result:
    rows, a_shape = as_rows(a), a.shape
    matrix = b if b.ndim == 2 else b[:, None]

    def vjp(g: Array) -> tuple[Product, Product]:
        g = g.reshape(len(rows), matrix.shape[1])
        return Product(a_shape, g, matrix.T), Product(b.shape, rows.T, g)

    return (rows @ matrix).reshape(a.shape[:-1] + b.shape[1:]), vjp

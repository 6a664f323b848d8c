"""One step of each cell as one or two ops, for loops that nobody is tracing.

`rnn`, `lstm` and `gru` give the equations. x is (B, I) and each state is (B, H); the batch axis may be left out.
"""

from typing import Any

import numpy as np

from ...tensors import Array, Result
from ...tensors.arrays import as_rows, shared_dtype
from ...tensors.deferred import Product

# σ(a) = ½ + ½ tanh(a/2), so one tanh serves all four of the LSTM's gates. The third, g, is a plain tanh.
_SCALE = np.array([0.5, 0.5, 1, 0.5], np.float32).reshape(4, 1, 1)
_SHIFT = 1 - _SCALE


def rnn_cell(x: Array, h: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array, *, nonlinearity: str) -> Result:
    shared_dtype(x, h, w_ih, w_hh)
    a = _affine(x, w_ih, b_ih + b_hh)
    a += as_rows(h) @ w_hh.T
    h_new = np.tanh(a, a) if nonlinearity == "tanh" else np.maximum(a, 0, out=a)

    def vjp(dh: Array) -> tuple[Any, ...]:
        dh = as_rows(dh)
        da = dh * (1 - h_new * h_new) if nonlinearity == "tanh" else np.where(h_new <= 0, 0, dh)
        (dx, dw_ih), (dh_before, dw_hh), db = _affine_vjp(da, x, w_ih), _affine_vjp(da, h, w_hh), _column_sums(da)
        return dx, dh_before, dw_ih, dw_hh, db, db

    return h_new.reshape(h.shape), vjp


def lstm_cell(x: Array, h: Array, c: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> Result:
    """The new c, and the output gate o."""
    shared_dtype(x, h, c, w_ih, w_hh)
    a = _affine(x, w_ih, b_ih + b_hh)
    a += as_rows(h) @ w_hh.T
    gates = np.multiply(_by_gate(a, 4), _SCALE, order="C")
    np.tanh(gates, gates)
    gates *= _SCALE
    gates += _SHIFT
    i, f, g, o = gates

    def vjp(upstream: tuple[Array, Array]) -> tuple[Any, ...]:
        dc, do = upstream
        slopes = 1 - gates
        slopes *= gates
        da_i, da_f, da_g, da_o = slopes
        da_i *= g
        da_f *= c
        np.multiply(i, 1 - g * g, da_g)
        slopes[:3] *= dc
        da_o *= do
        da = slopes.swapaxes(0, 1).reshape(len(i), len(w_hh))
        (dx, dw_ih), (dh, dw_hh), db = _affine_vjp(da, x, w_ih), _affine_vjp(da, h, w_hh), _column_sums(da)
        return dx, dh, (dc * f).reshape(c.shape), dw_ih, dw_hh, db, db

    return ((f * c + i * g).reshape(c.shape), o.reshape(h.shape)), vjp


def lstm_output(c: Array, o: Array) -> Result:
    """h = o ⊙ tanh(c). It is an op of its own so that c's `.grad` includes what comes back through h."""
    tanh_c = np.tanh(c)
    h = o * tanh_c
    return h, lambda dh: (dh * (o - h * tanh_c), dh * tanh_c)


def gru_cell(x: Array, h: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array) -> Result:
    shared_dtype(x, h, w_ih, w_hh)
    from_x, from_h = _by_gate(_affine(x, w_ih, b_ih), 3), _by_gate(_affine(h, w_hh, b_hh), 3)
    r, u = 0.5 + 0.5 * np.tanh(0.5 * np.add(from_x[:2], from_h[:2], order="C"))
    m = from_h[2].copy()
    n = np.tanh(from_x[2] + r * m)

    def vjp(dh: Array) -> tuple[Any, ...]:
        da_n = dh * (1 - u) * (1 - n * n)
        da_r = da_n * m * r * (1 - r)
        da_u = dh * (h - n) * u * (1 - u)
        da_x, da_h = np.concatenate([da_r, da_u, da_n], 1), np.concatenate([da_r, da_u, da_n * r], 1)
        dx, dw_ih = _affine_vjp(da_x, x, w_ih)
        dh_before, dw_hh = _affine_vjp(da_h, h, w_hh)
        straight_back = (dh * u).reshape(h.shape)
        return dx, np.asarray(dh_before) + straight_back, dw_ih, dw_hh, _column_sums(da_x), _column_sums(da_h)

    return (n + u * (h - n)).reshape(h.shape), vjp


def _affine(x: Array, weight: Array, bias: Array) -> Array:
    y: Array = as_rows(x) @ weight.T
    y += bias
    return y


def _affine_vjp(da: Array, x: Array, weight: Array) -> tuple[Product, Product]:
    return Product(x.shape, da, weight), Product(weight.shape, da.T, as_rows(x))


def _column_sums(da: Array) -> Array:
    return np.asarray(da[0] if len(da) == 1 else np.add.reduce(da))


def _by_gate(a: Array, gates: int) -> Array:
    """(B, gates · H) seen as (gates, B, H)."""
    return a.reshape(len(a), gates, a.shape[1] // gates).swapaxes(0, 1)

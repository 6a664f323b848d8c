"""The LSTM, forward and backward. z_t and W are as in `rnn`; W holds four gates' rows.

    i, f, o = σ(W z_t),  g = tanh(W z_t)
    c_t = f ⊙ c_{t−1} + i ⊙ g
    h_t = o ⊙ tanh(c_t)

    dh_t = (what the loss sends to h_t) + da_{t+1} W_hh
    dc_t = dc_{t+1} ⊙ f_{t+1} + dh_t ⊙ o ⊙ (1 − tanh²(c_t))
    da_i = dc_t ⊙ g ⊙ i(1 − i)         da_g = dc_t ⊙ i ⊙ (1 − g²)
    da_f = dc_t ⊙ c_{t−1} ⊙ f(1 − f)    da_o = dh_t ⊙ tanh(c_t) ⊙ o(1 − o)

dc meets no weight on its way back, only the forget gate. That is why it lasts.
"""

from typing import Any

import numpy as np

from ...tensors import Array, Result
from ...tensors.arrays import shared_dtype
from ...tensors.deferred import Product
from ...tensors.memory import aligned, empty
from .layout import blocks_backward, history, joined_inputs, joined_weights, last_first, rows, split_weights
from .products import multiplier


def lstm(
    x: Array, h0: Array, c0: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array,
    *, padded: Array | None, save: bool,
) -> Result:  # fmt: skip
    """Returns every h_t, and the last c."""
    steps, (batch, hidden), dtype = len(x), h0.shape, shared_dtype(x, h0, c0, w_ih, w_hh)
    x_shape = x.shape
    z, h = joined_inputs(x, h0)
    # σ(a) = ½ + ½ tanh(a/2). With the inner ½ in the weights, one tanh serves all four gates.
    w = joined_weights(w_hh, b_ih + b_hh, w_ih).reshape(4, hidden, -1)
    w[:2] *= 0.5
    w[3] *= 0.5
    times_w = multiplier(w.mT, batch)
    scale, shift = empty((2, 4, batch, hidden), dtype)
    scale[...] = shift[...] = 0.5
    scale[2], shift[2] = 1, 0  # gate 2 is g, a plain tanh
    gates = history(steps, (4, batch, hidden), dtype, save)
    c, tanh_c = history(steps + 1, h0.shape, dtype, save), history(steps, h0.shape, dtype, save)
    scratch = empty(h0.shape, dtype)
    c[0] = c_before = c0

    each_step = zip(z, gates, *gates.swapaxes(0, 1), c[1:], tanh_c, h[1:])
    for t, (z_t, a, i, f, g, o, c_t, tanh_c_t, h_t) in enumerate(each_step):
        times_w(z_t, a)
        np.tanh(a, a)
        a *= scale
        a += shift
        if padded is not None:
            i[padded[t]], f[padded[t]] = 0, 1  # past its end, a row keeps its c
        np.multiply(f, c_before, c_t)
        c_t += np.multiply(i, g, scratch)
        h_t[...] = np.multiply(o, np.tanh(c_t, tanh_c_t), scratch)
        c_before = c_t

    def vjp(upstream: tuple[Array, Array]) -> tuple[Any, ...]:
        from_loss, dc = upstream[0], aligned(upstream[1])
        times_w_hh = multiplier(w_hh, batch)
        da, dh = empty((steps, batch, 4 * hidden), dtype), aligned(np.zeros_like(h0))
        da_by_gate = da.reshape(steps, batch, 4, hidden).swapaxes(1, 2)

        for span, room in blocks_backward(from_loss, spare=9):
            slopes, h_to_c = _slopes(gates[span], c[span], tanh_c[span], room)
            each_step = last_first(
                from_loss[span], h_to_c, slopes, slopes[:, :3], slopes[:, 3], gates[span, 1], da_by_gate[span], da[span]
            )
            for loss_t, h_to_c_t, all_four, of_ifg, of_o, f, da_by_gate_t, da_t in each_step:
                dh += loss_t
                dc += np.multiply(dh, h_to_c_t, h_to_c_t)
                of_ifg *= dc
                of_o *= dh
                da_by_gate_t[...] = all_four
                dc *= f  # now dc and dh become what step t sends to step t − 1
                times_w_hh(da_t, dh)

        dw_hh, db, dw_ih = split_weights(rows(da).T @ rows(z), hidden)
        return Product(x_shape, rows(da), w_ih), dh, dc, dw_ih, dw_hh, db, db

    return ((h[1:], c[-1].copy()), vjp) if save else ((h[1:].copy(), c[-1]), None)


def _slopes(gates: Array, c_before: Array, tanh_c: Array, room: Array) -> tuple[Array, Array]:
    """For a block of steps: what multiplies dc or dh in da_i, da_f, da_g and da_o, and ∂h_t/∂c_t."""
    i, f, g, o, of_i, of_f, of_g, of_o, spare = room
    room[:4] = gates.swapaxes(0, 1)  # each gate in one piece, which NumPy is twice as fast on
    np.subtract(1, room[:4], room[4:8])  # of_i starts as 1 − i, and so on
    of_f *= np.multiply(f, c_before, spare)  # c_{t−1} f (1 − f)
    i_g = np.multiply(i, g, spare)
    of_i *= i_g  # g i (1 − i)
    np.subtract(i, np.multiply(i_g, g, spare), of_g)  # i (1 − g²)
    h = np.multiply(o, tanh_c, spare)
    of_o *= h  # tanh(c) o (1 − o)
    h_to_c = np.subtract(o, np.multiply(h, tanh_c, spare), spare)  # o (1 − tanh²(c))
    return room[4:8].swapaxes(0, 1), h_to_c

"""The GRU, forward and backward. z_t and W are as in `rnn`, so the update gate is called u here.

r, u = σ(W z_t)
m    = W_hn h_{t−1} + b_hn
n    = tanh(W_in x_t + b_in + r ⊙ m)
h_t  = n + u ⊙ (h_{t−1} − n)

dh_t = (what the loss sends to h_t) + dh_{t+1} ⊙ u_{t+1} + [da_r, da_u, dm]_{t+1} W_hh
da_n = dh_t ⊙ (1 − u) ⊙ (1 − n²)    da_u = dh_t ⊙ (h_{t−1} − n) ⊙ u(1 − u)
dm   = da_n ⊙ r                     da_r = da_n ⊙ m ⊙ r(1 − r)
"""

from typing import Any

import numpy as np

from ...tensors import Array, Result
from ...tensors.arrays import shared_dtype
from ...tensors.deferred import Product
from ...tensors.memory import aligned, empty
from .layout import blocks_backward, history, joined_inputs, joined_weights, last_first, rows
from .products import multiplier


def gru(
    x: Array, h0: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array,
    *, padded: Array | None, save: bool,
) -> Result:  # fmt: skip
    """`padded` needs no work here: a row that runs past its end stays bounded, and nothing reads it."""
    steps, (batch, hidden), dtype = len(x), h0.shape, shared_dtype(x, h0, w_ih, w_hh)
    x_shape = x.shape
    z, h = joined_inputs(x, h0)
    z_h, z_x = z[:, :, : hidden + 1], z[:, :, hidden:]  # [h, 1] and [1, x]
    ru, n_rows = slice(2 * hidden), slice(2 * hidden, None)
    w_ru = joined_weights(w_hh[ru], (b_ih + b_hh)[ru], w_ih[ru]) / 2  # σ(a) = ½ + ½ tanh(a/2)
    times_w_ru, half = multiplier(w_ru.reshape(2, hidden, -1).mT, batch), np.array(0.5, dtype)
    times_w_hn = multiplier(np.vstack([w_hh[n_rows].T, b_hh[n_rows]]), batch)
    times_w_in = multiplier(np.vstack([b_ih[n_rows], w_ih[n_rows].T]), batch)
    gates = history(steps, (4, batch, hidden), dtype, save)
    state, scratch = aligned(h0), empty(h0.shape, dtype)

    each_step = zip(z, z_h, z_x, gates[:, :2], *gates.swapaxes(0, 1), h[1:])
    for z_t, z_h_t, z_x_t, sigmoids, r, u, m, n, h_t in each_step:
        times_w_ru(z_t, sigmoids)
        np.tanh(sigmoids, sigmoids)
        sigmoids *= half
        sigmoids += half
        times_w_hn(z_h_t, m)
        times_w_in(z_x_t, n)
        n += np.multiply(r, m, scratch)
        np.tanh(n, n)
        state -= n
        state *= u
        state += n
        h_t[...] = state

    def vjp(g: Array) -> tuple[Any, ...]:
        times_w_hh = multiplier(w_hh, batch)
        da, dh = empty((steps, batch, 4 * hidden), dtype), aligned(np.zeros_like(h0))
        da_by_gate = da.reshape(steps, batch, 4, hidden).swapaxes(1, 2)
        da_x, da_h = da[:, :, : 3 * hidden], da[:, :, hidden:]  # [da_n, da_r, da_u] and [da_r, da_u, dm]
        through_gates = empty(h0.shape, dtype)

        for span, room in blocks_backward(g, spare=9):
            slopes = _slopes(gates[span], h[span], room)
            each_step = last_first(g[span], slopes, gates[span, 1], da_by_gate[span], da_h[span])
            for g_t, all_four, u, da_by_gate_t, da_h_t in each_step:
                dh += g_t
                all_four *= dh
                da_by_gate_t[...] = all_four
                times_w_hh(da_h_t, through_gates)
                dh *= u  # now dh becomes what step t sends to step t − 1
                dh += through_gates

        from_h = rows(da_h).T @ rows(z_h)
        from_x = np.roll(rows(da_x).T @ rows(z_x), -hidden, 0)  # from n, r, u to PyTorch's r, u, n
        dx = Product(x_shape, rows(da_x), np.roll(w_ih, hidden, 0))
        return dx, dh, from_x[:, 1:], from_h[:, :-1], from_x[:, 0], from_h[:, -1]

    return (h[1:], vjp) if save else (h[1:].copy(), None)


def _slopes(gates: Array, h_before: Array, room: Array) -> Array:
    """For a block of steps: what multiplies dh in da_n, da_r, da_u and dm."""
    r, u, m, n, of_n, of_r, of_u, of_m, spare = room
    room[:4] = gates.swapaxes(0, 1)
    np.subtract(1, room[:2], room[5:7])  # of_r starts as 1 − r, and of_u as 1 − u
    np.subtract(1, np.square(n, spare), of_n)
    of_n *= of_u  # (1 − n²) (1 − u)
    np.multiply(of_n, r, of_m)
    of_r *= np.multiply(of_m, m, spare)  # of_n m r (1 − r)
    of_u *= u
    of_u *= np.subtract(h_before, n, spare)  # (h_{t−1} − n) u (1 − u)
    return room[4:8].swapaxes(0, 1)

"""The vanilla RNN, forward and backward.

a_t = W z_t,  where z_t = [h_{t−1}, 1, x_t] and W = [W_hh, b, W_ih]
h_t = tanh(a_t)

dh_t = (what the loss sends to h_t) + da_{t+1} W_hh
da_t = dh_t ⊙ (1 − h_t²)
dW   = Σ_t da_tᵀ z_t
"""

from typing import Any

import numpy as np

from ...tensors import Array, Result
from ...tensors.arrays import shared_dtype
from ...tensors.deferred import Product
from ...tensors.memory import aligned, empty
from .layout import blocks_backward, joined_inputs, joined_weights, last_first, rows, split_weights
from .products import multiplier


def rnn(
    x: Array, h0: Array, w_ih: Array, w_hh: Array, b_ih: Array, b_hh: Array,
    *, nonlinearity: str, padded: Array | None, save: bool,
) -> Result:  # fmt: skip
    (batch, hidden), dtype = h0.shape, shared_dtype(x, h0, w_ih, w_hh)
    x_shape = x.shape
    z, h = joined_inputs(x, h0)
    times_w = multiplier(joined_weights(w_hh, b_ih + b_hh, w_ih).T, batch)
    a = empty(h0.shape, dtype)

    for t, (z_t, h_t) in enumerate(zip(z, h[1:])):
        times_w(z_t, a)
        if padded is not None:
            a[padded[t]] = 0  # left running past its end, a ReLU row could overflow
        h_t[...] = np.tanh(a, a) if nonlinearity == "tanh" else np.maximum(a, 0, out=a)

    def vjp(g: Array) -> tuple[Any, ...]:
        times_w_hh = multiplier(w_hh, batch)
        da, dh = empty(g.shape, dtype), aligned(np.zeros_like(h0))

        for span, (y,) in blocks_backward(g, spare=1):
            # The slopes need no gradient, so a block of them is worked out at once, outside the loop.
            y[...] = h[1:][span]
            if nonlinearity == "tanh":
                np.subtract(1, np.square(y, y), da[span])
            else:
                da[span] = y > 0
            if padded is not None:
                da[span][padded[span]] = 0
            for g_t, da_t in last_first(g[span], da[span]):
                dh += g_t
                da_t *= dh
                times_w_hh(da_t, dh)  # now dh is what step t sends to step t − 1

        dw_hh, db, dw_ih = split_weights(rows(da).T @ rows(z), hidden)  # the sum over t, as one product
        return Product(x_shape, rows(da), w_ih), dh, dw_ih, dw_hh, db, db

    return (h[1:], vjp) if save else (h[1:].copy(), None)

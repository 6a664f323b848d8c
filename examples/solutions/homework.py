"""One way to write the backward passes of homework/rnn.py."""

import numpy as np


def step_backward(dh, cache):
    """Back through the tanh, and then to each term of the sum inside it."""
    x, h_prev, W_xh, W_hh, h = cache
    da = dh * (1 - h**2)
    return da @ W_xh.T, da @ W_hh.T, x.T @ da, h_prev.T @ da, da.sum(axis=0)


def rnn_backward(dh, caches):
    """The steps in reverse. A state's gradient has two sources, and a weight's has one for each step."""
    dx, dh_next, dW_xh, dW_hh, db = [], 0, 0, 0, 0
    for t in reversed(range(len(caches))):
        dx_t, dh_next, dW_xh_t, dW_hh_t, db_t = step_backward(dh[:, t] + dh_next, caches[t])
        dx.insert(0, dx_t)
        dW_xh += dW_xh_t
        dW_hh += dW_hh_t
        db += db_t
    return np.stack(dx, axis=1), dh_next, dW_xh, dW_hh, db


def model_backward(dloss, cache):
    """Through the log and the softmax together, the scores get p − y."""
    h, p, y, W_hy, caches = cache
    dscores = dloss * (p - y)
    dW_hy = np.einsum("nth,ntc->hc", h, dscores)
    return *rnn_backward(dscores @ W_hy.T, caches), dW_hy


def lstm_backward(dh, cache):
    """As rnn_backward, with two gradients to carry back: that of h, and that of c."""
    x, W_xh, W_hh, steps = cache
    dx, dh_next, dc_next, dW_xh, dW_hh, db = np.zeros_like(x), 0, 0, 0, 0, 0
    for t in reversed(range(len(steps))):
        h_prev, c_prev, i, f, o, g, c = steps[t]
        dh_t = dh[:, t] + dh_next
        dc = dc_next + dh_t * o * (1 - np.tanh(c) ** 2)
        di, df, do, dg = dc * g, dc * c_prev, dh_t * np.tanh(c), dc * i
        da = np.hstack([di * i * (1 - i), df * f * (1 - f), do * o * (1 - o), dg * (1 - g**2)])
        dx[:, t], dh_next, dc_next = da @ W_xh.T, da @ W_hh.T, dc * f
        dW_xh += x[:, t].T @ da
        dW_hh += h_prev.T @ da
        db += da.sum(axis=0)
    return dx, dh_next, dc_next, dW_xh, dW_hh, db

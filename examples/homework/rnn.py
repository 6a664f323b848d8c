"""The assignment: write each backward pass below in NumPy.

Run `python -m pytest` in this folder to see which gradients are right, and where the others go wrong. Each right
gradient is one point. You may add to a forward pass's cache, but keep its output. Hand in this file, renamed as your
course asks. If you have no terminal, as in a browser, work in homework.ipynb and hand that in. It does not use
this file.

Sizes: N sequences in a batch, T steps, D inputs, H hidden units, C classes. A gradient has the shape of its input.
"""

import numpy as np

# 1. One step


def step_forward(x, h_prev, W_xh, W_hh, b):
    """h = tanh(x W_xh + h_prev W_hh + b), where x is (N, D), h_prev is (N, H) and b is (H,)."""
    h = np.tanh(x @ W_xh + h_prev @ W_hh + b)
    return h, (x, h_prev, W_xh, W_hh, h)


def step_backward(dh, cache):
    """dh is the loss's gradient with respect to h, (N, H). Return dx, dh_prev, dW_xh, dW_hh, db."""
    raise NotImplementedError("write step_backward")


# 2. A sequence


def rnn_forward(x, h0, W_xh, W_hh, b):
    """x is (N, T, D) and h0 is (N, H). Returns every state, (N, T, H), and a list of the steps' caches."""
    h, states, caches = h0, [], []
    for t in range(x.shape[1]):
        h, cache = step_forward(x[:, t], h, W_xh, W_hh, b)
        states.append(h)
        caches.append(cache)
    return np.stack(states, axis=1), caches


def rnn_backward(dh, caches):
    """dh is (N, T, H): what the loss sends straight to each state. Return dx, dh0, dW_xh, dW_hh, db.

    Each state also feeds the next step, and every step uses the same weights.
    """
    raise NotImplementedError("write rnn_backward")


# 3. The whole model


def model_forward(x, h0, W_xh, W_hh, b, W_hy, targets):
    """p_t = softmax(h_t W_hy), and the loss is −Σ log p_t[target], over all steps and sequences.

    W_hy is (H, C), and targets is (N, T), of integers.
    """
    h, caches = rnn_forward(x, h0, W_xh, W_hh, b)
    scores = h @ W_hy
    p = np.exp(scores - scores.max(axis=2, keepdims=True))
    p /= p.sum(axis=2, keepdims=True)
    y = np.eye(W_hy.shape[1])[targets]  # one-hot, (N, T, C)
    return -np.log(p[y == 1]).sum(), (h, p, y, W_hy, caches)


def model_backward(dloss, cache):
    """dloss is 1. Return dx, dh0, dW_xh, dW_hh, db, dW_hy."""
    raise NotImplementedError("write model_backward")


# 4. An LSTM


def sigmoid(a):
    """σ(a) = 1 / (1 + exp(−a)), whose slope is σ(a)(1 − σ(a))."""
    return 1 / (1 + np.exp(-a))


def lstm_forward(x, h0, c0, W_xh, W_hh, b):
    """As rnn_forward, but W_xh is (D, 4H), W_hh is (H, 4H) and b is (4H,): a block each for i, f, o and g."""
    h, c, states, steps = h0, c0, [], []
    for t in range(x.shape[1]):
        h_prev, c_prev = h, c
        a_i, a_f, a_o, a_g = np.split(x[:, t] @ W_xh + h_prev @ W_hh + b, 4, axis=1)
        i, f, o, g = sigmoid(a_i), sigmoid(a_f), sigmoid(a_o), np.tanh(a_g)
        c = f * c_prev + i * g
        h = o * np.tanh(c)
        states.append(h)
        steps.append((h_prev, c_prev, i, f, o, g, c))
    return np.stack(states, axis=1), (x, W_xh, W_hh, steps)


def lstm_backward(dh, cache):
    """dh is (N, T, H). Return dx, dh0, dc0, dW_xh, dW_hh, db."""
    raise NotImplementedError("write lstm_backward")

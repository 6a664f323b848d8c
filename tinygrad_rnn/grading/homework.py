"""The ready homework: its forward passes, and the sizes at which a student's work is held to them.

It is in the package so that the homework's notebook needs no file beside it.
"""

from typing import Any

import numpy as np

from .arrays import Array
from .assignment import Assignment, Part

# N, T, D, H, C, and the scales of x and of W_hy. The sizes of a case all differ, so no axis can pass for another.
# The long case has small inputs, so that a gradient lasts to its first step; the one after it saturates.
CASES = [(2, 5, 3, 4, 6, 0.5, 0.5), (1, 32, 2, 5, 3, 0.1, 0.5), (6, 3, 5, 2, 4, 2, 30), (3, 1, 4, 6, 2, 1, 1)]


def step_forward(x: Array, h_prev: Array, W_xh: Array, W_hh: Array, b: Array) -> tuple[Array, Any]:
    h = np.tanh(x @ W_xh + h_prev @ W_hh + b)
    return h, (x, h_prev, W_xh, W_hh, h)


def rnn_forward(x: Array, h0: Array, W_xh: Array, W_hh: Array, b: Array) -> tuple[Array, Any]:
    h, states, caches = h0, [], []
    for t in range(x.shape[1]):
        h, cache = step_forward(x[:, t], h, W_xh, W_hh, b)
        states.append(h)
        caches.append(cache)
    return np.stack(states, axis=1), caches


def model_forward(x: Array, h0: Array, W_xh: Array, W_hh: Array, b: Array, W_hy: Array, targets: Array) -> Any:
    h, caches = rnn_forward(x, h0, W_xh, W_hh, b)
    scores = h @ W_hy
    p = np.exp(scores - scores.max(axis=2, keepdims=True))
    p /= p.sum(axis=2, keepdims=True)
    y = np.eye(W_hy.shape[1])[targets]
    return -np.log(p[y == 1]).sum(), (h, p, y, W_hy, caches)


def lstm_forward(x: Array, h0: Array, c0: Array, W_xh: Array, W_hh: Array, b: Array) -> tuple[Array, Any]:
    h, c, states, steps = h0, c0, [], []
    for t in range(x.shape[1]):
        *gates, a_g = np.split(x[:, t] @ W_xh + h @ W_hh + b, 4, axis=1)
        i, f, o = (1 / (1 + np.exp(-a)) for a in gates)
        h_prev, c_prev, g = h, c, np.tanh(a_g)
        c = f * c_prev + i * g
        h = o * np.tanh(c)
        states.append(h)
        steps.append((h_prev, c_prev, i, f, o, g, c))
    return np.stack(states, axis=1), (x, W_xh, W_hh, steps)


def _inputs(N: int, T: int, D: int, H: int, C: int, x_scale: float, output_scale: float) -> dict[str, dict[str, Array]]:
    """For each part."""
    random = np.random.default_rng(0)
    x, (h0, c0) = random.normal(0, x_scale, (N, T, D)), random.normal(0, 0.5, (2, N, H))
    rotation = np.linalg.qr(random.normal(size=(H, H)))[0]  # it neither shrinks a gradient nor stretches it
    rnn = {"W_xh": random.normal(0, 0.5, (D, H)), "W_hh": rotation, "b": random.normal(0, 0.1, H)}
    lstm = {"W_xh": random.normal(0, 0.5, (D, 4 * H)), "W_hh": random.normal(0, 0.5, (H, 4 * H))}
    lstm["b"] = random.normal(np.repeat([0, 2, 0, 0], H), 0.5)  # the forget gate is mostly open
    output = {"W_hy": random.normal(0, output_scale, (H, C)), "targets": random.integers(C, size=(N, T))}
    return {
        "step": {"x": x[:, 0], "h_prev": h0, **rnn},
        "rnn": {"x": x, "h0": h0, **rnn},
        "model": {"x": x, "h0": h0, **rnn, **output},
        "lstm": {"x": x, "h0": h0, "c0": c0, **lstm},
    }


_CASES = [_inputs(*case) for case in CASES]
ASSIGNMENT = Assignment(
    step=Part(step_forward, [case["step"] for case in _CASES], time_axis=None),
    rnn=Part(rnn_forward, [case["rnn"] for case in _CASES], uses=["step"]),
    model=Part(model_forward, [case["model"] for case in _CASES], uses=["step", "rnn"]),
    lstm=Part(lstm_forward, [case["lstm"] for case in _CASES]),
)
check = ASSIGNMENT.check

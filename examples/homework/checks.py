"""The inputs on which each part of the assignment is graded."""

import numpy as np
import rnn

from tinygrad_rnn import testing

N, T, D, H, C = 2, 5, 3, 4, 6  # all different, so that no axis can pass for another


def drawn(**shapes):
    """Random arrays of these shapes, the same on every run."""
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.5, shape) for name, shape in shapes.items()}


STEP = drawn(x=(N, D), h_prev=(N, H), W_xh=(D, H), W_hh=(H, H), b=H)
RNN = drawn(x=(N, T, D), h0=(N, H), W_xh=(D, H), W_hh=(H, H), b=H)
MODEL = RNN | drawn(W_hy=(H, C)) | {"targets": np.arange(N * T).reshape(N, T) % C}
LSTM = drawn(x=(N, T, D), h0=(N, H), c0=(N, H), W_xh=(D, 4 * H), W_hh=(H, 4 * H), b=4 * H)

# For each part: its forward pass, its inputs, and the axis of x that is time.
PARTS = {
    "step": (rnn.step_forward, STEP, None),
    "rnn": (rnn.rnn_forward, RNN, 1),
    "model": (rnn.model_forward, MODEL, 1),
    "lstm": (rnn.lstm_forward, LSTM, 1),
}


def check(part, backward):
    """The report on a backward pass for "step", "rnn", "model" or "lstm"."""
    forward, inputs, time_axis = PARTS[part]
    return testing.grade(forward, backward, inputs, time_axis)

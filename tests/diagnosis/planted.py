"""Small runs to plant a cause in, and an RNN and an LSTM in plain NumPy to check the numbers against."""

import numpy as np

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.tracing.runs import randn


def traced(compute_loss):
    with tr.trace_steps() as run, np.errstate(all="ignore"):
        compute_loss().backward()
    return run


def summed(layer, x, **options):
    """A loss at every step: Σ (h_t − 1)²."""
    return traced(lambda: ((layer(x, **options)[0] - 1) ** 2).sum())


def at_the_end(layer, x):
    """The last term of `summed` alone."""
    return traced(lambda: ((layer(x)[0][-1] - 1) ** 2).sum())


def kinds(run):
    return [finding.kind for finding in run.diagnose()]


def only(run, kind):
    (finding,) = [finding for finding in run.diagnose() if finding.kind == kind]
    return finding


def rnn_with_gain(gain, size=8, **options):
    rnn = tr.nn.RNN(2, size, **options).double()
    tr.nn.init.orthogonal_(rnn.weight_hh_l0, gain)
    return rnn


def in_chunks(layer, x, window):
    def chunk_loss(x, state):
        out, state = layer(x, state)
        return F.mse_loss(out, tr.ones_like(out), reduction="sum"), state

    with tr.trace_steps() as run:
        list(tr.truncated_bptt(chunk_loss, x, window=window))
    return run


def series(steps, batch=4):
    return randn(steps, batch, 2)


def arrays_of(layer):
    w = {name: weight.numpy() for name, weight in layer.state_dict().items()}
    return w["weight_ih_l0"], w["weight_hh_l0"], w["bias_ih_l0"] + w["bias_hh_l0"]


def rnn_states(rnn, x):
    w_ih, w_hh, bias = arrays_of(rnn)
    states = [np.zeros((x.shape[1], len(bias)))]
    for x_t in x.numpy():
        a = x_t @ w_ih.T + states[-1] @ w_hh.T + bias
        states.append(np.tanh(a) if rnn.nonlinearity == "tanh" else np.maximum(a, 0))
    return np.array(states[1:])


def shares_left(rnn, x):
    """Of the gradient of `summed`'s last term, after each step back through a tanh RNN."""
    states, w_hh = rnn_states(rnn, x), arrays_of(rnn)[1]
    grad, norms = 2 * (states[-1] - 1), []
    for h in states[::-1]:
        norms.append(np.linalg.norm(grad))
        grad = (grad * (1 - h**2)) @ w_hh
    return np.array(norms) / norms[0]


def lstm_slopes(lstm, x):
    """By name, (T, batch, units) each."""
    w_ih, w_hh, bias = arrays_of(lstm)
    h = c = np.zeros((x.shape[1], lstm.hidden_size))
    slopes = []
    for x_t in x.numpy():
        i, f, g, o = np.split(x_t @ w_ih.T + h @ w_hh.T + bias, 4, -1)
        (i, f, o), g = ((1 + np.tanh(a / 2)) / 2 for a in (i, f, o)), np.tanh(g)
        c = f * c + i * g
        h = o * np.tanh(c)
        slopes.append([i * (1 - i), f * (1 - f), 1 - g**2, o * (1 - o), 1 - np.tanh(c) ** 2])
    names = ["input gate i", "forget gate f", "candidate g", "output gate o", "tanh(c)"]
    return dict(zip(names, np.swapaxes(slopes, 0, 1)))

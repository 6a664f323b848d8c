"""Why LSTM: a state that is added to, and not rewritten, lets the gradient through.

The adding problem shows 100 numbers, marks two of them, and asks for their sum at the end. Always
answering 1 gives a squared error of 1/6. To do better, the gradient must reach the marked steps.

    vanilla RNN       h′ = tanh(W h + …)     every step back multiplies the gradient by W and a slope
    LSTM              c′ = f ⊙ c + i ⊙ g     along c it is multiplied only by the forget gate f
    residual block    h′ = h + F(h)          the same idea in depth, with f fixed at 1

The path is open only while f is near 1, so the forget gate starts with a positive bias, and the input
gate with a negative one, to keep c from filling up. A GRU has such a path too, through its update gate.
"""

import numpy as np
from common import GREY, SMALL, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

LENGTH, HIDDEN = 10 if SMALL else 100, 32
tr.manual_seed(0)
rng = np.random.default_rng(0)


def problems(count):
    """Pairs of number and mark (LENGTH, count, 2), with one mark in each half; and the marked numbers' sum."""
    numbers, marks = rng.random((LENGTH, count), np.float32), np.zeros((LENGTH, count), np.float32)
    for start in (0, LENGTH // 2):
        marks[start + rng.integers(LENGTH // 2, size=count), np.arange(count)] = 1
    return np.stack([numbers, marks], -1), (numbers * marks).sum(0)


class Adder(nn.Module):
    def __init__(self, layer):
        self.rnn, self.total = layer(2, HIDDEN), nn.Linear(HIDDEN, 1)
        if layer is nn.LSTM:
            self.rnn.bias_hh_l0.data += tr.tensor(np.repeat([-4, 4, 0, 0], HIDDEN)).float()  # gates i, f, g, o

    def loss(self, pairs, sums):
        states, _ = self.rnn(pairs)
        return F.mse_loss(self.total(states[-1]).squeeze(1), sums)


def traced(loss_of, *inputs):
    with tr.trace_steps() as run:
        loss_of(*inputs).backward()
    return run


def deep_network(residual):
    """As many blocks as the sequence has steps, each with new weights. Depth plays the part of time."""

    def block(_, h):
        change = nn.Linear(HIDDEN, HIDDEN)(h).tanh().named("F(h)")
        return h + change if residual else change

    _, h = tr.unroll(block, tr.zeros(LENGTH), tr.randn(8, HIDDEN, requires_grad=True))
    return (h**2).mean()


def draw_gradient(axes, run, name, **part):
    norms = run.state_grad_norms(**part)[::-1]
    axes.semilogy(norms / norms[0], label=name)


plot = viz.Plot(1, 3, size=(14, 4.2))
of_loss, in_time, in_depth = plot.axes
models = {"vanilla RNN": Adder(nn.RNN), "LSTM": Adder(nn.LSTM), "GRU": Adder(nn.GRU)}
plain, gated = (traced(models[name].loss, *problems(8)) for name in ("vanilla RNN", "LSTM"))
draw_gradient(in_time, plain, "vanilla RNN, at h")
draw_gradient(in_time, gated, "LSTM, at c", state="c")
residual = traced(deep_network, True)
draw_gradient(in_depth, traced(deep_network, False), "plain blocks")
draw_gradient(in_depth, residual, "residual blocks")

pairs, sums = problems(2000)
baseline = ((sums - 1) ** 2).mean()
for name, model in models.items():
    losses = train(model, lambda model=model: model.loss(*problems(32)), steps=1500)
    with tr.no_grad():
        error = model.loss(pairs, sums).item()
    report(f"Squared error, {name}", error, "always 1", baseline, ".4f")
    smooth = np.convolve(losses, np.ones(25) / 25, "valid")
    of_loss.semilogy(smooth, label=name)

of_loss.axhline(1 / 6, color=GREY, linewidth=5, alpha=0.3, label="always 1")
of_loss.set(title=f"The adding problem, T = {LENGTH}", xlabel="update", ylabel="squared error, mean of 25 batches")
in_time.set(title="Back through time, before training", xlabel="steps back", ylabel="relative gradient norm")
in_depth.set(title="Back through depth, before training", xlabel="blocks back", ylabel="relative gradient norm")
in_depth.sharey(in_time)
for axes in plot.axes:
    axes.legend(frameon=False, loc="lower left")
save(plot, __file__)
save(viz.step(gated, 5, title="An LSTM step: c meets no weight"), "06_why_lstm_cell")
save(viz.step(residual, 5, title="A residual block: h meets no weight on its way to the sum"), "06_why_lstm_residual")

"""Vanishing and exploding gradients: each step back multiplies by diag(1 − h²) W_hh.

After many steps that product is tiny or huge. If W_hh's largest singular value σ is below 1, the
gradient must vanish, since tanh's slope is at most 1. It can explode only if σ is above 1, and even
then it need not, because a large W_hh also drives the tanh to where it is flat.

Explosions have a simple cure. Clipping shortens a gradient that is too long, and keeps its direction.
Here a ReLU RNN learns a running sum. That needs a recurrence that neither shrinks nor grows, so
learning walks up to the edge of a cliff, and without clipping one huge step throws it off.
Vanishing has no such cure: it takes a better cell, which is the next lesson.
"""

import numpy as np
from common import BAD, GOOD, GREY, SMALL, report, save

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

LENGTH, HIDDEN, MAX_NORM = 10 if SMALL else 40, 32, 1.0
tr.manual_seed(0)
rng = np.random.default_rng(0)


def traced(sigma):
    """An untrained tanh RNN with one loss, at its last step. Every singular value of its W_hh is `sigma`."""
    rnn = nn.RNN(1, HIDDEN).double()
    rnn.weight_hh_l0.data = sigma * np.linalg.qr(rng.standard_normal((HIDDEN, HIDDEN))).Q
    with tr.trace_steps() as run:
        states, _ = rnn(rng.standard_normal((LENGTH, 16, 1)))
        states[-1].mean().backward()
    return run


runs = {f"σ = {sigma}": traced(sigma) for sigma in (0.5, 1.1, 3.0)}
distances = np.linspace(0, LENGTH - 1, 4, dtype=int)
print("‖∂L/∂h‖, by steps back from the loss\n" + " " * 7 + "".join(f"{distance:10}" for distance in distances))
for name, run in runs.items():
    norms = run.state_grad_norms()[::-1]
    print(name + "".join(f"{norms[distance]:10.1e}" for distance in distances))
plot = viz.plot_gradient_norms(runs)
plot.figure.suptitle("The loss is at the last step, so read from right to left", color=GREY)
save(plot, __file__)


def running_sums(rng, count):
    numbers = rng.uniform(-1, 1, (LENGTH, count, 1)).astype(np.float32)
    return numbers, numbers.cumsum(0)


class Summer(nn.Module):
    def __init__(self):
        self.rnn, self.total = nn.RNN(1, 16, nonlinearity="relu"), nn.Linear(16, 1)

    def loss(self, numbers, sums):
        return F.mse_loss(self.total(self.rnn(numbers)[0]), sums)


@np.errstate(over="ignore", invalid="ignore")  # overflow is what we came to see
def trained(seed, max_norm):
    """The held-out error, and each update's loss and gradient norm. The error of a run that overflows is ∞."""
    tr.manual_seed(seed)
    model, batches, history = Summer(), np.random.default_rng(seed), []
    optimizer = tr.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(3 if SMALL else 600):
        optimizer.zero_grad()
        loss = model.loss(*running_sums(batches, 32))
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), max_norm, error_if_nonfinite=False).item()
        if not np.isfinite(loss.item() + norm):
            return np.inf, history
        history.append((loss.item(), norm))
        optimizer.step()
    return model.loss(numbers, sums).item(), history


# Whether a run meets the cliff is partly luck, so try several, each with and without clipping.
numbers, sums = running_sums(rng, 1000)
seeds = range(1, 3 if SMALL else 11)
clipped, unclipped = ([trained(seed, max_norm) for seed in seeds] for max_norm in (MAX_NORM, np.inf))
errors, unclipped_errors = (np.array([error for error, _ in results]) for results in (clipped, unclipped))
overflows = np.isinf(errors).sum(), np.isinf(unclipped_errors).sum()
report(f"Runs out of {len(seeds)} that overflow, with clipping", overflows[0], "without", overflows[1], "d")
report("Median squared error, with clipping", np.median(errors), "always 0", (sums**2).mean(), ".2f")

plot = viz.Plot(1, 2, size=(11, 4.2))
for results, colour, name in [(clipped, GOOD, "with clipping"), (unclipped, BAD, "without")]:
    error, history = results[0]
    for axes, curve, top in zip(plot.axes, np.transpose(history), [1e3, 1e4]):
        axes.semilogy(curve, color=colour, linestyle="-", linewidth=1, label=name)
        axes.set(xlabel="update", ylim=(top / 1e5, top))
        if np.isinf(error):
            axes.annotate("  overflows", (len(curve), top / 2), color=colour)
plot.axes[0].axhline((sums**2).mean(), color=GREY, linestyle=":", label="always 0")
plot.axes[0].set(title="The first run: same weights, same batches", ylabel="squared error")
plot.axes[1].axhline(MAX_NORM, color=GREY, linestyle="--", label="clipped to")
plot.axes[1].set(title="Its gradient, before clipping", ylabel="gradient norm")
for axes in plot.axes:
    axes.legend(frameon=False, loc="upper right")
save(plot, "05_vanishing_and_exploding_clipping")

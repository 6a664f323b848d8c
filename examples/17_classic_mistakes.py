"""The classic mistakes of BPTT by hand, and what each does to the gradient.

The model is that of lesson 3, with a batch and a bias. Each mistake below changes one line of its
backward pass. None raises an error, and with several of them the model still learns. So a falling
loss is no test of a gradient. `testing.grade` is one, and its pattern of right and wrong is a clue:

- A mistake in what the loop carries back spoils every gradient but dW_hy, which never enters the loop.
  If the last step of dx is still right, look at dh_next: that step alone gets nothing from a later one.
- A mistake in how a step's share is formed or added spoils that one weight's gradient, and no other.

The task is an echo: name the letter that was read three steps ago.
"""

from functools import partial

import numpy as np
from common import BAD, GOOD, SMALL, report, save

from tinygrad_rnn import testing, viz

LETTERS, HIDDEN, DELAY = 4, 5 if SMALL else 16, 3
MISTAKES = [
    "dh_next forgotten", "loop runs forward", "no transpose", "first step skipped", "no tanh slope", "tanh twice",
    "y − p", "dW_hh overwritten", "h_t for h_{t−1}", "db averaged",
]  # fmt: skip


def forward(x, W_xh, W_hh, b, W_hy, targets):
    """x is (T, batch, LETTERS) and targets is (T, batch). Returns the loss, and what backward needs."""
    h, p = {-1: np.zeros((x.shape[1], len(b)))}, np.zeros(x.shape)
    for t in range(len(x)):
        h[t] = np.tanh(x[t] @ W_xh + h[t - 1] @ W_hh + b)
        scores = np.exp(h[t] @ W_hy)
        p[t] = scores / scores.sum(1, keepdims=True)
    y = np.eye(LETTERS)[targets]
    return -np.log(p[y == 1]).sum(), (x, h, p, y, W_xh, W_hh, W_hy)


def backward(dloss, cache, mistake=None):
    """Each right line comes first, and under it the ways of getting it wrong."""
    x, h, p, y, W_xh, W_hh, W_hy = cache
    dx, dW_xh, dW_hh, db, dW_hy, dh_next = np.zeros(x.shape), 0, 0, 0, 0, 0

    steps = reversed(range(len(x)))
    if mistake == "loop runs forward":
        steps = range(len(x))
    if mistake == "first step skipped":
        steps = range(len(x) - 1, 0, -1)

    for t in steps:
        dscores = dloss * (p[t] - y[t])
        if mistake == "y − p":
            dscores = dloss * (y[t] - p[t])

        dh = dscores @ W_hy.T + dh_next
        if mistake == "dh_next forgotten":
            dh = dscores @ W_hy.T

        da = dh * (1 - h[t] ** 2)
        if mistake == "no tanh slope":
            da = dh
        if mistake == "tanh twice":
            da = dh * (1 - np.tanh(h[t]) ** 2)

        dh_next = da @ W_hh.T
        if mistake == "no transpose":
            dh_next = da @ W_hh

        earlier_shares = dW_hh
        dW_hh = earlier_shares + h[t - 1].T @ da
        if mistake == "dW_hh overwritten":
            dW_hh = h[t - 1].T @ da
        if mistake == "h_t for h_{t−1}":
            dW_hh = earlier_shares + h[t].T @ da

        db_t = da.sum(0)
        if mistake == "db averaged":
            db_t = da.mean(0)

        db += db_t
        dW_xh += x[t].T @ da
        dW_hy += h[t].T @ dscores
        dx[t] = da @ W_xh.T
    return dx, dW_xh, dW_hh, db, dW_hy


def echo(rng, length, batch):
    """One-hot letters and their targets. The first targets are letter 0: nothing came before."""
    letters = rng.integers(LETTERS, size=(length, batch))
    return np.eye(LETTERS)[letters], np.vstack([np.zeros((DELAY, batch), int), letters[:-DELAY]])


def new_weights(rng):
    shapes = {"W_xh": (LETTERS, HIDDEN), "W_hh": (HIDDEN, HIDDEN), "b": HIDDEN, "W_hy": (HIDDEN, LETTERS)}
    return {name: rng.normal(0, 0.25, shape) for name, shape in shapes.items()}


# Grade each version.

rng = np.random.default_rng(0)
x, targets = echo(rng, length=8, batch=2)
inputs = {"x": x, **new_weights(rng), "targets": targets}
graded = {
    mistake: testing.grade(forward, partial(backward, mistake=mistake), inputs, time_axis=0)
    for mistake in [None, *MISTAKES]
}
print(f"With no mistake\n{graded[None]}\n\nWith dh_next forgotten\n{graded['dh_next forgotten']}\n")


# Train with each version.


def score_after_training(mistake):
    rng = np.random.default_rng(1)  # the same start and the same batches for every version
    weights = new_weights(rng)
    for _ in range(2 if SMALL else 1000):
        x, targets = echo(rng, length=12, batch=8)
        _, cache = forward(x, **weights, targets=targets)
        _, *gradients = backward(1, cache, mistake)
        size = np.sqrt(sum(np.sum(gradient**2) for gradient in gradients))
        for weight, gradient in zip(weights.values(), gradients):
            weight -= 0.03 * gradient / size  # steps of one length, so that no version overflows
    _, (_, _, p, *_) = forward(test_x, **weights, targets=test_targets)
    return (p.argmax(-1) == test_targets)[DELAY:].mean()


test_x, test_targets = echo(rng, length=12, batch=500)
scores = {mistake: score_after_training(mistake) for mistake in graded}

print("How far each gradient is from the right one, and the letters echoed after training with it")
print(f"{'':20}" + "".join(f"{'d' + name:>8}" for name in graded[None].verdicts) + "  echoed")
for mistake, result in graded.items():
    errors = ["right" if verdict.status == "right" else f"{verdict.error:.0%}" for verdict in result.verdicts.values()]
    print(f"{mistake or 'no mistake':20}" + "".join(f"{error:>8}" for error in errors) + f"{scores[mistake]:8.1%}")
report("Letters echoed, with the right gradient", scores[None], "dh_next forgotten", scores["dh_next forgotten"])


# Draw dx by step, for the mistakes that reach it.

in_the_loop = [mistake for mistake in MISTAKES if "x" in graded[mistake].wrong]
plot = viz.Plot(2, 4, size=(12, 5.5))
for axes, mistake in zip(plot.axes.flat, in_the_loop):
    dx = graded[mistake].verdicts["x"]
    axes.plot(np.linalg.norm(dx.expected, axis=(1, 2)), "o-", color=GOOD, label="right")
    axes.plot(np.linalg.norm(dx.got, axis=(1, 2)), "x--", color=BAD, label="with the mistake")
    axes.plot(np.linalg.norm(dx.got - dx.expected, axis=(1, 2)), ":", color="black", label="their difference")
    axes.axhline(0, color="0.85", linewidth=1, zorder=0)
    axes.set(title=mistake, xlabel="step t", ylabel=r"$\|dx_t\|$")
spare = plot.axes[-1, -1]
spare.legend(*axes.get_legend_handles_labels(), loc="center", frameon=False)
spare.set_axis_off()
save(plot, __file__)
save(graded["h_t for h_{t−1}"].plot(), "17_classic_mistakes_report")

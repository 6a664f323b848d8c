"""BPTT by hand: plain NumPy, the engine and finite differences give the same gradients.

    h_t = tanh(W_xh x_t + W_hh h_{t−1})      p_t = softmax(W_hy h_t)      L = −Σ_t log p_t[target_t]

The backward pass is the forward loop in reverse. At step t the gradient dh has two sources: that
step's own loss, and the step after. It passes through the tanh, leaves a share dW_t in each weight,
and goes on to h_{t−1}. A weight's gradient is the sum of its shares: dW = Σ_t dW_t.

The task is an echo: name the letter that was read two steps ago.
"""

import numpy as np
from common import SMALL, report, save

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import viz

LETTERS, HIDDEN = "abcd", 16
rng = np.random.default_rng(0)


def echo(length):
    """One-hot letters (length, 4) and their targets. The first two targets are 'a': nothing came before."""
    letters = rng.integers(4, size=length)
    return np.eye(4)[letters], np.append([0, 0], letters[:-2])


def forward(targets, x, h0, W_xh, W_hh, W_hy):
    h, p = {-1: h0}, np.zeros((len(x), 4))
    for t in range(len(x)):
        h[t] = np.tanh(W_xh @ x[t] + W_hh @ h[t - 1])
        scores = np.exp(W_hy @ h[t])
        p[t] = scores / scores.sum()
    return -np.log(p[range(len(x)), targets]).sum(), h, p


def by_hand(targets, x, h0, W_xh, W_hh, W_hy):
    """The gradient of each argument, and the shares dW_t of W_hh."""
    _, h, p = forward(targets, x, h0, W_xh, W_hh, W_hy)
    dx, dW_xh, dW_hh, dW_hy = (np.zeros((len(x), *like.shape)) for like in (x[0], W_xh, W_hh, W_hy))
    dh_later = np.zeros(HIDDEN)
    for t in reversed(range(len(x))):
        dy = p[t] - np.eye(4)[targets[t]]  # through the softmax and the log
        dh = W_hy.T @ dy + dh_later
        da = (1 - h[t] ** 2) * dh  # through the tanh
        dW_hy[t], dW_hh[t], dW_xh[t] = np.outer(dy, h[t]), np.outer(da, h[t - 1]), np.outer(da, x[t])
        dx[t], dh_later = W_xh.T @ da, W_hh.T @ da
    return {"x": dx, "h0": dh_later, "W_xh": dW_xh.sum(0), "W_hh": dW_hh.sum(0), "W_hy": dW_hy.sum(0)}, dW_hh


def engine_loss(targets, x, h0, W_xh, W_hh, W_hy):
    h, _ = tr.unroll(lambda x, h: (W_xh @ x + W_hh @ h).tanh(), x, h0)
    return F.cross_entropy(F.linear(h, W_hy), targets, reduction="sum")


def by_finite_differences(targets, values, name, step=1e-5):
    """Nudge each number up and down, and see how far the loss moves. Slow, but it needs no calculus."""
    gradient = np.zeros_like(values[name])
    for index in np.ndindex(gradient.shape):
        nudge = np.zeros_like(gradient)
        nudge[index] = step
        up, down = (forward(targets, **values | {name: values[name] + change})[0] for change in (nudge, -nudge))
        gradient[index] = (up - down) / (2 * step)
    return gradient


def gap(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


shapes = {"h0": HIDDEN, "W_xh": (HIDDEN, 4), "W_hh": (HIDDEN, HIDDEN), "W_hy": (4, HIDDEN)}
weights = {name: rng.normal(0, 0.25, shape) for name, shape in shapes.items()}
x, targets = echo(5)
values = {"x": x, **weights}

gradients, shares = by_hand(targets, **values)
tensors = {name: tr.tensor(value, requires_grad=True).named(name) for name, value in values.items()}
with tr.trace_steps() as run:
    engine_loss(targets, **tensors).backward()

print("Relative gap from the hand-written gradient\n        engine    finite differences")
for name, gradient in gradients.items():
    numerical = by_finite_differences(targets, values, name)
    print(f"{name:6}  {gap(tensors[name].grad.numpy(), gradient):.1e}   {gap(numerical, gradient):.1e}")
W_hh = tensors["W_hh"]
print(f"Gap between the trace's dW_t and the hand-written ones: {gap(run.weight_grads(W_hh), shares):.1e}")
whole = W_hh.grad.numpy()
# The classic slip is `dW = …` in place of `dW += …`, which keeps only the share that is computed last.
report("Gap between Σ dW_t and W_hh.grad", gap(shares.sum(0), whole), "overwriting", gap(shares[0], whole), ".1e")

labels = {"inputs": [LETTERS[i] for i in x.argmax(1)], "targets": [LETTERS[i] for i in targets]}
save(viz.unrolled(run, **labels, weight=W_hh, count_from=1), __file__)
save(viz.walkthrough(run, **labels, classes=LETTERS), __file__, ".html")  # `by_hand`, one line at a time

plot, limit = viz.Plot(1, 6, size=(12, 2.5)), np.abs(whole).max()
titles = ["$dW_1$", *(f"$+\\ dW_{t}$" for t in range(2, 6)), r"$=\ \partial L / \partial W_{hh}$"]
for axes, title, matrix in zip(plot.axes, titles, [*shares, whole]):
    image = axes.imshow(matrix, cmap="RdBu", vmin=-limit, vmax=limit)
    axes.set(title=title, xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="0.7")
plot.figure.colorbar(image, ax=plot.axes, shrink=0.8, pad=0.01)
plot.figure.suptitle("Each step leaves its share in the one weight matrix")
save(plot, "03_bptt_by_hand_shares")

# The hand-written gradient is all that learning needs.
for _ in range(3 if SMALL else 2000):
    x, targets = echo(12)
    gradients, _ = by_hand(targets, x, **weights)
    weights = {name: value - 0.01 * gradients[name] for name, value in weights.items()}
x, targets = echo(2000)
_, _, p = forward(targets, x, **weights)
report("Letters echoed correctly", (p.argmax(1) == targets).mean(), "always 'a'", (targets == 0).mean())

"""Two better ways to truncate: overlapping windows, and random cuts.

Lessons 19 to 24 share one task, to repeat the input of 6 steps ago, and one network, `EchoNet` in common.py.
The error of a gradient is its distance from full BPTT's gradient, divided by the norm of that gradient.

With chunks, the gradient of a loss just after a cut stays in its own step, however wide the window is.
Truncated BPTT with overlap, TBPTT(k1, k2), runs a backward pass every k1 steps, through the last k2 steps.
Each loss then reaches at least k2 − k1 + 1 steps. The price is that each step is visited k2 / k1 times.

Any fixed window is still biased: it leaves out the same terms every time. Randomised truncation
(Tallec and Ollivier, 2017) cuts after each step with probability p. Where it does not cut, it
multiplies the gradient by 1 / (1 − p). A term that spans k steps survives with probability
(1 − p)^k, and then counts 1 / (1 − p)^k times. So the mean is exactly the full gradient.
The price is noise: each draw gives another gradient.
"""

import numpy as np
from common import GREY, SMALL, EchoNet, echoes, full_bptt, gradient, relative_error, report, save, truncated

from tinygrad_rnn import viz

P = 1 / 8  # so a chunk has 8 steps on average


def overlapping(net, xs, ys):
    """TBPTT(4, 16), which is `tr.truncated_bptt(net, xs, ys, window=16, every=4)`."""
    truncated(net, xs, ys, window=16, every=4)


def randomised(net, xs, ys, is_cut):
    """`is_cut(t)` says whether to cut after step t. It must say yes with probability P."""
    loss, h = 0, net.zeros(xs.shape[1])
    for t, (x, y) in enumerate(zip(xs, ys)):
        h = net.step(x, h)
        loss = loss + net.error(h, y)
        if t == len(xs) - 1 or is_cut(t):
            loss.backward()
            loss, h = 0, h.detach()
        else:
            h = h.detach() + (h - h.detach()) / (1 - P)  # the same value, with a larger gradient


def main():
    rng = np.random.default_rng(0)
    run = EchoNet(rng), *echoes(rng, 16 if SMALL else 128)
    full = gradient(full_bptt, *run)
    plot = viz.Plot(1, 2, size=(11, 4.2))
    of_windows, of_draws = plot.axes

    def error(method, **options):
        return relative_error(gradient(method, *run, **options), full)

    windows = [4, 8] if SMALL else [4, 8, 12, 16, 24, 32, 48]
    of_windows.semilogy(windows, [error(truncated, window=k2) for k2 in windows], marker="o", label="chunks: k1 = k2")
    for k1 in (4, 1):
        errors = [error(truncated, window=k2, every=k1) for k2 in windows]
        of_windows.semilogy(windows, errors, marker="o", label=f"overlapping: k1 = {k1}")
    of_windows.set(title="Overlap shrinks the bias", xlabel="window k2", ylabel="relative error of the gradient")
    report("Error of TBPTT(4, 16)", error(overlapping), "chunks of 16", error(truncated, window=16))

    counts = np.arange(1, 4 if SMALL else 501)
    draws = [gradient(randomised, *run, is_cut=lambda _: rng.random() < P) for _ in counts]
    errors = [relative_error(mean, full) for mean in np.cumsum(draws, 0) / counts[:, None]]
    bias = error(truncated, window=8)
    of_draws.loglog(counts, np.full(len(counts), bias), label="chunks of 8")
    of_draws.loglog(counts, errors, label="random cuts, 8 steps apart on average")
    noise = np.sqrt(np.mean([relative_error(draw, full) ** 2 for draw in draws]))
    of_draws.loglog(counts, noise / np.sqrt(counts), color=GREY, linestyle=":", label="noise alone: it falls as 1 / √n")
    of_draws.set(title="Random cuts have no bias", xlabel="gradients averaged, n", ylabel="relative error of the mean")
    report("Typical error of one randomised gradient", noise, "chunks of 8", bias)
    report(f"Error of the mean of {len(draws):,} randomised gradients", errors[-1], "chunks of 8", bias)

    for axes in plot.axes:
        axes.legend(frameon=False)
    save(plot, __file__)


if __name__ == "__main__":
    main()

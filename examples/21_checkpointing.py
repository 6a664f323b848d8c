"""Recomputing from checkpoints: the full gradient, in memory that grows as √T.

A first pass records no graph, and keeps only every k-th state. Then the segments are taken from
last to first. Each is run again from its checkpoint, this time with a graph. Unlike truncation,
it hands the gradient of its first state to the segment before it, so no term is lost.

Memory holds T / k checkpoints and the graph of k steps. The sum is least when k is proportional to √T.
Here the best k is below √T, since a step's graph is larger than a state. The price is a second forward pass.
"""

import math
from functools import partial

import numpy as np
from common import (
    GREY,
    SMALL,
    EchoNet,
    echoes,
    full_bptt,
    gradient,
    peak_megabytes,
    relative_error,
    report,
    save,
    truncated,
)

import tinygrad_rnn as tr
from tinygrad_rnn import viz


def checkpointed(net, xs, ys, k=None):
    k = k or math.isqrt(len(xs))
    h, checkpoints = net.zeros(xs.shape[1]), {}
    with tr.no_grad():
        for t, x in enumerate(xs):
            if t % k == 0:
                checkpoints[t] = h
            h = net.step(x, h)

    dh = 0  # what later segments send to this one's last state
    while checkpoints:
        t, first = checkpoints.popitem()  # the latest
        first = first.detach().requires_grad_()
        loss, last = net(xs[t : t + k], ys[t : t + k], first)
        (loss + (last * dh).sum()).backward()  # the second term's gradient at `last` is dh
        dh = first.grad
        del loss, last  # or this segment's graph stays in memory while the next one is built


def main():
    rng = np.random.default_rng(0)
    length = 64 if SMALL else 1024
    run = EchoNet(rng), *echoes(rng, length)
    full, root = gradient(full_bptt, *run), math.isqrt(length)
    error = relative_error(gradient(checkpointed, *run), full)
    cut = relative_error(gradient(truncated, *run, window=root), full)
    report("Error of the gradient", error, f"chunks of {root}", cut, ".1e")

    spacings = [2**i for i in range(length.bit_length())]
    peaks = [peak_megabytes(partial(checkpointed, *run, k)) for k in spacings]
    full_peak = peak_megabytes(partial(full_bptt, *run))
    report(f"Peak MB at T = {length:,}, k = {root}", peaks[spacings.index(root)], "full BPTT", full_peak, ".2f")

    plot = viz.Plot()
    plot.axes.loglog(spacings, peaks, marker="o", label="with checkpoints")
    plot.axes.axhline(full_peak, color=GREY, linestyle="--", label="full BPTT")
    plot.axes.axvline(root, color=GREY, linestyle=":", label="k = √T")
    plot.axes.set(
        title=f"Memory for the full gradient, T = {length:,}",
        xlabel="steps between checkpoints, k",
        ylabel="peak memory (MB)",
    )
    plot.axes.set_xticks(spacings, spacings)
    plot.axes.set_xticks([], minor=True)
    plot.axes.legend(frameon=False, loc="lower right")
    save(plot, __file__)


if __name__ == "__main__":
    main()

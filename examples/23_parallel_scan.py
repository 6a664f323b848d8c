"""The parallel scan: a linear recurrence in log₂ T rounds, with no loop over time.

Without the tanh, h_t = x_t U + h_{t−1} W unrolls to a sum, h_t = Σ_k x_{t−k} U W^k, and a sum can be
grouped in any way. Suppose that each position holds the sum of its last d terms. Add the position d
steps earlier, times W^d, and it holds 2d terms. All positions can do that at once.

The result is the loop's, so its gradient is too, and the engine finds it through the few large ops.
This simplest scan takes T log T work and memory, in place of T. Still it is faster here, even on one core,
because Python starts about log T ops and not T. State-space models (lesson 15) keep their recurrence
linear so that they can be trained by a scan. With a tanh, h_t is not such a sum.
"""

from functools import partial

import numpy as np
from common import SMALL, EchoNet, cpu_seconds, echoes, full_bptt, gradient, relative_error, report, save, truncated

import tinygrad_rnn as tr
from tinygrad_rnn import viz


def rounds(net, xs):
    """All the states (T, batch, hidden), at the start and after each round. The last ones are the answer."""
    hs, power, d = xs @ net.U, net.W, 1  # power is W^d
    yield hs
    while d < len(xs):
        hs = tr.cat([hs[:d], hs[d:] + hs[:-d] @ power])
        power, d = power @ power, 2 * d
        yield hs


def scanned(net, xs, ys):
    *_, hs = rounds(net, xs)
    net.error(hs, ys).backward()


def main():
    rng = np.random.default_rng(0)
    net, (xs, ys) = EchoNet(rng, linear=True), echoes(rng, 32)
    looped = tr.unroll(net.step, xs, net.zeros(8))[0].detach().numpy()
    partial_sums = [hs.detach().numpy() for hs in rounds(net, xs)]
    gaps = [relative_error(hs, looped) for hs in partial_sums]
    report(f"Error of the states after {len(gaps) - 1} rounds", gaps[-1], "one round fewer", gaps[-2], ".1e")
    full = gradient(full_bptt, net, xs, ys)
    errors = [relative_error(gradient(method, net, xs, ys), full) for method in (scanned, truncated)]
    report("Error of the gradient", errors[0], "chunks of 8", errors[1], ".1e")

    plot = viz.Plot(1, 2, size=(11, 4.2))
    of_rounds, of_lengths = plot.axes
    steps = np.arange(1, len(xs) + 1)
    for i, hs in enumerate(partial_sums[1:], 1):
        of_rounds.semilogy(steps, np.linalg.norm(hs - looped, axis=(1, 2)).clip(1e-16), label=f"round {i}")
    of_rounds.set(
        title="After round i, the first 2ⁱ states are right", xlabel="step t", ylabel="distance from the loop's hₜ"
    )

    lengths = [8, 16] if SMALL else [16, 64, 256, 1024, 4096]
    for name, method in {"the scan": scanned, "the loop": full_bptt}.items():
        seconds = [cpu_seconds(partial(method, net, *echoes(rng, length))) for length in lengths]
        of_lengths.loglog(lengths, seconds, marker="o", label=name)
    of_lengths.set(title="Time of forward and backward", xlabel="length T", ylabel="CPU seconds")
    of_lengths.set_xticks(lengths, lengths)
    of_lengths.set_xticks([], minor=True)
    for axes in plot.axes:
        axes.legend(frameon=False)
    save(plot, __file__)


if __name__ == "__main__":
    main()

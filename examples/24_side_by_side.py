"""The methods of lessons 19 to 23 beside full and chunked BPTT: the gradient's error, time and memory.

All of them get the same network, weights and data. The network is linear, so that the scan can take part.
Randomised truncation gives one draw, and the echo state network lacks the gradients of U and W by design.

The times are those of this library on one core. Python's work for each op counts for much at 16 units,
which favours the scan's few large ops, and RTRL's plain NumPy. Lesson 20 shows RTRL with more units.
Checkpoints take about as long as full BPTT, since their extra forward pass records no graph and is cheap.
"""

from functools import partial
from importlib import import_module

import numpy as np
from common import (
    SMALL,
    EchoNet,
    cpu_seconds,
    echoes,
    full_bptt,
    gradient,
    peak_megabytes,
    relative_error,
    save,
    truncated,
)
from matplotlib.ticker import LogLocator

import tinygrad_rnn as tr
from tinygrad_rnn import viz

rng = np.random.default_rng(0)
truncation = import_module("19_better_truncation")  # `import` cannot spell a name that starts with a digit
METHODS = {
    "full BPTT": full_bptt,
    "chunks of 8": truncated,
    "TBPTT(4, 16)": truncation.overlapping,
    "random cuts": partial(truncation.randomised, is_cut=lambda _: rng.random() < truncation.P),
    "RTRL": import_module("20_real_time_recurrent_learning").rtrl,
    "checkpoints": import_module("21_checkpointing").checkpointed,
    "echo state": import_module("22_echo_state_network").output_layer_only,
    "parallel scan": import_module("23_parallel_scan").scanned,
}
EXACT = 1e-12  # an error under this is rounding

net = EchoNet(rng, linear=True)
lengths = [20, 24] if SMALL else [32, 128, 512, 2048]
data = [echoes(rng, length) for length in lengths]
full = [gradient(full_bptt, net, *pair) for pair in data]
works, results = {}, {}  # for each method, a row (error, seconds, megabytes) for each length
for name, method in METHODS.items():
    # tr.truncated_bptt would copy arrays into tensors, and that copy of the data is not the method's memory.
    convert = tr.tensor if method in (truncated, truncation.overlapping) else np.asarray
    works[name] = [partial(gradient, method, net, convert(xs), convert(ys)) for xs, ys in data]
    rows = [(relative_error(work(), right), np.inf, peak_megabytes(work)) for work, right in zip(works[name], full)]
    results[name] = np.array(rows)
for _ in range(1 if SMALL else 9):  # the methods take turns, since a machine's speed drifts
    for name, rows in results.items():
        rows[:, 1] = np.minimum(rows[:, 1], [cpu_seconds(work, 1) for work in works[name]])

print(f"{f'At T = {lengths[-1]:,}':<14}{'error':>9}{'CPU seconds':>13}{'peak MB':>9}")
for name, rows in results.items():
    print("{:<14}{:9.1e}{:13.2f}{:9.2f}".format(name, *rows[-1]))

plot = viz.Plot(1, 3, size=(13, 4.6))
of_error, of_time, of_memory = plot.axes
exact = [name for name, rows in results.items() if rows[:, 0].max() < EXACT]
for i, (name, rows) in enumerate(results.items()):
    look = {"color": f"C{i}", "marker": "osD^v<>P"[i], "linestyle": "-" if name in exact else "--"}
    if name not in exact:
        of_error.loglog(lengths, rows[:, 0], **look)
    of_time.loglog(lengths, 1e6 * rows[:, 1] / lengths, label=name, **look)
    of_memory.loglog(lengths, rows[:, 2], **look)
of_error.set(title="Error of the gradient", ylabel="‖g − g of full BPTT‖ / ‖g of full BPTT‖")
of_error.text(
    0.03, 0.03, f"Exact (under {EXACT:g}), drawn with solid lines:\n{', '.join(exact)}", transform=of_error.transAxes
)
of_error.margins(y=0.2)  # room for the note
of_time.set(title="Time", ylabel="CPU microseconds for each step")
of_time.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
of_memory.set(title="Peak memory", ylabel="MB, besides the data")
for axes in plot.axes:
    axes.set_xlabel("length T")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xticks(lengths, lengths)
    axes.set_xticks([], minor=True)
plot.figure.legend(loc="outside lower center", ncols=len(METHODS), frameon=False)
save(plot, __file__)

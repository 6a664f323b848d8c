"""How time and memory grow with the number of steps, and what importing costs.

python benchmarks/growth.py
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

from timing import in_turns, peak_bytes, print_machine, print_row

# isort: split

import numpy as np
import torch

import tinygrad_rnn as tr

BATCH, SIZE, STEPS = 16, 64, 100


def fused(library, steps):
    lstm, x = library.nn.LSTM(SIZE, SIZE), library.randn(steps, BATCH, SIZE, requires_grad=True)
    return lambda: lstm(x)[0].sum().backward()


def loop(library, inputs):
    cell = library.nn.LSTMCell(SIZE, SIZE)

    def once():
        state, outputs = None, []
        for x in inputs():
            state = cell(x, state)
            outputs.append(state[0])
        library.stack(outputs).sum().backward()

    return once


def recorded(library, steps):
    return loop(library, library.randn(steps, BATCH, SIZE, requires_grad=True).unbind)


def indexed(library, steps):
    x = library.randn(steps, BATCH, SIZE, requires_grad=True)
    return loop(library, lambda: (x[t] for t in range(steps)))


def embedded(library, steps, rows=20_000):
    table, ids = library.nn.Embedding(rows, SIZE), library.randint(0, rows, (steps, BATCH))
    return loop(library, lambda: map(table, ids))


def truncated(library, steps):
    lstm, x = tr.nn.LSTM(SIZE, SIZE), tr.randn(steps, BATCH, SIZE)

    def chunk_loss(x, state):
        out, state = lstm(x, state)
        return out.sum(), state

    return lambda: sum(1 for _ in tr.truncated_bptt(chunk_loss, x, window=25))


def main():
    print_machine(np, torch)
    print_row(f"{10 * STEPS:,} steps over {STEPS}", "Time", "Peak memory", "PyTorch's time", header=True)
    for name, make in {
        "`nn.LSTM`": fused,
        "`LSTMCell` loop": recorded,
        "the loop, reading `x[t]`": indexed,
        "the loop, reading an embedding": embedded,
        "truncated BPTT, window 25": truncated,
    }.items():
        libraries = [tr] if make in (truncated, embedded) else [tr, torch]
        runs = [make(library, steps) for library in libraries for steps in (STEPS, 10 * STEPS)]
        short, long, *theirs = in_turns(*runs, seconds=0.2)
        memory = peak_bytes(runs[1]) / peak_bytes(runs[0])
        print_row(name, f"{long / short:.1f}", f"{memory:.1f}", f"{theirs[1] / theirs[0]:.1f}" if theirs else "")

    small, large = in_turns(embedded(tr, STEPS, rows=200), embedded(tr, STEPS))
    print(f"\nAn embedding of 20,000 rows over one of 200, read at each of {STEPS} steps: {large / small:.2f}")
    with tempfile.TemporaryDirectory() as cache:  # both from bytecode, as pip installs them
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        numpy_alone, ours = in_turns(
            *[partial(subprocess.run, [sys.executable, "-c", f"import {name}"], env=environment, check=True)
              for name in ("numpy", "tinygrad_rnn")],
            rounds=41,
        )  # fmt: skip
    print(f"Importing the package over importing NumPy: {ours / numpy_alone:.2f}")


if __name__ == "__main__":
    main()

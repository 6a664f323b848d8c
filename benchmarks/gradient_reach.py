"""What it costs for a `tr.ReachLog` to trace every 50th update: time, and memory as training goes on.

The two loops take turns, 50 updates at a time, and are timed in CPU seconds, with garbage collection left on.

python benchmarks/gradient_reach.py [--rounds N]
"""

import argparse
import statistics
import time
import tracemalloc
from contextlib import nullcontext

from timing import SIZES, print_machine, print_row

# isort: split

import numpy as np

import tinygrad_rnn as tr
from tinygrad_rnn import nn, optim

EVERY = 50
CHARACTER_MODEL = (50, 32, 32, 128)  # the defaults of `tinygrad-rnn train`


class Training:
    def __init__(self, steps, batch, inputs, hidden, watched):
        tr.manual_seed(0)
        self.lstm, self.head = nn.LSTM(inputs, hidden), nn.Linear(hidden, inputs)
        self.optimizer = optim.Adam([*self.lstm.parameters(), *self.head.parameters()])
        self.x, self.targets = tr.randn(steps, batch, inputs), tr.randint(inputs, (steps * batch,))
        self.watching = tr.ReachLog(EVERY).watching if watched else nullcontext

    def go_on(self):
        """One round of updates. Returns its CPU seconds."""
        start = time.process_time()
        for _ in range(EVERY):
            self.optimizer.zero_grad()
            with self.watching():
                logits = self.head(self.lstm(self.x)[0])
                nn.functional.cross_entropy(logits.flatten(0, 1), self.targets).backward()
            self.optimizer.step()
        return time.process_time() - start


def added_time(size, rounds):
    plain, watched = Training(*size, watched=False), Training(*size, watched=True)
    pairs = [(plain.go_on(), watched.go_on()) for _ in range(rounds + 1)][1:]  # the first pays for imports
    return statistics.median(a for a, _ in pairs) / EVERY, sum(b for _, b in pairs) / sum(a for a, _ in pairs) - 1


def peak_megabytes(size, rounds):
    """The peak in each round."""
    training, peaks = Training(*size, watched=True), []
    tracemalloc.start()
    for _ in range(rounds):
        tracemalloc.reset_peak()
        training.go_on()
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
    tracemalloc.stop()
    return peaks


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    print_machine(np)
    print_row("LSTM: steps, batch, inputs, units", "An update, ms", "Added time", header=True)
    for size in [CHARACTER_MODEL, *(size for size in SIZES if size[-1] <= 128)]:
        seconds, added = added_time(size, rounds)
        print_row(", ".join(map(str, size)), f"{seconds * 1e3:.1f}", f"{added:.0%}")
    peaks = peak_megabytes(CHARACTER_MODEL, 2 * rounds)
    print(f"\nPeak memory: {max(peaks[:rounds]):.1f} MB in the first {rounds * EVERY:,} updates, ", end="")
    print(f"{max(peaks[rounds:]):.1f} MB in the next {rounds * EVERY:,}")


if __name__ == "__main__":
    main()

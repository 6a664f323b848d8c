"""What a grid costs: running and tracing a 3-layer LSTM, working out the grid, and rendering it as SVG.

python benchmarks/drawing.py
"""

import tempfile
from functools import partial
from pathlib import Path

from timing import in_turns, print_machine

# isort: split

import numpy as np

import tinygrad_rnn as tr
from tinygrad_rnn import nn, viz


def draw(path, steps, shown=None):
    lstm, head = nn.LSTM(8, 16, num_layers=3), nn.Linear(16, 8)
    with tr.trace_steps() as run:
        logits = head(lstm(tr.randn(steps, 4, 8))[0])
        nn.functional.cross_entropy(logits.flatten(0, 1), tr.randint(8, (steps * 4,))).backward()
    viz.unrolled(run, steps=shown).save(path)


def main():
    print_machine(np)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("svg", "dot"):
            once = partial(draw, Path(folder) / f"grid.{suffix}")
            short, long, folded = in_turns(
                partial(once, 10), partial(once, 100, range(100)), partial(once, 1000), rounds=7, seconds=0.4
            )
            print(
                f".{suffix}: 3 × 10 takes {short:.2f} s; 3 × 100 unfolded, {long:.2f} s ({long / short:.1f} times); "
                f"3 × 1,000 folded, {folded:.1f} s"
            )


if __name__ == "__main__":
    main()

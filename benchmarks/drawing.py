"""What a grid costs: running and tracing a 3-layer LSTM, working out the grid, and rendering it as SVG.

python benchmarks/drawing.py [--beside COMMIT]

With a commit of this repository, its package takes turns with the checkout's on the longest run.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import in_turns, print_machine

# isort: split

import numpy as np

import tinygrad_rnn


def draw(tr, path, steps, shown=None):
    lstm, head = tr.nn.LSTM(8, 16, num_layers=3), tr.nn.Linear(16, 8)
    with tr.trace_steps() as run:
        logits = head(lstm(tr.randn(steps, 4, 8))[0])
        tr.nn.functional.cross_entropy(logits.flatten(0, 1), tr.randint(8, (steps * 4,))).backward()
    importlib.import_module(f"{tr.__name__}.viz").unrolled(run, steps=shown).save(path)


def package_at(commit, folder):
    """That commit's package, imported under another name."""
    export = ["git", "archive", "--prefix=earlier/", f"{commit}:tinygrad_rnn"]
    archive = subprocess.run(export, cwd=Path(__file__).parents[1], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    sys.path.append(folder)
    return importlib.import_module("earlier")


def main(commit):
    print_machine(np)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "grid.svg"
        ours = partial(draw, tinygrad_rnn, path)
        short, long, folded = in_turns(partial(ours, 10), partial(ours, 100, range(100)), partial(ours, 1000), rounds=7)
        print(f"3 × 10: {short:.2f} s. 3 × 100, unfolded: {long:.2f} s. 3 × 1,000, folded: {folded:.2f} s.")
        if commit:
            theirs = partial(draw, package_at(commit, folder), path)
            now, then = in_turns(partial(ours, 1000), partial(theirs, 1000), rounds=7)
            print(f"3 × 1,000 in turns with {commit}: {now:.2f} s against {then:.2f} s, a ratio of {now / then:.2f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--beside", metavar="COMMIT")
    main(parser.parse_args().beside)

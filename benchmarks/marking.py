"""python benchmarks/marking.py [COUNT]: mark a class, beside starting Python with NumPy once for each student."""

import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
STARTER = (EXAMPLES / "homework/rnn.py").read_text("utf-8")
RIGHT = STARTER + (EXAMPLES / "solutions/homework.py").read_text("utf-8")
MISTAKES = [
    ("da @ W_hh.T, x.T", "da @ W_hh, x.T"),
    ("dW_hh += dW_hh_t", "dW_hh = dW_hh_t"),
    ("(p - y)", "(y - p)"),
    ("dc * f\n", "dc\n"),
    ("dc * g, dc", "dc * f, dc"),  # it has no name, so every pair of mistakes is tried
    ("1 - h**2", "1 - h"),
]
KINDS = [RIGHT, RIGHT, RIGHT, STARTER, *(RIGHT.replace(old, new) for old, new in MISTAKES)]


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, cwd=EXAMPLES.parent)
    return time.perf_counter() - start


count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
with tempfile.TemporaryDirectory() as scratch:
    submissions = Path(scratch, "submissions")
    submissions.mkdir()
    for number, source in zip(range(count), cycle(KINDS)):
        (submissions / f"{number}.py").write_text(source, "utf-8")
    ours = seconds("-m", "tinygrad_rnn", "grade", EXAMPLES / "homework", submissions, "--out", Path(scratch, "marks"))
floor = count * min(seconds("-c", "import numpy") for _ in range(5))
print(f"{count} submissions: {ours:.1f} s, which is {ours / floor:.1f} times {count} starts of Python with NumPy.")

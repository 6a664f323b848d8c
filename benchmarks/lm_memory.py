"""What a longer text costs in memory: the peak of `tinygrad-rnn train` on a file, and on ten copies of it.

python benchmarks/lm_memory.py FILE...    (Linux or macOS)
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import print_row


def peak_bytes(text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text.txt").write_text(text, "utf-8")
        command = [sys.executable, "-m", "tinygrad_rnn", "train", "text.txt", "--steps", "5"]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("Training failed. Run `tinygrad-rnn train` on the file to see why.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    print_row("Text", "Characters", "Peak, MB", "Peak at 10×, MB", "Bytes per added character", header=True)
    for file in map(Path, sys.argv[1:]):
        text = file.read_text("utf-8")
        once, tenfold = peak_bytes(text), peak_bytes(text * 10)
        added = (tenfold - once) / (9 * len(text))
        print_row(file.name, f"{len(text):,}", f"{once / 1e6:.0f}", f"{tenfold / 1e6:.0f}", f"{added:.1f}")


if __name__ == "__main__":
    main()

"""The player of a 12-step, two-layer LSTM of 16 units: its size, and how long a frame takes to change in Chromium.

python benchmarks/player.py

The time is from the key press until the new frame is laid out and painted. Its peer is an empty frame of the same page.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from timing import print_machine, print_row

# isort: split

import numpy as np
from playwright.sync_api import sync_playwright

import tinygrad_rnn as tr
from tinygrad_rnn import nn, viz

TIME_KEYS = """async ([key, count]) => {
    const painted = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    const times = [];
    for (let i = 0; i < count; i++) {
        await painted();
        const start = performance.now();
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
        await painted();
        times.push(performance.now() - start);
    }
    return times;
}"""


def walkthrough(batch, window):
    lstm, head = nn.LSTM(16, 16, num_layers=2), nn.Linear(16, 16)

    def chunk_loss(x, y, state):
        out, state = lstm(x, state)
        return nn.functional.cross_entropy(head(out).flatten(0, 1), y.flatten()), state

    with tr.trace_steps() as run:
        list(tr.truncated_bptt(chunk_loss, tr.randn(12, batch, 16), tr.randint(16, (12, batch)), window=window))
    return viz.walkthrough(run)


def main():
    print_machine(np)
    print_row("batch", "window", "frames", "kB", "s to save", "median ms", "slowest ms", "idle ms", header=True)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for batch, window in [(1, 12), (8, 12), (8, 4)]:
            tr.manual_seed(0)
            frames, start = walkthrough(batch, window), time.perf_counter()
            path = frames.save(Path(folder) / f"{batch}-{window}.html")
            seconds = time.perf_counter() - start

            page = browser.new_page(viewport={"width": 1024, "height": 768})
            page.goto(path.as_uri())
            page.wait_for_selector("#player")
            idle = page.evaluate(TIME_KEYS, ["Shift", 20])
            times = page.evaluate(TIME_KEYS, ["ArrowRight", len(frames) - 1])
            figures = [f"{x:.0f}" for x in (statistics.median(times), max(times), statistics.median(idle))]
            print_row(batch, window, len(frames), path.stat().st_size // 1000, f"{seconds:.1f}", *figures)


if __name__ == "__main__":
    main()

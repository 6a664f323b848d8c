"""The whole idea on one line of text: train with truncated BPTT, check the gradients, draw the run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from . import nn, optim, viz
from .bptt import detach, truncated_bptt
from .creation import tensor
from .files import save_unnamed
from .lm.model import CELLS
from .nn import functional as F
from .rng import manual_seed
from .tensors import Tensor
from .testing import gradcheck
from .tracing import Trace, trace_steps
from .viz.frames.sequence import Walkthrough

TEXT = "hello, the state goes on and the gradient stops"
WINDOW, PASSES = 3, 40


class Speller(nn.Module):
    """Reads a text one character at a time and predicts the next."""

    def __init__(self, text: str, cell: str, layers: int, hidden: int, bidirectional: bool = False) -> None:
        self.letters = sorted(set(text))
        self.rnn = CELLS[cell](len(self.letters), hidden, layers, bidirectional=bidirectional)
        self.head = nn.Linear(hidden * (1 + bidirectional), len(self.letters))

    def pairs(self, text: str) -> tuple[Tensor, Tensor]:
        """The inputs, and as targets the same shifted by one."""
        ids = tensor([self.letters.index(letter) for letter in text])
        return ids[:-1], ids[1:]

    def forward(self, x: Tensor, y: Tensor, state: Any) -> tuple[Tensor, Any]:
        out, state = self.rnn(F.one_hot(x, len(self.letters)).float(), state)
        return F.cross_entropy(self.head(out), y, reduction="sum"), state

    def traced(self, text: str, window: int) -> Trace:
        self.zero_grad()
        with trace_steps() as run:
            for _ in truncated_bptt(self, *self.pairs(text), window=window):
                pass
        return run


def demo(out: Path | None) -> None:
    """The picture goes to `out`, or else to demo.svg, and the player goes beside it."""
    manual_seed(0)
    model = Speller(TEXT, "rnn", layers=2, hidden=24)
    x, y = model.pairs(TEXT)
    print(f"Training a two-layer RNN on {TEXT!r}, {WINDOW} steps at a time.")
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    for done in range(1, PASSES + 1):
        total = 0.0
        for loss, _ in truncated_bptt(model, x, y, window=WINDOW):
            nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            optimizer.zero_grad()
            total += loss.item()
        if done == 1 or done % 10 == 0:
            print(f"  pass {done:2}: training loss {total / len(x):.3f} nats per character")

    shown = TEXT[: 2 * WINDOW + 1]

    def two_chunks() -> Tensor:
        first, state = model.forward(x[:WINDOW], y[:WINDOW], None)
        second, _ = model.forward(x[WINDOW : 2 * WINDOW], y[WINDOW : 2 * WINDOW], detach(state))
        return first + second

    gradcheck(two_chunks, [], params=model.parameters(), hold_detached=True)
    count = sum(p.numel() for p in model.parameters())
    print(f"The truncated gradient of the {count:,} parameters agrees with finite differences.")

    run, weight = model.traced(shown, WINDOW), dict(model.named_parameters())["rnn.weight_hh_l0"]
    gap = np.abs(run.weight_grads(weight).sum(0) - np.asarray(weight.grad)).max()
    print(f"The steps' shares add up: Σ dW_t differs from W.grad by at most {gap:.0e}.")
    frames = viz.walkthrough(run, shown[:-1], targets=shown[1:], classes=model.letters)
    player = save_unnamed(frames.save, (out or Path("demo.svg")).with_suffix(".html"), "demo")
    print(f"To step through its first two chunks, open {player} in a browser.")
    grid = viz.unrolled(run, shown[:-1], targets=shown[1:], count_from=1)  # last, since only this needs Graphviz
    drawn = grid.save(out) if out else save_unnamed(grid.save, Path("demo.svg"), "demo")
    print(f"Drew them in {drawn}")


def draw(
    text: str, *, cell: str, layers: int, hidden: int, bidirectional: bool, window: int | None, seed: int,
    labelled: bool, steps: Iterable[int] | None, loss: int | None, as_player: bool = False,
) -> viz.Figure | Walkthrough:  # fmt: skip
    """The grid, or the walkthrough, of an untrained network that predicts each next character of `text`."""
    if len(text) < 2:
        raise ValueError("The text needs at least 2 characters: one to read and one to predict.")
    if bidirectional and window and window < len(text) - 1:
        raise ValueError("A reverse direction has no state to carry to the next chunk. Leave out --window.")
    manual_seed(seed)
    model = Speller(text, cell, layers, hidden, bidirectional)
    run = model.traced(text, window or len(text))
    inputs, targets = (text[:-1], text[1:]) if labelled else (None, None)
    if as_player:
        return viz.walkthrough(run, inputs, targets=targets, classes=model.letters, steps=steps, loss=loss)
    return viz.unrolled(run, inputs, targets=targets, steps=steps, loss=loss)

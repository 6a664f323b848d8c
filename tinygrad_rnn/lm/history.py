"""A run's loss and gradient norm, step by step, as a picture."""

from pathlib import Path

import numpy as np

from ..files import check_writable
from ..viz.plot import Plot, ink
from .trainer import Trainer


def empty_plot(path: Path) -> Plot:
    """Make it before training, so that a bad name or a missing matplotlib costs no time."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"A plot is saved as .png, .svg or .pdf, and {path} is none of them.")
    check_writable(path)
    return Plot(rows=2, size=(7, 5.5))


def draw_history(trainer: Trainer, plot: Plot) -> None:
    above, below = plot.axes
    steps = np.arange(1, trainer.steps_done + 1)
    kept = trainer.result()
    checked_steps, validation_losses = zip(*trainer.checks)
    above.plot(steps, trainer.losses, linewidth=0.7, label="training window")
    above.plot(checked_steps, validation_losses, linewidth=2, label="validation, averaged weights")
    above.plot(kept.step, kept.loss, "o", color=ink(above), label=f"kept: step {kept.step:,}")
    above.set(ylabel="loss, nats per character")
    below.plot(steps, trainer.grad_norms, linewidth=0.7, label="before clipping")
    if 0 < trainer.settings.clip < 3 * max(trainer.grad_norms, default=0):  # a line far above would squash the curve
        below.axhline(trainer.settings.clip, color=ink(below), linestyle=":", label="clipped above this")
    below.set(xlabel="step", ylabel="gradient norm", yscale="log" if any(trainer.grad_norms) else "linear")
    below.sharex(above)
    for axes in (above, below):
        axes.legend(frameon=False, loc="upper right")

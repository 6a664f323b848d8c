"""A long text as a batch: streams that start far apart, and each read on from window to window.

Row b of one window continues row b of the window before, which is why its state can be carried over.
"""

import math

import numpy as np

from ..autograd.arrays import Array

RESTART_EVERY = 32  # windows


def training_size(characters: int) -> int:
    return characters * 9 // 10


def split(ids: Array, batch: int, window: int) -> tuple[Array, Array]:
    """The first 90% to train on, and the last 10% to hold out."""
    needed = max(math.ceil((batch * window + 1) * 10 / 9), 11)  # 11 leaves one pair to hold out
    if len(ids) < needed:
        raise ValueError(
            f"The text has {len(ids):,} characters, but a batch of {batch:,} and a window of {window:,} need at "
            f"least {needed:,}, since 10% is held out. Give more text, or lower --batch or --window."
        )
    cut = training_size(len(ids))
    return ids[:cut], ids[cut:]


def side_by_side(ids: Array, rows: int, length: int) -> Array:
    """(length, rows): stretches of `ids`, spaced evenly from its start to its end."""
    starts = np.linspace(0, len(ids) - length, rows).astype(int)
    return np.stack([ids[start : start + length] for start in starts], axis=1)


class Streams:
    """An epoch is `windows` steps. Neighbouring streams overlap a little, so that every window is full."""

    def __init__(self, ids: Array, batch: int, window: int) -> None:
        pairs = len(ids) - 1
        self.window, self.windows = window, min(math.ceil(pairs / (batch * window)), pairs // window)
        self.ids = side_by_side(ids, batch, self.windows * window + 1)

    def window_at(self, step: int) -> tuple[Array, Array]:
        """Inputs and targets, each (window, batch). The targets are the inputs, one character later."""
        start = step % self.windows * self.window
        ids = self.ids[start : start + self.window + 1].astype(np.int64)
        return ids[:-1], ids[1:]

    def carried_at(self, step: int) -> Array:
        """(batch,): true for a stream that keeps its state at this step, false for one that starts from zeros.

        All start again with each epoch, and now and then each does in its turn. A prompt is read from
        zeros, and a model that has hardly ever started there can answer it with nonsense.
        """
        turns = step + np.arange(self.ids.shape[1])
        return np.asarray((turns % RESTART_EVERY != 0) & (step % self.windows != 0))

"""A long text as a batch: streams that start far apart, and each read on from window to window.

Row b of one window continues row b of the window before, which is why its state can be carried over.
"""

import math

import numpy as np

from ..tensors import Array

RESTART_EVERY = 32  # windows


def side_by_side(ids: Array, rows: int, length: int) -> Array:
    """(length, rows): stretches of `ids`, spaced evenly from its start to its end."""
    starts = np.linspace(0, len(ids) - length, rows).astype(int)
    return np.stack([ids[start : start + length] for start in starts], axis=1)


class Streams:
    """An epoch is `windows` steps. Neighbouring streams overlap a little, so that every window is full."""

    def __init__(self, ids: Array, batch: int, window: int) -> None:
        pairs = len(ids) - 1  # of a character and the next
        self.window = window
        self.windows = min(math.ceil(pairs / (batch * window)), pairs // window)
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
        batch = self.ids.shape[1]
        if step % self.windows == 0:
            return np.zeros(batch, bool)
        return np.asarray((step + np.arange(batch)) % RESTART_EVERY != 0)

"""For drawing: what a value keeps so that it can be shown later. No gradient depends on it."""

import numpy as np

from .arrays import Array

SMALL = 64  # values and gradients up to this many elements stay in the graph


class Drawable:
    """A base of `Value`."""

    __slots__ = ("name", "seed", "shown")

    def remember(self, array: Array) -> None:
        self.name: str | None = None
        self.seed: Array | None = None  # what backward() was started with here; a trace starts from the same
        self.shown: Array | None = None  # the numbers, if they are few or are a weight's
        if array.size <= SMALL:
            self.shown = array if array.base is None else array.copy()  # a view would hold its whole base

    def remember_seed(self, seed: Array) -> None:
        self.seed = seed if self.seed is None else np.asarray(self.seed + seed)

"""The student's gradients beside the right ones, on one set of inputs."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from .arrays import Array, same
from .key import Key
from .submission import Attempt, Problem

Status: TypeAlias = Literal["right", "wrong", "undecided", "not given"]
Run: TypeAlias = Callable[[Key], Attempt]  # makes an Attempt on a key's inputs, here or in another process

TOLERANCE = 1e-5  # relative to an array's largest element; for the sequence's gradient, to each step's largest


class Trial:
    """Raises Problem if the code does not run on the key's inputs, or if its forward pass is not the key's."""

    def __init__(self, key: Key, run: Run) -> None:
        self.key, self.run = key, run
        try:
            self.attempt = run(key)
            theirs, right = self.attempt.outputs, key.outputs
            if len(theirs) != len(right) or not all(same(*pair, TOLERANCE) for pair in zip(theirs, right)):
                raise Problem("forward does not give the assignment's values. Add to its cache, but keep its output.")
        except Problem as problem:
            raise Problem(f"On {key.label}: {problem}" if key.label else str(problem)) from problem

    @cached_property
    def shorter(self) -> dict[int, "Trial"]:
        """The same trial with one step and with two, if the code runs on them."""
        trials = {}
        for steps, key in self.key.shorter.items():
            with suppress(Problem):
                trials[steps] = Trial(key, self.run)
        return trials

    def status(self, name: str, least_size: float = 0) -> Status:
        """A right gradient smaller than `least_size` need only be known as well as one of that size."""
        if name not in self.attempt.gradients:
            return "not given"
        theirs = self.attempt.gradients[name]
        if theirs is None or theirs.shape != self.key.inputs[name].shape:
            return "wrong"
        if not self.key.answer(name).is_precise(least_size):
            return "undecided"
        return "wrong" if self.differences_from(self.key.answer(name).gradient, name).any() else "right"

    def equals(self, expected: Array, name: str) -> bool:
        """Whether the student's gradient is this array, give or take axes of length 1."""
        theirs = self.attempt.gradients.get(name)
        if theirs is None or theirs.squeeze().shape != expected.squeeze().shape:
            return False
        return not self.differences_from(expected.reshape(theirs.shape), name).any()

    def differences_from(self, expected: Array, name: str) -> Array:
        """A mask of where the student's gradient is not `expected`, which has its shape."""
        theirs, key = self.attempt.gradients[name], self.key
        assert theirs is not None
        size = abs(expected).max(initial=0)
        if name == key.sequence and key.time_axis is not None and expected.shape == key.inputs[name].shape:
            within_step = tuple(axis for axis in range(expected.ndim) if axis != key.time_axis)
            size = abs(expected).max(within_step, keepdims=True)
        return np.asarray(~(abs(theirs - expected) <= TOLERANCE * size + key.answer(name).error))

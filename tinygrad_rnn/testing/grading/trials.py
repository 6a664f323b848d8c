"""The student's gradients beside the right ones, on one set of inputs."""

from contextlib import suppress
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ...autograd.arrays import Array
from .answers import Answer, from_differences, from_model
from .model import Model
from .submission import Inputs, Problem, Submission, floating

Status: TypeAlias = Literal["right", "wrong", "undecided"]

TOLERANCE = 1e-5  # relative to a gradient's largest element; for the sequence, to each step's largest


class Trial:
    """Raises Problem if the code does not run on these inputs. Right answers are worked out when first needed."""

    def __init__(self, submission: Submission, inputs: Inputs, time_axis: int | None, model: Model | None) -> None:
        self.submission, self.inputs, self.time_axis = submission, inputs, time_axis
        self.attempt = submission.attempt(inputs)
        self.sequence = next(iter(inputs))
        self._answers: dict[str, Answer] = {}
        self.use(model)

    def use(self, model: Model | None) -> None:
        """Take the answers from this model, if it gives the student's outputs here."""
        answers = from_model(model, self.attempt) if model else None
        self.fits_model = answers is not None
        self._answers |= answers or {}

    @cached_property
    def shorter(self) -> dict[int, "Trial"]:
        """The same trial with one step and with two, if the code runs on them."""
        if self.time_axis is None or self.inputs[self.sequence].shape[self.time_axis] == 1:
            return {}
        names = _cut_together(self.submission, self.inputs, self.time_axis)
        if not names:
            return {}
        trials = {}
        for steps in 1, 2:
            with suppress(Problem):
                inputs = _with_steps(steps, self.inputs, names, self.time_axis)
                trials[steps] = Trial(self.submission, inputs, self.time_axis, model=None)
        return trials

    def answer(self, name: str) -> Answer:
        """The right gradient of this input."""
        if name not in self._answers:
            self._answers[name] = from_differences(self.submission, self.attempt, name)
        return self._answers[name]

    def status(self, name: str, least_size: float = 0) -> Status:
        """A right gradient smaller than `least_size` need only be known as well as one of that size."""
        theirs = self.attempt.gradients[name]
        if theirs is None or theirs.shape != self.inputs[name].shape:
            return "wrong"
        if not self.answer(name).is_sharp(least_size):
            return "undecided"
        return "wrong" if self.differences_from(self.answer(name).gradient, name).any() else "right"

    def equals(self, expected: Array, name: str) -> bool:
        """Whether the student's gradient is this array, give or take axes of length 1."""
        theirs = self.attempt.gradients[name]
        if theirs is None or theirs.squeeze().shape != expected.squeeze().shape:
            return False
        return not self.differences_from(expected.reshape(theirs.shape), name).any()

    def differences_from(self, expected: Array, name: str) -> Array:
        """A mask of where the student's gradient is not `expected`, which has its shape."""
        theirs = self.attempt.gradients[name]
        assert theirs is not None
        size = abs(expected).max()
        if name == self.sequence and self.time_axis is not None and expected.shape == self.inputs[name].shape:
            within_step = tuple(axis for axis in range(expected.ndim) if axis != self.time_axis)
            size = abs(expected).max(within_step, keepdims=True)
        return np.asarray(~(abs(theirs - expected) <= TOLERANCE * size + self.answer(name).error))


def _cut_together(submission: Submission, inputs: Inputs, time_axis: int) -> list[str]:
    """The sequence, and any targets that must be cut short with it. Empty if forward takes no other length."""
    sequence = next(iter(inputs))
    length = inputs[sequence].shape[time_axis]
    as_long = [name for name, x in inputs.items() if x.ndim and x.shape[min(time_axis, x.ndim - 1)] == length]
    surely = [sequence, *(name for name in as_long if name not in floating(inputs))]
    with_float_targets = [[*surely, name] for name in as_long if name not in surely]
    # Not one step: that would broadcast against targets that were left whole, and seem to run.
    other_length = 3 if length == 2 else 2
    for names in surely, *with_float_targets:
        with suppress(Problem):
            submission.outputs(_with_steps(other_length, inputs, names, time_axis))
            return names
    return []


def _with_steps(count: int, inputs: Inputs, names: list[str], time_axis: int) -> Inputs:
    cut = {name: inputs[name].take(range(count), min(time_axis, inputs[name].ndim - 1), mode="wrap") for name in names}
    return inputs | cut

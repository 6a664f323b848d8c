"""The student's gradients beside the right ones, on one set of inputs."""

from typing import Literal, TypeAlias

import numpy as np

from ...autograd.arrays import Array
from .answers import Answer, from_differences, from_model
from .recognition import Model
from .submission import Inputs, Submission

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


def first_steps(inputs: Inputs, time_axis: int, count: int) -> Inputs:
    """The sequence cut short, and with it any targets: whole numbers that have as many steps."""
    first, sequence = next(iter(inputs.items()))
    length, shortened = sequence.shape[time_axis], dict(inputs)
    for name, x in inputs.items():
        axis = min(time_axis, x.ndim - 1)
        if name == first or (x.dtype.kind != "f" and x.ndim and x.shape[axis] == length):
            shortened[name] = x.take(range(min(count, length)), axis)
    return shortened

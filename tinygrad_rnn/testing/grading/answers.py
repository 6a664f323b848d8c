"""The right gradients, each with a bound on its own error."""

from dataclasses import dataclass

import numpy as np

from ...autograd.arrays import Array
from ..comparison import SHARP
from ..differences import EPS, RATIO
from .model import Model, Replay
from .submission import Attempt, Problem, Submission, floating

SAFETY = 5  # an estimate of an error is itself rough
STEPS = 2e-5, 2e-2  # for finite differences. The second is for a forward pass that rounds to float32


@dataclass
class Answer:
    """No element of the true gradient should be further than `error` from `gradient`."""

    gradient: Array
    error: float

    def is_sharp(self, least_size: float = 0) -> bool:
        """Whether it is good enough to judge by. It is not if the gradient has vanished, or the run is chaotic."""
        size = max(abs(self.gradient).max(), least_size)
        return bool(np.isfinite(size) and self.error <= SHARP * size)


def from_model(model: Model, attempt: Attempt) -> dict[str, Answer] | None:
    """By the model's own backward pass. None if on these inputs the student's forward pass is not the model's.

    Two right programs round differently, and chaos or a kink magnifies that. To see by how much, the model runs
    again on inputs that are moved by a little more than rounding.
    """
    random, inputs = np.random.default_rng(0), attempt.inputs
    size = max(model.rounding, 100 * EPS)
    shifts = {name: size * random.standard_normal(inputs[name].shape) for name in floating(inputs)}
    exact = Replay(model, inputs, attempt.upstream)
    moved = []
    for sign in 1, -1:
        nearby = {name: inputs[name] + sign * shift * (1 + abs(inputs[name])) for name, shift in shifts.items()}
        moved.append(Replay(model, inputs | nearby, attempt.upstream))

    for theirs, ours, nearby_output in zip(attempt.outputs, exact.outputs, moved[0].outputs):
        if not abs(theirs - ours).max() <= SAFETY * (abs(nearby_output - ours).max() + size * abs(ours).max()):
            return None
    gradients, others = exact.gradients(), [replay.gradients() for replay in moved]
    rounding = size * max(abs(gradient).max() for gradient in gradients.values())
    return {
        name: Answer(gradient, SAFETY * (np.max([abs(other[name] - gradient) for other in others]) + rounding))
        for name, gradient in gradients.items()
    }


def from_differences(submission: Submission, attempt: Attempt, name: str) -> Answer:
    """By finite differences of the student's own forward pass, which need no knowledge of the model."""
    answers = []
    for step in STEPS:
        long, long_bend = _differences(submission, attempt, name, step)
        short, short_bend = _differences(submission, attempt, name, step / RATIO)
        kink = short_bend - long_bend / RATIO  # a curve's bend shrinks with the step, and a kink's does not
        rounding = EPS * sum(abs(y * g).sum() for y, g in zip(attempt.outputs, attempt.upstream)) / step
        answers.append(Answer(long, SAFETY * float(np.max(abs(long - short) + abs(kink)) + rounding)))
        if answers[-1].is_sharp():
            break
    # Long steps can leap over a narrow feature, and then they contradict the short ones.
    first, last = answers[0], answers[-1]
    return last if last.is_sharp() and abs(last.gradient - first.gradient).max() <= first.error else first


def _differences(submission: Submission, attempt: Attempt, name: str, step: float) -> tuple[Array, Array]:
    """For each element, the mean of the slopes on its two sides, and half of their difference."""
    x = attempt.inputs[name]

    def slope(index: tuple[int, ...], h: float) -> float:
        moved = x.copy()
        moved[index] += h
        try:
            outputs = submission.outputs(attempt.inputs | {name: moved})
        except Problem:
            return np.nan
        if [y.shape for y in outputs] != [y.shape for y in attempt.outputs]:
            return np.nan
        return float(sum(np.vdot(g, y - y0) for g, y, y0 in zip(attempt.upstream, outputs, attempt.outputs))) / h

    above, below = np.zeros(x.shape), np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        above[index], below[index] = slope(index, step), slope(index, -step)
    return np.asarray((above + below) / 2), np.asarray((above - below) / 2)

"""The answer key for one forward pass on one set of inputs: the right gradients, each with a bound on its own error."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .arrays import Array, Forward, Inputs, flat, floating, upstream_for
from .differences import EPS, LONG_RUNGS, PRECISE, SHORT_RUNGS, FiniteDifferences
from .model import Model, Replay
from .submission import Problem

SAFETY = 5  # an estimate of an error is itself rough


@dataclass
class Answer:
    """No element of the true gradient should be further than `error` from `gradient`."""

    gradient: Array
    error: float

    def is_precise(self, least_size: float = 0) -> bool:
        """Whether it is good enough to judge by. It is not if the gradient has vanished, or the run is chaotic."""
        size = max(abs(self.gradient).max(), least_size)
        return bool(np.isfinite(size) and self.error <= PRECISE * size)


@dataclass
class Key:
    """Raises Problem if forward does not run on these inputs. A key depends on no backward pass, so it serves a class.

    The answers come from `model`, if that gives forward's outputs here. If not, `model` becomes None.
    """

    forward: Forward = field(repr=False)
    inputs: Inputs
    time_axis: int | None
    model: Model | None = None
    scale: float = 1  # of the random dout
    label: str = ""  # what a report calls these inputs, if they are not the first
    dout: list[Array] | None = None  # in place of the random one

    def __post_init__(self) -> None:
        self.sequence = next(iter(self.inputs))
        self.outputs = self.forward(self.inputs)
        self.upstream = self.dout or upstream_for(self.outputs, self.scale)
        self._answers = self._from_model(self.model) if self.model else {}
        if not self._answers:
            self.model = None

    def answer(self, name: str) -> Answer:
        """The right gradient of this input."""
        if name not in self._answers:
            answer = self._from_differences(name, SHORT_RUNGS)
            if not answer.is_precise():
                long = self._from_differences(name, LONG_RUNGS)
                # Long steps can leap over a narrow feature, and then they contradict the short ones.
                if long.is_precise() and abs(long.gradient - answer.gradient).max() <= answer.error + long.error:
                    answer = long
            self._answers[name] = answer
        return self._answers[name]

    @cached_property
    def shorter(self) -> dict[int, "Key"]:
        """The keys for the first step and the first two, if forward takes other lengths."""
        inputs, axis, keys = self.inputs, self.time_axis, {}
        if axis is None or (length := inputs[self.sequence].shape[axis]) == 1:
            return {}

        def cut(names: list[str], steps: int) -> Inputs:
            return inputs | {n: inputs[n].take(range(steps), min(axis, inputs[n].ndim - 1), mode="wrap") for n in names}

        # Targets must be cut short with the sequence. Integers that are as long are targets, and floats may be.
        as_long = [name for name, x in inputs.items() if x.ndim and x.shape[min(axis, x.ndim - 1)] == length]
        surely = [self.sequence, *(name for name in as_long if name not in floating(inputs))]
        for names in surely, *([*surely, name] for name in as_long):
            with suppress(Problem):
                # Not one step: that would broadcast against targets that were left whole, and seem to run.
                self.forward(cut(names, 3 if length == 2 else 2))
                for steps in 1, 2:
                    with suppress(Problem):
                        keys[steps] = replace(self, inputs=cut(names, steps), model=None)
                break
        return keys

    def _from_model(self, model: Model) -> dict[str, Answer]:
        """Two right programs round differently, and chaos or a kink magnifies that. To see by how much, the model runs
        again on inputs that are moved by a little more than rounding."""
        random, inputs = np.random.default_rng(0), self.inputs
        size = max(100 * EPS, *(reading.rounding for reading in model.readings))
        shifts = {name: size * random.standard_normal(inputs[name].shape) for name in floating(inputs)}
        self.replay = Replay(model, inputs, self.upstream)
        moved = []
        for sign in 1, -1:
            nearby = {name: inputs[name] + sign * shift * (1 + abs(inputs[name])) for name, shift in shifts.items()}
            moved.append(Replay(model, inputs | nearby, self.upstream))

        for theirs, ours, nearby_output in zip(self.outputs, self.replay.outputs, moved[0].outputs):
            if not abs(theirs - ours).max() <= SAFETY * (abs(nearby_output - ours).max() + size * abs(ours).max()):
                return {}
        gradients, others = self.replay.gradients(), [replay.gradients() for replay in moved]
        rounding = size * max(abs(gradient).max() for gradient in gradients.values())
        return {
            name: Answer(gradient, SAFETY * (np.max([abs(other[name] - gradient) for other in others]) + rounding))
            for name, gradient in gradients.items()
        }

    def _from_differences(self, name: str, rungs: Array) -> Answer:
        x, y = self.inputs[name], flat(self.outputs)

        def function(vector: Array) -> Array:
            return flat(self.forward(self.inputs | {name: vector.reshape(x.shape)}))

        differences = FiniteDifferences(function, x.ravel(), y, flat(self.upstream)[None], np.zeros((1, x.size)))
        slopes = [differences.measure(index, rungs) for index in range(x.size)]
        error = float(np.max([slope.room for slope in slopes]))
        return Answer(np.reshape([slope.measured for slope in slopes], x.shape), error)

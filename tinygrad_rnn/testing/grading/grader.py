"""`grade`: run the code, judge each gradient, and look for the mistake."""

import io
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from functools import cached_property
from typing import Any

import numpy as np

from .mistakes import explain
from .places import facts_about
from .recognition import mild_inputs, possible_targets, recognise
from .report import Report, Verdict
from .submission import Inputs, Problem, Submission, floating, quietly
from .trials import Status, Trial

MAX_FLOATS = 20_000  # in all the inputs. Finite differences take four forward passes for each


def grade(
    forward: Callable[..., Any], backward: Callable[..., Any], inputs: Mapping[str, Any], time_axis: int | None = 1
) -> Report:
    """Check a backward pass written in NumPy. Returns a report, whatever the two functions do.

    `forward(*arrays)` returns `(out, cache)`, and `backward(dout, cache)` one gradient per input, in order
    or in a dict. `inputs` maps names to arrays, in the order of forward's arguments. The first is the sequence, and
    `time_axis` is its axis of steps, or None for a single step. Arrays of whole numbers are not graded.
    """
    if not (callable(forward) and callable(backward)):
        raise TypeError("grade() takes the two functions themselves, as in grade(forward, backward, inputs).")
    arrays = _as_arrays(inputs)
    time_axis = _checked_axis(time_axis, arrays)
    with quietly():
        try:
            given = Trial(Submission(forward, backward), arrays, time_axis, model=None)
            with redirect_stdout(io.StringIO()):  # what the code prints shows once, from the run above
                return _Grading(given).report()
        except Problem as problem:
            return Report({name: Verdict("wrong") for name in floating(arrays)}, problem=str(problem))


class _Grading:
    def __init__(self, given: Trial) -> None:
        self.given = given
        self.submission, self.inputs, self.time_axis = given.submission, given.inputs, given.time_axis
        self.unrepeatable = self._changed_by_a_second_run()
        self.model = recognise(self.submission, given.attempt, self.time_axis)
        self.given.use(self.model)
        if not self.given.fits_model:
            self.model = None

    def report(self) -> Report:
        """Judge each gradient on the given inputs, and on others where those cannot settle it."""
        verdicts = {name: self._verdict(name, *self._judged(name)) for name in floating(self.inputs)}
        report = Report(verdicts, model=str(self.model) if self.model else None)
        if report.wrong and self.model and self.mild and self.mild.fits_model:
            # In a chaotic run not even the same mistake gives the same numbers twice.
            is_steady = any(self.given.answer(name).is_sharp() for name in verdicts)
            report.mistake = explain(self.model, [self.mild, self.given] if is_steady else [self.mild])
        return report

    @cached_property
    def mild(self) -> Trial | None:
        """A trial on random inputs, if the code runs on them. Targets are kept: p − y needs a y that sums to 1."""
        if self.model:
            targets = [name for name in self.inputs if name not in self.model.positions]
        else:
            targets = possible_targets(self.submission, self.given.attempt)
        with suppress(Problem):
            return Trial(self.submission, mild_inputs(self.inputs, seed=0, kept=targets), self.time_axis, self.model)
        return None

    def _judged(self, name: str) -> tuple[Status, Trial]:
        """The status of one gradient, and the trial that shows it."""
        status = self.given.status(name)
        if status == "undecided":
            return self._settled_elsewhere(name)
        # Zeros or a symmetric weight can hide a mistake. A textbook model's backward must hold for all inputs.
        if status == "right" and self.model and self.mild and self.mild.status(name) == "wrong":
            return "wrong", self.mild
        return status, self.given

    def _settled_elsewhere(self, name: str) -> tuple[Status, Trial]:
        if self.mild is None:
            return "undecided", self.given
        trials = [self.mild, *reversed(self.mild.shorter.values())]
        for trial in trials:
            if (status := trial.status(name)) != "undecided":
                return status, trial
        # Too small to measure even there, so it is truly 0, as for an unused input. Judge it beside the others.
        sizes = [abs(self.mild.answer(other).gradient).max() for other in floating(self.inputs)]
        status = self.mild.status(name, least_size=1e-3 * np.nanmax(sizes))
        return status, self.given if status == "undecided" else self.mild

    def _verdict(self, name: str, status: Status, trial: Trial) -> Verdict:
        if name in self.unrepeatable:
            fact = "It changed when both passes ran again on the same inputs. Start it from np.zeros on every call."
            return Verdict("wrong", [fact])
        facts = []
        if status == "undecided":
            facts = ["The right gradient could not be measured: forward is not smooth here, or rounds too coarsely."]
        elif trial is not self.given and self.given.status(name) == "right":
            facts = ["It is right on the given inputs, but not on random ones, to which the rest refers."]
        elif trial is not self.given:
            facts = ["Judged on random inputs. On the given ones it is too small or too unsteady to measure."]
        if status == "wrong":
            whole = trial is self.given or trial is self.mild
            facts += facts_about(name, trial, trial.shorter if whole else {}, self.model)
        expected = None if status == "undecided" else trial.answer(name).gradient
        time_axis = self.time_axis if name == trial.sequence else None
        return Verdict(status, facts, trial.attempt.gradients[name], expected, time_axis)

    def _changed_by_a_second_run(self) -> list[str]:
        first, second = self.given.attempt, self.submission.attempt(self.inputs)
        if not all(map(_same, first.outputs, second.outputs)):
            raise Problem(
                "forward gave different outputs for the same inputs. "
                "Seed anything random inside it, and keep no state between calls."
            )
        return [name for name, gradient in first.gradients.items() if not _same(gradient, second.gradients[name])]


def _same(a: Any, b: Any) -> bool:
    if a is None or b is None:
        return a is b
    scale = abs(a[np.isfinite(a)]).max(initial=0)
    return bool(a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-9 * scale, equal_nan=True))


def _as_arrays(inputs: Mapping[str, Any]) -> Inputs:
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise TypeError('inputs maps names to arrays, in the order of forward\'s arguments: {"x": x, "h0": h0, …}.')
    arrays = {name: np.array(x) for name, x in inputs.items()}
    for name, x in arrays.items():
        if x.dtype.kind not in "fiub":
            raise TypeError(f"{name} is no array of real numbers. Give forward any other argument through a lambda.")
        if not x.size or not np.isfinite(x).all():
            raise ValueError(f"{name} is empty or holds NaN or infinity. Grade on finite inputs.")
    arrays |= {name: arrays[name].astype(np.float64) for name in floating(arrays)}
    count = sum(arrays[name].size for name in floating(arrays))
    if not count:
        raise ValueError("There is nothing to grade: no input holds floats. Arrays of whole numbers have no gradient.")
    if count > MAX_FLOATS:
        raise ValueError(
            f"The inputs hold {count:,} floats, and grade() takes up to {MAX_FLOATS:,}. "
            "Use sizes such as 3, 4 and 5: a mistake shows there just as well."
        )
    return arrays


def _checked_axis(time_axis: int | None, inputs: Inputs) -> int | None:
    if time_axis is None:
        return None
    name, sequence = next(iter(inputs.items()))
    if not isinstance(time_axis, (int, np.integer)) or not -sequence.ndim <= time_axis < sequence.ndim:
        raise ValueError(
            f"time_axis={time_axis!r} is no axis of the first input, {name}, whose shape is {sequence.shape}. "
            "Give the axis of its steps, or None for a single step."
        )
    return int(time_axis) % sequence.ndim

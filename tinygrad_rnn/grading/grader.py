"""`grade`: run the code, judge each gradient, and look for the mistake."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .arrays import Array, Inputs, as_inputs, floating, generic_inputs, same
from .key import Key
from .naming import explain
from .places import facts_about
from .recognition import possible_targets, recognise
from .report import Report, Verdict
from .submission import Problem, Submission, printing_once
from .trials import Run, Status, Trial

LARGE = 100  # the scale of dout at the generic point, so that clipping shows
# Only a recognised model shows which inputs are data or a carried state. In any other, their names must say so.
_DATA_OR_STATE = re.compile(r"[hy]|[achs]_?(0|init|prev)|prev_?[achs]|(\w+_)?(state|target|label|mask)s?")


def grade(
    forward: Callable[..., Any], backward: Callable[..., Any], inputs: Mapping[str, Any], time_axis: int | None = 1
) -> Report:
    """Check a backward pass written in NumPy. Returns a report, whatever the two functions do.

    `forward(*arrays)` returns `(out, cache)`, and `backward(dout, cache)` the inputs' gradients, in order or in a dict.
    `inputs` maps names to arrays, or to a dict of them, in the order of forward's arguments. The first is the sequence,
    and `time_axis` is its axis of steps, or None for a single step. Arrays of integers are not graded.
    """
    if not (callable(forward) and callable(backward)):
        raise TypeError("grade() takes the two functions themselves, as in grade(forward, backward, inputs).")
    arrays = as_inputs(inputs)
    time_axis = checked_axis(time_axis, arrays)
    code = Submission(forward, backward, inputs)
    with printing_once(lambda: code.attempt(arrays, scale=1)):
        try:
            given = Key(code.outputs, arrays, time_axis, recognise(code.outputs, arrays, time_axis))
        except Problem as problem:
            return _failed(arrays, problem)
        optional = _data_and_state(given)
        return judge([given, *_generic(given)], lambda key: code.attempt(key.inputs, key.scale, optional))


def judge(keys: list[Key], run: Run) -> Report:
    """A gradient is right if it is right by some key, and wrong by none."""
    first = keys[0]
    try:
        unrepeatable = _changed_by_a_second_run(first, run)
        trials = [Trial(key, run) for key in keys]
    except Problem as problem:
        return _failed(first.inputs, problem)
    verdicts = {name: _verdict(name, trials) for name in floating(first.inputs)}
    for name in unrepeatable:
        fact = "It changed when both passes ran again on the same inputs. Start it from np.zeros on every call."
        verdicts[name] = Verdict("wrong", [fact])
    report = Report(verdicts, model=str(first.model) if first.model else None)
    if report.wrong and first.model and not unrepeatable:
        report.mistake = explain(trials)
    return report


def _failed(inputs: Inputs, problem: Problem) -> Report:
    return Report({name: Verdict("wrong") for name in floating(inputs)}, problem=str(problem))


def checked_axis(time_axis: int | None, inputs: Inputs) -> int | None:
    """The first input's axis of steps, counted from the front."""
    if time_axis is None:
        return None
    name, sequence = next(iter(inputs.items()))
    if not isinstance(time_axis, (int, np.integer)) or not -sequence.ndim <= time_axis < sequence.ndim:
        raise ValueError(
            f"time_axis={time_axis!r} is no axis of the first input, {name}, whose shape is {sequence.shape}. "
            "Give the axis of its steps, or None for a single step."
        )
    return int(time_axis) % sequence.ndim


def _generic(given: Key) -> list[Key]:
    """The key at a random point, where no zero or symmetric weight hides a mistake. Empty if forward refuses it."""
    inputs = generic_inputs(given.inputs, seed=0)
    if given.model:
        targets = {name: x for name, x in given.inputs.items() if name not in given.model.positions}
    else:
        names = possible_targets(given.forward, given.inputs)
        targets = {name: rows for name in names if (rows := _other_distributions(given.inputs[name])) is not None}
    positive = inputs | {name: np.asarray(abs(inputs[name])) for name in floating(inputs)}
    for point in inputs, positive:
        with suppress(Problem):
            return [Key(given.forward, point | targets, given.time_axis, given.model, LARGE, "random inputs")]
    return []


def _other_distributions(x: Array) -> Array | None:
    """p − y needs rows of y that sum to 1. An identity weight has such rows too, so we repeat one of them."""
    for axis in reversed(range(x.ndim)):
        if (x >= 0).all() and np.allclose(x.sum(axis), 1):
            rows = np.moveaxis(x, axis, -1).copy()
            rows[(0,) * (x.ndim - 1)] = rows[(-1,) * (x.ndim - 1)]
            return np.moveaxis(rows, -1, axis)
    return None


def _data_and_state(key: Key) -> list[str]:
    """The inputs that training does not change, so that backward need not return their gradients."""
    if key.model:
        return [name for name in key.inputs if not key.model.is_parameter(name)]
    is_data = key.time_axis is not None or key.sequence in ("x", "X")
    return [name for name in key.inputs if _DATA_OR_STATE.fullmatch(name) or (name == key.sequence and is_data)]


def _judged(name: str, trials: list[Trial]) -> tuple[Status, Trial]:
    """The status of one gradient, and the trial that shows it."""
    for wanted in "wrong", "not given", "right":
        for trial in trials:
            if (status := trial.status(name)) == wanted:
                return status, trial
    last = trials[-1]
    for trial in reversed(last.shorter.values()):
        if (status := trial.status(name)) != "undecided":
            return status, trial
    # Too small to measure even there, so it is truly 0, as for an unused input. Judge it beside the others.
    sizes = [abs(last.key.answer(other).gradient).max() for other in floating(last.key.inputs)]
    return last.status(name, least_size=1e-3 * np.nanmax(sizes)), last


def _verdict(name: str, trials: list[Trial]) -> Verdict:
    status, trial = _judged(name, trials)
    if status == "not given":
        return Verdict(status)
    if status == "undecided":
        fact = "The right gradient could not be measured: forward is not smooth here, or rounds too coarsely."
        return Verdict(status, [fact], trials[0].attempt.gradients[name])
    facts, key, got = [], trial.key, trial.attempt.gradients[name]
    if trial is not trials[0] and trials[0].status(name) == "right":
        facts = [f"It is right on the given inputs, but not on {key.label}, to which the rest refers."]
    elif trial is not trials[0]:
        facts = [f"Judged on {key.label or 'a shorter sequence'}: on the given inputs it cannot be measured."]
    if status == "wrong":
        facts += facts_about(name, trial, trial.shorter if trial in trials else {}, key.model)
    return Verdict(status, facts, got, key.answer(name).gradient, key.time_axis if name == key.sequence else None)


def _changed_by_a_second_run(key: Key, run: Run) -> list[str]:
    first, second = run(key), run(key)
    if not all(same(a, b, 1e-9) for a, b in zip(first.outputs, second.outputs)):
        raise Problem("forward gave different outputs for the same inputs. Seed anything random, and keep no state.")
    return [name for name, gradient in first.gradients.items() if not same(gradient, second.gradients.get(name), 1e-9)]

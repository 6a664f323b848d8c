"""Where a wrong gradient is wrong. These are observations, and they claim nothing about the cause."""

import numpy as np

from .arrays import Array, any_along
from .model import Model
from .trials import Trial

_BY_LENGTH = {  # by the statuses with one step and with two
    "wrong": "It is wrong even for a sequence of one step.",
    "right wrong": "It is right for a sequence of one step, but not for two.",
    "right right": "It is right for sequences of one and two steps.",
}


def facts_about(name: str, trial: Trial, shorter: dict[int, Trial], model: Model | None) -> list[str]:
    """Sentences about a gradient that is wrong in `trial`. `shorter` holds the trials of 1 and 2 steps that ran."""
    theirs, shape = trial.attempt.gradients[name], trial.key.inputs[name].shape
    if theirs is None:
        return [f"backward returned no array of numbers for it. It needs one of shape {shape}."]
    if theirs.shape != shape:
        return [f"Its shape is {theirs.shape}. It must be {shape}, the shape of {name}.", *_likeness(name, trial)]
    if not np.isfinite(theirs).all():
        return [f"It holds NaN or infinity. {trial.attempt.source_of_nan}"]

    right = trial.key.answer(name).gradient
    worst = tuple(map(int, np.unravel_index(abs(theirs - right).argmax(), shape)))
    element = f"d{name}{list(worst) if worst else ''}"
    facts = [f"{element} is {theirs[worst]:.6g}, and should be {right[worst]:.6g}.", *_likeness(name, trial)]
    statuses = " ".join(shorter[steps].status(name) if steps in shorter else "-" for steps in (1, 2))
    facts += [fact for start, fact in _BY_LENGTH.items() if statuses.startswith(start)]
    if name == trial.key.sequence and trial.key.time_axis is not None:
        return facts + _by_step(any_along(trial.differences_from(right, name), trial.key.time_axis))

    # Over several steps one gate's error spreads to the others, so look at the shortest run that is wrong.
    for steps, short in shorter.items():
        if short.status(name) == "wrong" and (block := _block(name, short, model)):
            return [*facts, f"With {'one step' if steps == 1 else 'two steps'}, it is wrong only in {block}."]
    if block := _block(name, trial, model):
        facts.append(f"It is wrong only in {block}.")
    return facts


def _likeness(name: str, trial: Trial) -> list[str]:
    """A plain relation to a right gradient."""
    theirs, answer = trial.attempt.gradients[name], trial.key.answer(name)
    assert theirs is not None
    if not theirs.any():
        return ["It is all zeros."]
    if not answer.is_precise():
        return []
    right = answer.gradient
    if trial.equals(right, name):
        return ["Its numbers are right."]
    if trial.equals(right.T, name):
        return ["It is the transpose of the right gradient."]
    for other in trial.attempt.gradients:
        if trial.key.inputs[other].shape == theirs.shape and trial.equals(trial.key.answer(other).gradient, name):
            return [f"It is the right d{other}. Return the gradients in the order of the inputs."]
    if theirs.shape == right.shape and np.count_nonzero(right) > 1:
        factor = np.vdot(theirs, right) / np.vdot(right, right)
        if trial.equals(factor * right, name):
            return [f"It is {factor:.4g} times the right gradient."]
    return []


def _by_step(is_wrong: Array) -> list[str]:
    wrong, last = np.flatnonzero(is_wrong), len(is_wrong) - 1
    if is_wrong.all():
        return ["It is wrong at every step."] if last else []
    if len(wrong) > 1 and is_wrong[: len(wrong)].all():
        return [f"It is right at {_span('step', np.flatnonzero(~is_wrong))}, and wrong from step {wrong[-1]} back."]
    return [f"It is wrong only at {_span('step', wrong)}, of steps 0 to {last}."]


def _block(name: str, trial: Trial, model: Model | None) -> str | None:
    """The gates that hold all of the errors; or in an unknown model, the rows or columns."""
    theirs, right = trial.attempt.gradients.get(name), trial.key.answer(name).gradient
    if theirs is None or theirs.shape != right.shape:
        return None
    is_wrong = trial.differences_from(right, name)
    if model and name in model.positions:
        blocks = model.gate_blocks(name)
        gates = [gate for gate, mask in blocks.items() if is_wrong[mask].any()]
        words = f"the {'block' if len(gates) == 1 else 'blocks'} of the {' and the '.join(gates)}"
        return words if len(gates) < len(blocks) else None
    for axis, word in enumerate({1: ["element"], 2: ["row", "column"]}.get(is_wrong.ndim, [])):
        wrong = np.flatnonzero(any_along(is_wrong, axis))
        if np.ptp(wrong) + 1 == len(wrong) < is_wrong.shape[axis]:  # some of them, side by side
            return _span(word, wrong)
    return None


def _span(word: str, numbers: Array) -> str:
    if len(numbers) == 1:
        return f"{word} {numbers[0]}"
    is_unbroken = np.ptp(numbers) + 1 == len(numbers)
    return f"{word}s {numbers[0]} to {numbers[-1]}" if is_unbroken else f"{word}s {', '.join(map(str, numbers))}"

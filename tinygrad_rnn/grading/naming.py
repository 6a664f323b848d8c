"""Name a student's mistake, by searching for those that reproduce their numbers."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from .arrays import any_along
from .mistakes import THROUGH_TIME, WITHIN_A_STEP, Mistake, truncations
from .trials import Trial


def explain(trials: list[Trial]) -> str | None:
    """The one mistake, or else the two, that reproduce every gradient in every trial. None if there is none such."""
    # In a chaotic run not even the same mistake gives the same numbers twice.
    trials = [t for t in trials if t.key.model and any(t.key.answer(n).is_precise() for n in t.key.model.positions)]
    names = [name for trial in trials[:1] for name in trial.key.replay.gradients() if name in trial.attempt.gradients]
    wrong = [name for name in names if not _reproduces(trials, (), name)]
    if not wrong:
        return None

    def explanations(candidates: Iterable[Sequence[Mistake]]) -> list[str]:
        return list(dict.fromkeys(filter(None, (_explanation(trials, each, names) for each in candidates))))

    length = max(trial.key.replay.lines["T"] for trial in trials)
    known = THROUGH_TIME + WITHIN_A_STEP if length > 1 else WITHIN_A_STEP
    known = [mistake for mistake in known if any(trial.key.replay.is_changed_by(mistake) for trial in trials)]
    singles = explanations(zip(known + truncations(length)))
    if not singles and len(trials) > 1:  # it takes two trials to tell a limit from a constant factor
        singles = explanations([_norm_clipped(trials, groups)] for groups in ([wrong], [[name] for name in wrong]))
    if singles:
        return ("These give the same numbers, so check each. " if len(singles) > 1 else "") + " Or: ".join(singles)
    local = [mistake for mistake in known if not mistake.spreads]
    pairs = explanations([*combinations(known, 2), *product(truncations(length), local)])
    return pairs[0] if len(pairs) == 1 else None


def _explanation(trials: list[Trial], mistakes: Sequence[Mistake], names: list[str]) -> str | None:
    """What to tell the student, if making these mistakes gives their gradients."""
    spreading = tuple(mistake for mistake in mistakes if mistake.spreads)
    local = [mistake for mistake in mistakes if not mistake.spreads]
    # The fewest first, so that no gradient is said to have a mistake that leaves it unchanged.
    choices = [some for count in range(len(local) + 1) for some in combinations(local, count)]
    made_in: dict[Mistake, list[str]] = {mistake: [] for mistake in mistakes}
    for name in names:
        made = next((some for some in choices if _reproduces(trials, spreading + some, name)), None)
        if made is None:
            return None
        for mistake in made:
            made_in[mistake].append(f"d{name}")
    if not all(made_in[mistake] for mistake in local):
        return None
    return " Also: ".join(mistake.sentence.replace("NAMES", ", ".join(made_in[mistake])) for mistake in mistakes)


def _reproduces(trials: list[Trial], mistakes: tuple[Mistake, ...], name: str) -> bool:
    for trial in trials:
        key = trial.key
        forms = [expected := key.replay.gradients(mistakes)[name]]
        if expected.ndim > key.inputs[name].ndim:  # an unsummed bias, whose batch axis may be the last
            forms.append(expected.squeeze().T)
        elif name == key.sequence and key.time_axis is not None:  # a list of only the steps that were visited
            forms.append(expected.compress(any_along(expected, key.time_axis), key.time_axis))
        if not any(trial.equals(form, name) for form in forms):
            return False
    return True


def _norm_clipped(trials: list[Trial], groups: list[list[str]]) -> Mistake:
    """Each group is clipped together, and its limit is the largest norm that came back. A norm of 0 fits nothing."""

    def norm(gradients: dict[str, Any], names: list[str]) -> float:
        return math.hypot(*(np.linalg.norm(gradients[name]) for name in names if gradients.get(name) is not None))

    def clipped(right: dict[str, Any]) -> dict[str, Any]:
        result = dict(right)
        for names, limit in zip(groups, limits):
            result |= {name: right[name] * limit / max(norm(right, names), limit) for name in names}
        return result

    limits = [max(norm(trial.attempt.gradients, names) for trial in trials) or np.nan for names in groups]
    sentence = "The norm is clipped in NAMES. Return the true gradient, and clip it in the training loop."
    return Mistake(sentence, {"returned": lambda s: clipped(s.by_student_name)})

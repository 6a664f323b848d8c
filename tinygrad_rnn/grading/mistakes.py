"""The classic mistakes, and the search for those that reproduce a student's numbers."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from .arrays import any_along
from .equations import LSTM_GATES, Arrays, Bugs
from .key import Key
from .trials import Trial

MAX_WINDOW = 30  # the longest truncation that is named


@dataclass(frozen=True)
class Mistake:
    """One way of making one mistake. `bugs` are the lines of `equations` that it changes."""

    sentence: str
    bugs: Bugs
    spreads: bool  # made inside the loop, it reaches many gradients; otherwise each gradient may have it or not


def _in_loop(sentence: str, *ways: str) -> list[Mistake]:
    return [Mistake(sentence, frozenset(way.split(" + ")), spreads=True) for way in ways]


def _in_one_gradient(sentence: str, *ways: str) -> list[Mistake]:
    """In the sentence, NAMES stands for the gradients that have the mistake."""
    return [Mistake(sentence, frozenset(way.split(" + ")), spreads=False) for way in ways]


def _in_tanh(sentence: str, bug: str) -> list[Mistake]:
    """An LSTM has two tanhs, and the mistake may be in either or in both."""
    return [
        *_in_loop(f"{sentence}.", f"tanh(a): {bug}", f"tanh(a): {bug} + tanh(c): {bug}"),
        *_in_loop(f"{sentence}. Look at the tanh of the cell state c.", f"tanh(c): {bug}"),
    ]


def _truncations(length: int) -> Iterator[Mistake]:
    """With k = 1, each of these is a mistake that has a name of its own."""
    for k in range(2, min(length, MAX_WINDOW + 1)):
        lead, remedy = "The gradient is truncated:", "Carry it back to the first step."
        window = f"{lead} each output is followed through only {k} steps, its own and {k - 1} before it. {remedy}"
        yield from _in_loop(window, f"window of {k}")
        yield from _in_loop(f"{lead} it is cut after every {k} steps. {remedy}", f"chunks of {k}")
        if k < length - 1:  # or it only skips the first step
            ways = f"loop ends after {k}", f"loop ends after {k} + output layer skips it too"
            yield from _in_loop(f"{lead} the loop visits only the last {k} steps. {remedy}", *ways)


def _swapped_gates() -> Iterator[Mistake]:
    for one, other in combinations(LSTM_GATES, 2):
        sentence = f"The gradients of the {one} and the {other} have changed places. Keep forward's order of gates."
        yield from _in_loop(sentence, f"{one} and {other} swapped")


# These need a loop over several steps.
_THROUGH_TIME = [
    *_in_loop(
        "The gradient from the next step is forgotten. h_t also feeds step t + 1, so add dh_next to its own gradient.",
        "dh_next forgotten",
        "dh_next forgotten + dh0 stays 0",
    ),
    *_in_loop(
        "Only the last step's upstream gradient is used. Every h_t has its own: add it to dh_next.",
        "own gradient forgotten",
    ),
    *_in_loop(
        "dh_next is accumulated over the steps. It belongs to one step, so assign it: = and not +=.",
        "dh_next accumulates",
    ),
    *_in_loop(
        "The loop runs forward in time. A step needs the gradient from the step after it, so start from the last.",
        "loop runs forward",
    ),
    *_in_loop(
        "The loop skips the first step, t = 0. range(T - 1, 0, -1) stops before 0: use reversed(range(T)).",
        "first step skipped",
        "first step skipped + output layer skips it too",
    ),
    *_in_loop(
        "The loop skips the last step, t = T − 1. Use reversed(range(T)).",
        "last step skipped",
        "last step skipped + output layer skips it too",
    ),
    *_in_loop(
        "Only the last step is done. Is `return` indented inside the loop? Move it out, to after the loop.",
        "loop ends after 1",
        "loop ends after 1 + output layer skips it too",
    ),
    *_in_loop(
        "The activation's slope is on the wrong side of the recurrent weight. Going back from h_t, multiply by the "
        "slope at h_t first, and then by the weight's transpose.",
        "slope after Wh, on dh",
        "slope after Wh, on da",
    ),
    *_in_one_gradient(
        "The inner sum stops at k = t − 1 in NAMES, so each output misses its own step's share. Include k = t.",
        "own step left out",
    ),
    *_in_one_gradient(
        "Each step's own output is all that reaches NAMES. x_t moves every later output too, so use the whole dh, "
        "with dh_next in it.",
        "own step only",
    ),
    *_in_one_gradient(
        "Each step overwrites NAMES, so only one step's share is left. Every step uses the same weights: use +=.",
        "overwritten",
    ),
    *_in_one_gradient(
        "At t = 0 the last state is used for h_{t−1} in NAMES. Index −1 wraps round to the end: use the initial state.",
        "h[−1] for h0",
    ),
    *_in_one_gradient("The initial state is left out of NAMES. At t = 0, h_{t−1} is the initial state.", "0 for h0"),
]

_WITHIN_A_STEP = [
    # Slopes
    *_in_tanh("The slope of tanh is left out. Going back through y = tanh(a), multiply by 1 − y²", "left out"),
    *_in_tanh("tanh is applied twice. If y is already tanh(a), the slope is 1 − y², not 1 − tanh(y)²", "applied twice"),
    *_in_tanh("The slope of tanh is taken as 1 − a², from its input. It is 1 − tanh(a)²", "not applied"),
    *_in_tanh("The slope of y = tanh(a) is taken as 1 − y. It is 1 − y², with the square", "not squared"),
    *_in_tanh("The slope of y = tanh(a) is taken as y(1 − y), which is the sigmoid's. It is 1 − y²", "sigmoid's slope"),
    *_in_loop("The slope of the ReLU is left out. Pass the gradient only where h_t > 0.", "ReLU's slope left out"),
    *_in_loop("The ReLU's mask is taken from the gradient. Pass the gradient where h_t > 0.", "ReLU masks by dh"),
    *_in_loop("The activation's slope is taken at h_{t−1}. Step t made h_t, so take it there.", "slope at h_{t−1}"),
    *_in_loop(
        "The activation's slope is left out of dh_next. Send back da, the gradient after the slope, and not dh.",
        "dh_next skips the slope",
    ),
    *_in_loop("The slope of the gates' sigmoid is left out. For a gate s it is s(1 − s).", "sigmoid's slope left out"),
    *_in_loop(
        "The sigmoid is applied twice. A gate s is already a sigmoid, so its slope is s(1 − s).",
        "sigmoid applied twice",
    ),
    # Transposes
    *_in_loop(
        "A transpose is missing. Going back to h_{t−1}, multiply by the transpose of the recurrent weight.",
        "Wh not transposed",
    ),
    *_in_loop(
        "A transpose is missing. Going back from the scores to h_t, multiply by the transpose of the output weight.",
        "Wy not transposed",
    ),
    *_in_one_gradient(
        "A transpose is missing in NAMES. Going back to x_t, multiply by the transpose of the input weight.",
        "Wx not transposed",
    ),
    *_in_one_gradient("The result is transposed in NAMES. Swap the two factors of the product.", "transposed"),
    # The LSTM
    *_in_loop(
        "dc is not carried back from the next step. c_t also feeds c_{t+1}, so add dc_next to dc.",
        "dc_next forgotten",
        "dc_next forgotten + dc0 stays 0",
    ),
    *_in_loop(
        "The dc that backward is given is not carried into the step. Add it to the gradient that reaches c through h.",
        "outside dc forgotten",
    ),
    *_in_loop(
        "dc is carried back without the forget gate. c_t = f ⊙ c_{t−1} + …, so c_{t−1} gets f ⊙ dc.",
        "dc without the forget gate",
    ),
    *_in_loop(
        "c_t is used for c_{t−1}. The forget gate multiplied the old state: df = dc ⊙ c_{t−1}.", "c_t for c_{t−1}"
    ),
    *_in_loop(
        "The output gate is left out of dc. h = o ⊙ tanh(c), so c gets dh ⊙ o ⊙ (1 − tanh(c)²).",
        "dc without the output gate",
    ),
    *_in_loop("The output gate's gradient uses c in place of tanh(c): do = dh ⊙ tanh(c).", "do without tanh"),
    *_swapped_gates(),
    # The GRU
    *_in_loop(
        "The direct path to h_{t−1} is forgotten. The update gate keeps part of h_{t−1}, so add that part of dh.",
        "direct path forgotten",
    ),
    *_in_loop(
        "The reset gate is left out on the way back from the candidate to h_{t−1}. Multiply that path by r.",
        "dh without the reset gate",
    ),
    *_in_loop(
        "The update gate's gradient has the wrong sign. Check whether z or 1 − z multiplies h_{t−1} in forward.",
        "dz has the wrong sign",
    ),
    *_in_loop("h_t is used for h_{t−1} in the gates' gradients. The gates acted on the old state.", "h_t in the gates"),
    # The loss
    *_in_loop("The scores' gradient is y − p, which is that of the log-likelihood. The loss has p − y.", "y − p"),
    *_in_loop("The squared error's gradient has the wrong sign. Subtract the target from the prediction.", "y − s"),
    *_in_loop("The scores' gradient is taken as p. It is p − y: subtract 1 at the target.", "y not subtracted"),
    *_in_loop(
        "The scores' gradient is not divided as the loss is. If the loss is a mean, divide by the same count.",
        "scores not divided by T",
        "scores not divided by B",
        "scores not divided by T + scores not divided by B",
    ),
    *_in_loop(
        "The scores' gradient is divided by a count that the loss is not divided by. Scale the two alike.",
        "scores divided by T",
        "scores divided by B",
        "scores divided by T + scores divided by B",
    ),
    # From the steps to the weights
    *_in_one_gradient(
        "h_t is used for h_{t−1} in NAMES. The recurrent weight multiplied the state from before the step.",
        "h_t for h_{t−1}",
    ),
    *_in_one_gradient("h_{t−1} is used for h_t in NAMES. The output layer read the new state.", "dWy from h_{t−1}"),
    *_in_one_gradient(
        "The bias gradient is not summed over the batch in NAMES. Every row adds the same bias, so sum the rows.",
        "bias not summed",
        "bias from one row",
    ),
    *_in_one_gradient(
        "The shares are averaged in NAMES. Sum them, over the batch and over the steps.",
        "averaged over the batch",
        "averaged over steps",
        "averaged over the batch + averaged over steps",
    ),
    *_in_one_gradient(
        "The elements are clipped in NAMES. Return the true gradient, and clip it in the training loop.",
        "clipped at 1",
        "clipped at 5",
    ),
    # Other mistakes can give zeros too, alone or in pairs. This one keeps them from being blamed for unfinished code.
    *_in_one_gradient("Nothing reaches NAMES. Check that every gradient is computed, and then returned.", "left at 0"),
]


def explain(trials: list[Trial]) -> str | None:
    """The one mistake, or else the two, that reproduce every gradient in every trial. None if there is none such."""
    # In a chaotic run not even the same mistake gives the same numbers twice.
    steady = [trial for trial in trials if trial.key.model and _is_steady(trial.key)]
    if not steady:
        return None
    search = _Search(steady)
    if search.sentences(()) is not None:
        return None  # in these trials there is nothing to explain
    length = max(trial.key.replay.model.length for trial in steady)
    known = search.distinct(_THROUGH_TIME + _WITHIN_A_STEP if length > 1 else _WITHIN_A_STEP)
    truncations = list(_truncations(length))
    if singles := search.explanations(combinations(known + truncations, 1)) or search.clipping_by_norm():
        lead = "These give the same numbers, so check each. " if len(singles) > 1 else ""
        return lead + " Or: ".join(singles)
    local = [mistake for mistake in known if not mistake.spreads]
    pairs = search.explanations([*combinations(known, 2), *product(truncations, local)])
    return pairs[0] if len(pairs) == 1 else None


def _is_steady(key: Key) -> bool:
    return any(key.answer(name).is_precise() for name in key.replay.model.positions)


class _Search:
    def __init__(self, trials: list[Trial]) -> None:
        self.trials = trials
        self.names = [name for name in trials[0].key.replay.model.positions if name in trials[0].attempt.gradients]

    def distinct(self, mistakes: list[Mistake]) -> list[Mistake]:
        """An LSTM's mistakes change nothing in a GRU, and ways of making a mistake can coincide."""
        kept: list[Mistake] = []
        for mistake in mistakes:
            alike = [(other,) for other in kept if other.sentence == mistake.sentence]
            if not any(self._same(other, (mistake,)) for other in [(), *alike]):
                kept.append(mistake)
        return kept

    def explanations(self, candidates: Iterable[tuple[Mistake, ...]]) -> list[str]:
        """Each different way in which one of these groups of mistakes gives the student's gradients."""
        found = map(self.sentences, candidates)
        return list(dict.fromkeys(" Also: ".join(sentences) for sentences in found if sentences))

    def clipping_by_norm(self) -> list[str]:
        """The limit is the largest norm that came back. It takes two trials to tell a limit from a constant factor."""
        wrong = [name for name in self.names if not self._reproduces((), name)]
        for groups in [wrong], [[name] for name in wrong]:
            if len(self.trials) > 1 and all(map(self._are_clipped_together, groups)):
                names = ", ".join(f"d{name}" for name in wrong)
                return [f"The norm is clipped in {names}. Return the true gradient, and clip it in the training loop."]
        return []

    def _are_clipped_together(self, names: list[str]) -> bool:
        def norm(gradients: Mapping[str, Any]) -> float:
            return math.hypot(*(np.linalg.norm(gradients[name]) for name in names if gradients.get(name) is not None))

        limit = max(norm(trial.attempt.gradients) for trial in self.trials)
        for trial in self.trials:
            right = trial.key.replay.gradients()
            shrink = limit / max(norm(right), limit) if limit else np.nan
            if not all(trial.equals(shrink * right[name], name) for name in names):
                return False
        return True

    def sentences(self, mistakes: tuple[Mistake, ...]) -> list[str] | None:
        """What to tell the student, if making these mistakes gives their gradients."""
        spreading = tuple(mistake for mistake in mistakes if mistake.spreads)
        local = [mistake for mistake in mistakes if not mistake.spreads]
        made_in: dict[Mistake, list[str]] = {mistake: [] for mistake in mistakes}
        for name in self.names:
            made = next((some for some in _subsets(local) if self._reproduces(spreading + some, name)), None)
            if made is None:
                return None
            for mistake in made:
                made_in[mistake].append(f"d{name}")
        if not all(made_in[mistake] for mistake in local):
            return None
        sentences = [mistake.sentence.replace("NAMES", ", ".join(made_in[mistake])) for mistake in mistakes]
        return list(dict.fromkeys(sentences))

    def _reproduces(self, mistakes: tuple[Mistake, ...], name: str) -> bool:
        for trial in self.trials:
            key = trial.key
            expected = _predicted(mistakes, key)[name]
            forms = [expected]
            if expected.ndim > key.inputs[name].ndim:  # an unsummed bias, whose batch axis may be the last
                forms.append(expected.squeeze().T)
            elif name == key.sequence and key.time_axis is not None:  # a list of only the steps that were visited
                forms.append(expected.compress(any_along(expected, key.time_axis), key.time_axis))
            if not any(trial.equals(form, name) for form in forms):
                return False
        return True

    def _same(self, some: tuple[Mistake, ...], others: tuple[Mistake, ...]) -> bool:
        pairs = ((_predicted(some, trial.key), _predicted(others, trial.key)) for trial in self.trials)
        return all(np.array_equal(a[name], b[name]) for a, b in pairs for name in self.names)


def _predicted(mistakes: tuple[Mistake, ...], key: Key) -> Arrays:
    in_loop = frozenset(bug for mistake in mistakes if mistake.spreads for bug in mistake.bugs)
    after_loop = frozenset(bug for mistake in mistakes if not mistake.spreads for bug in mistake.bugs)
    return key.replay.gradients(in_loop, after_loop)


def _subsets(mistakes: list[Mistake]) -> Iterator[tuple[Mistake, ...]]:
    """The smallest first, so that no gradient is said to have a mistake that leaves it unchanged."""
    for count in range(len(mistakes) + 1):
        yield from combinations(mistakes, count)

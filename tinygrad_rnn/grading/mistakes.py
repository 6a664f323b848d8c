"""The classic mistakes: what to tell the student, and each way of making it, as lines in place of backward's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array
from .backward import AFTER_THE_LOOP, GRU, OUTPUT, Lines, Scope, through_time
from .equations import LSTM_GATES, blocks, sigmoid

Table: TypeAlias = dict[str, list[Lines]]  # each sentence, and the ways of making that mistake

MAX_WINDOW = 30  # the longest truncation that is named


@dataclass(eq=False)
class Mistake:
    """One way of making one mistake. In the sentence, NAMES stands for the gradients that have it."""

    sentence: str
    lines: Lines

    def __post_init__(self) -> None:
        # Made inside the loop, it reaches many gradients. Otherwise each gradient may have it or not.
        self.spreads = not self.lines.keys() <= AFTER_THE_LOOP.keys()


def _listed(table: Table) -> list[Mistake]:
    return [Mistake(sentence, lines) for sentence, ways in table.items() for lines in ways]


def _skipping(lines: Lines) -> list[Lines]:
    """The output layer may be inside the loop, and skip the same steps."""
    return [lines, lines | {"into_output": lambda s: s.d_scores * np.isin(range(s.T), s.order)[:, None, None]}]


def _last_steps(k: int) -> list[Lines]:
    return _skipping({"order": lambda s: range(s.first, s.stop)[:: s.direction][:k]})


def _own_steps(s: Scope) -> Any:
    """What the loop would give if no step got a gradient from the next."""
    return through_time(Scope(s.lines | {"dh_next": 0, "dc_next": 0}))


def _slope_after_Wh(s: Scope) -> Any:
    return (s.passed_back @ s.Wh_T) * s.slope


def _not_transposed(weight: Array, gates: int = 1) -> Array:
    """Forgetting the transpose goes unnoticed only where each gate's block is square."""
    return np.vstack(blocks(weight, gates)) if weight.shape[1] == gates * len(weight) else weight.T


def _each(change: Callable[[Array], Array]) -> Lines:
    return {"returned": lambda s: {name: change(gradient) for name, gradient in s.by_student_name.items()}}


def _by_count(name: str, power: int) -> list[Lines]:
    """A line that is 1, or should be, is a power of the number of steps, of rows, or of both."""
    return [{name: lambda s: s.T**power}, {name: lambda s: s.B**power}, {name: lambda s: (s.T * s.B) ** power}]


def _in_tanh(sentence: str, slope: Callable[[Array], Any]) -> Table:
    """An LSTM has two tanhs, and the mistake may be in either or in both."""
    of_a, of_c = {"tanh_slope": lambda s: slope(s.a)}, {"tanh_c_slope": lambda s: slope(s.c)}
    return {sentence: [of_a, of_a | of_c], f"{sentence} Look at the tanh of the cell state c.": [of_c]}


def _swapped(i: int, j: int) -> Table:
    order, gates = [{i: j, j: i}.get(k, k) for k in range(4)], f"the {LSTM_GATES[i]} and the {LSTM_GATES[j]}"
    return {f"The gradients of {gates} have changed places. Keep forward's order of gates.": [{"gate_order": order}]}


def _truncated(k: int, length: int) -> Table:
    """With k = 1, each of these is a mistake that has a name of its own."""
    # If all the steps go back together, each turn carries every output's gradient one step further.
    window = {"order": lambda s: [np.arange(s.T)] * k, "last_visited": 0}
    ways: Table = {
        f"each output is followed through only {k} steps, its own and {k - 1} before it": [window],
        f"it is cut after every {k} steps": [{"is_carried": lambda s: (s.t + 1) % k != 0}],
        f"the loop visits only the last {k} steps": _last_steps(k) if k < length - 1 else [],  # or it skips the first
    }
    return {f"The gradient is truncated: {how}. Carry it back to the first step.": ways[how] for how in ways}


@cache
def truncations(length: int) -> list[Mistake]:
    return [mistake for k in range(2, min(length, MAX_WINDOW + 1)) for mistake in _listed(_truncated(k, length))]


# These need a loop over several steps.
_THROUGH_TIME: Table = {
    "The gradient from the next step is forgotten. h_t also feeds step t + 1, so add dh_next to its own gradient.": [
        {"dh_next": 0},
        {"dh_next": 0, "dh0": lambda s: np.zeros(s.h0.shape)},
    ],
    "Only the last step's upstream gradient is used. Every h_t has its own: add it to dh_next.": [
        {"dh": lambda s: s.dh_next + s.dh_own * (s.t == s.T - 1)}
    ],
    "dh_next is accumulated over the steps. It belongs to one step, so assign it: = and not +=.": [
        {"dh_next": lambda s: s.sent["dh_before"].sum(0), "dh0": lambda s: s.flow["dh_before"].sum(0)}
    ],
    "The loop runs forward in time. A step needs the gradient from the step after it, so start from the last.": [
        {"direction": 1}
    ],
    "The loop skips the first step, t = 0. range(T - 1, 0, -1) stops before 0: use reversed(range(T)).": _skipping(
        {"first": 1}
    ),
    "The loop skips the last step, t = T − 1. Use reversed(range(T)).": _skipping({"stop": lambda s: s.T - 1}),
    "Only the last step is done. Is `return` indented inside the loop? Move it out, to after the loop.": _last_steps(1),
    "The activation's slope is on the wrong side of the recurrent weight. Going back from h_t, multiply by the "
    "slope at h_t first, and then by the weight's transpose.": [
        {"dh_before": _slope_after_Wh, "passed_back": lambda s: s.dh},
        {"dh_before": _slope_after_Wh, "da": lambda s: (s.dh - s.dh_next) * s.slope + s.dh_next},
    ],
    "The inner sum stops at k = t − 1 in NAMES, so each output misses its own step's share. Include k = t.": [
        {"flow": lambda s: {name: s.loop[name] - own for name, own in _own_steps(s).items()}}
    ],
    "Each step's own output is all that reaches NAMES. x_t moves every later output too, so use the whole dh, "
    "with dh_next in it.": [{"into_x": lambda s: _own_steps(s)["d_from_x"]}],
    "Each step overwrites NAMES, so only one step's share is left. Every step uses the same weights: use +=.": [
        {"steps": lambda s: [s.last_visited]}
    ],
    "At t = 0 the last state is used for h_{t−1} in NAMES. Index −1 wraps round to the end: use the initial state.": [
        {"h_read": lambda s: np.roll(s.h, 1, axis=0)}
    ],
    "The initial state is left out of NAMES. At t = 0, h_{t−1} is the initial state.": [
        {"h_read": lambda s: np.concatenate([np.zeros_like(s.h[:1]), s.h[:-1]])}
    ],
}

_WITHIN_A_STEP: Table = {
    # Slopes
    **_in_tanh("The slope of tanh is left out. Going back through y = tanh(a), multiply by 1 − y².", np.ones_like),
    **_in_tanh(
        "tanh is applied twice. If y is already tanh(a), the slope is 1 − y², not 1 − tanh(y)².",
        lambda a: 1 - np.tanh(np.tanh(a)) ** 2,
    ),
    **_in_tanh("The slope of tanh is taken as 1 − a², from its input. It is 1 − tanh(a)².", lambda a: 1 - a**2),
    **_in_tanh("The slope of y = tanh(a) is taken as 1 − y. It is 1 − y², with the square.", lambda a: 1 - np.tanh(a)),
    **_in_tanh(
        "The slope of y = tanh(a) is taken as y(1 − y), which is the sigmoid's. It is 1 − y².",
        lambda a: np.tanh(a) * (1 - np.tanh(a)),
    ),
    "The slope of the ReLU is left out. Pass the gradient only where h_t > 0.": [{"relu_slope": 1}],
    "The ReLU's mask is taken from the gradient. Pass the gradient where h_t > 0.": [
        {"relu_slope": lambda s: s.dh > 0}
    ],
    "The activation's slope is taken at h_{t−1}. Step t made h_t, so take it there.": [
        {"slope": lambda s: s.h_before > 0 if s.cell.name == "ReLU RNN" else 1 - s.h_before**2}
    ],
    "The activation's slope is left out of dh_next. Send back da, the gradient after the slope, and not dh.": [
        {"passed_back": lambda s: s.dh}
    ],
    "The slope of the gates' sigmoid is left out. For a gate s it is s(1 − s).": [
        {"sigmoid_slopes": lambda s: np.ones_like(s.gates)}
    ],
    "The sigmoid is applied twice. A gate s is already a sigmoid, so its slope is s(1 − s).": [
        {"sigmoid_slopes": lambda s: sigmoid(s.gates) * sigmoid(-s.gates)}
    ],
    # Transposes
    "A transpose is missing. Going back to h_{t−1}, multiply by the transpose of the recurrent weight.": [
        {"Wh_T": lambda s: _not_transposed(s.Wh, len(s.cell.gates))}
    ],
    "A transpose is missing. Going back from the scores to h_t, multiply by the transpose of the output weight.": [
        {"Wy_T": lambda s: _not_transposed(s.Wy)}
    ],
    "A transpose is missing in NAMES. Going back to x_t, multiply by the transpose of the input weight.": [
        {"Wx_T": lambda s: _not_transposed(s.Wx, len(s.cell.gates))}
    ],
    "The result is transposed in NAMES. Swap the two factors of the product.": [_each(np.transpose)],
    # The LSTM
    "dc is not carried back from the next step. c_t also feeds c_{t+1}, so add dc_next to dc.": [
        {"dc_next": 0},
        {"dc_next": 0, "dc0": lambda s: np.zeros(s.h0.shape)},
    ],
    "The dc that backward is given is not carried into the step. Add it to the gradient that reaches c through h.": [
        {"dc_own": lambda s: np.zeros(s.h.shape)}
    ],
    "dc is carried back without the forget gate. c_t = f ⊙ c_{t−1} + …, so c_{t−1} gets f ⊙ dc.": [{"kept_of_dc": 1}],
    "c_t is used for c_{t−1}. The forget gate multiplied the old state: df = dc ⊙ c_{t−1}.": [
        {"df": lambda s: s.dc * s.c}
    ],
    "The output gate is left out of dc. h = o ⊙ tanh(c), so c gets dh ⊙ o ⊙ (1 − tanh(c)²).": [
        {"d_tanh_c": lambda s: s.dh}
    ],
    "The output gate's gradient uses c in place of tanh(c): do = dh ⊙ tanh(c).": [{"do": lambda s: s.dh * s.c}],
    **{sentence: ways for i, j in combinations(range(4), 2) for sentence, ways in _swapped(i, j).items()},
    # The GRU
    "The direct path to h_{t−1} is forgotten. The update gate keeps part of h_{t−1}, so add that part of dh.": [
        {"by_direct_path": 0}
    ],
    "The reset gate is left out on the way back from the candidate to h_{t−1}. Multiply that path by r.": [
        {"reset": 1}
    ],
    "The update gate's gradient has the wrong sign. Check whether z or 1 − z multiplies h_{t−1} in forward.": [
        {"dz": lambda s: -GRU["dz"](s)}
    ],
    "h_t is used for h_{t−1} in the gates' gradients. The gates acted on the old state.": [{"h_gated": lambda s: s.h}],
    # The loss
    "The scores' gradient is y − p, which is that of the log-likelihood. The loss has p − y.": [
        {"by_entropy": lambda s: s.y - s.p}
    ],
    "The squared error's gradient has the wrong sign. Subtract the target from the prediction.": [
        {"by_squares": lambda s: -OUTPUT["by_squares"](s)}
    ],
    "The scores' gradient is taken as p. It is p − y: subtract 1 at the target.": [{"by_entropy": lambda s: s.p}],
    "The scores' gradient is not divided as the loss is. If the loss is a mean, divide by the same count.": _by_count(
        "loss_scale", 1
    ),
    "The scores' gradient is divided by a count that the loss is not divided by. Scale the two alike.": _by_count(
        "loss_scale", -1
    ),
    # From the steps to the weights
    "h_t is used for h_{t−1} in NAMES. The recurrent weight multiplied the state from before the step.": [
        {"h_read": lambda s: s.h}
    ],
    "h_{t−1} is used for h_t in NAMES. The output layer read the new state.": [{"h_scored": lambda s: s.h_before}],
    "The bias gradient is not summed over the batch in NAMES. Every row adds the same bias, so sum the rows.": [
        {"bias_axes": 0},
        {"rows": slice(1)},
    ],
    "The shares are averaged in NAMES. Sum them, over the batch and over the steps.": _by_count("divisor", 1),
    "The elements are clipped in NAMES. Return the true gradient, and clip it in the training loop.": [
        _each(lambda gradient: gradient.clip(-1, 1)),
        _each(lambda gradient: gradient.clip(-5, 5)),
    ],
    # Other mistakes can give zeros too, alone or in pairs. This one keeps them from being blamed for unfinished code.
    "Nothing reaches NAMES. Check that every gradient is computed, and then returned.": [_each(np.zeros_like)],
}
THROUGH_TIME, WITHIN_A_STEP = _listed(_THROUGH_TIME), _listed(_WITHIN_A_STEP)

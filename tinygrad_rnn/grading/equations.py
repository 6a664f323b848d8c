"""The textbook models in NumPy, forward and backward. Backward can be told to make mistakes.

Here every model has one layout. A model's `arrays` are x (T, B, D), h0 and c0 (B, H), Wx (D, gates · H),
Wh (H, gates · H), the biases bx and bh (1, gates · H), and for an output layer Wy (H, C) and by (1, C).

`bugs` is a set of phrases, each of which injects a bug into one line below. With none, the gradients are right.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array

Arrays: TypeAlias = dict[str, Array]
Bugs: TypeAlias = frozenset[str]


@dataclass(frozen=True)
class CellType:
    """Which equations a step has. `gates` names the blocks of the weights, in the order used here."""

    name: str
    gates: tuple[str, ...]
    resets_before_product: bool = False  # a GRU's (r ⊙ h) W, in place of r ⊙ (h W)
    update_takes_new: bool = False  # a GRU's z weighs the candidate, in place of the old state
    forget_bias: float = 0  # a constant inside an LSTM's forget gate


LSTM_GATES = "input gate", "forget gate", "candidate", "output gate"
_GRU_GATES = "reset gate", "update gate", "candidate"
CELL_TYPES = [
    CellType("tanh RNN", ("state",)),
    CellType("ReLU RNN", ("state",)),
    CellType("LSTM", LSTM_GATES),
    CellType("LSTM", LSTM_GATES, forget_bias=1),
    *(CellType("GRU", _GRU_GATES, before, new) for before in (False, True) for new in (False, True)),
]


# Forward. Every array may have one more axis in front, to run many models at once.


def forward(cell: CellType, arrays: Arrays) -> Arrays:
    """Everything that the steps compute, each (T, B, size).

    An output layer adds its "scores", and the terms of which a loss is a weighted sum: "log p" for a cross-entropy,
    and for a squared error the "powers" s², s and 1 of each score, since (s − y)² = s² − 2y · s + y² · 1.
    """
    h, c, steps = arrays["h0"], arrays["c0"], []
    for x in np.moveaxis(arrays["x"], -3, 0):
        step = _step(cell, arrays, x @ arrays["Wx"] + arrays["bx"], h, c)
        steps.append({"h before": h, "c before": c, **step})
        h, c = step["h"], step.get("c", c)
    values = {name: np.stack([step[name] for step in steps], -3) for name in steps[0]}
    if "Wy" in arrays:
        scores = values["h"] @ arrays["Wy"][..., None, :, :] + arrays["by"][..., None, :, :]
        powers = np.concatenate([scores**2, scores, np.ones_like(scores)], -1)
        values |= {"scores": scores, "log p": _log_softmax(scores), "powers": powers}
    return values


def _step(cell: CellType, arrays: Arrays, from_x: Array, h: Array, c: Array) -> Arrays:
    from_h = h @ arrays["Wh"] + arrays["bh"]
    a = from_x + from_h
    if cell.name == "LSTM":
        a_i, a_f, a_g, a_o = _blocks(a, 4)
        i, f, g, o = _sigmoid(a_i), _sigmoid(a_f + cell.forget_bias), np.tanh(a_g), _sigmoid(a_o)
        c = f * c + i * g
        return {"i": i, "f": f, "a": a_g, "o": o, "c": c, "h": o * np.tanh(c)}
    if cell.name == "GRU":
        a_r, a_z, _ = _blocks(a, 3)
        r, z = _sigmoid(a_r), _sigmoid(a_z)
        x_n, h_n = _blocks(from_x, 3)[2], _blocks(from_h, 3)[2]
        if cell.resets_before_product:
            a_n = x_n + (r * h) @ _blocks(arrays["Wh"], 3)[2] + _blocks(arrays["bh"], 3)[2]
        else:
            a_n = x_n + r * h_n
        keep = 1 - z if cell.update_takes_new else z
        return {"r": r, "keep": keep, "h_n": h_n, "a": a_n, "h": keep * h + (1 - keep) * np.tanh(a_n)}
    return {"a": a, "h": np.tanh(a) if cell.name == "tanh RNN" else np.maximum(a, 0)}


def _log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


# Backward, first through time


@dataclass
class Flow:
    """The gradients that the loop through time leaves at each step."""

    d_from_x: Array  # of x_t Wx + bx: (T, B, gates · H)
    d_from_h: Array  # of h_{t−1} Wh + bh. The two differ only in a GRU
    d_scores: Array | None
    dh0: Array
    dc0: Array
    last_visited: int


def through_time(cell: CellType, arrays: Arrays, values: Arrays, upstream: Arrays, bugs: Bugs) -> Flow:
    """BPTT. `upstream` holds the gradient from outside to each of the `values`, and always one to "c"."""
    length = len(values["h"])
    order = list(range(length)) if "loop runs forward" in bugs else list(reversed(range(length)))
    if "first step skipped" in bugs:
        order = [t for t in order if t != 0]
    if "last step skipped" in bugs:
        order = [t for t in order if t != length - 1]
    order = order[: count_in(bugs, "loop ends after")]
    chunk = count_in(bugs, "chunks of")
    dh_outside, d_scores = _from_outside(arrays, values, upstream, bugs, order)

    d_from_x, d_from_h = np.zeros((2, length, len(arrays["h0"]), arrays["Wh"].shape[1]))
    dh_next, dc_next = np.zeros((2, *arrays["h0"].shape))
    for t in order:
        is_cut = chunk and (t + 1) % chunk == 0
        dh = dh_outside[t] if "dh_next forgotten" in bugs or is_cut else dh_outside[t] + dh_next
        if "own gradient forgotten" in bugs and t != length - 1:
            dh = dh_next
        dc = np.zeros_like(dh) if "dc_next forgotten" in bugs or is_cut else dc_next
        if "outside dc forgotten" not in bugs:
            dc = dc + upstream["c"][t]
        step = {name: value[t] for name, value in values.items()} | {"dh_next": dh_next}
        d_from_x[t], d_from_h[t], dh_before, dc_next = _step_back(cell, arrays, step, dh, dc, bugs)
        dh_next = dh_next + dh_before if "dh_next accumulates" in bugs else dh_before

    dh0 = np.zeros_like(dh_next) if "dh0 stays 0" in bugs else dh_next
    dc0 = np.zeros_like(dc_next) if "dc0 stays 0" in bugs else dc_next
    return Flow(d_from_x, d_from_h, d_scores, dh0, dc0, order[-1] if order else 0)


def within_window(cell: CellType, arrays: Arrays, values: Arrays, upstream: Arrays, bugs: Bugs) -> Flow:
    """Each output's gradient goes through only so many steps. All the outputs take each step back together."""
    length = len(values["h"])
    dh, d_scores = _from_outside(arrays, values, upstream, bugs, list(range(length)))
    dc, dh_next = upstream["c"], np.zeros_like(dh)
    d_from_x, d_from_h = np.zeros((2, length, len(arrays["h0"]), arrays["Wh"].shape[1]))
    dh0, dc0 = np.zeros((2, *arrays["h0"].shape))
    for end in range(length, 0, -1)[: count_in(bugs, "window of")]:
        steps = {name: value[:end] for name, value in values.items()} | {"dh_next": dh_next}
        from_x, from_h, dh, dc = _step_back(cell, arrays, steps, dh, dc, bugs)
        d_from_x[:end] += from_x
        d_from_h[:end] += from_h
        dh0, dc0 = dh0 + dh[0], dc0 + dc[0]
        dh, dc, dh_next = dh[1:], dc[1:], dh[1:]
    return Flow(d_from_x, d_from_h, d_scores, dh0, dc0, 0)


def count_in(bugs: Bugs, words: str) -> int | None:
    """The number in a bug such as "window of 4", if there is one."""
    return next((int(bug.removeprefix(words)) for bug in bugs if bug.startswith(words)), None)


def _from_outside(arrays: Arrays, values: Arrays, upstream: Arrays, bugs: Bugs, visited: list[int]) -> Any:
    """What reaches each h from the outputs, and the scores' gradient if there is an output layer."""
    if "Wy" not in arrays:
        return upstream["h"], None
    d_scores = upstream["scores"] + _through_loss(values, upstream, bugs)
    if "output layer skips it too" in bugs:
        d_scores[np.setdiff1d(range(len(d_scores)), visited)] = 0
    return upstream["h"] + d_scores @ transposed(arrays["Wy"], "Wy not transposed" in bugs), d_scores


def _step_back(cell: CellType, arrays: Arrays, step: Arrays, dh: Array, dc: Array, bugs: Bugs) -> tuple[Array, ...]:
    """The gradients of x_t Wx + bx, of h_{t−1} Wh + bh, of h_{t−1} and of c_{t−1}."""
    if cell.name == "GRU":
        return *_gru_back(cell, arrays, step, dh, bugs), dc
    if cell.name == "LSTM":
        da, dh_before, dc_before = _lstm_back(arrays, step, dh, dc, bugs)
        return da, da, dh_before, dc_before
    da, dh_before = _rnn_back(cell, arrays, step, dh, bugs)
    return da, da, dh_before, dc


def _through_loss(values: Arrays, upstream: Arrays, bugs: Bugs) -> Array:
    """The scores' gradient: p − y for a cross-entropy, and 2(s − y) for a squared error. A mean scales both terms."""
    y = -upstream["log p"]
    p = np.exp(values["log p"]) * y.sum(-1, keepdims=True)
    by_entropy = p if "y not subtracted" in bugs else p - y
    if "y − p" in bugs:
        by_entropy = -by_entropy

    d_square, d_linear, _ = _blocks(upstream["powers"], 3)
    by_squares = 2 * values["scores"] * d_square + d_linear
    if "y − s" in bugs:
        by_squares = -by_squares

    d_scores = by_entropy + by_squares
    length, batch, _ = d_scores.shape
    if "scores not divided by T" in bugs:
        d_scores = d_scores * length
    if "scores not divided by B" in bugs:
        d_scores = d_scores * batch
    if "scores divided by T" in bugs:
        d_scores = d_scores / length
    if "scores divided by B" in bugs:
        d_scores = d_scores / batch
    return np.asarray(d_scores)


def _rnn_back(cell: CellType, arrays: Arrays, step: Arrays, dh: Array, bugs: Bugs) -> tuple[Array, Array]:
    if cell.name == "ReLU RNN":
        slope = np.where(step["a"] > 0, 1.0, 0.0)
        if "ReLU's slope left out" in bugs:
            slope = np.ones_like(slope)
        if "ReLU masks by dh" in bugs:
            slope = np.where(dh > 0, 1.0, 0.0)
        if "slope at h_{t−1}" in bugs:
            slope = np.where(step["h before"] > 0, 1.0, 0.0)
    elif "slope at h_{t−1}" in bugs:
        slope = 1 - step["h before"] ** 2
    else:
        slope = _tanh_slope(step["a"], "tanh(a)", bugs)
    da, back = dh * slope, transposed(arrays["Wh"], "Wh not transposed" in bugs)
    if "slope after Wh, on dh" in bugs:
        return da, (dh @ back) * slope
    if "slope after Wh, on da" in bugs:  # what is carried back is taken for part of da
        da = (dh - step["dh_next"]) * slope + step["dh_next"]
        return da, (da @ back) * slope
    return da, (dh if "dh_next skips the slope" in bugs else da) @ back


def _lstm_back(arrays: Arrays, step: Arrays, dh: Array, dc: Array, bugs: Bugs) -> tuple[Array, Array, Array]:
    i, f, g, o, c = step["i"], step["f"], np.tanh(step["a"]), step["o"], step["c"]
    c_before = c if "c_t for c_{t−1}" in bugs else step["c before"]
    d_tanh_c = dh if "dc without the output gate" in bugs else dh * o
    dc = dc + d_tanh_c * _tanh_slope(c, "tanh(c)", bugs)
    da_i = dc * g * _sigmoid_slope(i, bugs)
    da_f = dc * c_before * _sigmoid_slope(f, bugs)
    da_g = dc * i * _tanh_slope(step["a"], "tanh(a)", bugs)
    da_o = dh * (c if "do without tanh" in bugs else np.tanh(c)) * _sigmoid_slope(o, bugs)
    blocks = dict(zip(LSTM_GATES, [da_i, da_f, da_g, da_o]))
    for one, other in combinations(LSTM_GATES, 2):
        if f"{one} and {other} swapped" in bugs:
            blocks[one], blocks[other] = blocks[other], blocks[one]
    da = np.concatenate(list(blocks.values()), -1)
    dc_before = dc if "dc without the forget gate" in bugs else dc * f
    return da, da @ transposed(arrays["Wh"], "Wh not transposed" in bugs, 4), dc_before


def _gru_back(cell: CellType, arrays: Arrays, step: Arrays, dh: Array, bugs: Bugs) -> tuple[Array, Array, Array]:
    r, keep, n = step["r"], step["keep"], np.tanh(step["a"])
    h_before = step["h"] if "h_t in the gates" in bugs else step["h before"]
    back_r, back_z, back_n = np.split(transposed(arrays["Wh"], "Wh not transposed" in bugs, 3), 3)
    reset = np.ones_like(r) if "dh without the reset gate" in bugs else r

    d_keep = dh * (h_before - n)
    dz = -d_keep if cell.update_takes_new else d_keep
    if "dz has the wrong sign" in bugs:
        dz = -dz
    z = 1 - keep if cell.update_takes_new else keep
    da_z = dz * _sigmoid_slope(z, bugs)
    da_n = dh * (1 - keep) * _tanh_slope(step["a"], "tanh(a)", bugs)
    if cell.resets_before_product:
        d_reset_h = da_n @ back_n
        dr, dh_n, dh_by_candidate = d_reset_h * h_before, da_n, d_reset_h * reset
    else:
        dr, dh_n, dh_by_candidate = da_n * step["h_n"], da_n * r, (da_n * reset) @ back_n
    da_r = dr * _sigmoid_slope(r, bugs)

    dh_before = da_r @ back_r + da_z @ back_z + dh_by_candidate
    if "direct path forgotten" not in bugs:
        dh_before = dh_before + dh * keep
    return np.concatenate([da_r, da_z, da_n], -1), np.concatenate([da_r, da_z, dh_n], -1), dh_before


# Backward, then from the steps to the arrays


def gradients(cell: CellType, arrays: Arrays, values: Arrays, flow: Flow, bugs: Bugs) -> Arrays:
    """The gradient of each of the `arrays`. A bug here spoils one gradient, and spreads to no other."""
    length, batch, _ = arrays["x"].shape
    steps = [flow.last_visited] if "overwritten" in bugs else list(range(length))

    def weight(read: Array, d_product: Array) -> Array:
        return _averaged(np.tensordot(read[steps], d_product[steps], ([0, 1], [0, 1])), length, batch, bugs)

    def bias(d_sum: Array) -> Array:
        by_row = d_sum[steps].sum(0)
        if "bias not summed" in bugs:
            return np.asarray(by_row[:, None])  # an axis too many: (B, 1, size)
        if "bias from one row" in bugs:
            return np.asarray(by_row[:1])
        return _averaged(by_row.sum(0, keepdims=True), length, batch, bugs)

    h_before = values["h"] if "h_t for h_{t−1}" in bugs else values["h before"]
    if "h[−1] for h0" in bugs:
        h_before = np.roll(values["h"], 1, axis=0)
    if "0 for h0" in bugs:
        h_before = np.concatenate([np.zeros_like(h_before[:1]), h_before[1:]])
    dWh = weight(h_before, flow.d_from_h)
    if cell.resets_before_product:
        size = len(dWh)
        dWh[:, -size:] = weight(values["r"] * h_before, flow.d_from_h[..., -size:])

    result = {
        "x": flow.d_from_x @ transposed(arrays["Wx"], "Wx not transposed" in bugs, len(cell.gates)),
        "h0": flow.dh0,
        "c0": flow.dc0,
        "Wx": weight(arrays["x"], flow.d_from_x),
        "Wh": dWh,
        "bx": bias(flow.d_from_x),
        "bh": bias(flow.d_from_h),
    }
    if flow.d_scores is not None:
        result["Wy"] = weight(values["h before" if "dWy from h_{t−1}" in bugs else "h"], flow.d_scores)
        result["by"] = bias(flow.d_scores)
    if "left at 0" in bugs:
        return {name: np.zeros_like(gradient) for name, gradient in result.items()}
    if limit := count_in(bugs, "clipped at"):
        return {name: np.clip(gradient, -limit, limit) for name, gradient in result.items()}
    return result


def transposed(weight: Array, forgotten: bool, gates: int = 1) -> Array:
    """Wᵀ. Forgetting the transpose goes unnoticed only where each gate's block is square."""
    if forgotten and weight.shape[1] == gates * weight.shape[0]:
        return np.vstack(_blocks(weight, gates))
    return weight.T


def _averaged(total: Array, length: int, batch: int, bugs: Bugs) -> Array:
    if "averaged over steps" in bugs:
        total = total / length
    if "averaged over the batch" in bugs:
        total = total / batch
    return total


def _tanh_slope(a: Array, which: str, bugs: Bugs) -> Array:
    y = np.tanh(a)
    if f"{which}: left out" in bugs:
        return np.ones_like(y)
    if f"{which}: applied twice" in bugs:
        y = np.tanh(y)
    if f"{which}: not applied" in bugs:
        y = a
    if f"{which}: not squared" in bugs:
        return np.asarray(1 - y)
    if f"{which}: sigmoid's slope" in bugs:
        return np.asarray(y * (1 - y))
    return np.asarray(1 - y**2)


def _sigmoid_slope(gate: Array, bugs: Bugs) -> Array:
    if "sigmoid's slope left out" in bugs:
        return np.ones_like(gate)
    if "sigmoid applied twice" in bugs:
        gate = _sigmoid(gate)
    return np.asarray(gate * (1 - gate))


def _sigmoid(a: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-a)))


def _blocks(array: Array, count: int) -> list[Array]:
    size = array.shape[-1] // count
    return [array[..., k * size : (k + 1) * size] for k in range(count)]

"""The textbook models' forward pass, in NumPy.

Here every model has one layout. A model's `arrays` are x (T, B, D), h0 and c0 (B, H), Wx (D, gates · H),
Wh (H, gates · H), the biases bx and bh (1, gates · H), and for an output layer Wy (H, C) and by (1, C).
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .arrays import Array

Arrays: TypeAlias = dict[str, Array]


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


def forward_pass(cell: CellType, arrays: Arrays) -> Arrays:
    """Everything that the steps compute, each (T, B, size). One more axis in front runs many models at once.

    An output layer adds its "scores", and the terms of which a loss is a weighted sum: "log_p" for a cross-entropy,
    and for a squared error the "powers" s², s and 1 of each score, since (s − y)² = s² − 2y · s + y² · 1.
    """
    h, c, steps = arrays["h0"], arrays["c0"], []
    for x in np.moveaxis(arrays["x"], -3, 0):
        step = _step(cell, arrays, x @ arrays["Wx"] + arrays["bx"], h, c)
        steps.append({"h_before": h, "c_before": c, **step})
        h, c = step["h"], step.get("c", c)
    values = {name: np.stack([step[name] for step in steps], -3) for name in steps[0]}
    if "Wy" in arrays:
        scores = values["h"] @ arrays["Wy"][..., None, :, :] + arrays["by"][..., None, :, :]
        powers = np.concatenate([scores**2, scores, np.ones_like(scores)], -1)
        log_p = scores - np.logaddexp.reduce(scores, -1, keepdims=True)
        values |= {"scores": scores, "log_p": log_p, "powers": powers}
    return values


def _step(cell: CellType, arrays: Arrays, from_x: Array, h: Array, c: Array) -> Arrays:
    from_h = h @ arrays["Wh"] + arrays["bh"]
    a = from_x + from_h
    if cell.name == "LSTM":
        a_i, a_f, a_g, a_o = blocks(a, 4)
        i, f, g, o = sigmoid(a_i), sigmoid(a_f + cell.forget_bias), np.tanh(a_g), sigmoid(a_o)
        c = f * c + i * g
        return {"i": i, "f": f, "a": a_g, "o": o, "c": c, "h": o * np.tanh(c)}
    if cell.name == "GRU":
        a_r, a_z, _ = blocks(a, 3)
        r, z = sigmoid(a_r), sigmoid(a_z)
        x_n, h_n = blocks(from_x, 3)[2], blocks(from_h, 3)[2]
        if cell.resets_before_product:
            a_n = x_n + (r * h) @ blocks(arrays["Wh"], 3)[2] + blocks(arrays["bh"], 3)[2]
        else:
            a_n = x_n + r * h_n
        keep = 1 - z if cell.update_takes_new else z
        return {"r": r, "z": z, "keep": keep, "h_n": h_n, "a": a_n, "h": keep * h + (1 - keep) * np.tanh(a_n)}
    return {"a": a, "h": np.tanh(a) if cell.name == "tanh RNN" else np.maximum(a, 0)}


def sigmoid(a: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-a)))


def blocks(array: Array, count: int) -> list[Array]:
    """The last axis in equal parts, one for each gate."""
    size = array.shape[-1] // count
    return [array[..., k * size : (k + 1) * size] for k in range(count)]

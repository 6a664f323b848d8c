"""The textbook models' backward pass, as named lines. A mistake puts lines of its own in place of some of these.

A line is a constant, or a function of a `Scope`, in which it finds the other lines and all that forward computed.
"""

from typing import Any, TypeAlias

import numpy as np

from .arrays import Array
from .equations import Arrays, CellType, blocks

Lines: TypeAlias = dict[str, Any]


class Scope:
    """`scope.name` is the value of that line, which is computed when it is first read."""

    def __init__(self, lines: Lines) -> None:
        self.lines = lines

    def __getattr__(self, name: str) -> Any:
        line = self.lines[name]
        value = vars(self)[name] = line(self) if callable(line) else line
        return value


def through_time(s: Scope) -> Arrays:
    """BPTT: what each step sends back, to x_t Wx + bx, to h_{t−1} Wh + bh, and to the state before it."""
    sizes = {"d_from_x": s.Wh.shape[1], "d_from_h": s.Wh.shape[1], "dh_before": len(s.Wh), "dc_before": len(s.Wh)}
    sent = {name: np.zeros((s.T + 1, s.B, size)) for name, size in sizes.items()}  # the step after the last sends 0
    by_step = s.values | {"dh_own": s.dh_own, "dc_own": s.dc_own}
    for t in s.order:
        step = Scope(s.lines | {name: x[t] for name, x in by_step.items()} | {"t": t, "sent": sent})
        for name in sent:
            sent[name][t] = getattr(step, name)
    return {name: x[:-1] for name, x in sent.items()}


LOOP: Lines = {
    "first": 0,
    "stop": lambda s: s.T,
    "direction": -1,
    "order": lambda s: range(s.first, s.stop)[:: s.direction],
    "last_visited": lambda s: s.order[-1] if s.order else 0,
    "dh_own": lambda s: s.upstream["h"],
    "dc_own": lambda s: s.upstream.get("c", np.zeros(s.h.shape)),
    "loop": through_time,
}
STEP: Lines = {
    "is_carried": True,
    "dh_next": lambda s: s.is_carried * s.sent["dh_before"][s.t - s.direction],
    "dc_next": lambda s: s.is_carried * s.sent["dc_before"][s.t - s.direction],
    "dh": lambda s: s.dh_own + s.dh_next,
    "tanh_slope": lambda s: 1 - np.tanh(s.a) ** 2,
    "Wh_T": lambda s: s.Wh.T,
    "d_from_h": lambda s: s.d_from_x,  # the two differ only in a GRU
    "dh_before": lambda s: s.d_from_h @ s.Wh_T,
    "dc_before": 0,
}
RNN: Lines = {
    "slope": lambda s: s.tanh_slope,
    "da": lambda s: s.dh * s.slope,
    "d_from_x": lambda s: s.da,
    "passed_back": lambda s: s.da,
    "dh_before": lambda s: s.passed_back @ s.Wh_T,
}
RELU: Lines = RNN | {"slope": lambda s: s.relu_slope, "relu_slope": lambda s: s.a > 0}
LSTM: Lines = {
    "gates": lambda s: np.array([s.i, s.f, s.o]),
    "sigmoid_slopes": lambda s: s.gates * (1 - s.gates),
    "tanh_c_slope": lambda s: 1 - np.tanh(s.c) ** 2,
    "d_tanh_c": lambda s: s.dh * s.o,
    "dc": lambda s: s.dc_next + s.dc_own + s.d_tanh_c * s.tanh_c_slope,
    "df": lambda s: s.dc * s.c_before,
    "do": lambda s: s.dh * np.tanh(s.c),
    "da_ifo": lambda s: [s.dc * np.tanh(s.a), s.df, s.do] * s.sigmoid_slopes,
    "da_blocks": lambda s: np.array([*s.da_ifo[:2], s.dc * s.i * s.tanh_slope, s.da_ifo[2]]),
    "gate_order": [0, 1, 2, 3],
    "d_from_x": lambda s: np.concatenate(s.da_blocks[s.gate_order], -1),
    "kept_of_dc": lambda s: s.f,
    "dc_before": lambda s: s.dc * s.kept_of_dc,
}
GRU: Lines = {
    "gates": lambda s: np.array([s.r, s.z]),
    "sigmoid_slopes": LSTM["sigmoid_slopes"],
    "h_gated": lambda s: s.h_before,
    "reset": lambda s: s.r,
    "Wn_T": lambda s: s.Wh_T[-len(s.Wh) :],  # the candidate's block
    "da_n": lambda s: s.dh * (1 - s.keep) * s.tanh_slope,
    "dz": lambda s: s.dh * (s.h_gated - np.tanh(s.a)) * (-1 if s.cell.update_takes_new else 1),
    "dr": lambda s: s.da_n * s.h_n,
    "da_rz": lambda s: np.concatenate([s.dr, s.dz] * s.sigmoid_slopes, -1),
    "d_from_x": lambda s: np.concatenate([s.da_rz, s.da_n], -1),
    "d_from_h": lambda s: np.concatenate([s.da_rz, s.da_n * s.r], -1),
    "by_candidate": lambda s: (s.da_n * s.reset) @ s.Wn_T,
    "by_direct_path": lambda s: s.dh * s.keep,
    "dh_before": lambda s: s.da_rz @ s.Wh_T[: -len(s.Wh)] + s.by_candidate + s.by_direct_path,
}
RESET_BEFORE_PRODUCT: Lines = {
    "dr": lambda s: (s.da_n @ s.Wn_T) * s.h_gated,
    "d_from_h": lambda s: s.d_from_x,
    "by_candidate": lambda s: (s.da_n @ s.Wn_T) * s.reset,
    "da_gates": lambda s: np.split(s.flow["d_from_h"], [-len(s.Wh)], -1),  # of r and z, and of the candidate
    "dWh": lambda s: np.hstack([_weight(s, s.h_read, s.da_gates[0]), _weight(s, s.r * s.h_read, s.da_gates[1])]),
}
# The scores' gradient is p − y for a cross-entropy, and 2(s − y) for a squared error. A mean scales both terms.
OUTPUT: Lines = {
    "y": lambda s: -s.upstream["log_p"],
    "p": lambda s: np.exp(s.log_p) * s.y.sum(-1, keepdims=True),
    "by_entropy": lambda s: s.p - s.y,
    "d_powers": lambda s: blocks(s.upstream["powers"], 3),
    "by_squares": lambda s: 2 * s.scores * s.d_powers[0] + s.d_powers[1],
    "loss_scale": 1,
    "d_scores": lambda s: s.upstream["scores"] + s.loss_scale * (s.by_entropy + s.by_squares),
    "Wy_T": lambda s: s.Wy.T,
    "dh_own": lambda s: s.upstream["h"] + s.d_scores @ s.Wy_T,
}
# From the steps to the arrays. A mistake here spoils one gradient, and spreads to no other.
AFTER_THE_LOOP: Lines = {
    "flow": lambda s: s.loop,
    "into_x": lambda s: s.flow["d_from_x"],
    "into_output": lambda s: s.d_scores,
    "h_read": lambda s: s.h_before,
    "h_scored": lambda s: s.h,
    "steps": slice(None),
    "rows": slice(None),
    "bias_axes": (0, 1),
    "divisor": 1,
    "Wx_T": lambda s: s.Wx.T,
    "dx": lambda s: s.into_x @ s.Wx_T,
    "dh0": lambda s: s.flow["dh_before"][s.last_visited],
    "dc0": lambda s: s.flow["dc_before"][s.last_visited],
    "dWx": lambda s: _weight(s, s.x, s.into_x),
    "dWh": lambda s: _weight(s, s.h_read, s.flow["d_from_h"]),
    "dWy": lambda s: _weight(s, s.h_scored, s.into_output),
    "dbx": lambda s: _bias(s, s.flow["d_from_x"]),
    "dbh": lambda s: _bias(s, s.flow["d_from_h"]),
    "dby": lambda s: _bias(s, s.into_output),
    "returned": lambda s: s.by_student_name,
}


def right_lines(cell: CellType, arrays: Arrays, values: Arrays, upstream: Arrays) -> Lines:
    """`upstream` holds the gradient from outside to each of the `values` that forward computed."""
    T, B, _ = arrays["x"].shape
    lines = LOOP | STEP | AFTER_THE_LOOP | {"tanh RNN": RNN, "ReLU RNN": RELU, "LSTM": LSTM, "GRU": GRU}[cell.name]
    lines |= (RESET_BEFORE_PRODUCT if cell.resets_before_product else {}) | (OUTPUT if "Wy" in arrays else {})
    return lines | arrays | values | {"cell": cell, "T": T, "B": B, "values": values, "upstream": upstream}


def _weight(s: Scope, read: Array, d_product: Array) -> Any:
    return np.tensordot(read[s.steps], d_product[s.steps], ([0, 1], [0, 1])) / s.divisor


def _bias(s: Scope, d_sum: Array) -> Any:
    return d_sum[s.steps, s.rows].sum(s.bias_axes)[..., None, :] / s.divisor

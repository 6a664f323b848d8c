"""For speed: the steps of `cells.py` again, each as one or two ops from `kernels/`."""

from ..tensors import Tensor, apply, apply_many
from . import kernels
from .cell_parts import Weights


def rnn_step(x: Tensor, h: Tensor, w: Weights, nonlinearity: str) -> Tensor:
    return apply(kernels.rnn_cell, x, h, *w.with_zeros_for_none(), nonlinearity=nonlinearity).named("h")


def lstm_step(x: Tensor, state: tuple[Tensor, Tensor], w: Weights) -> tuple[Tensor, Tensor]:
    c, o = apply_many(kernels.lstm_cell, [x, *state, *w.with_zeros_for_none()], {})
    return apply(kernels.lstm_output, c, o).named("h"), c.named("c")


def gru_step(x: Tensor, h: Tensor, w: Weights) -> Tensor:
    return apply(kernels.gru_cell, x, h, *w.with_zeros_for_none()).named("h")

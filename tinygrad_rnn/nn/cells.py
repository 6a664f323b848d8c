"""One step of each recurrence, as a textbook writes it. The engine works out the gradients.

x is (batch, input) and each state is (batch, hidden); the batch axis may be left out.
These equations are what a trace records. When nobody is tracing, the same cells run from
`fused_cells.py`, with the gradients written by hand.
"""

from typing import Any

from ..marks import built_in_cell, step_to_run
from ..tensors import Tensor, as_tensor
from . import fused_cells
from .cell_parts import Weights, check_nonlinearity, checked_state, new_weights
from .functional import linear
from .module import Module, Parameter


@built_in_cell
def rnn_step(x: Tensor, h: Tensor, w: Weights, nonlinearity: str) -> Tensor:
    a = (linear(x, w.weight_ih, w.bias_ih) + linear(h, w.weight_hh, w.bias_hh)).named("a")
    return (a.tanh() if nonlinearity == "tanh" else a.relu()).named("h")


@built_in_cell
def lstm_step(x: Tensor, state: tuple[Tensor, Tensor], w: Weights) -> tuple[Tensor, Tensor]:
    h, c = state
    i, f, g, o = (linear(x, w.weight_ih, w.bias_ih) + linear(h, w.weight_hh, w.bias_hh)).chunk(4, -1)
    i = i.sigmoid().named("input gate i")
    f = f.sigmoid().named("forget gate f")
    g = g.tanh().named("candidate g")
    o = o.sigmoid().named("output gate o")
    c = (f * c + i * g).named("c")  # no weight and no tanh on the way from c to c: gradients last
    h = (o * c.tanh()).named("h")
    return h, c


@built_in_cell
def gru_step(x: Tensor, h: Tensor, w: Weights) -> Tensor:
    x_r, x_z, x_n = linear(x, w.weight_ih, w.bias_ih).chunk(3, -1)
    h_r, h_z, h_n = linear(h, w.weight_hh, w.bias_hh).chunk(3, -1)
    r = (x_r + h_r).sigmoid().named("reset gate r")
    z = (x_z + h_z).sigmoid().named("update gate z")
    n = (x_n + r * h_n).tanh().named("candidate n")
    return ((1 - z) * n + z * h).named("h")


class _Cell(Module):
    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None
    bias_hh: Parameter | None
    _gates: int

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, *, dtype: Any = None) -> None:
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        for name, weight in new_weights(input_size, hidden_size, self._gates, bias, dtype).items():
            setattr(self, name, weight)

    def _prepared(self, input: Any, state: Any, names: str) -> tuple[Tensor, list[Tensor], Weights]:
        x = as_tensor(input)
        if x.ndim not in (1, 2):
            raise ValueError(f"A cell takes one step, (batch, input), not {x.shape}. For a sequence, use tr.unroll.")
        if x.shape[-1] != self.input_size:
            raise ValueError(
                f"This {type(self).__name__} takes (batch, {self.input_size}), not {x.shape}: "
                "the input's last axis must match."
            )
        weights = Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        return x, checked_state(state, names, (*x.shape[:-1], self.hidden_size), x), weights


class RNNCell(_Cell):
    """h′ = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with ReLU."""

    _gates = 1

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh", *, dtype: Any = None
    ) -> None:
        check_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, bias, dtype=dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """(batch, input_size) and h, (batch, hidden_size) or None for zeros, give the new h."""
        x, (h,), weights = self._prepared(input, hx, "h")
        step = step_to_run(rnn_step, fused_cells.rnn_step)
        return step(x, h, weights, self.nonlinearity)


class LSTMCell(_Cell):
    """c′ = f ⊙ c + i ⊙ g and h′ = o ⊙ tanh(c′). The state is the pair (h, c)."""

    _gates = 4

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """(batch, input_size) and (h, c), each (batch, hidden_size), or None for zeros, give the new (h, c)."""
        x, (h, c), weights = self._prepared(input, hx, "hc")
        step = step_to_run(lstm_step, fused_cells.lstm_step)
        return step(x, (h, c), weights)


class GRUCell(_Cell):
    """h′ = (1 − z) ⊙ n + z ⊙ h: the update gate z chooses between the candidate n and the old state."""

    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """(batch, input_size) and h, (batch, hidden_size) or None for zeros, give the new h."""
        x, (h,), weights = self._prepared(input, hx, "h")
        step = step_to_run(gru_step, fused_cells.gru_step)
        return step(x, h, weights)

"""One step of each recurrence, as a textbook writes it. The engine works out the gradients.

x is (batch, input) and each state is (batch, hidden); the batch axis may be left out.
`kernels/` says the same again for whole sequences, with the gradients written by hand.
"""

from typing import Any, NamedTuple

from ..autograd.sums import Shape
from ..autograd.tensor import Tensor, as_tensor
from ..creation import zeros
from .functional import linear
from .module import Module, Parameter, check_sizes, uniform_parameter


class Weights(NamedTuple):
    """A cell's parameters. A gated cell stacks its gates' rows in each, in PyTorch's order."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None


def rnn_step(x: Tensor, h: Tensor, w: Weights, nonlinearity: str) -> Tensor:
    a = (linear(x, w.weight_ih, w.bias_ih) + linear(h, w.weight_hh, w.bias_hh)).named("a")
    return (a.tanh() if nonlinearity == "tanh" else a.relu()).named("h")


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


def gru_step(x: Tensor, h: Tensor, w: Weights) -> Tensor:
    x_r, x_z, x_n = linear(x, w.weight_ih, w.bias_ih).chunk(3, -1)
    h_r, h_z, h_n = linear(h, w.weight_hh, w.bias_hh).chunk(3, -1)
    r = (x_r + h_r).sigmoid().named("reset gate r")
    z = (x_z + h_z).sigmoid().named("update gate z")
    n = (x_n + r * h_n).tanh().named("candidate n")
    return ((1 - z) * n + z * h).named("h")


def new_weights(inputs: int, hidden: int, gates: int, bias: bool, dtype: Any) -> dict[str, Parameter | None]:
    check_sizes(input_size=inputs, hidden_size=hidden)
    columns = {"weight_ih": (inputs,), "weight_hh": (hidden,), "bias_ih": (), "bias_hh": ()}
    return {
        name: uniform_parameter(gates * hidden, *rest, fan=hidden, dtype=dtype) if bias or rest else None
        for name, rest in columns.items()
    }


def checked_state(state: Any, names: str, shape: Shape, x: Tensor) -> list[Tensor]:
    """The tensors of a given state, one for each letter of `names`, or zeros if none was given."""
    if state is None:
        return [zeros(shape, dtype=x.dtype) for _ in names]
    parts = list(state) if isinstance(state, (tuple, list)) else [state]
    if len(parts) != len(names) or (len(names) == 1 and parts[0] is not state):
        raise TypeError(f"This layer's state is {'a pair (h, c)' if len(names) == 2 else 'one tensor, h'}.")
    parts = list(map(as_tensor, parts))
    for name, part in zip(names, parts):
        # Compare results of ops too: under gradcheck, ops take any floats and work in float64.
        if part.dtype != x.dtype and part.clone().dtype != x.clone().dtype:
            raise TypeError(
                f"The input is {x.dtype} and {name} is {part.dtype}. Convert one with .float() or .double()."
            )
        if part.shape != shape:
            raise ValueError(
                f"For an input of shape {x.shape}, {name} must have shape {shape}, not {part.shape}. "
                "A state is never broadcast: use .expand() to share one across the batch."
            )
    return parts


def check_nonlinearity(nonlinearity: str) -> None:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}.")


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
        x, (h,), weights = self._prepared(input, hx, "h")
        return rnn_step(x, h, weights, self.nonlinearity)


class LSTMCell(_Cell):
    """c′ = f ⊙ c + i ⊙ g and h′ = o ⊙ tanh(c′). The state is the pair (h, c)."""

    _gates = 4

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        x, (h, c), weights = self._prepared(input, hx, "hc")
        return lstm_step(x, (h, c), weights)


class GRUCell(_Cell):
    """h′ = (1 − z) ⊙ n + z ⊙ h: the update gate z chooses between the candidate n and the old state."""

    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        x, (h,), weights = self._prepared(input, hx, "h")
        return gru_step(x, h, weights)

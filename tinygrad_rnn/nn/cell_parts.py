"""What the cells and the layers share: their parameters, and the checks of their arguments."""

from typing import Any, NamedTuple

from ..autograd.arrays import Shape
from ..autograd.tensor import Tensor, as_tensor
from ..creation import zeros
from .module import Parameter, check_sizes, uniform_parameter


class Weights(NamedTuple):
    """A cell's parameters. A gated cell stacks its gates' rows in each, in PyTorch's order."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None

    def with_zeros_for_none(self) -> list[Tensor]:
        """As the kernels take them."""
        return [zeros(len(self.weight_hh), dtype=self.weight_hh.dtype) if w is None else w for w in self]


def new_weights(inputs: int, hidden: int, gates: int, bias: bool, dtype: Any) -> dict[str, Parameter | None]:
    check_sizes(input_size=inputs, hidden_size=hidden)
    rows = gates * hidden
    return {
        "weight_ih": uniform_parameter(rows, inputs, fan=hidden, dtype=dtype),
        "weight_hh": uniform_parameter(rows, hidden, fan=hidden, dtype=dtype),
        "bias_ih": uniform_parameter(rows, fan=hidden, dtype=dtype) if bias else None,
        "bias_hh": uniform_parameter(rows, fan=hidden, dtype=dtype) if bias else None,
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
        if part.shape != shape:
            raise ValueError(
                f"For an input of shape {x.shape}, {name} must have shape {shape}, not {part.shape}. "
                "A state is never broadcast: use .expand() to share one across the batch."
            )
    return parts


def check_nonlinearity(nonlinearity: str) -> None:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}.")

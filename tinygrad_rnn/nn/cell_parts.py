"""What the cells and the layers share: their parameters, and the checks of their arguments."""

from typing import Any, NamedTuple

from ..creation import zeros
from ..tensors import Shape, Tensor, as_tensor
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
    """A cell's parameters by name. Each has gates · hidden rows."""
    check_sizes(input_size=inputs, hidden_size=hidden)
    rows = gates * hidden
    return {
        "weight_ih": uniform_parameter(rows, inputs, fan=hidden, dtype=dtype),
        "weight_hh": uniform_parameter(rows, hidden, fan=hidden, dtype=dtype),
        "bias_ih": uniform_parameter(rows, fan=hidden, dtype=dtype) if bias else None,
        "bias_hh": uniform_parameter(rows, fan=hidden, dtype=dtype) if bias else None,
    }


def checked_state(state: Any, names: str, shape: Shape, x: Tensor, layered: bool = False) -> list[Tensor]:
    """The tensors of a given state, one for each letter of `names`, or zeros if none was given."""
    if state is None:
        return [zeros(shape, dtype=x.dtype) for _ in names]
    if len(names) == 1:
        if isinstance(state, (tuple, list)):
            raise TypeError("This layer's state is one tensor, h.")
        parts = [as_tensor(state)]
    else:
        if not isinstance(state, (tuple, list)) or len(state) != 2:
            raise TypeError("This layer's state is a pair (h, c).")
        parts = list(map(as_tensor, state))
    for name, part in zip(names, parts):
        if part.shape != shape:
            raise ValueError(
                f"For an input of shape {x.shape}, {name} must have shape {shape}, not {part.shape}. "
                + _remedy(part.shape, shape, layered)
            )
    return parts


def _remedy(given: Shape, wanted: Shape, layered: bool) -> str:
    """A cell's state is (batch, hidden) and a layer's (layers · directions, batch, hidden), or either without batch."""
    if given[-1:] != wanted[-1:]:
        return f"Its last axis is the hidden size, {wanted[-1]}."
    if len(given) > len(wanted):
        return "It has an axis too many: remove that, or give the input its batch axis."
    if len(wanted) == 3 and given == (wanted[1], wanted[0], wanted[2]):
        return "A state has its layers first, even with batch_first=True: use .transpose(0, 1)."
    if layered and (len(given) < len(wanted) or given[0] != wanted[0]):
        return "A layer's state starts with an axis for layers · directions. Stack their states, or use .unsqueeze(0)."
    if len(given) < len(wanted) or given[-2] == 1:
        return "A state is never broadcast: use .expand() to share one across the batch."
    first_rows = f"[:, :{wanted[-2]}]" if layered else f"[:{wanted[-2]}]"
    if given[-2] > wanted[-2]:
        return f"If this is a smaller last batch, drop it, pass None to start afresh, or keep the state's {first_rows}."
    return "The state is from a smaller batch. Pass None to start afresh, and check which axis of the input is time."


def check_nonlinearity(nonlinearity: str) -> None:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}.")

"""RNN, LSTM and GRU: cells stacked in depth, run in one or both directions over a whole sequence.

A layer normally runs as one fused op from `kernels/`. Inside `trace_steps()` it runs cell by cell
from `cells.py`, with the same parameters and the same result.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..autograd.scope import grad_enabled
from ..bptt import padding_mask, run_steps
from ..creation import zeros
from ..functions import cat, stack, where
from ..marks import is_traced, step_to_run
from ..nests import tensors_in
from ..tensors import Array, Tensor, apply, apply_many, as_tensor, ops, wrap
from . import cells, fused_cells, kernels
from .cell_parts import Weights, check_nonlinearity, checked_state, new_weights
from .functional import check_probability, dropout_mask
from .module import Module, Parameter, check_sizes

States = list[list[Tensor]]  # for each layer and direction, [h] or [h, c]


class _Recurrent(Module):
    _gates: int
    _state_names: str
    _step: Any
    _fused_step: Any
    _kernel: Any

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False,
        *, learn_initial_state: bool = False, dtype: Any = None,
    ) -> None:  # fmt: skip
        check_sizes(num_layers=num_layers)
        check_probability(dropout)
        self.input_size, self.hidden_size, self.num_layers, self.bias = input_size, hidden_size, num_layers, bias
        self.batch_first, self.dropout, self.bidirectional = batch_first, dropout, bidirectional
        self.learn_initial_state = learn_initial_state
        self._directions = 2 if bidirectional else 1
        for layer in range(num_layers):
            inputs = hidden_size * self._directions if layer else input_size
            for suffix in self._suffixes(layer):
                for name, weight in new_weights(inputs, hidden_size, self._gates, bias, dtype).items():
                    setattr(self, name + suffix, weight)
        if learn_initial_state:
            for name in self._state_names:
                setattr(self, f"{name}0", Parameter(zeros(num_layers * self._directions, hidden_size, dtype=dtype)))

    def forward(self, input: Any, hx: Any = None, *, lengths: Any = None) -> tuple[Tensor, Any]:
        """Returns the top layer's output at every step, and the last state of every layer.

        `input` is (T, batch, input_size); with `batch_first`, (batch, T, input_size); or (T, input_size).
        Each state is (layers · directions, batch, hidden_size). With `lengths`, row b stops after
        lengths[b] steps, and its later outputs are 0.
        """
        given = as_tensor(input)
        x = self._time_first(given)
        initial = self._initial_states(hx, given, batch=x.shape[1])
        padded = None if lengths is None else padding_mask(lengths, *x.shape[:2])
        # Laying out a kernel's weights costs more than it saves on a single step, as in sampling.
        run_layers = self._cell_by_cell if is_traced() or len(x) == 1 else self._fused
        out, finals = run_layers(x, initial, padded)
        state = [stack(parts) for parts in zip(*finals)]
        if given.ndim == 2:
            out, state = out.squeeze(1), [part.squeeze(1) for part in state]
        elif self.batch_first:
            out = out.transpose(0, 1)
        state = [as_last_state(part, name) for name, part in zip(self._state_names, state)]
        return out, state[0] if len(state) == 1 else tuple(state)

    def flatten_parameters(self) -> None:
        """Does nothing. In PyTorch it lays the weights out for a GPU."""

    def _cell_by_cell(self, x: Tensor, initial: States, padded: Array | None) -> tuple[Tensor, States]:
        lengths = None if padded is None else (~padded).sum(0)
        xs = list(x.unbind())
        step = step_to_run(self._step, self._fused_step, cells=len(xs) * len(initial))
        finals: States = []
        for layer in range(self.num_layers):
            if (mask := self._dropout_mask(layer, x)) is not None:
                xs = [x_t * mask_t for x_t, mask_t in zip(xs, mask)]
            outputs = []
            for reverse, weights in self._weights(layer):
                cell, state = partial(step, w=weights, **self._options), initial[len(finals)]
                hs, last = run_steps(cell, xs, state[0] if len(state) == 1 else tuple(state), lengths, reverse, layer)
                outputs.append(hs)
                finals.append(tensors_in(last))
            xs = [cat(pair, -1) for pair in zip(*outputs)] if self.bidirectional else outputs[0]
        return stack(xs), finals

    def _fused(self, x: Tensor, initial: States, padded: Array | None) -> tuple[Tensor, States]:
        steps, batch = x.shape[:2]
        last: Any = (-1,)
        backwards: Any = (slice(None, None, -1),)
        if padded is not None:
            x = where(padded[..., None], 0, x)
            t, row, end = np.arange(steps)[:, None], np.arange(batch), (~padded).sum(0) - 1
            last, backwards = (end, row), (np.where(padded, t, end - t), row)  # each row turns at its own end
        finals: States = []
        for layer in range(self.num_layers):
            if (mask := self._dropout_mask(layer, x)) is not None:
                x = x * mask
            outputs = []
            for reverse, weights in self._weights(layer):
                inputs = [_taken(x, backwards) if reverse else x, *initial[len(finals)], *weights.with_zeros_for_none()]
                save = grad_enabled.get() and any(tensor.requires_grad for tensor in inputs)
                hs, *rest = apply_many(self._kernel, inputs, {"padded": padded, "save": save, **self._options})
                outputs.append(_taken(hs, backwards) if reverse else hs)
                finals.append([_taken(hs, last), *rest])
            x = cat(outputs, -1) if self.bidirectional else outputs[0]
            if padded is not None:
                x = where(padded[..., None], 0, x)
        return x, finals

    @property
    def _options(self) -> dict[str, Any]:
        """What both the step and the kernel take besides tensors."""
        return {}

    def _time_first(self, x: Tensor) -> Tensor:
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            axes = "batch, T" if self.batch_first else "T, batch"
            raise ValueError(
                f"This {type(self).__name__} takes ({axes}, {self.input_size}) or (T, {self.input_size}), not "
                f"{x.shape}. Token ids go through nn.Embedding or F.one_hot first."
            )
        if x.ndim == 2:
            x = x.unsqueeze(1)
        elif self.batch_first:
            x = x.transpose(0, 1)
        if len(x) == 0:
            raise ValueError("There is nothing to run: the sequence has 0 steps.")
        return x

    def _initial_states(self, hx: Any, given: Tensor, batch: int) -> States:
        count = self.num_layers * self._directions
        if hx is None and not self.learn_initial_state:
            zero = np.zeros((batch, self.hidden_size), given.dtype)
            return [[wrap(zero) for _ in self._state_names] for _ in range(count)]
        if hx is None:
            parts = [getattr(self, f"{name}0").unsqueeze(1).expand(-1, batch, -1) for name in self._state_names]
        elif given.ndim == 2:
            parts = checked_state(hx, self._state_names, (count, self.hidden_size), given, layered=True)
            parts = [part.unsqueeze(1) for part in parts]
        else:
            parts = checked_state(hx, self._state_names, (count, batch, self.hidden_size), given, layered=True)
        return [list(state) for state in zip(*parts)]

    def _dropout_mask(self, layer: int, x: Tensor) -> Tensor | None:
        """One draw for the whole sequence, so that both ways of running use the same random numbers."""
        if not (layer and self.training and self.dropout):
            return None
        return dropout_mask((*x.shape[:2], self._directions * self.hidden_size), self.dropout, x.dtype)

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: self._directions]

    def _weights(self, layer: int) -> Iterator[tuple[bool, Weights]]:
        for reverse, suffix in enumerate(self._suffixes(layer)):
            yield bool(reverse), Weights(*[getattr(self, name + suffix) for name in Weights._fields])


def as_last_state(part: Tensor, name: str) -> Tensor:
    part.value.is_last_state = True
    return part.named(f"{name}_n")


def _taken(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """`x[key]`, sharing no memory with x: a write to a layer's output must not change its last state."""
    return x[key] if isinstance(key[0], np.ndarray) else apply(ops.index, x, key=key)


class RNN(_Recurrent):
    """Layers of `RNNCell`. The state is one tensor, h."""

    _gates, _state_names = 1, "h"
    _step, _fused_step = staticmethod(cells.rnn_step), staticmethod(fused_cells.rnn_step)
    _kernel = staticmethod(kernels.rnn)

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, nonlinearity: str = "tanh",
        *args: Any, **kwargs: Any,
    ) -> None:  # fmt: skip
        check_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity

    @property
    def _options(self) -> dict[str, Any]:
        return {"nonlinearity": self.nonlinearity}


class LSTM(_Recurrent):
    """Layers of `LSTMCell`. The state is the pair (h, c)."""

    _gates, _state_names = 4, "hc"
    _step, _fused_step = staticmethod(cells.lstm_step), staticmethod(fused_cells.lstm_step)
    _kernel = staticmethod(kernels.lstm)


class GRU(_Recurrent):
    """Layers of `GRUCell`. The state is one tensor, h."""

    _gates, _state_names = 3, "h"
    _step, _fused_step = staticmethod(cells.gru_step), staticmethod(fused_cells.gru_step)
    _kernel = staticmethod(kernels.gru)

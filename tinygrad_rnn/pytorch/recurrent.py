"""PyTorch's recurrent layers and cells, each one call there, run through our cells step by step."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ..bptt import run_steps
from ..functions import cat, stack, where
from ..nests import tensors_in
from ..nn import cells
from ..nn.cell_parts import Weights
from ..nn.functional import as_dropout_mask, linear
from ..nn.recurrent import as_last_state
from ..tensors import Array, Tensor, apply, wrap
from ..tensors.arrays import numbered
from ..tensors.ops import take
from ..tensors.scope import current_step
from ..tracing.tape import Tape
from .calls import CannotFollow, TorchCall, map_tensors
from .checks import match_values
from .memory import numbers_in
from .translations.moves import moved
from .translations.table import OF_ANY_DTYPE, OF_FLOATS, translates

STEPS: dict[str, Callable[..., Any]] = {
    "lstm": cells.lstm_step,
    "gru": cells.gru_step,
    "rnn_tanh": partial(cells.rnn_step, nonlinearity="tanh"),
    "rnn_relu": partial(cells.rnn_step, nonlinearity="relu"),
}


@translates(OF_FLOATS, "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
def _cell(
    call: TorchCall, input: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Any = None, b_hh: Any = None
) -> Any:
    state = hx if isinstance(hx, Tensor) else tuple(hx)
    if isinstance(state, tuple) and state[0] is state[1] and not state[0].requires_grad:
        state = state[0], wrap(state[1].array)  # LSTMCell starts h and c from one tensor, but each has its gradient
    return STEPS[call.name.removesuffix("_cell")](input, state, Weights(w_ih, w_hh, b_ih, b_hh))


class Packing:
    """A packed sequence holds step 0 of every row, then step 1 of those that have one, and so on, longest row first.

    `order[i]` is the row of the batch that comes i-th.
    """

    def __init__(self, batch_sizes: Array, order: Array | None = None) -> None:
        self.order = np.arange(batch_sizes[0]) if order is None else order
        self.ranks = np.argsort(self.order)
        self.present = self.ranks < batch_sizes[:, None]  # (T, batch)
        # For each step and row, its place in the packed data. A row that has ended repeats the step's first.
        self.places = (np.cumsum(batch_sizes) - batch_sizes)[:, None] + np.where(self.present, self.ranks, 0)

    def unpacked(self, data: Tensor) -> Tensor:
        """(T, batch, …)."""
        return apply(take, data, positions=numbered(data.shape)[self.places])

    def packed(self, padded: Tensor) -> Tensor:
        """The packed data, from (T, batch, …)."""
        in_order = numbered(padded.shape)[:, self.order]
        return apply(take, padded, positions=in_order[self.present[:, self.order]])


@translates(OF_ANY_DTYPE, "pack_padded_sequence")
def _pack(call: TorchCall, input: Tensor, lengths: Any, batch_first: bool) -> Any:
    return moved(call, input), wrap(numbers_in(call.results[1]).copy())


@translates(OF_ANY_DTYPE, "pad_packed_sequence")
def _pad(call: TorchCall, data: Tensor, batch_sizes: Tensor, batch_first: bool, value: float, total_length: int) -> Any:
    packing = Packing(batch_sizes.array)
    present = packing.present.reshape(packing.present.shape + (1,) * (data.ndim - 1))
    padded = where(present, packing.unpacked(data), np.array(value).astype(data.dtype))
    if total_length > len(padded):
        padded = cat([padded, wrap(np.full((total_length - len(padded), *padded.shape[1:]), value, data.dtype))])
    return padded.transpose(0, 1) if batch_first else padded, wrap(numbers_in(call.results[1]).copy())


class Layers:
    """One call of `torch.lstm` or its like: every layer, in every direction. `args` are the call's, in our terms.

    `order` is that of a packed batch's rows. The steps are run in the batch's own order, as the user knows it.
    """

    def __init__(self, tape: Tape, call: TorchCall, args: Sequence[Any], order: Array | None) -> None:
        self.tape, self.call = tape, call
        self.packing: Packing | None = None
        if is_packed(call):
            self.x, batch_sizes, *rest = args
            self.packing, self.batch_first = Packing(batch_sizes.array, order), False
        else:
            self.x, *rest, self.batch_first = args
        self.hx, self.weights, self.has_biases, self.count, dropout, self.training, self.bidirectional = rest
        self.dropout = dropout if self.training else 0
        self.directions = 2 if self.bidirectional else 1

    def run(self) -> list[Tensor]:
        """The output, h_n and, for an LSTM, c_n."""
        packing, x = self.packing, self.x.transpose(0, 1) if self.batch_first else self.x
        xs: Sequence[Tensor] = (packing.unpacked(x) if packing else x).unbind()
        lengths = packing.present.sum(0) if packing else None
        starts = list(zip(*[self._in_order(part, back=True) for part in tensors_in(self.hx)]))
        finals = []
        for layer, (mask, expected) in enumerate(list(self._as_pytorch_ran_them())):
            if mask is not None:
                xs = [x_t * mask_t for x_t, mask_t in zip(xs, as_dropout_mask(mask))]
            outputs = []
            for reverse, expected_half in enumerate(np.split(expected, self.directions, -1)):
                place = layer * self.directions + reverse
                cell, start = self._cell(place, expected_half), starts[place]
                hs, last = run_steps(cell, xs, start if len(start) > 1 else start[0], lengths, bool(reverse), layer)
                outputs.append(hs)
                finals.append(tensors_in(last))
            xs = [cat(pair, -1) for pair in zip(*outputs)] if self.bidirectional else outputs[0]
        out = packing.packed(stack(xs)) if packing else stack(xs)
        state = [as_last_state(self._in_order(stack(parts)), name) for name, parts in zip("hc", zip(*finals))]
        return [out.transpose(0, 1) if self.batch_first else out, *state]

    def _in_order(self, state: Tensor, back: bool = False) -> Tensor:
        """A state's rows in the packed order or, with `back`, in the batch's again."""
        if self.packing is None:
            return state
        rows = self.packing.ranks if back else self.packing.order
        return apply(take, state, positions=numbered(state.shape)[:, rows])

    def _cell(self, place: int, expected: Array) -> Callable[[Tensor, Any], Any]:
        """One layer's cell in one direction. `expected` is PyTorch's h at each step: (T, batch, hidden)."""
        each = len(self.weights) // (self.count * self.directions)
        w_ih, w_hh, *others = self.weights[place * each : (place + 1) * each]
        weights = Weights(w_ih, w_hh, *(others[:2] if self.has_biases else (None, None)))

        def cell(x: Tensor, state: Any) -> Any:
            new = STEPS[self.call.name](x, state, weights)
            if each % 2:  # with proj_size, the last weight makes h smaller
                new = linear(new[0].named("h before projection"), others[-1]).named("h"), new[1]
            h, step = tensors_in(new)[0], current_step.get()
            assert step is not None
            theirs = expected[step.t]
            if self.packing:
                theirs = np.where(self.packing.present[step.t, :, None], theirs, h.array)
            self._match(h, theirs, [x, *tensors_in((state, weights))])
            return new

        return cell

    def _match(self, h: Tensor, theirs: Array, inputs: list[Tensor]) -> None:
        try:
            match_values(self.tape, h, theirs, inputs)
        except CannotFollow:
            if not self.dropout or self.call.inputs[0].is_cpu:
                raise
            raise CannotFollow(
                "this device draws the dropout between layers from a stream that cannot be repeated. Trace on the CPU, "
                "or inside `with torch.backends.cudnn.flags(enabled=False):`."
            ) from None

    def _as_pytorch_ran_them(self) -> Iterator[tuple[Array | None, Array]]:
        """For each layer, the dropout mask on its input and its output, both (T, batch, size).

        PyTorch returns only the top layer's output, so it runs the lower ones again, one at a time.
        """
        call = self.call
        x, *rest = map_tensors(torch.Tensor.cpu, call.args)
        batch_sizes = [rest.pop(0)] if self.packing else []
        hx, weights = rest[:2]
        x, top = (both.transpose(0, 1) if self.batch_first else both for both in (x, call.results[0]))
        options = [self.has_biases, 1, 0.0, self.training, self.bidirectional]  # one layer, and no dropout
        if not self.packing:
            options.append(False)  # batch_first
        each = len(weights) // self.count
        with call.repeating():
            for layer in range(self.count):
                mask = None
                if layer and self.dropout:
                    mask = torch.nn.functional.dropout(torch.ones_like(x, device=top.device), self.dropout).cpu()
                    x = x * mask
                if layer == self.count - 1:
                    x = top
                else:
                    rows = slice(layer * self.directions, (layer + 1) * self.directions)
                    start = hx[rows] if isinstance(hx, torch.Tensor) else [part[rows] for part in hx]
                    x = call.function(x, *batch_sizes, start, weights[layer * each : (layer + 1) * each], *options)[0]
                yield None if mask is None else self._by_step(mask), self._by_step(x)

    def _by_step(self, sequence: torch.Tensor) -> Array:
        numbers = numbers_in(sequence)
        return numbers[self.packing.places] if self.packing else numbers.copy()


def is_packed(call: TorchCall) -> bool:
    """The second argument is then `batch_sizes`, and not the state."""
    return isinstance(call.args[1], torch.Tensor) and not call.args[1].is_floating_point()

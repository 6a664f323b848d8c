"""Backpropagation through time is a loop, and truncating it is a `detach`. Both are here."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from .functions import stack, where
from .marks import Mark, is_traced, marking, step
from .nests import map_tensors, tensors_in, with_tensors
from .tensors import Array, Tensor, as_tensor
from .tensors.callers import warn
from .tensors.foreign import TRACE_IT_THERE, is_from_torch, refuse_torch
from .tensors.scope import no_grad

State = TypeVar("State")
Cell = Callable[[Tensor, Any], Any]


def unroll(
    cell: Cell, xs: Any, state: Any = None, *, lengths: Any = None, reverse: bool = False, layer: int = 0
) -> tuple[Tensor, Any]:
    """Run `state = cell(x, state)` over axis 0 of `xs`. Returns the stacked outputs and the last state.

    A step's output is the first tensor of its state: h, of an LSTM's (h, c). With `lengths`, row b
    of the batch (axis 1) stops after lengths[b] steps: its state is held and its outputs are 0.
    `reverse` runs from the last step to the first. `layer` only labels the steps.
    """
    refuse_torch(cell)
    if not isinstance(xs, (list, tuple)):
        xs = as_tensor(xs).unbind()
    outputs, state = run_steps(cell, [as_tensor(x) for x in xs], state, lengths, reverse, layer)
    return stack(outputs), state


def run_steps(
    cell: Cell, xs: Sequence[Tensor], state: Any, lengths: Any, reverse: bool, layer: int
) -> tuple[list[Tensor], Any]:
    """`unroll`, from a list of steps to a list of steps."""
    if not xs:
        raise ValueError("There is nothing to unroll: the sequence has 0 steps.")
    padded = None if lengths is None else padding_mask(lengths, len(xs), len(xs[0]))
    outputs: dict[int, Tensor] = {}
    this_loop = object()
    for t in reversed(range(len(xs))) if reverse else range(len(xs)):
        with step(t, layer), marking(Mark(this_loop, reverse, x=xs[t], before=state)) as mark:
            before = state
            state = mark.computed = cell(xs[t] if padded is None else _unless(padded[t], xs[t], 0), state)
            outputs[t] = _output_of(state, before)
            if padded is not None:
                new = tensors_in(state)
                old = [0] * len(new) if before is None else tensors_in(before)
                state = mark.carried = with_tensors(state, [_unless(padded[t], *pair) for pair in zip(new, old)])
                outputs[t] = _unless(padded[t], outputs[t], 0)
    return [outputs[t] for t in range(len(xs))], state


def detach(state: State) -> State:
    """Keep the value of every tensor in `state`, and cut it from the graph that made it."""
    if any(map(is_from_torch, state if isinstance(state, (tuple, list)) else [state])):
        warn(f"tr.detach() leaves PyTorch's tensors in their graph. Call each one's own .detach(). {TRACE_IT_THERE}")
    detached: State = map_tensors(Tensor.detach, state)
    return detached


def truncated_bptt(
    chunk_loss: Callable[..., tuple[Tensor, Any]],
    *sequences: Any,
    window: int,
    every: int | None = None,
    state: Any = None,
    dim: int = 0,
) -> Iterator[tuple[Tensor, Any]]:
    """Go through long sequences `window` steps at a time, with one backward() for each chunk.

    `chunk_loss(*chunks, state)` returns `(loss, state)`. Both are yielded, detached, after the
    chunk's backward(): step your optimizer there. Time is axis `dim` of every sequence.

    With `every`, a chunk has that many steps, and its gradient goes on into the steps before it, to `window` in all.
    `chunk_loss` runs again on those earlier steps, for their state alone: each loss counts once.
    """
    tensors = [as_tensor(sequence) for sequence in sequences]
    steps = {x.shape[dim] for x in tensors}
    if len(steps) != 1 or 0 in steps:
        raise ValueError(f"Give sequences of one length, above 0, along axis {dim}; got {[x.shape for x in tensors]}.")
    if window < 1:
        raise ValueError(f"The window must be at least 1 step, got {window}.")
    every = window if every is None else every
    if not 1 <= every <= window:
        raise ValueError(f"`every` must be from 1 to the window, {window}; got {every}.")
    if every < window and is_traced():
        raise ValueError("A trace has one place for each step, and these windows overlap. Trace without `every`.")
    if not all(x.is_leaf for x in tensors):
        raise ValueError(
            "A sequence has a graph behind it, which the first chunk's backward() would free. "
            "Compute it (an embedding, say) inside chunk_loss, or detach it."
        )

    def run(start: int, stop: int, state: Any) -> tuple[Tensor, Any]:
        return chunk_loss(*[_steps(x, dim, start, stop) for x in tensors], state)

    def chunks(state: Any) -> Iterator[tuple[Tensor, Any]]:
        first = 0  # the window's first step; `state` is the one before it
        for start in range(0, max(steps), every):
            loss, last = run(start, start + every, run(first, start, state)[1] if first < start else state)
            next_first = max(start + 2 * every - window, 0)
            loss.backward(retain_graph=next_first == 0)  # the next window reaches the initial state too
            loss, last = detach((loss, last))  # the value crosses the cut; the gradient will not
            if every == window:
                state = last
            elif first < next_first and start + every < max(steps):
                with no_grad():
                    state = detach(run(first, next_first, state)[1])
            first = next_first
            yield loss, last

    return chunks(state)


def _steps(x: Tensor, dim: int, start: int, stop: int) -> Tensor:
    earlier_axes = [slice(None)] * (dim % x.ndim)
    return x[*earlier_axes, start:stop]


def padding_mask(lengths: Any, steps: int, batch: int) -> Array:
    """(steps, batch), true where a row has already ended."""
    ends = np.asarray(lengths)
    if ends.shape != (batch,) or ends.dtype.kind not in "iu" or ((ends < 1) | (ends > steps)).any():
        raise ValueError(
            f"lengths must be {batch} integers, one per row of the batch, each from 1 to {steps}; got {ends.tolist()}."
        )
    return np.asarray(np.arange(steps)[:, None] >= ends)


def _unless(padded: Array, x: Tensor, instead: Any) -> Tensor:
    """Choosing, unlike multiplying by 0, keeps a NaN in the padding from spreading."""
    return where(padded.reshape(-1, *[1] * (x.ndim - 1)), instead, x)


def _output_of(state: Any, before: Any) -> Tensor:
    new = tensors_in(state)
    if not new:
        raise TypeError(f"A cell must return its new state, a tensor or a nest of them; got {type(state).__name__}.")
    if before is not None:
        shapes, expected = [x.shape for x in new], [x.shape for x in tensors_in(before)]
        if expected and shapes != expected:
            raise ValueError(
                f"The cell took a state of shape {', '.join(map(str, expected))} and returned "
                f"{', '.join(map(str, shapes))}. Return the new state alone, and start from one of the same "
                "shape: use .expand() to share a state across the batch."
            )
    return new[0]

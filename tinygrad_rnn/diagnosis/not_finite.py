"""The first NaN or infinity that matters. One that is masked away, as −∞ before a softmax is, harms nothing.

So the search starts from the harm, a loss or a weight's gradient that is not finite, and goes back to its source.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from ..tracing.facts import facts_of
from ..tracing.replay import replay
from .batch import Batch
from .report import Finding, name_of, steps_of

ADVICE = {
    "data": "Drop or fill in the missing values before the model reads them. A mask that multiplies does not hide "
    "them, since 0 × NaN is NaN. If the data was standardised, look for a feature whose standard deviation is 0.",
    "weight": "An earlier update broke it. Start again, and trace the first batch whose loss or gradient is not "
    "finite. Unless the data has a NaN, a lower learning rate and nn.utils.clip_grad_norm_ usually prevent it.",
    "overflow": "Keep the numbers smaller: standardised inputs, smaller weights, a lower learning rate. In place of "
    "exp, use log_softmax, logsumexp or softplus, which do not overflow.",
    "undefined": "Keep the op away from where it, or its slope, is undefined: add a small number such as 1e-8 inside a "
    "log or a square root, and to a divisor. For the log of a softmax, use log_softmax or cross_entropy.",
}


def first_not_finite(batch: Batch) -> Iterator[Finding]:
    tape, losses, grads = batch.tape, batch.grid.losses, batch.grads
    ends = list(losses.seeds) or [value for part in losses.parts for value in part.elements]
    ends = ends or [value for cell in batch.structure.cells for value in cell.carried.values()]
    if broken := [value for value in ends if value in tape.data and _count([tape.data[value]])]:
        yield _going_forward(batch, [tape.producer[value] for value in broken])
    elif weights := [x for x in list(grads.of) if tape.is_weight(x) and x.requires_grad and _count([grads[x]])]:
        yield _going_backward(batch, weights[0])


def _going_forward(batch: Batch, harmed: Iterable[Call]) -> Finding:
    # Moving a NaN from place to place says less about where it is than the first op to compute with it.
    call = min(_behind(batch, harmed), key=lambda call: (facts_of(call).rearranges, call.order))
    if not _broken_inputs(call):
        what = f"makes the first {_what(call.result_arrays)}, from finite numbers of size {_sizes(call.arrays)}."
        numbers = {"count": _count(call.result_arrays), "largest input": _largest(call.arrays)}
        return _finding(batch, call, what, "overflow" if _overflows(call) else "undefined", numbers)
    value, array = _broken_inputs(min(_behind(batch, [call]), key=lambda call: call.order))[0]
    is_data = not batch.tape.is_weight(value) or any(
        value in batch.structure.data_inputs(c) for c in batch.structure.cells
    )
    index = np.argwhere(~np.isfinite(array))[0].tolist()
    where = f"with {name_of(value)}, in {_count([array]):,} of its {array.size:,} elements, first at {index}"
    what = f"is the first op to meet {_what([array])}. It came in {where if array.ndim else 'as a single number'}."
    return _finding(batch, call, what, "data" if is_data else "weight", {"count": _count([array])})


def _going_backward(batch: Batch, weight: Value) -> Finding:
    sent: dict[Call, Array] = {}  # gradients that are not finite, in the order of the backward pass

    def note(call: Call, i: int, grad: Array) -> bool:
        if call.inputs[i].requires_grad and _count([array := np.asarray(grad)]):
            sent.setdefault(call, array)
        return True

    replay(batch.tape, batch.grid.losses.seeds, along=note)
    # If none was sent, each step's share is finite, and only their sum is not.
    call, grad = next(iter(sent.items()), (batch.tape.readers[weight][0], batch.grads[weight]))
    if _broken_inputs(call):  # it was there all along, hidden from the loss by a mask or a tanh
        return _going_forward(batch, filter(_broken_inputs, [call, *sent]))
    arriving, largest = _largest([batch.grads[value] for value in call.results]), _largest(call.arrays)
    what = (
        f"sends back the first {_what([grad])}, which reaches the gradient of {name_of(weight)}. Its inputs are of "
        f"size {_sizes(call.arrays)}, and the gradient that came to it is up to {arriving:.3g}."
    )
    is_overflow = not sent or _is_huge(arriving, grad) or _is_huge(largest, grad)
    numbers = {"count": _count([grad]), "largest input": largest, "largest gradient": arriving}
    return _finding(batch, call, what, "overflow" if is_overflow else "undefined", numbers)


def _finding(batch: Batch, call: Call, what: str, cause: str, numbers: dict[str, float]) -> Finding:
    place, depth, steps = "Outside the cells", None, None
    if cell := batch.structure.cell_of.get(call) or batch.structure.step_of.get(call):
        layer = batch.structure.layer_of[cell]
        place, depth, steps = f"At step {cell.column} of {batch.name(layer)}", layer.depth, steps_of([cell])
    message = f"{place}, {call.op} {what}{batch.see_line(call)}"
    return Finding("not finite", message, ADVICE[cause], numbers, depth, steps, (call.op,), cause)


def _behind(batch: Batch, calls: Iterable[Call]) -> set[Call]:
    """These calls, and those that they got their NaNs and infinities from."""
    found, waiting = set(), list(calls)
    while waiting:
        if (call := waiting.pop()) not in found:
            found.add(call)
            producers = (batch.tape.producer.get(value) for value, _ in _broken_inputs(call))
            waiting += [producer for producer in producers if producer and producer.function]
    return found


def _broken_inputs(call: Call) -> list[tuple[Value, Array]]:
    """Those with a NaN, or else those with an infinity: beside a NaN, an infinity may be an innocent mask."""
    broken = [(value, array) for value, array in zip(call.inputs, call.arrays) if _count([array])]
    return [(value, array) for value, array in broken if np.isnan(array).any()] or broken


def _overflows(call: Call) -> bool:
    """A result is also infinite where 0 goes into a log or a division."""
    is_infinite = np.isinf(result := call.result_arrays[0])
    meets_zero = facts_of(call).elementwise and any((is_infinite & (array == 0)).any() for array in call.arrays)
    return _is_huge(_largest(call.arrays), result) or (bool(is_infinite.any()) and not meets_zero)


def _is_huge(size: float, like: Array) -> bool:
    return not size < float(np.finfo(like.dtype).max) ** 0.5


def _count(arrays: list[Array]) -> int:
    return sum(int((~np.isfinite(array)).sum()) for array in arrays)


def _what(arrays: list[Array]) -> str:
    return "NaN" if any(np.isnan(array).any() for array in arrays) else "infinity"


def _largest(arrays: list[Array]) -> float:
    return max((float(abs(array).max(initial=0)) for array in arrays), default=0.0)


def _sizes(arrays: list[Array]) -> str:
    sizes = np.concatenate([np.zeros(0), *(abs(array).ravel() for array in arrays)])
    return f"{sizes.min(initial=np.inf):.3g} to {sizes.max(initial=0):.3g}"

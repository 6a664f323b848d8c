"""The first NaN or infinity that matters. One that is masked away, as −∞ before a softmax is, harms nothing.

So the search starts from the harm, a loss or a weight's gradient that is not finite, and goes back to its source.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from ..tracing.facts import facts_of
from ..tracing.grid import Grid, Structure
from ..tracing.replay import Totals, replay
from .report import Finding, layer_in_words, name_of, see_line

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


def first_not_finite(grid: Grid, whole: Totals) -> Iterator[Finding]:
    structure, tape = grid.structure, grid.structure.tape
    ends = list(grid.losses.seeds) or [value for part in grid.losses.parts for value in part.elements]
    ends = ends or [value for cell in structure.cells for value in cell.carried.values()]
    if broken := [value for value in ends if value in tape.data and not _is_finite(tape.data[value])]:
        yield _going_forward(structure, [tape.producer[value] for value in broken])
    elif weights := [v for v in list(whole.of) if tape.is_weight(v) and v.requires_grad and not _is_finite(whole[v])]:
        yield _going_backward(grid, weights)


def _going_forward(structure: Structure, harmed: list[Call]) -> Finding:
    calls = _behind(structure, harmed)
    # Moving a NaN from place to place says less about where it is than the first op to compute with it.
    call = min(calls, key=lambda call: (facts_of(call).rearranges, call.order))
    if not _broken_inputs(call):
        largest = _largest(call.arrays)
        return _finding(
            structure,
            call,
            f"makes the first {_what(call.result_arrays)}, from finite numbers of size {_sizes(call.arrays)}.",
            "overflow" if _overflows(call, call.result_arrays, largest) else "undefined",
            {"count": _count(call.result_arrays), "largest input": largest},
        )
    source = min(_behind(structure, [call]), key=lambda call: call.order)
    value, array = _broken_inputs(source)[0]
    is_weight = structure.tape.is_weight(value) and not any(value in structure.data_inputs(c) for c in structure.cells)
    index = np.argwhere(~np.isfinite(array))[0].tolist()
    where = f"with {name_of(value)}, in {_count([array]):,} of its {array.size:,} elements, first at {index}"
    return _finding(
        structure,
        call,
        f"is the first op to meet {_what([array])}. It came in {where if array.ndim else 'as a single number'}.",
        "weight" if is_weight else "data",
        {"count": _count([array])},
    )


def _going_backward(grid: Grid, weights: list[Value]) -> Finding:
    structure = grid.structure
    senders: list[Call] = []  # of gradients that are not finite, in the order of the backward pass
    first_sent: list[Array] = []

    def note(call: Call, i: int, grad: Array) -> bool:
        if call.inputs[i].requires_grad and not _is_finite(array := np.asarray(grad)):
            senders.append(call)
            if not first_sent:
                first_sent.append(array)
        return True

    totals = replay(structure.tape, grid.losses.seeds, along=note)
    if senders:
        call, grad = senders[0], first_sent[0]
    else:  # each step's share is finite, and only their sum is not
        call, grad = structure.tape.readers[weights[0]][0], totals[weights[0]]
    if _broken_inputs(call):  # it was there all along, hidden from the loss by a mask or a tanh
        return _going_forward(structure, list(filter(_broken_inputs, senders or [call])))
    arriving = _largest([totals[value] for value in call.results])
    is_overflow = not senders or _is_huge(arriving, grad) or _is_huge(_largest(call.arrays), grad)
    return _finding(
        structure,
        call,
        f"sends back the first {_what([grad])}, which reaches the gradient of {name_of(weights[0])}. Its inputs "
        f"are of size {_sizes(call.arrays)}, and the gradient that came to it is up to {arriving:.3g}.",
        "overflow" if is_overflow else "undefined",
        {"count": _count([grad]), "largest input": _largest(call.arrays), "largest gradient": arriving},
    )


def _finding(structure: Structure, call: Call, what: str, cause: str, numbers: dict[str, float]) -> Finding:
    cell = structure.cell_of.get(call) or structure.step_of.get(call)
    layer = structure.layer_of[cell] if cell else None
    place = f"At step {cell.column} of {layer_in_words(structure, layer)}" if cell and layer else "Outside the cells"
    return Finding(
        "not finite",
        f"{place}, {call.op} {what}{see_line(structure, call)}",
        ADVICE[cause],
        numbers,
        layer.depth if layer else None,
        range(cell.column, cell.column + 1) if cell else None,
        (call.op,),
        cause,
    )


def _behind(structure: Structure, calls: Iterable[Call]) -> set[Call]:
    """These calls, and those that they got their NaNs and infinities from."""
    found = set(calls)
    waiting = list(found)
    while waiting:
        producers = {structure.tape.producer.get(value) for value, _ in _broken_inputs(waiting.pop())}
        new = [producer for producer in producers - found if producer is not None and producer.function is not None]
        found.update(new)
        waiting += new
    return found


def _broken_inputs(call: Call) -> list[tuple[Value, Array]]:
    """Those with a NaN, or else those with an infinity: beside a NaN, an infinity may be an innocent mask."""
    broken = [(value, array) for value, array in zip(call.inputs, call.arrays) if not _is_finite(array)]
    return [(value, array) for value, array in broken if np.isnan(array).any()] or broken


def _overflows(call: Call, results: list[Array], largest_input: float) -> bool:
    """A result is also infinite where 0 goes into a log or a division."""
    if _is_huge(largest_input, results[0]):
        return True
    is_infinite = np.isinf(results[0])
    same_shape = [np.broadcast_to(array, is_infinite.shape) for array in call.arrays if facts_of(call).elementwise]
    return bool(is_infinite.any()) and not any((array[is_infinite] == 0).any() for array in same_shape)


def _is_huge(size: float, like: Array) -> bool:
    return not size < float(np.finfo(like.dtype).max) ** 0.5


def _is_finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())


def _count(arrays: list[Array]) -> int:
    return sum(int((~np.isfinite(array)).sum()) for array in arrays)


def _what(arrays: list[Array]) -> str:
    return "NaN" if any(np.isnan(array).any() for array in arrays) else "infinity"


def _largest(arrays: list[Array]) -> float:
    return max((float(abs(array).max(initial=0)) for array in arrays), default=0.0)


def _sizes(arrays: list[Array]) -> str:
    sizes = np.concatenate([np.zeros(0), *(abs(array).ravel() for array in arrays)])
    return f"{sizes.min(initial=np.inf):.3g} to {sizes.max(initial=0):.3g}"

"""Every way in which the student's inputs could be the arrays of a textbook model, judging by shapes alone.

The inputs are laid end to end in one vector. A layout says, for each array of the model, at which positions of
that vector its elements are. Transposing, joining and reordering gates are then done once, to the positions, and
the same positions carry a gradient back to the student's shapes.
"""

from collections.abc import Iterator
from itertools import permutations, product
from typing import TypeAlias

import numpy as np

from .arrays import Array, Inputs, flat, floating, split_like
from .equations import CELL_TYPES, Arrays, CellType

ZERO, ONE = -2, -1  # the positions of two constants after the inputs: for a missing bias, say, or a one-hot x
GATED = "Wx", "Wh", "bx", "bh"  # the arrays that have a block for each gate

# What one input could be. First how it is stored, then its part of an array of the model: the whole, or some gates'
# blocks. A weight that holds both Wx and Wh has two parts.
Use: TypeAlias = tuple[str, Arrays]


def as_vector(inputs: Inputs) -> Array:
    """The floating inputs end to end, and then 0 and 1."""
    return flat([*(inputs[name] for name in floating(inputs)), 0, 1])


def positions_of(inputs: Inputs) -> Arrays:
    """Where each floating input's elements are in `as_vector(inputs)`."""
    names = floating(inputs)
    return dict(zip(names, split_like(np.arange(len(as_vector(inputs))), map(inputs.get, names))))


def layouts(
    inputs: Inputs, axis: int | None, targets: list[str], not_wx: set[str]
) -> Iterator[tuple[CellType, Arrays]]:
    """Each cell type and layout that uses every floating input but `targets`. Those in `not_wx` cannot be Wx."""
    others = {name: x for name, x in positions_of(inputs).items() if name not in (next(iter(inputs)), *targets)}
    lengths = sorted({1, *(length for x in others.values() for length in x.shape)}, reverse=True)
    for gates in 1, 4, 3:
        cells = [cell for cell in CELL_TYPES if len(cell.gates) == gates]
        hidden_sizes = sorted({*lengths, *(length // gates for length in lengths if length % gates == 0)}, reverse=True)
        for x, hidden in product(_sequences(inputs, axis, lengths), hidden_sizes):
            choices = [_uses(at.squeeze(), x, hidden, gates, name not in not_wx) for name, at in others.items()]
            orders = [np.concatenate(order) for order in permutations(np.arange(gates * hidden).reshape(gates, -1))]
            for given in _assignments(choices, {"x": x}, {}, hidden, gates) if all(choices) else []:
                if layout := _completed(given, hidden, gates):
                    for cell, columns in product(cells, orders):
                        yield cell, layout | {name: layout[name][:, columns] for name in GATED}


def _sequences(inputs: Inputs, time_axis: int | None, lengths: list[int]) -> Iterator[Array]:
    """The first input as (T, B, D). Integers are read as the ids of one-hot vectors."""
    name, given = next(iter(inputs.items()))
    x = positions_of(inputs).get(name, given)
    x = x[None] if time_axis is None else np.moveaxis(x, time_axis, 0)
    step_shape = [length for length in x.shape[1:] if length > 1]
    if given.dtype.kind in "iu" and len(step_shape) <= 1:
        for classes in lengths:
            if x.min() >= 0 and x.max() < classes:
                yield np.where(x.reshape(len(x), -1, 1) == np.arange(classes), ONE, ZERO)
    elif given.dtype.kind == "f" and len(step_shape) <= 2:
        x = x.reshape(len(x), -1, step_shape[-1] if step_shape else 1)
        yield from (x, x.mT)


def _uses(at: Array, x: Array, hidden: int, gates: int, may_be_wx: bool) -> list[Use]:
    """The likeliest go first: states come early among the inputs, and an output layer late."""
    if at.ndim > 3:
        return []
    _, batch, width = x.shape
    stack = at if at.ndim == 3 else np.atleast_2d(at)[None]  # one matrix for each gate, or one for all
    states: list[Use] = []
    weights: list[Use] = []
    outputs: list[Use] = []
    for style, matrix in ("as it is", np.hstack(list(stack))), ("transposed", np.hstack(list(stack.mT))):
        rows, columns = matrix.shape
        if matrix.shape == (batch, hidden):
            states += [(style, {name: matrix}) for name in (["h0", "c0"] if gates == 4 else ["h0"])]
        if columns % hidden == 0 and rows == width and may_be_wx:
            weights.append((style, {"Wx": matrix}))
        if columns % hidden == 0 and rows == hidden:
            weights.append((style, {"Wh": matrix}))
        if columns % hidden == 0 and rows == width + hidden:
            weights.append((f"[x, h] {style}", {"Wx": matrix[:width], "Wh": matrix[width:]}))
            weights.append((f"[h, x] {style}", {"Wh": matrix[:hidden], "Wx": matrix[hidden:]}))
        if rows == hidden:
            outputs.append((style, {"Wy": matrix}))
    biases = ["bx", "bh"] if at.shape == (gates, hidden) or (at.ndim <= 1 and at.size % hidden == 0) else []
    biases += ["by"] if at.ndim <= 1 else []
    return [*states, *weights, *outputs, *(("row", {name: at.reshape(1, -1)}) for name in biases)]


def _assignments(
    choices: list[list[Use]], given: Arrays, styles: dict[str, str], hidden: int, gates: int
) -> Iterator[Arrays]:
    """Choose a use for each input in turn. An array's blocks are joined in that order, and must be stored alike."""
    if not choices:
        yield given
        return
    for style, parts in choices[0]:
        if all(name in GATED and styles[name] == style for name in parts if name in given):
            joined = given | parts | {name: np.hstack([given[name], parts[name]]) for name in parts if name in given}
            widths = {name: joined[name].shape[1] if name in joined else 0 for name in GATED}
            # Only a GRU treats its two biases differently. Elsewhere one order of them is enough.
            in_order = not widths["bh"] or gates == 3 or widths["bx"] == gates * hidden
            if in_order and max(widths.values()) <= gates * hidden:
                yield from _assignments(choices[1:], joined, styles | dict.fromkeys(parts, style), hidden, gates)


def _completed(given: Arrays, hidden: int, gates: int) -> Arrays | None:
    """The layout, with zeros for the states and biases that are not inputs. None if an array is left unfinished."""
    state, bias = np.full((given["x"].shape[1], hidden), ZERO), np.full((1, gates * hidden), ZERO)
    layout = {"h0": state, "c0": state, "bx": bias, "bh": bias} | given
    if any(name not in layout or layout[name].shape[1] != gates * hidden for name in GATED):
        return None
    if "Wy" not in layout:
        return None if "by" in layout else layout
    classes = layout["Wy"].shape[1]
    return layout if layout.setdefault("by", np.full((1, classes), ZERO)).size == classes else None

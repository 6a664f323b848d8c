"""Every way in which the student's inputs could be the arrays of a textbook model, judging by shapes alone.

The inputs are laid end to end in one vector. A layout says, for each array of the model, at which positions of
that vector its elements are. Transposing, joining and reordering gates are then done once, to the positions, and
the same positions carry a gradient back to the student's shapes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from .arrays import Array, Inputs, floating
from .equations import CELL_TYPES, Arrays, CellType

ZERO, ONE = -2, -1  # the positions of two constants after the inputs: for a missing bias, say, or a one-hot x
GATED = "Wx", "Wh", "bx", "bh"  # the arrays that have a block for each gate


@dataclass
class Sizes:
    """One guess at the model's sizes."""

    batch: int
    inputs: int
    hidden: int
    gates: int


@dataclass
class Use:
    """What one input could be: the whole of an array of the model, or some gates' blocks of it."""

    parts: Arrays  # two parts for a weight that holds both Wx and Wh
    style: str  # how it is stored. The blocks of one array must all be stored alike


def as_vector(inputs: Inputs) -> Array:
    """The floating inputs end to end, and then 0 and 1."""
    return np.concatenate([*(inputs[name].ravel() for name in floating(inputs)), [0.0, 1.0]])


def positions_of(inputs: Inputs) -> Arrays:
    """Where each floating input's elements are in `as_vector(inputs)`."""
    positions, start = {}, 0
    for name in floating(inputs):
        x = inputs[name]
        positions[name] = np.arange(start, start + x.size).reshape(x.shape)
        start += x.size
    return positions


def layouts(
    inputs: Inputs, time_axis: int | None, targets: list[str], not_wx: set[str]
) -> Iterator[tuple[CellType, Arrays]]:
    """Each cell type and layout that uses every floating input but `targets`. Those in `not_wx` cannot be Wx."""
    first = next(iter(inputs))
    others = {name: x for name, x in positions_of(inputs).items() if name not in (first, *targets)}
    lengths = sorted({1, *(length for x in others.values() for length in x.shape)}, reverse=True)
    for gates in 1, 4, 3:
        cells = [cell for cell in CELL_TYPES if len(cell.gates) == gates]
        hidden_sizes = sorted({*lengths, *(length // gates for length in lengths if length % gates == 0)}, reverse=True)
        for x in _sequences(inputs, time_axis, lengths):
            for hidden in hidden_sizes:
                sizes = Sizes(x.shape[1], x.shape[2], hidden, gates)
                choices = [_uses(other, sizes, may_be_wx=name not in not_wx) for name, other in others.items()]
                for layout in _assignments(choices, [], sizes):
                    yield from product(cells, _in_each_gate_order({"x": x, **layout}, sizes))


def _in_each_gate_order(layout: Arrays, sizes: Sizes) -> Iterator[Arrays]:
    blocks = np.arange(sizes.gates * sizes.hidden).reshape(sizes.gates, sizes.hidden)
    for order in permutations(blocks):
        columns = np.concatenate(order)
        yield layout | {name: layout[name][:, columns] for name in GATED}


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


def _uses(x: Array, sizes: Sizes, may_be_wx: bool) -> list[Use]:
    x, uses = x.squeeze(), []
    if x.ndim > 3:
        return []
    if x.ndim == 3:  # one matrix for each gate
        matrices = {"as it is": np.hstack(list(x)), "transposed": np.hstack(list(x.mT))}
    else:
        matrices = {"as it is": np.atleast_2d(x), "transposed": np.atleast_2d(x).T}

    # The likeliest uses go first: states come early among the inputs, and an output layer late.
    for style, matrix in matrices.items():
        if matrix.shape == (sizes.batch, sizes.hidden):
            uses += [Use({name: matrix}, style) for name in (["h0", "c0"] if sizes.gates == 4 else ["h0"])]

    for style, matrix in matrices.items():
        rows, columns = matrix.shape
        if columns % sizes.hidden == 0:
            if rows == sizes.inputs and may_be_wx:
                uses.append(Use({"Wx": matrix}, style))
            if rows == sizes.hidden:
                uses.append(Use({"Wh": matrix}, style))
            if rows == sizes.inputs + sizes.hidden:
                uses.append(Use({"Wx": matrix[: sizes.inputs], "Wh": matrix[sizes.inputs :]}, f"[x, h] {style}"))
                uses.append(Use({"Wh": matrix[: sizes.hidden], "Wx": matrix[sizes.hidden :]}, f"[h, x] {style}"))

    for style, matrix in matrices.items():
        if len(matrix) == sizes.hidden:
            uses.append(Use({"Wy": matrix}, style))

    row = x.reshape(1, -1)
    if x.shape == (sizes.gates, sizes.hidden) or (x.ndim <= 1 and x.size % sizes.hidden == 0):
        uses += [Use({"bx": row}, "row"), Use({"bh": row}, "row")]
    if x.ndim <= 1:
        uses.append(Use({"by": row}, "row"))
    return uses


def _assignments(choices: list[list[Use]], chosen: list[Use], sizes: Sizes) -> Iterator[Arrays]:
    """Choose a use for each input in turn. An array's blocks are joined in the order of the inputs."""
    if not all(choices):
        return
    if len(chosen) == len(choices):
        if layout := _completed(chosen, sizes):
            yield layout
        return
    for use in choices[len(chosen)]:
        if _has_room(use, chosen, sizes):
            yield from _assignments(choices, [*chosen, use], sizes)


def _has_room(use: Use, chosen: list[Use], sizes: Sizes) -> bool:
    def width(name: str) -> int:
        return sum(earlier.parts[name].shape[1] for earlier in chosen if name in earlier.parts)

    full = sizes.gates * sizes.hidden
    for name, part in use.parts.items():
        if name not in GATED and width(name):
            return False
        if name in GATED and width(name) + part.shape[1] > full:
            return False
        if any(name in earlier.parts and earlier.style != use.style for earlier in chosen):
            return False
    # Only a GRU treats its two biases differently. Elsewhere one order of them is enough.
    return "bh" not in use.parts or sizes.gates == 3 or width("bx") == full


def _completed(chosen: list[Use], sizes: Sizes) -> Arrays | None:
    """The layout, with zeros for the states and biases that are not inputs. None if an array is left unfinished."""
    full = sizes.gates * sizes.hidden
    layout = {name: np.full((sizes.batch, sizes.hidden), ZERO) for name in ("h0", "c0")}
    layout |= {name: np.full((1, full), ZERO) for name in ("bx", "bh")}
    for name in {name for use in chosen for name in use.parts}:
        layout[name] = np.hstack([use.parts[name] for use in chosen if name in use.parts])
    if any(name not in layout or layout[name].shape[1] != full for name in GATED):
        return None
    if "Wy" not in layout:
        return None if "by" in layout else layout
    classes = layout["Wy"].shape[1]
    layout.setdefault("by", np.full((1, classes), ZERO))
    return layout if layout["by"].size == classes else None

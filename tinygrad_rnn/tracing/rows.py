"""The rows of the batch: which axis they lie along, and which of them a step leaves as they were."""

import numpy as np

from ..tensors import Array
from .cells import Cell, Layer
from .facts import facts_of
from .grid import Structure
from .replay import replay


def batch_axis(structure: Structure, layer: Layer) -> int | None:
    """The axis whose rows do not mix: the state's first, or its last where states are columns. None for a vector."""
    if layer not in structure.batch_axes:
        cell = layer.cells[len(layer.cells) // 2]
        axes = len(cell.h.shape)
        in_columns = axes > 1 and not cell.core and _mixes(structure, cell, 0) and not _mixes(structure, cell, -1)
        structure.batch_axes[layer] = None if axes < 2 else -1 if in_columns else 0
    return structure.batch_axes[layer]


def _mixes(structure: Structure, cell: Cell, axis: int) -> bool:
    """Whether a gradient on some rows of the state goes back to another row of the old state, or of an input."""
    state, rows = cell.h, cell.h.shape[axis]
    axes = dict.fromkeys(structure.data_inputs(cell), (0, -1)) | dict.fromkeys(cell.before.values(), (axis,))
    for parity in 0, 1:
        seed = 1 + np.asarray(np.random.default_rng(0).random(state.shape))  # unequal, so that none cancel
        np.moveaxis(seed, axis, 0)[parity::2] = 0
        totals = replay(structure.tape, {state: seed}, set(cell.calls).__contains__, dtype=np.float64)
        for value in (value for value in axes if len(value.shape) > 1 and value.shape[axis] > 1):  # not a broadcast
            along = [np.moveaxis(totals[value], own, 0) for own in axes[value] if value.shape[own] == rows]
            if totals[value].any() and all(len(grad) > 1 and (abs(grad[parity::2]) > 0).any() for grad in along):
                return True
    return False


def as_table(structure: Structure, cell: Cell, array: Array) -> Array:
    """A value of this cell as (rows, units). All the axes but the batch count as units."""
    axis = batch_axis(structure, structure.layer_of[cell])
    if axis is None or array.ndim < 2:
        return array.reshape(1, -1)
    rows = cell.h.shape[axis]
    if array.shape[axis] != rows == array.shape[~axis]:  # as W @ h.T is, on the way to a state in rows
        axis = ~axis
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


def held_rows(structure: Structure, cell: Cell) -> Array:
    """(rows,), true where a mask, or `lengths=`, has carried the old state on, since the row is padding there."""
    data = structure.tape.data
    name, state = next(iter(cell.carried.items()))
    new, call = as_table(structure, cell, data[state]), structure.tape.producer.get(state)
    if call is None or not facts_of(call).collects:
        return np.zeros(len(new), bool)
    if state is not cell.computed[name]:
        live = facts_of(call).live
        return ~live(call, call.inputs.index(cell.computed[name])).ravel() if live else np.zeros(len(new), bool)
    old = cell.before.get(name)
    if old is None or old.shape != state.shape:
        return np.zeros(len(new), bool)
    return np.asarray((new == as_table(structure, cell, data[old])).all(1))

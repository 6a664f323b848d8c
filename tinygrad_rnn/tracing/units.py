"""A step's value as a table of rows × units, whichever way its author laid it out."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..tensors import Array
from .cells import Cell
from .facts import facts_of
from .grid import Structure
from .named import named_values


def over_time(structure: Structure, cells: list[Cell], name: str, row: int) -> "np.ma.MaskedArray[Any, Any]":
    """One row of the batch: (units, steps), masked where it is padding. Two directions' units follow each other."""
    found = named_values(structure, cells, name)
    columns: dict[int, list[Array]] = defaultdict(list)
    for cell in cells:
        table = as_table(structure.tape.data[found[cell]], has_columns(structure, cell))
        if not hasattr(row, "__index__") or not -len(table) <= row < len(table):
            raise ValueError(f"{name!r} has {len(table)} row(s) at step {cell.column}, so there is no row {row!r}.")
        is_padding = not unpadded_rows(structure, cell, len(table))[row]
        columns[cell.column].append(np.ma.array(table[row], dtype=float, mask=is_padding))
    steps = {column: np.ma.hstack(parts) for column, parts in columns.items()}
    if len(sizes := {len(units) for units in steps.values()}) > 1:
        raise ValueError(f"{name!r} has several sizes in this layer, {sorted(sizes)}. Choose one module with of=.")
    absent = np.ma.array(np.zeros(sizes.pop()), mask=True)
    return np.ma.stack([steps.get(column, absent) for column in range(min(steps), max(steps) + 1)], 1)


def as_table(array: Array, in_columns: bool) -> Array:
    """(rows, units). All the axes after the batch count as units."""
    if array.ndim < 2:
        return array.reshape(1, -1)
    return array.T if in_columns and array.ndim == 2 else array.reshape(len(array), -1)


def has_columns(structure: Structure, cell: Cell) -> bool:
    """Whether the cell is written W @ h, as in textbooks, so that the units go down axis 0."""
    weights = {*structure.layer_of[cell].weights, *structure.forms_of_weights}
    products = [call for call in cell.calls if facts_of(call).is_product]
    on_the_left = [call for call in products if call.inputs[0] in weights and call.inputs[1] not in weights]
    return bool(on_the_left) and len(on_the_left) == len(products)


def unpadded_rows(structure: Structure, cell: Cell, rows: int) -> Array:
    """(rows,), false where `lengths=` had ended the row, so that what the cell computed was thrown away."""
    name, computed = next(iter(cell.computed.items()))
    call = structure.tape.producer.get(cell.carried[name])
    if call is not None and computed in call.inputs and (live := facts_of(call).live):
        kept = live(call, call.inputs.index(computed))
        if kept.size == rows:
            return kept.ravel()
    return np.ones(rows, bool)

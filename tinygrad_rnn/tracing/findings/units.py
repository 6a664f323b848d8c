"""A step's value as a table of rows × units, whichever way its author laid it out."""

import numpy as np

from ...autograd.arrays import Array
from ..blocks import Block
from ..facts import facts_of
from ..structure import Structure


def as_table(array: Array, in_columns: bool) -> Array:
    """(rows, units). All the axes after the batch count as units."""
    if array.ndim < 2:
        return array.reshape(1, -1)
    return array.T if in_columns and array.ndim == 2 else array.reshape(len(array), -1)


def has_columns(structure: Structure, cell: Block) -> bool:
    """Whether the cell is written W @ h, as in textbooks, so that the units go down axis 0."""
    weights = {*structure.strip_of[cell].weights, *structure.forms_of_weights}
    products = [call for call in cell.calls if facts_of(call).is_product]
    on_the_left = [call for call in products if call.inputs[0] in weights and call.inputs[1] not in weights]
    return bool(on_the_left) and len(on_the_left) == len(products)


def unpadded_rows(structure: Structure, cell: Block, rows: int) -> Array:
    """(rows,), false where `lengths=` had ended the row, so that what the cell computed was thrown away."""
    name, computed = next(iter(cell.computed.items()))
    call = structure.tape.maker.get(cell.carried[name])
    if call is not None and computed in call.inputs and (live := facts_of(call).live):
        kept = live(call, call.inputs.index(computed))
        if kept.size == rows:
            return kept.ravel()
    return np.ones(rows, bool)

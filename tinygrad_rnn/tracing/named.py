"""Finding each step's value of a given name, and laying it out as units × time."""

from collections import defaultdict
from typing import Any

import numpy as np

from ..tensors import Array, Value
from .cells import Cell
from .grid import Structure
from .rows import as_table, held_rows


def named_values(structure: Structure, cells: list[Cell], name: str) -> dict[Cell, Value]:
    """A part of the state; or else the last value of that name in each cell's step; or else one for each step
    among the ops that lie between the cells."""
    in_steps = [_values_by_name(cell) for cell in cells]
    if all(name in values for values in in_steps):
        return {cell: values[name] for cell, values in zip(cells, in_steps)}
    between = [value for call in structure.lineage.outside for value in call.results if value.name == name]
    if len(between) == len(cells):
        return dict(zip(sorted(cells, key=lambda cell: cell.order), between))
    raise ValueError(
        f"Not every step of this layer has a value named {name!r}. Choose from {names_in_every_step(cells)}, pick one "
        "module with of=, or name the value in each step with .named()."
    )


def names_in_every_step(cells: list[Cell]) -> list[str]:
    in_steps = [_values_by_name(cell) for cell in cells]
    return [name for name in in_steps[0] if all(name in values for values in in_steps)]


def _values_by_name(cell: Cell) -> dict[str, Value]:
    calls = sorted([*cell.calls, *cell.beside], key=lambda call: call.order)
    return {value.name: value for call in calls for value in call.results if value.name} | cell.carried


def over_time(structure: Structure, cells: list[Cell], name: str, row: int) -> "np.ma.MaskedArray[Any, Any]":
    """One row of the batch: (units, steps), masked where it is padding. Two directions' units follow each other."""
    found = named_values(structure, cells, name)
    columns: dict[int, list[Array]] = defaultdict(list)
    for cell in cells:
        table, held = as_table(structure, cell, structure.tape.data[found[cell]]), held_rows(structure, cell)
        if not hasattr(row, "__index__") or not -len(table) <= row < len(table):
            raise ValueError(f"{name!r} has {len(table)} row(s) at step {cell.column}, so there is no row {row!r}.")
        columns[cell.column].append(np.ma.array(table[row], dtype=float, mask=len(held) == len(table) and held[row]))
    steps = {column: np.ma.hstack(parts) for column, parts in columns.items()}
    if len(sizes := {len(units) for units in steps.values()}) > 1:
        raise ValueError(f"{name!r} has several sizes in this layer, {sorted(sizes)}. Choose one module with of=.")
    absent = np.ma.array(np.zeros(sizes.pop()), mask=True)
    return np.ma.stack([steps.get(column, absent) for column in range(min(steps), max(steps) + 1)], 1)

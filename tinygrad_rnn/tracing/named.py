"""Finding each step's value of a given name."""

from ..tensors import Value
from .cells import Cell
from .grid import Structure


def named_values(structure: Structure, cells: list[Cell], name: str) -> dict[Cell, Value]:
    """A part of the state; or else the last value of that name in each cell's step; or else one for each step
    among the ops that lie between the cells."""
    in_steps = [_values_by_name(cell) for cell in cells]
    if all(name in values for values in in_steps):
        return {cell: values[name] for cell, values in zip(cells, in_steps)}
    between = [value for call in structure.lineage.outside for value in call.results if value.name == name]
    if len(between) == len(cells):
        return dict(zip(sorted(cells, key=lambda cell: cell.span.start), between))
    everywhere = names_in_every_step(cells)
    raise ValueError(
        f"Not every step of this layer has a value named {name!r}. Choose from {everywhere}, pick one module with "
        "of=, or name the value in each step with .named()."
    )


def names_in_every_step(cells: list[Cell]) -> list[str]:
    in_steps = [_values_by_name(cell) for cell in cells]
    return [name for name in in_steps[0] if all(name in values for values in in_steps)]


def _values_by_name(cell: Cell) -> dict[str, Value]:
    calls = sorted([*cell.calls, *cell.beside], key=lambda call: call.order)
    return {value.name: value for call in calls for value in call.results if value.name} | cell.carried

"""One cell of a worked example: its ops, which of its quantities play which part, and its Jacobian."""

from collections.abc import Callable

import numpy as np

from ...tensors import Array, Value
from ...tracing.cells import Cell
from ...tracing.facts import facts_of
from ...tracing.grid import Structure
from ...tracing.opening import can_be_opened, opened, values_in
from ...tracing.replay import replay
from .data import Opened
from .rows import Rows

MAX_JACOBIAN = 16  # rows


def open_cell(structure: Structure, rows: Rows, cell: Cell, number_of: Callable[[Value], int]) -> Opened | None:
    """None if it has too many ops to read."""
    values, tape = values_in(cell.calls), structure.tape
    if not can_be_opened(len(cell.calls), len(values)):
        return None
    position = {value: i for i, value in enumerate(values)}
    quantities, operations, *_ = opened(structure, cell, None)
    inputs = [value for value in cell.inputs if _is_an_input(structure, cell, value)]
    by_row = frozenset(position[value] for value in _by_row(rows, cell, inputs))
    arrays = [np.asarray(quantity.numbers) for quantity in quantities]
    slopes, opaque = {}, set()
    for call in cell.calls:
        for value in call.results:
            if facts_of(call).slope:
                slopes[position[value]] = rows.line(cell, call.pull_back({0: np.ones(value.shape, value.dtype)})[0])
            if not call.tracked or any(reader.vjp and reader not in cell.calls for reader in tape.readers[value]):
                opaque.add(position[value])
    new, carried = ([rows.own(cell, tape.data[x]) for x in state.values()] for state in (cell.computed, cell.carried))
    return Opened(
        quantities,
        operations,
        tables=tuple(rows.line(cell, x) if i in by_row else rows.table(x) for i, x in enumerate(arrays)),
        slopes=slopes,
        states={name: position[value] for name, value in cell.computed.items() if value in position},
        before={name: position[value] for name, value in cell.before.items() if value in position},
        inputs=tuple(position[value] for value in inputs),
        by_row=by_row,
        opaque=frozenset(opaque),
        weights={position[w]: number_of(w) for w in values if w in structure.layer_of[cell].weights},
        is_held=not all(np.allclose(a, b, atol=1e-6, equal_nan=True) for a, b in zip(new, carried)),
    )


def jacobian(structure: Structure, rows: Rows, cell: Cell, previous: Cell) -> Array | None:
    """∂ state / ∂ previous state, past any cut. Each backward pass through the cell gives one row."""
    units = [
        (value, position)
        for value in cell.carried.values()
        for position in rows.own(cell, np.arange(np.prod(value.shape), dtype=float).reshape(value.shape))
    ]
    if len(units) > MAX_JACOBIAN or any(value.dtype.kind != "f" for value, _ in units):
        return None
    table = []
    for value, position in units:
        seed = np.zeros(value.shape)
        seed.flat[int(position)] = 1
        totals = replay(structure.tape, {value: seed}, lambda call: structure.cell_of.get(call, cell) is cell)
        table.append(np.concatenate([rows.own(previous, totals[old]) for old in previous.carried.values()]))
    return np.array(table, np.float64)


def _is_an_input(structure: Structure, cell: Cell, value: Value) -> bool:
    if value in cell.before.values():
        return False
    return value is cell.x or value in structure.data_inputs(cell) or structure.lineage.comes_from_cells(value)


def _by_row(rows: Rows, cell: Cell, inputs: list[Value]) -> list[Value]:
    varying = {*inputs, *cell.before.values()}
    for call in cell.calls:
        if not varying.isdisjoint(call.inputs):
            varying.update(call.results)
    values = [value for value in values_in(cell.calls) if value in varying]
    return [value for value in values if rows.has_rows(cell, value.shape, value.dtype.kind != "f")]

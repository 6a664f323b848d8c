"""One cell of a worked example: its ops, and which of its quantities play which part."""

from collections.abc import Callable

import numpy as np

from ...tensors import Array, Value
from ...tracing.cells import Cell, State
from ...tracing.facts import facts_of
from ...tracing.grid import Structure
from ...tracing.opening import can_be_opened, opened, values_in
from ...tracing.replay import replay
from .data import Core, Key, Opened, Tables
from .rows import Rows

MAX_JACOBIAN = 16  # rows


def open_cell(structure: Structure, rows: Rows, cell: Cell, number_of: Callable[[Value], int]) -> Opened | None:
    """None if it has too many ops to read."""
    values = values_in(cell.calls)
    if not can_be_opened(len(cell.calls), len(values)):
        return None
    position = {value: i for i, value in enumerate(values)}

    def positions(state: State) -> dict[str, int]:
        return {name: position[value] for name, value in state.items() if value in position}

    ops = opened(structure, cell, None)
    ops = ops._replace(quantities=tuple(quantity._replace(numbers=None) for quantity in ops.quantities))
    inputs = [value for value in cell.inputs if _is_an_input(structure, cell, value)]
    by_row = frozenset(position[value] for value in _by_row(rows, cell, inputs))
    data = structure.tape.data
    is_held = any(
        not np.array_equal(rows.own(cell, data[value]), rows.own(cell, data[cell.carried[name]]), equal_nan=True)
        for name, value in cell.computed.items()
    )
    return Opened(
        ops=ops,
        states=positions(cell.computed),
        before=positions(cell.before),
        inputs=tuple(position[value] for value in inputs),
        by_row=by_row,
        weights={position[w]: number_of(w) for w in values if w in structure.layer_of[cell].weights},
        core=_core(structure, cell, position),
        is_held=is_held,
    )


def values_of_cell(rows: Rows, cell: Cell, name: str, by_row: frozenset[int]) -> Tables:
    arrays = {value: array for call in cell.calls[::-1] for value, array in zip(call.inputs, call.arrays)}
    arrays |= {value: array for call in cell.calls for value, array in zip(call.results, call.result_arrays)}
    producers = {call.results[0]: call for call in cell.calls if facts_of(call).slope}
    tables: Tables = {}
    for i, value in enumerate(values_in(cell.calls)):
        tables[Key("quantity", name, i)] = rows.line(cell, arrays[value]) if i in by_row else rows.table(arrays[value])
        if value in producers and i in by_row:
            slope = producers[value].pull_back({0: np.ones(value.shape, value.dtype)})[0]
            tables[Key("slope", name, i)] = rows.line(cell, slope)
    return tables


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


def _core(structure: Structure, cell: Cell, position: dict[Value, int]) -> Core | None:
    core = cell.core
    if core is None or core.formula is None or core.x is None:
        return None
    calls = core.calls
    if not set(cell.calls).issuperset(calls):
        return None
    gates = {value.name.split()[-1]: value for call in calls for value in call.results if value.name}
    before = dict(zip("hc", core.before.values()))
    made = gates | dict(zip("hc", core.computed.values()))
    return Core(
        core.formula,
        position[core.x],
        {letter: position[value] for letter, value in before.items()},
        {letter: position[value] for letter, value in made.items()},
    )

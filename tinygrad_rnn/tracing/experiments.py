"""Backward passes that the run did not make: from each unit of the last state, or with other cuts."""

from collections.abc import Sequence

import numpy as np

from ..autograd.arrays import Array
from ..autograd.graph import Value
from ..norms import norm
from .cells import Cell
from .grid import Grid
from .tape import Call, passes_gradient


def jacobians(grid: Grid, last: Value, states: Sequence[Value], row: int) -> Array:
    """∂last/∂state for each state, for one row of the batch. Each backward pass gives one row of each."""

    def pulled_back(positions: Array) -> Array:
        seed = np.zeros(last.shape)
        seed.flat[positions] = np.sqrt(1 + np.arange(len(positions)))  # unequal, so that they do not cancel
        totals = grid.tape.replay(
            {last: seed},
            through=lambda call: call.op != "detach",
            along=lambda call, value, grad: value in grid.tape.maker,  # the weights' gradients are not needed
            dtype=np.float64,
        )
        return np.array([totals[state].ravel() for state in states])

    # The batch is the axis whose rows do not mix: the first, or the last where states are columns.
    flat = np.arange(np.prod(last.shape, dtype=int)).reshape(last.shape)
    layouts = [np.moveaxis(flat, axis, 0).reshape(flat.shape[axis], -1) for axis in (0, -1) if flat.ndim > 1]
    apart = (rows for rows in layouts if not (abs(pulled_back(rows[0])[:, rows[1:]]) > 0).any())
    rows = next(apart, flat.reshape(1, -1))
    if not -len(rows) <= row < len(rows):
        raise ValueError(f"The batch has {len(rows)} row(s), so there is no row {row}.")
    return np.stack([pulled_back(unit)[:, rows[row]] for unit in rows[row][:, None]], axis=1)


def truncation_errors(grid: Grid, weight: Value, windows: Sequence[int]) -> Array:
    """‖truncated − full‖ / ‖full‖. The run's own cuts between steps are ignored, so that full is full."""
    crossings: dict[tuple[Cell, Value], list[int]] = {}
    for link in grid.links:
        if isinstance(link.target, Cell):
            for port in link.ports:
                crossings.setdefault((link.target, port), []).append(link.source.column)
    states = [port for (cell, port), columns in crossings.items() if cell.column not in columns]
    carrying = grid.glue_behind(states)

    def through(call: Call) -> bool:
        return passes_gradient(call) or (call.tracked and call in carrying)

    def gradient(window: int) -> Array:
        def along(call: Call, value: Value, grad: Array) -> bool:
            cell = grid.owner.get(call)
            columns = crossings.get((cell, value)) if cell else None
            return not (cell and columns) or any(column // window == cell.column // window for column in columns)

        return grid.tape.replay(grid.terms.seeds, through, along, np.float64)[weight]

    full = gradient(grid.steps)
    if not norm(full):
        raise ValueError("This weight's gradient is 0 under full BPTT, so no error is relative to it. Choose another.")
    return np.array([norm(gradient(window) - full) / norm(full) for window in windows])

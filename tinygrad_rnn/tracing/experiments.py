"""Backward passes that the run did not make: from each unit of the last state, or with other cuts."""

from collections.abc import Sequence

import numpy as np

from ..autograd.graph import Value
from ..autograd.sums import Array, Gradient
from ..norms import norm
from .cells import Cell, behind_calls
from .grid import Grid
from .tape import Call


def jacobians(grid: Grid, last: Value, states: Sequence[Value], row: int) -> Array:
    """∂last/∂state for each state, for one row of the batch. Each backward pass gives one row of each."""
    batch = last.shape[0] if len(last.shape) > 1 else 1
    if not -batch <= row < batch:
        raise ValueError(f"The batch has {batch} row(s), so there is no row {row}.")
    size = int(np.prod(last.shape)) // batch
    result = np.empty((len(states), size, size))
    for unit in range(size):
        seed = np.zeros((batch, size))
        seed[row, unit] = 1
        totals = grid.tape.replay(
            {last: seed.reshape(last.shape)},
            through=lambda call: call.op != "detach",
            along=lambda call, value, grad: value in grid.tape.maker,  # the weights' gradients are not needed
            dtype=np.float64,
        )
        result[:, unit] = [totals[state].reshape(batch, size)[row] for state in states]
    return result


def truncation_errors(grid: Grid, weight: Value, windows: Sequence[int]) -> Array:
    """‖truncated − full‖ / ‖full‖. The run's own cuts between steps are ignored, so that full is full."""
    crossings: dict[tuple[Cell, Value], list[int]] = {}
    for link in grid.links:
        if isinstance(link.target, Cell):
            for port in link.ports:
                crossings.setdefault((link.target, port), []).append(link.source.column)
    states = [port for link in grid.links if link.as_state for port in link.ports]
    carrying = set(behind_calls(grid.tape, states, lambda call: call not in grid.owner))

    def through(call: Call) -> bool:
        return call.passes_gradient or (call.tracked and call in carrying)

    def gradient(window: int) -> Array:
        def along(call: Call, value: Value, grad: Gradient) -> bool:
            cell = grid.owner.get(call)
            columns = crossings.get((cell, value)) if cell else None
            return not (cell and columns) or any(column // window == cell.column // window for column in columns)

        return grid.tape.replay(grid.terms.seeds, through, along, np.float64)[weight]

    full = gradient(grid.steps)
    if not norm(full):
        raise ValueError("This weight's gradient is 0 under full BPTT, so no error is relative to it. Choose another.")
    return np.array([norm(gradient(window) - full) / norm(full) for window in windows])

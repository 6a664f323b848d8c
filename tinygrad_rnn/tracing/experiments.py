"""Backward passes that the run did not make: from each unit of the last state, or with other cuts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..norms import norm
from ..tensors import Array, Value
from ..tensors.arrays import numbered
from ..tensors.watchers import Call
from .cells import Cell, Layer
from .facts import facts_of
from .grid import Grid, Structure
from .replay import passes_gradient, replay
from .tape import Tape, downstream


def jacobians(tape: Tape, last: Value, states: Sequence[Value], row: int, batch_axis: int | None) -> Array:
    """∂last/∂state for each state, for one row of the batch. Each backward pass gives one row of each."""
    flat = numbered(last.shape)
    rows = flat[None] if batch_axis is None else np.moveaxis(flat, batch_axis, 0)
    if not -len(rows) <= row < len(rows):
        raise ValueError(f"The batch has {len(rows)} row(s), so there is no row {row}.")
    units = rows[row].ravel()

    def pulled_back(unit: int) -> list[Array]:
        totals = replay(
            tape,
            {last: flat == unit},
            through=lambda call: call.vjp is not None,
            along=lambda call, i, grad: call.inputs[i] in tape.producer,  # the weights' gradients are not needed
            dtype=np.float64,
        )
        return [totals[state].take(units) for state in states]

    return np.stack([pulled_back(unit) for unit in units], axis=1)


@np.errstate(over="ignore")
def singular_value_bound(structure: Structure, layer: Layer, weight: Value) -> Array:
    """For each step, the product of σ_max(W) over the steps that run after it, with W as each of them used it."""
    if len(weight.shape) != 2 or weight.shape[0] != weight.shape[1]:
        raise ValueError(f"The bound holds for a vanilla RNN's square W_hh, not for shape {weight.shape}.")
    if not all(_is_vanilla(structure, cell, weight) for cell in layer.cells):
        raise ValueError(
            "The state does not go from step to step through this weight and an activation alone, as in a vanilla "
            "RNN without padding, so its singular values may exceed this bound. Use singular_values()."
        )
    known: dict[int, float] = {}

    def largest(cell: Cell) -> float:
        calls = [*cell.calls, *structure.tape.behind(_forms(structure, cell, weight), lambda call: True)]
        arrays = [array for call in calls for value, array in zip(call.inputs, call.arrays) if value is weight]
        array = arrays[0] if arrays else structure.tape.data.get(weight, weight.shown)
        if id(array) not in known:
            matrix = np.asarray(array, np.float64)
            known[id(array)] = float(np.linalg.norm(matrix, 2)) if np.isfinite(matrix).all() else np.nan
        return known[id(array)]

    last_run_first = layer.cells if layer.reverse else layer.cells[::-1]
    bound = np.cumprod([1.0, *map(largest, last_run_first[:-1])])
    return bound if layer.reverse else bound[::-1]


def _forms(structure: Structure, cell: Cell, weight: Value) -> list[Value]:
    return [value for value in cell.inputs if weight in structure.lineage.weights(value)]


def _is_vanilla(structure: Structure, cell: Cell, weight: Value) -> bool:
    """Whether the old state has one path to the new one: through this matrix, and ops that never stretch."""
    forms = downstream(cell.calls, _forms(structure, cell, weight), lambda call: facts_of(call).rearranges)
    reached, products = downstream(cell.calls, cell.before.values()), 0
    for call in cell.calls:
        facts, entering = facts_of(call), sum(value in reached for value in call.inputs)
        if entering and facts.is_product and not forms.isdisjoint(call.inputs):
            products += 1
        elif entering > 1 or (entering and not (facts.slope or facts.collects)):
            return False
    return products == 1 or not cell.before


def cuts_between_steps(grid: Grid) -> frozenset[Call]:
    """The detaches that stop a state on its way from one step to another."""
    structure = grid.structure
    inputs = [
        value
        for link in structure.links
        if link.passage == "cut" and link.source.column != link.target.column
        for value in link.inputs
    ]
    calls = structure.tape.behind(inputs, lambda call: call not in structure.cell_of)
    return frozenset(call for call in calls if call.tracked and facts_of(call).cuts)


def chunk_starts(structure: Structure, window: int) -> list[int]:
    """For each step, the first of its chunk. Each sequence is cut into chunks from its own start."""
    return [t - (t - sequence.start) % window for sequence in structure.sequences for t in sequence]


def inputs_across_chunks(structure: Structure, window: int) -> set[tuple[Cell | Call, Value]]:
    """Where a cell takes in what comes only from other chunks, or another op of a step takes in such a state."""
    chunk, crosses = chunk_starts(structure, window), dict[tuple[Cell | Call, Value], bool]()
    for link in structure.links:
        assert isinstance(link.target, Cell)
        is_across = chunk[link.source.column] != chunk[link.target.column]
        for value in link.inputs:
            crosses[link.target, value] = is_across and crosses.get((link.target, value), True)
    states = downstream(structure.lineage.outside, structure.producing_cell, lambda call: facts_of(call).rearranges)
    in_column: dict[int, set[Layer]] = defaultdict(set)
    for cell, layer in structure.layer_of.items():
        in_column[cell.column].add(layer)
    handed = {(link.source.column, link.target.column) for link in structure.links if link.as_state}
    for call, cell in structure.step_of.items():
        for value in () if facts_of(call).rearranges else states.intersection(call.inputs):
            first, last = structure.columns(value)
            if (t := np.max(last)) == np.min(first) and t < chunk[cell.column]:
                is_a_context = structure.layer_of[cell] not in in_column[t] and (t, cell.column) not in handed
                crosses[call, value] = not is_a_context
    return {value for value, is_across in crosses.items() if is_across}


@np.errstate(all="ignore")
def truncation_errors(grid: Grid, weight: Value, windows: Sequence[int]) -> Array:
    """‖truncated − full‖ / ‖full‖. The run's own cuts between steps are ignored, so that full is full."""
    structure, ignored_cuts = grid.structure, cuts_between_steps(grid)

    def gradient(window: int) -> Array:
        stopped = inputs_across_chunks(structure, window)

        def stays_in_its_chunk(call: Call, i: int, grad: Array) -> bool:
            return (structure.cell_of.get(call, call), call.inputs[i]) not in stopped

        def through(call: Call) -> bool:
            return passes_gradient(call) or call in ignored_cuts

        return replay(structure.tape, grid.losses.seeds, through, stays_in_its_chunk, np.float64)[weight]

    full = gradient(structure.steps)
    if not norm(full):
        raise ValueError("This weight's gradient is 0 under full BPTT, so no error is relative to it. Choose another.")
    return np.array([norm(gradient(window) - full) / norm(full) for window in windows])

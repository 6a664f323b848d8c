"""All that pictures ask of a trace. Each answer is plain data, from `run`."""

from collections import Counter
from collections.abc import Sequence

from ..tensors import Array, Tensor, Value
from ..tensors.foreign import refuse_torch
from .analysis import Loss, Which
from .named import names_in_every_step, over_time
from .opening import graph_behind, leading_to_names, opened
from .run import Ops, Run
from .snapshot import Snapshot
from .trace import Trace, analysis_of


def as_run(run: Trace | Run, loss: Loss = None, weight: Tensor | None = None, gradients: bool = True) -> Run:
    if isinstance(run, Run):
        if loss is not None or weight is not None:
            raise ValueError("A snapshot holds one loss and one choice of weights. Give those to Trace.snapshot().")
        if run.doubts:
            raise ValueError(f"0.1.0 was unsure of this snapshot: {run.doubts[0]} Trace the run again.")
        return run if gradients else run._replace(gradients=None)
    analysis = analysis_of(run)
    if gradients:
        return run.snapshot(loss=loss, weight=weight)
    return Snapshot(analysis.grid(), analysis.chosen(weight)).run(None)


def recorded_steps(run: Trace) -> int:
    """The steps of the built-in layers, or the turns of the longest loop. It needs no analysis, so it is quick."""
    tape = analysis_of(run).tape
    turns = Counter(turn.loop for turn in {site.turn for site in tape.sites.values()} if turn.loop)
    return max([sum(cell.unroll is not None for cell in tape.marked), *turns.values()])


def one_step(run: Trace, t: int, layer: int, of: Which, loss: Loss) -> Ops:
    analysis = analysis_of(run).unfused()
    flow, cells = analysis.flow_to_draw(loss), analysis.cells(layer, of)
    columns = [cell.column for cell in cells]
    wanted = t if t >= 0 else max(columns) + 1 + t
    if wanted not in columns:
        raise ValueError(f"This layer has no step {t}. Choose from {min(columns)} to {max(columns)}.")
    structure, cell = analysis.grid().structure, cells[columns.index(wanted)]
    return opened(structure, cell, flow, leading_to_names(structure, cell))


def graph_of(tensor: Tensor, run: Trace | None) -> Ops:
    tape = None if run is None else analysis_of(run).tape
    tensor = tensor if tape is None else tape.ours(tensor)
    if not isinstance(tensor, Tensor):
        refuse_torch(tensor)
        raise TypeError(f"graph() draws a tensor, not a {type(tensor).__name__}. For a trace, use viz.unrolled.")
    return graph_behind(tensor, tape, lambda: {} if run is None else _steps_of_values(run))


def _steps_of_values(run: Trace) -> dict[Value, tuple[int, int]]:
    """(step, depth) for what was computed in a step. A graph can be drawn although its steps are not known."""
    try:
        structure = analysis_of(run).grid().structure
    except ValueError:
        return {}
    cells = (structure.step_of | structure.cell_of).items()
    return {value: (cell.column, structure.layer_of[cell].depth) for call, cell in cells for value in call.results}


def state_names(run: Trace, layer: int, of: Which) -> list[str]:
    return list(analysis_of(run).cells(layer, of)[0].computed)


def units_over_time(
    run: Trace, names: Sequence[str], layer: int, of: Which, row: int
) -> tuple[range, dict[str, Array]]:
    """The layer's steps, and a masked array (units, steps) for each name: by default, all that every step has."""
    analysis = analysis_of(run).unfused()
    if not all(isinstance(name, str) for name in names):
        raise TypeError('Give the names one by one, as in "forget gate f", "c", and the labels as inputs=.')
    structure, cells = analysis.grid().structure, analysis.cells(layer, of)
    columns = [cell.column for cell in cells]
    tables: dict[str, Array] = {
        name: over_time(structure, cells, name, row) for name in names or names_in_every_step(cells)
    }
    return range(min(columns), max(columns) + 1), tables

"""From a trace to a `Worked` example, and to its gradients under any cuts and for single losses."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...norms import norm
from ...tensors import Array, Tensor, Value
from ...tensors.watchers import Call
from ...tracing import Trace
from ...tracing.cells import Cell
from ...tracing.experiments import chunk_starts, cuts_between_steps, inputs_across_chunks
from ...tracing.flow import Flow
from ...tracing.losses import Output
from ...tracing.opening import recurrent_weight, values_in
from ...tracing.run import Run
from ...tracing.shares import share_of_a_cell, shares_by_step
from ...tracing.snapshot import Snapshot
from ...tracing.timing import Timing
from ...tracing.trace import analysis_of
from ..choices import column_of, cuts_the_state
from .cells import jacobian, open_cell
from .data import Gradients, Key, Stop, Truncation, Weight, Worked
from .readouts import Readouts
from .rows import Rows

WINDOWS_OF_A_FOLDED_RUN = (1, 2, 4, 8, 16, 32)


class Example:
    """`slots` divide the steps into those that are `shown`, one by one, and the gaps between them."""

    def __init__(self, trace: Trace, slots: Sequence[range], shown: set[int], row: int, weights: list[Tensor]) -> None:
        analysis = analysis_of(trace).unfused()
        self._flow, self._run = analysis.flow_to_draw(None), analysis.snapshot(None, None)
        self._grid = grid = analysis.grid()
        self._structure, self._shown = grid.structure, shown
        self._ids, self._rows = Snapshot(grid).ids, Rows(grid.structure, row)
        self._parts = [part for part in grid.losses.parts if part.column in shown]
        self._own_cuts = cuts_between_steps(grid)
        self._can_move_cuts = self._flow is not None and self._can_move_its_cuts()
        self._known: dict[object, Gradients] = {}

        self._weights: dict[Value, int] = {}
        self._cells = self._stops(slots)
        self._timings: dict[Value, Timing] = {}  # of the weights that are used outside cells, as an output layer's are
        self._users = self._users_of([value for weight in weights if (value := analysis.chosen(weight))])
        finder = Readouts(grid, self._rows, self._number_of)
        readouts = {self._ids[part]: readout for part in self._parts if (readout := finder.of(part))}
        followed = {self._number_of(weight): list(stops) for weight, stops in self._users.items()}
        self.worked = Worked(
            self._run,
            self._rows.row,
            self._rows.batch,
            stops={stop.id: stop for stop in self._cells},
            stop_of={cell: stop for stop in self._cells for cell in stop.cells},
            weights=tuple(map(self._weight, self._weights)),
            followed=followed,
            readouts=readouts,
            is_cropped=self._rows.is_cropped,
        )
        self.gradients = self._gradients(self._run, None, None)

    def windows(self) -> list[int]:
        """Those to offer. One as long as the run takes its own cuts away."""
        steps = self._run.steps
        windows = range(1, steps) if len(self._shown) == steps else [n for n in WINDOWS_OF_A_FOLDED_RUN if n < steps]
        return [*windows, steps] if self._own_cuts else list(windows)

    def truncation(self, window: int | None) -> Truncation | None:
        """None if this run cannot be cut so."""
        run = self._cut(window) if window else self._run
        if run is None:
            return None
        by_loss = {self._ids[part]: self._gradients(run, window, part) for part in self._parts if self._flow}
        return Truncation(window, run, self._gradients(run, window, None), by_loss)

    def _number_of(self, weight: Value) -> int:
        return self._weights.setdefault(weight, len(self._weights))

    def _stops(self, slots: Sequence[range]) -> dict[Stop, list[Cell]]:
        """Each with its cells, in the order they ran."""
        structure, rows, start_of = self._structure, self._rows, {t: slot.start for slot in slots for t in slot}
        groups: dict[str, list[Cell]] = defaultdict(list)
        for cell in sorted(structure.cells, key=lambda cell: cell.order):
            layer = structure.layer_of[cell]
            gap = f"gap_{layer.row}_{max(start_of[cell.column], layer.columns.start)}"
            groups[self._ids[cell] if cell.column in self._shown else gap].append(cell)
        chains = [layer.cells[::-1] if layer.reverse else layer.cells for layer in structure.layers]
        previous = {cell: before for chain in chains for before, cell in pairwise(chain)}

        stops = {}
        for name, cells in groups.items():
            cell, columns, ids = cells[0], [one.column for one in cells], tuple(self._ids[one] for one in cells)
            stop = Stop(name, self._run.cells[ids[0]].layer, ids, range(min(columns), max(columns) + 1), {})
            if cell.column in self._shown:
                stop.states = {part: rows.line(cell, x) for part, x in self._run.cells[name].states.items()}
                stop.opened = open_cell(structure, rows, cell, self._number_of)
                if self._flow and cell in previous:
                    stop.jacobian = jacobian(structure, rows, cell, previous[cell])
            stops[stop] = cells
        return stops

    def _users_of(self, chosen: list[Value]) -> dict[Value, dict[Stop, list[Cell]]]:
        """For each weight to follow, the stops that add to its gradient, with their cells."""
        structure, stops, users = self._structure, self._cells.items(), dict[Value, dict[Stop, list[Cell]]]()
        recurrent = [recurrent_weight(structure, layer.cells[0 if layer.reverse else -1]) for layer in structure.layers]
        for weight in chosen or filter(None, recurrent[::-1]):
            users[weight] = {stop: cells for stop, cells in stops if weight in structure.layer_of[cells[0]].weights}
            if not users[weight]:  # the last stop to run at each step stands for that step
                timing = self._timings[weight] = Timing(self._grid, weight)
                if any(not cell.calls and timing.steps.keys() & cell.beside for cell in structure.layer_of):
                    raise ValueError("A step that keeps its old state has no box for this weight. Use weight_grads().")
                for stop, cell in {cell.column: (stop, cell) for stop, cells in stops for cell in cells}.values():
                    users[weight].setdefault(stop, []).append(cell)
        return users

    @np.errstate(all="ignore")
    def _weight(self, weight: Value) -> Weight:
        table = self._rows.table(np.asarray(self._structure.tape.data.get(weight, weight.shown)))
        owner = next((i for i, layer in enumerate(self._structure.layers) if weight in layer.weights), None)
        if self._flow is None or weight.grad is None:
            return Weight(weight.name, table, owner, is_its_grad=False)
        total = self._flow.totals[weight]
        rounding = _rounding(total) * norm(total[np.isfinite(total)])
        return Weight(weight.name, table, owner, np.allclose(total, weight.grad.array, 0, rounding, equal_nan=True))

    def _can_move_its_cuts(self) -> bool:
        """Not if it reads the future, nor if gradients were off somewhere: that is no cut that can be ignored."""
        structure = self._structure
        if any(edge.target.column < edge.source.column for edge in self._grid.links):
            return False
        ports = [port for edge in structure.links if edge.passage == "cut" for port in edge.inputs]
        between = structure.tape.behind(ports, lambda call: call not in structure.cell_of)
        return all(call.tracked for call in [*between, *structure.cell_of])

    def _cut(self, window: int) -> Run | None:
        """None also if the window would stop one path of a link and not another."""
        stopped, links = inputs_across_chunks(self._structure, window), []
        step_of, columns = self._structure.step_of, self._structure.columns
        outside = {(np.max(columns(x)[1]), step_of[call].column) for call, x in stopped if isinstance(call, Call)}
        for edge, link in zip(self._grid.links, self._run.links):
            is_read_outside = (edge.source.column, edge.target.column) in outside
            if is_read_outside and not stopped.issuperset((edge.target, port) for port in edge.inputs):
                return None
            if edge.passage != "choice" and isinstance(edge.target, Cell) and edge.source.column != edge.target.column:
                is_stopped = {(edge.target, port) in stopped for port in edge.inputs}
                if len(is_stopped) > 1:
                    return None
                link = link._replace(passage="cut" if is_stopped.pop() else "open")
            links.append(link)
        return self._run._replace(links=tuple(links)) if self._can_move_cuts else None

    def _gradients(self, run: Run, window: int | None, part: Output | None) -> Gradients:
        """Two windows do the same to one loss if the chunks that it reads start at the same steps."""
        loss, losses = self._ids[part] if part else None, self._grid.losses
        is_cut = self._can_move_cuts and any(map(cuts_the_state, run.links))
        read = [column_of(run, link.source) for link in run.links if link.target == loss]
        chunk = chunk_starts(self._structure, window or 1)
        key = loss, is_cut, frozenset(chunk[t] for t in read) if window and loss else window
        if key not in self._known:
            self._known[key] = gradients = Gradients(loss, {}, {}, {})
            seeds, parts = (losses.seeds_of([part]), [part]) if part else (losses.seeds, [*losses.parts, losses.rest])
            moved = (self._own_cuts, inputs_across_chunks(self._structure, window)) if window else ()
            if self._flow:
                flow = Flow(self._grid, seeds, parts, *moved) if part or window else self._flow
                self._add_shares(gradients, flow)
                self._add_states(gradients, flow, run)
            if is_cut and (whole := self._cut(run.steps)):
                gradients.uncut = self._gradients(whole, run.steps if self._own_cuts else None, part)
        return self._known[key]

    def _add(self, gradients: Gradients, key: Key, grad: Array, cell: Cell | None = None) -> None:
        """The shown row of a cell's gradient, or all of a weight's."""
        grad = self._rows.own(cell, grad) if cell else grad
        if size := norm(grad):
            gradients.tables[key], gradients.norms[key] = self._rows.table(grad), size

    @np.errstate(all="ignore")
    def _add_shares(self, gradients: Gradients, flow: Flow) -> None:
        for weight, stops in self._users.items():
            number, shares = self._weights[weight], dict[Cell, Array]()
            by_column = shares_by_step(flow, self._timings[weight]) if weight in self._timings else None
            for stop, cells in stops.items():
                if by_column is None:
                    own = {cell: share_of_a_cell(flow, cell, [weight])[0] for cell in cells if cell in flow.sent}
                else:
                    own = {cell: by_column[cell.column] for cell in cells if cell.column in by_column}
                self._add(gradients, ("share", stop.id, number), np.array(list(own.values()), np.float64).sum(0))
                shares |= own
            self._add(gradients, ("rest", number), _left_over(flow.totals[weight], list(shares.values())))
            gradients.largest[number] = max([(0, 0), *((norm(share), cell.column) for cell, share in shares.items())])

    @np.errstate(all="ignore")
    def _add_states(self, gradients: Gradients, flow: Flow, run: Run) -> None:
        """Along the links, at each cell that the gradient reaches, and inside it."""
        arriving: dict[Cell, list[tuple[str | None, Array]]] = defaultdict(list)
        for number, edge in enumerate(self._grid.links):
            if edge in flow.along_links and (grad := flow.along_links[edge]).any():
                if edge.source.column in self._shown or edge.target.column in self._shown:
                    self._add(gradients, ("link", number), grad, edge.source)
                if run.links[number].passage == "open":
                    arriving[edge.source].append((edge.source.state_name(edge.value), grad))

        for stop, (cell, *_) in self._cells.items():
            if stop.is_folded or not (cell in arriving or any(flow.at(x).any() for x in cell.computed.values())):
                continue
            for part, value in cell.computed.items():
                within = _left_over(flow.at(value), [grad for name, grad in arriving[cell] if name == part])
                self._add(gradients, ("state", stop.id, part), flow.at(value), cell)
                self._add(gradients, ("within", stop.id, part), within, cell)
            for part, value in self._structure.whole_starts(cell).items():
                self._add(gradients, ("start", stop.id, part), flow.sent[cell][value], cell)
            for i, value in enumerate(values_in(cell.calls)):
                if stop.opened and i in stop.opened.by_row:
                    grad = flow.sent[cell][value] if value in cell.inputs else flow.at(value)
                    self._add(gradients, ("quantity", stop.id, i), grad, cell)


def _rounding(like: Array) -> float:
    return 100 * float(np.finfo(like.dtype).eps) if like.dtype.kind == "f" else 0


def _left_over(total: Array, parts: list[Array]) -> Array:
    """What the parts do not account for; 0 if that is only rounding."""
    left = total - np.sum(parts, axis=0, dtype=np.float64)
    is_real = norm(left) > _rounding(total) * sum(map(norm, [total, *parts]))
    return left if is_real else np.zeros(total.shape)

"""From a trace to a `Worked` example, and to its gradients under other cuts and for single losses."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...norms import norm
from ...tensors import Array, Tensor, Value
from ...tracing import Trace
from ...tracing import run as plain
from ...tracing.cells import Cell
from ...tracing.experiments import cuts_between_steps, inputs_across_chunks
from ...tracing.flow import Flow
from ...tracing.links import Link
from ...tracing.losses import Output
from ...tracing.opening import recurrent_weight, values_in
from ...tracing.shares import share_of_a_cell, shares_by_step
from ...tracing.snapshot import Snapshot
from ...tracing.timing import Timing
from ...tracing.trace import analysis_of
from .cells import jacobian, open_cell, values_of_cell
from .data import Key, Opened, Stop, Tables, Truncation, Weight, Worked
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
        self._stops = self._grouped(slots)
        self._cells = {name: cells[0] for name, cells in self._stops.items() if cells[0].column in shown}
        self._edges_from: dict[Cell, list[Link]] = defaultdict(list)
        for edge in grid.links:
            self._edges_from[edge.source].append(edge)
        self._numbers = {edge: number for number, edge in enumerate(grid.links)}

        self._weights: dict[Value, int] = {}
        self._opened: dict[str, Opened] = {}
        for name, cell in self._cells.items():
            if opened := open_cell(self._structure, self._rows, cell, self._number_of):
                self._opened[name] = opened
        self._timings: dict[Value, Timing] = {}  # of the weights that are used outside cells, as an output layer's are
        self._users = self._users_of([value for weight in weights if (value := analysis.chosen(weight))])
        self.worked = self._worked()
        self._own_cuts = cuts_between_steps(grid)
        self._can_move_cuts = self._flow is not None and self._can_move_its_cuts()
        self._uncut: dict[str | None, Tables] = {}

    def windows(self) -> list[int]:
        """Those to offer. One as long as the run takes its own cuts away."""
        steps = self._run.steps
        windows = range(1, steps) if len(self._shown) == steps else [n for n in WINDOWS_OF_A_FOLDED_RUN if n < steps]
        return [*windows, steps] if self._own_cuts else list(windows)

    def truncation(self, window: int | None) -> Truncation | None:
        """None if this run cannot be cut so."""
        if window is None:
            return self._truncation(None, self._run.links, {})
        if not self._can_move_cuts:
            return None
        stopped = inputs_across_chunks(self._structure, window)
        links = [self._link_under(edge, link, stopped) for edge, link in zip(self._grid.links, self._run.links)]
        cuts = {"ignored_cuts": self._own_cuts, "stopped": stopped}
        return self._truncation(window, tuple(filter(None, links)), cuts) if all(links) else None

    def _number_of(self, weight: Value) -> int:
        return self._weights.setdefault(weight, len(self._weights))

    def _grouped(self, slots: Sequence[range]) -> dict[str, list[Cell]]:
        """The cells of each stop, in the order they ran."""
        start_of = {t: slot.start for slot in slots for t in slot}
        stops: dict[str, list[Cell]] = defaultdict(list)
        for cell in sorted(self._structure.cells, key=lambda cell: cell.order):
            layer = self._structure.layer_of[cell]
            gap = f"gap_{layer.row}_{max(start_of[cell.column], layer.columns.start)}"
            stops[self._ids[cell] if cell.column in self._shown else gap].append(cell)
        return dict(stops)

    def _users_of(self, chosen: list[Value]) -> dict[Value, dict[str, list[Cell]]]:
        """For each weight to follow, the stops that add to its gradient, with their cells."""
        structure, users = self._structure, dict[Value, dict[str, list[Cell]]]()
        recurrent = [recurrent_weight(structure, layer.cells[0 if layer.reverse else -1]) for layer in structure.layers]
        for weight in chosen or filter(None, recurrent[::-1]):
            stops = self._stops.items()
            users[weight] = {name: cells for name, cells in stops if weight in structure.layer_of[cells[0]].weights}
            if not users[weight]:  # the last stop to run at each step stands for that step
                self._timings[weight] = Timing(self._grid, weight)
                for name, cell in {cell.column: (name, cell) for name, cells in stops for cell in cells}.values():
                    users[weight].setdefault(name, []).append(cell)
        return users

    def _worked(self) -> Worked:
        run, rows, structure = self._run, self._rows, self._structure
        values: Tables = {}
        for name, cell in self._cells.items():
            values |= {Key("state", name, part): rows.line(cell, x) for part, x in run.cells[name].states.items()}
            values |= {Key("start", name, part): rows.line(cell, x) for part, x in run.cells[name].starts.items()}
            if name in self._opened:
                values |= values_of_cell(rows, cell, name, self._opened[name].by_row)
        for layer in structure.layers if self._flow else ():
            for previous, cell in pairwise(layer.cells[::-1] if layer.reverse else layer.cells):
                if cell.column in self._shown and (table := jacobian(structure, rows, cell, previous)) is not None:
                    values[Key("jacobian", self._ids[cell])] = table

        finder = Readouts(self._grid, rows, self._number_of)
        readouts = {self._ids[part]: readout for part in self._parts if (readout := finder.of(part))}
        followed, weights = tuple(map(self._number_of, self._users)), []
        for weight, number in self._weights.items():
            values[Key("weight", number)] = rows.table(np.asarray(structure.tape.data.get(weight, weight.shown)))
            owner = next((i for i, layer in enumerate(structure.layers) if weight in layer.weights), None)
            weights.append(Weight(weight.name, weight.shape, owner, number in followed and self._is_its_grad(weight)))
        grads = self._grads(self._flow, run.links) if self._flow else {}
        stops = tuple(self._stop(name, cells) for name, cells in self._stops.items())
        return Worked(
            run, rows.row, rows.batch, stops, tuple(weights), followed, self._opened, readouts, values, grads,
            rows.is_cropped,
        )  # fmt: skip

    def _stop(self, name: str, cells: list[Cell]) -> Stop:
        columns = [cell.column for cell in cells]
        weights = tuple(self._weights[weight] for weight, stops in self._users.items() if name in stops)
        ids = tuple(self._ids[cell] for cell in cells)
        span = range(min(columns), max(columns) + 1)
        return Stop(name, self._run.cells[ids[0]].layer, ids, span, name not in self._cells, weights)

    @np.errstate(all="ignore")
    def _is_its_grad(self, weight: Value) -> bool:
        if self._flow is None or weight.grad is None:
            return False
        total = self._flow.totals[weight]
        finite = np.isfinite(total)
        if (finite != np.isfinite(weight.grad.array)).any():
            return False
        return norm(total[finite] - weight.grad.array[finite]) <= _rounding(total) * norm(total[finite])

    @np.errstate(all="ignore")
    def _grads(self, flow: Flow, links: tuple[plain.Link, ...]) -> Tables:
        rows, grads = self._rows, self._shares(flow)
        for edge, grad in flow.along_links.items():
            if (edge.source.column in self._shown or edge.target.column in self._shown) and grad.any():
                grads[Key("link", self._numbers[edge])] = rows.line(edge.source, grad)
                grads[Key("link norm", self._numbers[edge])] = np.array([[norm(rows.own(edge.source, grad))]])
        for name, cell in self._cells.items():
            if any(value in flow.totals for value in cell.carried.values()) or cell in flow.sent:
                grads |= {key: rows.line(cell, grad) for key, grad in self._grads_of_cell(flow, links, name).items()}
        return {key: table for key, table in grads.items() if table.any()}

    def _grads_of_cell(self, flow: Flow, links: tuple[plain.Link, ...], name: str) -> Tables:
        cell, grads = self._cells[name], {}
        for part, value in cell.computed.items():
            arriving = [
                flow.along_links[edge]
                for edge in self._edges_from[cell]
                if links[self._numbers[edge]].passage == "open" and cell.state_name(edge.value) == part
                if edge in flow.along_links
            ]
            grads[Key("state", name, part)] = flow.at(value)
            grads[Key("within", name, part)] = _left_over(flow.at(value), arriving)
        if cell not in flow.sent:
            return grads
        grads |= {
            Key("start", name, part): flow.sent[cell][value] for part, value in self._structure.starts(cell).items()
        }
        if name in self._opened:
            values = values_in(cell.calls)
            for i in self._opened[name].by_row:
                is_read = values[i] in cell.inputs
                grads[Key("quantity", name, i)] = flow.sent[cell][values[i]] if is_read else flow.at(values[i])
        return grads

    @np.errstate(all="ignore")
    def _shares(self, flow: Flow) -> Tables:
        tables: Tables = {}
        for weight, stops in self._users.items():
            number, every_share = self._weights[weight], list[Array]()
            by_column = shares_by_step(flow, self._timings[weight]) if weight in self._timings else None
            for name, cells in stops.items():
                if by_column is None:
                    shares = {c.column: share_of_a_cell(flow, c, [weight])[0] for c in cells if c in flow.sent}
                else:
                    shares = {c.column: by_column[c.column] for c in cells if c.column in by_column}
                total = np.array(list(shares.values()), np.float64).sum(0)
                if total.any():
                    largest = max((norm(share), column) for column, share in shares.items())
                    tables[Key("share", name, number)] = self._rows.table(total)
                    tables[Key("share norm", name, number)] = np.array([[norm(total), *largest]])
                every_share += shares.values()
            tables[Key("rest", number)] = self._rows.table(_left_over(flow.totals[weight], every_share))
        return tables

    def _truncation(self, window: int | None, links: tuple[plain.Link, ...], cuts: dict[str, Any]) -> Truncation:
        losses, parts = self._grid.losses, self._parts if self._flow else []

        def flow(parts: list[Output] | None, **cuts: Any) -> Flow:
            seeds = losses.seeds_of(parts) if parts else losses.seeds
            return Flow(self._grid, seeds, parts or [*losses.parts, losses.rest], **cuts)

        whole = self._grads(flow(None, **cuts), links) if cuts else self.worked.grads
        by_loss = {self._ids[part]: self._grads(flow([part], **cuts), links) for part in parts}
        if not (self._can_move_cuts and any(link.passage == "cut" and link.kind == "state" for link in links)):
            return Truncation(window, links, whole, by_loss, {})
        if not self._uncut:
            for part in [None, *parts]:
                uncut = flow([part] if part else None, ignored_cuts=self._own_cuts)
                self._uncut[self._ids[part] if part else None] = self._shares(uncut)
        return Truncation(window, links, whole, by_loss, self._uncut)

    def _can_move_its_cuts(self) -> bool:
        """Not if it reads the future, nor if gradients were off somewhere: that is no cut that can be ignored."""
        structure = self._structure
        if any(edge.target.column < edge.source.column for edge in self._grid.links):
            return False
        cut = [edge for edge in structure.links if edge.passage == "cut"]
        between = structure.tape.behind(
            [port for edge in cut for port in edge.inputs], lambda c: c not in structure.cell_of
        )
        return all(call.tracked for call in [*between, *structure.cell_of])

    def _link_under(self, edge: Link, link: plain.Link, stopped: set[tuple[Cell, Value]]) -> plain.Link | None:
        """None if the window would stop one of its paths and not another."""
        if edge.passage == "choice" or not isinstance(edge.target, Cell) or edge.source.column == edge.target.column:
            return link
        is_stopped = {(edge.target, port) in stopped for port in edge.inputs}
        return None if len(is_stopped) > 1 else link._replace(passage="cut" if is_stopped.pop() else "open")


def _rounding(like: Array) -> float:
    return 100 * float(np.finfo(like.dtype).eps) if like.dtype.kind == "f" else 0


def _left_over(total: Array, parts: list[Array]) -> Array:
    """What the parts do not account for; 0 if that is only rounding."""
    left = total - np.sum(parts, axis=0, dtype=np.float64)
    is_real = norm(left) > _rounding(total) * sum(map(norm, [total, *parts]))
    return left if is_real else np.zeros(total.shape)

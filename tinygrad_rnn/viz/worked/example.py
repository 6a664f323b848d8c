"""From a trace to a `Worked` example, and to its gradients under other cuts and for single losses."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...norms import norm
from ...tensors import Array, Value
from ...tracing import run as plain
from ...tracing.analysis import Analysis
from ...tracing.cells import Cell
from ...tracing.experiments import cuts_between_steps, inputs_across_chunks
from ...tracing.flow import Flow
from ...tracing.links import Link
from ...tracing.losses import Output
from ...tracing.opening import values_in
from ...tracing.run import Run
from ...tracing.shares import share_of_a_cell, shares_by_step
from ...tracing.snapshot import Snapshot
from ...tracing.timing import Timing
from .cells import open_cell, recurrent_weight, values_of_cell
from .data import Followed, Key, Opened, Readout, Stop, Tables, Truncation, Worked
from .readouts import Readouts
from .rows import Rows

WINDOWS_OF_A_FOLDED_RUN = (1, 2, 4, 8, 16, 32)


class Example:
    """`slots` divide the steps into those that are `shown`, one by one, and the gaps between them."""

    def __init__(
        self, analysis: Analysis, run: Run, slots: Sequence[range], shown: set[int], row: int, weight: Value | None
    ) -> None:
        self._flow = analysis.flow_to_draw(None)
        self._grid = grid = analysis.grid()
        self._structure, self._run, self._shown = grid.structure, run, shown
        self._ids, self._rows = Snapshot(grid).ids, Rows(grid.structure, row)
        self._parts = [part for part in grid.losses.parts if part.column in shown]
        self._stops = self._grouped(slots)
        self._cells = {name: cells[0] for name, cells in self._stops.items() if cells[0].column in shown}
        self._timing = None  # of a weight that is used between the cells, as an output layer is
        if weight is not None and not any(weight in strip.weights for strip in self._structure.layers):
            self._timing = Timing(grid, weight)
        self._weight_of = self._weights_to_follow(weight)
        self._weights = list(dict.fromkeys(self._weight_of.values()))
        self._edges_from: dict[Cell, list[Link]] = defaultdict(list)
        for edge in grid.links:
            self._edges_from[edge.source].append(edge)
        self._numbers = {edge: number for number, edge in enumerate(grid.links)}
        self._opened: dict[str, Opened] = {}
        for name, cell in self._cells.items():
            if opened := open_cell(self._structure, self._rows, cell, self._weight_of.get(name)):
                self._opened[name] = opened
        self.worked = self._worked()

    def truncations(self) -> list[Truncation]:
        """The run as it was; then with each window, if it goes in one direction."""
        if self._flow is None:
            return []
        truncations = [self._truncation(None, self._run.links, {})]
        if not self._can_move_its_cuts():
            return truncations
        steps, ignored_cuts = self._run.steps, cuts_between_steps(self._grid)
        windows = range(1, steps) if len(self._shown) == steps else [n for n in WINDOWS_OF_A_FOLDED_RUN if n < steps]
        for window in [*windows, steps] if ignored_cuts else windows:
            stopped = inputs_across_chunks(self._structure, window)
            links = [self._link_under(edge, link, stopped) for edge, link in zip(self._grid.links, self._run.links)]
            if all(links):
                cuts = {"ignored_cuts": ignored_cuts, "stopped": stopped}
                truncations.append(self._truncation(window, tuple(filter(None, links)), cuts))
        return truncations

    def _grouped(self, slots: Sequence[range]) -> dict[str, list[Cell]]:
        """The cells of each stop, in the order they ran."""
        start_of = {t: slot.start for slot in slots for t in slot}
        stops: dict[str, list[Cell]] = defaultdict(list)
        for cell in sorted(self._structure.cells, key=lambda cell: cell.span.start):
            strip = self._structure.layer_of[cell]
            gap = f"gap_{strip.row}_{max(start_of[cell.column], strip.columns.start)}"
            stops[self._ids[cell] if cell.column in self._shown else gap].append(cell)
        return dict(stops)

    def _weights_to_follow(self, chosen: Value | None) -> dict[str, Value]:
        structure, weights = self._structure, {}
        if chosen is not None and self._timing:  # the last stop to run at each step stands for that step
            last = {cell.column: name for name, cells in self._stops.items() for cell in cells}
            self._columns_of = {name: [t for t in last if last[t] == name] for name in last.values()}
            return dict.fromkeys(self._columns_of, chosen)
        of_strip = {
            strip: recurrent_weight(structure, strip.cells[0 if strip.reverse else -1]) for strip in structure.layers
        }
        for name, cells in self._stops.items():
            strip = structure.layer_of[cells[0]]
            weight = of_strip[strip] if chosen is None else chosen
            if weight is not None and weight in strip.weights:
                weights[name] = weight
        return weights

    def _worked(self) -> Worked:
        run, rows, data = self._run, self._rows, self._structure.tape.data
        values: Tables = {}
        for number, weight in enumerate(self._weights):
            values[Key("weight", number)] = rows.table(np.asarray(data.get(weight, weight.shown)))
        for name, cell in self._cells.items():
            values |= {Key("state", name, part): rows.line(cell, x) for part, x in run.cells[name].states.items()}
            values |= {Key("start", name, part): rows.line(cell, x) for part, x in run.cells[name].starts.items()}
            if name in self._opened:
                values |= values_of_cell(rows, cell, name, self._opened[name].by_row)

        readouts: dict[str, Readout] = {}
        finder = Readouts(self._grid, rows)
        for part in self._parts:
            if found := finder.of(part):
                readouts[self._ids[part]], values[Key("output", self._ids[part])] = found[0], rows.table(found[1])

        grads = self._grads(self._flow, run.links) if self._flow else {}
        weights = [
            Followed(weight.name, weight.shape, self._is_its_grad(weight), Key("rest", number) in grads)
            for number, weight in enumerate(self._weights)
        ]
        stops = tuple(self._stop(name, cells) for name, cells in self._stops.items())
        return Worked(
            run, rows.row, rows.batch, stops, tuple(weights), self._opened, readouts, values, grads, rows.is_cropped
        )

    def _stop(self, name: str, cells: list[Cell]) -> Stop:
        columns = [cell.column for cell in cells]
        weight = self._weights.index(self._weight_of[name]) if name in self._weight_of else None
        ids = tuple(self._ids[cell] for cell in cells)
        span = range(min(columns), max(columns) + 1)
        return Stop(name, self._run.cells[ids[0]].layer, ids, span, name not in self._cells, weight)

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

    def _shares(self, flow: Flow) -> Tables:
        by_column = shares_by_step(flow, self._timing) if self._timing else {}
        of_weight: dict[Value, list[Array]] = defaultdict(list)
        tables: Tables = {}
        for name, weight in self._weight_of.items():
            if self._timing:
                shares = [by_column[column] for column in self._columns_of[name] if column in by_column]
            else:
                shares = [share_of_a_cell(flow, cell, [weight])[0] for cell in self._stops[name] if cell in flow.sent]
            if shares:
                share = np.array(shares, np.float64).sum(0)
                tables[Key("share", name)] = self._rows.table(share)
                tables[Key("share norm", name)] = np.array([[norm(share)]])
                of_weight[weight] += shares
        for number, weight in enumerate(self._weights):
            tables[Key("rest", number)] = self._rows.table(_left_over(flow.totals[weight], of_weight[weight]))
        return tables

    def _truncation(self, window: int | None, links: tuple[plain.Link, ...], cuts: dict[str, Any]) -> Truncation:
        losses = self._grid.losses

        def grads(seeds: dict[Value, Array], parts: list[Output]) -> Tables:
            return self._grads(Flow(self._grid, seeds, parts, **cuts), links)

        whole = grads(losses.seeds, [*losses.parts, losses.rest]) if cuts else self.worked.grads
        by_loss = {self._ids[part]: grads(losses.seeds_of([part]), [part]) for part in self._parts}
        return Truncation(window, links, whole, by_loss, self._parts == losses.parts and not losses.rest.elements)

    def _can_move_its_cuts(self) -> bool:
        """Not if it reads the future, nor if gradients were off somewhere: that is no cut that can be ignored_cuts."""
        structure = self._structure
        if any(edge.target.column < edge.source.column for edge in self._grid.links):
            return False
        cut = [edge for edge in structure.links if edge.passage == "cut"]
        glue = structure.tape.behind(
            [port for edge in cut for port in edge.inputs], lambda c: c not in structure.cell_of
        )
        return all(call.tracked for call in [*glue, *structure.cell_of])

    def _link_under(self, edge: Link, link: plain.Link, stopped: set[tuple[Cell, Value]]) -> plain.Link | None:
        """None if the window would stop one of its ways and not another."""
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

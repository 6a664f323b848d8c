"""The time × depth grid: cells, outputs and the links between them, all from the recorded edges."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..autograd.arrays import Array
from ..autograd.graph import Value
from ..nn.functional import MASK_NAME
from .bands import Band, group_bands, place
from .cells import Cell, Run
from .losses import Output, Terms
from .reach import Reach, Via
from .runs import find_runs
from .tape import Call, Tape


@dataclass(eq=False)
class Link:
    """Part of one cell's state reaches another cell, or an output."""

    source: Cell
    target: Cell | Output
    lane: str
    as_state: bool  # whether the target takes it as its previous state, and not as an input
    via: Via  # what every path from the one to the other meets
    values: list[Value] = field(default_factory=list)  # where it leaves the source
    ports: list[Value] = field(default_factory=list)  # where it enters the target

    @property
    def cuts_the_state(self) -> bool:
        return self.as_state and Via.DETACH in self.via


class Grid:
    def __init__(self, tape: Tape, seeds: dict[Value, Array] | None = None) -> None:
        """`seeds` names a loss other than the run's own."""
        self.tape, runs = tape, find_runs(tape)
        if not runs:
            raise ValueError(
                "The trace is empty: no recurrent step ran inside `with tr.trace_steps()`. Run an nn.RNN, GRU or "
                "LSTM or tr.unroll there, or mark each step of your own loop with `with tr.step(t):`."
            )
        self.cells = [cell for run in runs for cell in run.cells]
        self.owner = {call: cell for cell in self.cells for call in cell.calls}
        self._joined: dict[Value, bool] = {}
        self.terms = Terms(tape, self.owner, seeds)
        self._cells_reading = Counter(port for cell in self.cells for port in cell.ports)
        self.reach = Reach(tape, self.owner, [*self._cells_reading, *self.terms.values])

        self.bands = group_bands(runs, {run: self._weights(run) for run in runs})
        self.band_of = {cell: band for band in self.bands for run in band.runs for cell in run.cells}
        self._reached = self.reach.elements(self._leaving_values())
        self.links = [link for cell in self.cells for link in self._links_into(cell)]
        feeders: dict[Cell, list[tuple[Cell, bool]]] = defaultdict(list)
        for link in self.links:
            if isinstance(link.target, Cell):
                feeders[link.target].append((link.source, link.as_state))
        place(runs, self.bands, feeders)
        self.steps = max(band.columns.stop for band in self.bands)

        self.outputs, self.rest = self.terms.split(self._reached)
        self.links += [link for output in self.outputs for link in self._links_into(output)]

    def glue_behind(self, values: Iterable[Value]) -> set[Call]:
        """The ops that these values came from, as far back as the cells."""
        return set(self.tape.behind(values, lambda call: call not in self.owner))

    def initial_state(self, cell: Cell) -> dict[str, Value]:
        """The parts of the cell's incoming state that no cell made."""
        return {name: v for name, v in cell.before.items() if v in cell.ports and not self._reached.get(v)}

    def inputs(self, cell: Cell) -> list[Value]:
        """What the cell reads that is neither a weight, nor its state, nor made by cells alone."""
        ports = [port for port in cell.ports if self._could_be_input(port, cell)] if cell.x is None else [cell.x]
        return [port for port in ports if not self._reached.get(port) or self._joins_data(port)]

    def _could_be_input(self, port: Value, cell: Cell) -> bool:
        if port in cell.before.values():
            return self._joins_data(port)
        band = self.band_of[cell]
        if port in self.tape.parameters or port in band.weights or port.dtype == bool or port.name == MASK_NAME:
            return False
        if self._cells_reading[port] >= max(sum(len(run.cells) for run in band.runs), 2):
            return False  # the same at every step
        state_is_a_number = not next(iter(cell.computed.values())).shape
        return bool(port.shape) or port.dtype.kind == "i" or state_is_a_number  # else a lone number is a constant

    def _joins_data(self, port: Value) -> bool:
        """Whether data joins what came from cells, as in [h; x], or in a decoder that also reads a context."""
        if port not in self._joined:
            ends = self.reach.ends
            self._joined[port] = not all(map(self.reach.cell_of, ends(port))) and any(
                not any(map(self.reach.cell_of, ends(value)))
                for call in self.glue_behind([port])
                for value in {"cat": call.inputs, "embedding": call.inputs[:1]}.get(call.op, ())
            )
        return self._joined[port]

    def _weights(self, run: Run) -> list[Value]:
        """The trainable leaves behind what several cells read, other than their inputs and states."""
        ports = {
            port: None
            for cell in run.cells
            for port in cell.ports
            if port is not cell.x and port not in cell.before.values()
            if port in self.tape.parameters or self._cells_reading[port] > 1
        }
        weights: dict[Value, None] = {}
        for ends in map(self.reach.ends, ports):
            if not any(map(self.reach.cell_of, ends)):
                weights.update({end: None for end in ends if end.requires_grad or end in self.tape.parameters})
        return list(weights)

    def _leaving_values(self) -> list[list[Value]]:
        """What the glue reads of the cells, grouped by band and by place in the cell."""
        groups: dict[tuple[Band, str, int], list[Value]] = defaultdict(list)
        for cell in self.cells:
            seen: Counter[str] = Counter()
            for value in (value for call in cell.calls for value in call.results):
                if any(reader not in self.owner for reader in self.tape.readers.get(value, ())):
                    seen[lane := cell.lane(value)] += 1
                    groups[self.band_of[cell], lane, seen[lane]].append(value)
        return list(groups.values())

    def _links_into(self, target: Cell | Output) -> list[Link]:
        if isinstance(target, Cell):
            pairs = [(value, port) for port in target.ports for value in self._reached.get(port, ())]
        else:
            pairs = [(value, term) for value, terms in target.sources.items() for term in terms]
        links: dict[tuple[Cell, str, bool], Link] = {}
        for value, port in pairs:
            source = self.owner[self.tape.maker[value]]
            if source is target:
                continue
            as_state = isinstance(target, Cell) and port in target.before.values()
            lane = source.lane(value)
            link = links.setdefault((source, lane, as_state), Link(source, target, lane, as_state, ~Via.NOTHING))
            link.values += [value] * (value not in link.values)
            link.ports += [port] * (port not in link.ports)
            for way in self.reach.ends(port)[value]:
                untracked = isinstance(target, Cell) and target.calls[0].tracked and not source.calls[0].tracked
                link.via &= way | Via.DETACH if untracked else way
        return list(links.values())

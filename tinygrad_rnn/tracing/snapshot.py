"""From the tape's structure and one flow over it to a `Run`."""

from collections import Counter, defaultdict

import numpy as np

from ..norms import joint_norm
from ..tensors import Value
from ..tensors.arrays import read_only
from .batches import batch_axis
from .blocks import Block, Strip
from .edges import Edge
from .facts import facts_of
from .flow import Flow
from .labels import Via
from .losses import Part
from .run import Band, Cell, Gradients, Link, LinkKind, Output, Run, Weight
from .shares import share_of_a_cell
from .structure import Grid


class Snapshot:
    """With `only`, the bands keep that weight alone."""

    def __init__(self, grid: Grid, only: Value | None = None) -> None:
        self.grid, self.structure, self.only = grid, grid.structure, only
        self.ids: dict[Block | Part, str] = {part: f"output_{part.column}" for part in grid.losses.parts}
        for strip in self.structure.strips:
            self.ids.update({cell: f"cell_{strip.row}_{cell.column}" for cell in strip.cells})
        self._inputs = {cell: self.structure.inputs(cell) for cell in self.structure.cells}
        self._steps_read: dict[tuple[Block | Part, Strip], set[int]] = defaultdict(set)
        for edge in grid.edges:
            if not edge.as_state and edge.source.column != edge.target.column:
                self._steps_read[edge.target, self.structure.strip_of[edge.source]].add(edge.source.column)

    def run(self, flow: Flow | None, doubts: list[str]) -> Run:
        structure, losses = self.structure, self.grid.losses
        weights = list({weight: None for strip in structure.strips for weight in self._weights(strip)})
        band_numbers = {strip: number for number, strip in enumerate(structure.strips)}
        is_loss = bool(losses.seeds) and (losses.looks_like_a_loss or flow is not None)
        outputs = [Output(self.ids[p], p.column, losses.value(p) if is_loss else None) for p in losses.parts]
        return Run(
            steps=structure.steps,
            weights=tuple(Weight(weight.name, weight.shape, weight.requires_grad) for weight in weights),
            bands=tuple(self._band(strip, weights) for strip in structure.strips),
            cells={self.ids[cell]: self._cell(cell, band_numbers[structure.strip_of[cell]]) for cell in self._in_order},
            outputs={output.id: output for output in outputs},
            links=tuple(map(self._link, self.grid.edges)),
            rest=losses.value(losses.rest) if is_loss else 0.0,
            gradients=None if flow is None else self.gradients(flow),
            doubts=tuple(doubts),
        )

    @property
    def _in_order(self) -> list[Block]:
        return sorted(self.structure.cells, key=lambda cell: cell.span.start)

    def _weights(self, strip: Strip) -> list[Value]:
        return [weight for weight in strip.weights if self.only in (None, weight)]

    def _band(self, strip: Strip, all_weights: list[Value]) -> Band:
        weights = self._weights(strip)
        users = Counter(port for cell in strip.cells for port in cell.ports)
        shared = all(users[weight] in (0, len(strip.cells) - 1, len(strip.cells)) for weight in weights)
        shared = shared and any(users[weight] != 1 for weight in weights)
        cells = tuple(self.ids[cell] for cell in strip.cells)
        numbers = tuple(map(all_weights.index, weights))
        return Band(
            strip.layer,
            strip.row,
            strip.reverse,
            strip.columns,
            cells,
            numbers,
            shared,
            batch_axis(self.structure, strip),
        )

    def _cell(self, cell: Block, band: int) -> Cell:
        data = self.structure.tape.data
        states = {name: read_only(data[value]) for name, value in cell.carried.items()}
        starts = {name: read_only(data[value]) for name, value in self.structure.starts(cell).items()}
        inputs = tuple(read_only(data[value]) for value in self._inputs[cell])
        return Cell(self.ids[cell], band, cell.column, states, starts, inputs)

    def _link(self, edge: Edge) -> Link:
        lane = edge.source.lane(edge.value)
        if lane is None:  # a value from inside the cell, such as h before its mask
            lane = edge.value.name or self.structure.tape.maker[edge.value].op
            lane = f"inner {lane}" if lane in edge.source.computed else lane
        through_output_layer = not edge.as_state and all(via & Via.WEIGHT for via in edge.ways)
        source, target = self.ids[edge.source], self.ids[edge.target]
        return Link(source, target, lane, self._kind(edge), edge.passage, through_output_layer)

    def _kind(self, edge: Edge) -> LinkKind:
        source, target, strip = edge.source, edge.target, self.structure.strip_of[edge.source]
        if edge.as_state:
            return "state"
        if source.column == target.column:
            return "input" if isinstance(target, Block) else "output"
        is_mixed = any(via & Via.MIXING for via in edge.ways)
        if isinstance(target, Part):
            return "attention" if is_mixed and edge.passage == "open" else "output"
        own = self.structure.strip_of[target]
        if source.column in own.columns and abs(source.column - target.column) == 1 and strip.layer >= own.layer:
            is_query = edge.passage != "choice" and all(via & Via.SOFTMAX and via & Via.MIXING for via in edge.ways)
            return "query" if is_query else "fed back"
        if edge.passage == "choice":
            return "fed back"
        attends = is_mixed or any(facts_of(call).is_softmax for call in target.calls)
        return "attention" if attends and len(self._steps_read[target, strip]) > 1 else "context"

    def _holds_its_start(self, cell: Block) -> bool:
        """Whether the padded rows are held at the same start that the cell reads.

        With no state given, they are held at a separate 0. The start then gets only part of dh₀, so it is not shown.
        """
        holding_calls = [self.structure.tape.maker[value] for value in cell.carried.values()]
        return any(start in call.inputs for call in holding_calls for start in cell.before.values())

    @np.errstate(all="ignore")
    def gradients(self, flow: Flow) -> Gradients:
        structure, ids = self.structure, self.ids
        states, starts, inputs, held = {}, {}, {}, {}
        for cell in structure.cells:
            sent, own_inputs = flow.sent[cell], self._inputs[cell]
            states[ids[cell]] = {name: flow.at(v) for name, v in cell.computed.items() if v.dtype.kind == "f"}
            # One tensor in two parts, as in (z, z) or [x; h], has one gradient, which is neither part's.
            parts = Counter([*structure.starts(cell).values(), *own_inputs])
            starts[ids[cell]] = {name: sent[v] for name, v in structure.starts(cell).items() if parts[v] == 1}
            wanted = [x for x in own_inputs if x.requires_grad and not structure.lineage.comes_from_cells(x)]
            inputs[ids[cell]] = tuple(sent[x] for x in wanted if x not in cell.before.values())
            if cell.carried != cell.computed and (passing := joint_norm(flow.passing_by(cell))):
                held[ids[cell]] = passing
                if cell.kind == "unroll" and not self._holds_its_start(cell):
                    starts[ids[cell]] = {}

        share_norms, band_norms = {}, {}
        for number, strip in enumerate(structure.strips):
            if weights := [weight for weight in self._weights(strip) if weight.requires_grad]:
                sums = [np.zeros(weight.shape) for weight in weights]
                for cell in strip.cells:
                    shares = share_of_a_cell(flow, cell, weights)
                    share_norms[ids[cell]] = joint_norm(shares)
                    for total, share in zip(sums, shares):
                        total += share
                band_norms[number] = joint_norm(sums)

        along = flow.along_edges
        links = {number: along[edge] for number, edge in enumerate(self.grid.edges) if edge in along}
        outputs = frozenset(ids[part] for part in self.grid.losses.parts if part in flow.parts)
        return Gradients(outputs, states, links, held, starts, inputs, share_norms, band_norms)

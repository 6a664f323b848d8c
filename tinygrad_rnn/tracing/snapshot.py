"""From the tape's structure and one flow over it to a `Run`."""

from collections import Counter, defaultdict

import numpy as np

from ..norms import joint_norm
from ..tensors import Value
from ..tensors.arrays import read_only
from . import run as plain
from .cells import Cell, Layer
from .facts import facts_of
from .flow import Flow
from .grid import Grid
from .labels import QUERY, Via
from .links import Link
from .losses import Output
from .rows import batch_axis
from .run import Gradients, LinkKind, Run, Weight
from .shares import share_of_a_cell


class Snapshot:
    """With `only`, the layers keep that weight alone."""

    def __init__(self, grid: Grid, only: Value | None = None) -> None:
        self.grid, self.structure, self.only = grid, grid.structure, only
        self.ids: dict[Cell | Output, str] = {part: f"output_{part.column}" for part in grid.losses.parts}
        for layer in self.structure.layers:
            self.ids.update({cell: f"cell_{layer.row}_{cell.column}" for cell in layer.cells})
        self._inputs = {cell: self.structure.data_inputs(cell) for cell in self.structure.cells}
        self._places = {(layer, cell.column) for cell, layer in self.structure.layer_of.items()}
        self._steps_read: dict[tuple[Cell | Output, Layer], set[int]] = defaultdict(set)
        self._with_a_query = {link.target for link in grid.links if any(QUERY in via for via in link.paths)}
        for link in grid.links:
            if not link.as_state and link.source.column != link.target.column:
                self._steps_read[link.target, self.structure.layer_of[link.source]].add(link.source.column)

    def run(self, flow: Flow | None) -> Run:
        structure, losses = self.structure, self.grid.losses
        weights = list({weight: None for layer in structure.layers for weight in self._weights(layer)})
        is_loss = bool(losses.seeds) and (losses.looks_like_a_loss or flow is not None)
        outputs = [plain.Output(self.ids[p], p.column, losses.value(p) if is_loss else None) for p in losses.parts]
        return Run(
            steps=structure.steps,
            weights=tuple(Weight(weight.name, weight.shape, weight.requires_grad) for weight in weights),
            layers=tuple(self._layer(layer, weights) for layer in structure.layers),
            cells={self.ids[cell]: self._cell(cell) for cell in sorted(structure.cells, key=lambda cell: cell.order)},
            outputs={output.id: output for output in outputs},
            links=tuple(map(self._link, self.grid.links)),
            rest=losses.value(losses.rest) if is_loss else 0.0,
            gradients=None if flow is None else self.gradients(flow),
        )

    def _weights(self, layer: Layer) -> list[Value]:
        return [weight for weight in layer.weights if self.only in (None, weight)]

    def _layer(self, layer: Layer, all_weights: list[Value]) -> plain.Layer:
        weights, users = self._weights(layer), Counter(value for cell in layer.cells for value in cell.inputs)
        shared = all(users[weight] in (0, len(layer.cells) - 1, len(layer.cells)) for weight in weights)
        shared = shared and any(users[weight] != 1 for weight in weights)
        cells, numbers = tuple(self.ids[cell] for cell in layer.cells), tuple(map(all_weights.index, weights))
        axis = batch_axis(self.structure, layer)
        return plain.Layer(layer.depth, layer.row, layer.reverse, layer.columns, cells, numbers, shared, axis)

    def _cell(self, cell: Cell) -> plain.Cell:
        data, layer = self.structure.tape.data, self.structure.layers.index(self.structure.layer_of[cell])
        states = {name: read_only(data[value]) for name, value in cell.carried.items()}
        starts = {name: read_only(data[value]) for name, value in self.structure.starts(cell).items()}
        inputs = tuple(read_only(data[value]) for value in self._inputs[cell])
        return plain.Cell(self.ids[cell], layer, cell.column, states, starts, inputs)

    def _link(self, link: Link) -> plain.Link:
        name = link.source.state_name(link.value)
        if name is None:  # a value from inside the cell, such as h before its mask
            name = link.value.name or self.structure.tape.producer[link.value].op
            name = f"inner {name}" if name in link.source.computed else name
        through_output_layer = not link.as_state and all(via & Via.WEIGHT for via in link.paths)
        source, target = self.ids[link.source], self.ids[link.target]
        return plain.Link(source, target, name, self._kind(link), link.passage, through_output_layer)

    def _kind(self, link: Link) -> LinkKind:
        source, target, layer = link.source, link.target, self.structure.layer_of[link.source]
        if link.as_state:
            return "state"
        if source.column == target.column and isinstance(target, Cell):
            return "input" if layer.depth <= self.structure.layer_of[target].depth else "fed back"
        if source.column == target.column:
            return "output"
        may_be_a_norm = (layer, target.column) in self._places and target not in self._with_a_query
        is_mixed = not may_be_a_norm and any(via & Via.MIXING for via in link.paths)
        if isinstance(target, Output):
            return "attention" if is_mixed and link.passage == "open" else "output"
        own = self.structure.layer_of[target]
        is_from_its_last_step = (own, source.column) in self._places and abs(source.column - target.column) == 1
        if is_from_its_last_step and layer.depth >= own.depth:
            is_query = link.passage != "choice" and all(QUERY in via for via in link.paths)
            return "query" if is_query else "fed back"
        if link.passage == "choice":
            return "fed back"
        attends = is_mixed or any(facts_of(call).is_softmax for call in target.calls)
        return "attention" if attends and len(self._steps_read[target, layer]) > 1 else "context"

    def _holds_its_start(self, cell: Cell) -> bool:
        """Whether the padded rows are held at the same start that the cell reads.

        With no state given, they are held at a separate 0. The start then gets only part of dh₀, so it is not shown.
        """
        holding_calls = [self.structure.tape.producer[value] for value in cell.carried.values()]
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
            starts[ids[cell]] = {name: sent[v] for name, v in structure.whole_starts(cell).items() if parts[v] == 1}
            wanted = [x for x in own_inputs if x.requires_grad and not structure.lineage.comes_from_cells(x)]
            inputs[ids[cell]] = tuple(sent[x] for x in wanted if x not in cell.before.values())
            if cell.carried != cell.computed and (passing := joint_norm(flow.passing_by(cell))):
                held[ids[cell]] = passing
                if cell.unroll and not self._holds_its_start(cell):
                    starts[ids[cell]] = {}

        share_norms, layer_norms = {}, {}
        for number, layer in enumerate(structure.layers):
            if weights := [weight for weight in self._weights(layer) if weight.requires_grad]:
                sums = [np.zeros(weight.shape) for weight in weights]
                for cell in layer.cells:
                    shares = share_of_a_cell(flow, cell, weights)
                    share_norms[ids[cell]] = joint_norm(shares)
                    for total, share in zip(sums, shares):
                        total += share
                layer_norms[number] = joint_norm(sums)

        along = flow.along_links
        links = {number: along[link] for number, link in enumerate(self.grid.links) if link in along}
        outputs = frozenset(ids[part] for part in self.grid.losses.parts if part in flow.parts)
        return Gradients(outputs, states, links, held, starts, inputs, share_norms, layer_norms)

"""The time × depth grid as it lies on the tape: cells, bands, the parts of the loss, and the links between them."""

from collections import Counter
from functools import cached_property

import numpy as np

from ..nn.functional import MASK_NAME
from ..tensors import Array, Value
from ..tensors.watchers import Call
from .cells import Cell, Loop, State
from .dependence import Dependence
from .facts import facts_of
from .finding import find_cells
from .inference.incoming import infer_incoming
from .labels import NO_LAST, Label
from .lineage import Lineage
from .links import Link, links_into
from .losses import Losses
from .placement import place
from .tape import Tape

EMPTY = (
    "The trace is empty: no recurrent step ran inside `with tr.trace_steps()`. Run an nn.RNN, GRU or LSTM, a cell or "
    "tr.unroll there, or mark each step of your own loop with `with tr.step(t):`. PyTorch's code takes the "
    "same marks, inside `with pytorch.trace_steps(model)`, after `from tinygrad_rnn import pytorch`."
)


class Structure:
    """All that does not depend on which loss is asked about."""

    def __init__(self, tape: Tape) -> None:
        if tape.why_stopped:
            raise ValueError(tape.why_stopped)
        found = find_cells(tape)
        if not found.loops:
            raise ValueError(EMPTY)
        self.tape, self.doubts = tape, found.doubts
        self.cells = [cell for loop in found.loops for cell in loop.cells]
        self.cell_of = {call: cell for cell in self.cells for call in cell.calls}
        self.producing_cell = {value: cell for call, cell in self.cell_of.items() for value in call.results}
        self.lineage = Lineage(tape, self.cell_of)
        self.step_of = self._steps_of_the_glue(found.around, found.loops)
        self.dependence = Dependence(tape, self.lineage.outside, self.producing_cell, self.step_of)
        self.doubts += self.dependence.doubts
        for chain in found.chains:
            infer_incoming(tape, self.dependence, chain, self.doubts)

        self._cells_reading = Counter(port for cell in self.cells for port in cell.inputs)
        into = {cell: self._links_into(cell) for cell in self.cells}
        self.links = [link for links in into.values() for link in links]
        self.forms_of_weights: set[Value] = set()  # such as W.T, made once and read by every step
        self.layers = place(found.loops, {loop: self._weights(loop) for loop in found.loops}, into)
        self.layer_of = {cell: strip for strip in self.layers for cell in strip.cells}
        self.steps = max(strip.columns.stop for strip in self.layers)
        self._first, self._last = self.dependence.labels.columns(lambda cell: self.layer_of[cell].reverse)

    def columns(self, value: Value) -> tuple[Label, Label]:
        """The first and the last step that each element of the value reads."""
        if value in self.producing_cell:
            return self.producing_cell[value].column, self.producing_cell[value].column
        label = self.dependence.of(value)
        if isinstance(label, np.ndarray):
            return self._first[label], self._last[label]
        return int(self._first[label]), int(self._last[label])

    def has_a_step(self, value: Value) -> bool:
        return bool(np.max(self.columns(value)[1], initial=NO_LAST) > NO_LAST)

    def starts(self, cell: Cell) -> State:
        """The parts of the cell's old state that no cell made."""
        return {name: v for name, v in cell.before.items() if v in cell.inputs and not self.dependence.reads_cells(v)}

    def data_inputs(self, cell: Cell) -> list[Value]:
        """What the cell reads that is neither a weight, nor its state, nor made by cells alone."""
        ports = [cell.x] if cell.x else [port for port in cell.inputs if self._could_be_input(port, cell)]
        return [port for port in ports if not self.lineage.comes_from_cells(port) or port in self._joined_with_data]

    def _links_into(self, cell: Cell) -> list[Link]:
        sources = {port: self.dependence.sources(port) for port in cell.inputs if self.lineage.comes_from_cells(port)}
        ran_with_gradients = bool(cell.calls) and cell.calls[-1].tracked
        return links_into(self.dependence, cell, sources, ran_with_gradients)

    def _steps_of_the_glue(self, around: list[tuple[Cell, list[Cell]]], loops: list[Loop]) -> dict[Call, Cell]:
        """The cell in whose step each op of the glue is written, where the program shows that."""
        step_of = {call: cell for cell in self.cells if cell.kind != "cell" for call in cell.beside}
        loop_of = {cell: loop for loop in loops for cell in loop.cells}
        for block, cells in around:
            workers = [frozenset(port for port in cell.inputs if self.tape.is_weight(port)) for cell in cells[:50]]
            if len(set(workers)) == len({loop_of[cell] for cell in cells}) == len(cells):  # each layer runs once
                for call in self.tape.calls_in(block):
                    if call not in self.cell_of:
                        step_of.setdefault(call, cells[-1])
        return step_of

    def _weights(self, loop: Loop) -> list[Value]:
        """The weights behind what several of the loop's cells read, other than their inputs and states."""
        ports = [
            port
            for cell in loop.cells
            for port in cell.inputs
            if port is not cell.x and port not in cell.before.values()
        ]
        readers = Counter(ports) if len(loop.cells) > 1 else self._cells_reading
        shared = {port: None for port in ports if port in self.tape.parameters or readers[port] > 1}
        if len(self.cells) == 1:
            shared = {port: None for port in ports if self.tape.is_weight(port)}
        if loop.cells[0].kind == "cell":  # all else that it reads is a weight, even one made anew at each step
            shared = dict.fromkeys(ports)
        self.forms_of_weights.update(
            port for port in shared if port in self.tape.producer and self.lineage.weights(port)
        )
        return list({weight: None for port in shared for weight in self.lineage.weights(port)})

    def _could_be_input(self, port: Value, cell: Cell) -> bool:
        if port in cell.before.values():
            is_wider = all(port.shape != part.shape for part in cell.computed.values())  # a first step's [x; h]
            return port in self._joined_with_data or (is_wider and self._is_a_join(self.tape.producer.get(port)))
        strip = self.layer_of[cell]
        if port in self.tape.parameters or port in strip.weights or port.dtype == bool or port.name == MASK_NAME:
            return False
        if self._cells_reading[port] >= len(strip.cells) > 1 and port in strip.cells[0].inputs:
            return port not in strip.cells[-1].inputs  # one that is the same at every step is a constant
        state_is_a_number = not next(iter(cell.computed.values())).shape
        return bool(port.shape) or port.dtype.kind == "i" or state_is_a_number  # else a lone number is a constant

    @cached_property
    def _joined_with_data(self) -> set[Value]:
        """Where data is set beside what came from cells, as in [h; x], or in a decoder that also reads a context."""
        joined: set[Value] = set()
        for call in self.lineage.outside:
            parts = call.inputs[1:] if facts_of(call).fills else call.inputs
            from_cells = [self.lineage.comes_from_cells(value) for value in parts]
            joins = self._is_a_join(call) and any(from_cells) and not all(from_cells)
            if joins or not joined.isdisjoint(call.inputs):
                joined.update(call.results)
        return joined

    @staticmethod
    def _is_a_join(call: Call | None) -> bool:
        return call is not None and facts_of(call).rearranges and not facts_of(call).reads_every_input


class Grid:
    """The structure with one loss: the run's own, or the one that `seeds` name."""

    def __init__(self, structure: Structure, seeds: dict[Value, Array]) -> None:
        self.structure, reach = structure, structure.dependence
        self.losses = Losses(structure.tape, structure.lineage.outside, seeds, structure.columns)
        self.links: list[Link] = list(structure.links)
        # A run that is all under no_grad has no gradient to stop.
        has_gradients = self.losses.had_backward or any(call.tracked for call in structure.cell_of)
        for part in self.losses.parts:
            sources = {term: reach.sources(term, elements) for term, elements in part.elements.items()}
            self.links += links_into(reach, part, sources, has_gradients)

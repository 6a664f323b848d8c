"""The time × depth grid as it lies on the tape: cells, bands, the parts of the loss, and the edges between them."""

from collections import Counter
from functools import cached_property

import numpy as np

from ..nn.functional import MASK_NAME
from ..tensors import Array, Value
from ..tensors.watchers import Call
from .blocks import Block, Loop, State
from .edges import Edge, edges_into
from .facts import facts_of
from .finding import find_cells
from .inference.incoming import infer_incoming
from .labels import NO_LAST, Label
from .lineage import Lineage
from .losses import Losses
from .placement import place
from .reach import Reach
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
        self.owner = {call: cell for cell in self.cells for call in cell.calls}
        self.home = {value: cell for call, cell in self.owner.items() for value in call.results}
        self.lineage = Lineage(tape, self.owner)
        self.step_of = self._steps_of_the_glue(found.around, found.loops)
        self.reach = Reach(tape, self.lineage.glue, self.home, self.step_of)
        self.doubts += self.reach.doubts
        for chain in found.chains:
            infer_incoming(tape, self.reach, chain, self.doubts)

        self._cells_reading = Counter(port for cell in self.cells for port in cell.ports)
        into = {cell: self._edges_into(cell) for cell in self.cells}
        self.edges = [edge for edges in into.values() for edge in edges]
        self.forms_of_weights: set[Value] = set()  # such as W.T, made once and read by every step
        self.strips = place(found.loops, {loop: self._weights(loop) for loop in found.loops}, into)
        self.strip_of = {cell: strip for strip in self.strips for cell in strip.cells}
        self.steps = max(strip.columns.stop for strip in self.strips)
        self._first, self._last = self.reach.labels.columns(lambda cell: self.strip_of[cell].reverse)

    def columns(self, value: Value) -> tuple[Label, Label]:
        """The first and the last step that each element of the value reads."""
        if value in self.home:
            return self.home[value].column, self.home[value].column
        label = self.reach.of(value)
        if isinstance(label, np.ndarray):
            return self._first[label], self._last[label]
        return int(self._first[label]), int(self._last[label])

    def has_a_step(self, value: Value) -> bool:
        return bool(np.max(self.columns(value)[1], initial=NO_LAST) > NO_LAST)

    def starts(self, cell: Block) -> State:
        """The parts of the cell's old state that no cell made."""
        return {name: v for name, v in cell.before.items() if v in cell.ports and not self.reach.reads_cells(v)}

    def inputs(self, cell: Block) -> list[Value]:
        """What the cell reads that is neither a weight, nor its state, nor made by cells alone."""
        ports = [cell.x] if cell.x else [port for port in cell.ports if self._could_be_input(port, cell)]
        return [port for port in ports if not self.lineage.comes_from_cells(port) or port in self._joined_with_data]

    def _edges_into(self, cell: Block) -> list[Edge]:
        sources = {port: self.reach.sources(port) for port in cell.ports if self.lineage.comes_from_cells(port)}
        ran_with_gradients = bool(cell.calls) and cell.calls[-1].tracked
        return edges_into(self.reach, cell, sources, ran_with_gradients)

    def _steps_of_the_glue(self, around: list[tuple[Block, list[Block]]], loops: list[Loop]) -> dict[Call, Block]:
        """The cell in whose step each op of the glue is written, where the program shows that."""
        step_of = {call: cell for cell in self.cells if cell.kind != "cell" for call in cell.beside}
        loop_of = {cell: loop for loop in loops for cell in loop.cells}
        for block, cells in around:
            workers = [frozenset(port for port in cell.ports if self.tape.is_weight(port)) for cell in cells[:50]]
            if len(set(workers)) == len({loop_of[cell] for cell in cells}) == len(cells):  # each layer runs once
                for call in self.tape.calls_in(block):
                    if call not in self.owner:
                        step_of.setdefault(call, cells[-1])
        return step_of

    def _weights(self, loop: Loop) -> list[Value]:
        """The weights behind what several of the loop's cells read, other than their inputs and states."""
        ports = [
            port
            for cell in loop.cells
            for port in cell.ports
            if port is not cell.x and port not in cell.before.values()
        ]
        readers = Counter(ports) if len(loop.cells) > 1 else self._cells_reading
        shared = {port: None for port in ports if port in self.tape.parameters or readers[port] > 1}
        if len(self.cells) == 1:
            shared = {port: None for port in ports if self.tape.is_weight(port)}
        if loop.cells[0].kind == "cell":  # all else that it reads is a weight, even one made anew at each step
            shared = dict.fromkeys(ports)
        self.forms_of_weights.update(port for port in shared if port in self.tape.maker and self.lineage.weights(port))
        return list({weight: None for port in shared for weight in self.lineage.weights(port)})

    def _could_be_input(self, port: Value, cell: Block) -> bool:
        if port in cell.before.values():
            is_wider = all(port.shape != part.shape for part in cell.computed.values())  # a first step's [x; h]
            return port in self._joined_with_data or (is_wider and self._is_a_join(self.tape.maker.get(port)))
        strip = self.strip_of[cell]
        if port in self.tape.parameters or port in strip.weights or port.dtype == bool or port.name == MASK_NAME:
            return False
        if self._cells_reading[port] >= len(strip.cells) > 1 and port in strip.cells[0].ports:
            return port not in strip.cells[-1].ports  # one that is the same at every step is a constant
        state_is_a_number = not next(iter(cell.computed.values())).shape
        return bool(port.shape) or port.dtype.kind == "i" or state_is_a_number  # else a lone number is a constant

    @cached_property
    def _joined_with_data(self) -> set[Value]:
        """Where data is set beside what came from cells, as in [h; x], or in a decoder that also reads a context."""
        joined: set[Value] = set()
        for call in self.lineage.glue:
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
        self.structure, reach = structure, structure.reach
        self.losses = Losses(structure.tape, structure.lineage.glue, seeds, structure.columns)
        self.edges: list[Edge] = list(structure.edges)
        # A run that is all under no_grad has no gradient to stop.
        has_gradients = self.losses.had_backward or any(call.tracked for call in structure.owner)
        for part in self.losses.parts:
            sources = {term: reach.sources(term, elements) for term, elements in part.elements.items()}
            self.edges += edges_into(reach, part, sources, has_gradients)

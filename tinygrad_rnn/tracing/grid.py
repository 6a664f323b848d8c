"""The time × depth grid as it lies on the tape: cells, layers, the parts of the loss, and the links between them."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from . import directions
from .cells import Cell, Chain, Layer, State, steps_from
from .dependence import Dependence
from .inputs import Inputs
from .labels import NO_LAST, Label
from .lineage import Lineage
from .links import Link, links_into
from .losses import Losses
from .placement import Placement
from .steps import Steps
from .tape import Tape

EMPTY = (
    "The trace is empty: no recurrent step ran inside `with tr.trace_steps()`. A step is one turn of a loop that hands "
    "a value to the next turn. Does each turn start from a new state, by mistake? If there is no loop, just one step, "
    "or each step has its own weights, mark each with `with tr.step(t):`. "
    "PyTorch's code is seen only by `pytorch.trace_steps(model)`, after `from tinygrad_rnn import pytorch`."
)


class Structure:
    """All that does not depend on which loss is asked about."""

    def __init__(self, tape: Tape) -> None:
        if tape.why_stopped:
            raise ValueError(tape.why_stopped)
        tape.refresh()
        steps = Steps(tape)
        chains = _without_evaluations(tape, steps.cells.chains)
        if not chains:
            raise ValueError(EMPTY)
        self.tape = tape
        self.cells = [cell for chain in chains for cell in chain.cells]
        self.cell_of = {call: cell for cell in self.cells for call in cell.calls}
        self.producing_cell = {value: cell for call, cell in self.cell_of.items() for value in call.results}
        self.lineage = Lineage(tape, self.cell_of)
        in_steps = _in_steps(tape, steps, chains, self.lineage.outside)
        self.dependence = Dependence(tape, self.lineage.outside, self.producing_cell, in_steps)

        reads = {(value, id(cell.turn or cell)) for cell in self.cells for value in cell.inputs}
        self._steps_reading = Counter(value for value, _ in reads)
        into = {cell: self._links_into(cell) for cell in self.cells}
        self.links = [link for links in into.values() for link in links]
        self.forms_of_weights: set[Value] = set()  # such as W.T, made once and read by every step
        chains = [part for chain in chains for part in self._by_weights(chain)]
        is_directed = any(chain.reverse or chain.is_numbered for chain in chains)  # before a placement turns any
        placement = Placement(chains, self._weights, into)
        if directions.correct(chains, placement.layer_of, self.dependence, is_directed):
            placement = Placement(chains, self._weights, into)
        self.layers, self.layer_of = placement.layers, placement.layer_of
        self._inputs = Inputs(self.lineage, self.layer_of, self._steps_reading)
        self.batch_axes: dict[Layer, int | None] = {}  # see `rows`
        self.steps = max(cell.column for cell in self.layer_of) + 1
        self.sequences = _sequences(self.steps, chains, self.links)
        self._first, self._last = self.dependence.labels.columns()

        self.step_of: dict[Call, Cell] = {}  # for a call outside the cells, the one of its step that began before it
        for call, cells in in_steps.items():
            if len({cell.column for cell in cells}) == 1:
                earlier = [cell for cell in cells if cell.order < call.order]
                self.step_of[call] = earlier[-1] if earlier else cells[0]
                self.step_of[call].beside = [*self.step_of[call].beside, call]

    def columns(self, value: Value) -> tuple[Label, Label]:
        """The first and the last step that each element of the value belongs to."""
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
        return {n: x for n, x in cell.before.items() if x in cell.inputs and not self.dependence.reads_cells(x)}

    def whole_starts(self, cell: Cell) -> State:
        """The starts whose gradient can be shown. Each copy of one gets only a part of it."""
        return {} if cell.copies else self.starts(cell)

    def data_inputs(self, cell: Cell) -> list[Value]:
        """What the cell reads that is neither a weight, nor its state, nor made by cells alone."""
        return self._inputs.of(cell)

    def _links_into(self, cell: Cell) -> list[Link]:
        sources = {x: self.dependence.sources(x) for x in cell.inputs if self.lineage.comes_from_cells(x)}
        return links_into(self.dependence, cell, sources, wants_gradient=cell.calls[-1].tracked)

    def _by_weights(self, chain: Chain) -> list[Chain]:
        """An encoder and a decoder of one step each look like one marked loop, but share no weight."""
        own = [{value for value in cell.inputs if self.tape.weight_behind(value)} for cell in chain.cells]
        if len(own) != 2 or not (own[0] and own[1] and own[0].isdisjoint(own[1])) or not chain.is_numbered:
            return [chain]
        return [Chain([cell], cell.order, chain.depth, is_numbered=True) for cell in chain.cells]

    def _weights(self, chain: Chain) -> tuple[list[Value], frozenset[Value]]:
        """The weights behind what the cells read, other than their inputs and states; and what tells the layer."""
        inputs = [x for cell in chain.cells for x in cell.inputs if x is not cell.x and x not in cell.before.values()]
        readers = Counter(inputs) if len(chain.cells) > 1 else self._steps_reading
        is_alone = len(self.cells) == 1 or (len(chain.cells) == 1 and all(readers[x] == 1 for x in inputs))
        is_built_in = chain.cells[0].core and chain.cells[0].core.calls == chain.cells[0].calls
        shared = {
            x: None
            for x in inputs
            if is_built_in or x in self.tape.parameters or readers[x] > 1 or (is_alone and self.tape.is_weight(x))
        }
        self.forms_of_weights.update(x for x in shared if x in self.tape.producer and self.lineage.weights(x))
        weights = list({weight: None for value in shared for weight in self.lineage.weights(value)})
        if weights:
            return weights, frozenset(weights)
        calls = self.tape.behind(chain.cells[0].inputs, lambda call: call not in self.cell_of)
        upstream = [value for call in calls for value in call.inputs if self.tape.is_weight(value)]
        return [], frozenset(upstream or [x for x in shared if len(x.shape) > 1])


def _sequences(steps: int, chains: list[Chain], links: list[Link]) -> list[range]:
    """The stretches of steps that no loop and no link joins, such as the batches of one trace."""
    spans = [[cell.column for cell in chain.cells + chain.idle] for chain in chains]
    farthest = np.arange(steps)
    for span in spans + [[link.source.column, link.target.column] for link in links]:
        farthest[min(span)] = max(farthest[min(span)], *span)
    ends = np.flatnonzero(np.maximum.accumulate(farthest) == np.arange(steps)) + 1
    return [range(start, end) for start, end in pairwise([0, *ends.tolist()])]


def _without_evaluations(tape: Tape, chains: list[Chain]) -> list[Chain]:
    """A run under no_grad would look like a vanished gradient. It stays only if the steps with gradients read it."""
    calls = {chain: [call for cell in chain.cells for call in cell.calls] for chain in chains}
    tracked = [value for own in calls.values() for call in own if call.tracked for value in call.results]
    matters = set(tape.behind(tracked, lambda call: True)).__contains__ if tracked else tape.may_reach_the_loss
    return [chain for chain in chains if any(map(matters, calls[chain]))]


def _in_steps(tape: Tape, steps: Steps, chains: list[Chain], outside: list[Call]) -> dict[Call, tuple[Cell, ...]]:
    """Rule 4: for each call outside the cells that ran in a step, the cells of that step.

    A turn of a loop around a declared step, or around a layer that is given one step, is that step too.
    """
    cells_in: dict[Hashable, list[tuple[Chain, Cell]]] = defaultdict(list)
    loop_of: dict[Any, Hashable] = {}
    for chain in chains:
        for cell in chain.cells:
            for turn in steps.cells.around(cell):
                cells_in[turn].append((chain, cell))
                loop_of[turn] = turn.loop or turn.source
            for step in steps_from(cell.step):
                cells_in[step].append((chain, cell))
    with_cells = Counter(loop_of.values())
    is_long = {scope: len({chain for chain, _ in own}) < len(own) for scope, own in cells_in.items()}
    long_loops = {loop for turn, loop in loop_of.items() if is_long[turn] or (with_cells[loop] < 2 and not turn.loop)}

    found: dict[Call, tuple[Cell, ...]] = {}
    penalties = set[Value]()  # made of weights alone. In a loop over chunks of one step, they still belong to none
    for call in outside:
        if all(x in penalties or tape.is_weight(x) or not (x.shape or x in tape.producer) for x in call.inputs):
            penalties.update(call.results)
    for scope, own in cells_in.items():
        if not is_long[scope] and loop_of.get(scope) not in long_loops:
            cells = tuple(sorted((cell for _, cell in own), key=lambda cell: cell.order))
            calls = steps.turns.get(scope) or steps.marks.get(scope) or []  # type: ignore[call-overload]
            found.update({call: cells for call in calls if penalties.isdisjoint(call.results)})
    in_turn: dict[int, list[Cell]] = defaultdict(list)
    for cell in sorted((cell for chain in chains for cell in chain.cells + chain.idle), key=lambda cell: cell.order):
        in_turn[id(cell.turn)].append(cell)
    for turn_cells in in_turn.values():
        found.update(dict.fromkeys(turn_cells[0].turn, tuple(turn_cells)))
    return {call: found[call] for call in outside if call in found}


class Grid:
    """The structure with one loss: the run's own, or the one that `seeds` name."""

    def __init__(self, structure: Structure, seeds: dict[Value, Array]) -> None:
        self.structure, dependence = structure, structure.dependence
        self.losses = Losses(structure.tape, structure.lineage.outside, structure.step_of, seeds, structure.columns)
        self.links: list[Link] = list(structure.links)
        # A run that is all under no_grad has no gradient to stop.
        has_gradients = self.losses.had_backward or any(call.tracked for call in structure.cell_of)
        for part in self.losses.parts:
            sources = {term: dependence.sources(term, elements) for term, elements in part.elements.items()}
            self.links += links_into(dependence, part, sources, has_gradients)

"""The gradient of one loss over the grid: at each value, out of each cell, and along each edge."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from .blocks import Block
from .edges import Edge
from .facts import facts_of
from .losses import Part
from .replay import Totals, passes_gradient, replay
from .structure import Grid

Target = Block | Part


class Flow:
    """One replay of backward, from `seeds`. `parts` are the parts of the loss that they make up.

    To try other cuts than the run's own, it also goes through the calls in `mended`, and stops at each cell's
    port in `stopped`.
    """

    def __init__(
        self, grid: Grid, seeds: Mapping[Value, Array], parts: Sequence[Part],
        mended: frozenset[Call] = frozenset(), stopped: Container[tuple[Block, Value]] = (),
    ) -> None:  # fmt: skip
        self.grid, self.structure, self.seeds, self.parts = grid, grid.structure, seeds, set(parts)
        self.mended = mended
        self.sent: dict[Block, Totals] = defaultdict(Totals)  # by each cell, to what it read from outside
        owner, home = self.structure.owner, self.structure.home

        def note(call: Call, i: int, grad: Array) -> bool:
            cell, value = owner.get(call), call.inputs[i]
            if cell is not None and home.get(value) is not cell:
                self.sent[cell].add(value, grad)
            return (cell, value) not in stopped

        self.totals = replay(self.structure.tape, seeds, self.passes, note)

    def passes(self, call: Call) -> bool:
        return passes_gradient(call) or call in self.mended

    def at(self, value: Value) -> Array:
        """∂L/∂value. What was made under no_grad gets none, however it is used later."""
        call = self.structure.tape.maker.get(value)
        is_reached = call is None or call.tracked or value.requires_grad
        return self.totals[value] if is_reached else np.zeros(value.shape, value.dtype)

    def passing_by(self, cell: Block) -> list[Array]:
        """For each part of the state, the gradient in the rows that have ended: the cell's work is not used there."""
        passing = []
        for name, carried in cell.carried.items():
            computed = cell.computed[name]
            if carried is not computed and carried.shape == computed.shape:
                used = replay(self.structure.tape, {carried: np.ones(carried.shape)}, cell.calls.__contains__)[computed]
                passing.append(np.where(used == 0, self.at(carried), 0))
        return passing

    @cached_property
    def along_edges(self) -> dict[Edge, Array]:
        """The gradient that goes back along each edge. At a cut, the one that is stopped."""
        grads: dict[Edge, Array] = {}
        through_glue: dict[tuple[Target, bool], list[Edge]] = defaultdict(list)
        for edge in self.grid.edges:
            if edge.passage == "choice" or (isinstance(edge.target, Part) and edge.target not in self.parts):
                continue
            if isinstance(edge.target, Block) and edge.ports == [edge.value]:
                grads[edge] = self.sent[edge.target][edge.value]
            else:
                through_glue[edge.target, edge.as_state].append(edge)
        for passage, through in ("open", self._is_open_glue), ("cut", self._is_smooth_glue):
            groups = [[edge for edge in edges if edge.passage == passage] for edges in through_glue.values()]
            for batch in _with_no_source_in_common(groups):
                arrived = replay(self.structure.tape, self.sent_by(batch), through)
                grads.update({edge: arrived[edge.value] for edge in batch})
        return grads

    def sent_by(self, edges: Iterable[Edge], scale: Callable[[Target], float] = lambda target: 1) -> dict[Value, Array]:
        """What these edges' targets put on their ports."""
        entrances = {(edge.target, port): None for edge in edges for port in edge.ports}
        parts = {target: None for target, _ in entrances if isinstance(target, Part)}
        sent = self.grid.losses.seeds_of(parts, scale)
        for target, port in entrances:
            if isinstance(target, Block):
                sent[port] = sent.get(port, 0) + scale(target) * self.sent[target][port]
        return sent

    def _is_open_glue(self, call: Call) -> bool:
        return call not in self.structure.owner and self.passes(call)

    def _is_smooth_glue(self, call: Call) -> bool:
        return call not in self.structure.owner and (call.vjp is not None or facts_of(call).cuts)

    def to_the_cells(self, seeds: Mapping[Value, Array]) -> Totals:
        return replay(self.structure.tape, seeds, self._is_open_glue)


def _with_no_source_in_common(groups: Iterable[list[Edge]]) -> list[list[Edge]]:
    """Targets whose gradients cannot meet are replayed together: usually in one pass, not T."""
    batches: list[tuple[set[Value], list[Edge]]] = []
    for edges in filter(None, groups):
        values = {edge.value for edge in edges}
        batch = next((batch for batch in batches if values.isdisjoint(batch[0])), None)
        if batch is None:
            batches.append(batch := (set(), []))
        batch[0].update(values)
        batch[1].extend(edges)
    return [edges for _, edges in batches]

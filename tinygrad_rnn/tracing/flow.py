"""The gradient of one loss over the grid: at each value, out of each cell, and along each link."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from .cells import Cell
from .facts import facts_of
from .grid import Grid
from .links import Link
from .losses import Output
from .replay import Totals, passes_gradient, replay

Target = Cell | Output


class Flow:
    """One replay of backward, from `seeds`. `parts` are the parts of the loss that they make up.

    To try other cuts than the run's own, it also goes through the calls in `ignored_cuts`, and stops at the input of
    each cell or call in `stopped`.
    """

    def __init__(
        self, grid: Grid, seeds: Mapping[Value, Array], parts: Sequence[Output],
        ignored_cuts: frozenset[Call] = frozenset(), stopped: Container[tuple[Cell | Call, Value]] = (),
    ) -> None:  # fmt: skip
        self.grid, self.structure, self.seeds, self.parts = grid, grid.structure, seeds, set(parts)
        self.ignored_cuts = ignored_cuts
        self.sent: dict[Cell, Totals] = defaultdict(Totals)  # by each cell, to what it read from outside
        cell_of, producing_cell = self.structure.cell_of, self.structure.producing_cell

        def note(call: Call, i: int, grad: Array) -> bool:
            cell, value = cell_of.get(call), call.inputs[i]
            if cell is not None and producing_cell.get(value) is not cell:
                self.sent[cell].add(value, grad)
            return (cell or call, value) not in stopped

        self.totals = replay(self.structure.tape, seeds, self.passes, note)

    def passes(self, call: Call) -> bool:
        return passes_gradient(call) or call in self.ignored_cuts

    def at(self, value: Value) -> Array:
        """∂L/∂value. What was made under no_grad gets none, however it is used later."""
        call = self.structure.tape.producer.get(value)
        is_reached = call is None or call.tracked or value.requires_grad
        return self.totals[value] if is_reached else np.zeros(value.shape, value.dtype)

    def passing_by(self, cell: Cell) -> list[Array]:
        """For each part of the state, the gradient in the rows that have ended: the cell's work is not used there."""
        passing = []
        for name, carried in cell.carried.items():
            computed = cell.computed[name]
            if carried is not computed and carried.shape == computed.shape:
                used = replay(self.structure.tape, {carried: np.ones(carried.shape)}, cell.calls.__contains__)[computed]
                passing.append(np.where(used == 0, self.at(carried), 0))
        return passing

    @cached_property
    def along_links(self) -> dict[Link, Array]:
        """The gradient that goes back along each link. At a cut, the one that is stopped."""
        grads: dict[Link, Array] = {}
        indirect: dict[tuple[Target, bool], list[Link]] = defaultdict(list)
        for link in self.grid.links:
            if link.passage == "choice" or (isinstance(link.target, Output) and link.target not in self.parts):
                continue
            if isinstance(link.target, Cell) and link.inputs == [link.value]:
                grads[link] = self.sent[link.target][link.value]
            else:
                indirect[link.target, link.as_state].append(link)
        for passage, through in ("open", self._is_open_outside), ("cut", self._is_smooth_outside):
            groups = [[link for link in links if link.passage == passage] for links in indirect.values()]
            for batch in _with_no_source_in_common(groups):
                arrived = replay(self.structure.tape, self.sent_by(batch), through)
                grads.update({link: arrived[link.value] for link in batch})
        return grads

    def sent_by(self, links: Iterable[Link], scale: Callable[[Target], float] = lambda target: 1) -> dict[Value, Array]:
        """What these links' targets send to their inputs."""
        entrances = {(link.target, value): None for link in links for value in link.inputs}
        parts = {target: None for target, _ in entrances if isinstance(target, Output)}
        sent = self.grid.losses.seeds_of(parts, scale)
        for target, value in entrances:
            if isinstance(target, Cell):
                sent[value] = sent.get(value, 0) + scale(target) * self.sent[target][value]
        return sent

    def _is_open_outside(self, call: Call) -> bool:
        return call not in self.structure.cell_of and self.passes(call)

    def _is_smooth_outside(self, call: Call) -> bool:
        return call not in self.structure.cell_of and (call.vjp is not None or facts_of(call).cuts)

    def to_the_cells(self, seeds: Mapping[Value, Array]) -> Totals:
        return replay(self.structure.tape, seeds, self._is_open_outside)


def _with_no_source_in_common(groups: Iterable[list[Link]]) -> list[list[Link]]:
    """Targets whose gradients cannot meet are replayed together: usually in one pass, not T."""
    batches: list[tuple[set[Value], list[Link]]] = []
    for links in filter(None, groups):
        values = {link.value for link in links}
        batch = next((batch for batch in batches if values.isdisjoint(batch[0])), None)
        if batch is None:
            batches.append(batch := (set(), []))
        batch[0].update(values)
        batch[1].extend(links)
    return [links for _, links in batches]

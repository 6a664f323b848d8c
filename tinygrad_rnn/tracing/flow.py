"""The gradient of one loss over the grid: at each cell, along each link, and into each weight."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..autograd.arrays import Array
from ..autograd.graph import Value
from ..norms import joint_norm
from .bands import Band
from .cells import Cell
from .grid import Grid, Link
from .losses import Output
from .reach import Via
from .tape import Call, Totals, passes_gradient


class Flow:
    """One replay of backward, from `seeds`. `outputs` are the parts of the loss that they make up."""

    def __init__(self, grid: Grid, seeds: Mapping[Value, Array], outputs: Sequence[Output]) -> None:
        self.grid, self.outputs = grid, set(outputs)
        self.sent: dict[Cell, Totals] = defaultdict(Totals)  # by each cell, to what it read from outside

        def note(call: Call, value: Value, grad: Array) -> bool:
            if (cell := grid.owner.get(call)) and grid.reach.cell_of(value) is not cell:
                self.sent[cell].add(value, grad, call.op)
            return True

        self.totals = grid.tape.replay(seeds, passes_gradient, note)

    def share(self, weight: Value, sender: Cell | Output) -> Array | None:
        """What one cell or loss adds to the weight's gradient, directly or through glue. None if it has no part."""
        values = sender.ports if isinstance(sender, Cell) else sender.parts
        ports = [port for port in values if weight in self.grid.reach.ends(port)]
        if not ports or (isinstance(sender, Output) and sender not in self.outputs):
            return np.zeros(weight.shape, weight.dtype) if ports else None
        if isinstance(sender, Output):
            return self._through_glue(self.grid.terms.seeds_of([sender]))[weight]
        if ports == [weight]:
            return self.sent[sender][weight]
        return self._through_glue({port: self.sent[sender][port] for port in ports})[weight]

    def shares(self, weights: Sequence[Value], cell: Cell) -> list[Array]:
        found = [self.share(weight, cell) for weight in weights]
        return [np.zeros(w.shape, w.dtype) if share is None else share for w, share in zip(weights, found)]

    @np.errstate(all="ignore")
    def weight_grads(self, weight: Value) -> Array:
        """dW_t for each column of the bands where the weight is at work."""
        shares: dict[int, Array] = {}
        bands: set[Band] = set()
        senders: list[Cell | Output] = [*self.grid.cells, *self.grid.outputs]
        for sender in senders:
            if (share := self.share(weight, sender)) is not None:
                shares[sender.column] = shares[sender.column] + share if sender.column in shares else share
                cells = [sender] if isinstance(sender, Cell) else map(self.grid.reach.cell_of, sender.sources)
                bands.update(self.grid.band_of[cell] for cell in cells if cell)
        columns = sorted({cell.column for band in bands for cell in band.cells})
        zero = np.zeros(weight.shape, weight.dtype)
        return np.array([shares.get(column, zero) for column in columns])

    @cached_property
    def link_norms(self) -> dict[Link, float]:
        """The size of the gradient that goes back along each link. At a cut, of the one that is stopped."""
        norms = {}
        indirect: dict[tuple[Cell | Output, bool], list[Link]] = defaultdict(list)
        for link in self.grid.links:
            if isinstance(link.target, Output) and link.target not in self.outputs:
                continue
            if isinstance(link.target, Cell) and link.ports == link.values:
                norms[link] = joint_norm([self.sent[link.target][port] for port in link.ports])
            elif isinstance(link.target, Cell) and link.via & (Via.CHOICE | Via.DETACH) == Via.DETACH:
                seeds = {port: self.sent[link.target][port] for port in link.ports}
                uncut = self.grid.tape.replay(seeds, lambda call: call not in self.grid.owner)
                norms[link] = joint_norm([uncut[value] for value in link.values])
            elif not link.via & (Via.CHOICE | Via.DETACH):
                indirect[link.target, link.as_state].append(link)
        for batch in _with_no_source_in_common(indirect.values()):
            seeds = self.grid.terms.seeds_of(list({k.target: None for k in batch if isinstance(k.target, Output)}))
            for link in batch:
                if isinstance(link.target, Cell):
                    seeds.update({port: self.sent[link.target][port] for port in link.ports})
            arrived = self._through_glue(seeds)
            norms.update({link: joint_norm([arrived[value] for value in link.values]) for link in batch})
        return norms

    def _through_glue(self, seeds: Mapping[Value, Array]) -> Totals:
        return self.grid.tape.replay(seeds, lambda call: passes_gradient(call) and call not in self.grid.owner)


def _with_no_source_in_common(groups: Iterable[list[Link]]) -> list[list[Link]]:
    """Targets whose gradients cannot meet are replayed together: usually in one pass, not T."""
    batches: list[tuple[set[Value], list[Link]]] = []
    for links in groups:
        values = {value for link in links for value in link.values}
        batch = next((batch for batch in batches if values.isdisjoint(batch[0])), None)
        if batch is None:
            batches.append(batch := (set(), []))
        batch[0].update(values)
        batch[1].extend(links)
    return [links for _, links in batches]

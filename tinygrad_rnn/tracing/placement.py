"""Where each cell stands: time runs to the right, and depth upward.

A chain that reads another layer step by step stands above it. Any other starts after all that it reads.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from ..tensors import Value
from .cells import Ambiguous, Cell, Chain, Layer
from .labels import INDIRECT
from .links import Link

Weights = Callable[[Chain], tuple[list[Value], frozenset[Value]]]  # a layer's `weights` and `known_by`


class Placement:
    def __init__(self, chains: Sequence[Chain], weights: Weights, links: Mapping[Cell, Sequence[Link]]) -> None:
        self.layers: list[Layer] = []
        self.layer_of: dict[Cell, Layer] = {}
        self._links, self._chain_of = links, {cell: chain for chain in chains for cell in chain.cells}
        self._in_turn: dict[int, list[Cell]] = defaultdict(list)  # for each of the user's turns
        for cell in (cell for cell in self._chain_of if cell.turn):
            self._in_turn[id(cell.turn)].append(cell)
        self._ends: dict[Layer, int] = defaultdict(int)
        self._read_until: dict[Layer, int] = defaultdict(int)  # the end of all that was computed from each so far
        self._behind: dict[Chain, set[Layer]] = {}
        for chain in chains:
            self._place(chain, *weights(chain))
        origin = min(cell.column for cell in self.layer_of)
        for cell in self.layer_of:
            cell.column -= origin
        _assign_rows(self.layers)

    def _place(self, chain: Chain, weights: list[Value], known_by: frozenset[Value]) -> None:
        cells, placed = chain.cells, self.layer_of
        continued = [link.source for link in self._links[cells[0]] if link.as_state and link.source in placed]
        beside = [other for cell in cells for other in self._in_turn[id(cell.turn)] if other in placed]
        other_rows = {placed[other] for other in beside}
        same = [layer for layer in self.layers if layer.known_by == known_by and layer not in other_rows]
        own = next((placed[source] for source in continued if placed[source] in same), None)
        if own and any(source is not self._chain_of[source].cells[-1] for source in continued):
            raise Ambiguous(
                "A layer goes on from the state of a step in the middle of its earlier run, as windows that overlap "
                "do, and the grid has one place for each step. Put `with tr.trace_steps():` around one window."
            )
        rows = self._in_turn[id(cells[0].turn)] or cells[:1]
        starts = [link.source for row in rows for link in self._links[row] if link.as_state and link.source in placed]
        earliest = max([chain.earliest, *map(self._after, starts)])
        read = self._sources(cells)
        if all(link.passage == "choice" for cell in cells for link in self._links[cell] if not link.as_state):
            read = {layer: sources for layer, sources in read.items() if layer not in same}  # it scores its own samples
        below = {
            layer: [source.column for source in sources.values()]
            for layer, sources in read.items()
            if self._is_read_step_by_step(list(sources.values()), chain, same)
            if all(source.column >= earliest for source in sources.values())
        }
        aligned = max((columns for columns in below.values() if len(columns) == len(cells)), default=None)
        if aligned and not chain.is_numbered and (aligned[0] > aligned[-1]) != chain.reverse and len(cells) > 1:
            chain.turn_round()

        depth = own.depth if own else max([chain.depth, *(layer.depth + 1 for layer in below)])
        layer = next((layer for layer in same if (layer.depth, layer.reverse) == (depth, chain.reverse)), None)
        if layer is None:
            self.layers.append(layer := Layer(weights, depth, chain.reverse, known_by))

        first_t = min(cell.t for cell in cells)
        lead = first_t - min(cell.t for cell in cells + chain.idle)
        earliest = max(earliest, self._ends[layer], 0 if beside or below else self._read_until[layer]) + lead
        if beside:  # its turns are another row's too
            start = beside[0].column - beside[0].t + first_t
        elif below:
            start = min(map(min, below.values()))
        else:
            sources = [one for row in rows for one in self._context(self._chain_of[row])]
            sources += [one for own in read.values() for one in own.values()]
            sources += [link.source for cell in cells for link in self._links[cell] if link.source in placed]
            start = lead + max(map(self._after, sources), default=0)
        start = max(start, earliest, first_t if chain.is_numbered else 0)
        if aligned and min(aligned) >= earliest and not (beside or chain.is_numbered):
            columns = aligned  # each cell stands above the one that it reads
        else:
            columns = [start + cell.t - first_t for cell in cells]
        columns = columns + [columns[0] + cell.t - cells[0].t for cell in chain.idle]
        self._ends[layer] = max(columns) + 1
        earlier = {self._chain_of[link.source] for cell in cells for link in self._links[cell] if link.source in placed}
        self._behind[chain] = {layer}.union(*map(self._behind.__getitem__, earlier))
        for other in self._behind[chain]:
            self._read_until[other] = max(self._read_until[other], self._ends[layer])
        for cell, column in zip(cells + chain.idle, columns):
            cell.column = column
            placed[cell] = layer
        layer.cells += sorted(cells, key=lambda cell: cell.column)

    def _after(self, source: Cell) -> int:
        """The first column after all that the cell has read. Going right to left, it has read those to its right."""
        chain = self._chain_of[source]
        return (chain.cells[0] if chain.reverse else source).column + 1

    def _context(self, chain: Chain) -> list[Cell]:
        """The cells that it reads in the same way at every step."""
        read = [set(sources.values()) for sources in self._sources(chain.cells).values() if len(sources) > 1]
        return [sources.pop() for sources in read if len(sources) == 1]

    def _sources(self, cells: list[Cell]) -> dict[Layer, dict[Cell, Cell]]:
        """For each layer so far, the cell that each of these takes its input from: most directly, and then last.

        If they read a window that moves along a run as long as their own, as a convolution does, it is their own step.
        """
        read: dict[Layer, dict[Cell, Cell]] = defaultdict(dict)
        window = {link.source for link in self._links[cells[-1]] if not _indirection(link)}
        runs = {self._chain_of[source] for source in window}
        windowed = {run for run in runs if len(run.cells) == len(cells) and not window.issuperset(run.cells)}
        for cell in cells:
            # A row may get its input from an op in the row above it, which is not placed yet.
            mates = {link.source for link in self._links[cell] if cell.turn and link.source.turn is cell.turn}
            unplaced = [mate for mate in mates if mate not in self.layer_of]
            links = [link for reader in [cell, *unplaced] for link in self._links[reader]]
            own_step = {link for link in links if link.source.t == cell.t and self._chain_of[link.source] in windowed}
            for link in sorted(links, key=lambda link: (-_indirection(link), link in own_step, link.source.column)):
                if not link.as_state and link.source in self.layer_of:
                    read[self.layer_of[link.source]][cell] = link.source
        return read

    def _is_read_step_by_step(self, sources: list[Cell], chain: Chain, same: list[Layer]) -> bool:
        """A layer that reads what came of itself keeps its place, unless it reads all from one run, as if tied."""
        (cell, *others), source = chain.cells, sources[-1]
        is_fed_back = same and same[0] in self._behind[self._chain_of[source]]
        reads_one_run = len(sources) == len(chain.cells) > 1 and len(set(map(self._chain_of.get, sources))) == 1
        if is_fed_back and same[0].depth <= self.layer_of[source].depth and not reads_one_run:
            return False
        if others:
            changes = [b.column - a.column for a, b in pairwise(sources)]
            return bool(changes) and (min(changes) > 0 or max(changes) < 0)
        # One step shows no pace. It stands above another single step, or above the layer that its own stands above.
        if same or chain.is_slow:
            return True
        is_single = len(self._chain_of[source].cells) == 1
        if is_single and chain.is_numbered and not (cell.before or chain.depth) and source.turn is not cell.turn:
            if cell.t == source.t:
                raise Ambiguous(
                    f"Two blocks are marked as step {cell.t}, and the second may be a layer above the first or a step "
                    f"after it. Write `tr.step({cell.t}, layer=1)` or `tr.step({cell.t + 1})` there."
                )
            return False
        return is_single or source.turn is cell.turn


def _indirection(link: Link) -> int:
    """After a norm or attention across time, each step reads all the others too, but only by way of these."""
    return min((via & INDIRECT).bit_count() for via in link.paths)


def _assign_rows(layers: list[Layer]) -> None:
    """Layers of one depth and direction share a row where they do not overlap, as an encoder and decoder do."""
    rows: list[list[Layer]] = []
    for layer in sorted(layers, key=lambda layer: (layer.depth, layer.reverse)):
        free = [number for number, row in enumerate(rows) if all(_fit_together(layer, other) for other in row)]
        layer.row = free[0] if free else len(rows)
        if not free:
            rows.append([])
        rows[layer.row].append(layer)


def _fit_together(a: Layer, b: Layer) -> bool:
    apart = a.columns.start >= b.columns.stop or b.columns.start >= a.columns.stop
    return apart and (a.depth, a.reverse) == (b.depth, b.reverse)

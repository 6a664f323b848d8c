"""Which way a layer runs, where nothing declares it: by the order of its inputs, or by how its outputs are used."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence

import numpy as np

from ..tensors import Value
from .cells import Ambiguous, Cell, Chain, Layer, inputs_of
from .dependence import Dependence
from .tape import Tape


def goes_backward(tape: Tape, cells: Sequence[Cell]) -> bool:
    """Whether a loop takes its inputs from the last to the first."""
    reading = Counter(value for cell in cells for value in inputs_of(cell.turn))
    items = {
        value for value, turns in reading.items() if turns == 1 and _appeared(tape, value) < cells[0].turn[0].order
    }
    positions = [dict(_positions(tape, cell, items)) for cell in cells]
    series = [[own[key] for own in positions] for key in positions[0] if all(key in own for own in positions)]
    changing = [one for one in series if len(set(one)) == len(cells) > 1]
    return bool(changing) and all(one == sorted(one, reverse=True) for one in changing)


def _positions(tape: Tape, cell: Cell, items: Container[Value]) -> Iterator[tuple[Hashable, tuple[int, ...]]]:
    """For each read of a sequence: the index, as in `xs[t]`, or else when the item first appeared, before the loop."""
    for call in tape.behind(cell.carried.values(), set(cell.turn).__contains__):
        for i, value in enumerate(call.inputs):
            key = tape.sites[call].place, call.op, i
            if "key" in call.options and i == 0 and value not in tape.parameters:
                starts = [part.start if isinstance(part, slice) else part for part in call.options["key"]]
                yield key, tuple(int(start) for start in starts if isinstance(start, (int, np.integer)))
            elif value in items:
                yield key, (_appeared(tape, value), value.index)


def _appeared(tape: Tape, value: Value) -> int:
    return (tape.producer.get(value) or tape.readers[value][0]).order


def flipped_beside_another(chains: list[Chain], layer_of: dict[Cell, Layer], dependence: Dependence) -> set[Chain]:
    """Those whose outputs are joined with another's of the same depth, its first with the other's last."""
    forward = [(layer.depth, layer.columns) for layer in set(layer_of.values()) if not layer.reverse]
    if len(set(forward)) == len(forward):
        return set()
    chain_of = {cell: chain for chain in chains for cell in chain.cells if not chain.reverse}
    pairs: dict[tuple[Chain, Chain], set[tuple[int, int]]] = defaultdict(set)
    for label in {one for labels in dependence.all() for one in np.unique(labels).tolist()}:
        cells = sorted(dependence.labels.few_cells(label), key=lambda cell: cell.order)
        if len(cells) == 2 == len({chain_of.get(cell) for cell in cells} - {None}):
            a, b = cells
            if layer_of[a].depth == layer_of[b].depth:
                pairs[chain_of[a], chain_of[b]].add((a.column, b.column))
    flipped = set()
    for (_, second), columns in pairs.items():
        if any(a < b for a, b in columns) and any(a > b for a, b in columns):
            if 2 * max(Counter(a + b for a, b in columns).values()) <= len(columns) or second.is_numbered:
                raise Ambiguous(
                    "Early steps of one layer are joined with late steps of another, and nothing shows which way "
                    "time runs. Use bidirectional=True, tr.unroll(…, reverse=True), or `with tr.step(t):`."
                )
            flipped.add(second)
    return flipped


def is_mirrored(layers: list[Layer], dependence: Dependence) -> bool:
    """Whether the top layer stands reversed, and nothing flips its outputs back. Its own order is then that of time."""
    top = [layer for layer in layers if layer.depth == max(other.depth for other in layers)]
    if not all(layer.reverse for layer in top) or len({layer.columns for layer in layers}) > 1:
        return False
    for labels in dependence.all():
        first, last = (dependence.labels.few_cells(int(label)) for label in np.ravel(labels)[[0, -1]])
        if any(layer.cells[0] in first - last and layer.cells[-1] in last - first for layer in top):
            return False
    return True

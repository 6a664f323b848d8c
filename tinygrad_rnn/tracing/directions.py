"""How layers lie in time, where nothing declares it: by the order of their inputs, or by how their outputs are used."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..tensors import Value
from .cells import Ambiguous, Cell, Chain, Layer, inputs_of
from .dependence import Dependence
from .facts import facts_of
from .labels import QUERY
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


def correct(chains: list[Chain], layer_of: dict[Cell, Layer], dependence: Dependence, is_directed: bool) -> bool:
    """Compare a first placement with how the outputs are used, and change the chains to fit. Whether any changed.

    `is_directed` says that the user's code shows which way some chain runs.
    """
    layers = set(layer_of.values())
    forward = [(layer.depth, t) for layer in layers if not layer.reverse for t in layer.columns]
    flipped, decoders = set[Chain](), False
    if len(set(forward)) < len(forward):  # some stand side by side
        decoders = _delay_a_decoder(chains, dependence)
        flipped = _flipped(chains, layer_of, _joined_cells(dependence))
        flipped |= _given_flipped_inputs(dependence.tape, chains, layer_of)
    if not (flipped or is_directed) and _is_mirrored(layers, dependence):
        flipped = set(chains)
    for chain in flipped:
        chain.turn_round()
    return bool(flipped) or decoders


def _delay_a_decoder(chains: list[Chain], dependence: Dependence) -> bool:
    """A step that attends to the whole of an earlier layer comes after it, even if its state starts afresh."""
    chain_of, found = {cell: chain for chain in chains for cell in chain.cells}, False
    for cells in map(dependence.cells, {one for own in dependence.of_all_arrays() for one in np.unique(own).tolist()}):
        last = max(cells, key=lambda cell: cell.order, default=None)
        if last is None or last is not chain_of[last].cells[0] or not any(QUERY in via for via in cells[last]):
            continue
        whole = [chain for chain in chains if len(chain.cells) > 1 and all(cell in cells for cell in chain.cells)]
        for chain in chains[chains.index(whole[-1]) + 1 :] if whole else ():
            chain.earliest, found = max(cell.column for cell in whole[-1].cells) + 1, True
    return found


def _joined_cells(dependence: Dependence) -> Iterator[list[Cell]]:
    """The pairs of cells whose values some op sets side by side, or combines element by element."""
    for call in dependence.outside:
        if len(call.inputs) == 2 and (facts_of(call).joins or facts_of(call).elementwise) and call.results[0].shape:
            rows = [np.resize(dependence.of(value), value.shape or 1)[..., :1] for value in call.inputs]
            with suppress(ValueError):  # as when two sequences are joined end to end
                for pair in np.unique(np.stack(np.broadcast_arrays(*rows), -1).reshape(-1, 2), axis=0).tolist():
                    yield [cell for label in pair for cell in dependence.cells(label)]


def _flipped(chains: list[Chain], layer_of: dict[Cell, Layer], joined: Iterable[list[Cell]]) -> set[Chain]:
    """Those whose outputs are joined with another's of the same depth, its first with the other's last."""
    chain_of = {cell: chain for chain in chains for cell in chain.cells if not chain.reverse}
    pairs: dict[tuple[Chain, Chain], set[tuple[int, int]]] = defaultdict(set)
    for a, b in (sorted(cells, key=lambda cell: cell.order) for cells in joined if len(cells) == 2):
        if len({chain_of.get(a), chain_of.get(b)} - {None}) == 2 and layer_of[a].depth == layer_of[b].depth:
            pairs[chain_of[a], chain_of[b]].add((a.column, b.column))
    flipped = set()
    for (first, second), columns in pairs.items():
        cross = any(a < b for a, b in columns) and any(a > b for a, b in columns)
        are_all_pairs = len(columns) == len(first.cells) * len(second.cells)  # as in a transducer. That shows nothing
        if first.earliest == second.earliest and cross and not are_all_pairs:
            if 2 * max(Counter(a + b for a, b in columns).values()) <= len(columns) or second.is_numbered:
                raise Ambiguous(
                    "Early steps of one layer are joined with late steps of another, and nothing shows which way "
                    "time runs. Use bidirectional=True, tr.unroll(…, reverse=True), or `with tr.step(t):`."
                )
            flipped.add(second)
    return flipped


def _given_flipped_inputs(tape: Tape, chains: list[Chain], layer_of: dict[Cell, Layer]) -> set[Chain]:
    """Those that read a flipped copy of what another layer, beside them, reads as it is."""
    in_cells = {call for cell in layer_of for call in cell.calls}
    free = [chain for chain in chains if not (chain.reverse or chain.is_numbered)]
    behind = {chain: tape.behind(chain.cells[0].inputs, lambda call: call not in in_cells) for chain in free}
    flips = {chain: {call.inputs[0] for call in behind[chain] if facts_of(call).reverses} for chain in free}
    plain = {value for chain in free if not flips[chain] for call in behind[chain] for value in call.inputs}
    return {chain for chain in free if not flips[chain].isdisjoint(plain)}


def _is_mirrored(layers: set[Layer], dependence: Dependence) -> bool:
    """Whether the top layer stands reversed, and nothing flips its outputs back. Its own order is then that of time."""
    layers = {layer for layer in layers if dependence.tape.may_reach_the_loss(layer.cells[0].calls[-1])} or layers
    top = [layer for layer in layers if layer.depth == max(other.depth for other in layers)]
    if not all(layer.reverse for layer in top) or len({layer.columns for layer in layers}) > 1:
        return False
    for labels in dependence.of_all_arrays():
        first, last = (dependence.cells(int(label)).keys() for label in np.ravel(labels)[[0, -1]])
        if any(layer.cells[0] in first - last and layer.cells[-1] in last - first for layer in top):
            return False
    return True

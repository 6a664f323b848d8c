"""Sorting `tr.step` blocks into loops. Blocks that use the same weights are one layer's, whatever `layer=` says."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from ...tensors import Value
from ..cells import Cell, Loop, inputs_of
from ..lineage import Lineage
from ..tape import Tape


@dataclass
class _Group:
    slot: tuple[int, int]  # the layer, and the rank among equal blocks of one step
    weights: set[Value]
    blocks: list[Cell]


def chains_of_marked_steps(tape: Tape, blocks: list[Cell], all_cells: list[Cell]) -> list[list[Loop]]:
    """Each chain is the loops of one layer: its chunks, or its sequences."""
    if not blocks:
        return []
    for block in blocks:
        assert block.step is not None
        block.t = block.step.t
    groups: list[_Group] = []
    for block, weights in zip(blocks, _shared_weights(tape, blocks, all_cells)):
        slot = _layer(block), 0
        group = next((group for group in groups if group.slot == slot and _are_alike(group.weights, weights)), None)
        if group is None:
            groups.append(group := _Group(slot, set(), []))
        group.weights |= weights
        group.blocks.append(block)
    merged = _with_alternating_merged([part for group in groups for part in _by_rank(group.blocks)])
    return [_loops(blocks) for blocks in merged]


def _layer(block: Cell) -> int:
    return block.step.layer if block.step else 0


def _shared_weights(tape: Tape, blocks: list[Cell], all_cells: list[Cell]) -> list[set[Value]]:
    """For each block, the weights and other leaves that it has in common with other steps."""
    lineage = Lineage(tape, {call for cell in all_cells for call in cell.calls})
    used = []
    for block in blocks:
        calls = tape.calls_in(block.core) if block.core else block.calls
        ports = inputs_of(calls)
        leaves = {port for port in ports if port not in tape.producer and not _is_a_zero_start(tape, port)}
        used.append(leaves & tape.parameters if block.core else leaves.union(*map(lineage.weights, ports)))
    steps_using: dict[Value, list[int]] = defaultdict(list)
    for block, values in zip(blocks, used):
        for value in values:
            steps_using[value].append(block.t)
    # What several blocks read at a single t is that step's input, unless t never changes.
    t_changes = len({block.t for block in blocks}) > 1
    shared = {value for value, steps in steps_using.items() if len(set(steps) if t_changes else steps) > 1}
    # The layers of a one-step decoder share nothing, so their own weights tell them apart.
    alone = [(block, values) for block, values in zip(blocks, used) if shared.isdisjoint(values)]
    if len(alone) > 1 and len({block.t for block, _ in alone}) == 1:
        shared.update(value for _, values in alone for value in values if tape.is_weight(value))
    return [values if block.core else values & shared for block, values in zip(blocks, used)]


def _is_a_zero_start(tape: Tape, leaf: Value) -> bool:
    return not tape.is_weight(leaf) and not tape.data[leaf].any()


def _are_alike(first: set[Value], second: set[Value]) -> bool:
    """A first step may lack a weight, and a last one may use another."""
    return first == second or (bool(first and second) and (first < second or second < first))


def _by_rank(blocks: list[Cell]) -> list[list[Cell]]:
    """t = 0, 0, 1, 1, 2, 2 is two layers with the same weights."""
    repeats = [len(list(same)) for _, same in groupby(blocks, lambda block: block.t)]
    depth = repeats[0] if len(repeats) > 1 and len(set(repeats)) == 1 else 1
    return [blocks[rank::depth] for rank in range(depth)]


def _with_alternating_merged(groups: list[list[Cell]]) -> list[list[Cell]]:
    """Cells that take turns, one on even steps and one on odd, make one loop."""
    merged: list[list[Cell]] = []
    for blocks in groups:
        other = next((other for other in merged if _take_turns(other, blocks)), None)
        if other is None:
            merged.append(blocks)
        else:
            other[:] = sorted(other + blocks, key=lambda block: block.span.start)
    return merged


def _take_turns(earlier: list[Cell], later: list[Cell]) -> bool:
    interleaved = later[0].span.start < earlier[-1].span.start
    no_step_in_common = {block.t for block in earlier}.isdisjoint(block.t for block in later)
    return interleaved and no_step_in_common and _layer(earlier[0]) == _layer(later[0])


def _loops(blocks: list[Cell]) -> list[Loop]:
    """A loop begins again when its t repeats."""
    loops: list[Loop] = []
    seen: set[int] = set()
    for block in blocks:
        if not loops or block.t in seen:
            loops.append(Loop([], _layer(block), numbered_by_user=True))
            seen = set()
        loops[-1].cells.append(block)
        seen.add(block.t)
    for loop in loops:
        loop.reverse = loop.cells[0].t > loop.cells[-1].t
    return loops

"""Exploding and vanishing: a gradient that grows or fades on its way back through the steps."""

import math
from collections.abc import Iterator

import numpy as np

from ..tracing.cells import Layer
from ..tracing.grid import Grid, Structure
from ..tracing.snapshot import Snapshot
from .reach import Reach, Reaches
from .report import Finding, counted, layer_in_words, steps_of

EXPLODED = 1e3  # times the size that it entered with
REACHED = 1e-3  # a step is reached if this much is left
VANISHED = 1e-6  # float32 keeps seven digits, so beside a fresh gradient this is all but rounding


def exploding_or_vanishing(grid: Grid, reaches: Reaches) -> Iterator[Finding]:
    attended = _read_by_attention(grid)
    for layer in grid.structure.layers:
        if (way := reaches.of(layer)) is None:
            continue
        place = f"In {layer_in_words(grid.structure, layer)}, the gradient that enters at step {way.cells[0].column}"
        if (way.shares >= EXPLODED).any():
            yield _exploding(layer, way, place)
        elif layer not in attended:  # attention reaches every step directly
            yield from _vanishing(layer, way, place)


def reaches_in_words(structure: Structure, reaches: Reaches) -> Iterator[str]:
    for layer in structure.layers:
        if (way := reaches.of(layer)) and (way.shares >= REACHED).any():
            steps = f"{_reach(way)} of {counted(len(way.cells) - 1, 'step')}"
            yield f"In {layer_in_words(structure, layer)}, the last gradient reaches {steps} back."


def _reach(way: Reach) -> int:
    return int(np.flatnonzero(way.shares >= REACHED).max())


def _exploding(layer: Layer, way: Reach, place: str) -> Finding:
    distance = int(np.argmax(np.where(np.isfinite(way.shares), way.shares, 0))) or 1
    growth = float(way.shares[distance])
    factor = growth ** (1 / distance)
    return Finding(
        "exploding",
        f"{place} is {growth:.2g} times as large {counted(distance, 'step')} back. Each step multiplies it by about "
        f"{factor:.3g}.",
        "Start with smaller recurrent weights, as nn.init.orthogonal_ gives. If they grew in training, lower the "
        "learning rate, and call nn.utils.clip_grad_norm_ before each update: the growth stays, but does less harm.",
        {"growth": growth, "distance": distance, "factor per step": factor},
        layer.depth,
        steps_of(way.cells[: distance + 1]),
    )


def _vanishing(layer: Layer, way: Reach, place: str) -> Iterator[Finding]:
    # An exact 0 out of nowhere is a wall, such as a state that was reset. So look at what is left just before it.
    distance = int(np.flatnonzero(way.shares > 0).max(initial=0))
    left = float(way.shares[distance])
    if not 0 < left < VANISHED:
        return
    reach, factor = _reach(way), left ** (1 / distance)
    bias = round(math.log(len(way.cells)))  # a gate of σ(log n) keeps a third of the state after n steps
    yield Finding(
        "vanishing",
        f"{place} reaches {counted(reach, 'step')} back: beyond that, less than {REACHED:.1%} of it is left. Each step "
        f"multiplies it by about {factor:.2g}, down to {left:.1e} after {counted(distance, 'step')}.",
        "Nothing, if that is as far back as the task looks. If the last steps are padding, pass lengths=. Otherwise "
        f"use a GRU or an LSTM that starts by keeping its state: with H units, add {bias} to bias_hh[H : 2 * H], the "
        f"update or forget gate's. In an LSTM, also take {bias} from bias_hh[:H], the input gate's. A plain RNN does "
        "best with recurrent weights from nn.init.orthogonal_.",
        {"reach": reach, "left": left, "distance": distance, "factor per step": factor},
        layer.depth,
        steps_of(way.cells[reach + 1 :]),
    )


def _read_by_attention(grid: Grid) -> set[Layer]:
    run = Snapshot(grid).run(None)
    links = [link for link in run.links if link.kind == "attention" and link.passage == "open"]
    return {grid.structure.layers[run.cells[link.source].layer] for link in links}

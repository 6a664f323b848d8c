"""Exploding and vanishing: a gradient that grows or fades on its way back through the steps.

Nearly every model forgets, so a gradient that fades is a fact and no fault. It is a fault where no other gradient
takes its place, as a nearer loss's or attention's does, and the first steps teach nothing.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..norms import joint_norm
from ..tracing.cells import Layer
from .batch import Batch
from .reach import Reach, Reaches
from .report import Finding, counted, steps_in_words, steps_of

EXPLODED = 1e3  # times the size that it entered with
REACHED = 1e-3  # a step is reached if this much is left
VANISHED = 1e-6  # float32 keeps seven digits, so beside a fresh gradient this is all but rounding


def exploding_or_vanishing(batch: Batch, reaches: Reaches) -> Iterator[Finding]:
    for layer in batch.structure.layers:
        if path := reaches.of(layer):
            place = f"In {batch.name(layer)}, the gradient that enters at step {path.cells[0].column}"
            if (path.shares >= EXPLODED).any():
                yield _exploding(layer, path, place)
            else:
                yield from _vanishing(batch, layer, path, place)


def reaches_in_words(batch: Batch, reaches: Reaches) -> Iterator[str]:
    for layer in batch.structure.layers:
        if (path := reaches.of(layer)) and (path.shares >= REACHED).any():
            steps = f"{_reach(path)} of {counted(path.steps_to(-1), 'step')}"
            yield f"In {batch.name(layer)}, the last gradient reaches {steps} back."


def _reach(path: Reach) -> int:
    return path.steps_to(np.flatnonzero(path.shares >= REACHED).max())


def _exploding(layer: Layer, path: Reach, place: str) -> Finding:
    peak = int(np.argmax(np.where(np.isfinite(path.shares), path.shares, 0))) or 1
    growth, distance = float(path.shares[peak]), path.steps_to(peak)
    factor = growth ** (1 / distance)
    return Finding(
        "exploding",
        f"{place} is {growth:.2g} times as large {counted(distance, 'step')} back. Each step multiplies it by about "
        f"{factor:.3g}.",
        "Start with smaller recurrent weights, as nn.init.orthogonal_ gives. If they grew in training, lower the "
        "learning rate, and call nn.utils.clip_grad_norm_ before each update: the growth stays, but does less harm.",
        {"growth": growth, "distance": distance, "factor per step": factor},
        layer.depth,
        steps_of(path.cells[: peak + 1]),
    )


def _vanishing(batch: Batch, layer: Layer, path: Reach, place: str) -> Iterator[Finding]:
    # An exact 0 out of nowhere is a wall, such as a state that was reset. So look at what is left just before it.
    last = int(np.flatnonzero(path.shares > 0).max(initial=0))
    left, distance, cells = float(path.shares[last]), path.steps_to(last), path.cells[: last + 1]
    norms = np.array([joint_norm(batch.unpadded(c, batch.grads[x]) for x in c.computed.values()) for c in cells])
    if not (0 < left < VANISHED and norms[-1] < VANISHED * norms.max()):
        return
    reach, factor = _reach(path), left ** (1 / distance)
    lost = steps_of(cells[np.flatnonzero(norms >= VANISHED * norms.max()).max() + 1 :])
    bias = round(math.log(len(path.cells)))  # a gate of σ(log n) keeps a third of the state after n steps
    yield Finding(
        "vanishing",
        f"{place} reaches {counted(reach, 'step')} back: beyond that, less than {REACHED:.1%} of it is left. Each step "
        f"multiplies it by about {factor:.2g}, down to {left:.1e} after {counted(distance, 'step')}. No loss reaches "
        f"{steps_in_words(lost)}, so for now the model learns nothing from the inputs there.",
        "Nothing, if the task does not need those inputs. If the last steps are padding, pass lengths=. Otherwise "
        f"use a GRU or an LSTM that starts by keeping its state: with H units, add {bias} to bias_hh[H : 2 * H], the "
        f"update or forget gate's. In an LSTM, also take {bias} from bias_hh[:H], the input gate's. A plain RNN does "
        "best with recurrent weights from nn.init.orthogonal_.",
        {"reach": reach, "left": left, "distance": distance, "factor per step": factor},
        layer.depth,
        lost,
    )

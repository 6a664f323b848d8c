"""What the pictures say of a layer and its shared weights."""

import math
from collections import Counter
from collections.abc import Sequence

from ..diagnosis.report import counted
from ..tracing.run import Layer, Run, Weight
from .scene import Line
from .style import PAPER
from .text import number

MAX_LIST = 22  # characters


def layer_heading(run: Run, layer: Layer, count_from: int) -> tuple[Line, ...]:
    name = f"layer {layer.depth + count_from}"
    texts = []
    if layer.weights:
        first = next(other for other in run.layers if other.weights == layer.weights)
        if first.depth == layer.depth:
            texts.append(_names([run.weights[weight] for weight in layer.weights]))
        else:
            texts.append(f"the weights of layer {first.depth + count_from}")
        if layer.shared and len(layer.cells) > 1:
            texts.append(f"shared by all {len(layer.cells):,} steps")
        else:
            texts.append("each used at one step" if len(layer.cells) == 1 else "not shared by all steps")
    if layer.weights and run.gradients:
        total = run.gradients.layer_norms.get(run.layers.index(layer))
        texts.append("frozen" if total is None else f"‖Σₜ dWₜ‖ = {number(total)}")
    heading = Line(f"{name} reverse" if layer.reverse else name, 12, PAPER, bold=True)
    return heading, *(Line(text, 9.5, PAPER) for text in texts)


def _names(weights: Sequence[Weight]) -> str:
    """Each by its name if there is room, else their owner's name and their number."""
    names = [weight.name or "" for weight in weights]
    if all(names) and len(", ".join(names)) <= MAX_LIST:
        return ", ".join(names)
    owner, count = Counter(name.rpartition(".")[0] for name in names).most_common(1)[0]
    size = sum(math.prod(weight.shape) for weight in weights)
    return f"{owner[-12:] if owner and count == len(names) else 'W'}: {counted(size, 'weight')}"

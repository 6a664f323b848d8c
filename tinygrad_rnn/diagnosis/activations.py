"""A run's gates and other activations, each with its slope at every step. The slopes come from the ops' own VJPs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..tensors import Array
from ..tensors.watchers import Call
from ..tracing.cells import Cell, Layer
from ..tracing.facts import facts_of
from ..tracing.grid import Structure
from ..tracing.replay import Totals
from .reach import unpadded
from .report import Finding, layer_in_words, steps_of

FLAT = 0.01  # a slope below this: beyond ±3 for tanh, and ±4.6 for a sigmoid


class Use(NamedTuple):
    """One call of an activation. The arrays are (rows, units), without padded rows or any that are not finite."""

    call: Call
    cell: Cell | None
    inputs: Array
    outputs: Array
    slopes: Array
    grads: Array  # of the loss, at the outputs


@dataclass(eq=False)
class Activation:
    name: str
    layer: Layer | None  # None outside the cells, as in an input or output layer
    place: str
    uses: list[Use] = field(default_factory=list)

    def table(self, of: Literal["inputs", "outputs", "slopes", "grads"]) -> Array:
        """(all the steps' rows, units)."""
        return np.concatenate([getattr(use, of) for use in self.uses])

    def finding(self, kind: str, message: str, advice: str, numbers: dict[str, float]) -> Finding:
        if self.layer is None:
            return Finding(kind, message, advice, numbers, names=(self.name,))
        steps = steps_of(use.cell for use in self.uses if use.cell)
        return Finding(kind, message, advice, numbers, self.layer.depth, steps, (self.name,))

    def rectifies(self) -> bool:
        """Whether it is flat only below 0, and near 0 there, as a ReLU is. If the op does not say, the values do."""
        flat = facts_of(self.uses[0].call).flat
        if flat in ("below 0", "at both ends"):
            return flat == "below 0"
        is_flat = self.table("slopes") < FLAT
        return bool((self.table("inputs")[is_flat] <= 0).all() and (abs(self.table("outputs")[is_flat]) < 0.5).all())


def by_layer(activations: Iterable[Activation]) -> Iterable[list[Activation]]:
    """Outside the cells, each is a layer of its own."""
    layers = defaultdict(list)
    for activation in activations:
        layers[activation.layer or activation].append(activation)
    return layers.values()


def find_activations(structure: Structure, whole: Totals) -> list[Activation]:
    found: dict[object, Activation] = {}
    for layer in structure.layers:
        place = f"in {layer_in_words(structure, layer)}"
        for cell in layer.cells:
            seen: Counter[str] = Counter()
            for call in cell.calls:
                if (slopes := _slopes(call)) is not None:
                    use = _use(structure, call, cell, slopes, whole)
                    name = _name(call)
                    seen[name] += 1
                    shown = name if seen[name] == 1 else f"{name} no. {seen[name]}"
                    key = layer, shown, use.inputs.shape[1]
                    found.setdefault(key, Activation(shown, layer, place)).uses.append(use)

    for call in structure.lineage.outside:
        if _may_be_an_activation(call) and _is_hidden(structure, call) and (slopes := _slopes(call)) is not None:
            use, units = _use(structure, call, None, slopes, whole), slopes.shape[-1]
            side = "after" if structure.lineage.comes_from_cells(call.inputs[0]) else "before"
            activation = Activation(_name(call), None, f"{side} the recurrent cells")
            found.setdefault((structure.tape.sites[call].place, _name(call), units), activation).uses.append(use)
    return [activation for activation in found.values() if any(use.inputs.size for use in activation.uses)]


def _use(structure: Structure, call: Call, cell: Cell | None, slopes: Array, whole: Totals) -> Use:
    arrays = call.arrays[0], call.result_arrays[0], slopes, whole[call.results[0]]
    tables = [unpadded(structure, cell, x) if cell else x.reshape(-1, x.shape[-1]) for x in arrays]
    rows = np.isfinite(tables[0]).all(1)
    return Use(call, cell, *(table[rows] for table in tables))


def _name(call: Call) -> str:
    argument = call.inputs[0].name
    return call.results[0].name or (f"{call.op}({argument})" if argument else call.op)


def _may_be_an_activation(call: Call) -> bool:
    facts = facts_of(call)
    if not (facts.flat or facts.is_probed) or call.vjp is None or len(call.results) != 1 or not call.inputs:
        return False
    (x, *bounds), y = call.arrays, call.result_arrays[0]
    bounds_are_constant = all(bound.size and (bound == bound.flat[0]).all() for bound in bounds)
    return x.shape == y.shape and x.size > 0 and x.dtype.kind == y.dtype.kind == "f" and bounds_are_constant


def _slopes(call: Call) -> Array | None:
    """|∂y/∂x| of each element. None unless the op is an activation, which works element by element."""
    if not _may_be_an_activation(call):
        return None
    ones = np.ones_like(call.result_arrays[0])
    if (grad := call.pull_back({0: ones})[0]) is None:
        return None
    slopes = np.asarray(grad)
    if not facts_of(call).elementwise:
        uneven = np.linspace(1, 2, ones.size, dtype=ones.dtype).reshape(ones.shape)
        scaled = np.asarray(call.pull_back({0: uneven})[0])
        if slopes.shape != ones.shape or not np.allclose(scaled, uneven * slopes, 1e-4, 1e-30, equal_nan=True):
            return None
    return abs(slopes)


def _is_hidden(structure: Structure, call: Call) -> bool:
    """Whether a further layer reads it. A hinge loss or an output's sigmoid is flat just where the model is right."""
    values, seen = list(call.results), set[Call]()
    while values and call.results[0].shape:
        for reader in set(structure.tape.readers[values.pop()]) - seen:
            facts = facts_of(reader)
            if facts.is_product or reader in structure.cell_of:
                return True
            seen.add(reader)
            if facts.rearranges or facts.scales:
                values += reader.results
    return False

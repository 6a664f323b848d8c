"""A run's gates and other activations, each with its slope at every step. The slopes come from the ops' own VJPs."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..tensors import Array
from ..tensors.watchers import Call
from ..tracing.cells import Cell
from ..tracing.facts import facts_of
from .batch import Batch
from .report import Finding, steps_of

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
    layer: int | None  # None outside the cells, as in an input or output layer
    place: str
    uses: list[Use] = field(default_factory=list)

    def table(self, of: Literal["inputs", "outputs", "slopes", "grads"]) -> Array:
        """(all the steps' rows, units)."""
        return np.concatenate([getattr(use, of) for use in self.uses])

    def finding(self, kind: str, message: str, advice: str, numbers: dict[str, float]) -> Finding:
        cells = [use.cell for use in self.uses if use.cell]
        return Finding(kind, message, advice, numbers, self.layer, steps_of(cells) if cells else None, (self.name,))

    def rectifies(self) -> bool:
        """Whether it is flat only below 0, and near 0 there, as a ReLU is. If the op does not say, the values do."""
        flat = facts_of(self.uses[0].call).flat
        if flat in ("below 0", "at both ends"):
            return flat == "below 0"
        is_flat = self.table("slopes") < FLAT
        return bool((self.table("inputs")[is_flat] <= 0).all() and (abs(self.table("outputs")[is_flat]) < 0.5).all())


def find_activations(batch: Batch) -> list[list[Activation]]:
    """Those of each layer. Outside the cells, each line of the user's that applies one counts as a layer."""
    layers: dict[object, dict[tuple[str, int], Activation]] = defaultdict(dict)

    def add(layer: object, first: Activation, use: Use) -> None:
        if use.inputs.size:
            layers[layer].setdefault((first.name, use.inputs.shape[1]), first).uses.append(use)

    for layer in batch.structure.layers:
        place = f"in {batch.name(layer)}"
        for cell in layer.cells:
            seen: Counter[str] = Counter()
            for use in filter(None, (_use(batch, call, cell) for call in cell.calls)):
                seen[name := _name(use.call)] += 1
                add(layer, Activation(name if seen[name] == 1 else f"{name} no. {seen[name]}", layer.depth, place), use)

    for call in batch.structure.lineage.outside:
        if _may_be_an_activation(call) and _is_hidden(batch, call) and (outer := _use(batch, call, None)):
            side = "after" if batch.structure.lineage.comes_from_cells(call.inputs[0]) else "before"
            add(batch.tape.sites[call].place, Activation(_name(call), None, f"{side} the recurrent cells"), outer)
    return [list(layer.values()) for layer in layers.values()]


def _use(batch: Batch, call: Call, cell: Cell | None) -> Use | None:
    """None unless the op is an activation, which works element by element."""
    if not _may_be_an_activation(call):
        return None
    x, y = call.arrays[0], call.result_arrays[0]
    if (slopes := call.pull_back({0: np.ones_like(y)})[0]) is None:
        return None
    if not facts_of(call).elementwise:
        uneven = np.linspace(1, 2, y.size, dtype=y.dtype).reshape(y.shape)
        if not np.allclose(call.pull_back({0: uneven})[0], uneven * slopes, 1e-4, 1e-30, equal_nan=True):
            return None
    arrays = x, y, np.abs(slopes), batch.grads[call.results[0]]
    tables = [batch.unpadded(cell, array) if cell else batch.by_feature(call.results[0], array) for array in arrays]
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


def _is_hidden(batch: Batch, call: Call) -> bool:
    """Whether a further layer reads it. A hinge loss or an output's sigmoid is flat just where the model is right."""
    values, seen = list(call.results), set[Call]()
    while values and call.results[0].shape:
        for reader in set(batch.tape.readers[values.pop()]) - seen:
            facts = facts_of(reader)
            if facts.is_product or reader in batch.structure.cell_of:
                return True
            seen.add(reader)
            if facts.rearranges or facts.scales:
                values += reader.results
    return False

"""Which cells' values reach which elements of a later tensor, through the ops outside the cells.

The graph alone is too coarse for this: after `stack`, `Linear` and `cross_entropy`, every loss seems to come
from every step. So each element gets a label, the set of cells' values that reach it, and the labels are
carried forward along each op's patterns.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from .cells import Cell
from .facts import facts_of
from .labels import NONE, QUERY, Label, Labels, Via
from .patterns import Pattern
from .tape import Tape


class Dependence:
    """`in_steps` has, for each of the calls `outside` the cells that ran in a step, the cells of that step."""

    def __init__(
        self, tape: Tape, outside: list[Call], producing_cell: Mapping[Value, Cell],
        in_steps: Mapping[Call, tuple[Cell, ...]],
    ) -> None:  # fmt: skip
        self.tape, self.outside, self.producing_cell = tape, outside, producing_cell
        self.labels = Labels()
        self._of: dict[Value, Label] = {}
        for call in outside:
            self._carry(call, in_steps.get(call, ()))

    def of(self, value: Value) -> Label:
        """One label for the whole value, or a flat array with one for each element."""
        if value not in self._of and value in self.producing_cell:
            self._of[value] = self.labels.source(value, self.producing_cell[value])
        return self._of.get(value, NONE)

    def of_all_arrays(self) -> list[Label]:
        """Single numbers are left out: a running total reads ever more cells, and would cost T²."""
        return [label for value, label in self._of.items() if value.shape]

    def sources(self, value: Value, elements: Array | None = None) -> dict[Value, set[Via]]:
        """The cells' values that reach these elements, or any, and what each of their paths meets."""
        label = self.of(value)
        if isinstance(label, np.ndarray) and elements is not None:
            label = label[elements]
        return self.labels.sources(_distinct(label))

    def cells(self, label: int) -> dict[Cell, set[Via]]:
        return {self.producing_cell[value]: paths for value, paths in self.labels.sources([label]).items()}

    def reads_cells(self, value: Value) -> bool:
        return value in self.producing_cell or any(map(self.labels.has_sources, _distinct(self.of(value))))

    def _carry(self, call: Call, step: tuple[Cell, ...]) -> None:
        facts = facts_of(call)
        inputs = {
            i: self.of(value)
            for i, value in enumerate(call.inputs)
            if value in self._of or value in self.producing_cell
        }
        results = self._results(call, inputs) if inputs else {}
        if step and not facts.rearranges:  # whatever a step computes belongs to it
            is_linear = facts.collects or facts.scales
            read = tuple({one for label in inputs.values() for one in _distinct(label)}) if is_linear else ()
            for index in range(len(call.results)):
                results[index] = self.labels.each(results.get(index, NONE), self.labels.stamped, step, read)
        for index, label in results.items():
            if isinstance(label, np.ndarray) and (not label.size or label.min() == label.max()):
                label = int(label.max(initial=NONE))
            if isinstance(label, np.ndarray) or label != NONE:
                self._of[call.results[index]] = label

    def _results(self, call: Call, inputs: dict[int, Label]) -> dict[int, Label]:
        facts, met = facts_of(call), {i: self._met(call, i, len(inputs)) for i in inputs}
        whole = [label for label in inputs.values() if isinstance(label, int)]
        if len(whole) == len(inputs) and self._reads_all_of(call, inputs):
            label = self.labels.union([self.labels.via(label, met[i]) for i, label in zip(inputs, whole)])
            return dict.fromkeys(range(len(call.results)), label)
        results, mixed = self._along(call, facts.patterns(call, list(inputs)), inputs, met)
        if facts.finer_patterns and (mixed or (facts.is_probed and len(inputs) > 1)):
            results, _ = self._along(call, facts.finer_patterns(call, list(inputs)), inputs, met)
        return results

    def _reads_all_of(self, call: Call, inputs: dict[int, Label]) -> bool:
        facts = facts_of(call)
        if facts.live:
            return all(facts.live(call, i).all() for i in inputs)
        return facts.reads_every_input or len(call.inputs) == 1 or (facts.is_probed and len(inputs) == 1)

    def _met(self, call: Call, i: int, labelled_inputs: int) -> Via:
        facts = facts_of(call)
        if facts.cuts:
            return Via.CUT
        if call.vjp is None or call.inputs[i].dtype.kind != "f" or call.results[0].dtype.kind != "f":
            return Via.CHOICE
        met = Via.NOTHING if call.tracked else Via.CUT
        if facts.attends:
            return met | QUERY
        if facts.is_softmax or facts.reduces:
            return met | (Via.SOFTMAX if facts.is_softmax else Via.POOLING)
        if labelled_inputs > 1 and (facts.is_product or facts.scales):
            return met | Via.MIXING
        return met | Via.WEIGHT if facts.is_product else met

    def _along(
        self, call: Call, patterns: Iterable[Pattern], inputs: dict[int, Label], met: dict[int, Via]
    ) -> tuple[dict[int, Label], bool]:
        """The results' labels, and whether any group of elements held several."""
        arrivals: dict[int, list[tuple[Array, Array]]] = defaultdict(list)
        mixed = False
        for pattern in patterns:
            label = inputs[pattern.input]
            if not (pattern.reads.size and pattern.writes.size):
                continue
            if isinstance(label, np.ndarray):
                read = label[pattern.reads]
                label = self.labels.union_of_rows(read)
                mixed = mixed or bool((read != label[:, None]).any())
            if met[pattern.input] or pattern.masked:
                label = self.labels.each(label, self.labels.via, met[pattern.input], pattern.masked)
            arrivals[pattern.result].append((pattern.writes, np.reshape(label, (-1, 1))))
        results: dict[int, Label] = {}
        for index, arrived in arrivals.items():
            results[index] = merged = np.full(math.prod(call.results[index].shape), NONE, np.int32)
            for writes, label in arrived:
                merged[writes] = self.labels.union_of_pairs(merged[writes], label)
        return results, mixed


def _distinct(label: Label) -> list[int]:
    return np.unique(label).tolist() if isinstance(label, np.ndarray) else [label]

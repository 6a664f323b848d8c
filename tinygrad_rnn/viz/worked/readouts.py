"""What the shown row makes of one step: a classifier's probabilities and target, or else an output."""

import math
from collections.abc import Iterable

import numpy as np

from ...tensors import Array, Value
from ...tensors.ops import log_softmax
from ...tensors.watchers import Call
from ...tracing.facts import facts_of
from ...tracing.grid import Grid
from ...tracing.losses import Output
from ...tracing.replay import Totals, replay
from .data import Readout
from .rows import Rows


class Readouts:
    """Where it cannot be sure which numbers are the row's output, it gives none."""

    def __init__(self, grid: Grid, rows: Rows) -> None:
        self.grid, self.structure, self.tape, self.rows = grid, grid.structure, grid.structure.tape, rows
        self._outputs: set[Value] = set()  # of an output layer, with its bias and activation
        scored: set[Value] = set()
        for call in self.structure.lineage.outside:
            facts = facts_of(call)
            if (facts.scores and not facts.is_softmax) or not scored.isdisjoint(call.inputs):
                scored.update(call.results)
            elif self._makes_an_output(call):
                self._outputs.update(call.results)

    def of(self, part: Output) -> tuple[Readout, Array] | None:
        found = [value for value in self._last_before(part.elements) if len(self._at(value, part.column))]
        if len(found) != 1:
            return None
        value, call = found[0], self.tape.producer[found[0]]
        if _classifies(call):
            return self._probabilities(call, part)
        elements = self._at(value, part.column)
        if len(elements) % self.rows.batch:
            return None
        by_rows = elements.reshape(self.rows.batch, -1)
        by_columns = elements.reshape(-1, self.rows.batch).T
        own = self._shown_row(value, by_columns if -1 in self.rows.axes.values() else by_rows)
        return None if own is None else (Readout(value.name), self.tape.data[value].flat[own])

    def _makes_an_output(self, call: Call) -> bool:
        facts, lineage = facts_of(call), self.structure.lineage
        varying = [value for value in call.inputs if lineage.comes_from_cells(value)]
        if not varying or facts.is_product:
            return len(varying) == 1
        if not self._outputs.issuperset(varying):
            return False
        adds_a_bias = facts.elementwise and all(value in varying or lineage.weights(value) for value in call.inputs)
        return bool(facts.slope or facts.rearranges or (adds_a_bias and len(varying) == 1 < len(call.inputs)))

    def _last_before(self, terms: Iterable[Value]) -> list[Value]:
        """The outputs and the softmaxes that the loss reads, with none between."""

        def is_last(value: Value) -> bool:
            return value in self._outputs or _classifies(self.tape.producer[value])

        def is_part_of_the_loss(call: Call) -> bool:
            return call not in self.structure.cell_of and not any(map(is_last, call.results))

        calls = self.tape.behind(terms, is_part_of_the_loss)
        read = dict.fromkeys([*terms, *(value for call in calls for value in call.inputs)])
        in_the_glue = [
            value for value in read if value in self.tape.producer and value not in self.structure.producing_cell
        ]
        return [value for value in in_the_glue if is_last(value) and value.dtype.kind == "f"]

    def _at(self, value: Value, column: int) -> Array:
        """The flat positions of the elements that belong to this step."""
        last = np.broadcast_to(self.structure.columns(value)[1], math.prod(value.shape))
        return np.flatnonzero(last == column)

    def _probabilities(self, call: Call, part: Output) -> tuple[Readout, Array] | None:
        logits, classes_at = call.inputs[0], facts_of(call).classes_at
        positions = np.moveaxis(
            np.arange(math.prod(logits.shape)).reshape(logits.shape), call.options.get("dim", -1), -1
        )
        candidates = positions.reshape(-1, positions.shape[-1])
        own = self._shown_row(logits, candidates[np.isin(candidates[:, 0], self._at(logits, part.column))])
        if own is None:
            return None
        probabilities = np.exp(log_softmax(call.arrays[0].flat[own].astype(np.float64), dim=0)[0])
        if classes_at is not None:
            target = int(call.arrays[classes_at][own[0] // len(own)])
            is_counted = target != call.options["ignore_index"]
        else:  # the loss reads the target's log-probability, and no other
            read = np.flatnonzero(self._through_the_glue(self._seeds(part))[call.results[0]].flat[own])
            is_counted, target = len(read) == 1, int(read[0]) if len(read) else 0
        return Readout(None, tuple(probabilities.tolist()), target if is_counted else None), probabilities

    def _seeds(self, part: Output) -> dict[Value, Array]:
        return self.grid.losses.seeds_of([part]) if self.grid.losses.looks_like_a_loss else {}

    def _shown_row(self, value: Value, candidates: Array) -> Array | None:
        """The candidate, a row of flat positions, whose gradient goes to the shown row of the states and no other."""
        rows = self.rows
        if rows.batch == 1:
            return candidates[0] if len(candidates) == 1 else None
        for elements in np.roll(candidates, -rows.row, axis=0):
            seed = np.zeros(value.shape, value.dtype)
            seed.flat[elements] = np.sqrt(np.arange(len(elements)) + 1)  # unequal, so that they do not cancel
            totals = self._through_the_glue({value: seed})
            reached = [
                (self.structure.producing_cell[v], totals[v])
                for v in list(totals.of)
                if v in self.structure.producing_cell
            ]
            everywhere = sum(np.count_nonzero(grad) for _, grad in reached)
            in_the_row = sum(np.count_nonzero(rows.own(cell, grad)) for cell, grad in reached)
            if 0 < in_the_row == everywhere:
                return np.asarray(elements)
        return None

    def _through_the_glue(self, seeds: dict[Value, Array]) -> Totals:
        return replay(self.tape, seeds, lambda call: call not in self.structure.cell_of and call.vjp is not None)


def _classifies(call: Call) -> bool:
    facts = facts_of(call)
    return facts.is_softmax or facts.classes_at is not None

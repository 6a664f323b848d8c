"""At which step each op outside the cells uses a weight: an output layer, an embedding, attention."""

import math

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from .facts import facts_of
from .grid import Grid
from .labels import NO_FIRST, NO_LAST, Label
from .replay import passes_gradient
from .tape import downstream

NO_STEP = NO_LAST


class Timing:
    """Follows one weight forward, through ops that belong to no one step (a transpose, say), to those that do.

    `forms` are the weight and what those first ops, the `shared`, make of it. `steps` gives each of the others
    the step of every result, or of every element of it: the step that it belongs to, or else the one that it feeds.
    """

    def __init__(self, grid: Grid, weight: Value) -> None:
        self.grid, self.structure, readers = grid, grid.structure, grid.structure.tape.readers
        self.forms, self.shared = [weight], set[Call]()
        self.steps: dict[Call, list[Label]] = {}
        self._feeds: dict[Value, tuple[Array, Array]] = {}
        self._find_steps_fed(weight)
        # A form that the first step makes and keeps for all, as a cached parametrization does, is not that step's.
        in_steps = [self.structure.step_of.get(call) or self.structure.cell_of.get(call) for call in readers[weight]]
        self._is_read_once = len({cell.column for cell in in_steps if cell}) < 2
        for form in self.forms:  # it grows on the way
            for call in readers[form]:
                if call in self.structure.cell_of or call in self.shared or not passes_gradient(call):
                    continue
                if self._has_a_step(call):
                    self.steps[call] = [self._steps_of(value) for value in call.results]
                else:
                    self.shared.add(call)
                    self.forms += call.results

    def _has_a_step(self, call: Call) -> bool:
        if call.function is None:
            return False
        is_spread = any((first < last).any() for first, last in map(self._fed_by, call.results))
        if any(map(self.structure.has_a_step, call.results)):
            return not (self._is_read_once and is_spread) or self.structure.lineage.comes_from_cells(call.results[0])
        return not (is_spread or facts_of(call).rearranges)

    def _steps_of(self, value: Value) -> Label:
        (first, own), (fed, last_fed) = self.structure.columns(value), self._fed_by(value)
        own = np.where((first <= fed) & (fed == last_fed), np.minimum(own, fed), own)  # no later than its only reader
        steps = np.where(own == NO_LAST, np.where(fed == NO_FIRST, NO_STEP, fed), own)
        used = steps[fed != NO_FIRST]
        return int(used[0]) if used.size and used.min() == used.max() else steps

    def _fed_by(self, value: Value) -> tuple[Array, Array]:
        """The first and the last step that each element goes to, as a cell's input or as part of the loss."""
        if value not in self._feeds:
            size = math.prod(value.shape)
            self._feeds[value] = np.full(size, NO_FIRST), np.full(size, NO_LAST - 1)
        return self._feeds[value]

    def _feed(self, value: Value, elements: Array | slice, first: Label, last: Label) -> None:
        firsts, lasts = self._fed_by(value)
        np.minimum.at(firsts, elements, first)  # type: ignore[arg-type]
        np.maximum.at(lasts, elements, last)  # type: ignore[arg-type]

    def _find_steps_fed(self, weight: Value) -> None:
        tape, cell_of = self.structure.tape, self.structure.cell_of
        calls = [*tape.earlier_calls(), *self.structure.lineage.outside]
        later = downstream(calls, [weight]) - {weight}
        for value in later:
            for column in {cell_of[reader].column for reader in tape.readers[value] if reader in cell_of}:
                self._feed(value, slice(None), column, column)
        for part in [*self.grid.losses.parts, self.grid.losses.rest]:
            for term in later.intersection(part.elements):
                self._feed(term, part.elements[term], part.column, part.column)
        for call in reversed(calls):
            asked = [i for i, value in enumerate(call.inputs) if value in later]
            if call.function is None or not asked or self._feeds.keys().isdisjoint(call.results):
                continue
            for pattern in facts_of(call).patterns(call, asked):
                if pattern.reads.size and pattern.writes.size:
                    firsts, lasts = (steps[pattern.writes] for steps in self._fed_by(call.results[pattern.result]))
                    wide = pattern.reads.shape[1]
                    first, last = np.repeat(firsts.min(1), wide), np.repeat(lasts.max(1), wide)
                    self._feed(call.inputs[pattern.input], pattern.reads.ravel(), first, last)

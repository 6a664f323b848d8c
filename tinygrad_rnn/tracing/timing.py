"""At which step each op of the glue uses a weight: an output layer, an embedding, attention."""

import math
from collections import defaultdict

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from .facts import facts_of
from .grid import Grid
from .labels import NO_FIRST, NO_LAST, Label

NO_STEP = NO_LAST


class Timing:
    """Follows one weight forward, through ops that belong to no one step (a transpose, say), to those that do.

    `forms` are the weight and what those first ops, the `shared`, make of it. `steps` gives each of the others
    the step of every result, or of every element of it.
    """

    def __init__(self, grid: Grid, weight: Value) -> None:
        self.grid, self.structure = grid, grid.structure
        self.forms, self.shared = [weight], set[Call]()
        self.steps: dict[Call, list[Label]] = {}
        self._feeds = self._steps_fed(weight)
        uses: dict[object, dict[Call, None]] = defaultdict(dict)
        for form in self.forms:  # it grows on the way
            for call in self.structure.tape.readers[form]:
                if call in self.structure.cell_of or call in self.shared or not self._passes_gradient(call):
                    continue
                if self._has_a_step(call):
                    uses[call.function][call] = None
                else:
                    self.shared.add(call)
                    self.forms += call.results
        for calls in uses.values():
            self._time(list(calls))

    def _passes_gradient(self, call: Call) -> bool:
        return call.tracked and call.vjp is not None

    def _has_a_step(self, call: Call) -> bool:
        """It reads a step, or else each of its elements goes to just one."""
        if call.function is None:
            return False
        if any(map(self.structure.has_a_step, call.results)):
            return True
        fed = [self._fed_by(value) for value in call.results]
        return not facts_of(call).rearranges and not any((first < last).any() for first, last in fed)

    def _time(self, calls: list[Call]) -> None:
        """One op's uses. Like a query, they may work for the next step; otherwise each belongs to what it reads."""
        read = [self._span_read(call) for call in calls]
        fed = [min(int(self._fed_by(value)[0].min(initial=NO_FIRST)) for value in call.results) for call in calls]
        all_lead_on = all(step != NO_FIRST and not low <= step <= high for step, (low, high, _) in zip(fed, read))
        if len(calls) == 1:
            works_ahead = all_lead_on and self._is_a_query(calls[0], read[0])
        else:
            works_ahead = all_lead_on and len(set(fed)) > 1
        for call, step, (_, high, _) in zip(calls, fed, read):
            if call in self.structure.step_of and len(calls) > 1:
                self.steps[call] = [self.structure.step_of[call].column] * len(call.results)
            elif works_ahead and high != NO_LAST:
                self.steps[call] = [step] * len(call.results)
            else:
                self.steps[call] = [self._read_or_else_fed(value) for value in call.results]

    def _is_a_query(self, call: Call, span_read: tuple[int, int, bool]) -> bool:
        """It applies the weight to one step, for the next alone. A residual that adds an embedded input does not."""
        _, last_read, reads_one_step = span_read
        first_fed, last_fed = self._fed_by(call.results[0])
        applies_it = not facts_of(call).collects or self.forms[0] in call.inputs
        is_for_the_next = first_fed.min(initial=NO_FIRST) == last_fed.max(initial=0) == last_read + 1
        return applies_it and reads_one_step and bool(is_for_the_next)

    def _span_read(self, call: Call) -> tuple[int, int, bool]:
        """The first and last step that the call reads, and whether all its elements end at the same one."""
        firsts, lasts = zip(*map(self.structure.columns, call.results))
        high = max(int(np.max(last, initial=NO_LAST)) for last in lasts)
        low = min(int(np.min(first, initial=NO_FIRST)) for first in firsts)
        return low, high, all(np.all(last == high) for last in lasts)

    def _read_or_else_fed(self, value: Value) -> Label:
        read, fed = self.structure.columns(value)[1], self._fed_by(value)[0]
        steps = np.where(read == NO_LAST, np.where(fed == NO_FIRST, NO_STEP, fed), read)
        used = steps[fed != NO_FIRST]
        return int(used[0]) if used.size and used.min() == used.max() else steps

    def _fed_by(self, value: Value) -> tuple[Array, Array]:
        """The first and the last step that each element goes to, as a cell's input or as part of the loss."""
        if value not in self._feeds:
            size = math.prod(value.shape)
            self._feeds[value] = np.full(size, NO_FIRST), np.full(size, NO_LAST - 1)
        return self._feeds[value]

    def _steps_fed(self, weight: Value) -> dict[Value, tuple[Array, Array]]:
        self._feeds, tape, owner = {}, self.structure.tape, self.structure.cell_of
        later, calls = {weight}, []
        for call in [*tape.earlier_calls(), *self.structure.lineage.outside]:
            if not later.isdisjoint(call.inputs):
                later.update(call.results)
                calls.append(call)
        later.remove(weight)

        def feed(value: Value, elements: Array | slice, first: Label, last: Label) -> None:
            firsts, lasts = self._fed_by(value)
            np.minimum.at(firsts, elements, first)  # type: ignore[arg-type]
            np.maximum.at(lasts, elements, last)  # type: ignore[arg-type]

        for value in later:
            for column in {owner[reader].column for reader in tape.readers[value] if reader in owner}:
                feed(value, slice(None), column, column)
        for part in [*self.grid.losses.parts, self.grid.losses.rest]:
            for term in later.intersection(part.elements):
                feed(term, part.elements[term], part.column, part.column)
        for call in reversed(calls):
            asked = [i for i, value in enumerate(call.inputs) if value in later]
            if call.function is None or not asked or not any(value in self._feeds for value in call.results):
                continue
            for pattern in facts_of(call).patterns(call, asked):
                if pattern.reads.size and pattern.writes.size:
                    firsts, lasts = (steps[pattern.writes] for steps in self._fed_by(call.results[pattern.result]))
                    wide = pattern.reads.shape[1]
                    first, last = np.repeat(firsts.min(1), wide), np.repeat(lasts.max(1), wide)
                    feed(call.inputs[pattern.input], pattern.reads.ravel(), first, last)
        return self._feeds

"""Taking the loss apart again: L = Σ_t L_t + rest, however it was summed.

A loss splits for as long as an element reads several steps and the op that made it is linear in them. What is left
are the terms: tensors whose elements, each times a constant factor, add up to the loss.
"""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from .facts import facts_of, summands
from .labels import NO_LAST, Label, by_label
from .replay import passes_gradient, replay
from .tape import Tape, downstream

Columns = Callable[[Value], tuple[Label, Label]]  # the first and the last column that each element reads


@dataclass(eq=False)
class Output:
    """What the run makes of one step: its part of the loss or, with no loss, of the output."""

    column: int
    elements: dict[Value, Array] = field(default_factory=dict)  # flat positions in each term


class Losses:
    """`seeds` say where backward() starts. With none, the run's loose ends stand in."""

    def __init__(
        self,
        tape: Tape,
        outside: Sequence[Call],
        in_steps: Container[Call],
        seeds: dict[Value, Array],
        columns: Columns,
    ) -> None:
        self.tape, self._columns, self._outside = tape, columns, set(outside)
        # What has a slope with respect to a cell's value, or was computed in a step.
        starts = [value for call in outside for value in call.inputs if self._is_a_cells(value)]
        starts += [value for call in outside if call in in_steps and call.vjp for value in call.results]
        smooth = downstream(outside, starts, lambda call: call.vjp)
        self._varying = {value for value in smooth if value.dtype.kind == "f"}

        self.had_backward, self.why_unknown = bool(seeds), ""
        ends = [] if seeds else self._loose_ends(outside)
        self.seeds = seeds or {value: np.ones((), value.dtype) for value in self._losses_among(ends)}
        self._one_for_each_step: set[Value] = set()
        for call in outside:
            if self._works_step_by_step(call):
                self._one_for_each_step.update(call.results)
        penalties = [value for call in outside if self._adds_a_penalty(call) for value in call.results]
        self._with_a_penalty = downstream(outside, penalties, lambda call: call not in in_steps)
        self.held_fixed: set[Value] = set()  # trainable factors that the split treats as constants
        self._summands: dict[Call, Sequence[int]] = {}
        totals = replay(tape, self.seeds, self._splits, lambda call, i, grad: i in self._summands[call], np.float64)
        self.factors = {
            value: totals[value] for value in list(totals.of) if tape.producer.get(value) not in self._summands
        }
        self._numbers = {value: self._array_of(value) for value in self.factors}

        # With no loss, show the outputs: the stacked states only if nothing was made of them.
        terms = list(self.factors) or [value for value in ends if not self._is_stacked_states(value)] or ends
        self.parts, self.rest = self._by_column(terms)
        self.looks_like_a_loss = self.had_backward or self._is_one_score()

    @np.errstate(all="ignore")
    def value(self, part: Output) -> float:
        """L_t."""
        total = 0.0
        for term, elements in part.elements.items():
            total += float(self.factors[term].flat[elements] @ self._numbers[term].flat[elements].astype(float))
        return total

    def seeds_of(
        self, parts: Iterable[Output], scale: Callable[[Output], float] = lambda part: 1
    ) -> dict[Value, Array]:
        """What backward() starts from, for these parts of the loss alone."""
        seeds: dict[Value, Array] = {}
        for part in parts:
            for term, elements in part.elements.items():
                if term not in seeds:
                    seeds[term] = np.zeros(term.shape, term.dtype)
                seeds[term].flat[elements] = scale(part) * self.factors[term].flat[elements]
        return seeds

    def _is_a_cells(self, value: Value) -> bool:
        call = self.tape.producer.get(value)
        return call is not None and call.function is not None and call not in self._outside

    def _splits(self, call: Call) -> bool:
        varying = [i for i, value in enumerate(call.inputs) if value in self._varying]
        if call not in self._outside or not varying or not (passes_gradient(call) or not self.had_backward):
            return False
        inputs = summands(call, varying)
        if inputs is None or call.results[0] in self._one_for_each_step:
            return False
        if not any(value in self._with_a_penalty or np.any(np.less(*self._columns(value))) for value in call.results):
            return False
        self._summands[call] = inputs
        self.held_fixed.update(value for i, value in enumerate(call.inputs) if i not in inputs and value.requires_grad)
        return True

    def _works_step_by_step(self, call: Call) -> bool:
        """Whether its inputs still have their time axis. Then each element is one step's term, whatever it reads."""
        if not facts_of(call).elementwise:
            return False
        spans = [self._columns(value) for value in call.inputs if value not in self._one_for_each_step]
        has_time = len(spans) < len(call.inputs) or any(np.ptp(last) for _, last in spans)
        return has_time and not any(np.any(first < last) for first, last in spans)

    def _adds_a_penalty(self, call: Call) -> bool:
        """Whether it adds, to what belongs to one step, something that is computed from weights and reads no step."""
        if not facts_of(call).collects or np.ptp(self._columns(call.results[0])[1]):
            return False
        computed = [x for x in call.inputs if x in self.tape.from_weights and not self.tape.weight_behind(x)]
        alike = [x for x in computed if x.shape == call.results[0].shape or not x.shape]
        return any(np.max(self._columns(x)[1]) == NO_LAST for x in alike)

    def _array_of(self, term: Value) -> Array:
        """As it was when it was added up: a weight may have been updated since."""
        reader = next((call for call in self.tape.readers[term] if call in self._summands), None)
        return self.tape.data[term] if reader is None else reader.arrays[reader.inputs.index(term)]

    def _by_column(self, terms: list[Value]) -> tuple[list[Output], Output]:
        """Each element goes to the last step that it reads. The rest read none, as weight decay does."""
        parts = {NO_LAST: Output(NO_LAST)}
        for term in terms:
            is_whole = term in self.seeds or term not in self.factors
            elements = np.arange(math.prod(term.shape)) if is_whole else np.flatnonzero(self.factors[term])
            for column, own in by_label(self._columns(term)[1], elements):
                parts.setdefault(column, Output(column)).elements[term] = own
        rest = parts.pop(NO_LAST)
        return [parts[column] for column in sorted(parts)], rest

    def _loose_ends(self, outside: Sequence[Call]) -> list[Value]:
        """What came from the cells and went no further, except the last states that layers return."""
        return [
            value
            for call in outside
            if call.several_results is None
            for value in call.results
            if value in self._varying and not value.is_last_state
            if all(reader.vjp is None for reader in self.tape.readers[value])
        ]

    def _losses_among(self, ends: list[Value]) -> list[Value]:
        """Before backward(), the one-number results, if each step has only one. A perplexity stands for its loss."""
        found = {self._behind_a_metric(value): None for value in ends if not value.shape}
        spans = sorted((int(np.min(first)), int(np.max(last))) for first, last in map(self._columns, found))
        if any(earlier[1] >= later[0] for earlier, later in pairwise(spans)):
            self.why_unknown = "several numbers are computed from the same steps"
        return [] if self.why_unknown else list(found)

    def _behind_a_metric(self, value: Value) -> Value:
        """Go back through what is computed from one number alone, to the last one that was read or summed."""
        found = value
        while (call := self.tape.producer[value]) in self._outside:
            given = [x for x in call.inputs if x in self._varying]
            if len(given) != 1 or given[0].shape:
                break
            is_linear, value = summands(call, [call.inputs.index(given[0])]), given[0]
            if value.was_read or call.op in ("exp", "pow"):
                found = value
            elif not is_linear and np.any(np.less(*self._columns(value))):
                self.why_unknown = f"a {call.op} of a sum over the steps may be the loss, or a metric"
        return found

    def _is_stacked_states(self, value: Value) -> bool:
        calls = self.tape.behind([value], self._outside.__contains__)
        return all(facts_of(call).rearranges and not facts_of(call).picks for call in calls)

    def _is_one_score(self) -> bool:
        """Before backward(), numbers may just as well be outputs. A loss is one sum, or is made by a loss's ops."""
        calls = self.tape.behind(self.seeds, self._outside.__contains__)
        return any(facts_of(call).scores for call in calls) or (len(self.seeds) == 1 and len(self.parts) > 1)

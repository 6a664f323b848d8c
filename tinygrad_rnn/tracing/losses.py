"""Taking the loss apart again: L = Σ_t L_t, however it was summed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..autograd.arrays import Array
from ..autograd.graph import Value
from .cells import Cell
from .tape import Call, Tape, scaled


@dataclass(eq=False)
class Output:
    """What the run makes of one step: its part of the loss or, with no loss, of the output."""

    column: int
    parts: dict[Value, Array] = field(default_factory=dict)  # flat positions in each term
    sources: dict[Value, list[Value]] = field(default_factory=dict)  # the cells' values, and the terms they reach


class Terms:
    """The tensors whose elements, each times a constant, add up to the loss."""

    def __init__(self, tape: Tape, owner: Mapping[Call, Cell], seeds: dict[Value, Array] | None) -> None:
        self.tape, self.owner = tape, owner
        self.from_cells: set[Value] = set()
        for call in tape.calls:
            if call in owner or (_is_smooth(call) and not self.from_cells.isdisjoint(call.inputs)):
                self.from_cells.update(value for value in call.results if value.dtype.kind == "f")

        self.seeds = seeds or tape.seeds()
        self.had_backward = bool(self.seeds)
        ends = [] if self.seeds else self._loose_ends()
        self.seeds |= {value: np.ones((), value.dtype) for value in ends if not value.shape}
        self.factors: dict[Value, Array] = {}
        if self.seeds:
            sums = set(tape.behind(self.seeds, self._is_sum))
            totals = tape.replay(self.seeds, sums.__contains__, _is_summand)
            self.factors = {value: totals[value] for value in list(totals.sums) if tape.maker.get(value) not in sums}
        # With no loss, show the outputs: the stacked states only if nothing was made of them.
        self.values = list(self.factors) or [v for v in ends if not self._is_stacked_states(v)] or ends

    def split(self, reached: Mapping[Value, Mapping[Value, Array]]) -> tuple[list[Output], Output]:
        """Each element goes to the latest step that it reads. The rest read none, as weight decay does."""
        outputs: dict[int, Output] = {}
        rest = Output(-1)
        for term in self.values:
            latest = np.full(np.prod(term.shape, dtype=int), -1)
            sources = reached.get(term, {})
            for source, positions in sources.items():
                latest[positions] = np.maximum(latest[positions], self.owner[self.tape.maker[source]].column)
            order = np.argsort(latest, kind="stable")
            columns, starts = np.unique(latest[order], return_index=True)
            for column, positions in zip(columns.tolist(), np.split(order, starts[1:])):
                (outputs.setdefault(column, Output(column)) if column >= 0 else rest).parts[term] = positions
            for source, positions in sources.items():
                for column in np.unique(latest[positions]).tolist():
                    outputs[column].sources.setdefault(source, []).append(term)
        return [outputs[column] for column in sorted(outputs)], rest

    @np.errstate(all="ignore")
    def loss(self, output: Output) -> float:
        parts = [(term, at) for term, at in output.parts.items() if term in self.tape.data]
        return sum(float(self.factors[term].flat[at] @ self.tape.data[term].flat[at]) for term, at in parts)

    def seeds_of(self, outputs: list[Output]) -> dict[Value, Array]:
        """What backward() starts from, for these parts of the loss alone."""
        seeds: dict[Value, Array] = {}
        for output in outputs:
            for term, positions in output.parts.items():
                if term not in seeds:
                    seeds[term] = np.zeros(term.shape, term.dtype)
                seeds[term].flat[positions] = self.factors[term].flat[positions]
        return seeds

    def _is_sum(self, call: Call) -> bool:
        """Whether the call only adds up its inputs, or scales one by a constant."""
        if call in self.owner or self.from_cells.isdisjoint(call.inputs):
            return False
        if call.op in ("add", "sub"):
            return not call.results[0].shape or self.from_cells.issuperset(call.inputs)
        if call.op in ("mul", "div"):
            return scaled(call) is not None
        return call.op in ("sum", "mean", "neg")

    def _loose_ends(self) -> list[Value]:
        """What came from the cells and went no further, except the last states that layers return."""
        return [
            value
            for value, call in self.tape.maker.items()
            if value in self.from_cells and call not in self.owner and value.name not in ("h_n", "c_n")
            if call.op not in ("unbind", "chunk") and not any(map(_is_smooth, self.tape.readers.get(value, ())))
        ]

    def _is_stacked_states(self, value: Value) -> bool:
        calls = self.tape.behind([value], lambda call: call not in self.owner)
        return all(call.op in ("stack", "cat", "permute", "reshape") for call in calls)


def _is_smooth(call: Call) -> bool:
    return call.vjp is not None and call.op != "detach"


def _is_summand(call: Call, value: Value, grad: object) -> bool:
    return call.op not in ("mul", "div") or value is scaled(call)

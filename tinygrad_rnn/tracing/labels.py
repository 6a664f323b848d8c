"""Sets of cells' values, each under a number, so that an array of numbers can say what reaches each element.

A union only points at its members. A running total of T steps therefore costs T, and not T².
"""

from collections.abc import Callable, Iterable
from enum import Enum, IntFlag, auto
from typing import Any, NamedTuple

import numpy as np

from ..tensors import Array, Value
from .cells import Cell

Label = int | Array
NONE = 0
NO_FIRST, NO_LAST = 2**30, -1  # the first and last column of a label that reads no step


class Via(IntFlag):
    """What a path between the cells meets."""

    NOTHING = 0
    CUT = auto()  # a detach, or no_grad
    CHOICE = auto()  # an argmax or the like, through which no gradient goes
    WEIGHT = auto()  # a product with a matrix that no cell made
    SOFTMAX = auto()
    MIXING = auto()  # a product of two things that both come from cells
    POOLING = auto()  # a sum or mean along an axis, as for a norm's statistics


QUERY = Via.SOFTMAX | Via.MIXING  # the path of attention's query
INDIRECT = QUERY | Via.POOLING


class Strength(Enum):
    """How surely a label reads its cells."""

    NO_CELL = auto()
    MASKED = auto()  # only through a factor of exactly 0. Beside a structural label, this one is dropped
    STRUCTURAL = auto()


class Entry(NamedTuple):
    strength: Strength
    members: tuple[int, ...] = ()
    via: Via = Via.NOTHING
    source: Value | None = None
    cells: tuple[Cell, ...] = ()  # the one that made the source; or those of the step in which an op ran
    read: tuple[int, ...] = ()  # if that op only adds or scales, the labels that it read


class Span(NamedTuple):
    first: int
    last: int
    is_open: bool  # whether a gradient can go back to these columns
    is_stamped: bool  # whether it holds something that an op of a step made


class Labels:
    def __init__(self) -> None:
        self.entries = [Entry(Strength.NO_CELL)]
        self._numbers = {self.entries[NONE]: NONE}

    def _number(self, entry: Entry) -> int:
        number = self._numbers.setdefault(entry, len(self.entries))
        if number == len(self.entries):
            self.entries.append(entry)
        return number

    def source(self, value: Value, cell: Cell) -> int:
        return self._number(Entry(Strength.STRUCTURAL, source=value, cells=(cell,)))

    def via(self, label: int, via: Via, masked: bool = False) -> int:
        entry = self.entries[label]
        strength = Strength.MASKED if masked else entry.strength
        if entry.strength is Strength.NO_CELL or (via in entry.via and strength is entry.strength):
            return label
        return self._number(Entry(strength, (label,), via))

    def stamped(self, label: int, cells: tuple[Cell, ...], read: tuple[int, ...]) -> int:
        return self._number(Entry(self.entries[label].strength, (label,), cells=cells, read=read))

    def union(self, labels: Iterable[int]) -> int:
        members = set(labels) - {NONE}
        strengths = {self.entries[member].strength for member in members}
        if Strength.STRUCTURAL in strengths:
            members = {member for member in members if self.entries[member].strength is not Strength.MASKED}
        if len(members) < 2:
            return members.pop() if members else NONE
        return self._number(Entry(max(strengths, key=lambda strength: strength.value), tuple(sorted(members))))

    def union_of_rows(self, rows: Array) -> Array:
        """(n, k) labels to (n,)."""
        joined: Array = rows.max(1)
        known: dict[bytes, int] = {}
        for i in np.flatnonzero(((rows != joined[:, None]) & (rows != NONE)).any(1)):
            if (key := rows[i].tobytes()) not in known:
                known[key] = self.union(rows[i].tolist())
            joined[i] = known[key]
        return joined

    def union_of_pairs(self, first: Array, second: Array) -> Label:
        if not first.any():
            return second
        count = len(self.entries)
        return self.each(first.astype(np.int64) * count + second, lambda pair: self.union(divmod(pair, count)))

    def each(self, label: Label, function: Callable[..., int], *more: Any) -> Label:
        """`function(label, *more)` for each element, worked out once for each distinct label."""
        if not isinstance(label, np.ndarray):
            return function(label, *more)
        distinct, places = np.unique(label, return_inverse=True)
        return np.array([function(one, *more) for one in distinct.tolist()], np.int32)[places].reshape(label.shape)

    def has_sources(self, label: int) -> bool:
        return self.entries[label].strength is not Strength.NO_CELL

    def sources(self, labels: Iterable[int]) -> dict[Value, set[Via]]:
        found: dict[Value, set[Via]] = {}
        stack = [(label, Via.NOTHING) for label in labels]
        seen = set(stack)
        while stack:
            label, via = stack.pop()
            entry = self.entries[label]
            if entry.source is not None:
                found.setdefault(entry.source, set()).add(via)
            for member in entry.members:
                if (path := (member, via | entry.via)) not in seen:
                    seen.add(path)
                    stack.append(path)
        return found

    def columns(self) -> tuple[Array, Array]:
        """The first and the last column that each label belongs to, once the cells are placed.

        They are those of the step that it ran in; or else those that it can send a gradient to; or else that it reads.
        """
        spans: list[Span] = []
        for entry in self.entries:
            members = [spans[member] for member in entry.members]
            members = [span for span in members if span.is_open] or members
            span = Span(
                min((member.first for member in members), default=NO_FIRST),
                max((member.last for member in members), default=NO_LAST),
                any(member.is_open for member in members) and not entry.via & (Via.CUT | Via.CHOICE),
                any(member.is_stamped for member in members),
            )
            if len(columns := {cell.column for cell in entry.cells}) == 1:
                t = columns.pop()
                # A running total holds other steps' terms too, and they stay theirs.
                read = [spans[label] for label in entry.read]
                if not any(one.first < one.last or (one.is_stamped and one.last != t) for one in read):
                    span = Span(t, t, is_open=True, is_stamped=entry.source is None)
            spans.append(span)
        return np.array([span.first for span in spans]), np.array([span.last for span in spans])


def by_label(labels: Label, elements: Array) -> list[tuple[int, Array]]:
    """These elements, in groups of equal label."""
    if not isinstance(labels, np.ndarray):
        return [(labels, elements)] if len(elements) else []
    in_order = elements[np.argsort(labels[elements], kind="stable")]
    distinct, starts = np.unique(labels[in_order], return_index=True)
    return list(zip(distinct.tolist(), np.split(in_order, starts[1:])))

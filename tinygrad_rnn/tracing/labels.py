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
    """What a way through the glue meets."""

    NOTHING = 0
    CUT = auto()  # a detach, or no_grad
    CHOICE = auto()  # an argmax or the like, through which no gradient goes
    WEIGHT = auto()  # a product with a matrix that no cell made
    SOFTMAX = auto()
    MIXING = auto()  # a product of two things that both come from cells


class Hold(Enum):
    """How surely a label reads its cells."""

    NO_CELL = auto()
    WEAK = auto()  # only through a factor of exactly 0. Beside a firm label, this one is dropped
    FIRM = auto()


class Entry(NamedTuple):
    hold: Hold
    members: tuple[int, ...] = ()
    via: Via = Via.NOTHING
    source: Value | None = None
    cell: Cell | None = None  # that made the source; or, with `read`, in whose step an op ran
    read: tuple[int, ...] | None = None  # all the labels that this op read


class Labels:
    def __init__(self) -> None:
        self.entries = [Entry(Hold.NO_CELL)]
        self._numbers = {self.entries[NONE]: NONE}

    def _number(self, entry: Entry) -> int:
        number = self._numbers.setdefault(entry, len(self.entries))
        if number == len(self.entries):
            self.entries.append(entry)
        return number

    def source(self, value: Value, cell: Cell) -> int:
        return self._number(Entry(Hold.FIRM, source=value, cell=cell))

    def via(self, label: int, via: Via, weak: bool = False) -> int:
        entry = self.entries[label]
        hold = Hold.WEAK if weak else entry.hold
        if entry.hold is Hold.NO_CELL or (via in entry.via and hold is entry.hold):
            return label
        return self._number(Entry(hold, (label,), via))

    def stamped(self, label: int, step: Cell, read: tuple[int, ...]) -> int:
        return self._number(Entry(self.entries[label].hold, (label,), cell=step, read=read))

    def union(self, labels: Iterable[int]) -> int:
        members = set(labels) - {NONE}
        holds = {self.entries[member].hold for member in members}
        if Hold.FIRM in holds:
            members = {member for member in members if self.entries[member].hold is not Hold.WEAK}
        if len(members) < 2:
            return members.pop() if members else NONE
        return self._number(Entry(max(holds, key=lambda hold: hold.value), tuple(sorted(members))))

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
        return self.entries[label].hold is not Hold.NO_CELL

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
                if (way := (member, via | entry.via)) not in seen:
                    seen.add(way)
                    stack.append(way)
        return found

    def columns(self, is_reverse: Callable[[Cell], bool]) -> tuple[Array, Array]:
        """The first and the last column that each label reads, once the cells are placed."""
        first: list[int] = []
        last: list[int] = []
        for entry in self.entries:
            low = min((first[member] for member in entry.members), default=NO_FIRST)
            high = max((last[member] for member in entry.members), default=NO_LAST)
            if entry.cell is not None:
                t = entry.cell.column
                own = range(t, t + 2) if is_reverse(entry.cell) else range(t - 1, t + 1)  # this step and its old state
                if all(last[one] == NO_LAST or (first[one] in own and last[one] in own) for one in entry.read or ()):
                    low = high = t
            first.append(low)
            last.append(high)
        return np.array(first), np.array(last)

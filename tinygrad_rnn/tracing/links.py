"""The links of the grid, as they lie on the tape: from a cell's value to another cell, or to a part of the loss."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ..tensors import Value
from .cells import Cell, inputs_of
from .dependence import Dependence
from .facts import facts_of
from .labels import Via
from .losses import Output

Passage = Literal["open", "cut", "choice"]


@dataclass(eq=False, slots=True)
class Link:
    source: Cell
    value: Value  # where it leaves the source
    target: Cell | Output
    inputs: list[Value]  # where it enters the target
    as_state: bool  # whether the target takes it as its old state, and not as an input
    passage: Passage  # whether the gradient comes back, or is stopped by a detach, or by an argmax or the like
    ways: set[Via]


def links_into(
    reach: Dependence, target: Cell | Output, sources: Mapping[Value, Mapping[Value, set[Via]]], wants_gradient: bool
) -> list[Link]:
    """`sources` gives, for each port of the target, the cells' values that reach it.

    A way back counts as cut only if the target wants a gradient.
    """
    state = list(target.before.values()) if isinstance(target, Cell) else []
    closed = _closed_inside(reach, target) if isinstance(target, Cell) else {}
    links: dict[tuple[Value, bool, Passage], Link] = {}
    for port, reaching in sources.items():
        for value, ways in reaching.items():
            source = reach.producing_cell[value]
            if source is target:
                continue
            was_untracked = not (reach.tape.producer[value].tracked or value.requires_grad)
            for via in ways:
                passage = _passage(via | closed.get(port, Via.NOTHING), was_untracked, wants_gradient)
                key = value, port in state, passage
                link = links.get(key) or links.setdefault(key, Link(source, value, target, [], *key[1:], set()))
                link.ways.add(via)
                if port not in link.inputs:
                    link.inputs.append(port)
    return list(_without_the_hidden(links))


def _closed_inside(reach: Dependence, cell: Cell) -> dict[Value, Via]:
    """The ports whose only way to the cell's state is through an argmax or the like, as a fed-back output's is."""
    if all(call.vjp is not None for call in cell.calls):
        return {}
    smooth = {call for call in cell.calls if call.vjp is not None or facts_of(call).cuts}
    open_ports = set(inputs_of(reach.tape.behind(cell.carried.values(), smooth.__contains__)))
    return {port: Via.CHOICE for port in cell.inputs if port not in open_ports}


def _passage(via: Via, was_untracked: bool, wants_gradient: bool) -> Passage:
    if via & Via.CHOICE:
        return "choice"
    return "cut" if wants_gradient and (via & Via.CUT or was_untracked) else "open"


def _without_the_hidden(links: dict[tuple[Value, bool, Passage], Link]) -> Iterator[Link]:
    """Beside an open way, a closed one between the same ends is not drawn, unless it is a choice that is fed back."""
    for (value, as_state, passage), link in links.items():
        is_fed_back = passage == "choice" and isinstance(link.target, Cell) and _all_meet(link.ways, Via.WEIGHT)
        if passage == "open" or is_fed_back or (value, as_state, "open") not in links:
            yield link


def _all_meet(ways: Iterable[Via], via: Via) -> bool:
    return all(way & via for way in ways)

"""The links of the grid, as they lie on the tape: from a cell's value to another cell, or to a part of the loss."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ..tensors import Value
from .cells import Cell
from .dependence import Dependence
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
    paths: set[Via]


def links_into(
    dependence: Dependence,
    target: Cell | Output,
    sources: Mapping[Value, Mapping[Value, set[Via]]],
    wants_gradient: bool,
) -> list[Link]:
    """`sources` gives, for each input of the target, the cells' values that reach it.

    A path back counts as cut only if the target wants a gradient.
    """
    state = list(target.before.values()) if isinstance(target, Cell) else []
    links: dict[tuple[Value, bool, Passage], Link] = {}
    for given, reaching in sources.items():
        for value, paths in reaching.items():
            source = dependence.producing_cell[value]
            if source is target:
                continue
            was_untracked = not (dependence.tape.producer[value].tracked or value.requires_grad)
            for via in paths:
                passage = _passage(via, was_untracked, wants_gradient)
                key = value, given in state, passage
                link = links.get(key) or links.setdefault(key, Link(source, value, target, [], *key[1:], set()))
                link.paths.add(via)
                if given not in link.inputs:
                    link.inputs.append(given)
    return list(_without_the_hidden(links))


def _passage(via: Via, was_untracked: bool, wants_gradient: bool) -> Passage:
    if via & Via.CHOICE:
        return "choice"
    return "cut" if wants_gradient and (via & Via.CUT or was_untracked) else "open"


def _without_the_hidden(links: dict[tuple[Value, bool, Passage], Link]) -> Iterator[Link]:
    """Beside an open path, a closed one between the same ends is not drawn, unless it is a choice that is fed back."""
    for (value, as_state, passage), link in links.items():
        is_fed_back = passage == "choice" and isinstance(link.target, Cell) and _all_meet(link.paths, Via.WEIGHT)
        if passage == "open" or is_fed_back or (value, as_state, "open") not in links:
            yield link


def _all_meet(paths: Iterable[Via], via: Via) -> bool:
    return all(path & via for path in paths)

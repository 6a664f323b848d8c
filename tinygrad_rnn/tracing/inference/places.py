"""Knowing an op again on the next pass of a loop."""

from collections import Counter
from collections.abc import Hashable, Iterable

from ...tensors.watchers import Call
from ..tape import Tape

Place = Hashable


def places(tape: Tape, calls: Iterable[Call], by_site: bool = True) -> dict[Call, Place]:
    """Each call by its op, where it is written in the program, and how many such came before it."""
    seen: Counter[Hashable] = Counter()
    found: dict[Call, Place] = {}
    for call in calls:
        kind = call.op, tape.sites[call] if by_site else None
        found[call] = kind, seen[kind]
        seen[kind] += 1
    return found


def places_in_each(tape: Tape, steps: list[list[Call]]) -> list[dict[Call, Place]]:
    """Steps that are written out one by one share no site, so there the op and its rank must do."""
    last_sites = [{tape.sites[call] for call in calls} for calls in steps[-2:]]
    is_a_loop = not last_sites[0].isdisjoint(last_sites[-1])
    return [places(tape, calls, by_site=is_a_loop) for calls in steps]

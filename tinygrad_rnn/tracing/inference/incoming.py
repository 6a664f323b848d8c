"""Which of the values that a cell reads is its old state."""

from collections.abc import Mapping
from itertools import pairwise

from ...tensors import Value
from ..cells import Cell, State, inputs_of
from ..dependence import Dependence
from ..labels import Via
from ..tape import Tape
from .places import places_in_each


def infer_incoming(tape: Tape, reach: Dependence, chain: list[Cell], doubts: list[str]) -> None:
    """It is what came most directly from the last step's state. A first step reads its own at the same place."""
    for cell in chain:
        if not cell.before and cell.core:
            cell.before = _given_to_the_core(tape, cell, cell.core)
    for cell, after in pairwise(chain):
        if after.kind != "unroll" and len(after.before) < len(after.computed):
            after.before = _from_the_last_step(tape, reach, cell, after) | after.before
    missing = [i for i, cell in enumerate(chain) if not cell.before]
    example = next((cell for cell in chain if cell.before), None)
    for cell in (chain[i] for i in missing):
        cell.before = _at_the_same_places(tape, cell, example) if example else _by_shape(tape, cell)
    if len(chain) == 1 and len(chain[0].before) < len(chain[0].computed) and _reads_a_last_state(reach, chain[0]):
        doubts.append(
            "A lone step reads another loop's last state, and nothing shows whether as its own old state or as an "
            "input. It is drawn as an input. Trace two steps or more, or write it with tr.unroll."
        )


def _reads_a_last_state(reach: Dependence, cell: Cell) -> bool:
    """As a decoder of one token does."""
    ports = [port for port in cell.inputs if port is not cell.x and port not in cell.before.values()]
    sources = [(reach.producing_cell[port], port) for port in ports if port in reach.producing_cell]
    return cell.x is None and any(source.state_name(port) for source, port in sources)


def _given_to_the_core(tape: Tape, cell: Cell, core: Cell) -> State:
    own, before = set(cell.calls), {}
    for name, value in core.before.items():
        ports = inputs_of(tape.behind([value], own.__contains__)) or [value]
        alike = [port for port in ports if port.shape == value.shape and not tape.is_weight(port)] or ports
        if len(alike) == 1:
            before[name] = alike[0]
    return before


def _from_the_last_step(tape: Tape, reach: Dependence, cell: Cell, after: Cell) -> State:
    sources: Mapping[Value, Mapping[Value, set[Via]]] = {port: reach.sources(port) for port in after.inputs}
    before = {}
    for name, value in cell.carried.items():

        def distance(port: Value, value: Value = value) -> tuple[bool, int, int]:
            is_indirect = all(via & ~Via.CUT for via in sources[port][value])
            return is_indirect, len(sources[port]), tape.producer[port].order

        if ports := [port for port in after.inputs if value in sources[port]]:
            before[name] = min(ports, key=distance)
    return before


def _at_the_same_places(tape: Tape, cell: Cell, example: Cell) -> State:
    places, example_places = places_in_each(tape, [cell.calls, example.calls])
    call_at = {place: call for call, place in places.items()}
    before: State = {}
    for call, place in example_places.items():
        for theirs, ours in zip(call.inputs, call_at[place].inputs if place in call_at else ()):
            for name, value in example.before.items():
                if theirs is value and ours.shape == value.shape and ours in cell.inputs:
                    before.setdefault(name, ours)
    return before


def _by_shape(tape: Tape, cell: Cell) -> State:
    """With a single step to go by, the old state is known only if nothing else has its shape."""
    before: State = {}
    for name, value in cell.computed.items():
        alike = [
            port
            for port in cell.inputs
            if port.shape == value.shape and port is not cell.x and not tape.is_weight(port) and port.dtype.kind == "f"
        ]
        if len(alike) == 1 and alike[0] not in before.values():
            before[name] = alike[0]
    return before

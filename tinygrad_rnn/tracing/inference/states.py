"""The state of a loop that did not declare one: what a step hands on, less running totals and fed-back outputs."""

import math
from collections.abc import Container, Iterable

from ...tensors import Value
from ...tensors.watchers import Call
from ..cells import Cell, Loop, State, default_names, inputs_of
from ..facts import facts_of
from ..tape import Tape
from .roles import Met, Role, Roles

REMEDY = "To settle it, write `with tr.step(t) as s:` and end the block with `s.state(h=h)`."


def infer_states(tape: Tape, chains: list[list[Loop]], all_cells: list[Cell], doubts: list[str]) -> list[list[Loop]]:
    """Set each block's state. Returns the chains that are cells: beside a real layer, one with no memory is glue."""
    if not chains:
        return []
    in_cells = {call for cell in all_cells for call in cell.calls}
    without_memory = []
    for chain in chains:
        blocks = [block for loop in chain for block in loop.cells]
        if not all(block.kind == "step" and block.computed for block in blocks):
            _set_states(tape, blocks, in_cells, doubts)
        if not any(block.computed for block in blocks):
            without_memory.append(chain)
    with_memory = [loop for chain in chains if chain not in without_memory for loop in chain]
    places_taken = {(loop.layer, block.t) for loop in with_memory for block in loop.cells}
    for chain in without_memory:
        blocks = [block for loop in chain for block in loop.cells]
        is_a_loop_of_one = len(blocks) == 1 and blocks[0].t == 0  # such as the decoder of a single token
        if is_a_loop_of_one or places_taken.isdisjoint((chain[0].layer, block.t) for block in blocks):
            for block in blocks:
                _guess_from_one_step(tape, block, doubts)
    for loop in (loop for chain in chains for loop in chain):
        loop.cells = [block for block in loop.cells if block.computed]
    return chains


def _set_states(tape: Tape, blocks: list[Cell], in_cells: Container[Call], doubts: list[str]) -> None:
    roles = Roles(tape, blocks, in_cells)
    has_core = any(block.core for block in blocks)
    named = [_named_h(tape, block) for block in blocks]
    of_core = {name: next(iter(found)) for name, found in roles.of_core_state.items() if len(found) == 1}
    own_doubts: list[str] = []
    memory = _memory(roles, keep=[*of_core.values(), *_roles_of(roles, named)], doubts=own_doubts)
    if has_core:
        memory = [role for role in memory if role not in of_core.values()]
        if any(_has_its_own_matrix(roles, role) for role in memory):
            own_doubts.append("Beside its built-in cell, a step carries a second recurrence, drawn as part of it.")
        if len(blocks) == 1 and blocks[0].core and _is_mixed_with_its_old_state(tape, blocks[0].core):
            own_doubts.append("A lone step masks what its cell made, and the cell's own result is taken for the state.")
    elif len(memory) > 1:
        memory = _output_first(roles, memory, own_doubts)
    if own_doubts and not all(named):
        doubts.append(f"{own_doubts[0]} {REMEDY}")

    for block, values, h in zip(blocks, roles.values, named):
        if block.kind == "step" and block.computed:
            continue
        state: State = {}
        if block.core:
            state = {name: values.get(of_core.get(name, -1), value) for name, value in block.core.computed.items()}
        if h is not None:
            state = {"h": h} | {name: value for name, value in state.items() if name != "h" and value is not h}
        others = {role: values[role] for role in memory if role in values and values[role] not in state.values()}
        block.computed = block.carried = _with_names(roles, state, others)


def _is_mixed_with_its_old_state(tape: Tape, core: Cell) -> bool:
    """As by m * new + (1 − m) * old. In a longer loop, the next step shows which is the state."""
    inside = set(tape.calls_in(core))

    def mixing(values: Iterable[Value]) -> set[Call]:
        calls = {call for value in values for call in tape.readers[value]} - inside
        return {call for call in calls if facts_of(call).elementwise and facts_of(call).linear_in}

    def within_two_ops(value: Value) -> set[Call]:
        first = mixing([value])
        return first | mixing(result for call in first for result in call.results)

    return any(within_two_ops(old) & within_two_ops(core.computed[name]) for name, old in core.before.items())


def _with_names(roles: Roles, state: State, others: dict[Role, Value]) -> State:
    defaults = default_names(len(state) + len(others))[len(state) :]
    for (role, value), default in zip(others.items(), defaults):
        if default in state or (default == "c" and _adds_up_a_readout(roles, role)):
            default = f"s{len(state)}"
        state[value.name if value.name and value.name not in [*state, *defaults] else default] = value
    return state


def _named_h(tape: Tape, block: Cell) -> Value | None:
    """The last value that the user has called h. A built-in cell's own h may yet be masked."""
    built_in = tape.calls_in(block.core) if block.core else []
    named = [value for call in block.calls if call not in built_in for value in call.results if value.name == "h"]
    return named[-1] if named else None


def _roles_of(roles: Roles, values: list[Value | None]) -> set[Role]:
    return {role for by_role, value in zip(roles.values, values) for role, own in by_role.items() if own is value}


def _memory(roles: Roles, keep: list[Role], doubts: list[str]) -> list[Role]:
    """The roles that read the last step's values themselves, which a fed-back output does not, less the totals."""
    handed = list({role: None for values in roles.values[::-1] for role in values})
    memory = [role for role in handed if role in keep or any(way.old for way in roles.ways_into[role])]
    totals = [role for role in memory if role not in keep and _is_a_total(roles, role, memory)]
    for role in totals:
        if Met.DECAY in _own_way(roles, role) and math.prod(_example(roles, role).shape) > 1:
            doubts.append(
                "A step hands on a decaying sum of its state. It is taken for a running average, and not for a state."
            )
    memory = [role for role in memory if role not in totals]
    if any(_is_a_plain_view(roles, role, memory) for role in handed if role not in memory + totals and not keep):
        doubts.append("A step hands on both a state and a function of it, and the state is taken for h.")
    return memory


def _example(roles: Roles, role: Role) -> Value:
    return next(values[role] for values in roles.values if role in values)


def _own_way(roles: Roles, role: Role) -> Met:
    """All that the role's old value meets on its way to the new one."""
    met = Met.NOTHING
    for way in roles.ways_into[role]:
        if way.role == role:
            met |= way.met
    return met


def _only_adds_to_itself(roles: Roles, role: Role) -> bool:
    return any(way.role == role for way in roles.ways_into[role]) and _own_way(roles, role) in Met.DECAY


def _is_a_total(roles: Roles, role: Role, memory: list[Role]) -> bool:
    if not _only_adds_to_itself(roles, role):
        return False
    others = [other for other in memory if other != role]
    feeds_a_state = any(way.role == role for other in others for way in roles.ways_into[other])
    reads_a_state = any(way.role != role for way in roles.ways_into[role])
    is_a_count = not _example(roles, role).requires_grad and any(_example(roles, r).requires_grad for r in others)
    is_a_number_among_vectors = not _example(roles, role).shape and any(
        value.shape for call in roles.blocks[-1].calls for value in call.results
    )
    if is_a_count and not reads_a_state:
        return True
    return not feeds_a_state and (reads_a_state or is_a_number_among_vectors)


def _is_a_plain_view(roles: Roles, role: Role, memory: list[Role]) -> bool:
    """As h = tanh(c) is, where only h goes through the recurrent matrix."""
    ways = roles.ways_into[role]
    feeds_a_state = any(way.role == role for other in memory for way in roles.ways_into[other])
    return feeds_a_state and bool(ways) and all(Met.MATRIX not in way.met for way in ways)


def _adds_up_a_readout(roles: Roles, role: Role) -> bool:
    """As the forecast x = x + h @ O does."""
    others = [way for way in roles.ways_into[role] if way.role != role]
    return _only_adds_to_itself(roles, role) and bool(others) and all(Met.MATRIX in w.met and not w.old for w in others)


def _has_its_own_matrix(roles: Roles, role: Role) -> bool:
    return Met.MATRIX in _own_way(roles, role)


def _output_first(roles: Roles, memory: list[Role], doubts: list[str]) -> list[Role]:
    """h is the one part that goes through a matrix to the next step's, as in an LSTM."""
    latest_first = memory[::-1]
    through_a_matrix = [
        role
        for role in latest_first
        if not _adds_up_a_readout(roles, role)
        if any(way.role == role and way.old and Met.MATRIX in way.met for r in memory for way in roles.ways_into[r])
    ]
    if len(through_a_matrix) != 1:
        doubts.append(
            f"A step hands on {len(memory)} states, which may be layers, and the last one computed is taken for h."
        )
    first = (through_a_matrix or latest_first)[0]
    return [first, *(role for role in latest_first if role != first)]


def _guess_from_one_step(tape: Tape, block: Cell, doubts: list[str]) -> None:
    """Nothing is handed on, so go by what a state looks like: an activation, perhaps mixed with the old state."""
    made = [value for call in block.calls for value in call.results if value.dtype.kind == "f"]
    if not made:
        return
    activations = [value for value in made if facts_of(tape.producer[value]).slope]
    guess = (activations or [value for value in made if value.shape] or made)[-1]
    mixtures = _mixtures_after(block, guess)
    is_sure = activations == [guess] and not mixtures
    block.computed = block.carried = {"h": (mixtures or [guess])[-1]}
    if not is_sure:
        doubts.append(f"A step hands nothing to a next one, so its state is a guess. {REMEDY}")


def _mixtures_after(block: Cell, candidate: Value) -> list[Value]:
    """Where the candidate is added to something that may be the old state, each perhaps scaled first."""
    multiplied = {value for call in block.calls if facts_of(call).is_product for value in call.inputs}
    old = {port for port in inputs_of(block.calls) if port in multiplied and port.shape == candidate.shape}
    new, mixtures = {candidate}, []
    for call in block.calls:
        facts = facts_of(call)
        if facts.collects or facts.scales:
            has_old, has_new = not old.isdisjoint(call.inputs), not new.isdisjoint(call.inputs)
            if has_old or has_new:
                (new if has_new else old).update(call.results)
            if has_old and has_new and facts.collects:
                mixtures += call.results
    return mixtures

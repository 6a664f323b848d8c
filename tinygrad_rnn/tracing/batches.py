"""Which axis of a band's states is the batch."""

from .cells import Layer
from .facts import facts_of
from .grid import Structure


def batch_axis(structure: Structure, strip: Layer) -> int | None:
    """The first, unless the states are columns, as they are in W @ h. A vector has none."""
    cell = strip.cells[-1]
    state = next(iter(cell.computed.values()))
    if len(state.shape) < 2:
        return None
    varying = {*structure.data_inputs(cell), *cell.before.values(), cell.x}
    for call in cell.calls:
        is_varying = [value in varying for value in call.inputs]
        if facts_of(call).is_product and is_varying == [False, True] and len(state.shape) == 2:
            return -1
        if facts_of(call).is_product and is_varying[0]:
            return 0
        if any(is_varying):
            varying.update(call.results)
    return 0

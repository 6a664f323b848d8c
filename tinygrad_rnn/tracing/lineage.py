"""Where whole values come from: cells or weights."""

from collections import Counter
from collections.abc import Container, Iterable

from ..tensors import Value
from ..tensors.watchers import Call
from .facts import facts_of
from .tape import Tape


class Lineage:
    """Looks at the ops outside the cells, once, from the oldest."""

    def __init__(self, tape: Tape, in_cells: Container[Call]) -> None:
        self.tape = tape
        self.outside = [call for call in tape.calls if call not in in_cells]
        self._in_cells = in_cells
        self._after_cells: set[Call] = set()
        self._weights: dict[Call, dict[Value, None]] = {}
        for call in [*tape.earlier_calls(), *self.outside]:
            if any(map(self.comes_from_cells, call.inputs)):
                self._after_cells.add(call)
            elif len(call.inputs) == 1:
                self._weights[call] = self.weights(call.inputs[0])  # shared, or T of `xs[t]` would cost T²
            else:
                self._weights[call] = {weight: None for value in call.inputs for weight in self.weights(value)}

    def comes_from_cells(self, value: Value) -> bool:
        call = self.tape.producer.get(value)
        return call is not None and (call in self._in_cells or call in self._after_cells)

    def weights(self, value: Value) -> dict[Value, None]:
        """The weights that the value is, or is made of, in order. None, if it comes from a cell."""
        if value in self.tape.producer:
            return self._weights.get(self.tape.producer[value], {})
        return {value: None} if self.tape.is_weight(value) else {}


def most_repeats(tape: Tape, calls: Iterable[Call]) -> tuple[int, Value | None]:
    """How often one matrix multiplies, among these calls, what it has multiplied before; and that matrix.

    That is a loop, whether or not its steps are marked.
    """
    passed: dict[Value, frozenset[Value]] = {}
    repeats: Counter[Value] = Counter()
    for call in calls:
        matrices = frozenset[Value]().union(*[passed.get(value, ()) for value in call.inputs])
        if facts_of(call).is_product:
            own = {leaf for value in call.inputs[:2] if (leaf := _leaf_matrix(tape, value))}
            repeats.update(own & matrices)
            matrices |= own
        passed.update(dict.fromkeys(call.results, matrices))
    return next(((count, matrix) for matrix, count in repeats.most_common(1)), (0, None))


def _leaf_matrix(tape: Tape, value: Value) -> Value | None:
    while (call := tape.producer.get(value)) and facts_of(call).rearranges and not facts_of(call).cuts:
        if len(call.inputs) > 1:
            return None
        value = call.inputs[0]
    return value if tape.is_weight(value) and len(value.shape) >= 2 else None

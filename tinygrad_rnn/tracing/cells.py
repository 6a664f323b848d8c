"""A cell is the ops of one step of one layer. The ops in no cell are the glue."""

from dataclasses import dataclass, field

from ..autograd.graph import Value
from ..autograd.scope import Step
from .tape import Call


@dataclass(eq=False)
class Cell:
    step: Step
    calls: list[Call]
    computed: dict[str, Value] = field(default_factory=dict)  # the new state by name, the output first
    carried: dict[str, Value] = field(default_factory=dict)  # the same, after padded rows are held
    before: dict[str, Value] = field(default_factory=dict)  # the state that came in
    x: Value | None = None
    ports: list[Value] = field(default_factory=list)  # everything that it reads from outside
    column: int = 0

    def lane(self, value: Value) -> str:
        """The name of the part of the state that `value` is, or else that of the output."""
        names = [name for state in (self.carried, self.computed) for name, v in state.items() if v is value]
        return names[0] if names else next(iter(self.computed))


@dataclass(eq=False)
class Run:
    """One call of `unroll`, or one pass of a hand-written loop. Its cells are in the order they ran."""

    cells: list[Cell]
    reverse: bool = False
    marked_by_hand: bool = False

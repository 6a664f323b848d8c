"""The grid's parts as they lie on the tape: a cell is one step of one layer. `run.py` has them again as plain data."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..tensors import Value
from ..tensors.scope import Step
from ..tensors.watchers import Call

State = dict[str, Value]  # each part by name, the output first
DECLARE = "To name the state, write `with tr.step(t) as s:` around the cell, and end it with `s.state(h=h)`."


class Ambiguous(ValueError):
    """The run can be read in two ways that give different numbers."""


@dataclass(eq=False)
class Cell:
    calls: list[Call] = field(default_factory=list)  # the ops that lead to its state
    step: Step | None = None
    unroll: object = None  # for a step of `tr.unroll` or of a built-in layer, the same for all its steps
    reverse: bool = False
    x: Value | None = None
    before: State = field(default_factory=dict)
    computed: State = field(default_factory=dict)
    carried: State = field(default_factory=dict)  # `computed`, after padded rows are held
    has_output: bool = True  # False if nothing shows which part of the state is the output
    core: "Cell | None" = None  # the built-in cell inside

    copies: set[Value] = field(default_factory=set)  # of the old state: after h = 0, each use of h makes one
    beside: list[Call] = field(default_factory=list)  # other ops of its step, such as an output layer
    inputs: list[Value] = field(default_factory=list)  # all that `calls` read from outside
    turn: list[Call] = field(default_factory=list)  # all the ops of the user's turn or `tr.step`, if it is in one
    t: int = 0  # its place in its chain
    column: int = 0  # its place in the grid

    @property
    def order(self) -> int:
        """When it began."""
        return (self.calls or self.turn)[0].order

    @property
    def h(self) -> Value:
        """The first part of its new state."""
        return next(iter(self.computed.values()))

    def state_name(self, value: Value) -> str | None:
        """The name of the part of the state that `value` is, if it is one."""
        parts = [*self.carried.items(), *self.computed.items()]
        return next((name for name, part in parts if part is value), None)


@dataclass(eq=False)
class Chain:
    """One layer's cells in one execution of a loop, in the order they ran."""

    cells: list[Cell]
    order: int  # chains are placed in this order
    depth: int = 0  # at least
    reverse: bool = False
    is_numbered: bool = False  # by the user, with `tr.step`
    is_slow: bool = False  # one step of a loop that has time loops inside it
    earliest: int = 0  # its first column, at least
    idle: list[Cell] = field(default_factory=list)  # with no calls: steps that do other work and keep the old state

    def turn_round(self) -> None:
        self.reverse, last = not self.reverse, max(cell.t for cell in self.cells)
        for cell in self.cells + self.idle:
            cell.t = last - cell.t


@dataclass(eq=False)
class Layer:
    """The cells that share one set of weights."""

    weights: list[Value]
    depth: int
    reverse: bool
    known_by: frozenset[Value]  # its weights or, for a scan that has none, those that make its inputs
    cells: list[Cell] = field(default_factory=list)  # from left to right
    row: int = 0

    @property
    def columns(self) -> range:
        return range(self.cells[0].column, self.cells[-1].column + 1)


def steps_from(step: Step | None) -> Iterator[Step]:
    """The step, and then those that it lies in."""
    while step is not None:
        yield step
        step = step.outer


def default_names(count: int) -> list[str]:
    return ["h", "c"][:count] if count <= 2 else ["h", *(f"s{i}" for i in range(1, count))]


def inputs_of(calls: list[Call]) -> list[Value]:
    """What these calls read and did not make, in the order of first use."""
    made = {value for call in calls for value in call.results}
    return list({value: None for call in calls for value in call.inputs if value not in made})

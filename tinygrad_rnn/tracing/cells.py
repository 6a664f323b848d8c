"""A block is a stretch of the tape that may be a cell: one step of one layer. The ops in no cell are the glue."""

from dataclasses import dataclass, field
from typing import Literal

from ..tensors import Value
from ..tensors.scope import Step
from ..tensors.watchers import Call

State = dict[str, Value]  # each part by name, the output first


@dataclass(eq=False)
class Cell:
    kind: Literal["unroll", "step", "cell", "module"]  # `unroll`'s step, `tr.step`, a built-in cell, a user's module
    span: range  # of the tape's calls
    step: Step | None  # its own, or the one that it ran inside
    owner: object = None
    reverse: bool = False
    formula: str | None = None
    x: Value | None = None
    before: State = field(default_factory=dict)
    computed: State = field(default_factory=dict)
    carried: State = field(default_factory=dict)  # `computed`, after padded rows are held
    inner: list["Cell"] = field(default_factory=list)
    core: "Cell | None" = None  # the built-in cell inside

    # Set once the block is known to be a cell.
    calls: list[Call] = field(default_factory=list)  # the ops that lead to its state
    beside: list[Call] = field(default_factory=list)  # the other ops of its step, such as an output layer
    inputs: list[Value] = field(default_factory=list)  # all that `calls` read from outside
    t: int = 0  # its place in its loop
    column: int = 0  # its place in the grid

    def state_name(self, value: Value) -> str | None:
        """The name of the part of the state that `value` is, if it is one."""
        for state in self.carried, self.computed:
            for name, part in state.items():
                if part is value:
                    return name
        return None


@dataclass(eq=False)
class Loop:
    """One call of `unroll`, or one pass of a hand-written loop. Its cells are in the order they ran."""

    cells: list[Cell]
    layer: int = 0
    reverse: bool = False
    numbered_by_user: bool = False


@dataclass(eq=False)
class Layer:
    """The cells that share one set of weights: a band of the grid."""

    weights: list[Value]
    depth: int
    reverse: bool
    cells: list[Cell] = field(default_factory=list)  # from left to right
    row: int = 0

    @property
    def columns(self) -> range:
        return range(self.cells[0].column, self.cells[-1].column + 1)


def default_names(count: int) -> list[str]:
    return ["h", "c"][:count] if count <= 2 else ["h", *(f"s{i}" for i in range(1, count))]


def inputs_of(calls: list[Call]) -> list[Value]:
    """What these calls read and did not make, in the order of first use."""
    made = {value for call in calls for value in call.results}
    return list({value: None for call in calls for value in call.inputs if value not in made})

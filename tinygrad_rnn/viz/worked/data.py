"""What a worked example is made of. Its arrays are all two-dimensional tables, of one row of the batch."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...tensors import Array
from ...tracing.run import Operation, Quantity, Run


class Opened(NamedTuple):
    """A cell op by op. The integers are positions among its quantities."""

    quantities: tuple[Quantity, ...]
    operations: tuple[Operation, ...]
    tables: tuple[Array, ...]  # the quantities' numbers
    slopes: dict[int, Array]  # of the activation that made each
    states: dict[str, int]
    before: dict[str, int]
    inputs: tuple[int, ...]
    by_row: frozenset[int]  # those that differ from row to row
    opaque: frozenset[int]  # those whose gradient the cell's ops do not explain: read outside, or made under no_grad
    weights: dict[int, int]  # for each that is a weight, its position among the example's
    is_held: bool  # whether the row has ended, so that its old state is carried on


@dataclass(eq=False)
class Stop:
    """One box of the worked example: a cell, or the cells of one layer that are folded together and have no states."""

    id: str
    layer: int
    cells: tuple[str, ...]
    columns: range
    states: dict[str, Array]
    opened: Opened | None = None
    jacobian: Array | None = None  # with respect to the state before, with the parts of each side by side

    @property
    def is_folded(self) -> bool:
        return not self.states


class Weight(NamedTuple):
    name: str | None
    table: Array
    layer: int | None  # None for one that is used outside the cells
    is_its_grad: bool  # whether `.grad` holds this run's gradient, and nothing else


class Head(NamedTuple):
    """An output layer: z = W h + b, and perhaps an activation."""

    weight: int
    bias: int | None
    is_weight_first: bool  # W h, and not h W
    activation: tuple[str, str] | None  # its symbol, and its slope in terms of its result {y}
    h: Array
    z: Array
    slope: Array
    sent: Array  # the gradient that goes back to h


class Score(NamedTuple):
    """A textbook's loss, times a factor such as a mean's 1/T."""

    name: Literal["cross-entropy", "squared error"]
    target: Array
    factor: float = 1


class Readout(NamedTuple):
    """What the row makes of one step. A classifier's output is its logits."""

    name: str | None
    output: Array
    grad: Array  # of this step's loss
    head: Head | None
    score: Score | None
    probabilities: tuple[float, ...]
    target: int | None  # the right class


class Worked(NamedTuple):
    run: Run
    row: int
    batch: int
    stops: dict[str, Stop]  # in the order they ran
    stop_of: dict[str, Stop]  # by cell
    weights: tuple[Weight, ...]
    followed: dict[int, list[Stop]]  # the weights whose gradients are added up, with the stops that add to each
    readouts: dict[str, Readout]
    is_cropped: bool


# What gets the gradient:
#   ("state", cell, part)    a new state; ("within", …) is what reaches it along no link, as an LSTM's c gets through h
#   ("start", cell, part)    an old state that no cell made
#   ("quantity", cell, i)    a quantity of an opened cell
#   ("link", number)
#   ("share", stop, weight)  dW_t; ("rest", weight) is what comes from no stop
Key = tuple[str | int, ...]


@dataclass(eq=False)
class Gradients:
    """Those of one `loss`, or of all. One that is not here is 0."""

    loss: str | None
    tables: dict[Key, Array]
    norms: dict[Key, float]  # of the same, before they were cropped
    largest: dict[int, tuple[float, int]]  # for each followed weight, the norm and the step of its largest share
    uncut: "Gradients | None" = None  # if there is a cut that can be taken away


class Truncation(NamedTuple):
    """The run with a cut every `window` steps or, with None, with its own cuts."""

    window: int | None
    run: Run
    of_all: Gradients
    by_loss: dict[str, Gradients]  # for each loss that is shown


def is_close(found: Array, expected: Array, equal_nan: bool = False) -> bool:
    """Whether two ways to the same table agree, as far as float32 lets them."""
    floor = 1e-3 * min(np.abs(np.nan_to_num(expected)).max(initial=0), 0.01)
    return found.shape == expected.shape and np.allclose(found, expected, rtol=1e-3, atol=floor, equal_nan=equal_nan)

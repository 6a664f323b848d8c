"""What a worked example is made of. Its arrays are all two-dimensional tables, filed under a `Key`."""

from typing import Literal, NamedTuple

import numpy as np

from ...tensors import Array, Shape
from ...tracing.run import Link, Ops, Run


class Key(NamedTuple):
    """`what` the table holds, `of` which cell, stop, link or weight, and for which `part`."""

    what: Literal[
        "state",  # of a cell, by the part's name
        "within",  # what reaches that state along no link: an LSTM's c gets it through h
        "start",  # an old state that no cell made
        "quantity",  # of an opened cell, by its position
        "slope",  # of the activation that made that quantity
        "jacobian",  # of a cell's state with respect to the one before, with the parts of each side by side
        "link",
        "link norm",
        "weight",
        "share",  # dW_t of a stop, by the weight's position
        "share norm",  # its norm; then the norm and the step of the largest single share in it
        "rest",  # of a weight's gradient, from no stop
    ]
    of: str | int
    part: str | int = ""


Tables = dict[Key, Array]


class Stop(NamedTuple):
    """One box of the worked example: a cell, or the cells of one layer that are folded together."""

    id: str
    layer: int
    cells: tuple[str, ...]
    columns: range
    is_folded: bool
    weights: tuple[int, ...]  # the followed weights that it adds to


class Weight(NamedTuple):
    name: str | None
    shape: Shape
    layer: int | None  # None for one that is used outside the cells
    is_its_grad: bool  # whether `.grad` holds this run's gradient, and nothing else


class Core(NamedTuple):
    """The built-in cell inside an opened one. Its parts are positions among the quantities."""

    formula: str
    x: int
    before: dict[str, int]
    made: dict[str, int]  # its gates and new state, by letter


class Opened(NamedTuple):
    ops: Ops  # without numbers, which are in the tables
    states: dict[str, int]
    before: dict[str, int]
    inputs: tuple[int, ...]
    by_row: frozenset[int]  # the quantities of which one row of the batch is shown
    weights: dict[int, int]  # for each quantity that is a weight, its position among the example's
    core: Core | None
    is_held: bool  # whether the row has ended, so that its old state is carried on


class Head(NamedTuple):
    """An output layer: z = W h + b, and perhaps an activation."""

    weight: int
    bias: int | None
    is_weight_first: bool  # W h, and not h W
    activation: tuple[str, str] | None  # its symbol, and its slope in terms of its result {y}
    h: Array
    product: Array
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
    stops: tuple[Stop, ...]  # in the order they ran
    weights: tuple[Weight, ...]
    followed: tuple[int, ...]  # the weights whose gradients are added up step by step
    opened: dict[str, Opened]
    readouts: dict[str, Readout]
    values: Tables
    grads: Tables  # a gradient that is not here is 0
    is_cropped: bool


class Truncation(NamedTuple):
    """The gradients with a cut every `window` steps or, with None, with the run's own cuts."""

    window: int | None
    links: tuple[Link, ...]
    grads: Tables
    by_loss: dict[str, Tables]  # for each loss that is shown
    uncut: dict[str | None, Tables]  # the shares with no cut, by loss and for all; empty if there is none to take away


def is_close(found: Array, expected: Array) -> bool:
    """Whether two ways to the same numbers agree, as far as float32 lets them."""
    return bool(np.allclose(found, expected, rtol=1e-3, atol=1e-5 * min(np.abs(expected).max(initial=0) * 100, 1)))

"""What a worked example is made of. Its arrays are all two-dimensional tables, filed under a `Key`."""

from typing import Literal, NamedTuple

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
        "link",
        "link norm",
        "output",
        "weight",
        "share",  # dW_t of a stop
        "share norm",
        "rest",  # of a weight's gradient, from no stop
    ]
    of: str | int
    part: str | int = ""


Tables = dict[Key, Array]


class Stop(NamedTuple):
    """One box of the worked example: a cell, or the cells of one band that are folded together."""

    id: str
    band: int
    cells: tuple[str, ...]
    columns: range
    is_folded: bool
    weight: int | None  # which of the followed weights it adds to


class Followed(NamedTuple):
    """A weight whose gradient is added up step by step."""

    name: str | None
    shape: Shape
    is_its_grad: bool  # whether `.grad` holds this run's gradient, and nothing else
    has_rest: bool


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
    followed: int | None
    core: Core | None
    is_held: bool  # whether the row has ended, so that its old state is carried on


class Readout(NamedTuple):
    """What the row makes of one step. A classifier's table holds its probabilities."""

    name: str | None
    probabilities: tuple[float, ...] = ()
    target: int | None = None


class Worked(NamedTuple):
    run: Run
    row: int
    batch: int
    stops: tuple[Stop, ...]  # in the order they ran
    weights: tuple[Followed, ...]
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
    losses_add_up: bool  # whether those are all there is

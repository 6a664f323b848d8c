"""A run as plain data: numbers, names and arrays, with no tensor, graph or closure. Pictures read nothing else.

Cells and outputs have the names that they have in pictures, such as cell_1_3 (row 1, column 3) and output_3.
Layers, links and weights go by their positions.
"""

from typing import Literal, NamedTuple

from ..tensors import Array, Shape

LinkKind = Literal["state", "input", "output", "fed back", "query", "attention", "context"]


class Weight(NamedTuple):
    name: str | None
    shape: Shape
    trained: bool


class Layer(NamedTuple):
    """The cells that share one set of weights."""

    depth: int
    row: int
    reverse: bool
    columns: range
    cells: tuple[str, ...]  # from left to right
    weights: tuple[int, ...]
    shared: bool  # whether every step uses the same weights
    batch_axis: int | None  # of its states: 0, or −1 where they are columns, or None where there is no batch


Band = Layer  # its name in a snapshot that 0.1.0 stored


class Cell(NamedTuple):
    id: str
    layer: int
    column: int
    states: dict[str, Array]  # the new state by name, the output first
    starts: dict[str, Array]  # the parts of the old state that no cell made
    inputs: tuple[Array, ...]  # what it reads that is data


class Output(NamedTuple):
    """What the run makes of one step: its part of the loss, or an output."""

    id: str
    column: int
    loss: float | None


class Link(NamedTuple):
    """One value of a cell reaches another cell, or an output."""

    source: str
    target: str
    state_name: str  # the part of the state that it is, or the name of another value
    kind: LinkKind
    passage: Literal["open", "cut", "choice"]  # the gradient comes back, or a detach or an argmax stops it
    through_output_layer: bool = False


class Gradients(NamedTuple):
    """Those of one loss."""

    outputs: frozenset[str]  # the parts of the loss that it is made of
    states: dict[str, dict[str, Array]]  # ∂L/∂h by cell and part
    links: dict[int, Array]  # what goes back along each; at a cut, what is stopped
    held: dict[str, float]  # by cell, the norm of what passes it by in the rows that have ended
    starts: dict[str, dict[str, Array]]
    inputs: dict[str, tuple[Array, ...]]  # of the inputs that want one
    share_norms: dict[str, float]  # ‖dW_t‖ by cell
    layer_norms: dict[int, float]  # ‖Σ_t dW_t‖ by layer


class Run(NamedTuple):
    """The time × depth grid of one traced run."""

    steps: int
    weights: tuple[Weight, ...]
    layers: tuple[Layer, ...]
    cells: dict[str, Cell]  # in the order they ran
    outputs: dict[str, Output]
    links: tuple[Link, ...]
    rest: float  # the part of the loss that belongs to no step
    gradients: Gradients | None
    doubts: tuple[str, ...] = ()  # only in a snapshot that 0.1.0 stored


class Quantity(NamedTuple):
    """A tensor in a picture that goes op by op."""

    name: str | None
    shape: Shape
    role: Literal["input", "weight", "value", "state", "loss"]
    numbers: Array | None
    grad: Array | None  # the whole gradient or, for what a step reads, what this step sends back to it
    carries_state: bool = False  # it lies on a state's path through the step that meets no weight


class Operation(NamedTuple):
    """One op. Its inputs and results are positions among the quantities."""

    symbol: str
    inputs: tuple[int, ...]
    results: tuple[int, ...]
    sent: tuple[Array | None, ...] = ()  # what it sends back to each input, where that is known
    is_product: bool = False
    carries_state: bool = False
    step: tuple[int, int] | None = None  # (t, layer)
    slope: str | None = None  # an activation's derivative, in terms of its result {y}
    written: str = ""  # in a formula, with {0} for its first input
    line: str | None = None  # where the user wrote it, as "lesson.py:14  h = …"


class Ops(NamedTuple):
    """One step opened up, or all that a tensor came from."""

    quantities: tuple[Quantity, ...]
    operations: tuple[Operation, ...]  # in the order they ran
    column: int = 0
    depth: int = 0

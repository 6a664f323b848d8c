"""`trace_steps()`, and the questions that a recorded run can answer."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, Never

import numpy as np

from ..norms import joint_norm, norm
from ..tensors import Array, Tensor, Value
from ..tensors.callers import warn
from ..tensors.foreign import refuse_torch
from . import experiments
from .analysis import Analysis, Loss, Which, called
from .cells import DECLARE, Cell, Layer, State
from .named import named_values
from .rows import batch_axis
from .run import Run
from .shares import share_of_a_cell
from .tape import Tape
from .timing import NO_STEP

if TYPE_CHECKING:
    from ..diagnosis.report import Findings

MAX_BYTES_IN_A_TABLE = 500_000_000


@contextmanager
def trace_steps(*model: Never) -> Iterator["Trace"]:
    """Record everything in this block, step by step. Compute the loss inside it too.

    The trace keeps every value, so record a short run and not a whole training.
    """
    if model:
        refuse_torch(model)
        raise TypeError("tr.trace_steps() takes no model: it records all that runs inside the block.")
    tape = Tape()
    with tape.watching():
        yield Trace(tape)


class Trace:
    """A recorded run. Arrays have time as axis 0, and go on across chunks.

    Several methods share these arguments:
        layer   counts from 0, from the input up. Two directions are joined as in the layer's output.
        state   the part of the state, such as "c" for an LSTM. The default is the first, "h".
        of      a module or parameter, to pick the encoder from the decoder, or one direction.
        loss    the loss of that step alone (−1 is the last), or any one-number tensor of the run.
                The default is all that backward() was called on.
    """

    def __init__(self, tape: Tape | None = None) -> None:
        self._analysis = Analysis(tape or Tape())

    def steps(self, weight: Tensor | None = None, *, layer: int = 0, of: Which = None) -> Array:
        """The step t of each entry in the layer's arrays, or in the weight's: (T,). A decoder's start after 0."""
        analysis = self._analysis
        if weight is not None:
            return np.array(analysis.columns_using(analysis.shares(analysis.flow(-1), analysis.used(weight))))
        return np.unique([cell.column for cell in analysis.cells(layer, of)])

    def states(self, layer: int = 0, *, state: str | None = None, of: Which = None) -> Array:
        """h_t: (T, batch, hidden). Past the end of a padded row, its last state."""
        data = self._analysis.tape.data
        return _by_step(self._analysis, layer, of, lambda cell: data[_part(cell, cell.carried, state)], holds=True)

    def values(self, name: str, layer: int = 0, *, of: Which = None) -> Array:
        """The value that each step gave this name with `.named()`, such as "forget gate f": (T, batch, size)."""
        analysis = self._analysis.unfused()
        found = named_values(analysis.grid().structure, analysis.cells(layer, of), name)
        return _by_step(analysis, layer, of, lambda cell: analysis.tape.data[found[cell]])

    def grads(self, name: str, layer: int = 0, *, of: Which = None, loss: Loss = None) -> Array:
        """The gradient of the loss with respect to `values(name)`, in the same shape."""
        analysis = self._analysis.unfused()
        flow, found = analysis.flow(loss), named_values(analysis.grid().structure, analysis.cells(layer, of), name)
        return _by_step(analysis, layer, of, lambda cell: flow.at(found[cell]))

    def state_grads(self, layer: int = 0, *, state: str | None = None, of: Which = None, loss: Loss = None) -> Array:
        """∂L/∂h_t, all of it, from the layer above and from the next step: (T, batch, hidden)."""
        flow = self._analysis.flow(loss)
        return _by_step(self._analysis, layer, of, lambda cell: flow.at(_part(cell, cell.computed, state)))

    def weight_grads(self, weight: Tensor, *, loss: Loss = None) -> Array:
        """dW_t, what step t's use of the weight adds to its gradient: (T, *weight.shape)."""
        flow, used = self._analysis.flow(loss), self._analysis.used(weight)
        shares = self._analysis.shares(flow, used)
        remainder = norm(shares.pop(NO_STEP, np.zeros(())))
        if not shares:
            raise ValueError(f"{called(used)} was used, but at no step. See weight_grad_remainder().")
        if loss is None and remainder > 0:
            warn(
                f"{called(used)} also gets a gradient of norm {remainder:.3g} from no step, as from weight "
                "decay. Add weight_grad_remainder() to the sum of the steps for the whole."
            )
        zero = np.zeros(used.shape, used.dtype)
        return np.array([shares.get(column, zero) for column in self._analysis.columns_using(shares)])

    def weight_grad_remainder(self, weight: Tensor) -> Array:
        """The part of the gradient that belongs to no step, such as a penalty on the weight. Usually 0."""
        flow, used = self._analysis.flow(None), self._analysis.used(weight)
        return np.array(self._analysis.shares(flow, used).get(NO_STEP, np.zeros(used.shape, used.dtype)))

    def losses(self) -> Array:
        """L_t, each step's part of the loss: (T,).

        What reads several steps and cannot be split counts at the last. What reads none, as weight decay, is left out.
        """
        grid = self._analysis.grid_with_loss()
        losses = np.zeros(grid.structure.steps)
        for part in grid.losses.parts:
            losses[part.column] = grid.losses.value(part)
        return losses

    def state_grad_norms(
        self, layer: int = 0, *, state: str | None = None, of: Which = None, loss: Loss = None
    ) -> Array:
        """‖∂L/∂h_t‖ in float64: (T,). Vanishing shows with `loss=-1`; summed losses hide it."""
        flow, cells = self._analysis.flow(loss), self._analysis.cells(layer, of)
        return _joint_norms({cell: [flow.at(_part(cell, cell.computed, state))] for cell in cells})

    def weight_grad_norms(
        self, weight: Tensor | None = None, *, layer: int = 0, of: Which = None, loss: Loss = None
    ) -> Array:
        """‖dW_t‖ in float64: (T,). With no weight given, it is what each cell adds to all its weights, as drawn."""
        if weight is not None:
            return np.array([norm(share) for share in self.weight_grads(weight, loss=loss)])
        flow, layers = self._analysis.flow(loss), self._analysis.layers(layer, of)
        return _joint_norms({cell: share_of_a_cell(flow, cell, own.weights) for own in layers for cell in own.cells})

    def weight_grads_by_loss(self, weight: Tensor) -> Array:
        """[t, k] is what loss t sends into the weight at step k: (T, T, *weight.shape).

        Summed over k it is ∂L_t/∂W; summed over t, dW_k. Both add up to ∂L/∂W.
        """
        steps, used = self._analysis.grid_with_loss().structure.steps, self._analysis.used(weight)
        size = steps**2 * math.prod(used.shape) * used.dtype.itemsize
        if size > MAX_BYTES_IN_A_TABLE:
            raise ValueError(
                f"This table would take {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES_IN_A_TABLE / 1e6:,.0f}. "
                "Use loss_to_step(weight) for its norms, or weight_grads(weight, loss=t) for one row."
            )
        return self._by_loss(lambda t: self.weight_grads(weight, loss=t))

    def loss_to_step(
        self, weight: Tensor | None = None, *, layer: int = 0, state: str | None = None, of: Which = None
    ) -> Array:
        """[t, k] is the norm of what loss t sends to h_k or, if one is given, into the weight at step k."""
        if weight is not None:
            return self._by_loss(lambda t: self.weight_grad_norms(weight, loss=t))
        return self._by_loss(lambda t: self.state_grad_norms(layer, state=state, of=of, loss=t))

    def jacobians(self, layer: int = 0, *, state: str | None = None, of: Which = None, row: int = 0) -> Array:
        """∂h_T/∂h_t for one row of the batch, where h_T is the state computed last: (T, hidden, hidden).

        The default `state` is the first part that a step reads: Mamba's h, and not its output.
        """
        analysis = self._analysis.unfused()  # a fused step would round float64 gradients to its own dtype
        layers = analysis.layers(layer, of)
        if len({own.row for own in layers}) > 1:
            raise ValueError("This layer has cells side by side. Choose one direction with of=, giving its weight.")
        cells = sorted((cell for own in layers for cell in own.cells), key=lambda cell: cell.column)
        final = cells[0 if layers[0].reverse else -1]
        state = state or next((name for name, value in final.before.items() if value in final.inputs), None)
        last = _part(final, final.carried, state)
        states = [_part(cell, cell.computed, state) for cell in cells]
        _check_shapes([value.shape for value in states])
        structure = analysis.grid().structure
        return experiments.jacobians(structure.tape, last, states, row, batch_axis(structure, layers[0]))

    def singular_values(self, layer: int = 0, *, state: str | None = None, of: Which = None, row: int = 0) -> Array:
        """Those of each ∂h_T/∂h_t, largest first: (T, hidden). NaN where the Jacobian is not finite."""
        jacobians = self.jacobians(layer, state=state, of=of, row=row)
        finite = np.isfinite(jacobians).all((1, 2))
        values = np.full(jacobians.shape[:2], np.nan)
        values[finite] = np.linalg.svd(jacobians[finite], compute_uv=False)
        return values

    def singular_value_bound(self, weight_hh: Tensor) -> Array:
        """σ_max(W_hh)^(T−t): (T,). No singular value of a tanh or ReLU RNN's ∂h_T/∂h_t is above it.

        If W_hh was updated during the run, it is the product of each later step's own σ_max.
        """
        analysis = self._analysis.unfused()
        layer = analysis.layers(0, weight_hh)[0]
        return experiments.singular_value_bound(analysis.grid().structure, layer, analysis.used(weight_hh))

    def truncation_errors(self, weight: Tensor, windows: Sequence[int]) -> Array:
        """For each window, how far the truncated gradient is from full BPTT's, relative to its size.

        The state is cut every so many steps from the start of each sequence.
        """
        if np.ndim(windows) != 1 or not all(isinstance(n, (int, np.integer)) and n >= 1 for n in windows):
            raise ValueError(f"Give a list of windows, each an integer of at least 1 step; got {windows!r}.")
        analysis = self._analysis.unfused()
        return experiments.truncation_errors(analysis.grid_with_loss(), analysis.used(weight), windows)

    def gradient_reach(self, layer: int = 0, *, of: Which = None) -> Array:
        """[k] is the share of the last step's gradient that is left k of this layer's steps back: (T,).

        It ends at a cut. It is small enough to keep all through a training, for `viz.plot_gradient_reach`.
        """
        from ..diagnosis.reach import Reaches

        own, *others = self._analysis.layers(layer, of)
        if others:
            raise ValueError("This layer has two directions or several modules. Choose one with of=, giving a weight.")
        grid = self._analysis.grid()
        way = Reaches(grid if grid.losses.had_backward else self._analysis.grid_with_loss()).of(own)
        return np.zeros(len(own.cells)) if way is None else way.shares

    def diagnose(self) -> "Findings":
        """What in this run may keep the model from learning: a list, the likeliest cause first, that prints as advice.

        Each finding has a `kind`, its `numbers`, its place (`layer`, `steps`, `names`), a `message` and `advice`.
        """
        from ..diagnosis import diagnose  # it is built on this package

        return diagnose(self._analysis.unfused().grid())

    def snapshot(self, *, loss: Loss = None, weight: Tensor | None = None) -> Run:
        """The grid and its gradients as plain data, which pickles and outlives the trace.

        `viz.unrolled` and `viz.folded` draw it. With `weight`, dW_t is that parameter's alone.
        """
        return self._analysis.snapshot(loss, weight)

    def __repr__(self) -> str:
        try:
            grid = self._analysis.grid()
        except ValueError as error:
            return f"Trace: {error}"
        structure, losses = grid.structure, grid.losses
        lines = [f"Trace of {structure.steps} step(s), {'after' if losses.had_backward else 'before'} backward()"]
        for layer in sorted(structure.layers, key=lambda layer: (layer.row, layer.columns.start)):
            state = ", ".join(f"{name} {value.shape}" for name, value in layer.cells[0].computed.items())
            weights = ", ".join(weight.name or str(weight.shape) for weight in layer.weights) or "none"
            steps = f"steps {layer.columns[0]} to {layer.columns[-1]}{', in reverse' if layer.reverse else ''}"
            steps = steps if len(layer.cells) == len(layer.columns) else f"only {len(layer.cells)} of {steps}"
            lines.append(f"  layer {layer.depth}, {steps}: state {state}; weights {weights}")
        if losses.seeds and losses.parts:
            rest = f", and {rest_value:.4g} at no step" if (rest_value := losses.value(losses.rest)) else ""
            lines.append(f"  a loss at {len(losses.parts)} step(s), {self.losses().sum():.4g} in all{rest}")
        return "\n".join(lines)

    def _by_loss(self, row: Callable[[int], Array]) -> Array:
        grid = self._analysis.grid_with_loss()
        rows = {part.column: row(part.column) for part in grid.losses.parts}
        zero = np.zeros_like(next(iter(rows.values())))
        return np.array([rows.get(t, zero) for t in range(grid.structure.steps)])


def analysis_of(run: Trace) -> Analysis:
    if not isinstance(run, Trace):
        refuse_torch(run)
        raise TypeError(f"Give the run from `with tr.trace_steps() as run:`, not a {type(run).__name__}.")
    return run._analysis


def _by_step(analysis: Analysis, layer: int, of: Which, read: Callable[[Cell], Array], holds: bool = False) -> Array:
    """Two directions are joined. A row that has left the batch is 0 or, if it `holds`, as it last was."""
    columns: dict[int, list[Array]] = defaultdict(list)
    for own in analysis.layers(layer, of):
        if len({tuple(cell.computed) for cell in own.cells}) > 1 and not all(cell.has_output for cell in own.cells):
            raise ValueError(f"This layer's steps hand on different parts of its state. {DECLARE}")
        arrays = [read(cell) for cell in own.cells]
        if _rows_leave_from_the_end(analysis.tape, own):
            for t in range(1, len(arrays)):
                left = arrays[t - 1][len(arrays[t]) :]
                arrays[t] = np.concatenate([arrays[t], left if holds else np.zeros_like(left)])
        for cell, array in zip(own.cells, arrays):
            columns[cell.column].append(array)
    _check_shapes([part.shape for parts in columns.values() for part in parts])
    steps = [parts[0] if len(parts) == 1 else np.concatenate(parts, -1) for _, parts in sorted(columns.items())]
    _check_shapes([step.shape for step in steps])
    return np.array(steps)


def _rows_leave_from_the_end(tape: Tape, layer: Layer) -> bool:
    """Whether the batch shrinks as `h = h[:n]` makes it."""
    name = next(iter(layer.cells[0].computed))
    sizes = {cell.computed[name].shape[:1] for cell in layer.cells if name in cell.computed}
    if len(sizes) == 1 or () in sizes:
        return False
    for cell, after in pairwise(layer.cells):
        if name not in cell.computed or name not in after.before or name not in after.computed:
            return False
        rows = after.computed[name].shape[0]
        if not np.array_equal(tape.data[cell.computed[name]][:rows], tape.data[after.before[name]][:rows]):
            return False
    return True


def _part(cell: Cell, state: State, name: str | None) -> Value:
    if name is None and not cell.has_output:
        raise ValueError(
            f"This layer's state has the parts {list(state)}, and nothing shows which is h. Choose one with state=. "
            + DECLARE
        )
    if name is not None and name not in state:
        raise ValueError(f"This layer's state has no part {name!r}. Choose state= from {list(state)}.")
    return state[name] if name else next(iter(state.values()))


def _check_shapes(shapes: list[tuple[int, ...]]) -> None:
    if len(set(shapes)) > 1:
        raise ValueError(
            f"This layer's states have several shapes, {sorted(set(shapes))}. Choose one module with of=, "
            "trace one batch at a time, keep ended rows in the batch with lengths= or a mask, or ask for their norms."
        )


def _joint_norms(arrays: dict[Cell, list[Array]]) -> Array:
    """One for each step, of all that its cells have."""
    columns: dict[int, list[Array]] = defaultdict(list)
    for cell, own in arrays.items():
        columns[cell.column] += own
    return np.array([joint_norm(columns[column]) for column in sorted(columns)])

"""`trace_steps()`, and the questions that a recorded run can answer."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..autograd.arrays import Array
from ..autograd.graph import Value
from ..autograd.interface import value_of
from ..autograd.tensor import Tensor
from ..nn.module import Module
from ..norms import joint_norm, norm
from . import experiments
from .bands import Band
from .cells import Cell
from .flow import Flow
from .grid import Grid
from .tape import Tape

Loss = int | Tensor | None
Part = Module | Tensor | None


@contextmanager
def trace_steps() -> Iterator["Trace"]:
    """Record everything in this block, step by step. Compute the loss inside it too.

    The trace keeps every value, so record a short run and not a whole training.
    """
    trace = Trace()
    with trace._tape.watching():
        yield trace


class Trace:
    """A recorded run. Arrays have time as axis 0, and go on across chunks.

    Several methods share these arguments:
        layer   counts from 0, from the input up. Two directions are joined as in the layer's output.
        state   the part of the state, such as "c" for an LSTM. The default is the first, "h".
        of      a module or parameter, to pick the encoder from the decoder, or one direction.
        loss    the loss of that step alone (−1 is the last), or any one-number tensor of the run.
                The default is all that backward() was called on.
    """

    def __init__(self) -> None:
        self._tape = Tape()
        self._seen: tuple[int, list[Array]] = (-1, [])
        self._analysed: Grid
        self._whole: Flow | None = None

    def states(self, layer: int = 0, *, state: str | None = None, of: Part = None) -> Array:
        """h_t: (T, batch, hidden). Past the end of a padded row, its last state."""
        return self._by_step(layer, of, lambda cell: self._tape.data[_named(cell.carried, state)])

    def state_grads(self, layer: int = 0, *, state: str | None = None, of: Part = None, loss: Loss = None) -> Array:
        """∂L/∂h_t, all of it, from the layer above and from the next step: (T, batch, hidden)."""
        totals = self._flow(loss).totals
        return self._by_step(layer, of, lambda cell: totals[_named(cell.computed, state)])

    def weight_grads(self, weight: Tensor, *, loss: Loss = None) -> Array:
        """dW_t, what step t's use of the weight adds to its gradient: (T, *weight.shape)."""
        shares = self._flow(loss).weight_grads(self._used(weight))
        if not len(shares):
            raise ValueError(f"{_called(weight)} was used, but at no step. See weight_grad_remainder().")
        if loss is None and (remainder := norm(self.weight_grad_remainder(weight))) > 0:
            warnings.warn(
                f"{_called(weight)} also gets a gradient of norm {remainder:.3g} from no step, as from weight "
                "decay. Add weight_grad_remainder() to the sum of the steps for the whole.",
                stacklevel=2,
            )
        return shares

    def weight_grad_remainder(self, weight: Tensor) -> Array:
        """The part of the gradient that belongs to no step, such as a penalty on the weight. Usually 0."""
        value, rest = self._used(weight), self._grid.rest
        share = self._flow(None).share(value, rest)
        return np.zeros(weight.shape, weight.dtype) if share is None else np.array(share)

    def losses(self) -> Array:
        """L_t, each step's part of the loss: (T,). A loss that reads several steps counts at the last."""
        grid = self._with_loss()
        losses = np.zeros(grid.steps)
        for output in grid.outputs:
            losses[output.column] = grid.terms.loss(output)
        return losses

    def state_grad_norms(
        self, layer: int = 0, *, state: str | None = None, of: Part = None, loss: Loss = None
    ) -> Array:
        """‖∂L/∂h_t‖ in float64: (T,). Vanishing shows with `loss=-1`; summed losses hide it."""
        return _norms(self.state_grads(layer, state=state, of=of, loss=loss))

    def weight_grad_norms(
        self, weight: Tensor | None = None, *, layer: int = 0, of: Part = None, loss: Loss = None
    ) -> Array:
        """‖dW_t‖ in float64: (T,). With no weight given, W is all of the layer's together, as in the grid."""
        if weight is not None:
            return _norms(self.weight_grads(weight, loss=loss))
        flow, shares = self._flow(loss), defaultdict[int, list[Array]](list)
        for band in self._bands(layer, of, flow.grid):
            for cell in band.cells:
                shares[cell.column] += flow.shares(band.weights, cell)
        return np.array([joint_norm(shares[column]) for column in sorted(shares)])

    def weight_grads_by_loss(self, weight: Tensor) -> Array:
        """[t, k] is what loss t sends into the weight at step k: (T, T, *weight.shape).

        Summed over k it is ∂L_t/∂W; summed over t, dW_k. Both add up to ∂L/∂W.
        """
        return self._by_loss(lambda t: self.weight_grads(weight, loss=t))

    def loss_to_step(
        self, weight: Tensor | None = None, *, layer: int = 0, state: str | None = None, of: Part = None
    ) -> Array:
        """[t, k] is the norm of what loss t sends to h_k or, if one is given, into the weight at step k."""
        if weight is not None:
            return self._by_loss(lambda t: self.weight_grad_norms(weight, loss=t))
        return self._by_loss(lambda t: self.state_grad_norms(layer, state=state, of=of, loss=t))

    def jacobians(self, layer: int = 0, *, state: str | None = None, of: Part = None, row: int = 0) -> Array:
        """∂h_T/∂h_t for one row of the batch, where h_T is the state computed last: (T, hidden, hidden).

        The default `state` is the first part that a step reads: Mamba's h, and not its output.
        """
        bands = self._bands(layer, of)
        if len({band.row for band in bands}) > 1:
            raise ValueError("This layer has cells side by side. Choose one direction with of=, giving its weight.")
        cells = sorted((cell for band in bands for cell in band.cells), key=lambda cell: cell.column)
        final = cells[0 if bands[0].reverse else -1]
        state = state or next((name for name, value in final.before.items() if value in final.ports), None)
        last = _named(final.carried, state)
        states = [_named(cell.computed, state) for cell in cells]
        _check_shapes([value.shape for value in states])
        return experiments.jacobians(self._grid, last, states, row)

    def singular_values(self, layer: int = 0, *, state: str | None = None, of: Part = None, row: int = 0) -> Array:
        """Those of each ∂h_T/∂h_t, largest first: (T, hidden). NaN where the Jacobian is not finite."""
        jacobians = self.jacobians(layer, state=state, of=of, row=row)
        finite = np.isfinite(jacobians).all((1, 2))
        values = np.full(jacobians.shape[:2], np.nan)
        values[finite] = np.linalg.svd(jacobians[finite], compute_uv=False)
        return values

    def singular_value_bound(self, weight_hh: Tensor) -> Array:
        """σ_max(W_hh)^(T−t): (T,). No singular value of a tanh or ReLU RNN's ∂h_T/∂h_t is above it."""
        band = self._bands(0, weight_hh)[0]
        if weight_hh.ndim != 2 or weight_hh.shape[0] != weight_hh.shape[1]:
            raise ValueError(f"The bound holds for a vanilla RNN's square W_hh, not for shape {weight_hh.shape}.")
        largest = np.linalg.norm(self._tape.data[value_of(weight_hh)].astype(np.float64), 2)
        with np.errstate(over="ignore"):
            return np.asarray(largest ** np.arange(len(band.cells))[:: 1 if band.reverse else -1])

    def truncation_errors(self, weight: Tensor, windows: Sequence[int]) -> Array:
        """For each window, how far the truncated gradient is from full BPTT's, relative to its size."""
        if np.ndim(windows) != 1 or not all(isinstance(n, (int, np.integer)) and n >= 1 for n in windows):
            raise ValueError(f"Give a list of windows, each a whole number of at least 1 step; got {windows!r}.")
        return experiments.truncation_errors(self._with_loss(), self._used(weight), windows)

    @property
    def _grid(self) -> Grid:
        """Worked out again whenever more has been recorded, or backward() has run again."""
        seeds = list(self._tape.seeds().values())
        calls, seen = self._seen
        if calls != len(self._tape.calls) or list(map(id, seen)) != list(map(id, seeds)):
            self._analysed, self._whole = Grid(self._tape), None
            self._seen = len(self._tape.calls), seeds
        return self._analysed

    def _with_loss(self) -> Grid:
        grid = self._grid
        if not (grid.terms.seeds and grid.outputs):
            raise ValueError("This run has no loss that reads its steps. Compute one inside `with tr.trace_steps()`.")
        return grid

    def _flow(self, loss: Loss) -> Flow:
        grid = self._grid
        if loss is None:
            if not grid.terms.had_backward:
                raise ValueError(
                    "This run has no gradients. Compute the loss inside `with tr.trace_steps()`, and call backward()."
                )
            self._whole = self._whole or Flow(grid, grid.terms.seeds, [*grid.outputs, grid.rest])
            return self._whole
        if isinstance(loss, Tensor):
            if value_of(loss) not in self._tape.maker or loss.numel() != 1:
                raise ValueError("loss= takes a step's number, or a one-number tensor computed inside the trace.")
            grid = Grid(self._tape, {value_of(loss): np.ones(loss.shape, loss.dtype)})
            return Flow(grid, grid.terms.seeds, grid.outputs)
        outputs = self._with_loss().outputs
        columns = [output.column for output in outputs]
        if not (-len(outputs) <= loss < 0 or loss in columns):
            raise ValueError(
                f"Step {loss} has no loss. This run's {len(columns)} are at steps {columns[0]} to {columns[-1]}."
            )
        output = outputs[loss if loss < 0 else columns.index(loss)]
        return Flow(grid, grid.terms.seeds_of([output]), [output])

    def _flow_to_draw(self, loss: Loss) -> Flow | None:
        return self._flow(loss) if loss is not None or self._grid.terms.had_backward else None

    def _cell(self, t: int, layer: int, of: Part, grid: Grid) -> Cell:
        cells = [cell for band in self._bands(layer, of, grid) for cell in band.cells]
        columns = [cell.column for cell in cells]
        wanted = t if t >= 0 else max(columns) + 1 + t
        if wanted not in columns:
            raise ValueError(f"This layer has no step {t}. Choose from {min(columns)} to {max(columns)}.")
        return cells[columns.index(wanted)]

    def _state_names(self, layer: int, of: Part) -> list[str]:
        return list(self._bands(layer, of)[0].runs[0].cells[0].computed)

    def _by_loss(self, row: Callable[[int], Array]) -> Array:
        grid = self._with_loss()
        rows = {output.column: row(output.column) for output in grid.outputs}
        zero = np.zeros_like(next(iter(rows.values())))
        return np.array([rows.get(column, zero) for column in range(grid.steps)])

    def _bands(self, layer: int, of: Part, grid: Grid | None = None) -> list[Band]:
        if not hasattr(layer, "__index__") or not isinstance(of, Part):
            raise TypeError("layer= takes a number, and of= a module or a parameter, as in states(0, of=decoder).")
        bands = (grid or self._grid).bands
        if of is not None:
            chosen = {value_of(p) for p in ([of] if isinstance(of, Tensor) else of.parameters())}
            bands = [band for band in bands if not chosen.isdisjoint(band.weights)]
            if not bands:
                raise ValueError("No step of this run used the weights given as of=. Give a recurrent layer's.")
        layers = sorted({band.layer for band in bands})
        if of is not None or layer < 0:  # count among the layers found
            layer = layers[layer] if -len(layers) <= layer < len(layers) else -1
        if layer not in layers:
            choices = layers if of is None else list(range(len(layers)))
            raise ValueError(f"There is no such layer. Choose layer= from {choices}.")
        return sorted((band for band in bands if band.layer == layer), key=lambda band: band.row)

    def _by_step(self, layer: int, of: Part, read: Callable[[Cell], Array]) -> Array:
        columns: dict[int, list[Array]] = defaultdict(list)
        for band in self._bands(layer, of):
            for cell in band.cells:
                columns[cell.column].append(read(cell))
        _check_shapes([part.shape for parts in columns.values() for part in parts])
        steps = [parts[0] if len(parts) == 1 else np.concatenate(parts, -1) for _, parts in sorted(columns.items())]
        _check_shapes([step.shape for step in steps])
        return np.array(steps)

    def _used(self, weight: Any) -> Value:
        _ = self._grid  # an empty trace is the better error
        if not isinstance(weight, Tensor):
            raise TypeError(f"Give the parameter itself, such as rnn.weight_hh_l0, not a {type(weight).__name__}.")
        if all(call.op == "detach" or not call.tracked for call in self._tape.readers.get(value_of(weight), ())):
            raise ValueError(
                f"This run never used {_called(weight)} with gradients on. Is it a parameter of another model?"
            )
        return value_of(weight)


def checked(run: Trace) -> Trace:
    if not isinstance(run, Trace):
        raise TypeError(f"Give the run from `with tr.trace_steps() as run:`, not a {type(run).__name__}.")
    return run


def _named(state: dict[str, Value], name: str | None) -> Value:
    if name is not None and name not in state:
        raise ValueError(f"This layer's state has no part {name!r}. Choose state= from {list(state)}.")
    return state[name] if name else next(iter(state.values()))


def _check_shapes(shapes: list[tuple[int, ...]]) -> None:
    if len(set(shapes)) > 1:
        raise ValueError(
            f"This layer's states have several shapes, {sorted(set(shapes))}. Choose one module with of=, "
            "or trace one batch at a time."
        )


def _called(weight: Tensor) -> str:
    return weight.name or f"the tensor of shape {weight.shape}"


def _norms(steps: Array) -> Array:
    return np.array([norm(step) for step in steps])

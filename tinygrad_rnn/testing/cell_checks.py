"""`check_cell`: what must hold of any recurrent cell, whatever its equations."""

from functools import partial
from typing import Any

import numpy as np

from .. import rng
from ..autograd.scope import grad_enabled, setting
from ..bptt import Cell, detach, unroll
from ..grading.arrays import flat
from ..nests import map_tensors, tensors_in
from ..tensors import Array, Tensor, wrap
from ..tracing import trace_steps
from .blame import GradientError
from .gradients import Params, as_tensors, judge, named_parameters, subject_of
from .op_checks import Cases
from .subject import InFloat64, Subject, values_behind, widened

TOLERANCE = 1e-9  # between two float64 runs that differ only in the order of their sums
MAX_BATCH = 3
ADVICE = "x is (batch, input_size). If the cell cannot start from None, pass one row's state=."


def check_cell(
    cell: Cell, input_size: int, state: Any = None,
    *, params: Params = (), hold_detached: bool = False, max_steps: int = 6, max_examples: int = 10,
) -> bool:  # fmt: skip
    """Test `cell(x, state) -> state` over drawn lengths and batches. Returns True, or raises GradientError.

    A cell that cannot start from None needs `state`: one row's initial state, without the batch axis.
    `params` is as in `gradcheck`. A detach inside a cell is a fault unless `hold_detached` is true.
    """
    __tracebackhide__ = True
    if input_size < 1 or max_steps < 2:
        raise ValueError(f"input_size must be at least 1 and max_steps at least 2, got {input_size} and {max_steps}.")
    parameters, random_state, cases = named_parameters(cell, params), rng.get_state(), Cases()
    random = np.random.default_rng(0)
    drawn = random.integers(1, [max_steps, MAX_BATCH], size=(max(max_examples - 2, 0), 2), endpoint=True)
    try:
        # The smallest first, since its failure is the easiest to read.
        for steps, batch in sorted([[1, 1], [2, 1], *drawn.tolist(), [max_steps, 2]]):
            start = _for_each_row(state, batch)
            # The second state is one that the cell reached by itself, so it is valid, whatever its parts must satisfy.
            for lead_in in 0, 2:
                with cases.checking(f"Found with {steps} step(s) and a batch of {batch}.", ADVICE):
                    before, xs = np.split(random.standard_normal((lead_in + steps, batch, input_size)), [lead_in])
                    reached = _run(cell, before, start)[1] if lead_in else start
                    _check_case(cell, xs, reached, parameters, hold_detached)
                    if lead_in and parameters:
                        _check_weight_shares(cell, xs, reached, parameters)
    finally:
        rng.set_state(random_state)
    return cases.mostly_decided()


def _for_each_row(state: Any, batch: int) -> Any:
    return map_tensors(lambda row: wrap(widened(row.array)).expand(batch, *row.shape), as_tensors(state))


def _run(cell: Cell, xs: Array, state: Any) -> tuple[Array, Any]:
    with InFloat64().watching(alone=True), setting(grad_enabled, False):
        outputs, last = unroll(cell, xs.copy(), state)
        return outputs.array, detach(last)


def _check_case(cell: Cell, xs: Array, state: Any, parameters: dict[str, Tensor], hold_detached: bool) -> None:
    if not np.isfinite(_run(cell, xs, state)[0]).all():
        raise GradientError("The cell's outputs are not finite, on standard normal inputs. Look for log 0 or 0/0.")
    state = map_tensors(lambda part: wrap(part.array), state)
    for i, part in enumerate(tensors_in(state)):
        part.named(f"part {i} of the initial state")
    # A function that is not deterministic is refused here, so any later difference has another cause.
    with subject_of(partial(unroll, cell), [wrap(xs).named("xs"), state], parameters, hold_detached) as subject:
        _check_rows(cell, xs, state)
        _check_chunks(cell, xs, state)
        judge(subject, max_elements=0)


def _check_rows(cell: Cell, xs: Array, state: Any) -> None:
    """One row's input changes no other row's output."""
    whole, batch = _run(cell, xs, state)[0], xs.shape[1]
    if (shape := whole.shape[1:])[:1] != (batch,):
        raise GradientError(f"For a batch of {batch}, the cell's output has shape {shape}. Keep the batch as axis 0.")
    hint = "look for a sum, mean or softmax over axis 0, or a reshape that should be a transpose."
    for row, others in enumerate(~np.eye(batch, dtype=bool)):
        changed = _run(cell, np.where(others[:, None], xs, 1 - xs), state)[0]
        problem = f"The rows of a batch are not independent: changing the input of row {row} changed another row."
        _require_equal(changed[:, others], whole[:, others], problem, hint)


def _check_chunks(cell: Cell, xs: Array, state: Any) -> None:
    """Two chunks with the state carried between them equal one whole run. So the first reads no later input."""
    whole, last = _run(cell, xs, state)
    hint = "a cell may read only its x and its state. Keep all that it remembers in the state, not in an attribute."
    for cut in range(1, len(xs)):
        before, carried = _run(cell, xs[:cut], state)
        problem = f"The cell is not causal: the inputs from step {cut} on change an earlier output."
        _require_equal(before, whole[:cut], problem, hint)
        after, carried = _run(cell, xs[cut:], carried)
        problem = f"Running in two chunks, cut before step {cut}, differs from running whole."
        _require_equal(flat([after, *_arrays(carried)]), flat([whole[cut:], *_arrays(last)]), problem, hint)


def _check_weight_shares(cell: Cell, xs: Array, state: Any, parameters: dict[str, Tensor]) -> None:
    """Σ_t dW_t = W.grad."""
    sums = {name: np.zeros(weight.shape) for name, weight in parameters.items()}

    def traced_loss() -> Tensor:
        with trace_steps() as trace:
            outputs = unroll(cell, xs, state)[0]
            loss = (outputs * np.random.default_rng(0).standard_normal(outputs.shape)).sum()
        used = values_behind([loss.value])
        for name, weight in parameters.items():
            if weight.value in used:
                sums[name] = trace.weight_grads(weight, loss=loss).sum(0)
        return loss

    subject = Subject(traced_loss, parameters)
    gradient = subject.gradient(np.ones(1))
    for name, at in subject.positions.items():
        problem, hint = f"Σ dW_t is not {name}.grad.", f"some use of {name} belongs to no step."
        _require_equal(sums[name], gradient[at], problem, hint, like=gradient)  # one gradient may be all rounding


def _arrays(state: Any) -> list[Array]:
    return [part.array for part in tensors_in(state)]


def _require_equal(got: Array, expected: Array, problem: str, hint: str, like: Array | None = None) -> None:
    """Within TOLERANCE of the largest element of `like`, or else of `expected`."""
    like = expected if like is None else like
    if not np.allclose(got, expected, 0, TOLERANCE * abs(like[np.isfinite(like)]).max(initial=0), equal_nan=True):
        raise GradientError(f"{problem}\n  They differ by up to {abs(got - expected).max():.3g}.\nHint: {hint}")

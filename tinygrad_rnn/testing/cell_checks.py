"""`check_cell`: what must hold of any recurrent cell, whatever its equations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from .. import rng
from ..autograd.scope import grad_enabled, setting
from ..bptt import Cell, detach, unroll
from ..grading.differences import EPS
from ..nests import map_tensors, tensors_in
from ..norms import norm
from ..tensors import Array, Tensor, graph, wrap
from ..tensors.watchers import standing_in
from ..tracing import trace_steps
from .blame import GradientError
from .gradients import Params, as_tensors, named_parameters, verify
from .op_checks import explained, warn_if_mostly_undecided
from .subject import InFloat64, flat, widened

TOLERANCE = 1e-9  # between two float64 runs that differ only in the order of their sums
MAX_BATCH = 3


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
    parameters, random_state = named_parameters(cell, params), rng.get_state()
    doubts: list[str | None] = []

    def check(steps: int, batch: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        xs = random.standard_normal((steps, batch, input_size))
        start = map_tensors(lambda row: wrap(widened(row.array)).expand(batch, *row.shape), as_tensors(state))
        advice = "x is (batch, input_size). If the cell cannot start from None, pass one row's state=."
        with explained(f"Found with {steps} step(s) and a batch of {batch}.", advice):
            _check_repeats(cell, xs, start)
            # A state that the cell reached by itself is valid, whatever its parts must satisfy.
            reached = _run(cell, random.standard_normal((2, batch, input_size)), start)[1]
            for case in Case(cell, xs, start), Case(cell, xs, reached):
                case.check_causal()
                case.check_rows_independent()
                case.check_chunks()
                doubts.append(case.check_gradients(parameters, hold_detached))
            case.check_weight_shares(parameters, random)

    try:
        for seed, (steps, batch) in enumerate(_sizes(max_steps, max_examples)):
            try:
                check(steps, batch, seed)
            except GradientError as error:
                raise _smallest_failure(check, steps, batch, seed) or error from None
    finally:
        rng.set_state(random_state)
    warn_if_mostly_undecided(doubts)
    return True


def _sizes(max_steps: int, count: int) -> list[tuple[int, int]]:
    """(steps, batch) for each case: the smallest, some drawn ones, and one with several steps and several rows."""
    random = np.random.default_rng(0)
    drawn = random.integers(1, [max_steps, MAX_BATCH], size=(max(count - 1, 0), 2), endpoint=True)
    return [(1, 1), *map(tuple, drawn.tolist()), (max_steps, 2)]


def _smallest_failure(check: Callable[[int, int, int], None], steps: int, batch: int, seed: int) -> Exception | None:
    """The error of the first case that fails, of those that are no larger than this one."""
    for fewer_steps, smaller_batch in product(range(1, steps + 1), range(1, batch + 1)):
        try:
            check(fewer_steps, smaller_batch, seed)
        except GradientError as error:
            return error
    return None


@dataclass
class Case:
    """One sequence through the cell, from one state."""

    cell: Cell
    xs: Array
    state: Any

    def outputs(self, xs: Array) -> Array:
        """The cell's output at every step of `xs`, from this case's state."""
        return _run(self.cell, xs, self.state)[0]

    def check_causal(self) -> None:
        """A later input changes no earlier output."""
        whole = self.outputs(self.xs)
        for t in range(1, len(self.xs)):
            changed = np.concatenate([self.xs[:t], 1 - self.xs[t:]])
            _require_equal(
                self.outputs(changed)[:t], whole[:t],
                f"The cell is not causal: changing the inputs from step {t} on changed an earlier output.",
                "a cell may read only its x and its state.",
            )  # fmt: skip

    def check_rows_independent(self) -> None:
        """One row's input changes no other row's output."""
        whole, batch = self.outputs(self.xs), self.xs.shape[1]
        if whole.shape[1:2] != (batch,):
            raise GradientError(
                f"For a batch of {batch}, the cell's output has shape {whole.shape[1:]}. Keep the batch as axis 0."
            )
        for row in range(batch):
            changed, others = self.xs.copy(), np.arange(batch) != row
            changed[:, row] = 1 - changed[:, row]
            _require_equal(
                self.outputs(changed)[:, others], whole[:, others],
                f"The rows of a batch are not independent: changing the input of row {row} changed another row.",
                "look for a sum, mean or softmax over axis 0, or a reshape that should be a transpose.",
            )  # fmt: skip

    def check_chunks(self) -> None:
        """Two chunks with the state carried between them equal one whole run."""
        whole, last = _run(self.cell, self.xs, self.state)
        for cut in range(1, len(self.xs)):
            before, carried = _run(self.cell, self.xs[:cut], self.state)
            after, carried = _run(self.cell, self.xs[cut:], carried)
            _require_equal(
                flat([before, after, *_arrays(carried)]), flat([whole, *_arrays(last)]),
                f"Running in two chunks, cut before step {cut}, differs from running whole.",
                "all that a cell remembers must be in the state that it returns, not in an attribute.",
            )  # fmt: skip

    def check_gradients(self, parameters: dict[str, Tensor], hold_detached: bool) -> str | None:
        """Those of the inputs, the state and the parameters. Returns what could not be decided."""
        state = map_tensors(lambda part: wrap(part.array), self.state)
        for i, part in enumerate(tensors_in(state)):
            part.named(f"part {i} of the initial state")
        inputs = [wrap(self.xs).named("xs"), state]
        return verify(lambda xs, state: unroll(self.cell, xs, state), inputs, parameters, hold_detached, max_elements=0)

    def check_weight_shares(self, parameters: dict[str, Tensor], random: np.random.Generator) -> None:
        """Σ_t dW_t = W.grad."""
        if not parameters:
            return
        stand_ins = [Tensor(p.array, dtype=np.float64, requires_grad=True) for p in parameters.values()]
        with (
            standing_in(parameters.values(), _arrays(stand_ins), [p.value for p in stand_ins]),
            setting(grad_enabled, True),
            InFloat64().watching(alone=True),
            trace_steps() as trace,
        ):
            outputs, _ = unroll(self.cell, self.xs, self.state)
            loss = (outputs * random.standard_normal(outputs.shape).astype(outputs.dtype)).sum()
            if not loss.requires_grad:
                return
            with _grads_kept(loss, stand_ins):
                loss.backward(retain_graph=True)
        grads = {name: (p, p.grad.numpy()) for name, p in zip(parameters, stand_ins) if p.grad is not None}
        largest = max((norm(grad) for _, grad in grads.values()), default=0)  # a gradient may be all rounding
        for name, (weight, grad) in grads.items():
            shares = trace.weight_grads(weight)
            miss = norm(shares.sum(0) - grad)
            if not miss <= 1e3 * EPS * max(norm(shares), largest):
                raise GradientError(
                    f"Σ dW_t is not {name}.grad: they are {miss:.3g} apart, and its norm is {norm(grad):.3g}.\n"
                    f"Hint: some use of {name} belongs to no step."
                )


def _run(cell: Cell, xs: Array, state: Any) -> tuple[Array, Any]:
    with InFloat64().watching(alone=True), setting(grad_enabled, False):
        outputs, last = unroll(cell, xs, state)
        return outputs.array, detach(last)


def _check_repeats(cell: Cell, xs: Array, state: Any) -> None:
    before = rng.get_state()
    first = _run(cell, xs, state)[0]
    if not np.isfinite(first).all():
        raise GradientError("The cell's outputs are not finite, on standard normal inputs. Look for log 0 or 0/0.")
    is_random = rng.get_state() != before
    for _ in range(20 if is_random else 1):  # two small dropout masks may well be equal
        _require_equal(
            _run(cell, xs, state)[0], first,
            "The cell is not deterministic: two runs on the same inputs gave different outputs.",
            "if dropout is on, call .eval(). And keep all memory in the state, not in an attribute.",
        )  # fmt: skip


def _arrays(state: Any) -> list[Array]:
    return [part.array for part in tensors_in(state)]


def _require_equal(got: Array, expected: Array, problem: str, hint: str) -> None:
    scale = abs(expected[np.isfinite(expected)]).max(initial=0)
    if not np.allclose(got, expected, rtol=0, atol=TOLERANCE * scale, equal_nan=True):
        raise GradientError(f"{problem}\n  They differ by up to {abs(got - expected).max():.3g}.\nHint: {hint}")


@contextmanager
def _grads_kept(loss: Tensor, checked: list[Tensor]) -> Iterator[None]:
    """backward() also reaches tensors that the cell closes over and that nobody named."""
    values = {value for node in graph.ancestors([loss.value]) for value in node.inputs}
    grads = {value: value.grad for value in values - {x.value for x in checked}}
    try:
        for value in grads:
            value.grad = None
        yield
    finally:
        for value, grad in grads.items():
            value.grad = grad

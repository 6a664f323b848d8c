"""Any PyTorch function as one of our ops: it runs again on copies, and PyTorch supplies its VJP."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from ..autograd.scope import setting
from ..tensors import Array, Op, Result, Tensor, Vjp, apply_many
from ..tensors.watchers import Call
from ..tracing.facts import ALL_INPUTS, add_op
from ..tracing.patterns import Pattern
from ..tracing.probing import by_axes, by_elements
from .calls import TorchCall, working_aside
from .memory import numbers_in


def _pooled(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    """A maximum over a whole axis reads all of it, although its gradient goes to one element."""
    return by_axes(call, asked) if call.results[0].shape[-1] == 1 else by_elements(call, asked)


# Which elements reach which is found by probing. What probing cannot show is stated here.
_SUMS = {"linear_in": ((0,),), "collects": True}
_WRITES = {"linear_in": (ALL_INPUTS,), "collects": True}
_PRODUCTS = {"linear_in": ((0,), (1,), (2,), (3,)), "is_product": True}
_LAYERS = {"linear_in": ((0, 2), (1, 2)), "is_product": True}  # input, weight and bias
_FACTS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["nansum", "nanmean", "cumsum", "trace", "avg_pool1d", "adaptive_avg_pool1d"], _SUMS),
    **dict.fromkeys(["einsum", "tensordot", "inner", "outer", "vdot", "linalg_vecdot", "linalg_matmul"], _PRODUCTS),
    **dict.fromkeys(["linear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))], _LAYERS),
    **dict.fromkeys(["index_copy", "index_add", "index_put", "put", "scatter", "scatter_add"], _WRITES),
    **dict.fromkeys(["masked_scatter", "select_scatter", "slice_scatter", "setitem"], _WRITES),
    **{f"{kind}max_pool{n}d": {"finer_patterns": _pooled} for kind in ("", "adaptive_") for n in (1, 2)},
    **{name: {"attends": True} for name in ("multi_head_attention_forward", "scaled_dot_product_attention")},
    "bilinear": {"is_product": True},
}


def run_wrapped(call: TorchCall, inputs: Sequence[Tensor], **changes: Any) -> list[Tensor]:
    """The call's results for our tensors, with some keyword arguments changed."""
    return apply_many(_op_called(call.name), inputs, {"compute": _Once(call, changes)})


@cache
def _op_called(name: str) -> Op:
    """One op for each name, as a trace knows an op again by its function."""

    def op(*arrays: Array, compute: Callable[..., Result]) -> Result:
        return compute(*arrays)

    op.__name__ = name
    add_op(op, **_FACTS.get(name, {}))
    return op


class _Once:
    """Computes the op, and then lets go of the user's tensors, which the tape would otherwise keep."""

    def __init__(self, call: TorchCall, changes: dict[str, Any]) -> None:
        self.call, self.changes = call, changes

    def __call__(self, *arrays: Array) -> Result:
        call = self.call
        del self.call
        with torch.inference_mode(False), torch.enable_grad():
            try:  # a trace also reports gradients that the run did not ask for, such as a Jacobian's
                leaves, results = self._run(call, arrays, [x.is_floating_point() for x in call.inputs])
            except (RuntimeError, TypeError):  # an input has no derivative, as a running mean or a fill value has none
                leaves, results = self._run(call, arrays, [x.requires_grad for x in call.inputs])
        numbers = tuple(numbers_in(result).copy() for result in results)
        vjp = _vjp(leaves, results) if any(result.requires_grad for result in results) else None
        return numbers if len(numbers) > 1 else numbers[0], vjp

    def _run(
        self, call: TorchCall, arrays: Sequence[Array], wanted: list[bool]
    ) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        # The same strides matter: a random op fills its memory in order.
        copies = [torch.empty_like(x).copy_(torch.from_numpy(array.copy())) for x, array in zip(call.inputs, arrays)]
        leaves = [copy.requires_grad_(wants) for copy, wants in zip(copies, wanted)]
        results = call.run_again([leaf.clone() for leaf in leaves], **self.changes)  # a leaf may not be written to
        if wanted != [x.requires_grad for x in call.inputs] and any(result.requires_grad for result in results):
            ones = tuple(np.ones(result.shape) for result in results)
            _vjp(leaves, results)(ones if len(ones) > 1 else ones[0])  # a missing derivative may only show now
        return leaves, results


def _vjp(leaves: list[torch.Tensor], results: list[torch.Tensor]) -> Vjp:
    def vjp(g: Any) -> list[Array | None]:
        with setting(working_aside, True), torch.inference_mode(False):
            pairs = [(y, grad) for y, grad in zip(results, g if len(results) > 1 else [g]) if y.requires_grad]
            seeds = [torch.from_numpy(np.array(grad)).to(y) for y, grad in pairs]
            wanted = [leaf for leaf in leaves if leaf.requires_grad]
            found = iter(
                torch.autograd.grad([y for y, _ in pairs], wanted, seeds, retain_graph=True, allow_unused=True)
            )
            grads = [next(found) if leaf.requires_grad else None for leaf in leaves]
            return [None if grad is None else numbers_in(grad.to_dense().clone()) for grad in grads]

    return vjp

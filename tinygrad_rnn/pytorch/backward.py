"""The user's backward(): PyTorch's pass runs, and the same pass over the tape must reach the same gradients."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch

from ..autograd.scope import setting
from ..tensors import Array, Value
from ..tensors.callers import warn
from ..tracing.tape import Tape
from .calls import CannotFollow, TorchCall, is_among, tensors_in, working_aside
from .checks import differing_gradient
from .memory import numbers_in
from .shadows import Shadow, Shadows


class Backward:
    """One call of `loss.backward(gradient)` or `torch.autograd.backward(losses, gradients)`."""

    def __init__(self, call: TorchCall, shadows: Shadows) -> None:
        self.call = call
        self.losses = [shadows.of(loss).tensor for loss in tensors_in(call.args[0])]
        roots = (x for x in shadows.known.values() if x.source.requires_grad and (x.root is x or x.history is None))
        self.leaves = [shadow for shadow in roots if shadow.tensor.is_leaf and shadow.tensor.requires_grad]
        if only := tensors_in(call.kwargs.get("inputs")):
            self.leaves = [leaf for leaf in self.leaves if is_among(leaf.source, only)]
        self.arrived: dict[Shadow, Array] = {}

    def run(self) -> Any:
        """PyTorch's pass. Hooks note what it sends to each leaf, as `.grad` would hold earlier passes too."""
        with setting(working_aside, True), ExitStack() as hooks:
            for leaf in self.leaves:
                hooks.enter_context(leaf.source.register_hook(partial(self._note, leaf)))
            return self.call.run()

    def repeat_on(self, tape: Tape, last_hook: str | None) -> None:
        """If the gradients agree, the losses count as the trace's. If not, the user's last hook may be why."""
        seeds = self._seeds()
        if difference := differing_gradient(tape, seeds, self.leaves, self.arrived):
            raise CannotFollow(f"{difference} {self._likely_causes(last_hook)}")
        for value, seed in seeds.items():
            value.add_seed(seed)

    def _note(self, leaf: Shadow, grad: torch.Tensor | None) -> None:
        if grad is not None:
            self.arrived[leaf] = numbers_in(grad.to_dense().clone())

    def _seeds(self) -> dict[Value, Array]:
        given = self.call.kwargs.get("gradient", self.call.kwargs.get("grad_tensors"))
        gradients = given if isinstance(given, (tuple, list)) else [given] * len(self.losses)
        seeds: dict[Value, Array] = {}
        for loss, gradient in zip(self.losses, gradients):
            seed = np.ones(loss.shape) if gradient is None else numbers_in(gradient)
            seeds[loss.value] = np.array(seeds.get(loss.value, 0) + seed, loss.dtype)
        return seeds

    def _likely_causes(self, last_hook: str | None) -> str:
        if any(leaf.history is not None for leaf in self.leaves):
            return "Part of the graph was made before the trace. Detach the state first, or compute it inside."
        if last_hook:
            return f"If the {last_hook} changes a gradient, leave it out while you trace."
        return (
            "The usual causes are a hook that changes a gradient, and a tensor changed through .data between its use "
            "and backward(). Leave those out while you trace."
        )


def warn_of_a_late_backward(nodes: Iterable[torch.autograd.graph.Node]) -> None:
    """Warn, once, if a backward pass reaches these nodes of PyTorch's graph after the trace has ended."""
    warned = False

    def hook(grads: object) -> None:
        nonlocal warned
        if not warned:
            warned = True
            warn(
                "This backward pass comes after `with pytorch.trace_steps(…)` has ended, so the trace has no "
                "gradients. Compute the loss and call backward() inside the block."
            )

    for node in nodes:
        node.register_prehook(hook)

"""For each torch tensor of the run, one of ours with the same numbers and the same history.

A view follows the engine's rule (`tensors/storage.py`) with PyTorch's own strides: a write goes to the base, and each
view looks through its window again when it is next read. Every read first checks that the twin is still true.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..autograd.scope import grad_enabled, setting
from ..nn.module import Parameter
from ..tensors import Array, Result, Tensor, apply, ops, wrap
from ..tensors.arrays import numbered
from ..tensors.storage import as_strided
from ..tracing.facts import add_op
from .calls import CannotFollow
from .memory import Layout, holds, numbers_in


@dataclass(eq=False)
class Twin:
    """One of PyTorch's tensors, the `source`, and ours."""

    source: torch.Tensor  # held, so that its id and its memory are not used again
    tensor: Tensor
    from_weights: bool  # false for data, and for what is made of data alone
    is_weight: bool = False
    base: "Twin | None" = None  # whose memory it shares
    is_cut: bool = False  # whether it shares the base's memory but not its graph, as after detach()
    writes: int = 0
    writes_seen: int = 0  # of the base's

    def __post_init__(self) -> None:
        self.look_again()

    def look_again(self) -> None:
        """The source has been changed by a call that was followed."""
        self.layout, self.history = Layout.of(self.source), _history_of(self.source)

    @property
    def root(self) -> "Twin":
        """Itself or, for a view that shares a graph, its base."""
        return self if self.base is None or self.is_cut else self.base


class Twins:
    """All the twins of one run."""

    def __init__(self) -> None:
        self.names: dict[int, tuple[torch.Tensor, str]] = {}
        self.known: dict[int, Twin] = {}
        self._finished: dict[int, tuple[Callable[[], Any], Tensor]] = {}
        self._by_layout: dict[Layout, Twin] = {}
        self.followed: set[Any] = set()  # the nodes of PyTorch's graph that calls of the run made
        self._earlier: set[Any] = set()  # and those from before it

    def name(self, weight: torch.Tensor, name: str) -> None:
        """The first name that a weight is given stays."""
        _, name = self.names.setdefault(id(weight), (weight, name))
        if id(weight) in self.known:
            self.known[id(weight)].tensor.named(name)

    def of(self, source: torch.Tensor) -> Twin:
        """The tensor's twin, as it is now."""
        twin = self.known.get(id(source))
        if twin is None:
            return self._meet(source)
        if (history := _history_of(twin.root.source)) is not twin.root.history:
            if isinstance(history, torch.autograd.function.BackwardCFunction):
                raise _unseen(history)
            return self._meet(source)
        self._catch_up(twin)
        if holds(source, twin.tensor.array):
            return twin
        return self._after_an_unseen_write(twin)

    def add(self, source: torch.Tensor, tensor: Tensor, inputs: list[Twin], cuts: bool) -> None:
        """`source` is a new result of a call that read `inputs`. If it `cuts`, a view does not share the graph."""
        twin = Twin(source, tensor, any(given.from_weights for given in inputs))
        shared = [given for given in inputs if given.layout.storage == twin.layout.storage]
        if shared and source.untyped_storage().nbytes():
            twin.is_cut = cuts or (shared[0].source.requires_grad and not torch.is_grad_enabled())
            twin.base = shared[0].root
            twin.writes_seen = twin.base.writes
        self.followed.add(twin.history)
        self._keep(twin)

    def rebind(self, twin: Twin, tensor: Tensor) -> None:
        """The source has another shape or graph, as after `unsqueeze_` or `detach_`, and no element was written."""
        twin.tensor = tensor
        twin.look_again()
        self.followed.add(twin.history)

    def write(self, twin: Twin, values: Tensor, from_weights: bool, positions: Array | None = None) -> None:
        """The source now has `values` at these flat positions, or everywhere."""
        if positions is None and (values.requires_grad or not twin.tensor.requires_grad):
            self.rebind(twin, values)
        else:
            written = numbered(twin.layout.window.shape) if positions is None else positions
            self.rebind(twin, apply(ops.put, twin.tensor, values, positions=written))
        twin.from_weights |= from_weights
        twin.writes += 1
        base = twin.base
        # What a write behind autograd's back does to a weight or a graph is found when that is next read.
        if base is not None and not base.is_weight and not (twin.is_cut and base.source.requires_grad):
            outer = base.layout.window
            in_base, _ = as_strided(numbered(outer.shape), outer=outer, inner=twin.layout.window)
            in_base = np.array(in_base if positions is None else np.take(in_base, positions))
            self.write(base, values.detach() if twin.is_cut else values, from_weights, in_base)
            twin.writes_seen = base.writes

    def set_requires_grad(self, source: torch.Tensor) -> None:
        """Data becomes a weight. A detached state keeps the link to the step that it came from."""
        twin = self.known.get(id(source))
        if twin is not None and twin.history is None:
            if twin.from_weights:
                twin.tensor.requires_grad = source.requires_grad
            elif source.requires_grad:
                del self.known[id(source)]

    def latest(self, source: torch.Tensor) -> Tensor | None:
        """Ours, as it was when the run last made or read it. For questions, during the run or after it."""
        if id(source) in self.known:
            return self.known[id(source)].tensor
        reference, tensor = self._finished.get(id(source), (lambda: None, None))
        return tensor if reference() is source else None

    def finish(self) -> None:
        """Let go of PyTorch's tensors and its graph."""
        self._finished = {key: (weakref.ref(twin.source), twin.tensor) for key, twin in self.known.items()}
        for held in self.names, self.known, self._by_layout, self.followed, self._earlier:
            held.clear()

    def _keep(self, twin: Twin) -> Twin:
        self.known[id(twin.source)] = self._by_layout[twin.layout] = twin
        return twin

    def _meet(self, source: torch.Tensor) -> Twin:
        """A tensor that no followed call made: a weight, data, or something computed before the trace."""
        numbers, history = numbers_in(source).copy(), _history_of(source)
        if history is not None:
            self._check_is_from_before(history)
        if isinstance(source, torch.nn.Parameter) or id(source) in self.names:
            _, name = self.names.get(id(source), (source, None))
            weight = Parameter(numbers, source.requires_grad).named(name)
            return self._keep(Twin(source, weight, from_weights=True, is_weight=True))
        same = self._by_layout.get(Layout.of(source))
        if same and same.from_weights and history is None and holds(source, same.tensor.array):
            # Variable(h.data), or a way round through NumPy: no call shows it, but the memory is the same.
            tensor = same.tensor.detach().requires_grad_(source.requires_grad)
            base = same.root
            twin = Twin(source, tensor, from_weights=True, base=base, is_cut=True, writes_seen=base.writes)
            return self._keep(twin)
        tensor = wrap(numbers).requires_grad_(source.requires_grad)
        is_weight = source.requires_grad and history is None
        return self._keep(Twin(source, tensor, from_weights=source.requires_grad, is_weight=is_weight))

    def _check_is_from_before(self, history: Any) -> None:
        """A graph that leads back into the run was made in it, by something that showed no call."""
        waiting = [history]
        while waiting:
            node = waiting.pop()
            if node in self.followed:
                raise _unseen(history)
            if node not in self._earlier:
                self._earlier.add(node)
                waiting += [older for older, _ in node.next_functions if older is not None]

    def _catch_up(self, twin: Twin) -> None:
        if twin.base is not None:
            self._catch_up(twin.base)
            if twin.writes_seen < twin.base.writes:
                self._take_from_base(twin, twin.base)

    def _take_from_base(self, twin: Twin, base: Twin) -> None:
        if twin.is_cut and twin.tensor.requires_grad:
            return  # it has a graph of its own, which knows nothing of the write
        with setting(grad_enabled, True):  # a view is in its base's graph, even if it is first read under no_grad
            view = apply(as_strided, base.tensor, outer=base.layout.window, inner=twin.layout.window)
            twin.tensor = view.detach() if twin.is_cut else view
        twin.base, twin.writes_seen = base, base.writes
        twin.from_weights |= base.from_weights
        twin.writes += 1

    def _after_an_unseen_write(self, twin: Twin) -> Twin:
        """An optimizer, `.data` or NumPy has changed the numbers."""
        source, numbers = twin.source, numbers_in(twin.source)
        if twin.is_weight and (numbers.shape, numbers.dtype) == (twin.tensor.shape, twin.tensor.dtype):
            twin.tensor._move_to(wrap(numbers.copy()))
            twin.tensor._show(twin.tensor.array)
            return twin
        if twin.base is not None and twin.layout == Layout.of(source):
            if (base := self.of(twin.base.source)).layout.storage == twin.layout.storage:
                self._take_from_base(twin, base)
            if holds(source, twin.tensor.array):
                return twin
        if twin.history is None or numbers.shape != twin.tensor.shape:
            return self._meet(source)
        with setting(grad_enabled, True):
            twin.tensor = apply(overwritten, twin.tensor, numbers=numbers.copy())
        return twin


def overwritten(x: Array, *, numbers: Array) -> Result:
    """A write that autograd did not hear of, as in `scores.data.masked_fill_(…)`: new numbers in the same graph."""
    return numbers, lambda g: (g,)


add_op(overwritten, like=ops.abs)  # element by element, and not linear


def _history_of(tensor: torch.Tensor) -> Any:
    try:
        return tensor.grad_fn
    except RuntimeError:  # a view that was made under no_grad and has been written to
        return None


def _unseen(history: Any) -> CannotFollow:
    name = history.name()
    if name == "CheckpointFunctionBackward":
        return CannotFollow("it reads a reentrant checkpoint. Write checkpoint(…, use_reentrant=False).")
    if isinstance(history, torch.autograd.function.BackwardCFunction) and name != "BackwardHookFunctionBackward":
        name = name.removesuffix("Backward")
        return CannotFollow(
            f"it reads the result of {name}, a torch.autograd.Function, which PyTorch hides from a trace. In place "
            f"of {name}.apply, call torch.overrides.wrap_torch_function(lambda *args: args)({name}.apply)."
        )
    return CannotFollow(
        f"it reads the result of {name}, which ran where a trace cannot see: in TorchScript, in another thread, for a "
        "module's backward hook, or in a backward pass with create_graph=True. Trace the model without that."
    )

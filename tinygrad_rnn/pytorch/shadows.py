"""For each torch tensor of the run, its shadow tensor: one of ours with the same numbers and the same history.

Where PyTorch makes a view, the shadows share a `Storage` too, with PyTorch's strides. The engine then takes each write
to the base and to the other views. A write that no call showed, or that came through `.data` or `detach()`, is found
when the tensor is next read: every read first checks that the shadow is still true.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..autograd.scope import grad_enabled, setting
from ..nn.module import Parameter
from ..tensors import Array, Result, Tensor, Value, apply, ops, wrap
from ..tensors.storage import Storage, as_strided
from ..tensors.watchers import tensor_at
from ..tracing.facts import add_op
from .calls import CannotFollow
from .memory import Layout, holds, numbers_in


@dataclass(eq=False)
class Shadow:
    """One of PyTorch's tensors, the `source`, and ours."""

    source: torch.Tensor  # held, so that its id and its memory are not used again
    tensor: Tensor
    from_weights: bool  # false for data, and for what is made of data alone
    is_weight: bool = False
    base: "Shadow | None" = None  # whose memory it shares
    is_cut: bool = False  # whether it shares the base's memory but not its graph, as after detach()
    storage: Storage | None = None  # made for its first view

    def __post_init__(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        """The source has been changed by a call that was followed."""
        self.layout, self.history = Layout.of(self.source), _history_of(self.source)

    @property
    def root(self) -> "Shadow":
        """Itself or, for a view that shares a graph, its base."""
        return self if self.base is None or self.is_cut else self.base

    def view(self, layout: Layout, value: Value) -> Tensor:
        """A tensor at this place in the graph, which shares the memory and the graph of this root."""
        own = self.layout.window._replace(offset=0)
        if self.storage is None:
            size = 1 + sum((n - 1) * stride for n, stride in zip(own.shape, own.strides))
            self.storage = Storage(np.empty(size, self.tensor.dtype))
            own.onto(self.storage.memory)[...] = self.tensor.array
            self.storage.add(laid_out := wrap(own.onto(self.storage.memory)))
            self.tensor._move_to(laid_out)
        window = layout.window._replace(offset=layout.window.offset - self.layout.window.offset)
        self.storage.add(view := tensor_at(value, window.onto(self.storage.memory)))
        view._base = self.tensor
        return view


class Shadows:
    """All the shadows of one run."""

    def __init__(self) -> None:
        self.names: dict[int, tuple[torch.Tensor, str]] = {}
        self.known: dict[int, Shadow] = {}
        self._finished: dict[int, tuple[Callable[[], Any], Tensor]] = {}
        self._by_layout: dict[Layout, Shadow] = {}
        self.followed: set[Any] = set()  # the nodes of PyTorch's graph that calls of the run made
        self._earlier: set[Any] = set()  # and those from before it

    def name(self, weight: torch.Tensor, name: str) -> None:
        """The first name that a weight is given stays."""
        _, name = self.names.setdefault(id(weight), (weight, name))
        if id(weight) in self.known:
            self.known[id(weight)].tensor.named(name)

    def of(self, source: torch.Tensor) -> Shadow:
        """The tensor's shadow, as it is now."""
        shadow = self.known.get(id(source))
        if shadow is None:
            return self._register(source)
        if (history := _history_of(shadow.root.source)) is not shadow.root.history:
            if isinstance(history, torch.autograd.function.BackwardCFunction):
                raise _unseen(history)
            return self._register(source)
        shadow.from_weights |= shadow.root.from_weights
        return shadow if holds(source, shadow.tensor.array) else self._after_an_unseen_write(shadow)

    def add(self, source: torch.Tensor, result: Tensor, inputs: list[Shadow], cuts: bool = False) -> Shadow:
        """`source` is the result of a call that read `inputs`. If it `cuts`, a view does not share the graph."""
        shadow = Shadow(source, tensor_at(result.value, result.array), any(given.from_weights for given in inputs))
        shared = (x for x in inputs if x.layout.storage == shadow.layout.storage and x.source.dtype == source.dtype)
        if source.untyped_storage().nbytes() and (viewed := next(shared, None)):
            shadow.base = viewed.root
            shadow.is_cut = cuts or (viewed.source.requires_grad and not torch.is_grad_enabled())
            if source.numel() and not shadow.is_cut:
                shadow.tensor = shadow.base.view(shadow.layout, result.value)
        self.followed.add(shadow.history)
        return self._keep(shadow)

    def rebind(self, shadow: Shadow, result: Tensor) -> None:
        """The source has another shape or graph, as after `unsqueeze_` or `detach_`, and no element was written."""
        root = shadow.root
        shadow.refresh()
        shadow.tensor.array = root.view(shadow.layout, result.value).array if root.storage else result.array
        shadow.tensor.value = result.value
        self.followed.add(shadow.history)

    def write(self, shadow: Shadow, values: Tensor, from_weights: bool) -> None:
        """The source now has these values."""
        root, tensor = shadow.root, shadow.tensor
        if root.tensor.is_leaf and root.tensor.requires_grad:  # a result from before the trace, and no leaf to PyTorch
            root.tensor.value = root.tensor.clone().value
        (tensor.copy_ if tensor.requires_grad and not values.requires_grad else tensor._update)(values)
        for written in shadow, root:
            written.refresh()
            written.from_weights |= from_weights
            self.followed.add(written.history)
        # As in `out.data[t] = h.data`. A base that has no graph to protect shows where the numbers came from.
        while root.base and not (root.base.is_weight or root.base.source.requires_grad) and tensor.numel():
            root = root.base
            root.view(shadow.layout, tensor.value).copy_(tensor.detach())
            root.from_weights |= from_weights

    def set_requires_grad(self, source: torch.Tensor) -> None:
        """Data becomes a weight. A detached state keeps the link to the step that it came from."""
        shadow = self.known.get(id(source))
        if shadow is not None and shadow.history is None:
            if shadow.from_weights:
                shadow.tensor.requires_grad = source.requires_grad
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
        self._finished = {key: (weakref.ref(shadow.source), shadow.tensor) for key, shadow in self.known.items()}
        for held in self.names, self.known, self._by_layout, self.followed, self._earlier:
            held.clear()

    def _keep(self, shadow: Shadow) -> Shadow:
        self.known[id(shadow.source)] = self._by_layout[shadow.layout] = shadow
        return shadow

    def _register(self, source: torch.Tensor) -> Shadow:
        """A tensor that no followed call made: a weight, data, or something computed before the trace."""
        numbers, history = numbers_in(source).copy(), _history_of(source)
        if history is not None:
            self._check_is_from_before(history)
        if isinstance(source, torch.nn.Parameter) or id(source) in self.names:
            _, name = self.names.get(id(source), (source, None))
            weight = Parameter(numbers, source.requires_grad).named(name)
            return self._keep(Shadow(source, weight, from_weights=True, is_weight=True))
        same = self._by_layout.get(Layout.of(source))
        if same and same.from_weights and history is None and holds(source, same.tensor.array):
            # Variable(h.data), or a way round through NumPy: no call shows it, but the memory is the same.
            return self.add(source, same.tensor.detach().requires_grad_(source.requires_grad), [same], cuts=True)
        tensor = wrap(numbers).requires_grad_(source.requires_grad)
        is_weight = source.requires_grad and history is None
        return self._keep(Shadow(source, tensor, from_weights=source.requires_grad, is_weight=is_weight))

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

    def _after_an_unseen_write(self, shadow: Shadow) -> Shadow:
        """An optimizer, NumPy or a tensor that shares only its memory has changed the numbers."""
        source, tensor, numbers = shadow.source, shadow.tensor, numbers_in(shadow.source).copy()
        if (numbers.shape, numbers.dtype) != (tensor.shape, tensor.dtype):
            return self._register(source)
        base, layout = shadow.base and self.of(shadow.base.source), Layout.of(source)
        with setting(grad_enabled, True):
            if shadow.is_weight:
                tensor._store(numbers)
            elif base and shadow.is_cut and not tensor.requires_grad and layout.storage == base.layout.storage:
                tensor._become(apply(as_strided, base.tensor, outer=base.layout.window, inner=layout.window).detach())
                shadow.from_weights |= base.from_weights
            elif shadow.root is shadow and (shadow.history or layout == shadow.layout):
                data = wrap(numbers).requires_grad_(tensor.requires_grad)
                tensor.value = (apply(overwritten, tensor, numbers=numbers) if shadow.history else data).value
                tensor._store(numbers)
        return shadow if holds(source, tensor.array) else self._register(source)  # a view has followed its base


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
        return CannotFollow(f"{name.removesuffix('Backward')} changed its input in place. Let it return a new tensor.")
    return CannotFollow(
        f"it reads the result of {name}, which ran where a trace cannot see: in TorchScript, in another thread, for a "
        "module's backward hook, or in a backward pass with create_graph=True. Trace the model without that."
    )

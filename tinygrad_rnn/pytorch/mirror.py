"""Seeing each call of the user's PyTorch code, and doing the same to the shadows."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import torch

from ..autograd.scope import grad_enabled, setting
from ..tensors import Array, Tensor
from ..tensors.scope import current_step
from ..tracing.tape import Tape
from . import checks, losses, recurrent
from .backward import Backward
from .calls import CannotFollow, TorchCall, is_among, tensors_in, working_aside
from .memory import Layout, numbers_in
from .shadows import Shadow, Shadows
from .translations import translated
from .wrapped import run_wrapped

# What these return is not computed from the numbers of their inputs.
_UNRELATED = {
    "grad", "base", "new", "new_zeros", "new_ones", "new_empty", "new_full", "new_empty_strided", "zeros_like",
    "ones_like", "empty_like", "full_like", "rand_like", "randn_like", "randint_like", "zeros", "ones", "empty",
    "rand", "randn", "randint", "arange", "share_memory", "pin_memory",
}  # fmt: skip
_CHANGE_NO_ELEMENT = ("detach", "squeeze", "unsqueeze", "t", "transpose", "swapaxes", "swapdims")
_UPDATERS = ("torch.optim.", "torch.nn.utils.clip_grad")  # what they do shows in the weights, when those are next read


class Mirror(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """While this mode is on, PyTorch hands it every call. Calls that it makes itself are not handed to it."""

    def __init__(self, tape: Tape, shadows: Shadows) -> None:
        super().__init__()
        self.tape, self.shadows = tape, shadows
        self.modules: list[torch.nn.Module] = []  # those that are running, the innermost last
        self._last_hook: str | None = None  # where the user last registered one

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if working_aside.get() or self.tape.why_stopped:
            return function(*args, **kwargs or {})
        callers = list(_torchs_callers(sys._getframe(1)))  # a closure that an optimizer calls is the user's again
        if any(caller.startswith(_UPDATERS) for caller in callers):
            return function(*args, **kwargs or {})
        call = TorchCall(function, args, kwargs or {})
        if any(map(torch.nn.parameter.is_lazy, call.inputs)):  # a lazy module is making its weights
            return call.run()
        if call.name == "backward":
            return self._backward(call)
        if "torch.autograd.backward" in callers:
            with self.refusing("torch.autograd.backward"):
                raise CannotFollow("this version of PyTorch hides it from a trace. Call each loss's own .backward().")
        if call.written and call.name != "requires_grad":
            return self._write(call)
        returned = call.run()
        if call.name in ("item", "float", "format") and not call.results and id(args[0]) in self.shadows.known:
            self.shadows.known[id(args[0])].tensor.value.was_read = True
        elif call.name == "register_hook":
            self._last_hook = str(call)
        elif call.name in ("requires_grad", "requires_grad="):
            self.shadows.set_requires_grad(call.inputs[0])
        elif call.inputs and call.name not in _UNRELATED:
            self._add_shadows(call)
        return returned

    @contextmanager
    def refusing(self, what: object) -> Iterator[None]:
        """What cannot be followed in this block ends the trace, with an error that names `what`."""
        try:
            with setting(working_aside, True), np.errstate(all="ignore"):
                yield
        except CannotFollow as error:
            message = f"The trace cannot follow {what}: {error}"
            self.tape.stop(message)
            raise ValueError(message) from error.__cause__

    @contextmanager
    def _following(self, call: TorchCall) -> Iterator[None]:
        """A call that only prepares data need not be followed: its results are taken as they are, when next read."""
        with self.refusing(call), setting(grad_enabled, torch.is_grad_enabled()):
            try:
                yield
            except CannotFollow:
                if self._matters(call):
                    raise
            except Exception as error:
                if self._matters(call):
                    raise CannotFollow(f"repeating it failed with {error!r}. Write it with other ops.") from error

    def _add_shadows(self, call: TorchCall) -> None:
        """One for each new result. A call such as `.contiguous()` may only hand back its input."""
        if all(is_among(source, call.inputs) for source in call.results):
            return
        with self._following(call):
            inputs = list(map(self.shadows.of, call.inputs))
            for source, tensor in zip(call.results, self._results(call, inputs), strict=True):
                if not is_among(source, call.inputs):
                    self.shadows.add(source, tensor, inputs, cuts=call.name in ("detach", "data"))
            if call.kwargs.get("requires_grad") or call.name == "deepcopy":
                self.shadows.set_requires_grad(call.results[0])

    def _matters(self, call: TorchCall) -> bool:
        known = [self.shadows.known.get(id(source)) for source in call.inputs]
        in_a_step = bool(self.modules or current_step.get())
        has_weights = any(source.requires_grad or isinstance(source, torch.nn.Parameter) for source in call.inputs)
        return in_a_step or has_weights or any(shadow and shadow.from_weights for shadow in known)

    def _results(self, call: TorchCall, inputs: list[Shadow]) -> list[Tensor]:
        """Ours, with PyTorch's numbers."""
        if torch.is_autocast_enabled(call.results[0].device.type):
            raise CannotFollow("it runs under autocast, in fewer digits than a trace holds. Trace without autocast.")
        expected, tensors = list(map(numbers_in, call.results)), [shadow.tensor for shadow in inputs]
        results = self._computed(call, inputs)
        if self.tape.why_stopped:  # it has grown too long
            return results
        for result, numbers in zip(results, expected, strict=True):
            checks.match_values(self.tape, result, numbers, tensors)
        return results

    def _computed(self, call: TorchCall, shadows: list[Shadow]) -> list[Tensor]:
        inputs = [shadow.tensor for shadow in shadows]
        args, options = call.arguments_with(inputs)
        key = shadows[1 : 1 + len(tensors_in(call.args[1]))] if call.name == "setitem" else []
        is_sparse = any(isinstance(x, torch.Tensor) for x in [*args, *options.values()])
        # Our `put` would hide who chose the positions.
        if is_sparse or not call.is_torchs_own or any(x.from_weights for x in key):
            return run_wrapped(call, inputs)
        if call.name in recurrent.STEPS:
            return recurrent.Layers(self.tape, call, args, _order_of_rows(call)).run()
        if losses.is_a_loss(call):
            return [losses.run_loss(call, inputs, args, options)]
        results = translated(call, args, options)
        if results is None:
            return run_wrapped(call, inputs)
        if self.modules and isinstance(self.modules[-1], torch.nn.RNNBase) and inputs[0].value.is_last_state:
            results[0].named(inputs[0].name).value.is_last_state = True  # the layer only tidies what it returns
        return [result.to(numbers_in(source).dtype) for result, source in zip(results, call.results, strict=True)]

    def _write(self, call: TorchCall) -> Any:
        """A call that changes a tensor in place. Its inputs must be read first."""
        first = call.written[0]
        is_unrecorded = isinstance(first, torch.nn.Parameter) or (first.requires_grad and not torch.is_grad_enabled())
        if call.name in ("share_memory", "resize", "resize_as") or (is_unrecorded and call.name != "detach"):
            return call.run()
        inputs: list[Shadow] = []
        targets: list[Shadow] = []
        with self._following(call):
            inputs, targets = list(map(self.shadows.of, call.inputs)), list(map(self.shadows.of, call.written))
        returned = call.run()
        if targets:
            with self._following(call):
                self._write_to_shadows(call, inputs, targets)
        return returned

    def _write_to_shadows(self, call: TorchCall, inputs: list[Shadow], targets: list[Shadow]) -> None:
        if call.name == "detach" and targets[0].history is None:
            self.shadows.set_requires_grad(call.written[0])
            return
        for target, result in zip(targets, self._results(call, inputs), strict=True):
            if call.in_place and call.name in _CHANGE_NO_ELEMENT:
                self.shadows.rebind(target, result)
            elif target.layout != Layout.of(target.source):  # `out=` has given it new memory
                self.shadows.add(target.source, result, inputs)
            else:
                self.shadows.write(target, result, any(shadow.from_weights for shadow in inputs))

    def _backward(self, call: TorchCall) -> Any:
        with self.refusing(call):
            backward = Backward(call, self.shadows)
        returned = backward.run()
        with self.refusing(call):
            backward.repeat_on(self.tape, self._last_hook)
        return returned


def _order_of_rows(call: TorchCall) -> Array | None:
    """A layer takes a PackedSequence apart before its call, so the whole is found among the callers' variables."""
    frame = sys._getframe(1) if recurrent.is_packed(call) else None
    while frame is not None:
        for x in frame.f_locals.values():
            if type(x) is torch.nn.utils.rnn.PackedSequence and x.data is call.args[0]:
                return None if x.sorted_indices is None else numbers_in(x.sorted_indices).copy()
        frame = frame.f_back
    return None


def _torchs_callers(frame: FrameType | None) -> Iterator[str]:
    """The names of PyTorch's functions between this frame and the user's code."""
    while frame is not None and (module := frame.f_globals.get("__name__", "")).startswith("torch."):
        yield f"{module}.{frame.f_code.co_name}"
        frame = frame.f_back

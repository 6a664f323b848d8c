"""Seeing each call of the user's PyTorch code, and doing the same to the twins."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import torch

from ..autograd.scope import grad_enabled, setting
from ..tensors import Array, Tensor, wrap
from ..tensors.scope import current_step
from ..tracing.tape import Tape
from . import checks, losses, recurrent
from .backward import Backward
from .calls import CannotFollow, TorchCall, is_among, map_tensors, tensors_in, working_aside
from .memory import Layout, numbers_in
from .translations import translated
from .twins import Twin, Twins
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

    def __init__(self, tape: Tape, twins: Twins) -> None:
        super().__init__()
        self.tape, self.twins = tape, twins
        self.modules: list[torch.nn.Module] = []  # those that are running, the innermost last
        self._last_hook: str | None = None  # where the user last registered one

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if working_aside.get() or self.tape.why_stopped or _is_an_update(sys._getframe(1)):
            return function(*args, **kwargs or {})
        call = TorchCall(function, args, kwargs or {})
        if any(map(torch.nn.parameter.is_lazy, call.inputs)):  # a lazy module is making its weights
            return call.run()
        if call.name == "backward":
            return self._backward(call)
        if any(frame.f_code is torch.autograd.backward.__code__ for frame in _torchs_frames(sys._getframe(1))):
            with self.refusing("torch.autograd.backward"):
                raise CannotFollow("this version of PyTorch hides it from a trace. Call each loss's own .backward().")
        if call.written and call.name != "requires_grad":
            return self._write(call)
        returned = call.run()
        if (
            call.name in ("item", "float", "format")
            and (twin := self.twins.known.get(id(args[0])))
            and not call.results
        ):
            twin.tensor.value.was_read = True
        elif call.name == "register_hook":
            self._last_hook = str(call)
        elif call.name in ("requires_grad", "requires_grad="):
            self.twins.set_requires_grad(call.inputs[0])
        elif call.inputs and call.name not in _UNRELATED:
            self._add_twins(call)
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

    def _add_twins(self, call: TorchCall) -> None:
        """One for each new result. A call such as `.contiguous()` may only hand back its input."""
        if all(is_among(source, call.inputs) for source in call.results):
            return
        with self._following(call):
            inputs = list(map(self.twins.of, call.inputs))
            for source, tensor in zip(call.results, self._results(call, inputs), strict=True):
                if not is_among(source, call.inputs):
                    self.twins.add(source, tensor, inputs, cuts=call.name in ("detach", "data"))
            if call.kwargs.get("requires_grad") or call.name == "deepcopy":
                self.twins.set_requires_grad(call.results[0])

    def _matters(self, call: TorchCall) -> bool:
        known = [self.twins.known.get(id(source)) for source in call.inputs]
        in_a_step = bool(self.modules or current_step.get())
        has_weights = any(source.requires_grad or isinstance(source, torch.nn.Parameter) for source in call.inputs)
        return in_a_step or has_weights or any(twin and twin.from_weights for twin in known)

    def _results(self, call: TorchCall, inputs: list[Twin]) -> list[Tensor]:
        """Ours, with PyTorch's numbers."""
        if torch.is_autocast_enabled(call.results[0].device.type):
            raise CannotFollow("it runs under autocast, in fewer digits than a trace holds. Trace without autocast.")
        expected, tensors = list(map(numbers_in, call.results)), [twin.tensor for twin in inputs]
        results = self._computed(call, tensors)
        if self.tape.why_stopped:  # it has grown too long
            return results
        for result, numbers in zip(results, expected, strict=True):
            checks.match_values(self.tape, result, numbers, tensors)
        return results

    def _computed(self, call: TorchCall, inputs: list[Tensor]) -> list[Tensor]:
        remaining = iter(inputs)
        args, options = map_tensors(lambda _: next(remaining), (call.args, call.kwargs))
        if not call.is_torchs_own:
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
        inputs: list[Twin] = []
        targets: list[Twin] = []
        with self._following(call):
            inputs, targets = list(map(self.twins.of, call.inputs)), list(map(self.twins.of, call.written))
        returned = call.run()
        if targets:
            with self._following(call):
                self._write_to_twins(call, inputs, targets)
        return returned

    def _write_to_twins(self, call: TorchCall, inputs: list[Twin], targets: list[Twin]) -> None:
        from_weights = any(twin.from_weights for twin in inputs)
        if call.name == "setitem" and (assignment := self._assignment(call, inputs)):
            self.twins.write(targets[0], assignment[0], from_weights, assignment[1])
            checks.match_values(self.tape, targets[0].tensor, numbers_in(call.written[0]))
            return
        if call.name == "detach" and targets[0].history is None:
            self.twins.set_requires_grad(call.written[0])
            return
        for target, result in zip(targets, self._results(call, inputs), strict=True):
            if call.in_place and call.name in _CHANGE_NO_ELEMENT:
                self.twins.rebind(target, result)
            elif target.layout != Layout.of(target.source):  # `out=` has given it new memory
                self.twins.add(target.source, result, inputs, cuts=False)
            else:
                self.twins.write(target, result, from_weights)

    def _assignment(self, call: TorchCall, inputs: list[Twin]) -> tuple[Tensor, Array] | None:
        """The values of `x[key] = values`, and their flat positions. None if the model chose the positions."""
        target, key, given = call.args
        if any(twin.from_weights for twin in inputs[1 : 1 + len(tensors_in(key))]):
            return None
        numbers = torch.arange(target.numel(), device=target.device).reshape(target.shape)
        positions = numbers_in(numbers[key]).copy()
        if not isinstance(given, torch.Tensor):
            return wrap(np.array(numbers_in(target).take(positions))), positions
        values = inputs[-1].tensor.to(inputs[0].tensor.dtype)
        if values.ndim > positions.ndim:  # PyTorch drops leading axes of size 1
            values = values.reshape(values.shape[values.ndim - positions.ndim :])
        return values, positions

    def _backward(self, call: TorchCall) -> Any:
        with self.refusing(call):
            backward = Backward(call, self.twins)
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


def _is_an_update(frame: FrameType | None) -> bool:
    """Whether an optimizer, or clipping, makes this call. A closure that an optimizer calls is the user's again."""
    return any(caller.f_globals["__name__"].startswith(_UPDATERS) for caller in _torchs_frames(frame))


def _torchs_frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None and frame.f_globals.get("__name__", "").startswith("torch."):
        yield frame
        frame = frame.f_back

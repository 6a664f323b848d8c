"""`trace_steps(model)`: the hooks around the user's code, and a tape that knows PyTorch's tensors."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from ..nn.module import Module
from ..tensors import Tensor
from ..tensors.scope import Step
from ..tensors.watchers import watchers
from ..tracing import Trace
from ..tracing.tape import Tape
from .backward import warn_of_a_late_backward
from .calls import CannotFollow, working_aside
from .functions import functions_as_calls
from .mirror import Mirror
from .shadows import Shadows


@contextmanager
def trace_steps(*models: Any, **named: Any) -> Iterator[Trace]:
    """Record the PyTorch code in this block, step by step, and leave its results as they would be.

    The models give their parameters' names to the trace. Name several, or plain tensors that are weights, by keyword:
    `trace_steps(encoder=encoder, decoder=decoder)`, `trace_steps(W_hh=W_hh)`. Compute the loss inside the block, and
    call backward() there. A call that cannot be followed raises a ValueError.
    """
    if any(isinstance(watcher, TorchTape) for watcher in watchers()):
        raise RuntimeError("A trace of PyTorch is running already, and they do not nest. End that one first.")
    tape = TorchTape()
    for prefix, model in [*zip(_prefixes(models), models), *named.items()]:
        _name_weights(tape.shadows, model, prefix)
    hooks = ModuleHooks(tape.mirror)
    try:
        with (
            tape.watching(alone=True),
            register_module_forward_pre_hook(hooks.before),
            register_module_forward_hook(hooks.after, always_call=True),
            _nothing_compiled(),
            functions_as_calls(),
            tape.mirror,
        ):
            yield Trace(tape)
        if not (tape.why_stopped or tape.seeds()):
            warn_of_a_late_backward(tape.shadows.followed - {None})
    finally:
        tape.shadows.finish()


def _nothing_compiled() -> Any:
    """Compiled code shows no calls, so its Python runs instead. PyTorch has had this switch since 2.6."""
    return getattr(torch.compiler, "set_stance", nullcontext)("force_eager")


def _prefixes(models: tuple[Any, ...]) -> list[str]:
    """Several models may have parameters of one name, so each goes by its class, and by a number if that repeats."""
    if len(models) == 1:
        return [""]
    kinds = [type(model).__name__ for model in models]
    counts = Counter(kinds)
    return [f"{kind}{i}" if counts[kind] > 1 else kind for i, kind in enumerate(kinds)]


def _name_weights(shadows: Shadows, model: Any, prefix: str) -> None:
    if isinstance(model, torch.nn.Module):
        for name, weight in torch.nn.Module.named_parameters(model, prefix):  # the user's may take no prefix
            shadows.name(weight, name)
    elif isinstance(model, torch.Tensor) and prefix not in ("", "Tensor"):
        shadows.name(model, prefix)
    else:
        raise TypeError(
            f"pytorch.trace_steps() was given a {type(model).__name__}. It takes PyTorch's modules themselves, as in "
            "trace_steps(model), and its tensors by keyword, as in trace_steps(W=W). For a model of tinygrad_rnn's, "
            "use tr.trace_steps()."
        )


class TorchTape(Tape):
    """A tape whose `s.state(…)` and whose questions take PyTorch's tensors and modules."""

    def __init__(self) -> None:
        super().__init__()
        self.shadows = Shadows()
        self.mirror = Mirror(self, self.shadows)

    def declare(self, step: Step, parts: dict[str, Any]) -> None:
        if self.why_stopped:
            return
        with self.mirror.refusing(f"the state of {step}"):
            ours = {name: self.shadows.of(x).tensor if isinstance(x, torch.Tensor) else x for name, x in parts.items()}
        super().declare(step, ours)

    def ours(self, argument: Any) -> Any:
        if isinstance(argument, torch.nn.Module):
            weights = map(self.shadows.latest, argument.parameters())
            return _Weights([weight for weight in weights if weight is not None])
        if not isinstance(argument, torch.Tensor):
            return argument
        if (tensor := self.shadows.latest(argument)) is None:
            raise ValueError(
                self.why_stopped
                or f"This run neither made nor used that tensor of shape {tuple(argument.shape)}. Is it a parameter "
                "of another model, or was it computed after the trace?"
            )
        return tensor


class _Weights(Module):
    """Stands for one of PyTorch's modules, in `of=`."""

    def __init__(self, weights: list[Tensor]) -> None:
        vars(self)["parameters"] = lambda: iter(weights)


class ModuleHooks:
    """Notes which modules are running. PyTorch calls these for the modules of every thread."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror, self.thread = mirror, threading.get_ident()
        self.named: set[torch.nn.Module] = set()

    def before(self, module: torch.nn.Module, args: tuple[Any, ...]) -> None:
        """The module is about to run."""
        if threading.get_ident() != self.thread or working_aside.get():
            return
        with self.mirror.refusing(f"the module {type(module).__name__}"):
            if isinstance(module, torch.jit.ScriptModule) and hasattr(module, "_c"):  # its compiled form
                raise CannotFollow(
                    "TorchScript runs where a trace cannot see. Set the environment variable PYTORCH_JIT=0 before you "
                    "import torch, or trace the model before it is scripted."
                )
            if not self.mirror.modules and module not in self.named:  # one that trace_steps() was not given
                self.named.add(module)
                _name_weights(self.mirror.shadows, module, type(module).__name__)
        self.mirror.modules.append(module)

    def after(self, module: torch.nn.Module, args: tuple[Any, ...], output: Any) -> None:
        """The module has returned, or raised."""
        if threading.get_ident() == self.thread and self.mirror.modules[-1:] == [module]:
            self.mirror.modules.pop()

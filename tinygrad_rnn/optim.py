"""Optimizers: each is one update rule, with PyTorch's arguments, defaults and names for its state."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from .autograd.scope import grad_enabled, setting
from .nn.module import clear_grads
from .tensors import Array, Tensor, as_tensor
from .tensors.foreign import refuse_torch
from .tensors.missing import advise
from .tensors.mistakes import note_step

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop"]

Params = Iterable[Tensor] | Iterable[dict[str, Any]]
Options = dict[str, Any]

_OTHER_RULES = ("nesterov", "dampening", "amsgrad", "centered", "maximize", "lr_decay")  # PyTorch has them
_MISSING = {
    "lr_scheduler": 'a loop that sets group["lr"] for each group in optimizer.param_groups',
    "LBFGS Adadelta Adamax NAdam RAdam ASGD Rprop SparseAdam Adafactor": "Adam",
}

# Oldest first. A trace's `diagnose()` looks here for the weights that no optimizer holds, and for the learning rate.
existing: "weakref.WeakValueDictionary[int, Optimizer]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Optimizer:
    """Holds the parameters in `param_groups`; a schedule may set `group["lr"]` between steps."""

    def __init__(self, params: Params, defaults: Options) -> None:
        if isinstance(params, Tensor):
            raise TypeError("An optimizer takes a list of tensors, such as model.parameters(), not one tensor.")
        given: list[Any] = list(params)
        groups = given if given and isinstance(given[0], dict) else [{"params": given}]
        self.param_groups = [_checked_group(group, defaults) for group in groups]
        self.state: dict[Tensor, dict[str, Any]] = {}
        everything = self._parameters()
        if not everything:
            raise ValueError("The optimizer got no parameters. Was the generator used up? Call parameters() again.")
        if len(set(everything)) < len(everything):
            raise ValueError("A parameter is listed twice, so it would be updated twice. List each once.")
        existing[next(_numbers)] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy is made without `__init__`."""
        vars(self).update(state)
        existing[next(_numbers)] = self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, which backward() would otherwise add to."""
        clear_grads(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. A `closure` is called first, and its loss is returned."""
        loss = None
        if closure is not None:
            with setting(grad_enabled, True):
                loss = closure()
        note_step(x.value for x in self._parameters())
        for group in self.param_groups:
            for p in group["params"]:
                if (grad := p.value.grad) is not None:
                    updated = self._updated(p.array, grad.array, self.state.setdefault(p, {}), group)
                    p._store(np.asarray(updated, p.dtype))
                    if p._storage is not None:
                        p._storage.optimizer_steps += 1
        return loss

    def _updated(self, p: Array, g: Array, state: dict[str, Any], options: Options) -> Any:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Options and running averages, with parameters as their positions, laid out as PyTorch does."""
        position = {p: i for i, p in enumerate(self._parameters())}
        states = {}
        for p, state in self.state.items():
            states[position[p]] = {name: as_tensor(np.asarray(x)) for name, x in state.items()}
        groups = [{**group, "params": [position[p] for p in group["params"]]} for group in self.param_groups]
        return {"state": states, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take up a `state_dict()`, ours or that of PyTorch's optimizer of the same name."""
        saved = [len(group["params"]) for group in state_dict["param_groups"]]
        ours = [len(group["params"]) for group in self.param_groups]
        if saved != ours:
            raise ValueError(f"The saved optimizer has groups of {saved} parameters, and this one has {ours}.")
        for group, options in zip(self.param_groups, state_dict["param_groups"]):
            foreign = [name for name in _OTHER_RULES if options.get(name)]
            foreign += [name for name in group if name not in options]
            decoupled = isinstance(self, AdamW)
            if options.get("decoupled_weight_decay", decoupled) != decoupled:
                foreign.append("decoupled_weight_decay")
            if foreign:
                raise ValueError(
                    f"The saved optimizer follows another rule than this {type(self).__name__}: they differ in "
                    f"{', '.join(foreign)}. Use the optimizer that saved it, or start afresh."
                )
        parameters = self._parameters()
        self.state = {parameters[i]: _restored(state, parameters[i]) for i, state in state_dict["state"].items()}
        for group, options in zip(self.param_groups, state_dict["param_groups"]):
            group.update({name: _plain(options[name]) for name in group if name != "params"})

    def _parameters(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"]]


class SGD(Optimizer):
    """p ← p − lr · v, where v ← momentum · v + g."""

    def __init__(self, params: Params, lr: float = 1e-3, momentum: float = 0, *, weight_decay: float = 0) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    def _updated(self, p: Array, g: Array, state: dict[str, Any], options: Options) -> Any:
        g = _with_decay(g, p, options)
        if options["momentum"]:
            g = state["momentum_buffer"] = options["momentum"] * state.get("momentum_buffer", 0) + g
        return p - options["lr"] * g


class Adagrad(Optimizer):
    """p ← p − lr · g / √(Σ g²): each element slows down as its gradients add up."""

    def __init__(self, params: Params, lr: float = 1e-2, *, weight_decay: float = 0, eps: float = 1e-10) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "eps": eps})

    def _updated(self, p: Array, g: Array, state: dict[str, Any], options: Options) -> Any:
        g = _with_decay(g, p, options)
        state["sum"] = state.get("sum", 0) + g * g
        return p - options["lr"] * g / (np.sqrt(state["sum"]) + options["eps"])


class RMSprop(Optimizer):
    """Adagrad with a running mean of g² in place of the sum, so that it forgets."""

    def __init__(
        self, params: Params, lr: float = 1e-2, alpha: float = 0.99, eps: float = 1e-8,
        weight_decay: float = 0, momentum: float = 0,
    ) -> None:  # fmt: skip
        options = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        super().__init__(params, options)

    def _updated(self, p: Array, g: Array, state: dict[str, Any], options: Options) -> Any:
        g = _with_decay(g, p, options)
        alpha = options["alpha"]
        state["square_avg"] = alpha * state.get("square_avg", 0) + (1 - alpha) * g * g
        g = g / (np.sqrt(state["square_avg"]) + options["eps"])
        if options["momentum"]:
            g = state["momentum_buffer"] = options["momentum"] * state.get("momentum_buffer", 0) + g
        return p - options["lr"] * g


class Adam(Optimizer):
    """p ← p − lr · m / √v, with running means m of g and v of g², corrected for starting at 0."""

    def __init__(
        self, params: Params, lr: float = 1e-3, betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 0,
    ) -> None:  # fmt: skip
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    def _updated(self, p: Array, g: Array, state: dict[str, Any], options: Options) -> Any:
        return p - self._move(_with_decay(g, p, options), state, options)

    def _move(self, g: Array, state: dict[str, Any], options: Options) -> Any:
        beta1, beta2 = options["betas"]
        n = state["step"] = state.get("step", 0) + 1
        m = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * g
        v = state["exp_avg_sq"] = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * g * g
        # Both means began at 0, so after n steps they are too small by these factors.
        m_factor, v_factor = 1 - beta1**n, 1 - beta2**n
        return options["lr"] / m_factor * m / (np.sqrt(v / v_factor) + options["eps"])


class AdamW(Adam):
    """Adam, with weight decay that shrinks the weights directly instead of joining the gradient."""

    def __init__(
        self, params: Params, lr: float = 1e-3, betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 1e-2,
    ) -> None:  # fmt: skip
        super().__init__(params, lr, betas, eps, weight_decay)

    def _updated(self, p: Array, g: Array, state: dict[str, Any], options: Options) -> Any:
        return p * (1 - options["lr"] * options["weight_decay"]) - self._move(g, state, options)


def _with_decay(g: Array, p: Array, options: Options) -> Any:
    return g + options["weight_decay"] * p if options["weight_decay"] else g


def _checked_group(group: Options, defaults: Options) -> Options:
    options = {**defaults, **group}
    params = options.pop("params")
    for name, value in options.items():
        if name not in defaults:
            raise TypeError(f"This optimizer has no option {name!r}. It has: {', '.join(defaults)}.")
        limit = 1 if name == "betas" else np.inf
        if not all(0 <= x < limit for x in np.atleast_1d(value)):
            raise ValueError(f"{name} must be at least 0 and below {limit}, got {value}.")
    params = [params] if isinstance(params, Tensor) else list(params)
    if not all(isinstance(p, Tensor) and p.is_leaf for p in params):
        refuse_torch(params)
        raise TypeError("An optimizer updates leaf tensors, such as model.parameters(), not results of ops.")
    return {"params": params, **options}


def _plain(option: Any) -> Any:
    """PyTorch may keep a rate, or the betas, as tensors."""
    if isinstance(option, (tuple, list)):
        return tuple(map(_plain, option))
    return option.item() if hasattr(option, "item") else option


def _restored(state: Mapping[str, Any], p: Tensor) -> dict[str, Any]:
    restored: dict[str, Any] = {}
    for name, saved in state.items():
        if name == "step":
            restored[name] = int(saved)
            continue
        restored[name] = np.asarray(saved).astype(p.dtype)
        if restored[name].shape != p.shape:
            raise ValueError(f"The saved {name} has shape {restored[name].shape}, but its parameter has {p.shape}.")
    return restored


advise(__name__, _MISSING)

"""`gradcheck`: choose what to check, compare it with finite differences, and pass or blame."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np

from .. import rng
from ..nests import tensors_in
from ..nn import Module
from ..tensors import Tensor, as_tensor
from ..tensors.foreign import refuse_torch
from .audit import audit
from .blame import SCALED_DOWN, GradientError, UndecidedWarning, check_each_op, unexplained
from .comparison import Comparison, nudged
from .subject import Subject

Params: TypeAlias = Module | Tensor | Mapping[str, Tensor] | Iterable[Tensor]

MAX_ELEMENTS = 256  # up to this many in all, each is checked by itself
CANNOT_DECIDE = """Finite differences cannot decide the gradient of {}, though no op was found wrong alone:
{}
Try a shorter sequence, smaller weights, or inputs away from saturation and from the edge of the domain."""
CHAOS = "the least change of the inputs moves the outputs too far, as in an exploding RNN or at a jump."
ROUNDING = "the gradient is lost in the rounding of the outputs, or the function is not smooth here."


def gradcheck(fn: Callable[..., Any], inputs: Any = (), *, params: Params = (), hold_detached: bool = True) -> bool:
    """Check the gradients of `fn(*inputs)` against finite differences. Returns True, or raises GradientError.

    The inputs that require their gradient are checked; if none does, all the floating ones are. So
    are the parameters of `fn`, if it is a module, and `params`, for those that it uses by closure.
    What `detach` returns is held fixed, as truncated BPTT assumes, unless `hold_detached` is false.
    A gradient that cannot be verified does not pass: that raises UndecidedWarning, a kind of GradientError.
    """
    __tracebackhide__ = True
    with subject_of(fn, inputs, params, hold_detached) as subject:
        judge(subject)
    return True


@contextmanager
def subject_of(fn: Callable[..., Any], inputs: Any, params: Params = (), hold: bool = True) -> Iterator[Subject]:
    """`gradcheck`'s arguments as a function that can be checked. Afterwards the random state is as it was."""
    arguments = [as_tensors(x) for x in (inputs if type(inputs) in (list, tuple) else [inputs])]
    checked, random_state = _to_check(arguments, named_parameters(fn, params)), rng.get_state()
    try:
        with np.errstate(all="ignore"):  # a step may leave the domain, and the NaN is dealt with
            subject = Subject(lambda: fn(*arguments), checked, hold)
            _require_checkable(subject)
            yield subject
    finally:
        rng.set_state(random_state)


def named_parameters(fn: Any, params: Params) -> dict[str, Tensor]:
    """The trainable parameters of `fn`, or of the module whose method it is, and then `params`."""
    refuse_torch(fn, params)
    owner = getattr(fn, "__self__", fn)
    named: list[tuple[str, Any]] = []
    for module in owner, params:
        if isinstance(module, Module):
            named += [(name, p) for name, p in module.named_parameters() if p.requires_grad]
    if isinstance(params, Mapping):
        named += params.items()
    elif not isinstance(params, Module):
        listed = [params] if isinstance(params, Tensor) else params
        named += [(getattr(p, "name", None) or f"parameter {i}", p) for i, p in enumerate(listed)]
    for name, p in named:
        if not isinstance(p, Tensor) or p.dtype.kind != "f":
            refuse_torch(p)
            raise TypeError(f"params holds the floating tensors that the function uses, and {name} is not one.")
    return _each_once(named)


def judge(subject: Subject, max_elements: int = MAX_ELEMENTS) -> None:
    """Raise GradientError unless the gradient is shown to be right."""
    __tracebackhide__ = True
    found, ops = _compared(subject, max_elements), []
    if found.mismatch or found.kinked or found.faint or found.undecided or found.flat:
        # An op alone is one step from its output, so it can be judged even where the whole gradient has vanished.
        ops = check_each_op(subject, found)
    for upstream in found.upstream if found.mismatch or found.lost_in_chaos else []:
        audit(subject, upstream, found)

    if found.lost_in_chaos:
        # Each op is right, so only a cut in the graph could spoil the gradient. That would show at a calm point too.
        if np.isfinite(found.outputs_at(SCALED_DOWN * subject.x)).all():
            calm = _compared(subject.at(SCALED_DOWN * subject.x), max_elements)
            if calm.mismatch and not calm.kinked:
                raise unexplained(calm, "The function is chaotic, so this is with its inputs scaled down.")
            if not (calm.mismatch or calm.undecided or any(op.lost_in_chaos for op in ops)):
                return
        raise UndecidedWarning(CANNOT_DECIDE.format(", ".join(found.undecided), CHAOS))

    if any(each.kinked for each in [found, *ops]) and (not found.mismatch or found.mismatch.is_finite):
        # On a kink the chain rule gives one of many valid answers. Close by there is only one.
        on_the_kink, found = found, _compared(nudged(subject), max_elements)
        if found.mismatch:
            check_each_op(found.subject, found)
        elif on_the_kink.mismatch:
            raise UndecidedWarning(
                "Kinks meet at this point, as in relu(x) − relu(−x) at 0, and the chain rule's answer is not the "
                "function's slope. Each op is right, and so is the gradient close by. Check at another point."
            )
    if found.mismatch:
        raise unexplained(found)
    if count := np.isnan(found.y).sum():
        raise UndecidedWarning(f"{count} outputs are NaN, and were not checked. Choose inputs inside the domain.")
    if found.undecided:
        raise UndecidedWarning(CANNOT_DECIDE.format(", ".join(found.undecided), ROUNDING))


def _compared(subject: Subject, max_elements: int) -> Comparison:
    try:
        return Comparison(subject).run(max_elements)
    except Exception:
        check_each_op(subject, None)  # if a VJP raised, say whose
        raise


def _require_checkable(subject: Subject) -> None:
    if not np.isfinite(subject.y).any():
        raise ValueError(
            "There is nothing to check: the function returned no finite floating tensor. "
            "Return tensors, not .item() or arrays, and choose inputs inside its domain."
        )
    if not subject.repeats():
        raise GradientError(
            "The function is not deterministic: two calls on the same inputs gave different outputs.\n"
            "If dropout is on, call .eval(), or tr.manual_seed(0) inside the function. Keep no memory between calls."
        )
    if not subject.reached.intersection(subject.outputs):
        raise GradientError(
            f"No output has a graph that leads back to {', '.join(subject.checked)}.\n"
            "Is it unused, or cut off by detach(), .data, .item() or no_grad()? "
            "Return the loss with its graph, and leave backward() to the check."
        )
    if names := subject.bypassed():
        raise ValueError(
            f"{', '.join(names)} cannot be checked: the function reads only tensors that were made from it earlier. "
            "Compute those, such as W.T, inside the function."
        )


def _to_check(arguments: list[Any], parameters: dict[str, Tensor]) -> dict[str, Tensor]:
    floats = []
    for i, argument in enumerate(arguments):
        with suppress(TypeError):  # an option, such as a slice or a function
            for j, x in enumerate(tensors_in(argument)):
                if x.dtype.kind == "f":
                    floats.append((x.name or (f"input {i}" if x is argument else f"input {i}[{j}]"), x))
    marked = [(name, x) for name, x in floats if x.requires_grad]
    checked = _each_once([*(marked or floats), *parameters.items()])
    if not any(np.isfinite(x.array).any() for x in checked.values()):
        refuse_torch(arguments)
        raise ValueError(
            "There is nothing to check: no input or parameter holds a finite float. "
            "Pass floating tensors or arrays as inputs, or name what the function closes over with params=."
        )
    return checked


def _each_once(named: list[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Each tensor under its first name, with primes on a name that is taken."""
    names: dict[Tensor, str] = {}
    for name, x in named:
        while name in names.values():
            name += "′"
        names.setdefault(x, name)
    return {name: x for x, name in names.items()}


def as_tensors(x: Any) -> Any:
    """`x` with each array in it made a tensor, through any lists and tuples."""
    if type(x) in (list, tuple):
        return type(x)(map(as_tensors, x))
    return as_tensor(x) if isinstance(x, np.ndarray) else x

"""PyTorch's losses, as one loss for each element and then our own sum, which a trace can take apart by step."""

from typing import Any

import numpy as np

from ..nn import functional as F
from ..tensors import Tensor, wrap
from .calls import TorchCall
from .wrapped import run_wrapped

_OVER_CLASSES = {"cross_entropy": F.cross_entropy, "nll_loss": F.nll_loss}


def is_a_loss(call: TorchCall) -> bool:
    """CTC reads each sequence whole, so nothing of it belongs to one step."""
    has_reduction = isinstance(call.kwargs.get("reduction"), str)
    return has_reduction and len(call.args) > 1 and call.name != "ctc_loss"


def run_loss(call: TorchCall, inputs: list[Tensor], args: tuple[Any, ...], options: dict[str, Any]) -> Tensor:
    """`inputs` are the call's tensors, and `args` and `options` its arguments, all in our terms."""
    losses = _our_losses(call.name, args, options)
    if losses is None:
        unreduced = {key: None for key in ("size_average", "reduce") if key in options} | {"reduction": "none"}
        (losses,) = run_wrapped(call, inputs, **unreduced)
    reduction = _reduction(options)
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "batchmean":
        return losses.sum() / (len(args[0]) if args[0].ndim else 1)
    if "ignore_index" in options and args[-1].dtype.kind != "f":  # the targets are classes
        return losses.sum() / float(_weight_of_each(args[-1], options).sum())
    if call.name in ("mse_loss", "l1_loss") and options.get("weight") is not None:
        return losses.sum().div(options["weight"].sum())
    return losses.mean()


def _our_losses(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Tensor | None:
    prediction, target = args[:2]
    if name in _OVER_CLASSES and target.dtype.kind != "f" and not options.get("label_smoothing"):
        ids = target if prediction.ndim > 1 else target.reshape(())
        losses = _OVER_CLASSES[name](prediction, ids, ignore_index=options["ignore_index"], reduction="none")
        if options["weight"] is None:
            return losses
        return losses * wrap(_weight_of_each(ids, options).astype(losses.dtype))
    if options.get("weight") is not None or options.get("pos_weight") is not None:
        return None
    if name == "mse_loss":
        return (prediction - target) ** 2  # type: ignore[no-any-return]
    if name == "binary_cross_entropy_with_logits":
        return F.binary_cross_entropy_with_logits(prediction, target, reduction="none")
    return None


def _weight_of_each(target: Tensor, options: dict[str, Any]) -> Any:
    """Its class's weight, or 1; and 0 for a target that is ignored."""
    ids = target.array
    counted = ids != (-100 if options["ignore_index"] is None else options["ignore_index"])
    return counted if options["weight"] is None else counted * options["weight"].array[np.where(counted, ids, 0)]


def _reduction(options: dict[str, Any]) -> str:
    """Older programs say it with `reduce` and `size_average`."""
    reduce, size_average = options.get("reduce"), options.get("size_average")
    if reduce is None and size_average is None:
        return str(options["reduction"])
    if reduce is not None and not reduce:
        return "none"
    return "sum" if size_average is not None and not size_average else "mean"

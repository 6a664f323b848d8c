"""Which translation a call has, and what translations share."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from ...tensors import Tensor
from ..calls import TorchCall
from ..memory import numbers_in

Translation = Callable[..., Any]

OF_ANY_DTYPE: dict[str, Translation] = {}
OF_FLOATS: dict[str, Translation] = {}  # only where the result and an input are floats
_OUR_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "mat2": "other", "exponent": "other"}
_signature = cache(inspect.signature)


def translated(call: TorchCall, args: Sequence[Any], options: dict[str, Any]) -> list[Tensor] | None:
    """The call's results by our own ops, or None if it has no translation. The arguments are in our terms."""
    has_floats = call.results[0].is_floating_point() and any(x.is_floating_point() for x in call.inputs)
    translation = OF_ANY_DTYPE.get(call.name) or (OF_FLOATS.get(call.name) if has_floats else None)
    if translation is None:
        return None
    options = {_OUR_KEYWORDS.get(key, key): option for key, option in options.items() if key != "inplace"}
    if not args and "input" in options:
        args = [options.pop("input"), *args]
    if "call" in _signature(translation).parameters:
        args = [call, *args]
    try:
        _signature(translation).bind(*args, **options)
    except TypeError:
        return None
    found = translation(*args, **options)
    if found is None:
        return None
    return [found] if isinstance(found, Tensor) else list(found)


def translates(table: dict[str, Translation], names: str) -> Callable[[Translation], Translation]:
    """A decorator that enters a translation under each of these names."""

    def add(translation: Translation) -> Translation:
        table.update(dict.fromkeys(names.split(), translation))
        return translation

    return add


def in_result_dtype(call: TorchCall, x: Tensor) -> Tensor:
    """x in the dtype of PyTorch's result."""
    return x.to(numbers_in(call.results[0]).dtype)

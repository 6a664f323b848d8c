"""For users' own ops: `@op` takes one in the form of the built-in ones, and checks its promises."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd.ops import Array, Op, Result, Vjp
from .arrays import read_only, to_array
from .tensor import Tensor, apply, as_tensor


def op(function: Op) -> Callable[..., Any]:
    """Turn a function from arrays to `(result, vjp)` into a function of tensors.

    Tensors and arrays given by position are the inputs, and arrive as read-only arrays. Any other
    argument arrives as it was given. The VJP returns a tuple of one gradient, or None, per input.
    """
    name = function.__name__

    @functools.wraps(function)
    def on_tensors(*args: Any, **options: Any) -> Any:
        if any(isinstance(option, Tensor) for option in options.values()):
            raise TypeError(f"Pass tensors to {name} by position: a keyword argument gets no gradient.")
        options = {key: x.copy() if isinstance(x, np.ndarray) else x for key, x in options.items()}
        input_places = [i for i, x in enumerate(args) if isinstance(x, (Tensor, np.ndarray))]
        other_args = [None if i in input_places else x for i, x in enumerate(args)]

        @functools.wraps(function)
        def on_arrays(*arrays: Array, **options: Any) -> Result:
            all_args = list(other_args)
            for place, array in zip(input_places, arrays):
                all_args[place] = read_only(array)
            returned: Any = function(*all_args, **options)
            if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
                raise TypeError(f"{name} must return its result and its VJP, as in: return x**2, lambda g: (2*x*g,)")
            result, vjp = returned
            result = tuple(map(_own, result)) if isinstance(result, tuple) else _own(result)
            return result, _checked(vjp, name, input_places, len(all_args))

        inputs = [as_tensor(args[i]) for i in input_places]
        return apply(on_arrays, *inputs or [as_tensor(0.0)], **options)  # the engine needs one, though it goes unread

    return on_tensors


def _checked(vjp: Vjp, name: str, input_places: list[int], argument_count: int) -> Vjp:
    """The user's VJP may return a gradient for each input, or for each argument given by position."""

    def checked_vjp(g: Any) -> list[Array | None]:
        grads = vjp(tuple(map(read_only, g)) if isinstance(g, tuple) else read_only(g))
        if not isinstance(grads, (tuple, list)) or len(grads) not in (len(input_places), argument_count):
            raise TypeError(
                f"The VJP of {name} must return a tuple of {len(input_places)}: one gradient per input. "
                "A tuple of one is written (dx,)."
            )
        if len(grads) == argument_count:
            grads = [grads[i] for i in input_places]
        return [None if grad is None else np.array(grad) * np.float32(1) for grad in grads]  # a copy, in floats

    return checked_vjp


def _own(result: Any) -> Array:
    """A copy, in case the op reuses its buffer. A Python float keeps all its digits."""
    return to_array(np.asarray(result))

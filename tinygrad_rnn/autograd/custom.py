"""`@op`: a user's op, in the same form as the built-in ones, with its promises checked."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import read_only, to_array
from .ops import Op, Result
from .sums import Array
from .tensor import Tensor, as_tensor, run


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
        places = [i for i, x in enumerate(args) if isinstance(x, (Tensor, np.ndarray))]
        others = [None if i in places else x for i, x in enumerate(args)]
        several = False

        @functools.wraps(function)
        def on_arrays(*arrays: Array, **options: Any) -> Result:
            nonlocal several
            inputs = dict(zip(places, map(read_only, arrays)))
            returned: Any = function(*[inputs.get(i, x) for i, x in enumerate(others)], **options)
            if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
                raise TypeError(f"{name} must return its result and its VJP, as in: return x**2, lambda g: (2*x*g,)")
            result, vjp = returned
            several = isinstance(result, tuple)

            def checked_vjp(g: Any) -> list[Array | None]:
                grads = vjp(tuple(map(read_only, g)) if isinstance(g, tuple) else read_only(g))
                if not isinstance(grads, (tuple, list)) or len(grads) not in (len(places), len(others)):
                    raise TypeError(
                        f"The VJP of {name} must return a tuple of {len(places)}: one gradient per input. "
                        "A tuple of one is written (dx,)."
                    )
                grads = [grads[i] for i in places] if len(grads) == len(others) else grads
                return [None if grad is None else np.array(grad) for grad in grads]

            return tuple(map(_own, result)) if several else _own(result), checked_vjp

        outputs = run(on_arrays, [as_tensor(args[i]) for i in places], options)
        return tuple(outputs) if several else outputs[0]

    return on_tensors


def _own(result: Any) -> Array:
    """A copy, in case the op reuses its buffer. A Python float keeps all its digits."""
    return to_array(np.asarray(result))

"""Hypothesis strategies for tensors, shapes, sequences and states. Each shrinks towards small and plain."""

from typing import Any, TypeAlias

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from ..nests import tensors_in, with_tensors
from ..tensors import Shape, Tensor

Domain: TypeAlias = str | tuple[float, float]

# The ends are powers of two, which float32 holds exactly.
DOMAINS = {"real": (-8, 8), "positive": (2**-6, 8), "nonzero": (2**-6, 8), "probability": (2**-6, 1 - 2**-6)}


def tensors(
    shape: Shape | st.SearchStrategy[Shape] | None = None, domain: Domain = "real",
    *, dtype: Any = np.float32, requires_grad: bool = True,
) -> st.SearchStrategy[Tensor]:  # fmt: skip
    """Tensors of this shape, which may be a strategy and by default has 0 to 3 axes.

    `domain` is "real", "positive", "nonzero", "probability" or (low, high).
    """
    shapes = hnp.array_shapes(min_dims=0, max_dims=3, max_side=4) if shape is None else shape
    # The numbers are drawn apart from the shape and repeated to fill it, so that each can shrink without the other.
    return st.builds(
        lambda shape, numbers: Tensor(np.resize(numbers, shape), dtype=dtype, requires_grad=requires_grad),
        shapes if isinstance(shapes, st.SearchStrategy) else st.just(shapes),
        st.lists(_numbers(domain, np.dtype(dtype)), min_size=1, max_size=64),
    )


def broadcastable_shapes(
    count: int = 2, *, max_dims: int = 3, max_side: int = 4
) -> st.SearchStrategy[tuple[Shape, ...]]:
    """`count` shapes that broadcast together."""
    drawn = hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=max_dims, max_side=max_side)
    return drawn.map(lambda shapes: shapes.input_shapes)


@st.composite
def sequences(
    draw: st.DrawFn, input_size: int, domain: Domain = "real",
    *, max_steps: int = 6, max_batch: int = 3, dtype: Any = np.float32,
) -> tuple[Tensor, list[int]]:  # fmt: skip
    """(xs, lengths): xs is (T, batch, input_size), and each row of the batch has a length from 1 to T."""
    steps, batch = draw(st.integers(1, max_steps)), draw(st.integers(1, max_batch))
    lengths = [steps - draw(st.integers(0, steps - 1)) for _ in range(batch)]
    return draw(tensors((steps, batch, input_size), domain, dtype=dtype)), lengths


def states(like: Any, domain: Domain = (-1, 1)) -> st.SearchStrategy[Any]:
    """States with the form, shapes and dtypes of `like`, which may be `cell(x, None)`. Integer parts are kept."""
    parts = [tensors(x.shape, domain, dtype=x.dtype) if x.dtype.kind == "f" else st.just(x) for x in tensors_in(like)]
    return st.tuples(*parts).map(lambda drawn: with_tensors(like, list(drawn)))


def named_shapes(pattern: str) -> st.SearchStrategy[tuple[Shape, ...]]:
    """From "m k, k 2": two matrices, whose axes of one name have one size."""
    shapes = [part.split() for part in pattern.split(",")]
    axes = dict.fromkeys(axis for shape in shapes for axis in shape)
    if not all(axis.isdigit() or axis.isidentifier() for axis in axes):
        raise ValueError(f"Write shapes as names or numbers, with a comma between inputs: 'm k, k n', not {pattern!r}.")
    sizes = st.fixed_dictionaries({axis: st.just(int(axis)) if axis.isdigit() else st.integers(1, 4) for axis in axes})
    return sizes.map(lambda size: tuple(tuple(size[axis] for axis in shape) for shape in shapes))


def _numbers(domain: Domain, dtype: np.dtype[Any]) -> st.SearchStrategy[float]:
    bounds: Any = DOMAINS.get(domain) if isinstance(domain, str) else domain
    if np.shape(bounds) != (2,) or not bounds[0] < bounds[1]:
        raise ValueError(f"A domain is {', '.join(map(repr, DOMAINS))} or (low, high) with low < high; got {domain!r}.")
    if dtype not in (np.float32, np.float64):
        raise TypeError(
            f"These tensors are float32 or float64, not {dtype}. For ids, use hypothesis.extra.numpy.arrays."
        )
    low, high = (float(dtype.type(bound)) for bound in bounds)
    numbers = st.floats(low, high, width=32 if dtype == np.float32 else 64, allow_subnormal=False)
    if domain == "nonzero":
        return numbers | numbers.map(lambda x: -x)
    # Hypothesis is fond of 1e-300, whose square is 0. Near 0, only 0 itself says anything about a gradient.
    return numbers.map(lambda x: 0.0 if abs(x) < 1e-9 * high and low <= 0 else x)

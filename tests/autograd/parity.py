"""Evaluate one expression in this library and in PyTorch, and compare everything about it."""

import numpy as np

import tinygrad_rnn as tr


def evaluate(library, source, arrays):
    """In `source`, `lib` is the library, `F` its functionals, and each array is a tensor under its name."""
    tensors = {name: library.tensor(x, requires_grad=x.dtype.kind == "f") for name, x in arrays.items()}
    result = eval(source, {"lib": library, "F": library.nn.functional, **tensors})
    outputs, rng = list(result) if isinstance(result, tuple) else [result], np.random.default_rng(0)
    if tracked := [y for y in outputs if y.requires_grad]:
        sum((y * library.tensor(rng.normal(size=y.shape), dtype=y.dtype)).sum() for y in tracked).backward()
    found = {f"output {i}": y for i, y in enumerate(outputs)} | {f"d{name}": x.grad for name, x in tensors.items()}
    return {name: y.detach().numpy() for name, y in found.items() if y is not None}


def assert_as_in_pytorch(torch, source, **arrays):
    """Values, shapes, dtypes and gradients."""
    ours, theirs = (evaluate(library, source, arrays) for library in (tr, torch))
    assert ours.keys() == theirs.keys(), source
    tolerance = 1e-5 if any(x.dtype == np.float32 for x in theirs.values()) else 1e-11
    for name in ours:
        message = f"{name} of {source}"
        np.testing.assert_allclose(ours[name], theirs[name], tolerance, tolerance, err_msg=message, strict=True)

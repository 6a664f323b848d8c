"""Saving a state dict as safetensors, a format that holds numbers and can run no code."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .autograd.arrays import Array
from .autograd.devices import check_device
from .autograd.foreign import refuse_torch
from .autograd.interface import array_of
from .autograd.tensor import Tensor
from .files import write_atomically

# The file is a flat table of named arrays. Under this key, its metadata says how they were nested.
LAYOUT = "tinygrad_rnn.layout"


def save(obj: Any, f: str | os.PathLike[str]) -> None:
    """Save a state dict, or any nest of dicts, lists and tuples that holds tensors, arrays, numbers and strings.

    If saving fails, an earlier file at the path `f` is unchanged.
    """
    import safetensors.numpy

    path = _path(f)
    arrays: dict[str, Array] = {}
    layout = _take_apart(obj, [], arrays)
    write_atomically(path, safetensors.numpy.save(arrays, {LAYOUT: json.dumps(layout)}))


def load(f: str | os.PathLike[str], map_location: Any = None, *, weights_only: bool = True) -> Any:
    """What `save` saved, with arrays as tensors; or any other safetensors file, as a dict of tensors.

    `map_location` can only be the CPU. No code is ever loaded, whatever `weights_only` says.
    """
    import safetensors

    check_device(map_location)
    path = _path(f)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names, metadata = file.keys(), file.metadata() or {}
            tensors = {name: Tensor(file.get_tensor(name)) for name in names}
        return _put_together(json.loads(metadata[LAYOUT]), tensors) if LAYOUT in metadata else tensors
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"Cannot load {path} as safetensors ({error}). If torch.save wrote it, read it with PyTorch: "
            "model.load_state_dict(torch.load(path))."
        ) from None


def _path(f: Any) -> Path:
    if not isinstance(f, (str, os.PathLike)):
        raise TypeError(f"Give the file's path, not a {type(f).__name__}.")
    return Path(f)


def _take_apart(item: Any, keys: list[Any], arrays: dict[str, Array]) -> Any:
    """Move the arrays into `arrays`, each named by the keys that lead to it. Returns the rest, for JSON."""
    if isinstance(item, (Tensor, np.ndarray)):
        name = ".".join(map(str, keys)) or "tensor"
        while name in arrays or name == "__metadata__":  # as {"a.b": x, "a": {"b": y}} would have it
            name += "'"
        arrays[name] = array_of(item if isinstance(item, Tensor) else Tensor(item)).copy()  # a copy is in row order
        return {"tensor": name}
    if isinstance(item, Mapping):
        return {"dict": [[_plain(key), _take_apart(x, [*keys, key], arrays)] for key, x in item.items()]}
    if isinstance(item, (list, tuple)):
        kind = "list" if isinstance(item, list) else "tuple"
        return {kind: [_take_apart(x, [*keys, i], arrays) for i, x in enumerate(item)]}
    return _plain(item)


def _plain(item: Any) -> Any:
    if isinstance(item, np.generic):
        item = item.item()
    if item is not None and not isinstance(item, (int, float, str)):
        refuse_torch(item)
        raise TypeError(
            f"save() keeps tensors, numbers and strings, not a {type(item).__name__}. "
            "For a model or an optimizer, save its state_dict()."
        )
    return item


def _put_together(layout: Any, tensors: dict[str, Tensor]) -> Any:
    if not isinstance(layout, dict):
        return layout
    if "tensor" in layout:
        return tensors[layout["tensor"]]
    if "dict" in layout:
        return {key: _put_together(x, tensors) for key, x in layout["dict"]}
    if "list" in layout:
        return [_put_together(x, tensors) for x in layout["list"]]
    return tuple(_put_together(x, tensors) for x in layout["tuple"])

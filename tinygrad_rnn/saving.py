"""Saving a state dict as safetensors, a format that holds numbers and can run no code."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .files import write_atomically
from .tensors import Array, Tensor, as_tensor
from .tensors.devices import check_device
from .tensors.foreign import refuse_torch
from .tensors.mistakes import warn_of_mistake
from .tensors.tensor import MOVED_ON, has_moved_on

# The file is a flat table of named arrays. Under this key, its metadata says how they were nested.
LAYOUT = "tinygrad_rnn.layout"
_DTYPES = {f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)} | {"BOOL": "?"}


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
            metadata = file.metadata() or {}
        entries = sorted(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
        tensors = {name: as_tensor(_widened(entry)) for name, entry in entries}
        return _put_together(json.loads(metadata[LAYOUT]), tensors) if LAYOUT in metadata else tensors
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"Cannot load {path} as safetensors ({error}). If torch.save wrote it, read it with PyTorch: "
            "model.load_state_dict(torch.load(path))."
        ) from None


def _widened(entry: dict[str, Any]) -> Array:
    """One array of the file. float16 and bfloat16 become float32."""
    if entry["dtype"] == "BF16":  # the upper half of a float32
        flat = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif entry["dtype"] in _DTYPES:
        flat = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]])
    else:
        raise NotImplementedError(f"A tensor cannot hold {entry['dtype']}. Convert it to float32 before you save it.")
    return (flat.astype(np.float32) if flat.dtype == np.float16 else flat).reshape(entry["shape"])


def _path(f: Any) -> Path:
    if not isinstance(f, (str, os.PathLike)):
        raise TypeError(f"Give the file's path, not a {type(f).__name__}.")
    return Path(f)


def _take_apart(item: Any, keys: list[Any], arrays: dict[str, Array]) -> Any:
    """Move the arrays into `arrays`, each named by the keys that lead to it. Returns the rest, for JSON."""
    if isinstance(item, (Tensor, np.ndarray)):
        if has_moved_on(item):
            warn_of_mistake(MOVED_ON)
        name = ".".join(map(str, keys)) or "tensor"
        while name in arrays or name == "__metadata__":  # as {"a.b": x, "a": {"b": y}} would have it
            name += "'"
        arrays[name] = as_tensor(item).array.copy()  # a copy is in row order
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

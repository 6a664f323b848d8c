"""The engine's `Tensor`, with PyTorch's methods. Most only tidy their arguments and name an op."""

from __future__ import annotations

import builtins
import copy
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .. import autograd
from ..autograd import ops as core
from ..autograd.ops import Array, Op
from ..autograd.scope import grad_enabled, setting
from ..autograd.tensor import apply as apply_in_the_core
from ..autograd.tensor import dispatch
from ..rng import generator
from . import advice, choices, devices, mistakes, numpy_border, ops, products
from .arrays import Dims, Shape, as_ints, laid_out_like, numbered, owner_of, read_only, to_array
from .backward import kept_gradients
from .dtypes import common_dtype
from .graph import SMALL, Value
from .indexing import index_stages, is_array
from .memory import aligned
from .missing import Advising
from .scope import current_step
from .storage import EXPANDED, Storage, Window, as_strided, overlaps_itself

Operand: TypeAlias = "Tensor | Array | builtins.float"
Dim: TypeAlias = int | Sequence[int] | None  # an axis, several, or None for all
Size: TypeAlias = int | Sequence[int]

apply: Callable[..., Tensor] = apply_in_the_core
_one_thread_at_a_time = threading.Lock()


def apply_many(op: Op, inputs: Sequence[Tensor], options: dict[str, Any]) -> list[Tensor]:
    """The op's results, whether it has one or several."""
    result, _ = dispatch.get()(op, inputs, options)
    return list(result) if type(result) is tuple else [result]


def wrap(array: Array, node: Any = None, index: int = 0) -> Tensor:
    """A tensor around an array that nobody will write to, so it needs no copy."""
    tensor = object.__new__(Tensor)
    tensor.array = array = np.asarray(array)
    tensor.value = value = Value(array, node if array.dtype.kind == "f" else None, index)
    value.step = current_step.get()
    if array.size <= SMALL:
        value.shown = array if array.base is None else array.copy()  # a view would hold its whole base
    return tensor


def as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else wrap(to_array(x))


def floating(x: Tensor) -> Tensor:
    """The tensor itself if it holds floats, and otherwise as float32."""
    return x if x.array.dtype.kind == "f" else x.float()


def promote(*operands: Any, floats: bool = False) -> Sequence[Tensor]:
    """The operands as tensors of one dtype, by PyTorch's rule; a floating one if `floats`."""
    if not floats and len(operands) == 2:  # the usual cases, for speed
        a, b = operands
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            if a.array.dtype is b.array.dtype:
                return operands
        elif type(a) in (int, float) and isinstance(b, Tensor) and b.array.dtype.kind == "f":
            return wrap(np.array(a, b.array.dtype)), b
        elif type(b) in (int, float) and isinstance(a, Tensor) and a.array.dtype.kind == "f":
            return a, wrap(np.array(b, a.array.dtype))
    converted = [x if np.isscalar(x) else as_tensor(x) for x in operands]
    dtype = common_dtype([*converted, 1.0] if floats else converted)
    return [x._cast(dtype) if isinstance(x, Tensor) else wrap(to_array(x, dtype)) for x in converted]


def _comparison(function: np.ufunc) -> Callable[[Tensor, Any], Any]:
    def compare(self: Tensor, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return apply(ops.discrete, *promote(self, other), function=function)

    compare.__doc__ = f"`np.{function.__name__}`, element by element. The result has no gradient."
    return compare


class Chosen(NamedTuple):
    """Some elements of a tensor, and their positions along one axis."""

    values: Tensor
    indices: Tensor


class Tensor(autograd.Tensor, metaclass=Advising, advice=advice.TENSOR):
    """An n-dimensional array whose ops are recorded. Make one with `tr.tensor`.

    As in PyTorch, `Tensor(data)` holds floats, and `Tensor(2, 3)` takes a size.
    """

    _storage: Storage | None = None  # made when a second tensor first shares the memory
    _base: Tensor | None = None  # for a view, the tensor whose graph it shares
    _taken_at: int | None = None  # for an entry of a state_dict(), how often an optimizer had stepped by then

    wrap = staticmethod(wrap)
    operands = staticmethod(promote)

    def __init__(self, *data: Any, dtype: Any = None, requires_grad: builtins.bool = False) -> None:
        if all(isinstance(size, (int, np.integer)) for size in data):
            array = np.zeros(data or 0, dtype or np.float32)
        elif len(data) == 1:
            array = to_array(data[0], dtype)
        else:
            raise TypeError("Tensor() takes data, or a size in integers. Give dtype= by keyword.")
        numbers = wrap(array if dtype or array.dtype.kind == "f" else array.astype(np.float32))
        self.array, self.value = numbers.array, numbers.value
        self.requires_grad = requires_grad

    # Shared memory. A write makes the tensors of a storage forget `array` and `value`, and these make them again.

    @cached_property
    def array(self) -> Array:  # type: ignore[override]
        assert self._storage is not None
        self._storage.add(self)
        array = self._window.onto(self._storage.memory)
        if self._base is None:
            self._show(array)
        return array

    @cached_property
    def value(self) -> Value:  # type: ignore[override]
        root = self._root()
        if root is self:
            return self._old_value
        with setting(grad_enabled, True):  # a view is in its base's graph, even if it is next read under no_grad
            view = apply(as_strided, root, outer=root._own_window(), inner=self._own_window())
        return view.value.replacing(self._old_value)

    def _forget(self, window: Window) -> None:
        self._window = window
        del self.array
        if self._base is not None and "value" in vars(self):
            self._old_value = self.value
            del self.value

    def _show(self, array: Array) -> None:
        """The numbers have changed, and the place in the graph has not. Pictures show a leaf's latest."""
        value = self.value
        if value.node is None and (value.requires_grad or value.shown is not None):
            value.shown = array

    def _shared(self) -> Storage:
        if self._storage is None:
            if not self.array.flags.forc:  # PyTorch's results have no gaps, and that decides which reshape is a view
                self.array = self.array.copy("K")
            Storage(self.array.ravel("K")).add(self)
        assert self._storage is not None
        return self._storage

    def _own_window(self) -> Window:
        return self._shared().window_of(self.array)

    def _root(self) -> Tensor:
        """The tensor in whose graph a write to this one is recorded. Setting `.data` may have moved the base away."""
        return self._base if self._base is not None and self._base._storage is self._storage else self

    def _view(self, op: Op, **options: Any) -> Tensor:
        return self._views(op, options)[0]

    def _views(self, op: Op, options: dict[str, Any]) -> tuple[Tensor, ...]:
        """Run an op whose results, wherever NumPy makes them views, share this tensor's memory."""
        storage = self._storage or self._shared()
        result, _ = dispatch.get()(op, (self,), options)
        views: tuple[Tensor, ...] = result if type(result) is tuple else (result,)
        self._share_with(views, storage, shares_graph=op is not core.detach)
        return views

    def _share_with(self, views: Sequence[Tensor], storage: Storage, shares_graph: builtins.bool) -> None:
        shares_graph = shares_graph and (grad_enabled.get() or not self.value.requires_grad)
        base, owner = self._root() if shares_graph else None, owner_of(storage.memory)
        for view in views:
            if view.array.size and owner_of(view.array) is owner:
                storage.add(view)
                view._base = base

    def _move_to(self, other: Tensor) -> None:
        """Leave this tensor's memory, and share that of `other`. The place in the graph stays."""
        storage, array, self.value = other._shared(), other.array, self.value
        if self._storage is not None:
            self._storage.remove(self)
        self.array, self._base = array, None
        storage.add(self)

    def _store(self, numbers: Array, changed: Array | None = None) -> None:
        """New numbers for this tensor and all that share its memory. No graph hears of it.

        `changed` has the flat positions at which they differ from the old ones, if that is known.
        """
        storage, is_weight = self._storage, self.value.requires_grad and self.value.node is None
        if is_weight or (storage is not None and storage.is_exposed):
            mistakes.note_update(self.array, self.name or (storage.name if storage else None))
        if storage is not None:
            storage.write(self._own_window(), numbers, changed)
        elif is_weight and self.array.flags.c_contiguous:
            self.array = aligned(numbers)  # for speed: it will be multiplied at every step
        else:
            self.array = laid_out_like(self.array, numbers)
        if self._base is None:
            self._show(self.array)

    def _become(self, result: Tensor, changed: Array | None = None) -> None:
        """This tensor, which is no view, takes the numbers of a result and its place in the graph."""
        is_recorded = grad_enabled.get() or not self.requires_grad
        if is_recorded and self.is_leaf and self.requires_grad:
            raise RuntimeError("Update a leaf that requires its gradient under tr.no_grad(), or through .data.")
        if is_recorded:
            self.value = result.value.replacing(self.value)
        self._store(result.array, changed)

    def __setitem__(self, key: Any, values: Operand) -> None:
        """The base becomes the result of an op, `put`, so gradients reach the values that were written."""
        root = self._root()
        positions = numbered(root.shape)
        if root is not self:
            positions, _ = as_strided(positions, outer=root._own_window(), inner=self._own_window())
        for parts in index_stages(key):
            positions = np.asarray(positions[tuple(x.array if isinstance(x, Tensor) else x for x in parts)])
        values = self._fitted_to(positions.shape, values)
        result = apply(ops.put, root, values, positions=positions.copy())
        is_ambiguous = overlaps_itself(positions) and (values.numel() > 1 or values.requires_grad)
        if is_ambiguous or (overlaps_itself(root.array) and result.requires_grad):
            raise RuntimeError(EXPANDED)
        root._become(result, positions)

    def _fitted_to(self, shape: Shape, given: Operand) -> Tensor:
        """The values in this tensor's dtype, and in a shape that broadcasts to `shape`."""
        # to_array refuses None and text, which NumPy would turn into floats
        values = given.to(self.dtype) if isinstance(given, Tensor) else wrap(to_array(np.asarray(given)))
        while values.ndim > len(shape) and values.shape[0] == 1:
            values = values.squeeze(0)
        if values.ndim > len(shape) or any(n not in (1, size) for n, size in zip(values.shape[::-1], shape[::-1])):
            raise ValueError(f"Cannot assign values of shape {np.shape(given)} to {shape} elements. Reshape them.")
        return values if isinstance(given, Tensor) else wrap(values.array.astype(self.dtype))

    def _update(self, result: Tensor) -> Self:
        """`x += y` computes x + y, and then writes the result to x."""
        if result.dtype.kind != self.dtype.kind:
            raise TypeError(
                f"A {result.dtype} result cannot update a {self.dtype} tensor. "
                "Start from floats, as in tr.zeros(1), or write x = x + y."
            )
        if result.shape != self.shape:
            raise ValueError(f"The update of a tensor of shape {self.shape} must have that shape, not {result.shape}.")
        if self._root() is not self:
            return self.copy_(result)
        self._become(result._cast(self.dtype))
        return self

    @property
    def data(self) -> Tensor:
        """The same memory, with no graph. Assign a tensor to it to share that tensor's memory."""
        storage = self._shared()
        storage.is_exposed, storage.name = True, self.name
        return self.detach()

    @data.setter
    def data(self, data: Operand) -> None:
        other = self._like_this(data, "data")
        if other._shared() is self._shared() and other._own_window() == self._own_window():
            return  # `p.data -= step` has written already
        mistakes.note_update(self.array, self.name)
        self._move_to(other)
        self._shared().is_exposed = True
        self._show(self.array)

    def _like_this(self, data: Operand, role: str) -> Tensor:
        """`data` as a tensor of this shape and dtype."""
        if not isinstance(data, Tensor) or data.dtype != self.dtype:
            data = wrap(to_array(data.array if isinstance(data, Tensor) else data, self.dtype))
        if data.shape != self.shape:
            raise ValueError(f"The {role} of a tensor of shape {self.shape} must have that shape, not {data.shape}.")
        return data

    def __copy__(self) -> Self:
        clone, storage = object.__new__(type(self)), self._shared()
        vars(clone).update(self.__getstate__(), value=self.value, _base=self._base)
        storage.add(clone)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """Pickles and deep copies leave the graph behind, so the result of an op comes back detached."""
        value = wrap(self.array).value
        value.name, value.step, value.requires_grad = self.name, None, self.is_leaf and self.requires_grad
        own = {name: x for name, x in vars(self).items() if name not in _INSIDES}
        return own | {"array": self.array, "value": value}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """As in PyTorch, it keeps its `.grad`, and copies of tensors that share memory share theirs."""
        clone = memo[id(self)] = object.__new__(type(self))
        storage, state = self._shared(), self.__getstate__()
        if id(storage) not in memo:
            memo[id(storage)] = Storage(storage.memory.copy())
        clone.array, clone.value = self._own_window().onto(memo[id(storage)].memory), state.pop("value")
        memo[id(storage)].add(clone)
        vars(clone).update(copy.deepcopy({name: x for name, x in state.items() if name != "array"}, memo))
        if self.is_leaf:
            clone.value.grad = copy.deepcopy(self.value.grad, memo)
        return clone

    # Changing a tensor. Each method returns the tensor itself.

    def copy_(self, src: Operand) -> Self:
        """Take the values of `src`, broadcast to this shape and converted to this dtype."""
        self[...] = src
        return self

    def fill_(self, value: Operand) -> Self:
        """Set every element to one number."""
        if as_tensor(value).ndim:
            raise ValueError("fill_() takes one number. For a tensor of values, use copy_().")
        return self.copy_(value)

    def zero_(self) -> Self:
        """Set every element to 0."""
        return self.copy_(0)

    def uniform_(self, a: builtins.float = 0, b: builtins.float = 1) -> Self:
        """Draw every element uniformly between a and b."""
        return self._take_draws(generator().uniform, a, b)

    def normal_(self, mean: builtins.float = 0, std: builtins.float = 1) -> Self:
        """Draw every element from a normal distribution."""
        return self._take_draws(generator().normal, mean, std)

    def _take_draws(self, draw: Any, *settings: builtins.float) -> Self:
        if self.dtype.kind != "f":
            raise TypeError(f"Random real numbers do not fit a tensor of {self.dtype}. Use tr.randint, or .float().")
        return self.copy_(draw(*settings, self.shape))

    def add_(self, other: Operand, *, alpha: builtins.float = 1) -> Self:
        """Add alpha · other. A step of SGD is `p.data.add_(p.grad, alpha=-lr)`."""
        return self._update(self.add(other, alpha=alpha))

    def sub_(self, other: Operand, *, alpha: builtins.float = 1) -> Self:
        """Subtract alpha · other."""
        return self._update(self.sub(other, alpha=alpha))

    def mul_(self, other: Operand) -> Self:
        """Multiply by `other`, element by element."""
        return self._update(self * other)

    def div_(self, other: Operand) -> Self:
        """Divide by `other`, element by element."""
        return self._update(self / other)

    def pow_(self, exponent: Operand) -> Self:
        """Raise each element to a power."""
        return self._update(self.pow(exponent))

    __iadd__, __isub__, __imul__, __itruediv__, __ipow__ = add_, sub_, mul_, div_, pow_

    def clamp_(self, min: builtins.float | None = None, max: builtins.float | None = None) -> Self:
        """Hold each element between two plain numbers."""
        return self._update(self.clamp(min, max))

    def masked_fill_(self, mask: Tensor, value: Operand) -> Self:
        """Put `value` where the boolean `mask` holds."""
        return self._update(self.masked_fill(mask, value))

    def unsqueeze_(self, dim: int) -> Self:
        """Gain an axis of size 1 at position `dim`."""
        if self.is_leaf and self.requires_grad:
            raise RuntimeError("A leaf that requires its gradient keeps its shape. Write y = x.unsqueeze(dim).")
        with setting(grad_enabled, True):
            result = self.unsqueeze(dim)
        self.array, self.value = result.array, result.value.replacing(self.value)
        return self

    # Gradients

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether no recorded op made this tensor. A parameter is a leaf."""
        return self.value.node is None

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether ops on this tensor are recorded, so that backward() can reach it."""
        return self.value.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"Only floats have gradients, and this is {self.dtype}. Write 1.0 for 1, or .float().")
        if not wanted and not self.is_leaf:
            raise RuntimeError("This tensor is the result of an op. To stop its gradient, use .detach().")
        self.value.requires_grad = wanted
        if wanted and self.is_leaf:
            if self._storage is None and self.array.flags.c_contiguous:
                self.array = aligned(self.array)
            self._base = None  # a weight's graph starts with it
            self._show(self.array)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def grad(self) -> Tensor | None:
        """The sum of every backward() so far. The result of an op has one only after `retain_grad()`."""
        grad: Tensor | None = self.value.grad
        if grad is None and self.value.node is not None and not self.value.retains_grad:
            mistakes.warn_of_grad_of_a_result(self.value.node.op)
        if grad is not None and grad._storage is None:
            grad.array = laid_out_like(self.array, grad.array)
        return grad

    @grad.setter
    def grad(self, grad: Tensor | Array | None) -> None:
        if grad is None:
            self.value.grad, self.value.grad_use = None, "unused"
        else:
            self.value.grad = self._like_this(grad, "grad")

    def retain_grad(self) -> None:
        """Keep this result's gradient in `.grad` from now on, as a leaf's is kept."""
        if not self.requires_grad:
            raise RuntimeError("This tensor gets no gradient to retain. Give an input requires_grad=True.")
        self.value.retains_grad = True

    def backward(self, gradient: Operand | None = None, retain_graph: builtins.bool = False) -> None:
        """Add d(self)/d(leaf) to every leaf's `.grad`, then free what the graph saved."""
        if not self.requires_grad:
            raise RuntimeError(
                "This tensor has no graph to go back through: no input had requires_grad=True, "
                "or it was made under no_grad() or after detach()."
            )
        if gradient is None and self.numel() != 1:
            raise RuntimeError(
                f"backward() needs one number to start from, and this tensor has shape {self.shape}. "
                "Reduce it with .sum() or .mean(), or pass a gradient of that shape."
            )
        seed = np.ones_like(self.array) if gradient is None else self._like_this(gradient, "gradient").array
        grads = kept_gradients(self.value, seed, retain_graph)
        with _one_thread_at_a_time:
            for value, grad in grads.items():
                if value.grad is not None and value.node is None:
                    value.grad._store(np.asarray(value.grad.array + grad))  # in place, as in PyTorch
                else:
                    value.grad = wrap(grad if value.grad is None else value.grad.array + grad)
            self.value.add_seed(seed)

    def detach(self) -> Tensor:
        """The same memory with no history: gradients stop here."""
        return self._view(core.detach)

    def detach_(self) -> Self:
        """Cut this tensor itself from its history."""
        if self.is_leaf:
            return self.requires_grad_(False)
        self.value, self._base = self.detach().value.replacing(self.value), None
        return self

    # Reading

    @property
    def name(self) -> str | None:
        """What `named()` has called this tensor. A module names its parameters."""
        return self.value.name

    def named(self, name: str | None) -> Self:
        """Give this tensor a name for pictures, errors and `Trace.values`. Returns the same tensor."""
        self.value.name = name
        return self

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.array.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, such as `tr.float32`."""
        return self.array.dtype  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.array.ndim

    @property
    def device(self) -> devices.device:
        """Always `device("cpu")`."""
        return devices.device("cpu")

    def size(self, dim: int | None = None) -> Any:
        """The size of one axis, or the whole shape."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    def numel(self) -> int:
        """The number of elements."""
        return self.array.size

    def item(self) -> Any:
        """The only element, as a Python number. No gradient follows it."""
        self.value.was_read = True
        return self.array.item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.array.tolist()

    def numpy(self) -> Array:
        """The numbers as they are now, in a read-only array. Copy it to change it."""
        if self.requires_grad:
            raise RuntimeError(
                "An array cannot carry this tensor's gradient. For the value alone, use .detach().numpy(); "
                "to join tensors and keep the graph, use tr.stack or tr.cat."
            )
        return read_only(self.array)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    __array_ufunc__, __array_function__ = numpy_border.call_ufunc, numpy_border.call_function

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> builtins.bool:
        return bool(self.array)

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self.array.__index__()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or self.ndim == 0 else str(self)

    def __repr__(self) -> str:
        parts = [np.array2string(self.array, precision=4, separator=", ", prefix="tensor(")]
        if self.name:
            parts.append(f"name={self.name!r}")
        if self.ndim > 1:
            parts.append(f"shape={self.shape}")
        if self.dtype.name not in ("float32", "int64", "bool"):
            parts.append(f"dtype={self.dtype.name}")
        if self.requires_grad:
            parts.append("requires_grad=True" if self.is_leaf else f"op={self.value}")
        return f"tensor({', '.join(parts)})"

    def __dir__(self) -> list[str]:
        return sorted({*dir(type(self)), *vars(self)})

    # Dtypes and devices

    def to(self, *where: Any, dtype: Any = None, device: Any = None, non_blocking: builtins.bool = False) -> Tensor:
        """The same values in another dtype, or this tensor if it has that dtype. A device must be the CPU."""
        dtype = devices.dtype_among(*where, device, dtype)
        return self if dtype is None else self._cast(dtype)

    def _cast(self, dtype: Any) -> Tensor:
        return self if self.dtype == dtype else apply(ops.cast, self, dtype=to_array((), dtype).dtype)

    def type(self, dtype: Any) -> Tensor:
        """`to(dtype)`."""
        return self.to(dtype=dtype)

    def type_as(self, other: Tensor) -> Tensor:
        """The same values in the dtype of `other`."""
        return self._cast(other.dtype)

    def float(self) -> Tensor:
        """The same values as float32."""
        return self._cast(np.float32)

    def double(self) -> Tensor:
        """The same values as float64."""
        return self._cast(np.float64)

    def long(self) -> Tensor:
        """The values as int64, rounded toward 0."""
        return self._cast(np.int64)

    def bool(self) -> Tensor:
        """Whether each element is other than 0."""
        return self._cast(np.bool)

    def cpu(self) -> Tensor:
        """This tensor, which is on the CPU already."""
        return self

    def clone(self) -> Tensor:
        """A copy with memory of its own that stays in the graph: its gradient goes on to this tensor."""
        return apply(ops.cast, self, dtype=self.dtype)

    def contiguous(self) -> Tensor:
        """This tensor if its elements lie in memory row by row, and otherwise a copy where they do."""
        if self.array.flags.c_contiguous:
            return self
        result = self.clone()
        result.array = np.ascontiguousarray(result.array)
        return result

    def new_zeros(
        self, *size: Size, dtype: Any = None, device: Any = None, requires_grad: builtins.bool = False
    ) -> Tensor:
        """Zeros of the given size, with this tensor's dtype unless another is given."""
        devices.check_device(device)
        return wrap(to_array(np.zeros(as_ints(*size)), dtype or self.dtype)).requires_grad_(requires_grad)

    def new_ones(
        self, *size: Size, dtype: Any = None, device: Any = None, requires_grad: builtins.bool = False
    ) -> Tensor:
        """Ones, likewise."""
        return self.new_zeros(*size, dtype=dtype, device=device).fill_(1).requires_grad_(requires_grad)

    # Arithmetic. The engine has + − and ×.

    def add(self, other: Operand, *, alpha: builtins.float = 1) -> Tensor:
        """`self + alpha * other`."""
        return self + (other if alpha == 1 else other * alpha)

    def sub(self, other: Operand, *, alpha: builtins.float = 1) -> Tensor:
        """`self - alpha * other`."""
        return self - (other if alpha == 1 else other * alpha)

    def mul(self, other: Operand) -> Tensor:
        """`self * other`, element by element."""
        return self * other

    def div(self, other: Operand) -> Tensor:
        """`self / other`, element by element."""
        return apply(core.div, *promote(self, other, floats=self.dtype.kind != "f"))

    def neg(self) -> Tensor:
        """`-self`."""
        return -self

    def pow(self, other: Operand) -> Tensor:
        """`self ** other`, element by element."""
        base, exponent = promote(self, other)
        if np.isscalar(other):
            return apply(ops.power, base, exponent=exponent.item())
        return apply(ops.pow, base, exponent)

    def square(self) -> Tensor:
        """`self ** 2`."""
        return self.pow(2)

    def matmul(self, other: Operand) -> Tensor:
        """`self @ other`: (…, m, k) times (…, k, n) gives (…, m, n). Either may be a vector."""
        return apply(products.matmul, self, as_tensor(other))

    def mm(self, mat2: Tensor) -> Tensor:
        """The product of two matrices: (m, k) times (k, n) gives (m, n)."""
        if self.ndim != 2 or mat2.ndim != 2:
            raise ValueError(f"mm() takes (m, k) and (k, n), not {self.shape} and {mat2.shape}. `@` takes any shapes.")
        return self.matmul(mat2)

    def bmm(self, mat2: Tensor) -> Tensor:
        """One matrix product for each row of a batch: (B, m, k) times (B, k, n) gives (B, m, n)."""
        if self.ndim != 3 or mat2.ndim != 3 or len(self) != len(mat2):
            raise ValueError(f"bmm() takes (B, m, k) and (B, k, n), not {self.shape} and {mat2.shape}. `@` broadcasts.")
        return self.matmul(mat2)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return apply(core.div, *promote(other, self, floats=self.dtype.kind != "f"))

    def __rmatmul__(self, other: Operand) -> Tensor:
        return as_tensor(other).matmul(self)

    def __rpow__(self, other: Operand) -> Tensor:
        return apply(ops.pow, *promote(other, self))

    # Element by element

    def exp(self) -> Tensor:
        """eˣ of each element."""
        return apply(core.exp, floating(self))

    def log(self) -> Tensor:
        """The natural logarithm of each element."""
        return apply(core.log, floating(self))

    def tanh(self) -> Tensor:
        """Each element squeezed into (−1, 1)."""
        return apply(core.tanh, floating(self))

    def sigmoid(self) -> Tensor:
        """1 / (1 + e⁻ˣ): each element squeezed into (0, 1)."""
        return apply(core.sigmoid, floating(self))

    def relu(self) -> Tensor:
        """max(x, 0) of each element."""
        return apply(ops.relu, self)

    def sqrt(self) -> Tensor:
        """The square root of each element."""
        return apply(ops.sqrt, floating(self))

    def sin(self) -> Tensor:
        """The sine of each element, in radians."""
        return apply(ops.sin, floating(self))

    def cos(self) -> Tensor:
        """The cosine of each element, in radians."""
        return apply(ops.cos, floating(self))

    def abs(self) -> Tensor:
        """The absolute value of each element. At 0 its slope is 0."""
        return apply(ops.abs, self)

    __truediv__, __matmul__, __pow__, __abs__ = div, matmul, pow, abs

    def maximum(self, other: Operand) -> Tensor:
        """The larger of the two, element by element. A tie splits the gradient."""
        return apply(ops.maximum, *promote(self, other))

    def minimum(self, other: Operand) -> Tensor:
        """The smaller of the two, element by element. A tie splits the gradient."""
        a, b = promote(self, other)
        return a._in_reverse_order().maximum(b._in_reverse_order())._in_reverse_order()

    def _in_reverse_order(self) -> Tensor:
        """The largest becomes the smallest. Booleans and unsigned integers have no minus."""
        return -self if self.dtype.kind == "f" else ~self

    def clamp(self, min: builtins.float | None = None, max: builtins.float | None = None) -> Tensor:
        """Each element held between two plain numbers. One that was outside gets no gradient."""
        bounds = [bound for bound in (min, max) if bound is not None]
        if not bounds or not all(map(np.isscalar, bounds)):
            raise TypeError("clamp() takes min, max or both, as plain numbers. For a tensor, use tr.maximum.")
        x = promote(self, *bounds)[0]
        low = None if min is None else x.dtype.type(min)
        high = None if max is None else x.dtype.type(max)
        return apply(ops.clamp, x, low=low, high=high)

    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        """`value` where the boolean `mask` holds, and this tensor elsewhere."""
        mask = as_tensor(mask)
        if mask.dtype != bool:
            raise TypeError(f"masked_fill() needs a boolean mask, not {mask.dtype}. Use a comparison, such as m == 0.")
        filling = value.to(self.dtype) if isinstance(value, Tensor) else wrap(np.array(value, self.dtype))
        return apply(ops.where, mask, filling, self)

    eq = __eq__ = _comparison(np.equal)
    ne = __ne__ = _comparison(np.not_equal)
    lt = __lt__ = _comparison(np.less)
    le = __le__ = _comparison(np.less_equal)
    gt = __gt__ = _comparison(np.greater)
    ge = __ge__ = _comparison(np.greater_equal)
    __and__, __or__ = _comparison(np.bitwise_and), _comparison(np.bitwise_or)
    __hash__ = object.__hash__

    def __invert__(self) -> Tensor:
        return apply(ops.discrete, self, function=np.invert)

    # Along axes. With `keepdim`, the axes that are reduced stay, with size 1.

    def _axis(self, dim: int) -> int:
        return np.lib.array_utils.normalize_axis_index(dim, self.ndim or 1)

    def _axes(self, dim: Dim) -> Dims:
        if dim is None or not self.ndim:
            return None
        return as_ints(dim) or None  # an empty list means all, as in PyTorch

    def sum(self, dim: Dim = None, keepdim: builtins.bool = False) -> Tensor:
        """The sum over the axes in `dim`, or over all."""
        return apply(core.sum, self, dims=self._axes(dim), keepdim=keepdim)

    def mean(self, dim: Dim = None, keepdim: builtins.bool = False) -> Tensor:
        """The mean over the axes in `dim`, or over all."""
        return apply(ops.mean, floating(self), dims=self._axes(dim), keepdim=keepdim)

    def var(self, dim: Dim = None, unbiased: Any = True, keepdim: Any = False, *, correction: Any = None) -> Tensor:
        """Σ (x − mean)² / (n − correction) over the axes in `dim`, or over all. The correction is 1 if `unbiased`."""
        if isinstance(dim, builtins.bool):  # var(False) is PyTorch's older var(unbiased=False)
            dim, unbiased = None, dim
        squares = (self - self.mean(dim, keepdim=True)).square().sum(dim, keepdim)
        count = self.numel() // max(squares.numel(), 1)
        return squares / max(count - (int(unbiased) if correction is None else correction), 0)

    def std(self, dim: Dim = None, unbiased: Any = True, keepdim: Any = False, *, correction: Any = None) -> Tensor:
        """The square root of `var`. Where all the elements are equal, its slope is 0."""
        variance = self.var(dim, unbiased, keepdim, correction=correction)
        is_zero = wrap(variance.array == 0)  # the root's slope there is infinite, so step around it
        return variance.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)

    def norm(self, p: builtins.float | str = 2, dim: Dim = None, keepdim: builtins.bool = False) -> Tensor:
        """(Σ |x|ᵖ)^(1/p) over the axes in `dim`, or over all, for p from 1 to ∞. At 0 its slope is 0."""
        p = 2 if p == "fro" else p
        if isinstance(p, str) or not p >= 1:
            raise ValueError(f"norm() takes a p of at least 1, or 'fro', not {p!r}.")
        sizes = floating(self).abs()
        if p == math.inf:
            return sizes.amax(dim, keepdim)
        # Divide by the peak first, or the square of a gradient that has vanished or exploded would be 0 or ∞.
        peak = sizes.array.max(self._axes(dim), keepdims=True, initial=0)
        scale, is_zero = wrap(np.where((peak > 0) & (peak < math.inf), peak, 1)), wrap(peak == 0)
        total = (sizes / scale).pow(p).sum(dim, keepdim=True)
        norm = (total.masked_fill(is_zero, 1).pow(1 / p) * scale).masked_fill(is_zero, 0)
        return norm if keepdim else norm.squeeze(self._axes(dim))

    def amax(self, dim: Dim = None, keepdim: builtins.bool = False) -> Tensor:
        """The largest element over the axes in `dim`, or over all. Ties share the gradient."""
        return apply(ops.amax, self, dims=self._axes(dim), keepdim=keepdim)

    def logsumexp(self, dim: Dim, keepdim: builtins.bool = False) -> Tensor:
        """log Σ eˣ over the axes in `dim`, without overflow."""
        return apply(ops.logsumexp, floating(self), dims=self._axes(dim), keepdim=keepdim)

    def log_softmax(self, dim: int) -> Tensor:
        """x − log Σ eˣ along `dim`: logits as log-probabilities."""
        return apply(ops.log_softmax, floating(self), dim=dim)

    def softmax(self, dim: int) -> Tensor:
        """eˣ / Σ eˣ along `dim`: logits as probabilities. The losses take the logits, not these."""
        probabilities = self.log_softmax(dim).exp()
        probabilities.value.from_softmax = True
        return probabilities

    def cumsum(self, dim: int) -> Tensor:
        """The running total along `dim`."""
        return apply(ops.cumsum, self, dim=self._axis(dim)) if self.ndim else self.sum()

    def all(self, dim: int | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Whether every element is true, along `dim` or in all."""
        return apply(ops.discrete, self, function=np.all, axis=dim, keepdims=keepdim)

    def any(self, dim: int | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Whether some element is true, along `dim` or in all."""
        return apply(ops.discrete, self, function=np.any, axis=dim, keepdims=keepdim)

    # Choosing elements

    def argmax(self, dim: int | None = None, keepdim: builtins.bool = False) -> Tensor:
        """The position of the largest element along `dim`, or in the flattened tensor. It has no gradient."""
        return apply(ops.discrete, self, function=choices.argmax, axis=dim, keepdims=keepdim)

    def argmin(self, dim: int | None = None, keepdim: builtins.bool = False) -> Tensor:
        """The position of the smallest, likewise."""
        return apply(ops.discrete, self, function=choices.argmin, axis=dim, keepdims=keepdim)

    def max(self, dim: int | Tensor | None = None, keepdim: builtins.bool = False) -> Any:
        """The largest element; along `dim`, the pair (values, indices); with another tensor, `maximum`."""
        if dim is None:
            return self.amax()
        return self.maximum(dim) if isinstance(dim, Tensor) else self._extreme(Tensor.argmax, dim, keepdim)

    def min(self, dim: int | Tensor | None = None, keepdim: builtins.bool = False) -> Any:
        """The smallest element; along `dim`, the pair (values, indices); with another tensor, `minimum`."""
        if dim is None:
            return self._in_reverse_order().amax()._in_reverse_order()
        return self.minimum(dim) if isinstance(dim, Tensor) else self._extreme(Tensor.argmin, dim, keepdim)

    def _extreme(self, position: Callable[..., Tensor], dim: int, keepdim: builtins.bool) -> Chosen:
        x, axis = self if self.ndim else self[None], self._axis(dim)
        indices = position(x, axis, keepdim=True)
        values = apply(ops.chosen, x, indices=indices.array, dim=axis)
        return Chosen(values, indices) if keepdim and self.ndim else Chosen(values.squeeze(axis), indices.squeeze(axis))

    def topk(self, k: int, dim: int = -1, largest: builtins.bool = True, sorted: builtins.bool = True) -> Chosen:
        """The k largest elements along `dim`, or smallest, in order, as (values, indices): (…, n) gives (…, k)."""
        axis = self._axis(dim)
        if not self.ndim or not 0 <= k <= self.shape[axis]:
            raise ValueError(f"topk() cannot take {k} elements along axis {dim} of shape {self.shape}.")
        indices = apply(ops.discrete, self, function=choices.ranks, k=k, axis=axis, largest=largest)
        return Chosen(apply(ops.chosen, self, indices=indices.array, dim=axis), indices)

    def multinomial(self, num_samples: int, replacement: builtins.bool = False) -> Tensor:
        """Positions drawn in proportion to these weights: (n,) gives (num_samples,), and (B, n) (B, num_samples)."""
        return apply(ops.discrete, self, **choices.draw(self.array, num_samples, replacement))

    def gather(self, dim: int, index: Tensor) -> Tensor:
        """Along `dim`, the elements that `index` names: for dim 1, `result[i, j] = self[i, index[i, j]]`."""
        index = as_tensor(index)
        if index.ndim != self.ndim or not self.ndim or index.dtype.kind != "i" or (index.array < 0).any():
            raise ValueError(f"gather() takes integers of at least 0 with {self.ndim} axes, as the tensor has.")
        key: list[Any] = list(np.indices(index.shape, sparse=True))
        key[dim] = index
        return self[tuple(key)]

    def __getitem__(self, key: Any) -> Tensor:
        x: Tensor = self
        if type(key) is int:
            return self._view(ops.index, key=(key,))
        for parts in index_stages(key):
            arrays = [as_tensor(part) for part in parts if is_array(part)]
            if not arrays:
                x = x._view(ops.index, key=tuple(parts))
                continue
            is_view = all(array.ndim == 0 and array.dtype != bool for array in arrays)  # x[tensor(1)], as x[1] is
            whole, storage = x, x._shared() if is_view else None
            x = apply(ops.index, x, *arrays, key=tuple(np.ndarray if is_array(part) else part for part in parts))
            if storage is not None:
                whole._share_with([x], storage, shares_graph=True)
        return x

    # Shapes

    def reshape(self, *shape: Size) -> Tensor:
        """The same elements, in the same order, in another shape. One size may be −1, for the rest."""
        return self._view(ops.reshape, shape=as_ints(*shape))

    def view_as(self, other: Tensor) -> Tensor:
        """The same elements in the shape of `other`."""
        return self.reshape(other.shape)

    view, reshape_as = reshape, view_as

    def unsqueeze(self, dim: int) -> Tensor:
        """A new axis of size 1, at position `dim`."""
        return self.reshape(np.expand_dims(self.array, dim).shape)

    def squeeze(self, dim: Dim = None) -> Tensor:
        """Without the axes of size 1: all of them, or those in `dim`."""
        axes = range(self.ndim) if dim is None else [self._axis(d) for d in as_ints(dim)]
        return self.reshape([size for axis, size in enumerate(self.shape) if size != 1 or axis not in axes])

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """The axes from `start_dim` to `end_dim` merged: `flatten(0, 1)` turns (T, B, H) into (T·B, H)."""
        start, end = self._axis(start_dim), self._axis(end_dim) + 1
        if start >= end:
            raise ValueError(f"flatten() needs start_dim before end_dim, got {start_dim} and {end_dim}.")
        if end - start == 1 and self.ndim:
            return self
        return self.reshape(*self.shape[:start], math.prod(self.shape[start:end]), *self.shape[end:])

    def permute(self, *dims: Size) -> Tensor:
        """The axes in another order: `permute(1, 0, 2)` turns (T, B, H) into (B, T, H)."""
        return self._view(ops.permute, dims=as_ints(*dims))

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        """Two axes swapped."""
        swapped = {self._axis(dim0): self._axis(dim1), self._axis(dim1): self._axis(dim0)}
        return self.permute([swapped.get(axis, axis) for axis in range(self.ndim)])

    @property
    def T(self) -> Tensor:
        """The axes in reverse order: a matrix's transpose."""
        return self.permute(range(self.ndim)[::-1])

    def t(self) -> Tensor:
        """A matrix's transpose: (m, n) gives (n, m)."""
        if self.ndim > 2:
            raise ValueError(f"t() is for matrices, and this has shape {self.shape}. Use transpose(dim0, dim1).")
        return self.T

    def flip(self, dims: Size, *more: int) -> Tensor:
        """A copy with the elements in reverse order along these axes."""
        return apply(ops.flip, self, dims=as_ints(dims, *more) if self.ndim else ())

    def expand(self, *sizes: Size) -> Tensor:
        """Repeated, with no copy, along axes of size 1 and along new axes in front. A size of −1 stays as it is."""
        wanted = as_ints(*sizes)
        shape = tuple(self.shape[axis] if size == -1 else size for axis, size in enumerate(wanted, -len(wanted)))
        return self._view(ops.expand, shape=shape)

    def expand_as(self, other: Tensor) -> Tensor:
        """Expanded to the shape of `other`."""
        return self.expand(other.shape)

    def repeat(self, *repeats: Size) -> Tensor:
        """Copies side by side, as many along each axis as `repeats` says: (m, n) and (2, 3) give (2m, 3n)."""
        if len(as_ints(*repeats)) < self.ndim:
            raise ValueError(f"repeat() takes a count for each of the {self.ndim} axes, and got {as_ints(*repeats)}.")
        return apply(ops.take, self, positions=np.tile(numbered(self.shape), as_ints(*repeats)))

    def narrow(self, dim: int, start: int, length: int) -> Tensor:
        """The slice `start : start + length` along `dim`."""
        axis = self._axis(dim)
        first = start + self.shape[axis] if start < 0 else start
        if not 0 <= first <= first + length <= self.shape[axis]:
            raise IndexError(f"Axis {dim} of shape {self.shape} does not have {length} elements from {start} on.")
        earlier_axes = [slice(None)] * axis
        return self[*earlier_axes, first : first + length]

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """At most `chunks` pieces along `dim`, equal but for the last."""
        if chunks < 1:
            raise ValueError(f"chunk() needs at least 1 chunk, got {chunks}.")
        return self._views(ops.chunk, {"chunks": chunks, "dim": self._axis(dim)})

    def split(self, split_size: Size, dim: int = 0) -> tuple[Tensor, ...]:
        """Pieces along `dim` of one size, but for the last, or of the sizes listed."""
        length = self.shape[self._axis(dim)]
        if isinstance(split_size, Sequence):
            sizes = list(split_size)
        elif split_size >= 1:
            sizes = [min(split_size, length - start) for start in range(0, length, split_size)] or [0]
        else:
            raise ValueError(f"split() needs a size of at least 1, got {split_size}.")
        if sum(sizes) != length:
            raise ValueError(f"The sizes {sizes} do not add up to {length}, the size of axis {dim}.")
        starts = itertools.accumulate(sizes, initial=0)
        return tuple(self.narrow(dim, start, size) for start, size in zip(starts, sizes))

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        """The slices along `dim`: (T, B, H) gives T tensors of (B, H)."""
        return self._views(ops.unbind, {"dim": dim})

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.unbind())


_INSIDES = ("array", "value", "_storage", "_base", "_taken_at", "_window", "_old_value")

MOVED_ON = (
    "This state_dict() shares the model's memory, as in PyTorch, and an optimizer has stepped since it was taken. So "
    "it holds the latest weights. To keep earlier ones, write best = copy.deepcopy(model.state_dict())."
)


def has_moved_on(entry: Any) -> bool:
    """Whether this is an entry of a state_dict() that an optimizer has changed since."""
    is_an_entry = isinstance(entry, Tensor) and entry._taken_at is not None
    return is_an_entry and entry._taken_at != entry._shared().optimizer_steps

"""One way to finish build_an_engine/engine.py."""

import numpy as np


class Tensor:
    """An array that remembers the op that made it."""

    def __init__(self, array, requires_grad=False, inputs=(), vjp=None):
        self.array = np.array(array, dtype=float)
        self.requires_grad = requires_grad or any(x.requires_grad for x in inputs)
        self.inputs, self.vjp = inputs, vjp
        self.grad = None

    def numpy(self):
        return self.array

    def __add__(self, other):
        return Tensor(self.array + other.array, inputs=(self, other), vjp=lambda g: (g, g))

    def __sub__(self, other):
        return Tensor(self.array - other.array, inputs=(self, other), vjp=lambda g: (g, -g))

    def __mul__(self, other):
        a, b = self.array, other.array
        return Tensor(a * b, inputs=(self, other), vjp=lambda g: (g * b, g * a))

    def __truediv__(self, other):
        a, b = self.array, other.array
        return Tensor(a / b, inputs=(self, other), vjp=lambda g: (g / b, -g * a / b**2))

    def __matmul__(self, other):
        a, b = self.array, other.array
        return Tensor(a @ b, inputs=(self, other), vjp=lambda g: (g @ b.T, a.T @ g))

    def tanh(self):
        y = np.tanh(self.array)
        return Tensor(y, inputs=(self,), vjp=lambda g: (g * (1 - y**2),))

    def sigmoid(self):
        y = 1 / (1 + np.exp(-self.array))
        return Tensor(y, inputs=(self,), vjp=lambda g: (g * y * (1 - y),))

    def exp(self):
        y = np.exp(self.array)
        return Tensor(y, inputs=(self,), vjp=lambda g: (g * y,))

    def log(self):
        return Tensor(np.log(self.array), inputs=(self,), vjp=lambda g: (g / self.array,))

    def sum(self):
        return Tensor(self.array.sum(), inputs=(self,), vjp=lambda g: (g * np.ones_like(self.array),))

    def detach(self):
        return Tensor(self.array)

    def backward(self):
        """The chain rule, from the last op to the first."""
        self.grad = np.ones_like(self.array)
        for tensor in reversed(topological_order(self)):
            if tensor.vjp is not None and tensor.grad is not None:
                for x, share in zip(tensor.inputs, tensor.vjp(tensor.grad)):
                    if x.requires_grad:
                        share = unbroadcast(share, x.array.shape)
                        x.grad = share if x.grad is None else x.grad + share


def topological_order(loss):
    """Each tensor behind the loss, once, and after all of its inputs."""
    order, visited, stack = [], set(), [(loss, False)]
    while stack:
        tensor, inputs_are_listed = stack.pop()
        if inputs_are_listed:
            order.append(tensor)
        elif tensor not in visited:
            visited.add(tensor)
            stack += [(tensor, True), *((x, False) for x in tensor.inputs)]
    return order


def unbroadcast(grad, shape):
    """Broadcasting used each element many times, so sum over the axes that it added or stretched."""
    grad = grad.sum(axis=tuple(range(grad.ndim - len(shape))))
    return grad.sum(axis=tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True)

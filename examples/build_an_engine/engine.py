"""The assignment: finish this autograd engine, in seven stages. Use NumPy, and no other library.

Run `python -m pytest` in this folder to see which stages pass, and why the next does not. Each is one point.
Hand in this file, renamed as your course asks. You may change anything in it but the names of Tensor's methods.

1. ops           Write the ops below as `+` is written, and a backward() that goes from the loss to the inputs.
2. reuse         A value that is used twice gets the sum of both gradients.
3. order         A value may send its gradient back only when all of it has arrived, and only once.
4. broadcasting  In (2, 3) + (3,), each element of the row is used twice. Its gradient has the shape (3,).
5. chain         A sequence of 10,000 steps is deeper than Python lets a recursion go.
6. detach        The same values, with no path back.
7. bptt          Nothing new to write: truncated BPTT uses all of the above. Then run `python two_ones.py`.
"""

import numpy as np


class Tensor:
    """An array that remembers the op that made it.

    `inputs` are that op's tensors. `vjp` takes this tensor's gradient, and returns one gradient for each input.
    """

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
        raise NotImplementedError("write -")

    def __mul__(self, other):
        raise NotImplementedError("write *")

    def __truediv__(self, other):
        raise NotImplementedError("write /")

    def __matmul__(self, other):
        """Of two matrices."""
        raise NotImplementedError("write @")

    def tanh(self):
        raise NotImplementedError("write tanh")

    def sigmoid(self):
        raise NotImplementedError("write sigmoid")

    def exp(self):
        raise NotImplementedError("write exp")

    def log(self):
        raise NotImplementedError("write log")

    def sum(self):
        """Of all the elements. Start here, and with backward(): every other test needs them."""
        raise NotImplementedError("write sum")

    def detach(self):
        raise NotImplementedError("write detach")

    def backward(self):
        """This tensor is the loss, whose own gradient is 1. Add its gradient to the `grad` of each tensor behind it."""
        raise NotImplementedError("write backward")

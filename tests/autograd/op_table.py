"""Every built-in op, with a recipe that draws a call of it through the public interface.

A recipe takes a source of choices and returns `(function, *inputs)`. The tests draw with Hypothesis,
which shrinks. benchmarks/gradcheck.py draws with NumPy, which is faster and reaches further.
"""

import operator
from functools import partial

import numpy as np
from hypothesis import strategies as st

import tinygrad_rnn as tr
from tinygrad_rnn import testing
from tinygrad_rnn.autograd import ops
from tinygrad_rnn.bptt import padding_mask
from tinygrad_rnn.nn import functional as F
from tinygrad_rnn.nn import kernels
from tinygrad_rnn.nn import ops as nn_ops
from tinygrad_rnn.tensors import apply_many, products, storage
from tinygrad_rnn.tensors import ops as more_ops


class Source:
    """Subclasses give `integer(low, high)`, ends included, and `tensor(shape, domain)`."""

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def shape(self, min_dims=0, max_dims=3):
        return tuple(self.integer(1, 3) for _ in range(self.integer(min_dims, max_dims)))

    def axis(self, ndim):
        return self.integer(-ndim, ndim - 1)

    def axes(self, ndim):
        return [axis - self.choice(0, ndim) for axis in range(ndim) if self.choice(False, True)]

    def part_of(self, shape):
        """A shape that broadcasts to this one."""
        return tuple(self.choice(size, size, 1) for size in shape[self.choice(0, self.integer(0, len(shape))) :])

    def ids(self, shape, low, high):
        return np.array([self.integer(low, high) for _ in np.ndindex(shape)]).reshape(shape)


class HypothesisSource(Source):
    def __init__(self, draw):
        self.draw = draw

    def integer(self, low, high):
        return self.draw(st.integers(low, high))

    def tensor(self, shape, domain="real"):
        return self.draw(testing.tensors(shape, domain, dtype=np.float64))


class NumpySource(Source):
    """Half of the tensors are ordinary. The rest are whole numbers (kinks and ties), saturating, or far from 1."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def tensor(self, shape, domain="real"):
        x = self.random.standard_normal(shape)
        x = self.choice(x, x, x, np.round(x), 20 * x, x * 10.0 ** self.integer(-8, 8))
        if domain in ("positive", "nonzero"):
            x = np.where(x == 0, 1, abs(x) if domain == "positive" else x)
        elif domain != "real":
            x = np.clip(x, *domain)
        return tr.tensor(np.asarray(x), requires_grad=True)


def elementwise(function, *domains):
    def recipe(d):
        shape = d.shape()
        return function, *[d.tensor(d.part_of(shape) if len(domains) > 1 else shape, domain) for domain in domains]

    return recipe


def reduction(function):
    def recipe(d):
        x = d.tensor(d.shape())
        return partial(function, dim=d.axes(x.ndim) or None, keepdim=d.choice(False, True)), x

    return recipe


def along_an_axis(function):
    def recipe(d):
        x = d.tensor(d.shape(1))
        return partial(function, dim=d.axis(x.ndim)), x

    return recipe


def power(d):
    exponent = d.choice(2, 0, 1, 3, -1, -2, 0.5, 1.5)
    domain = "positive" if exponent % 1 else "nonzero" if exponent < 0 else "real"
    return lambda x: x**exponent, d.tensor(d.shape(), domain)


def matmul(d):
    batch, (m, k, n) = d.shape(0, 1), d.shape(3, 3)
    left, right = d.choice((m, k), (k,), (*d.part_of(batch), m, k)), d.choice((k, n), (k,), (*d.part_of(batch), k, n))
    return operator.matmul, d.tensor(left), d.tensor(right)


def clamp(d):
    low, high = d.choice((-1, 1), (0, None), (None, 0.5), (0, 2))
    return partial(tr.clamp, min=low, max=high), d.tensor(d.shape())


def where(d):
    shape = d.shape()
    return partial(tr.where, d.ids(d.part_of(shape), 0, 1) == 1), d.tensor(d.part_of(shape)), d.tensor(d.part_of(shape))


def reshape(d):
    x = d.tensor(d.shape())
    return partial(lambda x, shape: x.reshape(shape), shape=d.choice((-1,), x.shape[::-1], (1, -1, *x.shape[:1]))), x


def permute(d):
    x = d.tensor(d.shape())
    left = list(range(x.ndim))
    dims = [left.pop(d.integer(0, len(left) - 1)) - d.choice(0, x.ndim) for _ in range(x.ndim)]
    return lambda x: x.permute(dims), x


def flip(d):
    x = d.tensor(d.shape(1))
    return partial(tr.flip, dims=d.axes(x.ndim)), x


def expand(d):
    shape = d.shape()
    return lambda x: x.expand(shape), d.tensor(d.part_of(shape))


def index(d):
    x, count = d.tensor(d.shape(1)), d.integer(1, 4)
    key = [
        d.choice(d.axis(size), slice(d.axis(size), None, d.choice(1, 2, -1)), d.ids((count,), -size, size - 1))
        for size in x.shape[: d.integer(1, x.ndim)]
    ]
    mask = d.ids(x.shape, 0, 1) == 1
    mask.flat[0] = True
    key = d.choice(tuple(key), (None, *key, ...), mask)
    return lambda x: x[key], x


def put(d):
    shape, count = d.shape(1), d.integer(1, 4)
    key = d.choice(d.axis(shape[0]), slice(None, None, 2), (..., 0), d.ids((count,), -shape[0], shape[0] - 1))

    def assigned(x, values):
        x = x.clone()
        x[key] = values
        return x

    return assigned, d.tensor(shape), d.tensor(d.part_of(np.zeros(shape)[key].shape))


def view_after_a_write(d):
    key = d.choice(0, slice(None, None, -1), (..., slice(1)))

    def function(x):
        base = x.T * 1
        view = base[key]
        base *= x.T
        return view * 1

    return function, d.tensor(d.shape(1))


def batched_matmul(d):
    batch, m, k, n = d.shape(4, 4)
    return lambda a, b: apply_many(ops.matmul, [a, b], {}), d.tensor((m, k)), d.tensor((batch, k, n))


def binary_cross_entropy(d):
    shape = d.shape()
    return F.binary_cross_entropy, d.tensor(shape, (0.05, 0.95)), d.tensor(shape, (0.05, 0.95))


def cat(d):
    shape = d.shape(1, 2)
    dim = d.axis(len(shape))
    shapes = [list(shape) for _ in range(d.integer(1, 3))]
    for each in shapes:
        each[dim] = d.integer(1, 3)
    return lambda *xs: tr.cat(xs, dim), *[d.tensor(tuple(each)) for each in shapes]


def stack(d):
    shape = d.shape(0, 2)
    dim = d.axis(len(shape) + 1)
    return lambda *xs: tr.stack(xs, dim), *[d.tensor(shape) for _ in range(d.integer(1, 3))]


def chunk(d):
    return along_an_axis(partial(tr.chunk, chunks=d.integer(1, 4)))(d)


def linear(d):
    outputs, inputs = d.shape(2, 2)
    shapes = (*d.shape(0, 2), inputs), (outputs, inputs), (outputs,)
    return F.linear, *map(d.tensor, shapes[: d.integer(2, 3)])


def embedding(d):
    weight = d.tensor(d.shape(2, 2))
    return partial(F.embedding, d.ids(d.shape(0, 2), 0, len(weight) - 1)), weight


def cross_entropy(d):
    logits = d.tensor(d.shape(2, 2))
    target, reduction = d.ids((len(logits),), -1, logits.shape[1] - 1), d.choice("none", "mean", "sum")
    return partial(F.cross_entropy, target=target, ignore_index=-1, reduction=reduction), logits


def fused_step(kernel, gates, states):
    def recipe(d):
        batch, inputs, hidden = d.shape(0, 1), d.integer(1, 2), d.integer(1, 2)
        options = {"nonlinearity": d.choice("tanh", "relu")} if kernel is kernels.rnn_cell else {}
        rows = gates * hidden
        shapes = (*batch, inputs), *[(*batch, hidden)] * states, (rows, inputs), (rows, hidden), (rows,), (rows,)
        return lambda *xs: apply_many(kernel, xs, options), *map(d.tensor, shapes)

    return recipe


def lstm_output(d):
    shape = d.shape(1, 2)
    return lambda *xs: apply_many(kernels.lstm_output, xs, {}), d.tensor(shape), d.tensor(shape)


def fused(kernel, gates, states):
    def recipe(d):
        steps, batch, inputs, hidden = d.integer(1, 3), d.integer(1, 2), d.integer(1, 2), d.integer(1, 2)
        padded = d.choice(None, padding_mask(d.ids((batch,), 1, steps), steps, batch))
        options = {"nonlinearity": d.choice("tanh", "relu")} if kernel is kernels.rnn else {}
        rows = gates * hidden
        shapes = (steps, batch, inputs), *[(batch, hidden)] * states, (rows, inputs), (rows, hidden), (rows,), (rows,)
        return lambda *xs: apply_many(kernel, xs, {"padded": padded, "save": True, **options}), *map(d.tensor, shapes)

    return recipe


OPS = {
    ops.add: elementwise(operator.add, "real", "real"),
    ops.sub: elementwise(operator.sub, "real", "real"),
    ops.mul: elementwise(operator.mul, "real", "real"),
    ops.div: elementwise(operator.truediv, "real", "nonzero"),
    ops.neg: elementwise(operator.neg, "real"),
    more_ops.power: power,
    more_ops.pow: elementwise(operator.pow, "positive", (-4, 4)),
    products.matmul: matmul,
    ops.exp: elementwise(tr.exp, (-100, 100)),
    ops.log: elementwise(tr.log, "positive"),
    more_ops.sqrt: elementwise(tr.sqrt, "positive"),
    more_ops.sin: elementwise(tr.sin, (-100, 100)),
    more_ops.cos: elementwise(tr.cos, (-100, 100)),
    more_ops.abs: elementwise(tr.abs, "real"),
    ops.tanh: elementwise(tr.tanh, "real"),
    ops.sigmoid: elementwise(tr.sigmoid, "real"),
    more_ops.relu: elementwise(tr.relu, "real"),
    more_ops.maximum: elementwise(tr.maximum, "real", "real"),
    more_ops.clamp: clamp,
    more_ops.where: where,
    more_ops.cast: elementwise(lambda x: x.float(), "real"),
    ops.sum: reduction(tr.sum),
    more_ops.mean: reduction(tr.mean),
    more_ops.amax: reduction(tr.amax),
    more_ops.logsumexp: reduction(tr.logsumexp),
    more_ops.reshape: reshape,
    more_ops.permute: permute,
    more_ops.flip: flip,
    more_ops.expand: expand,
    more_ops.index: index,
    more_ops.put: put,
    more_ops.chosen: elementwise(lambda x: x.flatten().max(0).values, "real"),
    more_ops.take: elementwise(lambda x: x.repeat(2, 1, 2), "real"),
    more_ops.cumsum: along_an_axis(tr.cumsum),
    storage.as_strided: view_after_a_write,
    ops.matmul: batched_matmul,
    nn_ops.binary_cross_entropy: binary_cross_entropy,
    more_ops.cat: cat,
    more_ops.stack: stack,
    more_ops.chunk: chunk,
    more_ops.unbind: along_an_axis(tr.unbind),
    ops.detach: elementwise(lambda x: x * x.detach(), "real"),
    more_ops.discrete: elementwise(lambda a, b: a * (a > b), "real", "real"),
    nn_ops.linear: linear,
    nn_ops.embedding: embedding,
    more_ops.log_softmax: along_an_axis(F.log_softmax),
    nn_ops.softplus: elementwise(F.softplus, "real"),
    nn_ops.cross_entropy: cross_entropy,
    kernels.rnn_cell: fused_step(kernels.rnn_cell, gates=1, states=1),
    kernels.lstm_cell: fused_step(kernels.lstm_cell, gates=4, states=2),
    kernels.lstm_output: lstm_output,
    kernels.gru_cell: fused_step(kernels.gru_cell, gates=3, states=1),
    kernels.rnn: fused(kernels.rnn, gates=1, states=1),
    kernels.lstm: fused(kernels.lstm, gates=4, states=2),
    kernels.gru: fused(kernels.gru, gates=3, states=1),
}

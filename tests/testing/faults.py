"""Wrong VJPs of the sorts that students write. Each op's name says what its mistake is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import tinygrad_rnn as tr


@dataclass
class Fault:
    op: Any
    shapes: tuple
    hint: str | None  # words that the report must hold
    prepare: Any  # moves standard normal inputs to where the op is defined, or where its mistake shows

    def __str__(self):
        return self.op.__name__

    def planted(self, seed):
        """(function, inputs), with the op between right ones, so that blame has several to choose from."""
        random = np.random.default_rng(seed)
        inputs = [tr.tensor(self.prepare(random.standard_normal(shape)), requires_grad=True) for shape in self.shapes]

        def function(*xs):
            result = self.op(*[-(x * -1) for x in xs])
            return [(y / 4).sigmoid() for y in (result if isinstance(result, tuple) else [result])]

        return function, inputs


FAULTS = []


def fault(*shapes, hint=None, prepare=lambda x: x):
    return lambda function: FAULTS.append(Fault(tr.op(function), shapes, hint, prepare))


def positive(x):
    return abs(x) + 0.5


def both_signs(x):
    return np.copysign(x, np.resize([1, -1], x.shape))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


IDS = np.array([0, 2, 0, 1])

# Calculus


@fault((3,), hint="constant factor")
def square_without_the_two(x):
    return x**2, lambda g: (g * x,)


@fault((3,), hint="1.01 times")
def tanh_one_percent_off(x):
    return np.tanh(x), lambda g: (1.01 * g * (1 - np.tanh(x) ** 2),)


@fault((3,), hint="1.01 times")
def tiny_cube_one_percent_off(x):
    return 1e-10 * x**3, lambda g: (3.03e-10 * g * x**2,)


@fault((3,))
def tanh_slope_from_its_input(x):
    return np.tanh(x), lambda g: (g * (1 - x**2),)


@fault((3,))
def tanh_slope_not_squared(x):
    return np.tanh(x), lambda g: (g * (1 - np.tanh(x)),)


@fault((3,))
def sigmoid_applied_twice(x):
    y = 1 / (1 + np.exp(-x))
    twice = 1 / (1 + np.exp(-y))
    return y, lambda g: (g * twice * (1 - twice),)


@fault((3,), hint="wrong sign")
def cosine_without_the_minus(x):
    return np.cos(x), lambda g: (g * np.sin(x),)


@fault((3,), (3,), hint="wrong sign", prepare=positive)
def quotient_without_the_minus(a, b):
    return a / b, lambda g: (g / b, g * a / b**2)


@fault((3,), hint="constant factor")
def inner_derivative_forgotten(x):
    return np.sin(3 * x), lambda g: (g * np.cos(3 * x),)


@fault((3,))
def half_a_product_rule(x):
    return x * np.tanh(x), lambda g: (g * np.tanh(x),)


@fault((3,), prepare=positive)
def exponent_not_lowered(x):
    return x**3, lambda g: (3 * g * x**3,)


@fault((2, 3))
def softmax_diagonal_only(x):
    return softmax(x), lambda g: (g * softmax(x) * (1 - softmax(x)),)


@fault((2, 4))
def centring_takes_the_mean_as_constant(x):
    return x - x.mean(-1, keepdims=True), lambda g: (g,)


@fault((4, 3), hint="Work on a copy")
def cross_entropy_spoils_what_it_saved(x):
    p = softmax(x)

    def vjp(g):
        p[range(4), IDS] -= 1
        return (g * p,)

    return -np.log(p[range(4), IDS]).sum(), vjp


# The upstream gradient


@fault((3,), hint="upstream gradient is ignored")
def exp_ignores_upstream(x):
    return np.exp(x), lambda g: (np.exp(x),)


@fault((4, 3), hint="upstream gradient is ignored")
def cross_entropy_ignores_upstream(x):
    return -np.log(softmax(x)[range(4), IDS]).sum(), lambda g: (softmax(x) - np.eye(3)[IDS],)


@fault((4,), prepare=both_signs)
def relu_masks_by_upstream(x):
    return np.maximum(x, 0), lambda g: (g * (g > 0),)


@fault((4,))
def second_output_forgotten(x):
    return (np.sin(x), np.cos(x)), lambda gs: (gs[0] * np.cos(x),)


@fault((3,), (3,), hint="no gradient")
def bias_gets_none(x, b):
    return x + b, lambda g: (g, None)


@fault((3,), (3,), hint="order of the inputs")
def gradients_in_the_wrong_order(a, b):
    return a * b, lambda g: (g * a, g * b)


# Shapes and sums


@fault((3, 3), (3, 3), hint="transposed")
def weight_gradient_transposed(x, w):
    return x @ w, lambda g: (g @ w.T, g.T @ x)


@fault((2, 3), (3, 4), hint="transposed")
def oblong_gradient_transposed(x, w):
    return x @ w, lambda g: (g @ w.T, g.T @ x)


@fault((2, 3), (3, 3), hint="input 1 transposed")
def weight_not_transposed(x, w):
    return x @ w, lambda g: (g @ w, x.T @ g)


@fault((3, 2), hint="overwritten instead of summed")
def embedding_overwrites(table):
    def vjp(g):
        grad = np.zeros_like(table)
        grad[IDS] += g
        return (grad,)

    return table[IDS], vjp


@fault((2, 3), hint="6 times")
def mean_not_divided(x):
    return x.mean(), lambda g: (np.full(x.shape, g),)


@fault((4, 3), (3,), hint="0.25 times")
def bias_averaged_over_the_batch(x, b):
    return x + b, lambda g: (g, g.mean(0))


@fault((3, 3))
def sum_spread_along_the_wrong_axis(x):
    return x.sum(1), lambda g: (np.broadcast_to(g, x.shape),)


@fault((2, 3))
def transpose_undone_by_reshape(x):
    return x.T, lambda g: (g.reshape(x.shape),)


@fault((4,))
def cumsum_not_reversed(x):
    return np.cumsum(x), lambda g: (np.cumsum(g),)


# Kinks and edges


@fault((4,), prepare=both_signs)
def relu_masks_by_its_output(x):
    y = np.maximum(x, 0)
    return y, lambda g: (g * (y >= 0),)


@fault((4,), prepare=lambda x: 2 * both_signs(positive(x)))
def clip_passes_everything(x):
    return np.clip(x, -1, 1), lambda g: (g,)


@fault((3,), hint="tie", prepare=lambda x: np.full_like(x, x[0]))
def tied_maxima_each_take_all(x):
    return x.max(), lambda g: (g * (x == x.max()),)


@fault((3,), hint="not finite", prepare=lambda x: x * [1, 0, 1])
def abs_divides_by_zero(x):
    return abs(x), lambda g: (g * x / abs(x),)


# BPTT by hand


def scan(xs, w, *, shift=0, summed=True, through_time=True):
    """h_t = tanh(x_t + h_{t−1} w), which is right with the default options."""
    hs = [np.zeros(len(w))]
    for x in xs:
        hs.append(np.tanh(x + hs[-1] @ w))

    def vjp(g):
        dxs, dw, dh = np.zeros_like(xs), np.zeros_like(w), 0
        for t in reversed(range(len(xs))):
            dxs[t] = (g[t] + dh) * (1 - hs[t + 1] ** 2)
            dw = dw * summed + np.outer(hs[t + shift], dxs[t])
            dh = dxs[t] @ w.T * through_time
        return dxs, dw

    return np.array(hs[1:]), vjp


@fault((4, 2), (2, 2))
def bptt_overwrites_the_weight_gradient(xs, w):
    return scan(xs, w, summed=False)


@fault((4, 2), (2, 2))
def bptt_off_by_one_step(xs, w):
    return scan(xs, w, shift=1)


@fault((4, 2), (2, 2))
def bptt_forgets_the_next_step(xs, w):
    return scan(xs, w, through_time=False)

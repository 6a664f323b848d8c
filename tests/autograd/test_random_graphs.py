"""Ops composed at random, with every result open to reuse: the engine must sum over all the paths."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_rnn as tr
from tinygrad_rnn import testing
from tinygrad_rnn.nn import functional as F

# Each takes two (3, 3) tensors to a third, and is defined everywhere.
MOVES = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b.tanh(),
    "divide": lambda a, b: a / (1 + b**2),
    "matmul": lambda a, b: a.tanh() @ b,
    "thin product": lambda a, b: a[:, :1].sigmoid() @ b[:1],
    "linear": lambda a, b: F.linear(a.tanh(), b, a[0]),
    "one row through a weight": lambda a, b: F.linear(a[:1].tanh(), b) + a,
    "relu": lambda a, b: (a - b).relu(),
    "maximum": tr.maximum,
    "where": lambda a, b: tr.where(tr.eye(3) == 1, a, b),
    "broadcast": lambda a, b: a.sum(0) + b.mean(1, keepdim=True),
    "amax": lambda a, b: a - b.amax(1, keepdim=True),
    "softmax": lambda a, b: F.softmax(a, 1) * b,
    "transpose": lambda a, b: a.T + b.flip(0),
    "repeated rows": lambda a, b: a[[0, 0, 2]] + b[1],
    "chunk and cat": lambda a, b: tr.cat([b.chunk(2)[1], a.chunk(2)[0]]),
    "unbind and stack": lambda a, b: tr.stack([a.unbind()[2], *b.unbind(1)[:2]]),
    "detach": lambda a, b: a + b.detach() * b.tanh(),
}

steps_back = st.integers(1, 4)
programs = st.lists(st.tuples(st.sampled_from(list(MOVES)), steps_back, steps_back), min_size=2, max_size=10)


def evaluate(program, x, y):
    values = [x, y]
    for move, first, second in program:
        values.append(MOVES[move](values[-first % len(values)], values[-second % len(values)]))
    return values[-1], values[len(values) // 2]  # an output that also feeds another


@settings(max_examples=15)
@given(programs, testing.tensors((3, 3), (-2, 2)), testing.tensors((3, 3), (-2, 2)))
def test_at_any_point_with_its_ties_and_kinks(program, x, y):
    with suppress(testing.UndecidedWarning):
        assert testing.gradcheck(lambda x, y: evaluate(program, x, y), [x, y])


@settings(max_examples=40)
@given(programs, st.integers(0, 2**16))
def test_at_an_ordinary_point_the_check_is_decided(program, seed):
    tr.manual_seed(seed)
    # Adding the inputs keeps a program that cancels to 0 from leaving only rounding to judge.
    assert testing.gradcheck(lambda x, y: (evaluate(program, x, y), x + y), [tr.randn(3, 3), tr.randn(3, 3)])

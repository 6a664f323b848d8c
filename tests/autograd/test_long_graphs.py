"""A graph of 10,000 steps is freed, all of it. Under Pyodide, freeing it by recursion would end the interpreter."""

import gc
import weakref

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn

STEPS = 10_000


@pytest.mark.parametrize("backward", [False, True])
def test_a_long_graph_is_freed_with_its_last_tensor(backward):
    cell, x, h = nn.RNNCell(1, 2), tr.ones(1, 1), tr.zeros(1, 2, requires_grad=True)
    first = weakref.ref(h.value.shown)  # only the far end of the graph will hold this array
    for _ in range(STEPS):
        h = cell(x, h)
    if backward:
        h.sum().backward()
    assert first() is not None
    del h
    assert first() is None


def test_so_is_a_long_trace():
    def traced():
        h = tr.tensor([0.5], requires_grad=True)
        first = weakref.ref(h.value.shown)
        with tr.trace_steps():
            for _ in range(STEPS):
                h = h.tanh()
            h.sum().backward()
        return first

    first = traced()
    gc.collect()
    assert first() is None


def test_freeing_one_branch_leaves_the_shared_past_whole():
    w = tr.tensor(np.float64(2), requires_grad=True)
    shared = w * w
    branch = shared * 3 + 1
    del branch
    (shared * w).backward()
    assert w.grad.item() == 12

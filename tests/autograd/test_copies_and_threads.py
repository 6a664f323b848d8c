"""Copies leave the graph behind, and threads lose no gradient."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn

each_way = pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])


class Stateful(nn.Module):
    def __init__(self):
        self.cell, self.state = nn.LSTMCell(2, 3), None

    def forward(self, x):
        self.state = self.cell(x, self.state)
        return self.state[0]


@each_way
def test_a_model_that_keeps_its_state_goes_on_from_it(duplicate):
    model, x = Stateful(), tr.randn(1, 2)
    model(x)
    twin = duplicate(model)
    assert not twin.state[0].requires_grad
    np.testing.assert_array_equal(twin(x).detach(), model(x).detach())
    twin.state[0].sum().backward()
    assert twin.cell.weight_hh.grad is not None and model.cell.weight_hh.grad is None


@each_way
def test_a_loss_with_a_long_graph(duplicate):
    w = loss = tr.tensor(1.0, requires_grad=True)
    for _ in range(2000):
        loss = loss + w
    twin = duplicate(loss.named("loss"))
    assert (twin.item(), twin.name, twin.is_leaf, twin.requires_grad) == (2001, "loss", True, False)
    loss.backward()
    assert w.grad.item() == 2001


def test_a_shallow_copy_keeps_its_place_in_the_graph():
    w = tr.tensor(1.0, requires_grad=True)
    copy.copy(3 * w).backward()
    assert w.grad.item() == 3


def test_four_threads_add_to_one_gradient():
    w, interval = nn.Parameter(tr.zeros(20_000)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: w.sum().backward(), range(400)))
    finally:
        sys.setswitchinterval(interval)
    assert (w.grad == 400).all()

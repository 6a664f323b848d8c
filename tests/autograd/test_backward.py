"""The walk back through the graph: depth, sharing, repeats and freeing."""

import re

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.autograd.memory_use import counting_bytes
from tinygrad_rnn import viz


def leaf(data=1.0):
    return tr.tensor(data, requires_grad=True)


def test_a_chain_of_100_000_ops():
    x = y = leaf()
    one = tr.tensor(1.0)
    for _ in range(100_000):
        y = y + one
    y.backward()
    assert (y.item(), x.grad.item()) == (100_001, 1)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("link", [lambda y: y + 1, lambda y: y.chunk(1)[0], lambda y: y[:]], ids=["+", "chunk", "[]"])
def test_a_chain_is_freed_without_the_cycle_collector(link, backward):
    x = y = leaf([1.0])
    with counting_bytes() as used:
        for _ in range(2000):
            y = link(y)
        if backward:
            y.backward()
            assert x.grad.item() == 1
        del y
        held, peak = used()
    assert held < peak / 4  # Python keeps some freed tuples for reuse


@pytest.mark.parametrize("double", [lambda x: x + x, lambda x: tr.stack([x, x]).sum(0), lambda x: x[[0]] + x[:1]])
def test_nodes_are_visited_once_however_many_paths_lead_to_them(double):
    x = y = leaf([1.0])
    for _ in range(50):
        y = double(y)
    y.backward()
    assert x.grad.item() == 2**50


def test_a_second_backward_needs_retain_graph():
    x = leaf()
    h = 3 * x
    y = h * h
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 36
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()
    assert x.grad.item() == 36


def test_a_forgotten_detach_names_the_step_and_the_remedy():
    w = leaf()
    with tr.step(4, layer=1):
        h = (w * 2).tanh()
    h.backward()
    with pytest.raises(RuntimeError, match=r"(?s)tanh at step 4 of layer 1.*tr\.detach\(state\)"):
        (w * h).backward()


def test_backward_frees_saved_values_and_keeps_the_skeleton():
    x = leaf(np.ones(50_000))
    with counting_bytes() as used:
        loss = x.tanh().exp().sigmoid().sum()
        loss.backward(retain_graph=True)
        x.grad, retained = None, used()[0]
        loss.backward()
        x.grad = None
        freed = used()[0]
    assert retained > 3 * 400_000 and freed < 40_000
    assert re.findall(r'class="op".*?>(\w+)</FONT>', viz.graph(loss).source) == ["tanh", "exp", "σ", "sum"]


def test_indexing_in_a_loop_builds_no_full_array_per_step():
    x = leaf(np.ones((100, 1000)))
    loss = sum(x[t].sum() for t in range(100))
    with counting_bytes() as used:
        loss.backward()
        assert used()[1] < 1.5 * 800_000
    assert (x.grad == 1).all()


@pytest.mark.parametrize("size", [2, 100])
def test_only_leaves_and_retained_tensors_show_a_gradient(size):
    x = leaf(np.ones(size))
    a = x * 2
    b = a * 3
    b.sum().backward(retain_graph=True)
    with pytest.warns(tr.MistakeWarning, match="retain_grad"):
        assert a.grad is None and b.grad is None
    a.retain_grad()
    b.sum().backward()
    assert (a.grad == 3).all() and (x.grad == 12).all()
    with pytest.warns(tr.MistakeWarning):
        assert b.grad is None


def test_a_given_upstream_gradient_is_copied():
    x, upstream = leaf([1.0, 2.0]), np.array([3, 4], np.float32)
    (x + 0).backward(upstream)
    upstream[:] = 0
    assert x.grad.tolist() == [3, 4]


def test_unused_inputs_and_outputs():
    x, unused = leaf([1.0, 2.0, 3.0]), leaf()
    x.unbind()[1].backward()
    assert x.grad.tolist() == [0, 1, 0] and unused.grad is None


@pytest.mark.parametrize(
    ("mistake", "error", "advice"),
    [
        (lambda: leaf([1.0, 2.0]).backward(), RuntimeError, r"\.sum\(\)"),
        (lambda: leaf([1.0, 2.0]).backward(tr.ones(1)), ValueError, r"\(2,\).*\(1,\)"),
        (lambda: leaf().detach().backward(), RuntimeError, "requires_grad=True"),
        (lambda: tr.ones(1).retain_grad(), RuntimeError, "requires_grad=True"),
        (lambda: (leaf() * 2).requires_grad_(False), RuntimeError, r"\.detach\(\)"),
        (lambda: leaf(1), TypeError, r"1\.0"),
        (lambda: leaf([[1.0, 2.0]]) @ tr.ones(3, 1), ValueError, r"\(1, 2\) @ \(3, 1\)"),
        (lambda: tr.where(tr.ones(2), 1, 0), TypeError, "boolean"),
        (lambda: tr.stack([]), ValueError, "at least one"),
    ],
)
def test_mistakes_get_advice(mistake, error, advice):
    with pytest.raises(error, match=advice):
        mistake()

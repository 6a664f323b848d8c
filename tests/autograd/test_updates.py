"""Values never change in place: an update rebinds, and a recorded graph sees what it ran on."""

import copy
import operator
import pickle

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn


@pytest.fixture
def w():
    return tr.tensor([1.0, 1.0], requires_grad=True)


@pytest.mark.parametrize("form", [lambda c: c, lambda c: c[::-1], tr.tensor, tr.from_numpy, nn.Parameter])
def test_an_array_changed_after_forward(w, form):
    c = np.array([2, 2], np.float32)
    y = w * form(c)
    c[:] = 7
    y.sum().backward()
    assert w.grad.tolist() == [2, 2]


@pytest.mark.parametrize("key", [[0], np.array([0]), np.array([True, False])])
def test_an_index_changed_after_forward(w, key):
    key = copy.copy(key)
    y = w[key]
    key[-1] = 1
    y.sum().backward()
    assert w.grad.tolist() == [1, 0]


def through_data(p):
    p.data -= 0.5 * p.grad


@tr.no_grad()
def under_no_grad(p):
    p -= 0.5 * p.grad


def by_an_optimizer(p):
    tr.optim.SGD([p], lr=0.5).step()


@pytest.mark.parametrize("update", [through_data, under_no_grad, by_an_optimizer])
def test_a_parameter_update(w, update):
    c = nn.Parameter([2.0, 2.0]).named("c")
    c.grad = np.array([1.0, 2.0])
    y, view, array = w * c, c[:], c.detach().numpy()
    update(c)
    assert (c.tolist(), c.grad.tolist(), c.name, c.dtype) == ([1.5, 1], [1, 2], "c", tr.float32)
    assert c.is_leaf and c.requires_grad
    with pytest.warns(tr.MistakeWarning, match="read c, which has been updated"):
        y.sum().backward()
    assert w.grad.tolist() == array.tolist() == [2, 2] and view.tolist() == [1.5, 1]
    assert c.grad.tolist() == [2, 3]


@pytest.mark.parametrize("requires_grad", [True, False])
@pytest.mark.parametrize(
    ("update", "expected"),
    [(operator.iadd, 5), (operator.isub, 1), (operator.imul, 6), (operator.itruediv, 1.5), (operator.ipow, 9)],
)
def test_augmented_assignment_reaches_the_parameter_itself(update, expected, requires_grad):
    p = nn.Parameter(3.0, requires_grad).named("p")
    with tr.no_grad():
        update(p, 2)
    assert (p.item(), p.name, p.requires_grad) == (expected, "p", requires_grad)


@pytest.mark.parametrize("start", [lambda: 0, lambda: 0.0, lambda: tr.zeros(()), lambda: tr.zeros(1)])
def test_adding_to_a_running_loss(w, start):
    loss = start()
    for t in range(3):
        loss += (w * t).sum()
    loss /= 2
    loss.backward()
    assert (loss.item(), w.grad.tolist()) == (3, [1.5, 1.5])


def test_updating_a_result_that_an_op_has_saved(w):
    h = w * 3
    y = h * h
    h *= 5
    (y + h).sum().backward()
    assert w.grad.tolist() == [18 + 15] * 2


def test_gradients_that_began_as_one_array_are_independent(w):
    other = tr.ones(2, requires_grad=True)
    (3 * (w + other)).sum().backward()
    w.grad *= 2
    w.sum().backward()
    assert (w.grad.tolist(), other.grad.tolist()) == ([7, 7], [3, 3])


def test_an_update_through_grad_data_is_not_lost(w):
    w.sum().backward()
    w.grad.data *= 0.5
    assert w.grad.tolist() == [0.5, 0.5]


def test_arrays_that_are_handed_out_cannot_be_written(w):
    w.sum().backward()
    for array in (w.detach().numpy(), w.data.numpy(), w.grad.numpy(), np.asarray(w.data), w.data[:1].numpy()):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 7


def test_updates_that_are_refused(w):
    counts = tr.tensor([1, 2])
    with pytest.raises(RuntimeError, match="no_grad"):
        w -= 1
    with pytest.raises(RuntimeError, match="no_grad"):
        w[0] = 7
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        w.data = tr.zeros(3)
    with pytest.raises(ValueError, match=r"\(2,\).*\(3, 2\)"):
        w.data += tr.zeros(3, 2)
    with pytest.raises(TypeError, match="int64"):
        counts /= 2
    assert (w.tolist(), counts.tolist()) == ([1, 1], [1, 2])


@pytest.mark.parametrize(("duplicate", "grad"), [(copy.deepcopy, 5), (lambda x: pickle.loads(pickle.dumps(x)), 4)])
def test_a_deep_copy_has_its_own_value_and_gradient(w, duplicate, grad):
    w.sum().backward()
    twin = duplicate(w)
    twin.data += 1
    (twin * twin).sum().backward()
    assert (w.tolist(), w.grad.tolist(), twin.grad.tolist()) == ([1, 1], [1, 1], [grad, grad])

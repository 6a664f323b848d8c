"""Item assignment, `+=` and writes through views: a program that collects its states so is read like any other."""

import random
import re

import pytest
import torch

import tinygrad_rnn as tr
from tests.pytorch.runs import assert_close, assert_states, chain, kept, links, numbers, randn, traced_cell_loop
from tinygrad_rnn import pytorch

pytestmark = pytest.mark.filterwarnings("error")


def assigned(out, t, h):
    out[t] = h


def twice_indexed(out, t, h):
    for row in range(2):
        out[t][row] = h[row]


def added(out, t, h):
    out[t, :] += h


def through_a_transpose(out, t, h):
    out.permute(2, 0, 1)[:, t].copy_(h.T)


def through_a_flat_view(out, t, h):
    out.view(-1).narrow(0, 6 * t, 6).add_(h.flatten())


def by_mask(out, t, h):
    out[torch.arange(4) == t] = h[None]


def by_index_copy(out, t, h):
    out.index_copy_(0, torch.tensor([t]), h[None])


@pytest.mark.parametrize(
    "write", [assigned, twice_indexed, added, through_a_transpose, through_a_flat_view, by_mask, by_index_copy]
)
@pytest.mark.parametrize("read_by_an_older_view", [False, True])
def test_a_buffer_of_states(write, read_by_an_older_view):
    def loss(hs):
        out = torch.zeros(4, 2, 3).double()
        older = out.view(8, 3)
        for t, h in enumerate(hs):
            write(out, t, h)
        return (older if read_by_an_older_view else out).square().sum()

    run, hs, _ = traced_cell_loop(loss)
    assert_states(run, hs)
    assert_close(run.losses(), numbers(h.square().sum() for h in hs))
    assert links(run) == chain(4) | {(f"cell_0_{t}", f"output_{t}", "open") for t in range(4)}


def test_a_running_loss():
    def loss(hs):
        total = torch.Tensor([0]).double()
        for h in hs:
            total += h.square().sum()
        total /= 2
        return total

    run, hs, _ = traced_cell_loop(loss)
    assert_close(run.losses(), numbers(h.square().sum() / 2 for h in hs))


def test_a_state_finished_in_place():
    w, h, hs = randn(3, 3, requires_grad=True), randn(2, 3), []
    with pytorch.trace_steps() as run:
        for t, x in enumerate(randn(4, 2, 3)):
            with tr.step(t):
                h = h @ w
                h += x
                torch.nn.functional.elu(h[:, :2], inplace=True)
            kept(h, hs)
        h.sum().backward()
    assert_states(run, hs)


def test_a_write_through_data_is_a_cut():
    upper = torch.nn.RNN(3, 3).double()

    def loss(hs):
        out = torch.zeros(2, 2, 3).double()
        for t, h in enumerate(hs):
            out.data[t] = h.data
        return upper(out)[0].sum() + hs[-1].sum()

    run, _, _ = traced_cell_loop(loss, steps=2)
    assert {("cell_0_0", "cell_1_0", "cut"), ("cell_0_1", "cell_1_1", "cut")} <= links(run)


def test_a_result_from_before_the_trace_may_be_written_to():
    rnn, xs = torch.nn.RNN(2, 3).double(), randn(3, 1, 2, requires_grad=True) * 2
    with pytorch.trace_steps(rnn) as run:
        rnn(xs.relu_())[0].sum().backward()
    assert_close(run.weight_grads(rnn.weight_ih_l0).sum(0), rnn.weight_ih_l0.grad.numpy())


def test_an_input_buffer_that_numpy_refills():
    cell, x, h, hs = torch.nn.RNNCell(2, 3).double().requires_grad_(False), randn(1, 2), None, []
    with pytorch.trace_steps(cell) as run:
        for t in range(3):
            x.numpy()[:] = t
            hs.append(h := cell(x, h))
    assert_close(run.states(), numbers(hs))
    assert_close([cell.inputs[0].mean() for cell in run.snapshot().cells.values()], [0, 1, 2])


VIEWS = [lambda x: x[1:], lambda x: x[..., :1], lambda x: x.transpose(0, -1), lambda x: x[None][0], torch.detach]
WRITES = [torch.Tensor.add_, torch.Tensor.copy_, lambda x, v: x.zero_(), lambda x, v: x.__setitem__(slice(1), v)]


@pytest.mark.parametrize("seed", range(60))
def test_random_writes_through_random_views_are_followed(seed):
    detaches = seed % 3 == 0

    def loss(hs):
        dice, tensors = random.Random(seed), [torch.zeros(3, 3).double()]
        for h in hs:
            tensors += [dice.choice(VIEWS if detaches else VIEWS[:-1])(dice.choice(tensors)) for _ in range(2)]
            dice.choice(WRITES)(dice.choice(tensors), h.sum())
        return sum((x * randn(*x.shape)).sum() for x in dice.sample(tensors, 3)) + hs[-1].sum()

    try:
        run, hs, whole = traced_cell_loop(loss)
    except RuntimeError as error:  # PyTorch forbids some of these programs, with or without a trace
        with pytest.raises(RuntimeError, match=re.escape(str(error))):
            loss(list(randn(4, 2, 3, requires_grad=True)))
    else:
        assert_states(run, hs)
        assert_close(run.losses().sum() + run.snapshot().rest, whole.item())

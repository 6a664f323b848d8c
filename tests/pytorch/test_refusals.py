"""What a trace cannot follow is an error that names the call, and PyTorch's objects are pointed to the right trace."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tinygrad_rnn as tr
from tests.pytorch.runs import randn, traced_cell_loop
from tinygrad_rnn import optim, pytorch, testing, viz
from tinygrad_rnn.pytorch.translations.table import OF_FLOATS
from tinygrad_rnn.tracing import tape

COUNTS = torch.zeros(1)


class DoubledInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad


class Running(torch.autograd.Function):
    """It runs any code, as a hand-written checkpoint does."""

    @staticmethod
    def forward(ctx, code, x):
        return code(x)


def clipped_by_a_hook(h):
    h.register_hook(lambda grad: grad.clamp(-0.1, 0.1))
    return h.sum()


def clamped_through_data(h):
    h.data.clamp_(-0.1, 0.1)
    return h.sum()


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda h: DoubledInPlace.apply(h + 1).sum(), r"sum at test_refusals.py:\d+.*DoubledInPlace changed its"),
        (lambda h: Running.apply(nn.Linear(3, 3).double(), h), r"Running.apply at test_refusals.py:\d+.*not given"),
        (lambda h: Running.apply(lambda x: x * COUNTS[0].add_(1), h), "changes a tensor"),
        (lambda h: h.half().sum(), r"half at test_refusals.py:\d+.*float16"),
        (lambda h: torch.fft.rfft(h).abs().sum(), "rfft at.*complex"),
        (lambda h: h.to_sparse().sum(), "to_sparse at.*sparse"),
        (lambda h: torch.autograd.grad(h.sin().sum(), h, create_graph=True)[0].sum(), "create_graph"),
        (clipped_by_a_hook, r"backward at.*gradient of \w+.*register_hook at test_refusals.py:\d+"),
        (clamped_through_data, r"backward at.*changed through \.data"),
        (lambda h: checkpoint(torch.sin, h, use_reentrant=True).sum(), "use_reentrant=False"),
    ],
)
def test_the_error_names_the_call(loss, words):
    with pytest.raises(ValueError, match=words):
        traced_cell_loop(lambda hs: loss(hs[-1]))


def test_autocast():
    with pytest.raises(ValueError, match="under autocast"), pytorch.trace_steps(), torch.autocast("cpu"):
        nn.GRU(2, 3)(torch.randn(3, 1, 2))


def test_after_a_refusal_there_is_no_picture():
    rnn = nn.RNN(2, 3)
    with pytorch.trace_steps(rnn) as run:
        out, _ = rnn(torch.randn(3, 1, 2))
        with pytest.raises(ValueError):
            out.half()
        out.half().sum().backward()  # the user's run goes on
    assert rnn.weight_hh_l0.grad is not None
    for question in run.states, lambda: run.weight_grads(rnn.weight_hh_l0), lambda: viz.unrolled(run):
        with pytest.raises(ValueError, match="cannot follow half"):
            question()


def test_a_state_with_a_graph_from_before_the_trace():
    rnn, xs = nn.RNN(2, 3), torch.randn(3, 1, 2)
    _, h = rnn(xs)
    with pytest.raises(ValueError, match="made before the trace"), pytorch.trace_steps(rnn):
        rnn(xs, h)[0].sum().backward()


def test_an_input_from_before_the_trace_is_an_input():
    rnn, xs = nn.RNN(2, 3), nn.Linear(1, 2)(torch.randn(3, 1, 1))
    with pytorch.trace_steps(rnn) as run:
        rnn(xs)[0].sum().backward()
    torch.testing.assert_close(torch.from_numpy(run.weight_grads(rnn.weight_ih_l0).sum(0)), rnn.weight_ih_l0.grad)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript():
    cell = torch.jit.trace(nn.RNNCell(2, 3), torch.randn(1, 2))
    with pytest.raises(ValueError, match="PYTORCH_JIT=0"), pytorch.trace_steps(cell):
        cell(torch.randn(1, 2))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda x: x.sin() * 1.001, r"sin at .* from PyTorch's"),
        (lambda x: x.sin().detach() + (x - x.detach()), r"backward at .* gradient of weight_ih"),
    ],
)
def test_a_wrong_translation_is_caught(monkeypatch, fault, words):
    monkeypatch.setitem(OF_FLOATS, "sin", fault)
    with pytest.raises(ValueError, match=words):
        traced_cell_loop(lambda hs: hs[-1].sin().sum())


def test_a_gradient_that_is_only_rounding_is_no_fault():
    rnn, head = nn.GRU(2, 8), nn.Linear(8, 3)
    head.bias.data[0] = 15
    with pytorch.trace_steps(rnn, head) as run:
        nn.functional.cross_entropy(head(rnn(torch.randn(5, 2))[0]), torch.zeros(5).long()).backward()
    assert 0 < run.losses().sum() < 1e-5


def test_a_trace_that_grows_too_long_lets_the_run_go_on(monkeypatch):
    monkeypatch.setattr(tape, "MAX_OPS", 10)
    with pytest.warns(UserWarning, match="went past"):
        run, hs, _ = traced_cell_loop(lambda hs: hs[-1].sum())
    assert hs[0].grad.any()
    with pytest.raises(ValueError, match="went past"):
        run.states()


def test_a_backward_after_the_block_warns_once_at_its_line():
    rnn = nn.RNN(2, 3)
    with pytorch.trace_steps(rnn):
        loss = rnn(torch.randn(3, 1, 2))[0].square().mean()
    with pytest.warns(UserWarning, match="inside the block") as caught:
        loss.backward()
    assert [warning.filename for warning in caught] == [__file__]
    assert rnn.weight_hh_l0.grad.any()


def test_wrong_uses_of_the_trace():
    with pytest.raises(TypeError, match=r"use tr\.trace_steps"), pytorch.trace_steps(tr.nn.RNN(2, 3)):
        pass
    with pytest.raises(RuntimeError, match="nest"), pytorch.trace_steps(), pytorch.trace_steps():
        pass


def traced_by_ours(cell, x):
    with tr.trace_steps() as run:
        cell(x)
    run.states()


@pytest.mark.parametrize(
    "use",
    [
        traced_by_ours,
        lambda cell, x: tr.trace_steps(cell).__enter__(),
        lambda cell, x: tr.tensor(x),
        lambda cell, x: tr.stack([x, x]),
        lambda cell, x: tr.unroll(cell, x.detach()),
        lambda cell, x: tr.nn.Linear(2, 2)(x),
        lambda cell, x: tr.nn.Sequential(cell),
        lambda cell, x: optim.SGD(cell.parameters(), lr=1),
        lambda cell, x: viz.graph(x),
        lambda cell, x: viz.unrolled(cell),
        lambda cell, x: viz.step(cell, 0),
        lambda cell, x: viz.plot_loss_to_step(cell),
        lambda cell, x: testing.gradcheck(lambda x: x, [x]),
        lambda cell, x: testing.check_op(torch.tanh),
        lambda cell, x: testing.check_cell(cell, 2),
    ],
)
def test_our_other_functions_point_here(use):
    with pytest.raises((TypeError, ValueError), match=r"pytorch\.trace_steps\(model\)"):
        use(nn.RNNCell(2, 3).double(), randn(1, 2, requires_grad=True))


def test_our_detach_warns_that_it_does_not_cut_pytorchs_graph():
    with pytest.warns(UserWarning, match="leaves PyTorch's tensors"):
        tr.detach((randn(1), randn(1)))


def test_nothing_else_imports_torch():
    code = "import sys, tinygrad_rnn.cli, tinygrad_rnn.testing, tinygrad_rnn.viz; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

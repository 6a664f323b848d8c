"""Users' own loops, chunks and updates, and asking about them in PyTorch's terms."""

import copy
import gc
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

import tinygrad_rnn as tr
from tests.pytorch.runs import assert_close, assert_states, chain, kept, links, numbers, randn, traced_cell_loop
from tests.test_source import unpacked
from tinygrad_rnn import pytorch, viz

pytestmark = pytest.mark.filterwarnings("error", "ignore:Using `torch.compile")


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Sequential(nn.Linear(5, 3), nn.Mish()).double()

    def forward(self, x, h):
        return self.mix(torch.cat([x, h], 1))


def loop(cell, steps=4):
    h, hs = torch.zeros(2, 3).double(), []
    for x in randn(steps, 2, 2):
        h = kept(cell(x, h), hs)
    torch.stack(hs).square().sum().backward()
    return hs


def test_a_users_module_needs_no_mark():
    cell = Cell()
    with pytorch.trace_steps(cell) as run:
        hs = loop(cell)
    assert_states(run, hs)
    assert chain(4) <= links(run)
    assert_close(run.losses(), numbers(h.square().sum() for h in hs))


def test_ops_show_the_users_line(tmp_path):
    cell = Cell()
    with pytorch.trace_steps(cell) as run:
        loop(cell)
    page = unpacked(viz.walkthrough(run).save(tmp_path / "player.html").read_text("utf-8"))
    (line,) = set(re.findall(r'\w+\.py:\d+[^"]*', page))
    assert line.endswith("return self.mix(torch.cat([x, h], 1))")


@pytest.mark.parametrize("declared", [False, True])
def test_steps_of_bare_ops(declared):
    u, w = randn(2, 6, requires_grad=True), randn(3, 6, requires_grad=True)
    h, c, hs, cs, uses = randn(2, 3), randn(2, 3), [], [], []
    with pytorch.trace_steps(U=u, W=w) as run:
        for t, x in enumerate(randn(4, 2, 2)):
            with tr.step(t) as s:
                f, g = (x @ u + torch.einsum("bi,ij->bj", h, kept(w.clone(), uses))).split(3, 1)
                c = kept(f.sigmoid() * c + g.tanh(), cs)
                h = kept(f.cos() * nn.functional.softsign(c), hs)
                if declared:
                    s.state(h=h, memory=c)
        h.sum().backward()
    assert_states(run, hs)
    assert_states(run, cs, state="memory" if declared else "c")
    assert_close(run.weight_grads(w), numbers(use.grad for use in uses))
    assert {weight.name for weight in run.snapshot().weights} == {"U", "W"}


def test_bare_ops_need_no_mark():
    w, h, hs = randn(3, 3, requires_grad=True), randn(1, 3), []
    with pytorch.trace_steps() as run:
        for _ in range(3):
            h = kept((h @ w).tanh(), hs)
        h.sum().backward()
    assert_states(run, hs)


CUTS = {
    "detach": lambda h: h.detach(),
    "data": lambda h: h.data,
    "in place": lambda h: h.clone().detach_(),
    "with a gradient": lambda h: h.detach().requires_grad_(),
    "Variable": lambda h: torch.autograd.Variable(h.data),
    "NumPy": lambda h: torch.from_numpy(h.detach().numpy()),
}


def by_hand(cell):
    for weight in cell.parameters():
        weight.data.add_(weight.grad, alpha=-0.5)


def under_no_grad(cell):
    with torch.no_grad():
        for weight in cell.parameters():
            weight[:2] -= 0.5 * weight.grad[:2]


def by_optimizer(cell):
    nn.utils.clip_grad_norm_(cell.parameters(), 0.1)
    torch.optim.Adam(cell.parameters(), lr=0.3).step()


@pytest.mark.parametrize(
    ("cut", "update"), [*((cut, by_optimizer) for cut in CUTS), ("detach", by_hand), ("detach", under_no_grad)]
)
def test_chunks_with_an_update_between(cut, update):
    cell, h, hs, grads = nn.GRUCell(2, 3).double(), None, [], []
    with pytorch.trace_steps(cell) as run:
        for chunk in randn(3, 2, 2, 2):
            for x in chunk:
                h = kept(cell(x, h), hs)
            cell.zero_grad()
            h.square().sum().backward()
            grads.append(cell.weight_hh.grad.clone())
            update(cell)
            h = CUTS[cut](h)
    assert_states(run, hs)
    assert_close(run.weight_grads(cell.weight_hh).reshape(3, 2, 9, 3).sum(1), numbers(grads))
    assert chain(6, cut_before=(2, 4)) <= links(run)


def test_a_transposed_weight_sees_an_update():
    w, h, hs = nn.Parameter(randn(3, 3)), randn(1, 3), []
    with pytorch.trace_steps(W=w) as run:
        transposed = w.T
        for t in range(4):
            with tr.step(t):
                h = kept((h.detach() @ transposed).tanh(), hs)
            h.sum().backward()
            w.data *= 0.5
    assert_states(run, hs)
    assert_close(run.weight_grads(w).sum(0), numbers(w.grad))


def test_a_closure_that_an_optimizer_calls_is_traced():
    cell = Cell()
    optimizer, hs = torch.optim.SGD(cell.parameters(), lr=0.1), []
    with pytorch.trace_steps(cell) as run:
        optimizer.step(lambda: hs.extend(loop(cell)))
    assert_states(run, hs)


class ConvLSTMCell(nn.Module):
    def __init__(self):
        super().__init__()
        self.gates = nn.LazyConv2d(6, 3, padding=1, dtype=torch.float64)

    def forward(self, x, h, c):
        f, g, o = self.gates(torch.cat([x, h], 1)).split(2, 1)
        c = f.sigmoid() * c + g.tanh()
        return o.sigmoid() * c.tanh(), c


def test_a_lazy_convolutional_cell():
    cell, (h, c), hs = ConvLSTMCell(), randn(2, 1, 2, 4, 4), []
    with pytorch.trace_steps(cell) as run:
        for x in randn(3, 1, 1, 4, 4):
            h, c = cell(x, h, c)
            kept(h, hs)
        h.sum().backward()
    assert_states(run, hs)


def test_a_weight_that_is_made_anew_at_each_step_is_one_of_the_layers():
    cell = nn.utils.parametrizations.weight_norm(nn.RNNCell(2, 3).double(), "weight_hh")
    with pytorch.trace_steps(cell) as run:
        loop(cell)
    assert_close(run.snapshot().gradients.layer_norms[0], nn.utils.clip_grad_norm_(cell.parameters(), 1e9).item())


def test_a_compiled_cell_runs_as_python():
    cell = torch.compile(Cell(), backend="eager")
    with pytorch.trace_steps(cell) as run:
        hs = loop(cell)
    assert_states(run, hs)


def test_chores_inside_the_block():
    with pytorch.trace_steps() as run:
        cell = copy.deepcopy(Cell().float()).double()
        cell.load_state_dict(Cell().state_dict())
        hs = loop(cell)
        assert "tensor" in str(copy.deepcopy([h.detach() for h in hs]))
    assert_states(run, hs)


def test_checkpointing():
    cell = Cell()
    with pytorch.trace_steps(cell) as run:
        hs = loop(lambda x, h: checkpoint(cell, x, h, use_reentrant=False))
    assert_states(run, hs)


def test_backward_with_given_gradients():
    cell, h, hs = nn.RNNCell(2, 3).double(), None, []
    with pytorch.trace_steps(cell) as run:
        for x in randn(3, 1, 2):
            h = kept(cell(x, h), hs)
        torch.autograd.backward([hs[0], hs[1].sum()], [randn(1, 3), None], retain_graph=True)
        h.backward(randn(1, 3))
    assert_states(run, hs)


def test_questions_take_pytorchs_objects():
    encoder, decoder, head = nn.GRU(2, 3), nn.GRU(2, 3), nn.Linear(3, 1)
    with pytorch.trace_steps(encoder=encoder, decoder=decoder) as run:
        out, _ = decoder(torch.randn(2, 1, 2), encoder(torch.randn(3, 1, 2))[1])
        first, second = head(out).flatten()
        (first + second).backward(retain_graph=True)
    assert_close(run.states(of=decoder), numbers(out))
    (expected,) = torch.autograd.grad(first, encoder.weight_hh_l0)
    np.testing.assert_allclose(run.weight_grads(encoder.weight_hh_l0, loss=first).sum(0), expected, atol=1e-6)
    assert "decoder.weight_hh_l0" in [weight.name for weight in run.snapshot().weights]
    assert "encoder.weight_hh_l0" in viz.unrolled(run, weight=encoder.weight_hh_l0, loss=first).source
    assert "decoder.weight_ih_l0" in viz.step(run, 3, of=decoder).source
    assert "Linear.weight" in viz.graph(first, run).source
    assert isinstance(run.diagnose(), list)
    with pytest.raises(ValueError, match="another model"):
        run.weight_grads(nn.GRU(2, 3).weight_hh_l0)


def test_a_question_inside_the_block_adds_nothing_to_the_run():
    cell = Cell()
    with pytorch.trace_steps(cell) as run:
        hs = loop(cell)
        inside = run.jacobians(of=cell)
    assert_close(run.jacobians(), inside)
    assert_states(run, hs)


def test_a_finished_trace_holds_none_of_the_users_tensors():
    cell = Cell()
    with pytorch.trace_steps(cell) as run:
        states = [weakref.ref(h) for h in loop(cell)]
    gc.collect()
    assert [state() for state in states] == [None] * 4
    assert len(run.state_grads()) == 4


def test_another_thread_is_left_out():
    cell = Cell()
    with pytorch.trace_steps(cell) as run, ThreadPoolExecutor(1) as pool:
        pool.submit(loop, Cell(), 2).result()
        hs = loop(cell)
    assert_states(run, hs)


def test_scores_that_are_masked_through_data():
    def loss(hs):
        scores = hs[-1] @ randn(3, 5)
        scores.data.masked_fill_(torch.arange(5) > 2, -torch.inf)
        return scores.softmax(1).square().sum()

    run, hs, _ = traced_cell_loop(loss)
    assert_states(run, hs)


def test_a_mask_that_is_made_by_resizing():
    run, hs, _ = traced_cell_loop(lambda hs: (hs[-1] * hs[0].data.new().resize_(2, 1).bernoulli_(0.9)).sum())
    assert_states(run, hs)


def test_a_generator_given_by_position_is_drawn_from_once():
    traced, plain = torch.Generator().manual_seed(0), torch.Generator().manual_seed(0)
    traced_cell_loop(lambda hs: (hs[-1] * torch.poisson(torch.ones(2, 3), traced)).sum())
    torch.poisson(torch.ones(2, 3), plain)
    assert torch.equal(traced.get_state(), plain.get_state())


@pytest.mark.parametrize("parametrize", [parametrizations.orthogonal, parametrizations.weight_norm])
def test_a_parametrized_cell_has_a_share_at_each_step(parametrize):
    cell, xs = parametrize(torch.nn.RNNCell(2, 3).double(), "weight_hh"), randn(4, 2, 2)
    copies = [copy.deepcopy(cell) for _ in xs]

    def backward(cells, h=None):
        for one, x in zip(cells, xs):
            h = one.forward(x, h)
        h.square().sum().backward()

    with pytorch.trace_steps(cell) as run:
        backward([cell] * 4)
    backward(copies)
    for weight, *untied in zip(cell.parameters(), *(one.parameters() for one in copies)):
        assert_close(run.weight_grads(weight), numbers(one.grad for one in untied))


@pytest.mark.parametrize("pool", [lambda y: y.max(2).values, lambda y: torch.nn.functional.max_pool1d(y, 9)])
def test_a_loss_after_max_pooling_counts_at_the_last_step(pool):
    torch.manual_seed(0)
    rnn = torch.nn.GRU(3, 2)
    with pytorch.trace_steps(rnn) as run:
        (loss := pool(rnn(torch.randn(9, 3, 3))[0].permute(1, 2, 0)).square().sum()).backward()
    assert run.losses().tolist() == pytest.approx([0] * 8 + [loss.item()])


def test_a_new_tensor_owes_nothing_to_the_tensor_that_made_it():
    rnn = torch.nn.GRU(3, 2)
    with pytorch.trace_steps(rnn) as run:
        out = rnn(torch.randn(4, 3))[0]
        (losses := (out * out.new_tensor([2.0, 3.0])).square().sum(1)).sum().backward()
    assert run.losses().tolist() == pytest.approx(losses.tolist())
    assert len(run.snapshot().links) == 3 + 4  # along the layer, and up to each loss


@pytest.mark.parametrize("times", [torch.sparse.mm, torch.matmul, lambda A, h: A.t().to_dense().T @ h])
def test_a_fixed_sparse_matrix(times):
    A, W, h, hs = randn(3, 3).relu().to_sparse(), randn(2, 2, requires_grad=True), randn(3, 2), []
    with pytorch.trace_steps(W=W) as run:
        for x in randn(4, 3, 2):
            h = kept((x + times(A, h) @ W).tanh(), hs)
        h.sum().backward()
    assert_states(run, hs)


@pytest.mark.filterwarnings("error")
def test_tensors_that_are_read_as_plain_numbers():
    W, hs = randn(2, 2, requires_grad=True), []
    with pytorch.trace_steps(W=W) as run, tr.step(0):
        h = torch.full((2,), W.detach()[0, 0], dtype=torch.float64) + torch.tensor([randn(), randn()])
        kept((h @ W).tanh(), hs).sum().backward()
    assert_states(run, hs)


def test_a_choice_that_goes_through_a_list_is_fed_back():
    model = torch.nn.ModuleList([torch.nn.Embedding(5, 3), torch.nn.GRUCell(3, 3), torch.nn.Linear(3, 5)])
    (embed, cell, head), token, h = model, torch.tensor([0]), None
    with pytorch.trace_steps(model) as run:
        for _ in range(4):
            h = cell(embed(token), h)
            token = torch.tensor([head(h).argmax()])
        h.sum().backward()
    assert [link.kind for link in run.snapshot().links].count("fed back") == 3

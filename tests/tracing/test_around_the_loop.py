"""Losses, shares and links outside the cells. The oracle is the engine's backward(), on untied weights."""

from contextlib import nullcontext

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.tracing.runs import along, grads, links, randn, upward, values, weight
from tinygrad_rnn import nn
from tinygrad_rnn.tracing import probing

pytestmark = pytest.mark.filterwarnings("error")
T, BATCH, SIZE = 4, 2, 3


@tr.op
def own_relu(x):
    return np.where(x > 0, x, 0), lambda g: (np.where(x > 0, g, 0),)


# How the loss splits

LENGTHS, STEP_WEIGHTS = np.array([4.0, 2.0]), np.array([1.0, 2.0, 3.0, 4.0])
LOSSES = {  # from the errors e, of shape (T, BATCH): the loss, and each step's part of it in NumPy
    "a mean for each row": (lambda e: (e.sum(0) / LENGTHS).mean(), lambda e: (e / LENGTHS).mean(1)),
    "weights by a dot": (lambda e: tr.tensor(STEP_WEIGHTS) @ e.sum(1), lambda e: STEP_WEIGHTS * e.sum(1)),
    "chunks stacked": (lambda e: tr.stack([e[:1].mean(), e[1:].mean()]).sum(), lambda e: e.mean(1) / [1, 3, 3, 3]),
    "a mean added to each": (lambda e: (e + (e**2).mean()).mean(), lambda e: (e + e**2).mean(1) / T),
    "max pooled": (lambda e: e.max(0).values.sum(), lambda e: [0, 0, 0, e.max(0).sum()]),
    "the top two": (lambda e: e.topk(2, 0).values.sum(), lambda e: [0, 0, 0, np.sort(e, 0)[-2:].sum()]),
    "copied and cast": (lambda e: e.sum().clone().float(), lambda e: e.sum(1)),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_splits_through_every_linear_op(name):
    loss_of, parts_of = LOSSES[name]
    with tr.trace_steps() as run:
        errors = (nn.RNN(SIZE, SIZE).double()(randn(T, BATCH, SIZE))[0] ** 2).sum(-1)
        loss_of(errors).backward()
    np.testing.assert_allclose(run.losses(), parts_of(errors.detach().numpy()))


def test_a_users_op_keeps_the_steps_apart_where_it_is_zero_too():
    with tr.trace_steps() as run:
        low, _ = nn.RNN(SIZE, 8).double()(randn(T, BATCH, SIZE))
        high, _ = nn.RNN(8, SIZE).double()(own_relu(low))
        errors = own_relu(1 - high)
        errors.sum().backward()
    assert links(run) == along(0, range(T)) | along(1, range(T)) | upward(0, 1, range(T)) | upward(1, "out", range(T))
    np.testing.assert_allclose(run.losses(), errors.detach().numpy().sum((1, 2)))


def test_a_users_op_on_a_batch_of_one_needs_no_probe_for_each_element(monkeypatch):
    monkeypatch.setattr(probing, "MAX_PROBES", 0)
    with tr.trace_steps() as run:
        own_relu(1 - nn.RNN(SIZE, SIZE, batch_first=True).double()(randn(1, T, SIZE))[0]).sum().backward()
    assert links(run) == along(0, range(T)) | upward(0, "out", range(T))


def test_causal_attention_links_each_loss_to_its_past_alone():
    with tr.trace_steps() as run:
        h, _ = nn.GRU(SIZE, SIZE).double()(randn(T, SIZE))
        future = np.triu(np.ones((T, T), bool), 1)
        (F.softmax((h @ h.T).masked_fill(future, -np.inf), -1) @ h).sum().backward()
    assert links(run) == along(0, range(T)) | {((0, k), ("out", t)) for t in range(T) for k in range(t + 1)}


# Which step a share belongs to


@pytest.mark.parametrize("fed_back", [False, True])
@pytest.mark.parametrize("root", [False, True])
def test_an_output_weights_share_is_at_the_step_that_used_it(fed_back, root):
    cell, V, xs = nn.GRUCell(SIZE, SIZE).double(), weight(SIZE, SIZE), randn(T, BATCH, SIZE)

    def train(heads):
        y, h, total = xs[0], None, 0
        for x, head in zip(xs, heads):
            h = cell(y if fed_back else x, h)
            y = h @ head
            total = total + ((y - 1) ** 2).mean()
        (total.sqrt() if root else total).backward()

    untied = [nn.Parameter(V.detach()) for _ in range(T)]
    train(untied)
    with tr.trace_steps() as run:
        train([V] * T)
    np.testing.assert_allclose(run.weight_grads(V), grads(untied))


def test_shares_that_cancel_to_rounding_pass_the_audit():
    cell, key, memory, h = nn.GRUCell(SIZE, SIZE), nn.Linear(SIZE, SIZE), tr.randn(5, SIZE), None
    with tr.trace_steps() as run:
        hs = [h := cell(x, h) for x in tr.randn(T, SIZE)]
        sum((tr.stack([h @ key(m) for m in memory]).softmax(0) @ memory).square().sum() for h in hs).backward()
    np.testing.assert_allclose(run.weight_grads(key.bias), 0, atol=1e-5)  # a softmax ignores what is added to all


# Numbers that must agree


def test_a_warm_up_by_hand_gets_no_gradient():
    W, h = weight(SIZE, SIZE), randn(BATCH, SIZE)
    with tr.trace_steps() as run:
        for t in range(T):
            with tr.step(t), tr.no_grad() if t < 2 else nullcontext():
                h = (h @ W).tanh()
        h.sum().backward()
    assert (run.state_grad_norms() > 0).tolist() == [False, False, True, True]


def test_the_bound_is_of_the_weights_that_each_step_used():
    rnn, state = nn.RNN(SIZE, SIZE).double(), None
    sizes = []
    with tr.trace_steps() as run:
        for x in randn(2, 2, SIZE):
            sizes.append(np.linalg.norm(rnn.weight_hh_l0.detach().numpy(), 2))
            _, state = rnn(x, state)
            rnn.weight_hh_l0.data = 0.1 * rnn.weight_hh_l0.data
    first, second = sizes
    np.testing.assert_allclose(run.singular_value_bound(rnn.weight_hh_l0), [first * second**2, second**2, second, 1])


def test_named_values_come_by_step():
    gru, x = nn.GRU(SIZE, SIZE).double(), randn(T, BATCH, SIZE)
    with tr.trace_steps() as run:
        out, _ = gru(x)
    w_ih, w_hh, b_ih, b_hh = (parameter.detach().numpy()[:SIZE] for parameter in gru.parameters())
    before = np.concatenate([np.zeros((1, BATCH, SIZE)), out.detach().numpy()[:-1]])
    reset = 1 / (1 + np.exp(-(x.numpy() @ w_ih.T + b_ih + before @ w_hh.T + b_hh)))
    np.testing.assert_allclose(run.values("reset gate r"), reset)
    with pytest.raises(ValueError, match="update gate z"):
        run.values("forget gate f")


# Ops outside the loop


@tr.op
def smoothed(signs, x):
    """Each step, with its sign, plus half of the one before."""
    y = signs * x + np.insert(x[:-1], 0, 0, 0) / 2
    return y, lambda g: (None, signs * g + np.insert(g[1:], len(g) - 1, 0, 0) / 2)


def test_a_users_op_that_mixes_steps_links_only_those_that_it_mixes():
    with tr.trace_steps() as run:
        h, _ = nn.RNN(SIZE, SIZE).double()(randn(T, BATCH, SIZE))
        mixed = smoothed(2 * (h > 0).long() - 1, h)
        (mixed**2).sum().backward()
    from_the_step_before = {((0, t - 1), ("out", t)) for t in range(1, T)}
    assert links(run) == along(0, range(T)) | upward(0, "out", range(T)) | from_the_step_before
    np.testing.assert_allclose(run.losses(), (mixed.detach().numpy() ** 2).sum((1, 2)))


@tr.op
def own_product(x, w):
    return x @ w, lambda g: (g @ w.T, np.tensordot(x, g, ([0, 1], [0, 1])))


@pytest.mark.parametrize(
    ("use", "shape"),
    [(lambda h, w: h * w, (SIZE,)), (lambda h, w: h + w, (1, SIZE)), (own_product, (SIZE, 2)),
     (lambda h, w: h @ w, (SIZE,))],
)  # fmt: skip
def test_a_weight_that_meets_all_the_steps_at_once_has_a_share_at_each(use, shape):
    rnn, x, w = nn.RNN(SIZE, SIZE).double(), randn(T, BATCH, SIZE), weight(*shape)
    untied = [nn.Parameter(w.detach()) for _ in range(T)]
    sum((use(h[None], own) ** 2).sum() for h, own in zip(rnn(x)[0], untied)).backward()
    with tr.trace_steps() as run:
        (use(rnn(x)[0], w) ** 2).sum().backward()
    np.testing.assert_allclose(run.weight_grads(w), grads(untied))


@pytest.mark.parametrize("choose", [lambda y: y.argmax(-1), lambda y: y.topk(1)[1][..., 0], lambda y: (y > 0).sum(-1)])
def test_choices_made_for_all_the_steps_at_once_stay_with_their_steps(choose):
    lower, table, upper = nn.RNN(SIZE, SIZE).double(), nn.Embedding(SIZE + 1, SIZE).double(), nn.RNN(SIZE, 2).double()
    with tr.trace_steps() as run:
        upper(table(choose(lower(randn(T, BATCH, SIZE))[0])))[0].sum().backward()
    snapshot = run.snapshot()
    closed = {(link.source, link.target) for link in snapshot.links if link.passage == "choice"}
    assert closed == {(f"cell_0_{t}", f"cell_1_{t}") for t in range(T)}
    assert not run.state_grads(0).any()


def test_an_embedding_that_the_output_also_reads_gets_both_gradients_at_its_step():
    E, W, ids = weight(5, SIZE), weight(SIZE, SIZE), [0, 2, 2, 4]

    def train(tables):
        h, total = tr.ones(SIZE).double(), 0
        for t, table in enumerate(tables):
            with tr.step(t):
                x = table[ids[t]]
                h = (x + h @ W).tanh()
                total = total + ((h + x) ** 2).sum()
        total.backward()

    untied = [nn.Parameter(E.detach()) for _ in ids]
    train(untied)
    with tr.trace_steps() as run:
        train([E] * T)
    np.testing.assert_allclose(run.weight_grads(E), grads(untied))
    assert links(run) == along(0, range(T)) | upward(0, "out", range(T))


def test_outputs_that_are_written_into_one_tensor_keep_their_steps():
    cell, h, out = nn.GRUCell(SIZE, SIZE).double(), None, tr.zeros(T, BATCH, SIZE).double()
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(T, BATCH, SIZE)):
            out[t] = h = cell(x, h)
        (out**2).sum().backward()
    assert links(run) == along(0, range(T)) | upward(0, "out", range(T))
    np.testing.assert_allclose(run.losses(), (out.detach().numpy() ** 2).sum((1, 2)))


def test_a_value_that_is_named_between_the_cells_comes_by_step():
    cell, h, named = nn.GRUCell(SIZE, SIZE).double(), None, []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            h = cell(x, h)
            named.append((2 * h).named("twice"))
    np.testing.assert_array_equal(run.values("twice"), values(named))

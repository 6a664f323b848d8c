"""Programs that are easy to misread. The oracle is the engine's backward(), on retained states and untied weights."""

from contextlib import nullcontext

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.tracing.runs import along, links, randn, upward
from tinygrad_rnn import nn

pytestmark = pytest.mark.filterwarnings("error")
T, BATCH, SIZE = 4, 2, 3


def weight(*shape):
    return nn.Parameter(0.6 * randn(*shape))


def kept(tensor, among):
    tensor.retain_grad()
    among.append(tensor)
    return tensor


def values(tensors):
    return np.array([tensor.detach().numpy() for tensor in tensors])


def grads(tensors):
    return np.array([tensor.grad.numpy() for tensor in tensors])


@tr.op
def own_relu(x):
    return np.where(x > 0, x, 0), lambda g: (np.where(x > 0, g, 0),)


# Which tensor is the state


@pytest.mark.parametrize("marked", [False, True])
def test_a_padding_mask_does_not_swap_h_and_c(marked):
    cell, hs, cs = nn.LSTMCell(SIZE, SIZE).double(), [], []
    h = c = 0 * randn(BATCH, SIZE)
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(T, BATCH, SIZE)):
            with tr.step(t) if marked else nullcontext():
                m = tr.tensor([[1.0], [float(t < 2)]]).double()
                h2, c2 = cell(x, (h, c))
                h, c = kept(m * h2 + (1 - m) * h, hs), kept(m * c2 + (1 - m) * c, cs)
        h.sum().backward()
    np.testing.assert_allclose(run.states()[:, 0], values(hs)[:, 0])
    np.testing.assert_allclose(run.states(state="c")[:, 0], values(cs)[:, 0])
    np.testing.assert_allclose(run.state_grads()[:, 0], grads(hs)[:, 0])


@pytest.mark.parametrize("also", ["a forecast fed back", "the last state kept", "the state before last"])
def test_what_else_a_step_hands_on_is_not_h(also):
    U, W, V, hs = weight(SIZE, SIZE), weight(SIZE, SIZE), weight(SIZE, SIZE), []
    x = randn(BATCH, SIZE)
    h = last = older = 0 * x
    with tr.trace_steps() as run:
        for t in range(T):
            with tr.step(t):
                skip = older @ V if also == "the state before last" else 0
                older, h = h, kept((x @ U + h @ W + skip).tanh(), hs)
                x = x + h @ V if also == "a forecast fed back" else randn(BATCH, SIZE)
                last = tr.where(tr.tensor([[True], [t < 2]]), h, last)
        ((last if also == "the last state kept" else h) + x).sum().backward()
    np.testing.assert_allclose(run.states(), values(hs))
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def two_states(declare):
    W, fast, slow = weight(SIZE, SIZE), [], []
    a = b = randn(BATCH, SIZE)
    with tr.trace_steps() as run:
        for t in range(T):
            with tr.step(t) as s:
                a = kept((a @ W).tanh(), fast)
                b = kept(0.9 * b + 0.1 * a, slow)
                if declare:
                    s.state(slow=b, fast=a)
        b.sum().backward()
    return run, fast, slow


def test_a_loop_with_two_readings_names_the_line_to_add():
    with pytest.warns(UserWarning, match=r"s\.state\(h=h\)"):
        two_states(declare=False)[0].states()


def test_a_declared_state_is_taken_as_it_is():
    run, fast, slow = two_states(declare=True)
    np.testing.assert_allclose(run.states(), values(slow))
    np.testing.assert_allclose(run.state_grads(state="fast"), grads(fast))


def test_a_state_is_declared_by_name():
    with tr.trace_steps(), tr.step(0) as s, pytest.raises(TypeError, match="by name"):
        s.state(h=np.zeros(2))


# Which ops are a step


class Elman(nn.Module):
    def __init__(self):
        self.both, self.head = nn.Linear(2 * SIZE, SIZE).double(), nn.Linear(SIZE, 5).double()

    def forward(self, x, h):
        h = self.both(tr.cat([x, h], -1)).tanh()
        return self.head(h), h


def test_a_module_that_is_called_on_its_own_output_needs_no_mark():
    model, h, hs, losses = Elman(), 0 * randn(BATCH, SIZE), [], []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            logits, h = model(x, h)
            kept(h, hs)
            losses.append(F.cross_entropy(logits, tr.tensor([0, 4])))
        sum(losses).backward()
    assert links(run) == along(0, range(T)) | upward(0, "out", range(T))
    np.testing.assert_allclose(run.state_grads(), grads(hs))
    np.testing.assert_allclose(run.losses(), values(losses))


@pytest.mark.parametrize("marked", [False, True])
def test_two_cells_in_each_step_are_two_rows(marked):
    W, cell = weight(SIZE, SIZE), nn.GRUCell(SIZE, SIZE).double()
    lower, low, high = nn.RNNCell(SIZE, SIZE).double(), randn(BATCH, SIZE), None
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(T, BATCH, SIZE)):
            if marked:
                with tr.step(t):
                    low = (x + low @ W).tanh()
                with tr.step(t):
                    high = cell(low, high)
            else:
                low = lower(x, low)
                high = cell(low, high)
        high.sum().backward()
    assert links(run) == along(0, range(T)) | along(1, range(T)) | upward(0, 1, range(T)) | upward(1, "out", [T - 1])


def test_a_loop_of_bare_ops_must_be_marked():
    W, h = weight(SIZE, SIZE), randn(BATCH, SIZE)
    with tr.trace_steps() as alone:
        for _ in range(T):
            h = (h @ W).tanh()
    with pytest.raises(ValueError, match=r"tr\.step\(t\)"):
        alone.states()

    with tr.trace_steps() as beside_a_layer:
        h = nn.GRU(SIZE, SIZE).double()(randn(T, BATCH, SIZE))[0][-1]
        for _ in range(T):
            h = (h @ W).tanh()
    with pytest.warns(UserWarning, match="ran outside every step"):
        beside_a_layer.states()


def test_a_slow_upper_layer_stands_above_the_steps_that_it_reads():
    fast, slow = nn.GRUCell(SIZE, SIZE).double(), nn.GRUCell(SIZE, SIZE).double()
    low = high = None
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(6, BATCH, SIZE)):
            low = fast(x, low)
            if t % 2:
                high = slow(low, high)
        high.sum().backward()
    assert links(run) == along(0, range(6)) | along(1, [1, 3, 5]) | upward(0, 1, [1, 3, 5]) | upward(1, "out", [5])


# How the loss splits

LENGTHS, STEP_WEIGHTS = np.array([4.0, 2.0]), np.array([1.0, 2.0, 3.0, 4.0])
LOSSES = {  # from the errors e, of shape (T, BATCH): the loss, and each step's part of it in NumPy
    "a mean for each row": (lambda e: (e.sum(0) / LENGTHS).mean(), lambda e: (e / LENGTHS).mean(1)),
    "weights by a dot": (lambda e: tr.tensor(STEP_WEIGHTS) @ e.sum(1), lambda e: STEP_WEIGHTS * e.sum(1)),
    "chunks stacked": (lambda e: tr.stack([e[:1].mean(), e[1:].mean()]).sum(), lambda e: e.mean(1) / [1, 3, 3, 3]),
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

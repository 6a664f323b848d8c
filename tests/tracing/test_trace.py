"""A trace's numbers, against the engine's own and against the formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.tracing.runs import classify, column, randn
from tinygrad_rnn import nn


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-13)


def step_losses(layer, head, x, y):
    logits = head(layer(x)[0])
    return [F.cross_entropy(logits[t], y[t], reduction="sum") for t in range(len(x))]


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("options", [{}, {"window": 3}, {"lengths": [2, 4]}])
def test_the_shares_add_up_to_every_gradient(kind, options):
    layer = kind(3, 4, 2, dropout=0.3, bidirectional="window" not in options, learn_initial_state=True).double()
    run, head, *_ = classify(layer, **options)
    for p in [*layer.parameters(), *head.parameters()]:
        assert run.weight_grads(p).shape == (4, *p.shape)
        close(run.weight_grads(p).sum(0), p.grad)


def test_each_share_and_state_gradient_is_that_of_an_untied_model():
    lstm = nn.LSTM(3, 4).double()
    run, head, x, y = classify(lstm)
    cells, state, states, loss = [nn.LSTMCell(3, 4).double() for _ in x], None, [], 0
    for cell, x_t, y_t in zip(cells, x, y):
        cell.load_state_dict({name.removesuffix("_l0"): p for name, p in lstm.named_parameters()})
        states.append(state := cell(x_t, state))
        state[0].retain_grad()
        state[1].retain_grad()
        loss = loss + F.cross_entropy(head(state[0]), y_t, reduction="sum")
    loss.backward()
    for name, p in lstm.named_parameters():
        close(run.weight_grads(p), [getattr(cell, name.removesuffix("_l0")).grad for cell in cells])
    for i, name in enumerate("hc"):
        close(run.states(state=name), [state[i].detach() for state in states])
        close(run.state_grads(state=name), [state[i].grad for state in states])


def test_the_arrows_out_of_a_cell_carry_what_the_formula_says():
    rnn = nn.RNN(3, 4, num_layers=2).double()
    run, head, _, y = classify(rnn)
    da = run.state_grads(1) * (1 - run.states(1) ** 2)
    p = F.softmax(head(run.states(1)), -1).detach().numpy() - F.one_hot(y, 5).numpy()
    sent = {
        (1, True): da @ rnn.weight_hh_l1.detach().numpy(),
        (0, False): da @ rnn.weight_ih_l1.detach().numpy(),
        (1, False): p @ head.weight.detach().numpy(),
    }
    checked = 0
    data = run.snapshot()
    for number, link in enumerate(data.links):
        if (key := (data.layers[data.cells[link.source].layer].depth, link.kind == "state")) in sent:
            close(data.gradients.links[number], sent[key][column(link.target)])
            checked += 1
    assert checked == 3 + 4 + 4


def test_a_state_that_is_also_an_input_gets_each_gradient_on_its_own_arrow():
    w = randn(2, 2, requires_grad=True)
    with tr.trace_steps() as run:
        last = tr.unroll(nn.RNNCell(2, 2).double(), randn(2, 2))[1]
        tr.unroll(lambda x, h: 3 * h + 4 * x + w[0], [last * 1], last * 1)[0].sum().backward()
    data = run.snapshot()
    norms = {
        link.kind == "state": np.linalg.norm(data.gradients.links[number])
        for number, link in enumerate(data.links)
        if column(link.source) == 1
    }
    close([norms[True], norms[False]], np.sqrt(2) * np.array([3, 4]))


@pytest.mark.parametrize("before_the_trace", [False, True])
def test_shares_are_followed_through_a_transpose_and_an_embedding(before_the_trace):
    w, embed, ids = randn(3, 3, requires_grad=True), nn.Embedding(4, 3).double(), tr.tensor([2, 0, 2])

    def traced(transposed_inside):
        early = (w.T, embed(ids)) if before_the_trace else None
        with tr.trace_steps() as run:
            w_t, xs = early or (w.T, embed(ids))
            out, _ = tr.unroll(lambda x, h: (x + h @ (w.T if transposed_inside else w_t)).tanh(), xs, randn(3) * 0 + 1)
            (out**2).sum().backward()
        return run

    run = traced(False)
    shares = run.weight_grads(embed.weight)
    close(shares.sum(0), embed.weight.grad)
    assert [np.flatnonzero(share.any(1)).tolist() for share in shares] == [[2], [0], [2]]
    close(run.weight_grads(w), traced(True).weight_grads(w))


def test_a_gradient_from_no_step_is_reported():
    rnn = nn.RNN(3, 4).double()
    w = rnn.weight_hh_l0
    with tr.trace_steps() as run:
        (rnn(randn(4, 3))[0].sum() + 0.1 * (w**2).sum()).backward()
    with pytest.warns(UserWarning, match="weight_grad_remainder"):
        shares = run.weight_grads(w)
    close(run.weight_grad_remainder(w), 0.2 * w.detach())
    close(shares.sum(0) + run.weight_grad_remainder(w), w.grad)


def test_the_table_has_both_splits_as_its_margins():
    gru = nn.GRU(3, 4).double()
    run, head, x, y = classify(gru)
    w = gru.weight_hh_l0
    table = run.weight_grads_by_loss(w)
    close(table.sum(0), run.weight_grads(w))
    close(run.loss_to_step(w), np.linalg.norm(table, axis=(2, 3)))
    for t, loss in enumerate(step_losses(gru, head, x, y)):
        gru.zero_grad()
        loss.backward(retain_graph=True)
        close(table[t].sum(0), w.grad)
        close(run.losses()[t], loss.item())


def test_truncation_shows_as_blocks():
    run, *_ = classify(nn.RNN(3, 4).double(), steps=6, window=3)
    t, k = np.indices((6, 6))
    assert ((run.loss_to_step() > 0) == ((k <= t) & (k // 3 == t // 3))).all()


def test_a_loss_is_chosen_by_its_step_or_by_its_tensor():
    rnn = nn.RNN(3, 4).double()
    with tr.trace_steps() as run:
        losses = [(h**2).sum() for h in rnn(randn(5, 3))[0]]
        sum(losses).backward()
    close(run.state_grads(loss=-1), run.state_grads(loss=losses[4]))
    close(run.weight_grads(rnn.weight_hh_l0, loss=2), run.weight_grads(rnn.weight_hh_l0, loss=losses[2]))
    close(sum(run.state_grads(loss=t) for t in range(5)), run.state_grads())


def test_vanished_float32_gradients_have_a_norm():
    rnn = nn.RNN(1, 2, bias=False)
    rnn.weight_hh_l0.data = 0.1 * np.eye(2)
    with tr.trace_steps() as run:
        rnn(tr.zeros(31, 1))[0][-1].sum().backward()
    assert_allclose(run.state_grad_norms(), np.sqrt(2) * 0.1 ** np.arange(30, -1, -1), rtol=1e-4)


@pytest.mark.parametrize("row", [0, 1])
def test_the_jacobian_is_the_product_of_the_steps(row):
    rnn = nn.RNN(3, 4).double()
    run, *_ = classify(rnn, steps=6)
    w, h = rnn.weight_hh_l0.detach().numpy(), run.states()[:, row]
    expected = [np.eye(4)]
    for t in range(5, 0, -1):
        expected.insert(0, expected[0] @ np.diag(1 - h[t] ** 2) @ w)  # the latest step stands on the left
    close(run.jacobians(row=row), expected)
    bound = run.singular_value_bound(rnn.weight_hh_l0)
    close(bound, np.linalg.norm(w, 2) ** np.arange(5, -1, -1))
    assert (run.singular_values(row=row)[:, 0] <= bound * (1 + 1e-12)).all()


def test_the_jacobian_of_any_cell_matches_finite_differences():
    cell, xs = nn.LSTMCell(2, 3).double(), randn(4, 2)
    with tr.trace_steps() as run:
        tr.unroll(cell, xs)
    h, c = run.states()[0], run.states(state="c")[0]

    def last_h(h):
        return tr.unroll(cell, xs[1:], (tr.tensor(h), tr.tensor(c)))[1][0].detach().numpy()

    columns = [(last_h(h + nudge) - last_h(h - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(3)]
    assert_allclose(run.jacobians()[0], np.transpose(columns), atol=1e-8)


@pytest.mark.parametrize("traced_window", [None, 4])
def test_truncation_errors_are_those_of_really_truncating(traced_window):
    def gradient(window):
        tr.manual_seed(3)
        lstm = nn.LSTM(3, 4, num_layers=2).double()
        return classify(lstm, steps=7, window=window)[0], lstm.weight_hh_l0

    full, windows = gradient(None)[1].grad.numpy(), [1, 2, 3, 7]
    expected = [np.linalg.norm(gradient(k)[1].grad.numpy() - full) / np.linalg.norm(full) for k in windows]
    run, weight = gradient(traced_window)
    close(run.truncation_errors(weight, windows), expected)


def test_a_trace_follows_a_later_backward_and_changes_no_error():
    rnn = nn.RNN(3, 4)
    with tr.trace_steps() as run:
        loss = rnn(tr.randn(4, 3))[0].sum()
    with pytest.raises(ValueError, match="backward"):
        run.state_grads()
    loss.backward()
    assert_allclose(run.weight_grads(rnn.bias_hh_l0).sum(0), rnn.bias_hh_l0.grad, atol=1e-5)
    with pytest.raises(RuntimeError, match="detach"):
        loss.backward()


def test_updates_between_chunks_do_not_change_what_was_recorded():
    rnn, x = nn.RNN(3, 4).double(), randn(4, 3)
    optimizer, total = tr.optim.SGD(rnn.parameters(), lr=0.5), 0

    def chunk_loss(x, h):
        out, h = rnn(x, h)
        return (out**2).sum(), h

    with tr.trace_steps() as run:
        for _ in tr.truncated_bptt(chunk_loss, x, window=2):
            total = total + rnn.weight_hh_l0.grad
            optimizer.step()
            optimizer.zero_grad()
    close(run.weight_grads(rnn.weight_hh_l0).sum(0), total)


def test_errors_name_the_remedy():
    with tr.trace_steps() as empty:
        (tr.randn(2) @ tr.randn(2, 2, requires_grad=True)).tanh()
    with pytest.raises(ValueError, match=r"empty.*tr\.step"):
        empty.states()
    run, *_ = classify(nn.RNN(3, 4, bidirectional=True).double())
    for ask, message in [
        (lambda: run.weight_grads(nn.Linear(2, 2).weight), "never used weight"),
        (lambda: run.states(1), r"layer= from \[0\]"),
        (lambda: run.states(state="c"), r"state= from \['h'\]"),
        (lambda: run.state_grads(loss=9), "steps 0 to 3"),
        (lambda: run.jacobians(), "one direction"),
        (lambda: run.states(of=nn.RNN(1, 1)), "No step"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()

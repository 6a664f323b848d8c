"""In a loop marked with `tr.step`, the state is found from the edges."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import along, column, links, randn, upward
from tinygrad_rnn import nn

T = range(4)


def weights(*shapes):
    return [randn(*shape, requires_grad=True) for shape in shapes]


def check_states(run, hs, **which):
    np.testing.assert_array_equal(run.states(**which), [h.detach().numpy() for h in hs])
    np.testing.assert_allclose(run.state_grads(**which), [h.grad.numpy() for h in hs], atol=1e-12)


def kept(h, hs):
    h.retain_grad()
    hs.append(h)
    return h


@pytest.mark.parametrize("steps", [2, 4])
@pytest.mark.parametrize("fed_back", [False, True])
def test_the_output_and_the_running_loss_are_not_taken_for_the_state(steps, fed_back):
    u, w, v, xs = weights((3, 3), (3, 3), (3, 3), (steps, 2, 3))
    u, w = u.named("u"), w.named("w")
    h, y, loss, hs = tr.zeros(2, 3).double(), randn(2, 3), 0, []
    with tr.trace_steps() as run:
        for t in range(steps):
            with tr.step(t):
                h = kept(tr.tanh((y if fed_back else xs[t]) @ u + h @ w), hs)
                y = h @ v
                loss = loss + (y**2).mean()
        loss.backward()
    check_states(run, hs)
    assert links(run) == along(0, range(steps)) | upward(0, "out", range(steps))
    assert [weight.name for weight in run.snapshot().weights] == ["u", "w"]
    assert run.losses().sum() == pytest.approx(loss.item())
    for weight in (u, w, v):
        np.testing.assert_allclose(run.weight_grads(weight).sum(0), weight.grad, atol=1e-12)


def test_an_lstm_by_hand_has_h_and_c():
    (w,), h, c, hs, cs = weights((5, 12)), randn(3), randn(3), [], []
    with tr.trace_steps() as run:
        for t in T:
            with tr.step(t):
                i, f, g, o = (tr.cat([h, randn(2)]) @ w).chunk(4)
                c = kept(f.sigmoid() * c + i.sigmoid() * g.tanh(), cs)
                h = kept(o.sigmoid() * c.tanh(), hs)
        (h**2).sum().backward()
    check_states(run, hs)
    check_states(run, cs, state="c")


def test_a_state_that_is_one_number():
    w, h, loss, hs = tr.tensor(0.5, requires_grad=True), tr.tensor(1.0), 0, []
    with tr.trace_steps() as run:
        for t in T:
            with tr.step(t):
                h = kept(w * h + 1.0, hs)
                loss = loss + h**2
        loss.backward()
    check_states(run, hs)


@pytest.mark.parametrize("t_restarts", [False, True])
def test_chunks_with_a_backward_each(t_restarts):
    cell, h, hs = nn.GRUCell(2, 3), None, []
    with tr.trace_steps() as run:
        for start in (0, 2):
            for t in range(start, start + 2):
                with tr.step(t - start * t_restarts):
                    h = kept(cell(tr.randn(2), h), hs)
            (h**2).sum().backward()
            h = h.detach()
    check_states(run, hs)
    assert links(run) == along(0, T) | upward(0, "out", [1, 3])


@pytest.mark.parametrize("interleaved", [False, True])
def test_two_layers_in_either_order(interleaved):
    cells, xs, states = [nn.RNNCell(3, 3), nn.RNNCell(3, 3)], tr.randn(4, 3), [[None], [None]]
    order = sorted([(t, layer) for t in T for layer in (0, 1)], key=lambda at: at if interleaved else at[::-1])
    with tr.trace_steps() as run:
        for t, layer in order:
            if layer and not interleaved and t == 0:
                xs = tr.stack(states[0][1:])
            with tr.step(t, layer):
                x = states[0][-1] if layer and interleaved else xs[t]
                kept(cells[layer](x, states[layer][-1]), states[layer])
        states[1][-1].sum().backward()
    assert links(run) == along(0, T) | along(1, T) | upward(0, 1, T) | upward(1, "out", [3])
    check_states(run, states[0][1:], layer=0)
    check_states(run, states[1][1:], layer=1)


@pytest.mark.parametrize("t", [-1, 0.5, "0"])
def test_a_step_is_a_whole_number_from_zero(t):
    with pytest.raises(ValueError, match="count from 0"):
        tr.step(t)


@pytest.mark.parametrize(
    "collect",
    [lambda total, h: 0.9 * total + (h**2).sum(), lambda total, h: tr.maximum(total, h),
     lambda total, h: tr.cat([total, h])],
)  # fmt: skip
@pytest.mark.parametrize("update", [lambda h, a: tr.tanh(h + a), lambda h, a: h + a])
def test_no_running_total_is_taken_for_the_state(collect, update):
    (u,), h, total, hs = weights((3, 3)), randn(3), randn(3), []
    with tr.trace_steps() as run:
        for t in T:
            with tr.step(t):
                h = kept(update(h, u @ randn(3)), hs)
                total = collect(total, h)
        total.sum().backward()
    check_states(run, hs)


@pytest.mark.parametrize("window", [1, 2])
@pytest.mark.parametrize("joined_outside", [False, True])
def test_short_chunks_of_column_vectors(window, joined_outside):
    def traced(window):
        tr.manual_seed(0)
        (w, v), h, hs = weights((3, 5), (2, 3)), randn(3, 1), []
        with tr.trace_steps() as run:
            for chunk in randn(5, 2, 1).chunk(-(-5 // window)):
                loss, h = 0, h.detach()
                for t, x in enumerate(chunk):
                    z = tr.cat([h, x]) if joined_outside else None
                    with tr.step(t):
                        h = kept(tr.tanh(w @ (tr.cat([h, x]) if z is None else z)), hs)
                        loss = loss + ((v @ h) ** 2).sum()
                loss.backward()
        return run, w, hs

    (run, w, hs), (whole, whole_w, _) = traced(window), traced(5)
    check_states(run, hs)
    assert [column(link.target) for link in run.snapshot().links if link.passage == "cut"] == list(
        range(window, 5, window)
    )
    error = np.linalg.norm(w.grad - whole_w.grad) / np.linalg.norm(whole_w.grad)
    np.testing.assert_allclose(run.truncation_errors(w, [window]), error)
    np.testing.assert_allclose(whole.jacobians()[3], (1 - hs[4].detach() ** 2) * w.detach()[:, :3])


def test_an_evaluation_beside_the_training_is_left_out():
    gru = nn.GRU(2, 3)
    with tr.trace_steps() as run:
        gru(tr.randn(4, 1, 2))[0].sum().backward()
        with tr.no_grad():
            gru(tr.randn(6, 5, 2))
    assert run.state_grads().shape == (4, 1, 3)

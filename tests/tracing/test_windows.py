"""`truncation_errors` against the same program with a detach at the start of each window."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import grads, kept, randn, values, weight
from tinygrad_rnn import nn, viz

WINDOWS = [1, 2, 3, 4]


def backward(kind, U, W, batches, window=None):
    U.grad = None
    for xs in batches:
        h = g = xs[0].cos()
        loss = 0
        for t, x in enumerate(xs):
            if window and t % window == 0:
                h, g = h.detach(), g.detach()
            if kind == "a score before the update":
                loss = loss + (h**2).sum()
            h = (x @ (W if kind == "a slow layer" else U) + h @ W).tanh()
            if kind == "a slow layer" and t % 3 == 0:
                g = (h + g @ U).tanh()
            loss = loss + ((h + g) ** 2).sum()
        loss.backward()
    return U.grad.numpy()


@pytest.mark.parametrize("sequences", [1, 3])
@pytest.mark.parametrize("kind", ["plain", "a score before the update", "a slow layer"])
def test_each_sequence_is_cut_from_its_own_start_for_all_that_a_step_reads(kind, sequences):
    program = kind, weight(3, 3), weight(3, 3), randn(sequences, 5, 2, 3)
    with tr.trace_steps() as run:
        full = backward(*program)
    errors = [np.linalg.norm(backward(*program, window) - full) / np.linalg.norm(full) for window in WINDOWS]
    np.testing.assert_allclose(run.truncation_errors(program[1], WINDOWS), errors, atol=1e-12)


def test_a_walkthrough_refuses_a_window_that_it_cannot_draw():
    with tr.trace_steps() as run:
        backward("a score before the update", weight(3, 3), weight(3, 3), randn(1, 4, 1, 3))
    with pytest.raises(ValueError, match="window"):
        viz.walkthrough(run, window=2)[0]


def test_a_diagnosis_counts_windows_within_a_sequence():
    rnn = nn.RNN(2, 2)
    with tr.trace_steps() as run:
        for first, second in tr.randn(3, 2, 3, 1, 2):
            rnn(second, rnn(first)[1].detach())[1].sum().backward()
    (finding,) = [finding for finding in run.diagnose() if finding.kind == "truncated"]
    assert (finding.numbers["window"], finding.numbers["window needed"]) == (3, 6)


def test_a_gradient_that_is_handed_across_a_cut_is_no_loss():
    w, xs, states = weight(3, 3), randn(4, 3), []

    def loss_and_state(xs, h):
        loss = 0
        for x in xs:
            h = kept(tr.tanh(x + h @ w), states)
            loss = loss + h.sum()
        return loss, h

    with tr.trace_steps() as run:
        first, h = loss_and_state(xs[:2], tr.zeros(3, dtype=tr.float64))
        cut = h.detach().requires_grad_()
        loss_and_state(xs[2:], cut)[0].backward()
        first.backward(retain_graph=True)
        h.backward(cut.grad)
    states.clear()
    loss_and_state(xs, tr.zeros(3, dtype=tr.float64))[0].backward()
    np.testing.assert_allclose(run.losses(), values(states).sum(1))
    np.testing.assert_allclose(run.state_grads(), grads(states))

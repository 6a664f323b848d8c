"""Runs with two readings, and questions with no answer, are errors that say what to do."""

from contextlib import nullcontext

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import randn, weight
from tinygrad_rnn import nn

pytestmark = pytest.mark.filterwarnings("error")
T, BATCH, SIZE = 4, 2, 3


@pytest.mark.parametrize(("marked", "remedy"), [(False, "around one window"), (True, r"tr.step\(t - start\)")])
def test_windows_that_overlap(marked, remedy):
    w, xs, states = weight(SIZE, SIZE), randn(6, BATCH, SIZE), {0: randn(BATCH, SIZE)}
    with tr.trace_steps() as run:
        for start in 0, 2:
            h = states[start].detach()
            for t in range(start, start + 4):
                with tr.step(t) if marked else nullcontext():
                    states[t + 1] = h = tr.tanh(xs[t] + h @ w)
            h.sum().backward()
    with pytest.raises(ValueError, match=remedy):
        run.states()


def test_two_marks_of_one_step_that_may_be_layers_or_steps():
    def traced(**second):
        with tr.trace_steps() as run:
            with tr.step(0):
                h = tr.tanh(randn(SIZE) @ weight(SIZE, 2))
            with tr.step(**second):
                tr.tanh(h @ weight(2, 4))
        return run

    with pytest.raises(ValueError, match=r"tr.step\(0, layer=1\)` or `tr.step\(1\)"):
        traced(t=0).states()
    assert traced(t=0, layer=1).states(1).shape == (1, 4)
    assert traced(t=1).snapshot().steps == 2


def test_one_marked_step_with_two_activations():
    with tr.trace_steps() as run, tr.step(0):
        tr.tanh(randn(SIZE) @ weight(SIZE, SIZE)) * tr.sigmoid(randn(SIZE))
    with pytest.raises(ValueError, match=r"s.state\(h=h\)"):
        run.states()


def test_two_layers_whose_steps_are_joined_in_a_shuffled_order():
    first, second, xs = nn.GRU(SIZE, SIZE).double(), nn.GRU(SIZE, SIZE).double(), randn(5, BATCH, SIZE)
    with tr.trace_steps() as run:
        (first(xs)[0] * second(xs)[0][[2, 4, 0, 3, 1]]).sum().backward()
    with pytest.raises(ValueError, match="which way time runs"):
        run.losses()


def test_a_metric_beside_the_loss_before_backward():
    with tr.trace_steps() as run:
        out, _ = nn.GRU(SIZE, SIZE).double()(randn(T, BATCH, SIZE))
        loss, _ = (out**2).mean(), out.abs().mean()
    with pytest.raises(ValueError, match="which number is the loss"):
        run.losses()
    loss.backward()
    np.testing.assert_allclose(run.losses().sum(), loss.item())


def test_a_weight_that_multiplies_the_sum_of_the_steps_is_in_no_one_steps_loss():
    scale = weight()
    with tr.trace_steps() as run:
        (scale * nn.GRU(SIZE, SIZE).double()(randn(T, BATCH, SIZE))[0].sum()).backward()
    with pytest.raises(ValueError, match="multiplies a sum over the steps"):
        run.weight_grads(scale, loss=1)


QUESTIONS = {
    "no row 5": lambda run, rnn, other: run.jacobians(of=rnn.weight_hh_l0, row=5),
    "side by side": lambda run, rnn, other: run.jacobians(),
    "square W_hh": lambda run, rnn, other: run.singular_value_bound(rnn.weight_ih_l0),
    "no part 'c'": lambda run, rnn, other: run.states(state="c"),
    "at no step": lambda run, rnn, other: run.weight_grads(other),
    "list of windows": lambda run, rnn, other: run.truncation_errors(rnn.weight_hh_l0, [0]),
    "one-number tensor": lambda run, rnn, other: run.state_grads(loss=other),
}


@pytest.mark.parametrize("words", QUESTIONS)
def test_a_question_with_no_answer(words):
    rnn, other = nn.RNN(2, SIZE, bidirectional=True).double(), weight(SIZE)
    with tr.trace_steps() as run:
        (rnn(randn(T, BATCH, 2))[0].sum() + (other**2).sum()).backward()
    with pytest.raises(ValueError, match=words):
        QUESTIONS[words](run, rnn, other)

"""Watchers nest."""

import numpy as np

import tinygrad_rnn as tr
from tinygrad_rnn import nn, testing
from tinygrad_rnn.tensors.watchers import Recorder


def test_each_watcher_sees_the_ops_of_its_own_block():
    x = tr.ones(2)
    with Recorder().watching() as outer:
        x.exp()
        with Recorder().watching() as inner:
            x.log()
        with Recorder().watching(alone=True) as apart:
            x.tanh()
    assert [[call.op for call in r.calls] for r in (outer, inner, apart)] == [["exp", "log"], ["log"], ["tanh"]]


def test_a_trace_inside_a_trace():
    rnn = nn.RNN(2, 3)
    with tr.trace_steps() as outer:
        first, h = rnn(tr.randn(2, 1, 2))
        with tr.trace_steps() as inner:
            second, _ = rnn(tr.randn(3, 1, 2), h)
    np.testing.assert_array_equal(inner.states(), second.detach())
    np.testing.assert_array_equal(outer.states(), tr.cat([first, second]).detach())


def test_a_trace_inside_a_check_runs_in_float64():
    rnn, runs = nn.RNN(2, 3), []

    def traced(x):
        with tr.trace_steps() as run:
            runs.append(run)
            return rnn(x)[0]

    assert testing.gradcheck(traced, [tr.randn(3, 1, 2)])
    assert runs[0].states().dtype == np.float64


def test_a_check_inside_a_trace_leaves_no_steps_in_it():
    rnn = nn.RNN(2, 3)
    with tr.trace_steps() as run:
        rnn(tr.randn(2, 1, 2))
        testing.gradcheck(rnn, [tr.randn(3, 1, 2)])
    assert len(run.states()) == 2

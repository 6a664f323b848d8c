import gc

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import classify, randn
from tinygrad_rnn import marks, nn
from tinygrad_rnn.tracing import probing, tape


@pytest.mark.parametrize(
    ("limit", "most", "fused"), [("MAX_OPS", 100, 0), ("MAX_BYTES", 40_000, 0), ("MAX_BYTES", 40_000, 1)]
)
def test_a_trace_around_a_training_stops_and_the_training_goes_on(limit, most, fused, monkeypatch):
    monkeypatch.setattr(tape, limit, most)
    if fused:
        monkeypatch.setattr(marks, "MAX_CELLS_AS_EQUATIONS", 0)
    lstm, x = nn.LSTM(3, 4).double(), randn(5, 2, 3)
    with pytest.warns(UserWarning, match="around a whole training") as warned, tr.trace_steps() as run:
        for _ in range(10):
            lstm(x)[0].sum().backward()
    assert len(warned) == 1
    ten_times = lstm.weight_hh_l0.grad.numpy()
    lstm.zero_grad()
    lstm(x)[0].sum().backward()
    np.testing.assert_allclose(ten_times, 10 * lstm.weight_hh_l0.grad.numpy())
    with pytest.raises(ValueError, match="Trace one batch"):
        run.states()


def test_a_huge_table_is_refused_with_a_way_to_its_norms():
    lstm = nn.LSTM(3, 128).double()
    with pytest.raises(ValueError, match=r"would take 537 MB.*loss_to_step"):
        classify(lstm, steps=32, batch=1)[0].weight_grads_by_loss(lstm.weight_hh_l0)


def test_an_op_too_wide_to_probe_is_refused(monkeypatch):
    @tr.op
    def running_sum(x):
        return x.cumsum(0), lambda g: (g[::-1].cumsum(0)[::-1],)

    monkeypatch.setattr(probing, "MAX_PROBES", 3)
    with tr.trace_steps() as run:
        (running_sum(nn.RNN(3, 4).double()(randn(5, 3))[0]) ** 2).sum().backward()
    with pytest.raises(ValueError, match="running_sum mixes steps"):
        run.losses()


def test_a_trace_leaves_the_cycle_collector_as_it_was_even_if_a_question_is_refused():
    before = gc.get_threshold()
    run = classify(nn.RNN(3, 4).double())[0]
    run.states()
    with pytest.raises(ValueError, match="no such layer"):
        run.states(5)
    with pytest.raises(ValueError, match="has no loss"):
        run.state_grads(loss=99)
    assert gc.get_threshold() == before

import gc
import pickle
import tracemalloc

import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tests.diagnosis.planted import rnn_with_gain, series, shares_left, traced
from tinygrad_rnn import nn, optim


def test_every_third_update_is_noted_and_the_training_is_the_same():
    rnn, twin, x = rnn_with_gain(0.8), rnn_with_gain(0.8), series(6)
    twin.load_state_dict(rnn.state_dict())
    log, expected = tr.ReachLog(every=3), {}
    optimizer = optim.SGD([*rnn.parameters(), *twin.parameters()], lr=0.001)
    for update in range(7):
        expected[update] = shares_left(twin, x)
        optimizer.zero_grad()
        ((twin(x)[0] - 1) ** 2).sum().backward()
        with log.watching():
            ((rnn(x)[0] - 1) ** 2).sum().backward()
            optimizer.step()
    assert list(log) == list(pickle.loads(pickle.dumps(log))) == [0, 3, 6]
    for update, shares in log.items():
        assert_allclose(shares, expected[update])
    assert_allclose(rnn.weight_hh_l0.detach().numpy(), twin.weight_hh_l0.detach().numpy())


@pytest.mark.parametrize("layer", [nn.GRU, nn.LSTM])
def test_fused_steps_give_what_the_equations_give(layer):
    rnn, x = layer(2, 3, num_layers=2, bidirectional=True).double(), series(6)

    def loss():
        return (rnn(x, lengths=[6, 2, 6, 4])[0] ** 2).sum()

    log = tr.ReachLog(of=rnn.weight_hh_l0_reverse)
    with log.watching():
        loss().backward()
    assert_allclose(log[0], traced(loss).gradient_reach(of=rnn.weight_hh_l0_reverse))


def test_a_trace_around_it_still_sees_the_gates():
    cell, log, state = nn.LSTMCell(2, 3).double(), tr.ReachLog(), None
    with tr.trace_steps() as run, log.watching():
        for x in series(3):
            state = cell(x, state)
        state[0].sum().backward()
    assert run.values("forget gate f").shape == (3, 4, 3)
    assert_allclose(log[0], run.gradient_reach())


def test_only_the_summaries_stay_in_memory():
    lstm, x, log = nn.LSTM(2, 32).double(), series(10, 64), tr.ReachLog(every=1)

    def bytes_after(updates):
        for _ in range(updates):
            with log.watching():
                lstm(x)[0].sum().backward()
        return tracemalloc.get_traced_memory()[0]

    gc.disable()  # a trace must go at once, and not at the next collection
    tracemalloc.start()
    try:
        early, late = bytes_after(2), bytes_after(5)
    finally:
        tracemalloc.stop()
        gc.enable()
    one_runs_states = 10 * 64 * 32 * 8
    assert late - early < one_runs_states


def test_mistakes_are_explained():
    with pytest.raises(ValueError, match="every must be an integer"):
        tr.ReachLog(every=0)
    with pytest.raises(ValueError, match="no recurrent step ran"), tr.ReachLog().watching():
        pass

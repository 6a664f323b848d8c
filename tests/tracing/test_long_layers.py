"""A long layer is recorded as fused steps. Every answer is the one that its equations would have given."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import randn
from tinygrad_rnn import marks, nn, optim, viz

LAYERS = {
    "ReLU RNN": lambda: nn.RNN(3, 4, 2, "relu", dropout=0.3),
    "GRU without bias": lambda: nn.GRU(3, 4, bias=False, bidirectional=True),
    "LSTM": lambda: nn.LSTM(3, 4, 2, learn_initial_state=True),
}


def traced(make):
    """A warm-up and two chunks, with padding, and an update in between."""
    tr.manual_seed(0)
    layer = make().double()
    optimizer = optim.SGD(layer.parameters(), lr=0.5)
    with tr.trace_steps() as run:
        with tr.no_grad():
            _, state = layer(randn(2, 2, 3))
        for lengths in None, [3, 2]:
            out, state = layer(randn(3, 2, 3), tr.detach(state), lengths=lengths)
            (out**2).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    return run, layer


@pytest.fixture(params=LAYERS.values(), ids=LAYERS)
def both(request, monkeypatch):
    as_equations = traced(request.param)
    monkeypatch.setattr(marks, "MAX_CELLS_AS_EQUATIONS", 0)
    return as_equations, traced(request.param)


def test_the_arrays_are_the_same(both):
    def answers(run, layer):
        inner = {nn.RNN: "a", nn.GRU: "update gate z", nn.LSTM: "forget gate f"}[type(layer)]
        weight = layer.weight_hh_l0
        inside = run.values(inner), run.jacobians(of=weight), run.truncation_errors(weight, [1, 2])
        return *inside, run.states(), run.state_grads(), run.weight_grads(weight), run.losses()

    for expected, found in zip(*[answers(*one) for one in both]):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_the_pictures_and_findings_are_the_same(both):
    def pictures(run, layer):
        frames, opened = viz.walkthrough(run), viz.step(run, 6, of=layer.weight_hh_l0)
        cells = [line for line in viz.unrolled(run).source.splitlines() if 'class="cell"' in line]
        return cells, opened.source, frames[3].source, frames[-3].source, str(run.diagnose())

    assert pictures(*both[1]) == pictures(*both[0])


def test_what_is_recorded_after_a_question_is_spelled_out_too():
    lstm, steps = nn.LSTM(1, 2).double(), marks.MAX_CELLS_AS_EQUATIONS + 1
    with tr.trace_steps() as run:
        _, state = lstm(randn(steps, 1))
        assert len(run.values("output gate o")) == steps
        out, _ = lstm(randn(2, 1), state)
    gate, c = run.values("output gate o"), run.states(state="c")
    np.testing.assert_allclose((gate * np.tanh(c))[-2:, 0], out.detach().numpy())

import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import classify
from tests.viz.svg import elements, needs_graphviz, texts
from tinygrad_rnn import nn, viz

pytestmark = needs_graphviz


def test_a_graph_shows_values_and_gradients_by_step_with_its_weight_once():
    w, h = tr.tensor(3.0, requires_grad=True).named("w"), tr.tensor(2.0)
    for t in range(2):
        with tr.step(t):
            h = (w * h).named(f"h{t}")
    h.backward()
    figure = viz.graph(h)
    assert [lines for _, lines in elements(figure, "weight")] == [["w", "3.00", "grad 12.0"]]
    assert texts(figure, "value") == ["h0", "6.00", "grad 3.00"]
    assert texts(figure, "cluster") == ["step 0 of layer 0", "step 1 of layer 0"]


def test_a_trace_supplies_the_numbers_of_large_tensors():
    x = tr.ones(10, 10, requires_grad=True)
    with tr.trace_steps() as run:
        loss = (2 * x).sum()
        loss.backward()
    assert texts(viz.graph(loss), "value") == ["10 × 10"]
    assert texts(viz.graph(loss, run), "value") == ["10 × 10", "norm 20.0", "grad norm 10.0"]


def test_with_a_trace_each_use_of_a_weight_shows_its_term_of_the_sum():
    w = tr.tensor(3.0, requires_grad=True)
    with tr.trace_steps() as run:
        y = w * (w * 2 + 1)
        y.backward()
    assert sorted(text.strip() for text in texts(viz.graph(y, run), "forward")) == ["grad 6.00", "grad 7.00"]


def test_short_lived_temporaries_are_distinct_nodes():
    x = tr.tensor(1.0, requires_grad=True)
    for _ in range(20):
        x = x * 1.5 + 1
    assert len(elements(viz.graph(x), "op")) == 40


def test_a_large_graph_is_refused_with_a_pointer_to_the_grid():
    x = tr.tensor(1.0, requires_grad=True)
    for _ in range(301):
        x = -x
    with pytest.raises(ValueError, match=r"300 ops.*viz\.unrolled"):
        viz.graph(x)


def test_an_lstm_step_shows_its_gates_and_the_cell_states_path():
    run, *_ = classify(nn.LSTM(3, 4).double())
    figure = viz.step(run, 1)
    assert {"input gate i", "forget gate f", "candidate g", "output gate o"} <= set(texts(figure, "value"))
    labels = {name: lines[0] for kind in ("op", "input", "state") for name, lines in elements(figure, kind)}
    heavy = [line.split()[:3:2] for line in figure.source.splitlines() if 'penwidth="3"' in line]
    assert [[labels[end] for end in ends] for ends in heavy] == [["cₜ₋₁", "×"], ["×", "+"], ["+", "cₜ"]]
    with pytest.raises(ValueError, match="0 to 3"):
        viz.step(run, 4)

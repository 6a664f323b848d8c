import re

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import classify
from tests.viz.svg import elements, needs_graphviz, texts
from tinygrad_rnn import nn, viz
from tinygrad_rnn.viz import style
from tinygrad_rnn.viz.text import number

pytestmark = needs_graphviz


def edges(figure, kind):
    return {tuple(name.split("->")) for name, _ in elements(figure, kind) if "->" in name}


def test_each_cell_shows_the_runs_own_numbers():
    rnn = nn.RNN(3, 4, num_layers=2).double()
    run, *_ = classify(rnn)
    cells = dict(elements(viz.unrolled(run, weight=rnn.weight_hh_l1), "cell"))
    assert len(cells) == 8
    for t, (dh, dw) in enumerate(zip(run.state_grad_norms(1), run.weight_grad_norms(rnn.weight_hh_l1))):
        assert cells[f"cell_1_{t}"][1:] == [f"dh {number(dh)}", f"dWₜ {number(dw)}"]
    assert [line.split(" = ")[1] for line in texts(viz.unrolled(run), "loss")] == list(map(number, run.losses()))


def test_at_a_cut_the_value_crosses_and_the_gradient_meets_a_bar():
    figure = viz.unrolled(classify(nn.RNN(3, 4).double(), window=2)[0])
    assert ("cell_0_1", "cell_0_2") in edges(figure, "forward")
    heads = {head for tail, head in edges(figure, "gradient") if tail == "cell_0_2"}
    assert heads and heads <= {name for name, _ in elements(figure, "detach")}
    assert ("cell_0_1", "cell_0_0") in edges(figure, "gradient")


def test_one_loss_alone_is_the_only_one_that_sends():
    figure = viz.unrolled(classify(nn.RNN(3, 4).double())[0], loss=2)
    assert {tail for tail, _ in edges(figure, "gradient") if tail.startswith("output")} == {"output_2"}


def test_it_draws_without_gradients():
    with tr.trace_steps() as run:
        nn.LSTM(3, 4)(tr.randn(3, 3))
    for figure in viz.unrolled(run), viz.unrolled(classify(nn.LSTM(3, 4).double(), steps=3)[0], gradients=False):
        assert len(elements(figure, "cell")) == 3
        assert len(elements(figure, "forward")) == 2 * 3 + 3 + 3
        assert not elements(figure, "gradient")


def test_a_long_run_folds_and_the_user_chooses_the_steps():
    run, *_ = classify(nn.RNN(2, 2, num_layers=3).double(), steps=200, batch=1, window=50)
    shown = {int(name.split("_")[2]) for name, _ in elements(viz.unrolled(run, loss=120), "cell")}
    assert shown == {0, 1, 49, 50, 120, 197, 198, 199}  # the ends, the first cut and the chosen loss
    chosen = viz.unrolled(run, steps=[0, 99, 100, -1])
    assert {name.split("_")[2] for name, _ in elements(chosen, "cell")} == {"0", "99", "100", "199"}
    assert len(elements(chosen, "gap")) == 3 * 2
    assert "98 steps and 1 cut folded" in texts(chosen, "note")
    for steps in [200], [], [0.5]:
        with pytest.raises(ValueError, match="Choose"):
            viz.unrolled(run, steps=steps)


def test_nan_infinite_and_zero_gradients_are_named():
    w = tr.tensor(1.0, requires_grad=True)
    with np.errstate(all="ignore"), tr.trace_steps() as run:
        out, _ = tr.unroll(lambda x, h: w * x + 0 * h, tr.ones(3, 1), tr.ones(1))
        out.backward(np.array([[1], [np.inf], [0]]))
    assert {"NaN", "∞", "0"} <= set(texts(viz.unrolled(run), "gradient"))


def test_a_frozen_layer_says_so_and_shows_no_share():
    rnn = nn.RNN(3, 4).double().requires_grad_(False)
    figure = viz.unrolled(classify(rnn)[0])
    assert "frozen" in texts(figure, "weights")
    assert not any("dW" in line for line in texts(figure, "cell"))


def test_labels_are_drawn_even_where_the_input_is_no_tensor():
    u, w, h = tr.randn(2, 4, requires_grad=True), tr.randn(2, 2, requires_grad=True), tr.zeros(2)
    with tr.trace_steps() as run:
        for t, k in enumerate([0, 1, 2, 2]):
            with tr.step(t):
                h = tr.tanh(u[:, k] + w @ h)
    assert [line[-2] for line in texts(viz.unrolled(run, "hell"), "input")] == list("hell")


def test_labels_must_match_the_steps():
    with pytest.raises(ValueError, match=r"5 labels.*4 inputs"):
        viz.unrolled(classify(nn.RNN(3, 4).double())[0], "hello")


def test_the_folded_view_has_one_cell_and_one_loop_for_each_layer():
    figure = viz.folded(classify(nn.LSTM(3, 4, num_layers=2).double())[0])
    assert edges(figure, "forward") == {
        ("input_0", "cell_0"), ("cell_0", "cell_0"), ("cell_0", "cell_1"), ("cell_1", "cell_1"), ("cell_1", "output"),
    }  # fmt: skip
    assert sum("hₜ₋₁, cₜ₋₁" in line for line in texts(figure, "forward")) == 2


def test_every_colour_of_text_is_dark_enough_for_grey_print():
    def contrast_with_white(colour):
        rgb = np.array([int(part, 16) / 255 for part in re.findall("[0-9A-F]{2}", colour)])
        return 1.05 / (((rgb + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05)

    assert min(map(contrast_with_white, [style.GRADIENT, style.FORWARD, *style.LAYER_COLOURS])) > 4.5

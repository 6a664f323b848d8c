import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.tracing.runs import classify
from tinygrad_rnn import nn, viz

pytest.importorskip("matplotlib")


def test_several_runs_share_a_log_plot_and_their_names_stay_text():
    runs = {"_a $x^$": classify(nn.RNN(3, 4).double())[0], "b": classify(nn.LSTM(3, 4).double())[0]}
    plot = viz.plot_gradient_norms(runs, loss=-1)
    of_state, of_weights = plot.axes
    assert of_state.get_yscale() == of_weights.get_yscale() == "log"
    assert len(of_state.get_legend().get_texts()) == 3
    assert_allclose(of_state.lines[2].get_ydata(), runs["b"].state_grad_norms(state="c", loss=-1))
    assert_allclose(of_weights.lines[1].get_ydata(), runs["b"].weight_grad_norms(loss=-1))
    assert plot._repr_png_().startswith(b"\x89PNG")


def test_zeros_are_marked_where_a_log_scale_cannot_show_them():
    run, *_ = classify(nn.RNN(3, 4).double(), window=2)
    marks = viz.plot_gradient_norms(run, loss=-1).axes[0].texts
    assert [(mark.get_position()[0], mark.get_text()) for mark in marks] == [(0, "$0$"), (1, "$0$")]
    image = viz.plot_loss_to_step(run).axes.images[0].get_array()
    assert (np.ma.getmaskarray(image) == (run.loss_to_step() == 0)).all()


def test_the_bound_is_refused_for_a_gated_cell():
    gru = nn.GRU(3, 4).double()
    with pytest.raises(ValueError, match="vanilla"):
        viz.plot_singular_values(classify(gru)[0], gru.weight_hh_l0)


def test_without_matplotlib_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        viz.Plot()

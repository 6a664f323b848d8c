import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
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


def test_a_decoders_curves_stand_at_its_own_steps():
    encoder, decoder = nn.RNN(3, 4), nn.RNN(3, 4)
    with tr.trace_steps() as run:
        decoder(tr.randn(2, 1, 3), encoder(tr.randn(3, 1, 3))[1])[0].sum().backward()
    assert run.steps(of=decoder).tolist() == run.steps(decoder.weight_hh_l0).tolist() == [3, 4]
    for axes in [*viz.plot_gradient_norms(run, of=decoder).axes, viz.plot_singular_values(run, of=decoder).axes]:
        assert axes.lines[-1].get_xdata().tolist() == [3, 4]
    for plot in viz.plot_loss_to_step(run, of=decoder), viz.plot_loss_to_step(run, decoder.weight_hh_l0):
        assert np.argwhere(~plot.axes.images[0].get_array().mask).tolist() == [[3, 3], [4, 3], [4, 4]]


def test_the_bound_is_refused_for_a_gated_cell():
    gru = nn.GRU(3, 4).double()
    with pytest.raises(ValueError, match="vanilla"):
        viz.plot_singular_values(classify(gru)[0], gru.weight_hh_l0)


def test_without_matplotlib_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        viz.Plot()


def broken_run(how):
    rnn, x = nn.RNN(2, 4, nonlinearity="relu"), tr.randn(8, 2, 2).abs()
    if how == "NaN data":
        x[3] = np.nan
    else:
        rnn.weight_hh_l0.data = tr.eye(4) * {"NaN weights": np.nan, "overflow": 1e9}[how]
    with tr.trace_steps() as run, np.errstate(all="ignore"):
        (rnn(x)[0] ** 2).sum().backward()
    return run, rnn.weight_hh_l0


def words_in(plot):
    return " ".join(text.get_text() for text in plot.figure.findobj(lambda artist: hasattr(artist, "get_fontfamily")))


@pytest.mark.parametrize("how", ["NaN data", "NaN weights", "overflow"])
def test_a_broken_run_is_drawn_and_marked(how):
    run, weight = broken_run(how)
    plots = [viz.plot_gradient_norms(run), viz.plot_loss_to_step(run), viz.plot_truncation_errors(run, weight, [1, 2])]
    if how == "NaN weights":  # otherwise the Jacobians are finite
        plots.append(viz.plot_singular_values(run, weight))
    for plot in plots:
        plot.figure.draw_without_rendering()
        assert "NaN" in words_in(plot)
    assert {0.5 < text.get_position()[1] < 1 for text in plots[0].figure.axes[0].texts} == {True}


def test_a_broken_run_leaves_the_others_readable():
    good = classify(nn.RNN(3, 4).double())[0]
    plot = viz.plot_gradient_norms({"bad": broken_run("NaN data")[0], "good": good})
    plot.figure.draw_without_rendering()
    (low, high), norms = plot.axes[0].get_ylim(), good.state_grad_norms()
    assert norms.min() / 2 < low <= norms.min() and norms.max() <= high < 2 * norms.max()


@pytest.mark.parametrize("style", ["default", "dark_background"])
def test_every_line_stands_out_from_the_paper(style):
    import matplotlib.style
    from matplotlib.colors import to_rgb

    run = classify(nn.RNN(3, 4).double())[0]
    with matplotlib.style.context(style):
        axes, own = viz.plot_gradient_norms(dict.fromkeys("abcdef", run)).axes[0], viz.Plot().axes
        own.plot(np.eye(6))
    for line in [*axes.lines, *own.lines]:
        assert abs(np.mean(to_rgb(line.get_color())) - np.mean(axes.get_facecolor()[:3])) > 0.3


def test_korean_labels_borrow_a_font_that_has_them():
    from matplotlib.font_manager import fontManager, get_font

    files = {font.fname for font in fontManager.ttflist if "Last Resort" not in font.name}
    if not any(get_font(file).get_char_index(ord("한")) for file in files):
        pytest.skip("no Korean font is installed")
    run = classify(nn.RNN(3, 4).double())[0]
    plots = viz.plot_gradient_norms({"한국어": run}), viz.plot_values(run, "h", inputs="안녕하세")
    plots[0].axes[1].set(title="제목", xticks=[0], xticklabels=["눈금"])
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each box that it draws
        assert all(plot._repr_png_() for plot in plots)


def test_a_character_that_no_font_has_is_named(monkeypatch):
    monkeypatch.setattr("tinygrad_rnn.viz.fonts._installed", list)
    plot = viz.Plot()
    plot.axes.set_title("한")
    with pytest.warns(UserWarning) as caught:
        plot.figure.draw_without_rendering()
    assert "No font that matplotlib knows has 한. Install" in str(caught[0].message)

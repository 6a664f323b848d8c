import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tests.diagnosis.planted import lstm_slopes, rnn_states, rnn_with_gain, series, summed
from tests.tracing.runs import randn
from tinygrad_rnn import nn, viz

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.native


def images_of(plot):
    return {axes.get_title("left"): axes.images[0] for axes in plot.figure.axes if axes.images}


def labels_of(plot):
    (above,) = plot.figure.axes[0].child_axes
    return {label.get_position()[0]: label.get_text() for label in above.get_xticklabels()}


def test_an_lstms_gates_and_cell_state_share_a_figure():
    lstm, x = nn.LSTM(2, 3).double(), series(5)
    plot = viz.plot_values(summed(lstm, x), inputs="a $_\n", row=1)
    images, slopes = images_of(plot), lstm_slopes(lstm, x)
    assert list(images) == ["input gate i", "forget gate f", "candidate g", "output gate o", "c", "h"]
    f, c = images["forget gate f"].get_array(), images["c"].get_array()
    assert_allclose(f * (1 - f), slopes["forget gate f"][:, 1].T)
    assert_allclose(1 - np.tanh(c) ** 2, slopes["tanh(c)"][:, 1].T)
    assert_allclose(images["h"].get_array(), lstm(x)[0].detach().numpy()[:, 1].T)
    assert (images["forget gate f"].get_clim(), images["candidate g"].get_clim()) == ((0, 1), (-1, 1))
    assert labels_of(plot) == {0: "a", 1: "␣", 2: r"\$", 3: " _", 4: "↵"}
    assert plot._repr_png_().startswith(b"\x89PNG")


def test_two_directions_follow_each_other_and_padding_is_left_out():
    gru, x = nn.GRU(2, 3, bidirectional=True).double(), series(5, 2)
    table = images_of(viz.plot_values(summed(gru, x, lengths=[3, 5]), "h"))["h"].get_array()
    assert (table.mask == (np.arange(5) >= 3)).all()
    assert_allclose(table[:, :3], gru(x[:3, 0])[0].detach().numpy().T)


def test_a_decoder_keeps_its_steps_numbers():
    encoder, decoder = rnn_with_gain(1), rnn_with_gain(1)
    with tr.trace_steps() as run:
        decoder(series(2), encoder(series(3))[1])
    plot = viz.plot_values(run, "h", of=decoder, inputs=np.array([0.123456, 1e6]))
    assert labels_of(plot) == {3: "0.1235", 4: "1e+06"} and plot.axes.get_xlim() == (2.5, 4.5)


def test_a_textbook_cell_has_its_units_in_a_column():
    w, h, gates = nn.Parameter(randn(3, 3)), randn(3, 1), []
    with tr.trace_steps() as run:
        for t in range(4):
            with tr.step(t):
                gates.append((w @ h).sigmoid().named("gate"))
                h = gates[-1] * h
    assert_allclose(images_of(viz.plot_values(run, "gate"))["gate"].get_array(), tr.cat(gates, 1).detach().numpy())


def test_nan_is_crossed_out():
    rnn, x = rnn_with_gain(1, size=2), series(4, 1)
    x[2] = np.nan
    plot = viz.plot_values(summed(rnn, x), "h")
    assert_allclose(images_of(plot)["h"].get_array().filled(np.nan), rnn_states(rnn, x)[:, 0].T)
    assert sorted(plot.axes.collections[0].get_offsets().tolist()) == [[2, 0], [2, 1], [3, 0], [3, 1]]


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [(["forget"], {}, "Choose from .*'forget gate f'"), ([], {"inputs": "ab"}, "2 labels, but this layer has 3"),
     ([], {"row": 4}, "no row 4"), ([["c", "h"]], {}, "one by one")],
)  # fmt: skip
def test_a_wrong_choice_is_explained(names, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        viz.plot_values(summed(nn.LSTM(2, 3).double(), series(3)), *names, **options)


def test_reach_over_training():
    reaches = {100: 0.1 ** np.arange(6) * 2, 0: np.array([1, 0.01, 0.0001, 0]), 300: np.array([1, np.inf])}
    plot = viz.plot_gradient_reach(reaches)
    mesh, crosses = plot.axes.collections
    assert_allclose(mesh.get_array()[:, 0].filled(9), [0, -2, -4, 9, 9, 9])
    assert_allclose(mesh.get_array()[:, 1], np.log10(2) - np.arange(6))
    assert mesh.get_coordinates()[0, :, 0].tolist() == [-50, 50, 200, 400]
    assert_allclose(plot.axes.lines[0].get_xydata(), [[0, 1], [100, 3], [300, np.nan]])
    assert crosses.get_offsets().tolist() == [[300, 1]]
    assert viz.plot_gradient_reach({7: np.ones(1)})._repr_png_()


@pytest.mark.parametrize("reaches", [{}, [np.ones(3)], {"a": np.ones(3)}, {0: np.ones((2, 2))}, {0: "a run"}])
def test_reach_takes_only_summaries_by_update(reaches):
    with pytest.raises(ValueError, match=r"run.gradient_reach\(\)"):
        viz.plot_gradient_reach(reaches)

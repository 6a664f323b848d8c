"""The grid at the top of a walkthrough's frames, and the bars beneath it."""

import numpy as np

import tinygrad_rnn as tr
from tests.tracing.runs import randn
from tests.viz.dot import ends_in, nodes, statements
from tinygrad_rnn import nn, viz
from tinygrad_rnn.viz.frames.items import HEAT_COLOURS


def place(item):
    return tuple(map(float, item.attributes["pos"].rstrip("!").split(",")))


def test_a_regressions_box_shows_its_output():
    rnn, head = nn.RNN(2, 2).double(), nn.Linear(2, 1).double()
    with tr.trace_steps() as run:
        y = head(rnn(randn(2, 1, 2))[0])
        ((y - 3) ** 2).sum().backward()
    shown = [line for item in statements(viz.walkthrough(run)[-1]) for line in item.lines if line.startswith("ŷ = ")]
    assert [ends_in(text.replace("−", "-"), value) for text, value in zip(shown, y.flatten().tolist())] == [True] * 2


def test_each_bar_stands_over_its_own_step():
    rnn = nn.RNN(2, 2).double()
    with tr.trace_steps() as run:
        rnn(randn(3, 1, 2), randn(1, 1, 2))[0].sum().backward()
    items = [item for item in statements(viz.walkthrough(run, count_from=7)[-1]) if item.lines and not item.head]
    for step, norm in zip("789", run.weight_grad_norms(rnn.weight_hh_l0)):
        [(x, y)] = [place(item) for item in items if item.lines == [step] and item.attributes["class"] == "step"]
        above = [item for item in items if abs(place(item)[0] - x) < 1 and place(item)[1] > y]
        assert ends_in(min(above, key=lambda item: place(item)[1]).lines[0], norm)


def test_heat_maps_are_named_and_each_layer_has_its_own_scale():
    lower, upper = nn.RNN(2, 5).double(), nn.RNN(5, 5, bias=False).double()
    with tr.trace_steps() as run:
        upper(1e-6 * lower(randn(2, 1, 2))[0])[0].sum().backward()
    frame = [frame for frame in viz.walkthrough(run) if nodes(frame, "cell")][-1]
    names = sorted((-place(item)[1], item.lines[0]) for item in statements(frame) if item.lines in (["h"], ["dh"]))
    assert [name for _, name in names] == ["h", "h", "dh", "dh"] * 2
    for layer, band in enumerate(nodes(frame, "band").values()):  # each has a unit at its darkest
        own = [square for square in nodes(frame, "heat").values() if abs(place(square)[1] - place(band)[1]) < 30]
        assert {square.attributes["fillcolor"] for square in own} & set(HEAT_COLOURS[False]), layer


def test_the_heat_maps_of_a_sum_share_one_scale_and_a_gates_runs_to_1():
    cell = nn.GRU(2, 5).double()
    with tr.trace_steps() as run:
        (cell(randn(3, 2))[0].sum(1) * tr.tensor([1e-3, 1, 1e-3])).sum().backward()
    frames = viz.walkthrough(run)
    maps, squares = list(nodes(frames[-1], "map").values())[-4:], nodes(frames[-1], "heat").values()
    inside = [[one for one in squares if all(abs(a - b) < 60 for a, b in zip(place(one), place(box)))] for box in maps]
    assert not inside[2] and inside[1] and inside[3]  # step 3's share is a thousandth of step 2's

    forward = next(frame for frame in frames if "the cell makes h₁" in frame.source)
    items = list(statements(forward))
    [start] = [i for i, item in enumerate(items) if item.lines and item.lines[0].startswith("z = σ")]
    assert items[start].lines[0].endswith("(0 to 1)")
    reds = [int(item.attributes["fillcolor"][1:3], 16) for item in items[start + 1 : start + 6]]
    shades = (255 - np.array(reds)) / (255 - int(HEAT_COLOURS[False][0][1:3], 16))
    assert np.allclose(shades, run.values("update gate z")[0], atol=0.04)

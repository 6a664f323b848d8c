"""The numbers and widths in the pictures, against the same network written in NumPy."""

from functools import cache

import numpy as np
import pytest
from numpy.linalg import norm

import tinygrad_rnn as tr
from tests.viz.dot import edges, ends_in, nodes
from tinygrad_rnn import nn, viz

STEPS, LAYERS, BATCH, SIZE = 4, 2, 2, 2
WEIGHTS = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
GATES = ["input gate i", "forget gate f", "candidate g", "output gate o"]
each_network = pytest.mark.parametrize("kind", ["RNN", "LSTM"])
whole_and_cut = pytest.mark.parametrize("window", [STEPS, 2], ids=["whole", "cut"])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Network:
    """Two layers, a readout and a squared error, with the state detached after each `window` steps.

    In NumPy, each value passes through `at(place, value)`, where it can be nudged to find its gradient.
    A place is an arrow, (tail, head, lane), or something in a cell, (cell, name).
    """

    def __init__(self, kind, window):
        tr.manual_seed(0)
        random = np.random.default_rng(0)
        self.kind, self.window, self.lanes = kind, window, "hc" if kind == "LSTM" else "h"
        self.module = getattr(nn, kind)(SIZE, SIZE, LAYERS).double()
        self.weights = {name: weight.numpy() for name, weight in self.module.state_dict().items()}
        self.x, self.y = random.normal(size=(2, STEPS, BATCH, SIZE))
        self.start = random.normal(size=(len(self.lanes), LAYERS, BATCH, SIZE))
        self.readout = 3 * random.normal(size=(SIZE, SIZE))
        self.run = self.traced()
        self.values = {}
        self.losses = self.in_numpy(self.values.setdefault)

    def traced(self):
        x = tr.tensor(self.x, requires_grad=True)
        parts = tuple(tr.tensor(part, requires_grad=True) for part in self.start)
        state = parts if self.kind == "LSTM" else parts[0]
        with tr.trace_steps() as run:
            for t in range(0, STEPS, self.window):
                chunk = slice(t, t + self.window)
                out, state = self.module(x[chunk], state)
                ((out @ tr.tensor(self.readout) - tr.tensor(self.y[chunk])) ** 2).sum().backward()
                state = tr.detach(state)
        return run

    def in_numpy(self, at):
        """Each step's loss."""
        states = [dict(zip(self.lanes, self.start[:, layer])) for layer in range(LAYERS)]
        losses = []
        for t in range(STEPS):
            below, x = f"input_{t}", self.x[t]
            for layer in range(LAYERS):
                cell = f"cell_{layer}_{t}"
                x = at((cell, below, "h"), x)
                before = {lane: self.incoming(at, layer, t, lane, states[layer][lane]) for lane in self.lanes}
                weights = [at((cell, name), self.weights[f"{name}_l{layer}"]) for name in WEIGHTS]
                states[layer] = self.step(at, cell, x, before, weights)
                below, x = cell, states[layer]["h"]
            prediction = at((f"output_{t}", below, "h"), x) @ self.readout
            losses.append(((prediction - self.y[t]) ** 2).sum())
        return np.array(losses)

    def arrow_back(self, layer, t, lane):
        if t == 0:
            head = f"start_{layer}_0_{self.lanes.index(lane)}"
        else:
            head = f"cell_{layer}_{t - 1}" if t % self.window else "stop"
        return f"cell_{layer}_{t}", head, lane

    def incoming(self, at, layer, t, lane, value):
        arrow = self.arrow_back(layer, t, lane)
        if arrow[1] == "stop":  # a constant: it keeps its first value, whatever is nudged before it
            value = self.values.get(arrow, value)
        return at(arrow, value)

    def step(self, at, cell, x, before, weights):
        w_ih, w_hh, b_ih, b_hh = weights
        a = x @ w_ih.T + b_ih + before["h"] @ w_hh.T + b_hh
        if self.kind == "RNN":
            return {"h": at((cell, "h"), np.tanh(at((cell, "a"), a)))}
        i, f, g, o = np.split(a, 4, -1)
        gates = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
        i, f, g, o = (at((cell, name), gate) for name, gate in zip(GATES, gates))
        c = at((cell, "c"), f * before["c"] + i * g)
        return {"h": at((cell, "h"), o * np.tanh(c)), "c": c}

    def gradient(self, place, loss=None):
        """Of one step's loss or of their sum, by the complex step: f′(x) = Im f(x + iε) / ε, with no cancellation."""
        gradient = np.zeros(self.values[place].shape)
        for index in np.ndindex(gradient.shape):
            nudge = np.zeros(gradient.shape, complex)
            nudge[index] = 1e-20j
            losses = self.in_numpy(lambda here, value, nudge=nudge: value + nudge if here == place else value)
            gradient[index] = (losses.sum() if loss is None else losses[loss]).imag / 1e-20
        return gradient

    def arrows(self, loss=None):
        """The norm on each gradient arrow."""
        return {place: norm(self.gradient(place, loss)) for place in self.values if len(place) == 3}


network = cache(Network)


def gradient_arrows(figure):
    """By (tail, head, lane). A gradient's lane is named in its start circle, or on the forward arrow beside it."""

    def height(edge):
        return float(edge.attributes["pos"].split()[-1].split(",")[1])

    forward, starts, arrows = edges(figure, "forward"), nodes(figure, "start"), {}
    for edge in edges(figure, "gradient"):
        head = "stop" if edge.head.startswith("stop_") else edge.head
        candidates = [other for other in forward if other.head == edge.name and head in ("stop", other.name)]
        _, words = min((abs(height(other) - height(edge)), other.lines) for other in candidates)
        if head in starts:
            words = starts[head].lines
        place = edge.name, head, "c" if "c" in words else "h"
        assert place not in arrows
        arrows[place] = edge
    return arrows


def assert_arrows_show(figure, norms):
    arrows = gradient_arrows(figure)
    assert arrows.keys() == norms.keys()
    for place, arrow in arrows.items():
        assert ends_in(arrow.lines[-1], norms[place]), place
        assert ends_in(arrow.attributes["tooltip"], norms[place]), place


@each_network
@whole_and_cut
def test_every_arrow_shows_the_gradient_that_goes_along_it(kind, window):
    net = network(kind, window)
    assert_arrows_show(viz.unrolled(net.run), net.arrows())


@each_network
def test_the_arrows_of_one_loss_show_its_gradient_alone(kind):
    net = network(kind, STEPS)
    silent = {"output_0", "output_1", "output_3"}
    norms = {place: size for place, size in net.arrows(loss=2).items() if place[0] not in silent}
    assert_arrows_show(viz.unrolled(net.run, loss=2), norms)


@each_network
@whole_and_cut
def test_widths_go_from_thin_to_thick_with_the_logarithm_of_the_norm(kind, window):
    net = network(kind, window)
    arrows, norms = gradient_arrows(viz.unrolled(net.run)), net.arrows()
    widths = [float(arrows[place].attributes["penwidth"]) for place in norms]
    logs = np.log(list(norms.values()))
    assert widths == pytest.approx(np.interp(logs, [logs.min(), logs.max()], [0.8, 4.4]), abs=0.001)


@each_network
def test_the_legend_gives_the_arrows_own_scale(kind):
    net = network(kind, STEPS)
    figure, norms = viz.unrolled(net.run), net.arrows().values()
    texts = [line for node in nodes(figure, "legend").values() for line in node.lines]
    for size in min(norms), np.sqrt(min(norms) * max(norms)), max(norms):
        assert any(ends_in(text, size) for text in texts)


@each_network
@whole_and_cut
def test_a_cell_shows_its_states_gradient_and_its_share_and_the_band_their_sum(kind, window):
    net = network(kind, window)
    figure = viz.unrolled(net.run)
    for layer in range(LAYERS):
        total = 0
        for cell in (f"cell_{layer}_{t}" for t in range(STEPS)):
            share = np.concatenate([net.gradient((cell, name)).ravel() for name in WEIGHTS])
            total += share
            expected = [*(norm(net.gradient((cell, lane))) for lane in net.lanes), norm(share)]
            for line, size in zip(nodes(figure, "cell")[cell].lines[1:], expected, strict=True):
                assert ends_in(line, size), cell
        assert ends_in(nodes(figure, "weights")[f"weights_{layer}_0"].lines[-1], norm(total))


def test_a_band_sums_the_chosen_weight_and_loss_alone():
    net = network("RNN", STEPS)
    figure = viz.unrolled(net.run, weight=net.module.weight_hh_l1, loss=2)
    total = sum(net.gradient((f"cell_1_{t}", "weight_hh"), loss=2) for t in range(STEPS))
    assert ends_in(nodes(figure, "weights")["weights_1_0"].lines[-1], norm(total))


@whole_and_cut
def test_each_loss_shows_its_value(window):
    net = network("RNN", window)
    boxes = nodes(viz.unrolled(net.run), "loss")
    for t, loss in enumerate(net.losses):
        assert ends_in(boxes[f"output_{t}"].lines[0], loss)


@each_network
@pytest.mark.parametrize(("t", "layer", "loss"), [(0, 0, None), (1, 1, None), (2, 0, 3)])
def test_an_opened_step_shows_each_value_and_its_gradient(kind, t, layer, loss):
    """What comes in shows only what this step sends back to it. The rest show their whole gradient."""
    net, cell = network(kind, STEPS), f"cell_{layer}_{t}"
    places = {"xₜ": (cell, f"cell_0_{t}" if layer else f"input_{t}", "h")}
    places |= {f"{lane}ₜ₋₁": net.arrow_back(layer, t, lane) for lane in net.lanes}
    places |= {f"{lane}ₜ": (cell, lane) for lane in net.lanes}
    places |= {name: (cell, name) for name in (GATES if kind == "LSTM" else ["a"])}
    figure = viz.step(net.run, t, layer, loss=loss)
    boxes = [box for role in ("input", "value", "state") for box in nodes(figure, role).values()]
    assert sorted(box.lines[0] for box in boxes) == sorted(places)
    for box in boxes:
        name, *_, value, gradient = box.lines
        assert ends_in(value, *net.values[places[name]].ravel()), name
        assert ends_in(gradient, *net.gradient(places[name], loss).ravel()), name


def test_a_weight_in_an_opened_step_shows_that_steps_share():
    w = nn.Parameter(tr.tensor([2.0]))
    h = tr.tensor([3.0])
    with tr.trace_steps() as run:
        for t in range(3):
            with tr.step(t):
                h = w * h + tr.tensor([1.0])
        h.sum().backward()
    for t, share in enumerate([3 * 2**2, 7 * 2, 15]):  # the h that came in, times w for each later step
        (box,) = nodes(viz.step(run, t), "weight").values()
        assert ends_in(box.lines[-1], share)

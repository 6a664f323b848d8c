"""Each of the trace's checks on itself can fail, and then it gives no answer."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import classify, randn
from tinygrad_rnn import nn, viz
from tinygrad_rnn.tracing import analysis, grid, links
from tinygrad_rnn.tracing.flow import Flow
from tinygrad_rnn.tracing.losses import Losses


@pytest.fixture
def layer():
    return nn.GRU(3, 4).double()


def test_a_lost_link_is_noticed(layer, monkeypatch):
    def all_but_one(*args, **options):
        return [edge for edge in links.links_into(*args, **options) if edge.as_state or edge.source.column != 2]

    monkeypatch.setattr(grid, "links_into", all_but_one)
    with pytest.raises(ValueError, match="arrows into step 2 do not add up"):
        viz.unrolled(classify(layer)[0])


def test_a_gradient_on_another_targets_arrow_is_noticed(layer, monkeypatch):
    along_links = Flow.along_links.func

    def swapped(flow):
        grads = along_links(flow)
        first, second = [edge for edge in grads if edge.source.column == 0 and not edge.as_state]
        grads[first], grads[second] = grads[second], grads[first]
        return grads

    monkeypatch.setattr(Flow, "along_links", property(swapped))
    with tr.trace_steps() as run:
        out, _ = layer(randn(2, 2, 3))
        ((out[0] ** 2).sum() + (out[0] * out[1]).sum()).backward()
    with pytest.raises(ValueError, match="arrows into step 0"):
        run.state_grads()


def test_a_lost_share_is_noticed(layer, monkeypatch):
    whole = analysis.shares_by_step
    monkeypatch.setattr(analysis, "shares_by_step", lambda *args: {**whole(*args), 1: np.zeros((12, 4))})
    with pytest.raises(ValueError, match="shares do not add up"):
        classify(layer)[0].weight_grads(layer.weight_hh_l0)


@pytest.mark.parametrize("error", [0.1, 0.01])
def test_a_wrong_part_of_the_loss_is_noticed(layer, monkeypatch, error):
    value = Losses.value
    monkeypatch.setattr(Losses, "value", lambda self, part: value(self, part) * (1 + error * (part.column == 1)))
    with pytest.raises(ValueError, match="losses add up to"):
        classify(layer)[0].losses()


def test_a_share_that_is_off_by_a_hundred_thousandth_is_noticed(layer, monkeypatch):
    whole = analysis.shares_by_step
    monkeypatch.setattr(analysis, "shares_by_step", lambda *args: {t: 1.00001 * x for t, x in whole(*args).items()})
    with pytest.raises(ValueError, match="shares do not add up"):
        classify(layer)[0].weight_grads(layer.weight_hh_l0)

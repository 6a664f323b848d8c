"""What the optimizers will do with the gradients."""

import copy

import pytest

from tests.diagnosis.planted import kinds, only, rnn_with_gain, series, summed, traced
from tinygrad_rnn import nn, optim


def test_weights_that_no_optimizer_holds_until_one_does_or_they_are_frozen():
    rnn, head, x = rnn_with_gain(1), nn.Linear(8, 1).double(), series(5).requires_grad_()

    def run():
        return traced(lambda: head(rnn(x)[0]).sum())

    assert kinds(run()) == []  # with no optimizer at all, the updates may be written by hand
    optimizers = [optim.SGD(head.parameters())]
    assert set(only(run(), "not updated").names) == set(rnn.state_dict())
    optimizers.append(optim.Adam(rnn.parameters()))
    assert kinds(run()) == []
    optimizers.pop()
    assert kinds(run()) == ["not updated"]
    rnn.requires_grad_(False)
    assert kinds(run()) == []


@pytest.mark.parametrize("rule", [optim.Adam, optim.AdamW, optim.RMSprop])
def test_the_newest_optimizers_learning_rate_comes_before_its_symptoms(rule):
    rnn = rnn_with_gain(1)
    optimizers = [rule(rnn.parameters(), lr=5)]
    first, saturated, *_ = summed(rnn, 100 * series(5)).diagnose()
    assert (first.kind, first.numbers) == ("learning rate", {"learning rate": 5})
    assert "learning rate" in saturated.advice  # all that a user of PyTorch's optimizers gets
    optimizers.append(optim.SGD(rnn.parameters(), lr=5))
    assert kinds(summed(rnn, series(5))) == []
    twin, copied = copy.deepcopy((rnn, optimizers[0]))
    assert only(summed(twin, series(5)), "learning rate").numbers["learning rate"] == copied.param_groups[0]["lr"]


def test_a_learning_rate_too_small_to_move_a_weight():
    rnn = rnn_with_gain(1)
    optimizer = optim.Adam(rnn.parameters(), lr=1e-7)
    assert only(summed(rnn, series(5)), "learning rate").numbers == {"learning rate": 1e-7}
    optimizer.param_groups[0]["lr"] = 1e-5
    assert kinds(summed(rnn, series(5))) == []

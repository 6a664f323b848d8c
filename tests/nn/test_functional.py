"""Ids, losses and dropout: what is refused, and what happens when there is nothing to do."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.autograd.memory_use import counting_bytes
from tinygrad_rnn import nn
from tinygrad_rnn.nn import functional as F

takers_of_ids = pytest.mark.parametrize(
    "take",
    [
        lambda ids: nn.Embedding(4, 2)(ids),
        lambda ids: F.one_hot(ids, 4),
        lambda ids: F.cross_entropy(tr.zeros(2, 4), ids),
        lambda ids: F.cross_entropy(tr.zeros(1, 4, 2), [ids], ignore_index=0),
    ],
)


@takers_of_ids
@pytest.mark.parametrize("bad", [-1, -4, 4, 1000])
def test_an_id_never_wraps_around(take, bad):
    with pytest.raises(IndexError, match=f"id {bad},.* 0 to 3"):
        take([0, bad])


@takers_of_ids
@pytest.mark.parametrize("ids", [[0.0, 1.0], [True, False]])
def test_ids_are_integers(take, ids):
    with pytest.raises(TypeError, match=r"\.long\(\)"):
        take(ids)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 3, 4), (0, 3)])
@pytest.mark.parametrize("logit", [1.0, np.nan, -np.inf])
def test_every_target_ignored(reduction, shape, logit):
    logits = tr.full(shape, logit, requires_grad=True)
    targets = np.full(shape[:1] + shape[2:] if len(shape) > 1 else (), -100)
    loss = F.cross_entropy(logits, targets, reduction=reduction).sum()
    loss.backward()
    assert loss.item() == 0
    assert (logits.grad == 0).all()


def test_ignore_index_is_refused_with_probabilities():
    with pytest.raises(ValueError, match="ignore_index"):
        F.cross_entropy(tr.zeros(1, 2), [[1.0, 0.0]], ignore_index=0)


def test_classes_on_the_last_axis_get_advice():
    with pytest.raises(ValueError, match="flatten"):
        F.cross_entropy(tr.zeros(5, 2, 7), tr.zeros(5, 2).long())


@pytest.mark.parametrize("loss", [F.mse_loss, F.binary_cross_entropy_with_logits])
def test_a_target_is_never_broadcast(loss):
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        loss(tr.zeros(3, 1), tr.zeros(3))


@pytest.mark.parametrize("loss", [F.mse_loss, F.binary_cross_entropy_with_logits, F.cross_entropy])
def test_unknown_options(loss):
    with pytest.raises(ValueError, match="average"):
        loss(tr.zeros(3), tr.zeros(3), reduction="average")
    with pytest.raises(TypeError, match="weight"):
        loss(tr.zeros(3), tr.zeros(3), weight=tr.ones(3))


def test_dropout_keeps_the_mean_and_masks_the_gradient_alike():
    layer, x = nn.Dropout(0.75), tr.ones(20_000, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4}
    assert y.mean().item() == pytest.approx(1, abs=0.05)  # four standard deviations
    assert x.grad.tolist() == y.tolist() != layer(x).tolist()
    assert layer.eval()(x).tolist() == x.tolist()


@pytest.mark.parametrize("p", [-0.1, 1.1, np.nan])
def test_dropout_is_a_probability(p):
    with pytest.raises(ValueError, match="from 0 to 1"):
        nn.Dropout(p)


def test_lookups_at_many_steps_share_one_table_of_gradients():
    table = nn.Embedding(5000, 20)
    loss = sum(table([t, 0]).sum() for t in range(30))
    with counting_bytes() as used:
        loss.backward()
        assert used()[1] < 1.5 * 400_000
    assert table.weight.grad[:31, 0].tolist() == [31] + [1] * 29 + [0]

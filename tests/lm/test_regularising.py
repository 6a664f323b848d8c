"""Averaging, weight decay and dropout, each against its formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tests.lm.tiny import TINY, stored, train


def weights_of(model):
    return {name: weight.numpy().copy() for name, weight in model.state_dict().items()}


def test_training_returns_the_running_average_of_the_weights(tmp_path):
    history = []
    for steps in range(1, TINY["steps"] + 1):
        train(tmp_path / "parts", steps=steps, resume=steps > 1)
        history.append(stored(tmp_path / "parts", "weights"))
    # Giving step n the share 16 / (15 + n) leaves it, in the end, a part proportional to n (n + 1) … (n + 14).
    parts = [np.arange(n, n + 15.0).prod() for n in range(1, len(history) + 1)]
    kept = weights_of(train(tmp_path / "m"))
    for name, weight in kept.items():
        assert_allclose(weight, np.average([step[name] for step in history], 0, parts), atol=1e-5)


def test_weight_decay_takes_lr_times_decay_of_each_weight(tmp_path):
    def one_step(lr, decay):
        train(tmp_path / "m", steps=1, lr=lr, weight_decay=decay, overwrite=True)
        return stored(tmp_path / "m", "weights")

    start, plain, decayed = one_step(1e-9, 0), one_step(0.02, 0), one_step(0.02, 3)
    for name, weight in start.items():
        assert_allclose(plain[name] - decayed[name], 0.02 * 3 * weight, atol=1e-6)


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_dropout_zeroes_and_rescales_the_last_layers_output_and_spares_the_state(tmp_path, cell):
    model = train(tmp_path / "m", "abcdefgh" * 9, cell=cell, dropout=0.25, steps=1)
    readout = {"head.weight": tr.tensor(np.eye(8, dtype=np.float32)), "head.bias": tr.zeros(8)}
    model.load_state_dict(model.state_dict() | readout)  # the logits are now what the readout is given
    ids = tr.randint(8, (50, 10))
    with tr.no_grad():
        dropped, state = model.train()(ids)
        whole, state_without_dropout = model.eval()(ids)
    dropped, whole = dropped.numpy(), whole.numpy()
    kept = dropped != 0
    assert whole.all()
    assert kept.mean() == pytest.approx(0.75, abs=0.03)  # four standard deviations
    assert_allclose(dropped[kept], whole[kept] / 0.75, rtol=1e-5)
    assert_allclose(state[0].numpy(), state_without_dropout[0].numpy())

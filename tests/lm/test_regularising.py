"""Averaging, weight decay and dropout, each against its formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tests.lm.tiny import TEXT, TINY
from tinygrad_rnn import lm
from tinygrad_rnn.lm.settings import Settings
from tinygrad_rnn.lm.trainer import Trainer


def weights_of(model):
    return {name: weight.numpy().copy() for name, weight in model.state_dict().items()}


def test_training_returns_the_running_average_of_the_weights(tmp_path):
    trainer, history = Trainer(TEXT, Settings(**TINY)), []
    for _ in range(TINY["steps"]):
        trainer.step()
        history.append(weights_of(trainer.model))
    # Giving step n the share 16 / (15 + n) leaves it, in the end, a part proportional to n (n + 1) … (n + 14).
    parts = [np.arange(n, n + 15.0).prod() for n in range(1, len(history) + 1)]
    kept = weights_of(lm.train(TEXT, tmp_path / "m", quiet=True, **TINY))
    for name, weight in kept.items():
        assert_allclose(weight, np.average([step[name] for step in history], 0, parts), atol=1e-5)


def test_weight_decay_takes_lr_times_decay_of_each_weight():
    def one_step(decay):
        trainer = Trainer(TEXT, Settings(**TINY, lr=0.02, weight_decay=decay))
        before = weights_of(trainer.model)
        trainer.step()
        return before, weights_of(trainer.model)

    (start, plain), (_, decayed) = one_step(0), one_step(3)
    for name, weight in start.items():
        assert_allclose(plain[name] - decayed[name], 0.02 * 3 * weight, atol=1e-6)


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_dropout_zeroes_and_rescales_the_last_layers_output_and_spares_the_state(cell):
    vocabulary = lm.Vocabulary("abcdefgh")
    model = Settings(cell=cell, hidden=8, dropout=0.25).new_model(vocabulary)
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

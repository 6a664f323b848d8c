"""The pickle was written by 0.1.0, after one update of an LSTM. It also has the losses of that run's next three."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import viz

STORED = pickle.loads(Path(__file__).with_name("release-0.1.0.pickle").read_bytes())


def test_a_model_and_its_optimizer_go_on_as_they_did():
    lstm, adam, x, grad = pickle.loads(STORED["training"])
    assert (type(x), x.name, lstm.weight_hh_l0.grad.tolist()) == (tr.Tensor, "x", grad)
    for expected in STORED["next losses"]:
        adam.zero_grad()
        loss = (lstm(x)[0] ** 2).sum()
        loss.backward()
        adam.step()
        np.testing.assert_allclose(loss.item(), expected, rtol=1e-5)


def test_a_snapshot_is_drawn_unless_it_was_unsure():
    assert "cell_0_1 -> cell_0_2" in viz.unrolled(STORED["snapshot"]).source
    with pytest.raises(ValueError, match="Trace the run again"):
        viz.unrolled(STORED["doubted"])

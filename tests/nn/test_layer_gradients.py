"""Layers, losses and cells against finite differences: inputs, initial states and every parameter."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_rnn as tr
from tinygrad_rnn import nn, testing
from tinygrad_rnn.nn import functional as F

each_layer = pytest.mark.parametrize(
    "kind",
    [nn.RNN, lambda *a, **k: nn.RNN(*a, nonlinearity="relu", **k), nn.LSTM, nn.GRU],
    ids=["tanh", "relu", "lstm", "gru"],
)


@each_layer
@settings(max_examples=6)
@given(data=st.data(), layers=st.integers(1, 2), bias=st.booleans(), bidirectional=st.booleans())
def test_recurrent_layers_with_lengths(kind, data, layers, bias, bidirectional):
    tr.manual_seed(0)
    layer = kind(2, 10, layers, bias=bias, bidirectional=bidirectional)
    xs, lengths = data.draw(testing.sequences(2, (-2, 2), max_steps=4))
    state = data.draw(testing.states(layer(xs)[1]))
    assert testing.gradcheck(lambda xs, state: layer(xs, state, lengths=lengths), [xs, state], params=layer)


@each_layer
def test_a_small_layer_element_by_element(kind):
    assert testing.gradcheck(kind(2, 2, batch_first=True, learn_initial_state=True), [tr.randn(2, 3, 2)])


@each_layer
def test_dropout_between_layers_with_its_masks_fixed(kind):
    layer = kind(2, 10, 2, dropout=0.5)

    def seeded(xs):
        tr.manual_seed(1)
        return layer(xs)

    assert testing.gradcheck(seeded, [tr.randn(3, 2, 2)], params=layer)


@each_layer
def test_nan_in_the_padding_reaches_no_gradient(kind):
    layer, xs = kind(2, 10, bidirectional=True), tr.randn(3, 2, 2).numpy().copy()
    xs[1:, 1] = np.nan
    assert testing.gradcheck(lambda xs: layer(xs, lengths=[3, 1]), [xs], params=layer)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.RNNCell(2, 3),
        lambda: nn.RNNCell(2, 3, nonlinearity="relu"),
        lambda: nn.LSTMCell(2, 3),
        lambda: nn.GRUCell(2, 3, dtype=tr.float64),
        lambda: nn.MambaCell(2, 3),
        lambda: nn.RWKVCell(2),
    ],
    ids=["tanh", "relu", "lstm", "gru", "mamba", "rwkv"],
)
def test_cells(make):
    assert testing.check_cell(make(), 2, max_steps=3, max_examples=2)


def test_a_language_model_with_tied_weights():
    class Model(nn.Module):
        def __init__(self):
            self.embedding, self.gru, self.head = nn.Embedding(5, 3), nn.GRU(3, 3), nn.Linear(3, 5)
            self.head.weight = self.embedding.weight

        def forward(self, ids):
            logits = self.head(self.gru(self.embedding(ids[:-1]))[0])
            return F.cross_entropy(logits.flatten(0, 1), ids[1:].flatten())

    assert testing.gradcheck(Model(), [tr.randint(0, 5, (5, 2))])


@pytest.mark.parametrize(
    ("loss", "target"),
    [(F.mse_loss, "real"), (F.binary_cross_entropy_with_logits, "probability"), (F.cross_entropy, "probability")],
)
def test_losses_to_prediction_and_target(loss, target):
    assert testing.check_op(loss, "real", target, shapes="rows 3, rows 3", max_examples=15)

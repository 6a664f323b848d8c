"""The features of a text, and the search for units that track them."""

import numpy as np
import pytest

from tinygrad_rnn import lm
from tinygrad_rnn.lm import probing
from tinygrad_rnn.lm.features import features
from tinygrad_rnn.lm.probing import Match, activations, state_names


def best_units(values, feature):
    return probing.best_units(values, {"it": feature}).get("it", [])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [("inside quotes", 'a "b\\"#" c', "0011111000"),
     ("inside quotes", "don't, 'tis x's 'y'", "0000000000000000110"),
     ("inside quotes", '# "a"\n“한”', "000000110"),
     ("inside quotes", '"""a\n"b"""c', "11111111100"),
     ("inside a comment", 'a "#" # b\nc', "00000011100"),
     ("inside a comment", "a // b; // c", "000000001111"),
     ("inside a comment", "a /* b */ c", "00111111100"),
     ("inside an if condition", "elif a: # b\nif only", "0000110000000000000"),
     ("inside an if condition", "if (a) {\n", "001111100"),
     ("position in the line", "ab\n\ncde", "1200123"),
     ("indentation", "a\n  b c\n d", "0012222011"),
     ("bracket depth", ')f([1], "(")', "001221111110")],
)  # fmt: skip
def test_the_rules(name, text, expected):
    assert "".join(str(int(x)) for x in features(text)[name]) == expected


def test_a_unit_is_chosen_on_one_half_and_scored_on_the_other():
    rng = np.random.default_rng(0)
    feature, values = rng.integers(0, 2, 2000).astype(float), rng.integers(-50, 50, (2000, 300)).astype(np.int8)
    values[:1000, 7] = 100 * feature[:1000]  # perfect where it is ranked, and noise after
    values[:, 200] = values[:, 200] // 2 - 70 * feature
    values[1000:, 9] = 100 * feature[1000:]  # perfect only where the ranking must not look
    values[:, 0] = 5
    lucky, real, *rest = best_units(values, feature)
    assert (lucky.unit, lucky.ranked) == (7, pytest.approx(1)) and abs(lucky.tested) < 0.1
    assert (real.unit, real.tested) == (200, pytest.approx(np.corrcoef(values[1000:, 200], feature[1000:])[0, 1]))
    assert all(abs(match.tested) < 0.15 for match in rest)
    assert [match.tracks for match in (lucky, real, *rest)] == [False, True, False]


@pytest.mark.parametrize(
    ("ranked", "tested", "tracks"),
    [(0.3, 0.3, True), (-0.3, -0.3, True), (0.9, 0.29, False), (-0.29, -0.9, False), (0.9, -0.9, False)],
)
def test_a_unit_tracks_a_feature_if_both_halves_agree(ranked, tested, tracks):
    assert Match(0, ranked, tested).tracks == tracks


def test_a_unit_that_is_on_in_all_prose_is_not_listed_under_quotes():
    labels = features('x = "some words here"  # short\ny = 1 + 2 + 3\n' * 20)
    quoted, comment = labels["inside quotes"], labels["inside a comment"]
    found = probing.best_units(np.stack([0.7 * quoted + comment, -quoted], axis=1), labels)
    listed = {name: [match.unit for match in matches] for name, matches in found.items() if matches}
    assert listed == {"inside quotes": [1], "inside quotes or a comment": [0]}


def test_a_unit_that_looks_flat_is_not_ranked():
    feature = np.arange(200.0) % 2
    values = np.stack([0.9 + 0.01 * feature, 0.2 * feature + np.random.default_rng(0).normal(0, 0.1, 200)], axis=1)
    assert [match.unit for match in best_units(values, feature) if match.tracks] == [1]


def test_a_feature_that_one_half_lacks_gets_no_score():
    feature = np.r_[np.arange(100) % 2, np.zeros(100)]
    assert best_units(feature[:, None].astype(np.int8), feature) == []


@pytest.mark.parametrize(("examples", "scored"), [(19, False), (20, True)])
def test_a_feature_needs_twenty_examples_in_each_half(examples, scored):
    feature = np.tile(np.arange(100) < examples, 2).astype(float)
    assert bool(best_units(feature[:, None], feature)) == scored


def test_the_columns_are_the_states_that_their_names_say():
    model = lm.CharModel(lm.Vocabulary("abc"), num_layers=2, hidden_size=3).requires_grad_(False)
    _, (h, c) = model(model.vocabulary.encode("abcab"))
    last = dict(zip(state_names(model), activations(model, "abcab")[-1].reshape(4, 3)))
    for layer in range(2):
        np.testing.assert_allclose(last[f"layer {layer}, h"], h[layer].numpy(), atol=1e-6)
        np.testing.assert_allclose(last[f"layer {layer}, tanh(c)"], c[layer].tanh().numpy(), atol=1e-6)

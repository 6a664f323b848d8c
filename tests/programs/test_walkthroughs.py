"""Walkthroughs of the generator's programs: their tables against the oracle, and their sums against themselves."""

import warnings

import numpy as np
import pytest

pytest.importorskip("torch")

from tests.programs.compare_arrays import recurrent_weight
from tests.programs.layers import Place
from tests.programs.libraries import Ours
from tests.programs.oracle import Oracle
from tests.programs.program import Program
from tests.programs.recipes import choose
from tests.viz.frames import equations, off_the_page
from tinygrad_rnn import viz
from tinygrad_rnn.viz.frames.numbers import Numbers
from tinygrad_rnn.viz.worked.data import Key

SEEDS = range(14)


def close(found, expected):
    return np.allclose(np.ravel(found), np.ravel(expected), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_walkthrough_shows_the_oracles_numbers(seed):
    recipe = choose(seed)
    library, oracle = Ours(recipe), Oracle(recipe)
    name = recurrent_weight(recipe, "encoder", 0, recipe.reversals[0])
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        with library.trace() as run:
            Program(library).run()
        frames = viz.walkthrough(run, row=-1, weight=library.weights[name])
        truncations = frames._truncations()
    if doubts:
        pytest.skip("the trace says that it is unsure")
    storyboard = frames._storyboard
    worked = storyboard.worked

    for stop in worked.stops:
        band = worked.run.layers[stop.band]
        reverse = recipe.reversals[band.row % len(recipe.reversals)]  # a run of one step shows no direction
        place, key = Place(band.depth, reverse, stop.columns.start), Key("state", stop.id, "h")
        state = oracle.run.handed_on[place, "h"].detach().numpy()[-1]
        assert close(worked.values[key], state)
        assert close(worked.grads.get(key, 0 * state), oracle.gradient((place, "h"))[-1])
        if stop.weight is not None:
            share = oracle.share(name, place.column)
            assert close(worked.grads.get(Key("share", stop.id), 0 * share), share)
    assert worked.weights[0].is_its_grad
    assert not off_the_page(frames)

    for truncation in truncations:
        deck = storyboard.deck(truncation)
        for grads in [truncation.grads, *truncation.by_loss.values()]:
            for left, right in equations(deck, Numbers(worked.values, grads)):
                assert close(left, right)
        only_the_state_crosses = recipe.feedback == recipe.attention == "none" and recipe.cell != "hand two back"
        if truncation.window and only_the_state_crosses and not recipe.decay:
            *_, (_, total) = equations(deck, Numbers(worked.values, truncation.grads))
            assert close(total, oracle.truncated_gradient(name, truncation.window))

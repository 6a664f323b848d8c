"""Walkthroughs of the generator's programs: their tables against the oracle, and their sums against themselves."""

import numpy as np
import pytest

pytest.importorskip("torch")

from tests.programs.compare_arrays import recurrent_weight
from tests.programs.layers import Place
from tests.programs.libraries import Ours
from tests.programs.oracle import Oracle
from tests.programs.program import Program
from tests.programs.recipes import choose
from tests.viz.frames import off_the_page, printed_sums, slides
from tinygrad_rnn import viz

SEEDS = range(14)


def close(found, expected):
    return np.allclose(np.ravel(found), np.ravel(expected), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_walkthrough_shows_the_oracles_numbers(seed):
    recipe = choose(seed)
    library, oracle = Ours(recipe), Oracle(recipe)
    name = recurrent_weight(recipe, "encoder", 0, recipe.reversals[0])
    with library.trace() as run:
        Program(library).run()
    frames = viz.walkthrough(run, row=-1, weight=library.weights[name])
    worked, grads = frames._example.worked, frames._example.gradients.tables
    [number] = worked.followed

    for stop in worked.stops.values():
        layer = worked.run.layers[stop.layer]
        reverse = recipe.reversals[layer.row % len(recipe.reversals)]  # a run of one step shows no direction
        place, key = Place(layer.depth, reverse, stop.columns.start), ("state", stop.id, "h")
        state = oracle.run.handed_on[place, "h"].detach().numpy()[-1]
        assert close(stop.states["h"], state)
        assert close(grads.get(key, 0 * state), oracle.gradient((place, "h"))[-1])
        if stop in worked.followed[number]:
            share = oracle.share(name, place.column)
            assert close(grads.get(("share", stop.id, number), 0 * share), share)
    assert worked.weights[number].is_its_grad
    figures = list(frames)
    assert not any(map(off_the_page, figures))
    assert all(left == right for frame in slides(figures) for left, right in printed_sums(frame))

    only_the_state_crosses = recipe.feedback == recipe.attention == "none" and recipe.cell != "hand two back"
    for window in frames._example.windows() if only_the_state_crosses and not recipe.decay else ():
        if truncation := frames._example.truncation(window):
            expected = oracle.truncated_gradient(name, window)
            shares = [table for key, table in truncation.of_all.tables.items() if key[0] in ("share", "rest")]
            assert close(sum(shares, 0 * np.atleast_2d(expected)), expected)

"""A sample of the programs that benchmarks/programs.py runs. `--seed N` there shows one in full."""

from functools import cache

import numpy as np
import pytest

pytest.importorskip("torch")

import tinygrad_rnn as tr
from tests.programs.on_pytorch import PyTorch, without_unroll
from tests.programs.oracle import Oracle, reached
from tests.programs.recipes import Recipe, choose
from tests.programs.verdicts import Trial
from tinygrad_rnn import viz

SEEDS = range(80)
# Kinds that the first seeds lack: mostly loops or chunks of one or two steps.
RARE = [
    162,
    247,
    435,
    632,
    1537,
    3363,
    5036,
    647,
    782,
    821,
    1075,
    1236,
    3696,
    4605,
    4904,
    5305,
    7873,
    10790,
    12549,
    13169,
]


@cache
def outcome(seed):
    trial = Trial(choose(seed))
    return trial.verdict, trial.is_acceptable, trial.report()


@pytest.mark.parametrize("seed", [*SEEDS, *RARE])
def test_a_trace_is_right_or_refuses(seed):
    _, is_acceptable, report = outcome(seed)
    assert is_acceptable, report


@pytest.mark.parametrize("seed", range(80, 100))
def test_the_same_holds_of_a_program_that_runs_on_pytorch(seed):
    trial = Trial(without_unroll(choose(seed)), PyTorch)
    assert trial.is_acceptable, trial.report()


def test_few_programs_are_refused():
    refused = [seed for seed in SEEDS if outcome(seed)[0] == "refused"]
    assert len(refused) <= 0.05 * len(SEEDS), refused


@pytest.mark.parametrize("attention", ["into the cell", "into the head"])
def test_the_oracles_links_add_up_to_each_states_gradient(attention):
    recipe = Recipe(0, "GRU", depth=2, glue="residual", decoder_steps=2, attention=attention, time_outside=True)
    oracle = Oracle(recipe)
    links = oracle.links()
    for state, whole in reached(oracle.run.loss, oracle.run.handed_on).items():
        assert np.allclose(sum(grad for link, grad in links.items() if (link.source, link.lane) == state), whole)


def test_states_that_are_a_step_late_are_caught(monkeypatch):
    with tr.trace_steps() as run:
        states = type(run).states
    monkeypatch.setattr(type(run), "states", lambda *args, **options: states(*args, **options)[[0, 0, 1]])
    assert Trial(Recipe(0)).verdict == "wrong"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("cell_0_0 -> cell_0_1", "cell_0_0 -> cell_0_2", "is missing"),
        ("cell_0_0 -> cell_0_1", "cell_0_0 -> cell_0_2", "the program has none"),
        ("cell_0_2 -> cell_0_1", "cell_0_2 -> stop_0", "the gradients from cell_0_2 to stop"),
        ("output_1 [", "output_7 [", "output_1 should show"),
        ("dh ", "dh 9", "should show dh"),
        ("dWₜ ", "dWₜ 9", "should show dW"),
    ],
)
def test_a_fault_planted_in_the_grid_is_caught(monkeypatch, old, new, complaint):
    class Tampered:
        def __init__(self, *args, draw=viz.unrolled, **options):
            self.source = draw(*args, **options).source.replace(old, new)

    monkeypatch.setattr(viz, "unrolled", Tampered)
    assert any(complaint in difference for difference in Trial(Recipe(0)).differences)

"""Lessons 19 to 24: each method's gradient against full BPTT's, and that against finite differences."""

import itertools
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from tests.examples.running import run_lesson
from tinygrad_rnn import testing

RANDOM, RTRL, CHECKPOINTS = "19_better_truncation", "20_real_time_recurrent_learning", "21_checkpointing"
ECHO, SCAN = "22_echo_state_network", "23_parallel_scan"


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """A lesson's names, once it has run and drawn its picture."""
    folder = tmp_path_factory.mktemp("alternatives")
    return cache(lambda name: SimpleNamespace(**run_lesson(name, folder).names))


def task(names, length, linear=False):
    rng = np.random.default_rng(1)
    return names.EchoNet(rng, hidden=3, linear=linear), *rng.standard_normal((2, length, 2, 1))


def test_the_reference_gradient_is_right(lesson):
    net, xs, ys = task(lesson(RTRL), 5)
    testing.gradcheck(lambda: net(xs, ys)[0], [], params=net.parameters())


@pytest.mark.parametrize("length", [1, 7, 16])
@pytest.mark.parametrize(
    ("name", "method", "linear"),
    [(RTRL, "rtrl", False), (RTRL, "rtrl", True), (CHECKPOINTS, "checkpointed", False), (SCAN, "scanned", True)],
)
def test_an_exact_method_gives_the_gradient_of_full_bptt(lesson, name, method, linear, length):
    names = lesson(name)
    run = task(names, length, linear)
    found, full = names.gradient(getattr(names, method), *run), names.gradient(names.full_bptt, *run)
    np.testing.assert_allclose(found, full, rtol=1e-10, atol=1e-13)


def test_the_mean_over_all_patterns_of_cuts_is_the_full_gradient(lesson):
    names = lesson(RANDOM)
    run, patterns = task(names, 5), list(itertools.product([False, True], repeat=4))
    draws = [names.gradient(names.randomised, *run, is_cut=cuts.__getitem__) for cuts in patterns]
    chances = np.where(patterns, names.P, 1 - names.P).prod(1)
    full = names.gradient(names.full_bptt, *run)
    np.testing.assert_allclose(chances @ draws, full, rtol=1e-10)
    assert not any(np.allclose(draw, full) for draw in draws)


def test_sixteen_times_the_length_takes_about_four_times_the_memory_with_checkpoints(lesson):
    names = lesson(CHECKPOINTS)
    short, long = task(names, 16), task(names, 256)
    assert names.peak_megabytes(lambda: names.checkpointed(*long)) < 6 * names.peak_megabytes(
        lambda: names.checkpointed(*short)
    )


def test_bptt_agrees_that_the_fitted_output_layer_is_the_best(lesson):
    names = lesson(ECHO)
    net, xs, ys = task(names, 12)
    assert abs(np.linalg.eigvals(net.W.detach().numpy())).max() == pytest.approx(0.9)
    names.fit(net, xs, ys)
    for method in (names.full_bptt, names.output_layer_only):
        net.zero_grad()
        method(net, xs, ys)
        np.testing.assert_allclose(net.V.grad.numpy(), -2e-4 * net.V.detach().numpy(), atol=1e-9)  # the penalty's pull
    assert net.W.grad is None


def test_the_scan_gives_the_states_of_the_loop_in_log_t_rounds(lesson):
    names = lesson(SCAN)
    net, xs, _ = task(names, 13, linear=True)
    _, *rounds = names.rounds(net, xs)
    assert len(rounds) == 4
    np.testing.assert_allclose(rounds[-1].tolist(), names.tr.unroll(net.step, xs, net.zeros(2))[0].tolist(), atol=1e-14)


def test_work_that_is_shorter_than_a_tick_of_the_clock_still_gets_its_time(lesson, monkeypatch):
    cpu_seconds, milliseconds = lesson(SCAN).cpu_seconds, []
    monkeypatch.setattr("time.process_time", lambda: len(milliseconds) // 16 * 0.016)  # as on Windows
    assert cpu_seconds(lambda: milliseconds.append(1)) == pytest.approx(0.001)


def test_the_comparison_draws_every_error_that_is_not_rounding(lesson):
    names = lesson("24_side_by_side")
    assert names.exact == ["full BPTT", "RTRL", "checkpoints", "parallel scan"]
    errors = [rows[:, 0].tolist() for name, rows in names.results.items() if name not in names.exact]
    assert [line.get_ydata().tolist() for line in names.of_error.lines] == errors
    low, high = names.of_error.get_ylim()
    assert low < np.min(errors) and np.max(errors) < high

"""Loops with no trained matrix: reservoirs, and systems that are steered by a parameter."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import randn, values, weight
from tinygrad_rnn import nn

pytestmark = pytest.mark.filterwarnings("error")
T, BATCH, SIZE = 4, 2, 3


def reservoir():
    w, u = 0.5 * randn(SIZE, SIZE), randn(SIZE, SIZE)

    def drive(x, h):
        return tr.tanh(h @ w + x @ u)

    def run_over(xs, h):
        states = []
        for x in xs:
            states.append(h := 0.7 * h + 0.3 * drive(x, h))
        return tr.stack(states)

    return run_over


def test_a_reservoirs_steps_are_its_turns_and_not_the_calls_of_its_functions():
    run_over = reservoir()
    with tr.trace_steps() as run:
        washout = run_over(randn(2, BATCH, SIZE), randn(BATCH, SIZE))
        states = run_over(randn(T, BATCH, SIZE), washout[-1])
        (states @ weight(SIZE)).sum().backward()
    np.testing.assert_allclose(run.states(), values([*washout, *states]))


def test_a_loop_over_reservoirs_is_a_loop_over_layers():
    stack, outs = [reservoir(), reservoir()], [randn(T, BATCH, SIZE)]
    with tr.trace_steps() as run:
        for run_over in stack:
            outs.append(run_over(outs[-1], randn(BATCH, SIZE)))
        (outs[-1] @ weight(SIZE)).sum().backward()
    np.testing.assert_allclose([run.states(0), run.states(1)], values(outs[1:]))


@pytest.mark.parametrize("has_matrices", [False, True])
@pytest.mark.parametrize("before", [0, 3])
def test_a_slice_of_a_parameter_for_each_step_is_an_input(before, has_matrices):
    controls, a, b, x = weight(T, SIZE), randn(SIZE, SIZE), randn(SIZE, SIZE), randn(SIZE)
    with tr.trace_steps() as run:
        if before:
            x = nn.GRU(2, SIZE).double()(randn(before, 2))[1][0]
        for t in range(T):
            x = a @ x + b @ controls[t] if has_matrices else tr.tanh(0.8 * x + controls[t])
        x.sum().backward()
    assert run.steps(controls).tolist() == list(range(before, before + T))
    np.testing.assert_allclose(run.weight_grads(controls), np.eye(T)[..., None] * controls.grad.numpy())


def test_a_reservoir_that_reads_and_then_forecasts_has_all_its_steps():
    w, readout, series, h, ys = 0.5 * randn(SIZE, SIZE), weight(SIZE, SIZE), randn(T + 4, SIZE), randn(SIZE), []
    with tr.trace_steps() as run:
        for x in series[:T]:
            ys.append((h := tr.tanh(w @ h + x)) @ readout)
        for _ in range(3):
            ys.append((h := tr.tanh(w @ h + ys[-1])) @ readout)
        (losses := ((tr.stack(ys) - series[1:]) ** 2).sum(1)).sum().backward()
    np.testing.assert_allclose(run.losses(), losses.tolist())


def test_a_loop_over_the_rows_of_a_parameter_that_are_added_to_the_state_is_a_time_loop():
    controls, x = weight(T, SIZE), randn(SIZE)
    with tr.trace_steps() as run:
        for control in controls:
            x = tr.tanh(0.8 * x + control)
        x.sum().backward()
    np.testing.assert_allclose(run.weight_grads(controls), np.eye(T)[..., None] * controls.grad.numpy())


def test_the_input_that_every_layer_reads_is_no_fixed_matrix():
    gates, gru, x = weight(3, SIZE, SIZE), nn.GRU(SIZE, SIZE).double(), randn(T, BATCH, SIZE)
    with tr.trace_steps() as run:
        gated = x
        for depth in range(3):
            gated = gated + gated * tr.sigmoid(x @ gates[depth])
        gru(gated)[0].sum().backward()
    assert len(run.losses()) == T


def test_a_reservoirs_warm_up_counts_through_chunks_and_a_cut():
    run_over, cell, h = reservoir(), nn.RNNCell(SIZE, SIZE).double(), randn(BATCH, SIZE)
    with tr.trace_steps() as run:
        for chunk in randn(2, 3, BATCH, SIZE):
            h = run_over(chunk, h)[-1].detach()
        for x in randn(T, BATCH, SIZE):
            h = cell(x, h)
        h.sum().backward()
    assert run.steps(of=cell).tolist() == list(range(6, 6 + T))

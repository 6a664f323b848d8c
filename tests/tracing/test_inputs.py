"""What a cell reads: its inputs, told from masks, constants, weights and the first state."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import randn, weight
from tinygrad_rnn import nn

pytestmark = pytest.mark.filterwarnings("error")


def inputs(run):
    return [[x.tolist() for x in cell.inputs] for cell in run.snapshot().cells.values()]


def test_a_one_hot_input_that_is_filled_in_has_its_one():
    u, w, h = weight(3, 4), weight(3, 3), randn(3)
    with tr.trace_steps() as run:
        for i in 2, 0, 3:
            x = tr.zeros(4, dtype=tr.float64)
            x[i] = 1
            h = tr.tanh(u @ x + w @ h)
        h.sum().backward()
    assert inputs(run) == [[row] for row in np.eye(4)[[2, 0, 3]].tolist()]


@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_series_of_plain_numbers_is_the_input_and_a_leak_is_not(shape):
    u, w, h = weight(*shape), weight(*shape), randn(*shape)
    with tr.trace_steps() as run:
        for x in 2.0, -1.0, 4.0:
            h = 0.75 * h + 0.25 * tr.tanh(u * x + w * h)
        h.sum().backward()
    assert inputs(run) == [[2.0], [-1.0], [4.0]]


def test_a_mask_is_no_input():
    u, w, h, xs = weight(2, 3), weight(3, 3), randn(2, 3), randn(3, 2, 2)
    masks = tr.tensor([[1, 1], [1, 1], [1, 0]], dtype=tr.float64)[..., None]
    with tr.trace_steps() as run:
        for x, mask in zip(xs, masks):
            h = mask * tr.tanh(x @ u + h @ w) + (1 - mask) * h
        h.sum().backward()
    assert inputs(run) == [[x] for x in xs.tolist()]


@pytest.mark.parametrize("through", ["a matrix", "a vector", "no weight"])
def test_an_input_of_zeros_and_ones_is_no_mask(through):
    u, v, w, h = weight(3, 3), weight(3), weight(3, 3), randn(3)
    xs = tr.tensor([[1, 0, 1], [0, 0, 1], [1, 1, 0]], dtype=tr.float64)
    with tr.trace_steps() as run:
        for x in xs:
            h = tr.tanh(w @ h + (u @ x if through == "a matrix" else v * x if through == "a vector" else 0.5 * x))
        h.sum().backward()
    assert inputs(run) == [[x] for x in xs.tolist()]


def test_a_first_state_that_is_broadcast_is_no_input():
    u, w, h, xs = weight(2, 3), weight(3, 3), randn(1, 3), randn(3, 4, 2)
    with tr.trace_steps() as run:
        for x in xs:
            h = tr.tanh(x @ u + h @ w)
        h.sum().backward()
    assert inputs(run) == [[x] for x in xs.tolist()]


def test_a_plain_zero_that_is_read_twice_does_not_show_part_of_its_gradient():
    u, w, h = weight(), weight(), 0
    with tr.trace_steps() as run:
        for x in 2.0, -1.0, 4.0:
            gate = tr.sigmoid(u * x + w * h)
            h = gate * h + (1 - gate) * tr.tanh(u * x)
        h.backward()
    assert run.snapshot().gradients.starts["cell_0_0"] == {}
    assert [set(own) for own in inputs(run)] == [{2.0}, {-1.0}, {4.0}]


def test_a_weight_that_is_made_inside_the_trace_is_a_weight():
    xs, h = randn(3, 3), randn(3)
    with tr.trace_steps() as run:
        w = (0.5 * randn(3, 3)).requires_grad_()
        for x in xs:
            h = tr.tanh(x + w @ h)
        h.sum().backward()
    assert [one.shape for one in run.snapshot().weights] == [(3, 3)]
    np.testing.assert_allclose(np.linalg.norm(run.weight_grads(w), axis=(1, 2)), run.weight_grad_norms())
    np.testing.assert_allclose(run.weight_grads(w).sum(0), w.grad.numpy())


def test_a_column_whose_units_do_not_mix_is_still_one_row_of_the_batch():
    u, decay, h = weight(3, 2), nn.Parameter(randn(3, 1)), randn(3, 1)
    with tr.trace_steps() as run:
        for x in randn(4, 2, 1):
            h = tr.tanh(u @ x + decay * h)
        h.sum().backward()
    assert run.snapshot().layers[0].batch_axis == -1


@pytest.mark.parametrize("as_tensors", [False, True])
def test_a_number_that_equals_a_weight_or_a_constant_is_still_the_input(as_tensors):
    keep, series = nn.Parameter(tr.tensor(0.5)), [1.0, 0.0, 0.5, 2.0]
    with tr.trace_steps() as run:
        h = tr.tensor(0.0)
        for x in tr.tensor(series) if as_tensors else series:
            h = keep * h + (1 - keep) * x
        h.backward()
    assert inputs(run) == [[x] for x in series]


def test_a_one_hot_input_under_dropout_is_no_mask():
    u, w, h = weight(3, 3), weight(3, 3), randn(3)
    with tr.trace_steps() as run:
        for x in tr.eye(3, dtype=tr.float64):
            h = tr.tanh(w @ h + u @ nn.functional.dropout(x, 0.2))
        h.sum().backward()
    assert inputs(run) == [[x] for x in np.eye(3).tolist()]


def test_a_learned_leak_that_the_loss_reads_too_is_no_input():
    w, leak, h, loss, xs = weight(3, 3), weight(), randn(3), 0, randn(3, 3)
    with tr.trace_steps() as run:
        for x in xs:
            keep = tr.sigmoid(leak)
            h = keep * h + tr.tanh(w @ h + x)
            loss = loss + h.sum() + keep
        loss.backward()
    assert inputs(run) == [[x] for x in xs.tolist()]


def test_a_constant_that_the_first_step_does_not_use_is_no_input():
    w, h, xs = weight(3, 3), None, randn(3, 3)
    with tr.trace_steps() as run:
        for x in xs:
            h = tr.tanh(x) if h is None else 0.9 * h + 0.1 * tr.tanh(x + w @ h)
        h.sum().backward()
    assert inputs(run) == [[x] for x in xs.tolist()]


def test_bits_that_multiply_the_state_are_the_input_if_there_is_no_other():
    w, h, bits = weight(3, 3), randn(3), [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    with tr.trace_steps() as run:
        for x in tr.tensor(bits, dtype=tr.float64):
            h = tr.tanh(w @ (x * h))
        h.sum().backward()
    assert inputs(run) == [[x] for x in bits]


def test_a_leak_is_no_input_where_the_first_state_is_learned():
    w, h, xs = weight(3, 3), weight(3), randn(3, 3)
    with tr.trace_steps() as run:
        for x in xs:
            h = 0.7 * h + 0.3 * tr.tanh(x + w @ h)
        h.sum().backward()
    assert inputs(run) == [[x] for x in xs.tolist()]


def test_steps_with_no_observation_have_no_input():
    u, w, h = weight(), weight(), randn()
    with tr.trace_steps() as run:
        for x in 0.5, 0.25, None, 0.75, None:
            h = 0.875 * h if x is None else tr.tanh(w * h + u * x)
        h.backward()
    assert inputs(run) == [[0.5], [0.25], [], [0.75], []]

"""Padding, states and bad input, on the fused path and cell by cell."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_rnn as tr
from tests.nn.recurrent_cases import build, every_kind, every_path, parts, state_of
from tinygrad_rnn import nn


@every_kind
@every_path
@pytest.mark.parametrize("filler", [np.nan, np.inf, 1e300])
def test_a_padded_row_runs_as_it_would_alone(kind, path, filler):
    layer, lengths = build(kind, 2, 3, 2, bidirectional=True).double(), [2, 4, 1]
    data = np.random.default_rng(0).normal(size=(5, 3, 2))
    for row, length in enumerate(lengths):
        data[length:, row] = filler

    def run(data, **options):
        x = tr.tensor(data, requires_grad=True)
        with path():
            out, state = layer(x, **options)
            sum((y**2).sum() for y in [out, *parts(state)]).backward()
        return [y.detach().numpy() for y in [out, x.grad, *parts(state)]]

    out, dx, *states = run(data, lengths=lengths)
    together = [p.grad.numpy() for p in layer.parameters()]
    layer.zero_grad()
    for row, length in enumerate(lengths):
        expected = run(data[:length, row])
        for found, alone in zip([out[:length], dx[:length], *states], expected, strict=True):
            assert_allclose(found[:, row], alone, rtol=0, atol=1e-12, equal_nan=False)
        assert not out[length:, row].any() and not dx[length:, row].any()
    for p, grad in zip(layer.parameters(), together):
        assert_allclose(grad, p.grad.numpy(), rtol=0, atol=1e-12, equal_nan=False)


@every_path
def test_a_relu_row_does_not_explode_past_its_end(path):
    layer = nn.RNN(1, 1, nonlinearity="relu", bias=False)
    layer.load_state_dict({"weight_ih_l0": [[1.0]], "weight_hh_l0": [[1e6]]})
    with path():
        _, h = layer(tr.ones(20, 1, 1), lengths=[1])
        h.sum().backward()
    assert (h.item(), layer.weight_ih_l0.grad.item(), layer.weight_hh_l0.grad.item()) == (1, 1, 0)


@every_kind
@every_path
@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 3, 1), (3, 4), (2, 3, 4)])
def test_a_state_is_never_broadcast(kind, path, shape):
    state = state_of([tr.zeros(1, 3, 4)] * (kind == "LSTM") + [tr.zeros(shape)])
    with path(), pytest.raises(ValueError) as error:
        build(kind, 2, 4)(tr.zeros(5, 3, 2), state)
    assert "(1, 3, 4)" in str(error.value) and str(shape) in str(error.value)


@pytest.mark.parametrize("cell", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
@pytest.mark.parametrize("shape", [(1, 4), (4,), (3, 1)])
def test_a_cells_state_is_never_broadcast(cell, shape):
    state = state_of([tr.zeros(3, 4)] * (cell is nn.LSTMCell) + [tr.zeros(shape)])
    with pytest.raises(ValueError) as error:
        cell(2, 4)(tr.zeros(3, 2), state)
    assert "(3, 4)" in str(error.value) and str(shape) in str(error.value)


@every_path
@pytest.mark.parametrize("lengths", [[5, 5], [5] * 4, [5, -1, 2], [5, 0, 2], [6, 1, 2], [2.5, 1, 2], [[1, 2, 3]], 3])
def test_bad_lengths(path, lengths):
    with path(), pytest.raises(ValueError, match="lengths must be 3 integers"):
        nn.GRU(2, 4)(tr.zeros(5, 3, 2), lengths=lengths)


@pytest.mark.parametrize("form", [tuple, np.array, tr.tensor, lambda x: np.array(x, np.uint8)])
def test_lengths_may_be_any_array_of_integers(form):
    layer, x = nn.LSTM(2, 3, bidirectional=True), tr.randn(4, 2, 2)
    assert layer(x, lengths=form([2, 4]))[0].tolist() == layer(x, lengths=[2, 4])[0].tolist()


@every_kind
@every_path
@pytest.mark.filterwarnings("ignore:backward.. went through")
def test_changing_lengths_or_weights_after_forward_changes_no_gradient(kind, path):
    def gradient(meddle):
        tr.manual_seed(0)
        layer, lengths = build(kind, 2, 8, bidirectional=True), np.array([2, 4])
        x = tr.randn(4, 2, 2, requires_grad=True)
        with path():
            loss = layer(x, lengths=lengths)[0].sum()
            if meddle:
                lengths[:] = 1
                for p in layer.parameters():
                    p.data *= 7
            loss.backward()
        return x.grad.numpy()

    assert_array_equal(gradient(meddle=True), gradient(meddle=False))


@every_kind
@every_path
def test_a_forgotten_detach_names_the_remedy(kind, path):
    layer, x = build(kind, 2, 3), tr.randn(4, 1, 2)
    with path():
        out, state = layer(x)
        out.sum().backward()
        with pytest.raises(RuntimeError, match=r"tr\.detach\(state\)"):
            layer(x, state)[0].sum().backward()
        layer(x, tr.detach(state))[0].sum().backward()


@every_path
def test_detaching_only_h_is_noticed(path):
    layer, x = nn.LSTM(2, 3), tr.randn(4, 1, 2)
    with path():
        out, (h, c) = layer(x)
        out.sum().backward()
        with pytest.raises(RuntimeError, match=r"tr\.detach\(state\)"):
            layer(x, (h.detach(), c))[0].sum().backward()


@every_kind
@every_path
def test_float32_stays_float32(kind, path):
    layer = build(kind, 2, 3, 2, dropout=0.5, bidirectional=True, learn_initial_state=True)
    with path():
        out, state = layer(tr.randn(4, 2, 2), lengths=[4, 2])
        out.mean().backward()
    assert {y.dtype for y in [out, *parts(state), *[p.grad for p in layer.parameters()]]} == {tr.float32}


@every_kind
@every_path
def test_float64_input_or_state_is_refused_by_a_float32_layer(kind, path):
    layer, zeros = build(kind, 2, 3), tr.zeros(1, 1, 3)
    with path(), pytest.raises(TypeError, match=r"\.float\(\)"):
        layer(np.zeros((4, 1, 2)))
    with path(), pytest.raises(TypeError, match="float64"):
        layer(tr.zeros(4, 1, 2), state_of([zeros] * (kind == "LSTM") + [zeros.double()]))


@every_kind
@every_path
def test_saturated_gates_give_finite_gradients(kind, path):
    layer, x = build(kind, 2, 3), (1e4 * tr.randn(4, 2, 2)).requires_grad_()
    with path():
        layer(x)[0].sum().backward()
    assert all(np.isfinite(p.grad.numpy()).all() for p in [x, *layer.parameters()])


@every_kind
@every_path
def test_an_empty_batch(kind, path):
    layer = build(kind, 2, 3)
    with path():
        out, _ = layer(tr.zeros(4, 0, 2))
        out.sum().backward()
    assert out.shape == (4, 0, 3)
    assert not layer.weight_hh_l0.grad.any()


@pytest.mark.parametrize("shape", [(5,), (5, 3), (5, 1, 3), (5, 1, 1, 2), (0, 1, 2)])
def test_input_of_the_wrong_shape(shape):
    with pytest.raises(ValueError, match=r"takes \(T, batch, 2\)|0 steps"):
        nn.RNN(2, 4)(tr.zeros(shape))


def test_the_wrong_kind_of_state():
    x, h = tr.zeros(5, 2, 2), tr.zeros(1, 2, 4)
    with pytest.raises(TypeError, match=r"\(h, c\)"):
        nn.LSTM(2, 4)(x, h)
    with pytest.raises(TypeError, match="one tensor"):
        nn.GRU(2, 4)(x, (h, h))


@pytest.mark.parametrize("option", [{"num_layers": 0}, {"dropout": 1.5}, {"nonlinearity": "gelu"}, {"hidden_size": 0}])
def test_bad_options(option):
    with pytest.raises(ValueError, match=f"(?i){next(iter(option))}"):
        nn.RNN(**{"input_size": 2, "hidden_size": 3} | option)


def test_an_option_that_we_lack_is_not_ignored():
    with pytest.raises(TypeError, match="proj_size"):
        nn.LSTM(2, 3, proj_size=1)


@every_path
def test_dropout_acts_between_layers_and_only_in_training(path):
    one, two, x = nn.GRU(2, 3, dropout=0.5), nn.GRU(2, 3, 2, dropout=0.5), tr.randn(4, 2, 2)
    with path():
        assert one(x)[0].tolist() == one.eval()(x)[0].tolist()
        (out, h), (eval_out, eval_h) = two(x), two.eval()(x)
        assert two(x)[0].tolist() == eval_out.tolist() != out.tolist()
    assert h[0].tolist() == eval_h[0].tolist()
    assert (out != 0).all()


@every_path
def test_a_learned_state_is_one_state_shared_by_the_batch(path):
    layer, x = nn.LSTM(2, 3, 2, learn_initial_state=True).double(), tr.randn(4, 5, 2).double()
    layer.h0.data, layer.c0.data = tr.randn(2, 2, 3)
    given = tuple(p.detach()[:, None].expand(-1, 5, -1).requires_grad_() for p in (layer.h0, layer.c0))
    with path():
        layer(x)[0].sum().backward()
        layer(x, given)[0].sum().backward()
    for learned, spread in zip((layer.h0, layer.c0), given):
        assert_allclose(learned.grad.numpy(), spread.grad.sum(1).numpy(), rtol=1e-12)

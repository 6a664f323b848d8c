"""The hand-written BPTT of the kernels equals what the engine derives from the cells."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_rnn as tr
from tests.nn.recurrent_cases import Case, assert_same, build, cases, every_kind, parts
from tinygrad_rnn.nn.kernels import layout, products
from tinygrad_rnn.tensors.graph import ancestors


def assert_paths_agree(case):
    layer = case.layer()
    if layer.learn_initial_state:
        for p in [layer.h0, layer.c0] if case.kind == "LSTM" else [layer.h0]:
            p.data = tr.randn(p.shape)
    tr.manual_seed(case.seed)
    fused = case.results(layer)
    tr.manual_seed(case.seed)
    with tr.trace_steps():
        assert_same(fused, case.results(layer))


@every_kind
def test_the_two_paths_are_different_code(kind):
    layer, x = build(kind, 2, 3), tr.randn(4, 1, 2)
    with tr.trace_steps():
        traced = layer(x)[0]
    fused, cells = ({node.op for node in ancestors([out.value])} for out in (layer(x)[0], traced))
    kernel = type(layer).__name__.lower()
    assert kernel in fused - cells
    assert "linear" in cells - fused


@every_kind
@given(data=st.data())
def test_with_every_option(kind, data):
    more = {"dropout": st.sampled_from([0.4, 0.0, 1.0]), "learn_initial_state": st.booleans()}
    assert_paths_agree(data.draw(cases(kind, **more)))


@every_kind
@pytest.mark.parametrize("lengths", [None, [7, 1, 4]])
def test_with_all_options_at_once(kind, lengths):
    options = {"num_layers": 3, "bidirectional": True, "batch_first": True, "dropout": 0.3, "learn_initial_state": True}
    assert_paths_agree(Case(kind, 7, 3, 2, 4, options, lengths, given_state=False))


@every_kind
@pytest.mark.parametrize("block", [1, 24, 36])
def test_when_backward_goes_in_several_blocks(kind, block, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK", block)
    assert len(list(layout.blocks_backward(np.empty((7, 3, 4)), spare=1))) >= 3
    assert_paths_agree(Case(kind, 7, 3, 2, 4, {"bidirectional": True}, [7, 2, 5]))


@every_kind
@pytest.mark.parametrize("way", ["whole", "_in_tiles", "_in_slabs"])
def test_at_a_size_where_products_are_cut_up(kind, way, monkeypatch):
    used = set()
    for name in ("_in_tiles", "_in_slabs"):
        real = getattr(products, name)
        monkeypatch.setattr(products, name, lambda *args, name=name, real=real: used.add(name) or real(*args))
    monkeypatch.setattr(products, "_pieces_are_faster", lambda: way != "whole")
    if way == "_in_slabs":
        monkeypatch.setattr(products, "FITS_IN_CACHE", 0)
    assert_paths_agree(Case(kind, 3, 64, 5, 128, {}, [3, 1, 2, 3] * 16))  # backward takes two blocks
    assert used == {way} - {"whole"}


@every_kind
@given(data=st.data())
def test_no_grad_gives_the_same_values(kind, data):
    case = data.draw(cases(kind))
    layer = case.layer()
    x = tr.randn(case.steps, case.batch or 1, case.inputs).double()
    x = x.transpose(0, 1) if layer.batch_first else x
    out, state = layer(x, lengths=case.lengths)
    with tr.no_grad():
        plain_out, plain_state = layer(x, lengths=case.lengths)
    for recorded, plain in zip([out, *parts(state)], [plain_out, *parts(plain_state)], strict=True):
        assert not plain.requires_grad
        np.testing.assert_allclose(plain.numpy(), recorded.detach().numpy(), rtol=0, atol=1e-12)


@every_kind
def test_a_kernel_can_be_gone_through_twice(kind):
    layer, x = build(kind, 2, 3).double(), tr.randn(5, 2, 2, dtype=tr.float64, requires_grad=True)
    out, state = layer(x)
    loss, leaves = (out**2).sum() + parts(state)[-1].sum(), [x, *layer.parameters()]
    loss.backward(retain_graph=True)
    once = [p.grad.numpy() for p in leaves]
    loss.backward()
    for p, grad in zip(leaves, once):
        np.testing.assert_allclose(p.grad.numpy(), 2 * grad, rtol=1e-12)


@pytest.mark.parametrize(
    "make",
    [tr.nn.RNNCell, lambda *args: tr.nn.RNNCell(*args, "relu"), tr.nn.LSTMCell, tr.nn.GRUCell],
    ids=["tanh", "relu", "lstm", "gru"],
)
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("batch", [(), (1,), (3,), (0,)])
def test_a_cell_is_fused_outside_a_trace_and_gives_the_same(make, bias, batch):
    cell, xs = make(2, 4, bias).double(), tr.randn(3, *batch, 2, dtype=tr.float64, requires_grad=True)

    def results():
        cell.zero_grad()
        xs.grad = None
        out, state = tr.unroll(cell, xs)
        ((out**2).sum() + parts(state)[-1].sum()).backward()
        return len(ancestors([out.value])), [out.detach(), xs.grad, *[p.grad for p in cell.parameters()]]

    ops_fused, fused = results()
    with tr.trace_steps():
        ops_traced, traced = results()
    assert ops_fused <= 2 * len(xs) + 2 < ops_traced
    for ours, expected in zip(fused, traced, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-14)

"""Tensor ops give PyTorch's values, shapes, dtypes and gradients."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import tinygrad_rnn as tr
from tests.autograd.parity import assert_as_in_pytorch

ELEMENTWISE = """
-x; x.exp(); x.tanh(); x.sigmoid(); x.relu(); abs(x); (x * x + 1).log(); (x * x + 1).sqrt(); x ** 0; x ** 1; x ** 3
(x + 3) ** -0.5; 2 ** x; 1 - x; 2 / (x + 3); x.clamp(-1, 1); x.clamp(min=0); x.clamp(max=0); x.clamp(2, 1)
x.clone(); x.float(); x.double(); x.long(); x.detach() * x; ~(x > 0); (x > 0) & (x < 2); (x < 0) | (x == 2)
x.sum(); x.mean(); x.sum(-1); x.logsumexp(0); x.flatten(); x.squeeze(); x.unsqueeze(-1); x.reshape(-1); x[None]
x[...]; x[x > 0]; x.transpose(0, -1); lib.stack([x, x * 2], -1); (x > 0).sum(); (x > 0).any(); (x > 0).all()
x.sin(); lib.cos(x); x.div(4); x.contiguous(); x.masked_fill(x > 0, 0.1); x.norm(); x.norm(1); x.norm(3); x.norm("fro")
x.new_zeros(2, 3); x.new_zeros((2,), dtype=lib.long); x.type(lib.double); x.to("cpu", lib.float); x.cpu()
x.to(x.device); x.to(dtype=lib.long, device="cpu"); lib.max(x, -x); lib.min(x, x * 0); x.long().min(x.long() * 0)
"""
THREE_AXES = """
x.sum((0, -1)); x.sum(1, keepdim=True); x.sum(()); x.mean(-2); x.mean([0, 2], True); x.amax(); x.amax(1)
x.amax((0, -1), keepdim=True); x.argmax(); x.argmax(-1); x.argmax(1, keepdim=True); x.logsumexp((0, 2))
x.logsumexp(-2, keepdim=True); (x > 0).any(1); (x > -2).all(-1, keepdim=True); x.reshape(4, -1); x.view((6, 4))
x.permute(2, 0, 1); x.permute((-2, -1, 0)); x.transpose(-1, 1); x[0].T; x.flatten(1); x.flatten(0, -2); x.flip(1)
x.flip([0, -1]); x.flip(0, 1); lib.flip(x, dims=(2,)); x[:1, :1].squeeze(0); x[:1, :1].squeeze((1, 2))
x.unsqueeze(-3); x[:, :1].expand(5, -1, 2, 4); x.chunk(2, 1); x.chunk(3, -1); x.chunk(7); x.chunk(4, 2)[1]
x.unbind(); x.unbind(-2); tuple(x); lib.cat([x, x[:, :1], x[:, :0]], -2); lib.cat((x, x)); lib.stack([x, -x], 2)
x[-1]; x[1, 2, 3]; x[:, 1:, ::2]; x[..., -1]; x[5:]; x[None, 0, ..., None]; x[[1, 1, -2]]; x[[]]; x[:, []]
x[:, [0, 0], [1, 1]]; x[[0, 1], :, [3, 3]]; x[0, :, [0, 1]]; x[[1, 0], 0, [1, 2]]; x[0, ..., [1, 1]]; x[0, None, [1]]
x[[0], ..., 1]; x[lib.tensor(0), :, [0, 1]]; x[lib.tensor(1)]; x[lib.arange(2)[:, None], lib.arange(3)]
x[x[..., 0] > 0]; x[:, x[0] > 0]; x[x[..., 0] > 0, 1]; x[1, :, [True, False, True, True]]; x[range(2), 1]
x.softmax(1); lib.log_softmax(x, -1); x.var(); x.std(); x.var(1, False); lib.std(x, (0, 2), keepdim=True); x.var(False)
x.var(1, correction=0); (x * 0).std(1); x.gather(1, lib.tensor([[[2, 0], [0, 0]]])); x.repeat(2, 1, 2, 3); x.cumsum(1)
x[0].mm(x[1].T); x.eq(1); lib.ge(x, x[0]); x.ne(0); x.lt(1); x.le(1); x.gt(1); x.add(x[0], alpha=2); x.sub(1); x.mul(x)
x.neg(); x.square(); x.minimum(x[0]); x.argmin(1); x.bool(); x.new_ones(2); x.view_as(x.flatten()); x[0].expand_as(x)
x.type_as(x.long()); (x * x).detach_() * x; (x * 1).pow_(2); x[0, 0, 0].flip(0); (x > 0).cumsum(0)
lib.nn.utils.rnn.pad_sequence([x[0], x[1, :1]]); lib.nn.utils.rnn.pad_sequence([x[0, :1], x[1]], True, -1.0)
lib.nn.BCELoss()(x[0].sigmoid(), x[1].sigmoid()); F.binary_cross_entropy((x * 0).clamp(0, 1), x.sigmoid().detach())
x.max(); x.min(); x.max(1); lib.max(x, dim=-1, keepdim=True); x.min(0); x.min(-1, True).indices; x[0, 0, 0].max(0)
x.long().min(); (x > 0).min(); (x > 0).max(1); x.split(2, 1); x.split([1, 0, 3], -1); lib.split(x, 5); x[:0].split(2)
x.narrow(1, 1, 2); x.narrow(-1, -3, 2); x[0].t(); lib.t(x[0, 0]); lib.bmm(x, x.transpose(1, 2)); x.norm(dim=1)
x.norm(2, (0, -1), True); (x * 0).norm(); x.norm(float("inf"), 2); lib.norm(x, dim=-1, p=1)
x.masked_fill(x[0, 0] > 0, -float("inf")).exp(); x.masked_fill(x > 0, x.sum()); x.transpose(0, 1).contiguous().view(-1)
"""
BINARY = ["a + b", "a - b", "a * b", "a / (b + 3)", "(a + 3) ** b", "lib.maximum(a, b)", "lib.where(a > b, a, b)"]
COMPARISONS = [f"a {sign} b" for sign in ("<", "<=", ">", ">=", "==", "!=")]


def expressions(table):
    return table.strip().replace("\n", "; ").split("; ")


def whole_numbers(shape, seed=0, dtype=np.float64):
    """From −2 to 2, so that ties and kinks are common."""
    return np.asarray(np.random.default_rng(seed).integers(-2, 3, shape), dtype)


@pytest.mark.parametrize("source", expressions(ELEMENTWISE))
def test_on_any_shape(torch, source):
    for shape, dtype in itertools.product([(), (0,), (12,), (3, 1, 2)], [np.float32, np.float64]):
        assert_as_in_pytorch(torch, source, x=whole_numbers(shape, dtype=dtype))


@pytest.mark.parametrize("source", expressions(THREE_AXES))
def test_axes_and_indices(torch, source):
    assert_as_in_pytorch(torch, source, x=whole_numbers((2, 3, 4)))
    assert_as_in_pytorch(torch, source, x=np.random.default_rng(0).normal(size=(2, 3, 4)))


@pytest.mark.parametrize(
    "source", ["x.topk(1)", "x.topk(2, 1)", "lib.topk(x, 3, largest=False)", "x.topk(k=2, dim=0).values", "x.topk(0)"]
)
def test_topk(torch, source):
    assert_as_in_pytorch(torch, source, x=np.random.default_rng(0).normal(size=(2, 3, 4)))


@pytest.mark.parametrize("source", ["x.topk(2)", "x.topk(2, largest=False)", "x.max(0)", "x.min(0)"])
def test_choosing_beside_a_nan(torch, source):
    assert_as_in_pytorch(torch, source, x=np.array([1, np.nan, -np.inf, 3]))


@given(mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=3))
def test_broadcasting(torch, shapes):
    a, b = (whole_numbers(shape, seed) for seed, shape in enumerate(shapes.input_shapes))
    for source in BINARY + COMPARISONS:
        assert_as_in_pytorch(torch, source, a=a, b=b)


@settings(max_examples=60)
@given(mutually_broadcastable_shapes(signature=np.matmul.signature, max_side=4, max_dims=2), st.booleans())
def test_matmul(torch, shapes, shared):
    a, b = (whole_numbers(shape, seed) for seed, shape in enumerate(shapes.input_shapes))
    assert_as_in_pytorch(torch, "a @ b, (2 * a) @ b, a @ b.tanh(), b[...]" if shared else "a @ b", a=a, b=b)


@pytest.mark.parametrize("source", ["a + b", "a * b", "a / b", "a == b", "lib.where(lib.tensor(True), a, b)"])
def test_promotion(torch, source):
    dtypes = [bool, np.int32, np.int64, np.float32, np.float64]
    operands = [np.full(shape, 3, dtype) for dtype in dtypes for shape in [(), (2,)]]
    for a in operands:
        for b in operands:
            assert_as_in_pytorch(torch, source, a=a, b=b)
        for number in ("True", "2", "0.1"):
            assert_as_in_pytorch(torch, f"(lambda b: {source})({number}), (lambda a, b: {source})({number}, a)", a=a)


@pytest.mark.parametrize(
    "source", ["i.exp()", "i.sqrt()", "i ** 2", "i ** 0.5", "i.clamp(1.5)", "i.sum()", "lib.cat([i, i.float()])"]
)
def test_integers(torch, source):
    assert_as_in_pytorch(torch, source, i=np.array([1, 2, 3]))


@pytest.mark.parametrize(
    "source",
    [
        "x.flatten(2, 1)", "x.sum(3)", "x.sum((0, 0))", "x.transpose(0, 3)", "x.permute(0, 1)", "x.squeeze(4)",
        "x.reshape(5, -1)", "x.expand(2, 6, 4)", "x.chunk(0)", "x[2]", "x[x[0, 0]]", "x[0, 0, 0, 0]", "x @ x",
        "x + x[0, :, 0]", "x[:0].amax(0)", "x.clamp()", "lib.stack([x, x[:1]])", "x.item()", "x[0, 0, 0].unbind()",
        "x.t()", "x.topk(5)", "x.split(0)", "x.split([1, 2])", "x.narrow(0, 1, 2)", "x.bmm(x[0].T)",
        "x.masked_fill(x, 0)", "x.multinomial(1)", "(-x[0]).multinomial(1)", "(0 * x[0]).multinomial(1)",
        "x[0].multinomial(5)", "x.fill_(x)", "x.long().add_(0.5)", "x[0].add_(x)", "x.long().uniform_()",
    ],
)  # fmt: skip
def test_what_pytorch_refuses_is_refused(torch, source):
    for library in (torch, tr):
        with pytest.raises((RuntimeError, ValueError, IndexError, TypeError)):
            eval(source, {"lib": library, "x": library.ones(2, 3, 4)})

"""Constructors and the random stream."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.autograd.parity import assert_as_in_pytorch
from tinygrad_rnn import nn


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, tr.float32), ([[1, 2.5]], tr.float32), ([], tr.float32), ([1, 2], tr.int64), ([True], tr.bool),
        (np.ones(2), tr.float64), (np.float64(1), tr.float64), ([np.ones(2)], tr.float64),
        (np.ones(2, np.int32), np.int32), (tr.ones(2).double(), tr.float64),
    ],
)  # fmt: skip
def test_python_floats_give_float32_and_arrays_keep_their_dtype(data, dtype):
    assert tr.tensor(data).dtype == dtype


@pytest.mark.parametrize("data", ["text", None, [1j], np.ones(2, np.float16)])
def test_other_data_is_refused(data):
    with pytest.raises(TypeError, match="float32, float64, integers or booleans"):
        tr.tensor(data)


@pytest.mark.parametrize(
    "call",
    [
        "zeros(2, 3)", "zeros((2, 3), dtype=lib.long)", "ones([2])", "ones(())", "zeros(0, 2)", "eye(2)", "eye(2, 3)",
        "full((2,), 7)", "full((2,), True)", "full((2,), 0.1)", "full((), 0.1, dtype=lib.float64)", "arange(4)",
        "arange(3.0)", "arange(5, 0, -2)", "arange(0, 1, 0.1)", "arange(3, dtype=lib.float64)", "linspace(0, 1, 4)",
        "linspace(2, 3, 1)", "zeros_like(lib.arange(2))", "ones_like(lib.eye(2), dtype=lib.bool)",
        "tensor(0.1, dtype=lib.float64)", "rand(2, 3) * 0", "randn((2,), dtype=lib.float64) * 0", "randn(()) * 0",
        "randint(1, (2,))", "randint(3, 4, (2, 1))", "randint(1, size=(2,))", "randperm(4).sum()",
    ],
)  # fmt: skip
def test_as_in_pytorch(torch, call):
    assert_as_in_pytorch(torch, f"lib.{call}")


@pytest.mark.parametrize(
    ("make", "args"),
    [
        (tr.zeros, [2]), (tr.ones, [2]), (tr.rand, [2]), (tr.randn, [2]), (tr.eye, [2]), (tr.arange, [2]),
        (tr.full, [(2,), 1]), (tr.linspace, [0, 1, 2]), (tr.zeros_like, [tr.ones(2)]), (tr.ones_like, [tr.ones(2)]),
    ],
)  # fmt: skip
def test_constructors_make_leaves(make, args):
    x = make(*args, dtype=tr.float64, requires_grad=True)
    assert x.is_leaf and x.requires_grad and x.dtype == tr.float64


def test_distributions():
    uniform, normal = tr.rand(10_000).numpy(), tr.randn(10_000).numpy()
    assert 0 <= uniform.min() < 0.01 and 0.99 < uniform.max() < 1
    assert (uniform.mean(), normal.mean(), normal.std()) == pytest.approx((0.5, 0, 1), abs=0.04)
    assert set(tr.randint(-1, 2, (100,)).tolist()) == {-1, 0, 1}
    order = tr.randperm(20).tolist()
    assert order != sorted(order) == list(range(20))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: tr.rand(9), lambda: tr.randn(9), lambda: tr.randint(99, (9,)), lambda: tr.randperm(9),
        lambda: nn.GRU(2, 2).weight_hh_l0, lambda: nn.Dropout()(tr.ones(40)),
    ],
)  # fmt: skip
def test_the_seed_repeats_a_draw(draw):
    tr.manual_seed(1)
    first, second = draw().tolist(), draw().tolist()
    tr.manual_seed(1)
    assert draw().tolist() == first != second
    tr.manual_seed(2)
    assert draw().tolist() != first


def test_numpys_global_stream_is_left_alone():
    before = repr(np.random.get_state())
    tr.manual_seed(3)
    tr.randn(5)
    assert repr(np.random.get_state()) == before


def test_whole_numbers_are_int64_where_numpy_would_give_int32():
    """As in PyTorch. NumPy's own default is int32 on a 32-bit machine, such as Pyodide."""
    made = [tr.tensor([1, 2]), tr.tensor(1), tr.arange(3), tr.randperm(3), tr.randint(3, (2,)), tr.full((2,), 1)]
    made += [tr.randn(3).argmax(), tr.randn(2, 3).argmax(1), tr.tensor([True]) + 1]
    assert [x.dtype for x in made] == [tr.int64] * len(made)
    assert (tr.tensor([100_000]) * 100_000).item() == 10**10
    assert tr.tensor(np.int32([1])).dtype == tr.arange(3, dtype=np.int32).dtype == np.int32

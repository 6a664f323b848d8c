"""A printed tensor shows its numbers and where it came from."""

import pytest

import tinygrad_rnn as tr


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: tr.tensor(1.5), "tensor(1.5)"),
        (lambda: tr.tensor([1, 2]), "tensor([1, 2])"),
        (lambda: tr.tensor([1 / 3], tr.float64), "tensor([0.3333], dtype=float64)"),
        (lambda: tr.tensor([1e-30]), "tensor([1.e-30])"),
        (lambda: tr.eye(2), "tensor([[1., 0.],\n        [0., 1.]], shape=(2, 2))"),
        (lambda: tr.zeros(0, 3), "tensor([], shape=(0, 3))"),
        (lambda: tr.ones(1, requires_grad=True).named("w"), "tensor([1.], name='w', requires_grad=True)"),
        (lambda: tr.zeros(1, requires_grad=True).tanh(), "tensor([0.], op=tanh)"),
        (lambda: tr.zeros(1, requires_grad=True).tanh().detach(), "tensor([0.])"),
    ],
)
def test_repr(make, text):
    assert repr(make()) == text


def test_a_large_tensor_is_abridged():
    assert len(repr(tr.zeros(500, 500))) < 500


def test_an_f_string_shows_a_single_number_plainly():
    assert f"{tr.tensor(0.5)} {tr.tensor([0.5]):.2f} {tr.tensor([1, 2])}" == "0.5 0.50 tensor([1, 2])"

"""Users' ops, through `@tr.op`."""

import numpy as np
import pytest

import tinygrad_rnn as tr


@pytest.fixture
def x():
    return tr.tensor([1.0, 2.0], requires_grad=True)


@tr.op
def cube(x):
    """x³"""
    return x**3, lambda g: (3 * x**2 * g,)


def test_an_op_is_named_after_its_function(x):
    y = cube(x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 8], [3, 12])
    assert "op=cube" in repr(y) and cube.__doc__ == "x³"


def test_nothing_is_recorded_without_need(x):
    assert not cube(np.ones(2)).requires_grad
    with tr.no_grad():
        assert not cube(x).requires_grad


def test_several_outputs_of_which_some_are_unused_or_integers(x):
    @tr.op
    def three(x):
        return (2 * x, 3 * x, x.argmax()), lambda gs: (2 * gs[0] + 3 * gs[1],)

    _, tripled, position = three(x)
    tripled.sum().backward()
    assert x.grad.tolist() == [3, 3]
    assert position.item() == 1 and not position.requires_grad


@pytest.mark.parametrize("gradients", [lambda dx: (dx,), lambda dx: [dx], lambda dx: (None, dx)])
def test_other_arguments_arrive_as_given(x, gradients):
    @tr.op
    def scale(factor, x, *, mode):
        assert type(factor) is int and mode == "plain"
        return factor * x, lambda g: gradients(factor * g)

    scale(5, x, mode="plain").sum().backward()
    assert x.grad.tolist() == [5, 5]


def test_the_engine_undoes_broadcasting_and_accepts_none(x):
    @tr.op
    def add_to_first(a, b):
        return a + b, lambda g: (g.astype(np.float64), None)

    other = tr.ones(3, 2, requires_grad=True)
    add_to_first(x, other).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype, other.grad) == ([3, 3], tr.float32, None)


@pytest.mark.parametrize(
    ("vjp", "error"),
    [
        (lambda g: g, TypeError), (lambda g: None, TypeError), (lambda g: (g, g), TypeError),
        (lambda g: (g[:1],), ValueError), (lambda g: (g.sum(),), ValueError), (lambda g: (g[:, None],), ValueError),
    ],
)  # fmt: skip
def test_a_bad_vjp_is_named_and_stores_no_gradient(x, vjp, error):
    @tr.op
    def faulty(x):
        return x, vjp

    with pytest.raises(error, match="VJP of faulty"):
        (faulty(x) + x).sum().backward()
    assert x.grad is None


@pytest.mark.parametrize("returned", [lambda x: x, lambda x: (x, x), lambda x: (x, None), lambda x: None])
def test_an_op_must_return_a_result_and_a_vjp(x, returned):
    with pytest.raises(TypeError, match="result and its VJP"):
        tr.op(returned)(x)


def test_a_tensor_by_keyword_is_refused(x):
    with pytest.raises(TypeError, match="by position"):
        cube(x=x)


def test_an_op_cannot_write_into_its_input_or_its_gradient(x):
    with pytest.raises(ValueError, match="read-only"):
        tr.op(lambda x: (np.negative(x, out=x), lambda g: (-g,)))(x)
    y = tr.op(lambda x: (-x, lambda g: (np.negative(g, out=g),)))(x)
    with pytest.raises(ValueError, match="read-only"):
        (y * 2).sum().backward()
    assert x.tolist() == [1, 2]


def test_an_op_may_reuse_its_buffers(x):
    buffer = np.empty(2, np.float32)

    @tr.op
    def times(x, factor):
        return np.multiply(x, factor, out=buffer), lambda g: (np.multiply(g, factor, out=buffer),)

    a, b = times(x, 2), times(x, 3)
    (a + b).sum().backward()
    assert (a.tolist(), b.tolist(), x.grad.tolist()) == ([2, 4], [3, 6], [5, 5])


@pytest.mark.parametrize("by_keyword", [False, True])
def test_an_array_changed_after_forward(x, by_keyword):
    @tr.op
    def times(x, c):
        return x * c, lambda g: (g * c,) if by_keyword else (g * c, None)

    c = np.full(2, 2.0)
    y = times(x, c=c) if by_keyword else times(x, c)
    c[:] = 7
    y.sum().backward()
    assert x.grad.tolist() == [2, 2]

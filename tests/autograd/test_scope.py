"""`no_grad` and `step` hold for a block, in one thread."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tinygrad_rnn as tr


def recording():
    return (tr.ones(1, requires_grad=True) * 2).requires_grad


def test_no_grad_nests():
    with tr.no_grad():
        with tr.no_grad():
            assert not recording()
        assert not recording()
    assert recording()


def test_no_grad_left_by_an_exception():
    with pytest.raises(KeyError), tr.no_grad():
        raise KeyError
    assert recording()


def test_no_grad_decorates_a_recursive_function():
    @tr.no_grad()
    def records(depth):
        return (depth and records(depth - 1)) or recording()

    assert not records(2) and not records(0)
    assert recording()


def test_no_grad_refuses_to_decorate_a_generator():
    def steps():
        yield

    with pytest.raises(TypeError, match="inside it"):
        tr.no_grad()(steps)


def test_no_grad_stays_in_its_thread():
    with ThreadPoolExecutor(1) as other:
        assert other.submit(recording).result()
        with tr.no_grad():
            assert other.submit(recording).result()
        block = tr.no_grad()
        other.submit(block.__enter__).result()
        assert recording() and not other.submit(recording).result()
        other.submit(block.__exit__, None, None, None).result()


def test_backward_works_under_no_grad():
    x = tr.tensor(3.0, requires_grad=True)
    y = x * x
    with tr.no_grad():
        y.backward()
    assert x.grad.item() == 6


def test_steps_nest_and_end():
    x = tr.ones(1, requires_grad=True)
    with tr.step(1):
        with tr.step(2, layer=3):
            assert "step 2 of layer 3" in repr(-x)
        assert "step 1 of layer 0" in repr(-x)
    assert "step" not in repr(-x)


@pytest.mark.parametrize("place", [(-1, 0), (0, -1), (0.5, 0), ("1", 0)])
def test_a_step_is_two_whole_numbers(place):
    with pytest.raises(ValueError, match="integers"):
        tr.step(*place)

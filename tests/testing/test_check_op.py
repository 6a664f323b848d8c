"""The strategies, and check_op over them."""

import numpy as np
import pytest
from hypothesis import find, given
from hypothesis import strategies as st

import tinygrad_rnn as tr
from tinygrad_rnn import nn, testing


@pytest.mark.parametrize(
    ("domain", "holds"),
    [
        ("real", np.isfinite),
        ("positive", lambda x: x > 0),
        ("nonzero", lambda x: x != 0),
        ("probability", lambda x: (x > 0) & (x < 1)),
        ((-3, -2), lambda x: (x >= -3) & (x <= -2)),
    ],
)
@given(data=st.data())
def test_tensors_stay_in_their_domain(domain, holds, data):
    x = data.draw(testing.tensors((2, 3), domain))
    assert x.shape == (2, 3) and x.dtype == tr.float32 and x.requires_grad
    assert holds(x.detach().numpy()).all()


def test_tensors_reach_negatives_and_shrink():
    assert find(testing.tensors(domain="nonzero"), lambda x: (x < 0).any()).tolist() == -1


@pytest.mark.parametrize("domain", ["negative", (1, 0), 3])
def test_an_unknown_domain_lists_the_known(domain):
    with pytest.raises(ValueError, match="'positive'"):
        testing.tensors(domain=domain)


@given(testing.broadcastable_shapes(3, max_dims=2))
def test_broadcastable_shapes(shapes):
    assert len(shapes) == 3 and len(np.broadcast_shapes(*shapes)) <= 2


@given(testing.sequences(4, max_steps=5))
def test_sequences(case):
    xs, lengths = case
    assert xs.shape[1:] == (len(lengths), 4)
    assert all(1 <= length <= len(xs) <= 5 for length in lengths)


@given(st.data())
def test_states_have_the_form_of_their_example(data):
    like = nn.MambaCell(2, 3)(tr.ones(4, 2))
    state = data.draw(testing.states(like))
    assert type(state) is type(like)
    assert [(x.shape, x.is_leaf) for x in state] == [((4, 2), True), ((4, 2, 3), True)]


def test_domains_shapes_and_strategies_describe_the_inputs():
    assert testing.check_op(lambda a, b: a * b, max_examples=10)
    assert testing.check_op(lambda a, b: a.log() / b, "positive", "nonzero", max_examples=10)
    assert testing.check_op(tr.matmul, shapes="m k, k 2", max_examples=10)
    assert testing.check_op(tr.logsumexp, "real", st.integers(-2, 1), shapes="a b", max_examples=10)


def test_a_failure_shrinks_to_a_case_that_can_be_pasted():
    @tr.op
    def clip(x):
        return np.minimum(x, 2), lambda g: (g,)

    with pytest.raises(testing.GradientError) as caught:
        testing.check_op(clip)
    line = str(caught.value).splitlines()[-1].strip()
    assert line == "testing.gradcheck(clip, [tr.tensor(2.0, requires_grad=True)])"
    assert "just off a kink" in str(caught.value)
    with pytest.raises(testing.GradientError, match="clip is wrong"):
        eval(line)


def test_a_fault_that_only_broadcasting_shows():
    @tr.op
    def add(a, b):
        return a + b, lambda g: (g, np.broadcast_to(g.mean(), b.shape) if b.size < g.size else g)

    assert testing.check_op(add, shapes="m n, m n", max_examples=10)
    with pytest.raises(testing.GradientError, match="add is wrong"):
        testing.check_op(add)


def test_mostly_undecided_cases_do_not_pass():
    with pytest.raises(testing.UndecidedWarning, match="10 of 10 cases"):
        testing.check_op(lambda x: 1 + 1e-20 * x, max_examples=10)


def test_inputs_that_do_not_suit_the_op_are_explained():
    with pytest.raises(ValueError, match="give domains or shapes="):
        testing.check_op(tr.matmul)
    with pytest.raises(ValueError, match="1 shapes for 2 inputs"):
        testing.check_op(tr.matmul, shapes="m k")
    with pytest.raises(ValueError, match="names or numbers"):
        testing.check_op(tr.matmul, shapes="(m,k),(k,n)")
    with pytest.raises(TypeError, match="how many inputs"):
        testing.check_op(lambda *xs: tr.stack(xs))

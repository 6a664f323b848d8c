"""The first NaN or infinity."""

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.diagnosis.planted import arrays_of, kinds, only, rnn_with_gain, series, summed, traced
from tinygrad_rnn import nn


@pytest.mark.parametrize(("number", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_gap_in_the_data(number, word):
    rnn, x = rnn_with_gain(1), series(10)
    x[4, 2, 1] = x[7, 0, 0] = number
    (finding,) = summed(rnn, x).diagnose()
    assert (finding.kind, finding.cause, finding.names) == ("not finite", "data", ("linear",))
    assert (finding.layer, list(finding.steps), finding.numbers) == (0, [4], {"count": 2})
    assert word in finding.message and "[4, 2, 1]" in finding.message
    assert kinds(summed(rnn, tr.tensor(np.nan_to_num(x.numpy(), posinf=0)))) == []


def test_a_broken_weight():
    gru = nn.GRU(2, 4, num_layers=2).double()
    gru.weight_hh_l1.data[0, 0] = np.nan
    finding = summed(gru, series(5)).diagnose()[0]
    assert (finding.cause, finding.layer, list(finding.steps)) == ("weight", 1, [0])
    assert "weight_hh_l1" in finding.message


def test_an_overflow_follows_the_explosion_that_causes_it():
    rnn, x = nn.RNN(2, 4, nonlinearity="relu"), series(50).float().abs()
    rnn.weight_hh_l0.data = 10 * tr.eye(4)
    exploding, overflow = summed(rnn, x).diagnose()[:2]
    assert (exploding.kind, exploding.numbers["factor per step"]) == ("exploding", pytest.approx(10, rel=0.05))

    w_ih, w_hh, bias = (array.astype(float) for array in arrays_of(rnn))
    h, step = np.zeros((4, 4)), -1
    while h.max() < np.finfo(np.float32).max:
        step += 1
        h = np.maximum(x.numpy()[step] @ w_ih.T + h @ w_hh.T + bias, 0)
    assert (overflow.kind, overflow.cause, overflow.names, list(overflow.steps)) == (
        "not finite", "overflow", ("linear",), [step]
    )  # fmt: skip
    rnn.weight_hh_l0.data = tr.eye(4)
    assert not {"not finite", "exploding"} & set(kinds(summed(rnn, x)))


@pytest.mark.parametrize(
    ("op", "cause", "broken", "mended"),
    [
        ("log", "undefined", lambda h: h.relu().log(), lambda h: (h.relu() + 1e-8).log()),
        ("div", "undefined", lambda h: 1 / h.relu(), lambda h: 1 / (h.relu() + 1e-8)),
        ("sqrt", "undefined", lambda h: (h * 0).sqrt() + h, lambda h: (h * 0 + 1e-8).sqrt() + h),  # only backward
        ("exp", "overflow", lambda h: (1 + (9000 * h).exp()).log(), lambda h: F.softplus(9000 * h)),
    ],
)
def test_an_op_in_the_loss(op, cause, broken, mended):
    rnn, x = rnn_with_gain(1), series(5)
    (finding,) = traced(lambda: broken(rnn(x)[0]).sum()).diagnose()
    assert (finding.kind, finding.names, finding.cause, finding.layer) == ("not finite", (op,), cause, None)
    assert "test_not_finite.py" in finding.message
    assert kinds(traced(lambda: mended(rnn(x)[0]).sum())) == []


def test_what_is_masked_away_is_well_unless_the_mask_multiplies():
    rnn, x, mask = rnn_with_gain(1), series(6), np.arange(6)[:, None, None] > 3
    assert kinds(traced(lambda: F.softmax(rnn(x)[0].masked_fill(tr.tensor(mask), -np.inf), 0)[0].sum())) == []
    assert kinds(traced(lambda: tr.unroll(nn.RWKVCell(2).double(), x)[0].sum())) == []
    x[4:, 1] = np.nan
    assert kinds(summed(rnn, x, lengths=[6, 4, 6, 6])) == []
    assert only(traced(lambda: rnn(x)[0][:4].sum()), "not finite").cause == "data"


def test_it_needs_no_backward():
    x = series(5)
    x[3] = np.nan
    with tr.trace_steps() as run, tr.no_grad():
        rnn_with_gain(1)(x)
    assert list(only(run, "not finite").steps) == [3]


def test_a_nan_that_arises_after_the_steps_losses_are_added_up_is_found():
    with np.errstate(all="ignore"), tr.trace_steps() as run:
        total = (nn.RNN(2, 3)(tr.randn(3, 1, 2))[0] ** 2).sum()
        (total * np.inf - total * np.inf).backward()
    assert (run.diagnose()[0].kind, run.diagnose()[0].names) == ("not finite", ("mul",))

"""Each property of check_cell, with a cell that breaks it."""

from functools import partial

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn, testing
from tinygrad_rnn.nn import functional as F
from tinygrad_rnn.tracing import Trace

check_cell = partial(testing.check_cell, input_size=2, max_steps=3, max_examples=3)


class Cell(nn.Module):
    """h′ = tanh(x + twist(h) W)."""

    def __init__(self, twist=lambda h: h):
        self.weight, self.twist = nn.Parameter(tr.randn(2, 2)), twist

    def forward(self, x, h):
        return (x + self.twist(tr.zeros_like(x) if h is None else h) @ self.weight).tanh()


def test_a_float32_module_passes_and_is_left_as_found():
    cell = Cell()
    cell(tr.ones(1, 2), tr.ones(1, 2)).sum().backward()
    tr.manual_seed(1)
    before = cell.weight.tolist(), cell.weight.grad.tolist(), tr.rand(3).tolist()
    tr.manual_seed(1)
    assert check_cell(cell)
    assert (cell.weight.tolist(), cell.weight.grad.tolist(), tr.rand(3).tolist()) == before
    assert cell.weight.dtype == tr.float32


def test_a_function_with_its_own_start_and_closed_over_weights():
    named, unnamed = tr.randn(2, 3, requires_grad=True), tr.randn(3, 3, requires_grad=True)

    def cell(x, state):
        return {"h": (x @ named + state["h"] @ unnamed.T).tanh(), "count": state["count"] + 1}

    assert check_cell(cell, state={"h": tr.zeros(3), "count": tr.tensor(0)}, params=[named])
    assert named.grad is None and unnamed.grad is None


def test_a_built_in_cell_from_a_given_state():
    assert check_cell(nn.LSTMCell(2, 3), state=(tr.ones(3), np.ones(3, np.float32)))


def test_a_cell_that_cannot_start_from_none_is_told_of_state():
    with pytest.raises(TypeError, match="state="):
        check_cell(lambda x, h: x + h)


def test_a_wrong_vjp_is_blamed_with_its_step():
    @tr.op
    def halve(h):
        return h / 2, lambda g: (g,)

    with pytest.raises(testing.GradientError, match=r"(?s)halve at step 0 of layer 0.*1 step\(s\) and a batch of 1"):
        check_cell(Cell(halve))


def test_a_detached_state_is_a_fault_unless_it_is_meant():
    with pytest.raises(testing.GradientError, match="cut at detach"):
        check_cell(Cell(lambda h: h.data))
    assert check_cell(Cell(lambda h: h.data), hold_detached=True)


def test_rows_that_mix():
    with pytest.raises(testing.GradientError, match="rows of a batch are not independent"):
        check_cell(Cell(lambda h: h - h.mean(0)))


def test_an_output_without_a_batch_axis():
    with pytest.raises(testing.GradientError, match="Keep the batch as axis 0"):
        check_cell(lambda x, h: x.sum())


def test_dropout_left_on():
    with pytest.raises(testing.GradientError, match="not deterministic"):
        check_cell(Cell(F.dropout))


def test_outputs_that_are_not_finite():
    with np.errstate(all="ignore"), pytest.raises(testing.GradientError, match="not finite"):
        check_cell(Cell(lambda h: h / h))


def test_memory_kept_outside_the_state():
    seen = []

    def cell(x, h):
        if not any(h is earlier for earlier in seen):  # a new run, as it believes
            seen.clear()
        seen.append(x * len(seen))
        return seen[-1]

    with pytest.raises(testing.GradientError, match="two chunks"):
        check_cell(cell)


def test_a_cell_that_reads_the_future():
    def cell(x, h):
        whole_sequence = x.array.base
        return x + whole_sequence.size  # how many steps will follow

    with pytest.raises(testing.GradientError, match="not causal"):
        check_cell(cell)


def test_shares_that_do_not_add_up(monkeypatch):
    whole = Trace.weight_grads
    monkeypatch.setattr(Trace, "weight_grads", lambda *given, **named: whole(*given, **named)[1:])
    with pytest.raises(testing.GradientError, match=r"Σ dW_t is not weight\.grad"):
        check_cell(Cell())

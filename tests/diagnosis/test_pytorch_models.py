"""The same causes, planted in PyTorch's own models."""

from itertools import pairwise

import pytest
from numpy.testing import assert_allclose

from tests.diagnosis.planted import kinds, only, rnn_with_gain, series, shares_left


@pytest.fixture
def traced(torch):
    from tinygrad_rnn import pytorch

    def run_of(model, compute_loss):
        with pytorch.trace_steps(model) as run:
            compute_loss().backward()
        return run

    torch.manual_seed(0)
    return run_of


def test_vanishing_has_the_same_numbers(torch, traced):
    ours, x, theirs = rnn_with_gain(0.5), series(30), torch.nn.RNN(2, 8).double()
    theirs.load_state_dict({name: torch.tensor(weight.numpy()) for name, weight in ours.state_dict().items()})
    run = traced(theirs, lambda: ((theirs(torch.tensor(x.numpy()))[0][-1] - 1) ** 2).sum())
    assert kinds(run) == ["vanishing"]
    assert_allclose(run.gradient_reach(of=theirs), shares_left(ours, x))


def test_a_bidirectional_lstm(torch, traced):
    lstm, x = torch.nn.LSTM(2, 8, batch_first=True, bidirectional=True), torch.randn(4, 8, 2)
    assert kinds(traced(lstm, lambda: lstm(x)[0].sum())) == []
    assert only(traced(lstm, lambda: lstm(x)[0][:, -1].sum()), "no gradient").names == ("weight_hh_l0_reverse",)
    assert traced(lstm, lambda: lstm(500 * x)[0].sum()).diagnose()[0].cause == "input scale"
    x[2, 5] = torch.nan
    assert only(traced(lstm, lambda: lstm(x)[0].sum()), "not finite").steps == range(5, 6)


def test_large_targets(torch, traced):
    gru, x, loss = torch.nn.GRU(2, 1), torch.randn(5, 4, 2), torch.nn.MSELoss()
    assert kinds(traced(gru, lambda: loss(gru(x)[0], 480 + x[..., :1]))) == ["large targets"]
    assert kinds(traced(gru, lambda: loss(gru(x)[0], x[..., :1]))) == []


def test_the_last_output_of_packed_rows(torch, traced):
    lstm, x, rnn = torch.nn.LSTM(2, 4, batch_first=True), torch.randn(3, 5, 2), torch.nn.utils.rnn

    def last_output():
        out, _ = lstm(rnn.pack_padded_sequence(x, [5, 3, 2], batch_first=True))
        return rnn.pad_packed_sequence(out, batch_first=True)[0][:, -1].sum()

    assert only(traced(lstm, last_output), "padding").numbers["rows"] == 2
    assert kinds(traced(lstm, lambda: lstm(rnn.pack_padded_sequence(x, [5, 3, 2], True))[1][0].sum())) == []


def test_a_window_of_one_step(torch, traced):
    cell = torch.nn.GRUCell(2, 4)

    def loss():
        h, total, xs = torch.zeros(64, 4), 0, torch.randn(9, 64, 2)
        for before, x in pairwise(xs):
            h = cell(x, h.detach())
            total = total + (h[:, :2] - before).square().sum()
        return total

    assert only(traced(cell, loss), "truncated").numbers["window"] == 1


@pytest.mark.parametrize(
    ("activation", "scale", "bias", "kind"),
    [("Hardtanh", 300, 0, "saturated"), ("GELU", 1, -9, "dead"), ("ReLU", 1, -9, "dead"), ("LeakyReLU", 1, -9, None),
     ("GELU", 1, 0, None)],
)  # fmt: skip
def test_a_users_cell_with_any_activation(torch, traced, activation, scale, bias, kind):
    class Cell(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.activation = torch.nn.Linear(10, 8), getattr(torch.nn, activation)()

        def forward(self, x, h):
            return self.activation(self.linear(torch.cat([x, h], 1)) + bias)

    def loss():
        h = torch.zeros(8, 8)
        for x in scale * torch.randn(3, 8, 2):
            h = cell(x, h)
        return h.sum()

    cell = Cell()
    assert kinds(traced(cell, loss))[:1] == ([kind] if kind else [])

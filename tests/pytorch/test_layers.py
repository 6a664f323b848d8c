"""nn.RNN, GRU and LSTM with each option, against their equations run in PyTorch one row and one step at a time."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_packed_sequence

from tests.pytorch.runs import assert_close, assert_states, chain, kept, links, numbers, randn
from tinygrad_rnn import pytorch

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.filterwarnings("ignore:LSTM with projections")]
STEPS, BATCH = 4, 3


class Untied:
    """The layer's run with a copy of each weight for each step. `masks[layer]` multiplies that layer's input."""

    def __init__(self, rnn, xs, start, lengths, masks):
        self.rnn, self.start, self.lengths, self.states = rnn, start, lengths, {}
        self.copies = [{name: w.detach().requires_grad_() for name, w in rnn.named_parameters()} for _ in xs]
        for layer in range(rnn.num_layers):
            xs = xs * masks.get(layer, 1)
            xs = torch.cat([self._direction(xs, layer, reverse) for reverse in range(1 + rnn.bidirectional)], -1)
        self.out = xs

    def _direction(self, xs, layer, reverse):
        rnn, suffix = self.rnn, f"_l{layer}{'_reverse' * reverse}"
        function = getattr(torch, f"{rnn.mode.lower()}_cell")
        out = torch.zeros(STEPS, BATCH, rnn.proj_size or rnn.hidden_size, dtype=xs.dtype)
        for row, length in enumerate(self.lengths):
            state = [part[layer * (1 + rnn.bidirectional) + reverse, row : row + 1] for part in self.start]
            for t in reversed(range(length)) if reverse else range(length):
                w = [self.copies[t].get(name + suffix) for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
                x = xs[t, row : row + 1]
                if rnn.proj_size:
                    i, f, g, o = (x @ w[0].T + state[0] @ w[1].T + w[2] + w[3]).chunk(4, -1)
                    c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
                    state = [(o.sigmoid() * c.tanh()) @ self.copies[t][f"weight_hr{suffix}"].T, c]
                else:
                    state = list(function(x, state, *w)) if len(state) == 2 else [function(x, state[0], *w)]
                out[t, row] = kept(state[0], self.states.setdefault((layer, t, row), []))[0]
        return out


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize(
    ("options", "lengths"),
    [
        ({}, None),
        ({"num_layers": 2, "bias": False, "batch_first": True}, None),
        ({"num_layers": 3, "dropout": 0.3, "bidirectional": True}, None),
        ({"batch_first": True}, [4, 3, 1]),
        ({"num_layers": 2, "bidirectional": True, "dropout": 0.3}, [2, 4, 3]),
    ],
)
def test_each_steps_numbers(kind, options, lengths):
    check_layer(kind(2, 3, **options).double(), lengths)


def test_relu_and_projections():
    check_layer(nn.RNN(2, 3, 2, nonlinearity="relu").double(), None)
    check_layer(nn.LSTM(2, 4, 2, proj_size=3, bidirectional=True).double(), [3, 1, 4])


def check_layer(rnn, lengths):
    directions, is_lstm = 1 + rnn.bidirectional, isinstance(rnn, nn.LSTM)
    sizes = [3, rnn.hidden_size] if is_lstm else [3]
    start = [randn(rnn.num_layers * directions, BATCH, size) for size in sizes]
    xs, ys = randn(STEPS, BATCH, 2), randn(STEPS, BATCH, 3 * directions)
    present = torch.arange(STEPS)[:, None] < torch.tensor(lengths or [STEPS] * BATCH)
    random_state = torch.get_rng_state()
    with pytorch.trace_steps(rnn) as run:
        given = xs.transpose(0, 1) if rnn.batch_first else xs
        if lengths:
            given = pack_padded_sequence(given, lengths, rnn.batch_first, lengths == sorted(lengths, reverse=True))
        out, _ = rnn(given, tuple(start) if is_lstm else start[0])
        out = pad_packed_sequence(out, rnn.batch_first)[0] if lengths else out
        out = out.transpose(0, 1) if rnn.batch_first else out
        ((out - ys) ** 2).sum().backward()

    torch.set_rng_state(random_state)
    masks = {layer: dropout_mask(rnn, present, 3 * directions, lengths) for layer in range(1, rnn.num_layers)}
    untied = Untied(rnn, xs, start, present.sum(0).tolist(), masks)
    errors = (untied.out - ys) ** 2
    errors.sum().backward()
    assert_close(run.losses(), numbers(errors.sum((1, 2))))
    for name, weight in rnn.named_parameters():
        assert_close(run.weight_grads(weight), numbers(copies[name].grad for copies in untied.copies))
    for layer in range(rnn.num_layers):
        expected = [torch.cat(hs, -1)[0] for hs in by_step(untied, layer, present)]
        assert_close(run.states(layer)[present.numpy()], numbers(expected))
        expected = [torch.cat([h.grad for h in hs], -1)[0] for hs in by_step(untied, layer, present)]
        assert_close(run.state_grads(layer)[present.numpy()], numbers(expected))


def by_step(untied, layer, present):
    return [untied.states[layer, t, row] for t, row in present.nonzero().tolist()]


def dropout_mask(rnn, present, width, lengths):
    """PyTorch draws it over the steps in order, and for a packed batch over the packed data."""
    ones = torch.ones(STEPS, BATCH, width, dtype=torch.float64)
    if not lengths:
        return nn.functional.dropout(ones, rnn.dropout)
    packed = pack_padded_sequence(ones, lengths, enforce_sorted=False)
    return pad_packed_sequence(packed._replace(data=nn.functional.dropout(packed.data, rnn.dropout)))[0]


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("batch_first", [False, True])
def test_float32_with_dropout_has_pytorchs_very_outputs(kind, batch_first):
    rnn = kind(2, 5, 3, dropout=0.4, bidirectional=True, batch_first=batch_first)
    with pytorch.trace_steps(rnn) as run:
        out, _ = rnn(torch.randn(4, 3, 2))
        out.sum().backward()
    np.testing.assert_array_equal(run.states(2), numbers(out.transpose(0, 1) if batch_first else out))


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM])
def test_a_chaotic_network_is_followed_to_the_end(kind):
    rnn, xs = kind(1, 32, 2), torch.randn(120, 1, 1) / 10
    for weight in rnn.weight_hh_l0, rnn.weight_hh_l1:
        nn.init.normal_(weight, std=(2.5 if kind is nn.RNN else 9) / 32**0.5)
    with pytorch.trace_steps(rnn) as run:
        out, _ = rnn(xs)
        out[-1].sum().backward()
    assert run.state_grad_norms(0)[0] > 1e5  # so a rounding error at the first step would have grown to 0.01
    np.testing.assert_array_equal(run.states(1), numbers(out))


def test_a_sequence_with_no_batch_axis():
    rnn = nn.LSTM(2, 3).double()
    with pytorch.trace_steps(rnn) as run:
        out, (_, c) = rnn(randn(4, 2))
        out.sum().backward()
    assert_close(run.states()[:, 0], numbers(out))
    assert_close(run.states(state="c")[-1], numbers(c))
    assert_close(run.losses(), numbers(out.sum(1)))


def test_the_last_state_that_a_layer_returns_is_no_output():
    with pytorch.trace_steps() as run:
        nn.LSTM(2, 3)(torch.randn(2, 2))
    assert {link.state_name for link in run.snapshot().links if link.kind == "output"} == {"h"}


def test_a_loss_on_packed_data_splits_by_step():
    rnn, rows = nn.GRU(2, 3).double(), [randn(length, 2) for length in (2, 3, 1)]
    with pytorch.trace_steps(rnn) as run:
        out, _ = rnn(pack_sequence(rows, enforce_sorted=False))
        out.data.sum().backward()
    assert_close(run.losses(), numbers(pad_packed_sequence(out)[0].sum((1, 2))))


def test_rows_keep_their_order_if_a_packed_sequence_is_given_by_keyword():
    rnn, packed = nn.GRU(2, 3), pack_sequence([torch.randn(1, 2), torch.randn(2, 2)], enforce_sorted=False)
    with pytorch.trace_steps(rnn) as run:
        _, last = rnn(input=packed)
    np.testing.assert_allclose(run.states()[-1], last[0].detach().numpy(), atol=1e-6)


@pytest.mark.parametrize("kind", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
def test_a_cell_in_a_loop(kind):
    cell, state, hs = kind(2, 3).double(), None, []
    with pytorch.trace_steps(cell) as run:
        for x in randn(4, 2, 2):
            state = cell(x, state)
            kept(state[0] if kind is nn.LSTMCell else state, hs)
        sum((h**2).sum() for h in hs).backward()
    assert_states(run, hs, of=cell)
    assert chain(4) <= links(run)


def test_an_lstm_cells_own_start_has_a_gradient_for_h_and_one_for_c():
    cell, x, start = nn.LSTMCell(2, 3).double(), randn(1, 2), torch.zeros(2, 1, 3).double().requires_grad_()
    with pytorch.trace_steps(cell) as run:
        cell(x)[0].sum().backward()
    cell(x, tuple(start))[0].sum().backward()
    assert_close(list(run.snapshot().gradients.starts["cell_0_0"].values()), numbers(start.grad))


@pytest.mark.parametrize("off", [torch.no_grad, torch.inference_mode])
def test_a_run_with_gradients_off(off):
    rnn, xs = nn.GRU(2, 3, 2, dropout=0.5), torch.randn(4, 1, 2)
    with off(), pytorch.trace_steps(rnn) as run:
        out = nn.functional.gelu(rnn(xs)[0])
    assert_close(numbers(nn.functional.gelu(torch.from_numpy(run.states(1)))), numbers(out))
    assert run.values("update gate z").shape == (4, 1, 3)


@pytest.mark.parametrize("affine", [False, True])
def test_a_batch_norm_over_all_steps_leaves_one_layer_above_the_other(affine):
    lower, upper, norm = nn.GRU(3, 5).double(), nn.GRU(5, 5).double(), nn.BatchNorm1d(5, affine=affine).double()
    with pytorch.trace_steps() as run:
        low = lower(torch.randn(4, 2, 3).double())[0]
        (normal := norm(low.flatten(0, 1)).view(4, 2, 5)).retain_grad()
        (high := upper(normal)[0]).square().sum().backward()
    assert_close(run.states(1), numbers(high))
    assert_close(run.losses(), numbers(high.square().sum((1, 2))))
    if affine:
        assert_close(run.weight_grads(norm.bias), numbers(normal.grad.sum(1)))


def test_a_decoder_comes_after_what_its_attention_layer_reads():
    encoder, lower, upper = (nn.GRU(4, 4).double() for _ in range(3))
    with pytorch.trace_steps() as run:
        memory, query = encoder(randn(3, 2, 4))[0], lower(randn(STEPS, 2, 4))[0]
        upper(query + nn.MultiheadAttention(4, 2).double()(query, memory, memory)[0])[0].sum().backward()
    assert run.steps(of=lower).tolist() == run.steps(layer=1).tolist() == [3, 4, 5, 6]

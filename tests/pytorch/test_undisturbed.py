"""A traced run is the same run, bit for bit."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tinygrad_rnn import pytorch


class Model(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.embedding = nn.Embedding(7, 4, padding_idx=0, max_norm=1.5)
        self.rnn = kind(4, 4, 2, dropout=0.3, batch_first=True)
        self.head = nn.Sequential(nn.BatchNorm1d(4), nn.RReLU(), nn.Dropout(0.2, inplace=True), nn.Linear(4, 7))

    def forward(self, ids, state, packed):
        x = nn.functional.dropout(self.embedding(ids), 0.1)
        out, state = self.rnn(pack_padded_sequence(x, [2, 4, 3], True, False) if packed else x, state)
        out = pad_packed_sequence(out, True)[0] if packed else out
        return self.head(out.flatten(0, 1)), state


def training(kind, packed, tracing):
    """Every tensor that three updates leave behind."""
    torch.manual_seed(0)
    model, generator, state, seen = Model(kind), torch.Generator().manual_seed(1), None, []
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    with tracing(model) as run:
        for _ in range(3):
            logits, state = model(torch.randint(7, (3, 4)), state, packed)
            loss = nn.functional.cross_entropy(logits, torch.randint(7, (12,)), label_smoothing=0.1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            state = tuple(part.detach() for part in state) if kind is nn.LSTM else state.detach()
            seen += [logits, loss, logits.softmax(1).multinomial(1), logits.exp().multinomial(1, generator=generator)]
    if run is not None:
        run.weight_grads(model.rnn.weight_hh_l0)  # nor do questions change anything
    grads = [weight.grad for weight in model.parameters()]
    return [*seen, *grads, *model.state_dict().values(), torch.get_rng_state(), generator.get_state()]


@pytest.mark.parametrize(("kind", "packed"), [(nn.LSTM, False), (nn.LSTM, True), (nn.GRU, False), (nn.RNN, True)])
def test_outputs_gradients_buffers_and_random_streams(kind, packed):
    plain, traced = training(kind, packed, lambda model: nullcontext()), training(kind, packed, pytorch.trace_steps)
    assert [x.detach().numpy().tobytes() for x in traced] == [x.detach().numpy().tobytes() for x in plain]


def test_a_users_hooks_run_once_and_ours_are_gone():
    rnn, seen = nn.RNN(2, 3), []
    rnn.weight_hh_l0.register_hook(lambda grad: seen.append("weight"))
    with pytorch.trace_steps(rnn) as run:
        out, _ = rnn(torch.randn(3, 1, 2))
        out.register_hook(lambda grad: seen.append("output"))
        out.erf().sum().backward()
    run.state_grads()
    assert seen == ["output", "weight"]
    rnn(torch.randn(5, 1, 2))[0].sum().backward()
    assert len(run.states()) == 3


def test_pytorchs_own_errors_come_through():
    rnn = nn.RNN(2, 3)
    with pytorch.trace_steps(rnn) as run:
        with pytest.raises(RuntimeError, match="input_size"):
            rnn(torch.randn(3, 1, 5))
        loss = rnn(torch.randn(3, 1, 2))[0].sum()
        loss.backward()
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()
    torch.testing.assert_close(torch.from_numpy(run.weight_grads(rnn.weight_hh_l0).sum(0)), rnn.weight_hh_l0.grad)


def test_data_may_be_prepared_in_any_way():
    rnn = nn.RNN(2, 3)
    with pytorch.trace_steps(rnn) as run:
        xs = torch.fft.fft(torch.randn(3, 1, 2)).abs().half().mul_(2).float().to_sparse().to_dense()
        out, _ = rnn(xs)
        xs.resize_(100)
    assert (run.states() == out.detach().numpy()).all()


def test_a_module_may_have_a_named_parameters_of_its_own():
    class Loss(torch.nn.Module):
        def named_parameters(self):
            return iter(())

        def forward(self, h):
            return h.square().sum()

    rnn = torch.nn.GRU(3, 5)
    with pytorch.trace_steps(rnn) as run:
        (loss := Loss()(rnn(torch.randn(4, 1, 3))[0])).backward()
    assert run.losses().sum() == pytest.approx(loss.item())

"""Layers and cells give PyTorch's outputs, states and gradients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_rnn as tr
from tests.nn.recurrent_cases import KINDS, PATHS, assert_same, build, cases, every_kind, parts, state_of


def through_packed_sequences(torch, layer, case):
    rnn = torch.nn.utils.rnn

    def call(x, state):
        if case.lengths is None:
            return layer(x, state)
        if case.batch is None:
            out, last = layer(x[: case.lengths[0]], state)
            return torch.nn.functional.pad(out, (0, 0, 0, case.steps - len(out))), last
        out, last = layer(rnn.pack_padded_sequence(x, case.lengths, layer.batch_first, enforce_sorted=False), state)
        return rnn.pad_packed_sequence(out, layer.batch_first, total_length=case.steps)[0], last

    return call


@every_kind
@given(data=st.data())
def test_layers(torch, kind, data):
    case = data.draw(cases(kind))
    ours, theirs = case.layer(), case.layer(torch)
    theirs.load_state_dict({name: torch.tensor(p.numpy()) for name, p in ours.state_dict().items()})
    expected = case.results(theirs, through_packed_sequences(torch, theirs, case), torch)
    for path in PATHS.values():
        with path():
            assert_same(case.results(ours), expected)


@every_kind
@given(
    sizes=st.tuples(st.integers(1, 4), st.integers(1, 4)), batch=st.sampled_from([(3,), (1,), ()]),
    bias=st.booleans(), given_state=st.booleans(), seed=st.integers(0, 999),
)  # fmt: skip
def test_cells(torch, kind, sizes, batch, bias, given_state, seed):
    name, options = KINDS[kind]
    torch.manual_seed(seed)
    ours, theirs = (getattr(library.nn, f"{name}Cell")(*sizes, bias, **options).double() for library in (tr, torch))
    ours.load_state_dict(theirs.state_dict())

    def results(library, cell):
        rng = np.random.default_rng(seed)
        shapes = [(3, *batch, sizes[0])] + [(*batch, sizes[1])] * given_state * (1 + (kind == "LSTM"))
        xs, *first = leaves = [library.tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]
        state = state_of(first)
        for x in xs:
            state = cell(x, state)
        sum((y * library.tensor(rng.normal(size=y.shape))).sum() for y in parts(state)).backward()
        found = parts(state) + [p.grad for p in [*leaves, *cell.parameters()]]
        return {str(i): y.detach().numpy() for i, y in enumerate(found)}

    assert_same(results(tr, ours), results(torch, theirs))


@every_kind
@pytest.mark.parametrize("bias", [True, False])
def test_parameters_have_the_same_names_order_and_shapes(torch, kind, bias):
    layers = [build(kind, 2, 3, 2, library=library, bias=bias, bidirectional=True) for library in (tr, torch)]
    ours, theirs = ([(name, tuple(p.shape)) for name, p in layer.named_parameters()] for layer in layers)
    assert ours == theirs


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("RNN", (2, 3, 2, "relu", False, True, 0.25, True)),
        ("LSTM", (2, 3, 2, False, True, 0.25, True)),
        ("GRU", (2, 3, 2, True, False, 0.25, False)),
    ],
)
def test_positional_arguments_come_in_the_same_order(torch, name, args):
    names = ["input_size", "hidden_size", "num_layers", "bias", "batch_first", "dropout", "bidirectional"]
    ours, theirs = (getattr(library.nn, name)(*args) for library in (tr, torch))
    assert [getattr(ours, option) for option in names] == [getattr(theirs, option) for option in names]


@pytest.mark.parametrize("batch", [(), (4,), (2, 4)])
@pytest.mark.parametrize("bias", [True, False])
def test_embedding_then_linear(torch, batch, bias):
    ids = np.random.default_rng(0).integers(0, 3, batch)
    ours, theirs = (
        lib.nn.ModuleList([lib.nn.Embedding(3, 5), lib.nn.Linear(5, 2, bias)]).double() for lib in (tr, torch)
    )
    ours.load_state_dict(theirs.state_dict())

    def results(library, model):
        y = model[1](model[0](library.tensor(ids)))
        (y**2).sum().backward()
        return {"y": y.detach().numpy()} | {name: p.grad.numpy() for name, p in model.named_parameters()}

    assert_same(results(tr, ours), results(torch, theirs))

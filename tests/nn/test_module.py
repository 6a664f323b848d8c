"""A module finds, names, saves and converts its parameters."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn

NAMES = ["scale", "embed.weight", "layers.0.weight", "layers.0.bias", "layers.2.weight"]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(3, 2)
        self.layers = nn.ModuleList([nn.Linear(2, 2), nn.Dropout(0.0), nn.Linear(2, 3, bias=False)])
        self.scale = nn.Parameter(tr.ones(1))
        self.constant = tr.ones(1)

    def forward(self, ids=(0, 1, 2)):
        x = self.embed(ids)
        for layer in self.layers:
            x = layer(x)
        return (self.scale * x).sum()


@pytest.fixture
def model():
    return Model()


def values(module):
    return {name: p.tolist() for name, p in module.state_dict().items()}


def test_parameters_are_named_by_their_path(model):
    assert [(name, p.name) for name, p in model.named_parameters()] == list(zip(NAMES, NAMES))
    assert list(model.state_dict()) == NAMES


def test_an_update_by_attribute_keeps_the_name(model):
    with tr.no_grad():
        model.embed.weight -= 1
    assert model.embed.weight.name == "embed.weight"


def test_a_tied_weight_is_listed_once_and_saved_under_both_names(model):
    model.layers[2].weight = model.embed.weight
    assert [name for name, _ in model.named_parameters()] == NAMES[:-1]
    assert list(model.state_dict()) == NAMES


@pytest.mark.parametrize("form", [lambda p: p, lambda p: p.numpy(), lambda p: p.double(), lambda p: p.tolist()])
def test_loading_keeps_the_parameters_and_their_dtype(model, form):
    other, before = Model(), list(model.parameters())
    model.load_state_dict({name: form(p) for name, p in other.state_dict().items()})
    assert values(model) == values(other)
    assert all(p is q and p.requires_grad and p.dtype == tr.float32 for p, q in zip(model.parameters(), before))


def test_loading_copies_into_the_memory_that_a_state_dict_shares(model):
    saved, array = model.state_dict(), np.array([5], np.float32)
    model.load_state_dict({"scale": array}, strict=False)
    array[0] = 7
    assert (saved["scale"].item(), model.scale.item()) == (5, 5)


@pytest.mark.parametrize(
    ("change", "culprit"),
    [
        (lambda saved: saved.pop("scale"), "scale"),
        (lambda saved: saved.update(extra=tr.ones(1)), "extra"),
        (lambda saved: saved.update({"layers.2.weight": tr.ones(2, 3)}), r"layers\.2\.weight.*\(3, 2\).*\(2, 3\)"),
    ],
)
def test_a_state_dict_that_does_not_fit_changes_nothing(model, change, culprit):
    saved, before = Model().state_dict(), values(model)
    change(saved)
    with pytest.raises(RuntimeError, match=culprit):
        model.load_state_dict(saved)
    assert values(model) == before


def test_lenient_loading_reports_the_keys(model):
    assert model.load_state_dict({"scale": [2.0], "extra": [0.0]}, strict=False) == (NAMES[1:], ["extra"])


def test_train_and_eval_reach_every_module(model):
    assert model.eval() is model and not model.layers[1].training
    assert Model().layers[1].training
    assert model.train().layers[1].training


def test_conversion_keeps_the_optimizers_parameters_and_their_gradients(model):
    optimizer = tr.optim.SGD(model.parameters(), lr=1)
    model().backward()
    assert {x.dtype for p in model.double().parameters() for x in (p, p.grad)} == {tr.float64}
    optimizer.step()
    assert model.scale.item() == 1 - model.scale.grad.item()
    with pytest.warns(tr.MistakeWarning, match="zero_grad"):
        model.float()().backward()
    assert {x.dtype for p in model.parameters() for x in (p, p.grad)} == {tr.float32}


def test_zero_grad_and_freezing(model):
    model.embed.requires_grad_(False)
    model().backward()
    model.zero_grad(set_to_none=False)
    assert model.embed.weight.grad is None and model.scale.grad.tolist() == [0]
    model.zero_grad()
    assert all(p.grad is None for p in model.parameters())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_deep_copy_trains_on_its_own_and_keeps_its_ties(model, duplicate):
    model.layers[2].weight, model.lstm = model.embed.weight, nn.LSTM(2, 2)
    twin, before = duplicate(model), values(model)
    assert values(twin) == before and twin.layers[2].weight is twin.embed.weight
    (twin() + twin.lstm(tr.ones(3, 2))[0].sum()).backward()
    tr.optim.SGD(twin.parameters(), lr=1).step()
    assert values(model) == before and all(p.grad is None for p in model.parameters())
    assert all(values(twin)[name] != before[name] for name in before)


@pytest.mark.parametrize("container", [lambda x: [x], lambda x: (x,), lambda x: {"a": x}])
def test_parameters_cannot_hide_in_a_plain_container(model, container):
    for member in (nn.Linear(1, 1), nn.Parameter([1.0])):
        with pytest.raises(TypeError, match="ModuleList"):
            model.more = container(member)


def test_a_parameter_is_not_replaced_by_a_plain_tensor(model):
    with pytest.raises(TypeError, match=r"scale\.data"):
        model.scale = model.scale - 1


def test_a_module_needs_a_forward():
    with pytest.raises(NotImplementedError, match="forward"):
        nn.ModuleList()(1)


def test_a_module_list_acts_as_a_list(model):
    layers = list(model.layers)
    assert len(model.layers) == 3 and model.layers[-1] is layers[2]
    assert list(model.layers[1:]) == layers[1:]
    with pytest.raises(TypeError, match="modules"):
        model.layers.append(tr.tanh)


def test_slicing_a_module_list_renames_nothing(model):
    model.layers[2:]
    assert [p.name for p in model.parameters()] == NAMES


def test_repr_shows_the_tree_and_the_shapes(model):
    assert repr(model).startswith("Model(\n  scale: (1,)\n  embed: Embedding(\n    weight: (3, 2)\n  )")


@pytest.mark.parametrize("make", [lambda: nn.Linear(100, 50), lambda: nn.GRU(7, 100), lambda: nn.LSTMCell(7, 100)])
def test_initial_weights_fill_one_over_root_fan(make):
    for p in make().parameters():
        assert 0.08 < p.abs().amax().item() <= np.float32(0.1)
        assert (p < 0).any() and (p > 0).any()


def test_a_plain_list_filled_later_is_refused_too():
    model = nn.Module()
    model.layers = []
    model.layers.append(nn.Linear(1, 1))
    with pytest.raises(TypeError, match="ModuleList"):
        list(model.parameters())

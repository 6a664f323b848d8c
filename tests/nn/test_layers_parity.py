"""Containers, activations, losses, layer norm, padding and `nn.init`, against PyTorch's."""

from collections import OrderedDict

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(3, 4, 5)), RANDOM.random((3, 4, 5))
IDS = np.array([[0, 1, 3, 1, 2], [3, 3, 0, 2, 1], [1, 1, 1, 0, 2]])


@pytest.mark.parametrize(
    ("source", "inputs"),
    [
        ("nn.Sequential(nn.Linear(5, 2), nn.Tanh(), nn.Sequential(nn.Linear(2, 3), nn.ReLU()))", [X]),
        ("nn.Sequential(OrderedDict(into=nn.Linear(5, 2), gate=nn.Sigmoid())).append(nn.Linear(2, 2))", [X]),
        ("nn.Sequential(nn.Tanh(), nn.Linear(5, 2), nn.Softplus())[1:]", [X]),
        ("nn.Sequential(nn.Tanh(), nn.Linear(5, 2))[-1]", [X]),
        ("nn.Sequential()", [X]),
        ("nn.Softmax(1)", [X]),
        ("nn.LogSoftmax(dim=-1)", [X]),
        ("nn.LayerNorm(5)", [X]),
        ("nn.LayerNorm(5)", [0 * X]),
        ("nn.LayerNorm([4, 5], eps=0.1, bias=False)", [X]),
        ("nn.LayerNorm((5,), elementwise_affine=False)", [X]),
        ("nn.Embedding(4, 2, padding_idx=1)", [IDS]),
        ("nn.Embedding(4, 2, -1)", [IDS]),
        ("nn.MSELoss()", [X, Y]),
        ("nn.MSELoss(reduction='sum')", [X, Y]),
        ("nn.BCEWithLogitsLoss(reduction='none')", [X, Y]),
        ("nn.CrossEntropyLoss(ignore_index=1)", [X, IDS]),
        ("nn.CrossEntropyLoss(reduction='sum')", [X, Y]),
        ("nn.NLLLoss()", [X, IDS]),
        ("nn.NLLLoss()", [X[0, 0], IDS[0, 2]]),
        ("nn.NLLLoss(ignore_index=1, reduction='none')", [X, IDS]),
        ("nn.NLLLoss()", [X[0], np.array([4, -100, 0, 4])]),
    ],
)
def test_outputs_and_gradients(torch, source, inputs):
    ours, theirs = (eval(source, {"nn": lib.nn, "OrderedDict": OrderedDict}).double() for lib in (tr, torch))
    for p in theirs.parameters():
        p.data += torch.tensor(RANDOM.normal(size=p.shape))
    ours.load_state_dict(theirs.state_dict())
    results = []
    for library, module in ((tr, ours), (torch, theirs)):
        tensors = [library.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]
        y = module(*tensors)
        y.sin().sum().backward()
        grads = [x.grad for x in (*tensors, *module.parameters()) if x.requires_grad]
        results.append([x.detach().numpy() for x in (y, *grads)])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, 1e-9, 1e-9, strict=True)


def test_starting_values():
    norm, embedding = nn.LayerNorm(2), nn.Embedding(3, 2, padding_idx=-2)
    assert (norm.weight.tolist(), norm.bias.tolist()) == ([1, 1], [0, 0])
    assert (embedding.padding_idx, (embedding.weight == 0).all(1).tolist()) == (1, [False, True, False])


@pytest.mark.parametrize(
    "source",
    [
        "uniform_(w)", "uniform_(w, -2, 1)", "normal_(w)", "normal_(w, mean=3, std=0.1)", "constant_(w, 0.3)",
        "zeros_(w)", "ones_(w)", "xavier_uniform_(w)", "xavier_uniform_(w.view(50, 100, 4), gain=2)",
        "xavier_normal_(w, 0.5)", "orthogonal_(w)", "orthogonal_(w[:100], 2)", "uniform_(w.data[100:])",
    ],
)  # fmt: skip
def test_init_draws_from_pytorchs_distribution(torch, source):
    torch.manual_seed(0)
    quantiles = []
    for library in (tr, torch):
        w = library.nn.Parameter(library.zeros(200, 100))
        eval(f"init.{source}", {"init": library.nn.init, "w": w})
        assert w.is_leaf and w.requires_grad and w.dtype == library.float32
        quantiles.append(np.quantile(w.detach().numpy(), [0.02, 0.1, 0.3, 0.7, 0.9, 0.98]))
    np.testing.assert_allclose(*quantiles, atol=0.03 * np.ptp(quantiles[1]))


@pytest.mark.parametrize("shape", [(4, 4), (2, 5), (5, 2), (3, 2, 2)])
def test_orthogonal(shape):
    w = tr.zeros(shape, dtype=tr.float64)
    assert nn.init.orthogonal_(w, gain=3) is w
    np.testing.assert_allclose(np.linalg.svd(w.flatten(1).numpy(), compute_uv=False), 3, 1e-12)


def test_orthogonal_favours_no_sign():
    corners = [nn.init.orthogonal_(tr.zeros(2, 2))[0, 0].item() for _ in range(100)]
    assert abs(np.mean(corners)) < 0.25


def test_each_gate_can_be_started_on_its_own():
    cell = nn.LSTMCell(2, 3)
    for gate in cell.weight_hh.chunk(4):
        nn.init.orthogonal_(gate)
    gates = cell.weight_hh.detach().numpy().reshape(4, 3, 3)
    np.testing.assert_allclose(gates @ gates.mT, np.tile(np.eye(3), (4, 1, 1)), atol=1e-6)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nn.Sequential(tr.tanh)", "holds modules"),
        ("nn.Sequential([nn.Tanh()])", "holds modules"),
        ("nn.LayerNorm(3)(tr.ones(3, 1))", "ends so"),
        ("nn.Embedding(3, 2, padding_idx=3)", "padding_idx"),
        ("nn.NLLLoss()(tr.ones(2, 3), [0, 3])", "class id 3"),
        ("nn.init.xavier_uniform_(tr.ones(3))", "matrix"),
        ("nn.init.orthogonal_(tr.ones(3))", "matrix"),
        ("nn.Linear(1, 1).to(tr.long)", "float32 or float64"),
    ],
)
def test_bad_arguments(source, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        eval(source, {"nn": nn, "tr": tr})

"""Tensors share memory as in PyTorch."""

import copy
from collections import Counter

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.autograd.aliasing import verdict
from tinygrad_rnn import nn, optim, testing


def test_random_programs_are_never_silently_different(torch):
    verdicts = [verdict(tr, torch, seed) for seed in range(300)]
    assert [program for kind, program in verdicts if kind == "silently different"] == []
    assert Counter(kind for kind, _ in verdicts)["equal"] > 0.98 * len(verdicts)


@pytest.mark.parametrize(
    "program",
    [
        "b = nn.LSTM(1, 1).bias_ih_l0; b.data.zero_(); i, f, g, o = b.data.chunk(4); f += 1; result = b",
        "for v in model.state_dict().values(): v *= 0; v += 3\nresult = model.weight",
        "other = nn.Linear(2, 2); other.weight.data = model.weight.data; step(); result = other.weight",
        "tied = nn.Parameter(model.weight); step(); result = tied",
        "row = model.weight[0]; model.load_state_dict({'weight': lib.ones(2, 2)}); result = row",
        "step(); result = model.weight.grad.view(-1); nn.utils.clip_grad_norm_(model.parameters(), 0.1)",
        "step(); result = model.weight.grad; model.zero_grad(set_to_none=False)",
        "result = model.weight.data; model.double(); model.weight.data += 1",
        pytest.param(
            "Wt = model.weight.t()\nfor _ in range(3): (Wt * Wt).sum().backward(); optimizer.step()\nresult = Wt",
            marks=pytest.mark.filterwarnings("ignore:backward.. is adding to gradients"),
        ),
        "x = lib.zeros(3); a, b = copy.deepcopy([x, x[1:]]); b += 1; result = lib.stack([a, x])",
        "x = lib.zeros(3); result = copy.copy(x); x += 1",
        "step(); model = copy.deepcopy(model); model(lib.ones(2)).sum().backward(); result = model.weight.grad",
        "best = copy.deepcopy(model.state_dict()); step(); model.load_state_dict(best); result = model.weight",
        "out, h = nn.GRU(2, 3)(lib.ones(4, 2, 2)); out.data.view(-1)[:] = 7; result = out + (h == 7).sum()",
        "x = lib.zeros(2); view = x[1:]; x.unsqueeze_(0); view += model.weight.sum(); x.sum().backward(); result = x",
        "result = lib.Tensor([0, 0, 0]); result[1] = 0.7",
        "result = lib.Tensor(2, 3).zero_()",
    ],
)
def test_an_idiom(torch, program):
    def result(lib):
        model = lib.nn.Linear(2, 2, bias=False)
        model.weight.data = lib.tensor([[1.0, 2.0], [3.0, 4.0]])
        optimizer = lib.optim.SGD(model.parameters(), lr=0.1)

        def step():
            model(lib.ones(2)).sum().backward()
            optimizer.step()

        names = {"lib": lib, "nn": lib.nn, "copy": copy, "model": model, "optimizer": optimizer, "step": step}
        exec(program, names)
        return names["result"].detach().numpy()

    np.testing.assert_allclose(result(tr), result(torch), 1e-5, strict=True)


def test_the_constructor_keeps_the_precision_of_floats():
    assert [tr.Tensor(np.ones(1, kind)).dtype for kind in (np.float64, np.int64)] == [tr.float64, tr.float32]


@pytest.mark.native  # a browser has no safetensors
def test_a_state_dict_that_training_has_changed_is_not_taken_for_the_old_weights(tmp_path):
    model = nn.Linear(1, 1)
    best = model.state_dict()
    model.load_state_dict(best)
    model(tr.ones(1)).backward()
    optim.SGD(model.parameters(), lr=0.1).step()
    with pytest.raises(RuntimeError, match=r"copy\.deepcopy"):
        model.load_state_dict(dict(best))
    with pytest.warns(tr.MistakeWarning, match=r"copy\.deepcopy"):
        tr.save({"model": best}, tmp_path / "best")
    model.load_state_dict(model.state_dict())


def test_gradcheck_follows_a_write_through_a_float32_view():
    def function(x):
        out = tr.zeros(2, 3)
        for row, piece in zip(out, x):
            row += piece * piece
        return out

    assert testing.gradcheck(function, [tr.randn(2, 3, requires_grad=True)])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_weights_load_widened(torch, dtype, tmp_path):
    import safetensors.torch

    weights, model = torch.nn.Linear(2, 3).to(getattr(torch, dtype)).state_dict(), nn.Linear(2, 3)
    safetensors.torch.save_file(weights, tmp_path / "half")
    for given in weights, tr.load(tmp_path / "half"):
        model.weight.data.zero_()
        model.load_state_dict(given)
        np.testing.assert_array_equal(model.weight.detach(), weights["weight"].float().numpy(), strict=True)

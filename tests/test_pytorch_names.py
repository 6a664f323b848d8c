"""Sampling, devices, and other names that PyTorch's programs use."""

import pickle

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn


@pytest.mark.parametrize("replacement", [True, False])
def test_multinomial_draws_pairs_as_often_as_pytorch(torch, replacement):
    torch.manual_seed(0)
    weights, draws = np.tile([1.0, 0, 3, 6], (5000, 1)), []
    for library in (tr, torch):
        pairs = library.multinomial(library.tensor(weights), 2, replacement).numpy()
        assert (pairs.shape, pairs.dtype) == ((5000, 2), np.int64)
        draws.append(np.bincount(4 * pairs[:, 0] + pairs[:, 1], minlength=16) / 5000)
    np.testing.assert_allclose(*draws, atol=0.03)  # three standard deviations of the likeliest pair's difference
    assert ((draws[0] == 0) == (draws[1] == 0)).all()


def test_multinomial_follows_the_seed():
    def draws():
        tr.manual_seed(1)
        return tr.ones(50).multinomial(50).tolist()

    assert draws() == draws() != sorted(draws()) == list(range(50))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_norm_of_a_gradient_that_has_vanished_or_exploded(scale):
    x = tr.tensor([3 * scale, 4 * scale], requires_grad=True)
    x.norm().backward()
    np.testing.assert_allclose([x.norm().item() / scale, *x.grad.tolist()], [5, 0.6, 0.8], 1e-6)


def test_the_usual_choice_of_a_device_gives_the_cpu():
    device = tr.device("cuda" if tr.cuda.is_available() else "cpu")
    x, model = tr.zeros(2, device=device), nn.Linear(2, 2)
    assert x.to(device) is x.cpu() is x and model.to(device) is model.cpu() is model
    assert (x.device, str(device), device.type, tr.cuda.device_count()) == (tr.device("cpu:0"), "cpu", "cpu", 0)
    assert model.to("cpu", tr.double).weight.dtype == x.to("float64").dtype == tr.float64
    assert pickle.loads(pickle.dumps(device)) == device


@pytest.mark.parametrize("device", ["cuda", "cuda:0", "mps", "meta", 0])
@pytest.mark.parametrize(
    "source",
    [
        "tr.device(d)", "x.to(d)", "x.to(device=d)", "nn.Linear(1, 1).to(d)", "x.new_zeros(1, device=d)",
        "tr.tensor(1, device=d)", "tr.randn(1, device=d)", "tr.arange(1, device=d)", "tr.load('none', d)",
    ],
)  # fmt: skip
def test_any_other_device_is_an_error(source, device):
    with pytest.raises(ValueError, match="CPU alone"):
        eval(source, {"tr": tr, "nn": nn, "x": tr.ones(1), "d": device})


def test_older_ways_to_make_a_tensor(torch):
    for source in ["lib.LongTensor([[1, 2]])", "lib.LongTensor(3).zero_()", "lib.empty(2, 1, dtype=lib.long).fill_(4)"]:
        ours, theirs = (eval(source, {"lib": library}).numpy() for library in (tr, torch))
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_step_calls_a_closure_with_gradients_on(torch):
    def after_a_step(library):
        w = library.ones(2, requires_grad=True)

        def closure():
            loss = (w * w).sum()
            loss.backward()
            return loss

        with library.inference_mode() if library is tr else library.no_grad():
            return library.optim.SGD([w], lr=0.25).step(closure).item(), w.tolist()

    assert after_a_step(tr) == after_a_step(torch)


def test_a_module_may_use_a_missing_name_for_its_own():
    model = nn.Module()
    model.children = nn.Linear(1, 1)
    assert list(model.state_dict()) == ["children.weight", "children.bias"] and "children" in dir(model)


def test_a_mixin_may_too():
    class Mixin:
        def apply(self):
            return self

    class Model(nn.Module, Mixin):
        pass

    model = Model()
    assert model.apply() is model


def test_a_star_import_leaves_pythons_max_min_and_float():
    names = {}
    exec("from tinygrad_rnn import *", names)
    assert not {"max", "min", "float"} & names.keys()

"""A name that PyTorch has and we lack says what to use instead, and that gives PyTorch's result."""

import math
import re

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn, optim
from tinygrad_rnn.nn import advice as nn_advice
from tinygrad_rnn.tensors import advice

TABLES = {
    "tr": advice.TOP_LEVEL, "x": advice.TENSOR, "tr.autograd": advice.AUTOGRAD, "nn": nn_advice.NN,
    "F": nn_advice.FUNCTIONAL, "nn.init": nn_advice.INIT, "nn.utils": nn_advice.UTILS,
    "nn.utils.rnn": nn_advice.PACKING, "model": nn_advice.MODULE, "tr.optim": optim._MISSING,
}  # fmt: skip
MISSING = [(owner, name) for owner, table in TABLES.items() for name in " ".join(table).split()]
# What PyTorch's name is called with, where that is not just x. A method takes the first as its own tensor.
ARGUMENTS = {
    "logical_and logical_or allclose equal L1Loss SmoothL1Loss HuberLoss l1_loss smooth_l1_loss huber_loss": "x, y",
    "mv": "x, y", "dot outer": "x, y", "addmm": "bias, x, y", "baddbmm": "bias, x, y", "clip": "x, low, high",
    "amin sort argsort cumprod": "x, dim", "clamp_min": "x, low", "clamp_max": "x, high", "index_select": "x, 0, ids",
    "take": "x, ids", "masked_select": "x, mask", "swapaxes": "x, 0, 1", "tile": "x, (2, 3)",
    "repeat_interleave roll": "x, n, 0", "addcmul_ addcdiv_": "x, y, z, value=value", "bernoulli_": "x, p",
    "new_full": "x, size, value", "new_tensor": "x, data", "full_like": "x, value", "normal": "mean, std",
    "as_tensor FloatTensor DoubleTensor BoolTensor": "data", "concat concatenate": "[x, y], dim",
    "normalize": "x, dim=dim", "cosine_similarity": "x, y, dim", "scaled_dot_product_attention": "x, y, z",
    "calculate_gain": "'tanh'", "parameters_to_vector": "model.parameters()", "gelu": "x, approximate='tanh'",
}  # fmt: skip
SETUP = {
    "mv": "y = y[0]", "dot outer": "x, y = x[0], y[0]", "baddbmm": "x, y, bias = x[None], y[None], bias[None]",
    "rsqrt log1p log2 sqrt_ byte": "x = x.abs()", "bernoulli": "x = x.sigmoid()",
    "logical_and logical_or logical_not nonzero": "x, y = x.relu(), y.relu()",
}  # fmt: skip
RANDOM = "bernoulli_ bernoulli normal rand_like randn_like kaiming_normal_ kaiming_uniform_"


def looked_up(table, name, default):
    return next((found for names, found in table.items() if name in names.split()), default)


def names_in(lib, side=4):
    x, y, z, bias = lib.tensor(np.random.default_rng(0).normal(size=(4, side, side))).clone()
    model = lib.nn.Linear(2, 2)
    for i, p in enumerate(model.parameters()):
        p.data.fill_(i)
    return {
        "tr": lib, "nn": lib.nn, "F": lib.nn.functional, "np": np, "math": math, "model": model, "x": x.clone(),
        "y": y, "z": z, "bias": bias, "mean": y, "std": 2.0, "dim": 1, "low": -0.5, "high": 0.7, "n": 3, "p": 0.3,
        "ids": lib.tensor([2, 0]), "mask": z > 0, "value": 0.5, "size": (2,), "data": [1, 0],
    }  # fmt: skip


def in_pytorch(owner, name):
    arguments = looked_up(ARGUMENTS, name, "x")
    if owner == "nn":
        return "nn.GELU('tanh')(x)" if name == "GELU" else f"nn.{name}()({arguments})"
    if owner == "x":
        first, _, rest = arguments.partition(",")
        return "x.mT" if name == "mT" else f"{first}.{name}({rest})"
    return f"{owner}.{name}({arguments})"


def numbers(result):
    if isinstance(result, tuple):
        return np.array([numbers(part) for part in result])
    return np.asarray(result.detach().numpy() if hasattr(result, "detach") else result)


def test_each_name_is_pytorchs_and_gets_its_advice(torch):
    ours, theirs = names_in(tr), names_in(torch)
    for owner, name in MISSING:
        assert hasattr(eval(owner, theirs), name) and name not in dir(eval(owner, ours)), name
        with pytest.raises(AttributeError, match=re.escape(f"{name!r}. Use {looked_up(TABLES[owner], name, '')}.")):
            getattr(eval(owner, ours), name)


@pytest.mark.parametrize(("owner", "name"), [(o, n) for o, n in MISSING if "`" in looked_up(TABLES[o], n, "")])
def test_the_code_in_the_advice_gives_pytorchs_result(torch, owner, name):
    (code,) = re.findall("`(.*?)`", looked_up(TABLES[owner], name, ""))
    is_random, results = name in RANDOM.split(), []
    torch.manual_seed(0)
    for lib, source in (tr, code), (torch, in_pytorch(owner, name)):
        names = names_in(lib, 500 if is_random else 4)
        exec(looked_up(SETUP, name, ""), names)
        results.append(numbers(eval(source, names)))
    if is_random:  # the two libraries draw from different streams
        assert results[0].shape == results[1].shape
        results = [np.array([x.mean(), x.std(), (x**4).mean() ** 0.25]) for x in results]
    np.testing.assert_allclose(*results, rtol=0.02 if is_random else 1e-9, atol=0.01 if is_random else 0, strict=True)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("from tinygrad_rnn.nn import Conv1d", "a module of your own"),
        ("from tinygrad_rnn.nn.functional import gelu", "tanh form"),
        ("from tinygrad_rnn.nn.utils.rnn import pack_padded_sequence", "lengths="),
        ("from tinygrad_rnn.optim.lr_scheduler import StepLR", "param_groups"),
        ("from tinygrad_rnn.utils.data import DataLoader", "slices"),
        ("from tinygrad_rnn.autograd import Variable", "the tensor itself"),
    ],
)
def test_an_import_gets_the_same_advice(line, remedy):
    with pytest.raises(ImportError, match=remedy):
        exec(line)


def test_dir_lists_only_names_that_work():
    for thing in tr.Tensor, nn.Parameter, tr.ones(1, 1), nn.Module:
        assert [name for name in dir(thing) if not hasattr(thing, name)] == []

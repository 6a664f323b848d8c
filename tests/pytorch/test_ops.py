"""The ops around a recurrence, and the losses: their gradients are PyTorch's, and each step keeps its own."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tests.pytorch.runs import assert_close, assert_states, chain, links, numbers, randn, traced_cell_loop
from tinygrad_rnn import pytorch

pytestmark = pytest.mark.filterwarnings("error")
W = torch.linspace(-1, 2, 9).double().reshape(3, 3).sin()
IDS = torch.tensor([[0, 2], [1, 1], [2, 0], [0, 1]])

# Each takes the states, (4 steps, 2 rows, 3), and keeps the steps apart along axis 0.
STEP_BY_STEP = {
    "arithmetic": lambda x: (1 - x) * 2 / (3 + x) + 2 / (x + 2) - (-x) ** 2 + 2**x + torch.rsub(x, 1, alpha=2),
    "keywords": lambda x: torch.add(x, other=x.sum(axis=-1, keepdims=True), alpha=3).div(2, rounding_mode=None),
    "products": lambda x: (
        torch.baddbmm(x, x, W.expand(4, 3, 3), beta=2) + torch.addmm(W[0], x.view(8, 3), W).view_as(x)
    ),
    "einsum": lambda x: torch.einsum("...i,ji->...j", x, W) + torch.einsum("tbi,tbj->tb", x, x).unsqueeze(-1),
    "einsum's rarer forms": lambda x: (
        torch.einsum("tbi,ij->...tbj", x, W)
        + torch.einsum("...i,...i->...i", x, W[:2])
        + torch.einsum("tbi,ii->tbi", x, W)
    ),
    "lerp": lambda x: torch.lerp(x, x.cos(), 0.3).addcmul(x, x.exp(), value=2),
    "masks": lambda x: x.where(x > 0, x.square()) + torch.where(x <= 0, x, 1.0).masked_fill(x[..., :1] < 0, 2),
    "softmax": lambda x: x.softmax(-1) * F.log_softmax(x, dim=2) + torch.softmax(x, 1),
    "choices": lambda x: x.max(-1).values + x.topk(2)[0].sum(2) + x.min(2, keepdim=True)[0][..., 0] + x.amax(2),
    "sort": lambda x: x.sort(-1).values * W[0],
    "gather": lambda x: x.gather(2, IDS[..., None]) + x.index_select(2, IDS[0]).flip(2),
    "indexing": lambda x: x[torch.arange(4), IDS[:, 0] % 2] + x[:, 0, [2, 0, 1]] + x.select(1, 1),
    "moves": lambda x: x.roll(1, 0).roll(-1, 0).repeat(1, 2, 1).movedim(2, 1).mT.contiguous().unflatten(1, (2, 2)),
    "joins": lambda x: torch.cat([torch.empty(0), *x.chunk(2, 2)[::-1], F.pad(x, (1, 0))], 2),
    "padding": lambda x: (
        torch.hstack([x.triu(), x]) + F.pad(x, (0, 0, 0, 2), value=-1) + F.pad(x, (0, 0, 1, 1), value=2)
    ),
    "padding with −∞": lambda x: F.pad(x, (0, 1), value=-np.inf).softmax(2),
    "pad_sequence": lambda x: nn.utils.rnn.pad_sequence([x[:, 0], x[:2, 1]]),
    "casts": lambda x: x.to("cpu", copy=True).type_as(W) + x.new_ones(3) + torch.zeros_like(x) + (x > 0).double(),
    "activations": lambda x: F.gelu(x) + F.leaky_relu(x) + F.glu(x[..., :2]) + x.clamp(-0.2, 0.2),
    "norms": lambda x: F.layer_norm(x, [3], W[0], W[1]) + F.normalize(x, dim=-1),
    "batch norm in eval": lambda x: nn.BatchNorm1d(2).double().eval()(x),
    "convolution": lambda x: F.conv1d(x, W[None, :2, :2]),
    "random": lambda x: F.dropout(x.mT, 0.3).mT + F.gumbel_softmax(x) + F.rrelu(x, training=True),
    "a generator": lambda x: x * torch.bernoulli(x.sigmoid(), generator=torch.Generator().manual_seed(1)) + x,
    "a sum within a step": lambda x: torch.cumsum(x, 2).erf(),
}


@pytest.mark.parametrize("name", STEP_BY_STEP)
def test_ops_that_keep_the_steps_apart(name):
    outputs = []

    def loss(hs):
        outputs.append(STEP_BY_STEP[name](torch.stack(hs)).square())
        return outputs[0].sum()

    run, hs, _ = traced_cell_loop(loss)
    assert_states(run, hs)
    assert_close(run.losses(), numbers(outputs[0].flatten(1).sum(1)))
    assert links(run) == chain(4) | {(f"cell_0_{t}", f"output_{t}", "open") for t in range(4)}


def multi_head(x):
    future = torch.ones(4, 4, dtype=torch.bool).triu(1)
    return nn.MultiheadAttention(3, 1).double()(x, x, x, attn_mask=future)[0]


def scaled_dot_product(x):
    x = x.transpose(0, 1)
    return F.scaled_dot_product_attention(x, x, x, is_causal=True).transpose(0, 1)


@pytest.mark.parametrize("attend", [multi_head, scaled_dot_product, lambda x: x.cumsum(0)])
def test_ops_that_read_the_past(attend):
    run, hs, _ = traced_cell_loop(lambda hs: attend(torch.stack(hs)).square().sum())
    assert_states(run, hs)
    assert links(run) == chain(4) | {(f"cell_0_{k}", f"output_{t}", "open") for t in range(4) for k in range(t + 1)}


CLASSES, AMOUNTS = IDS.flatten(), torch.linspace(0.1, 0.9, 24).double().reshape(8, 3)
WEIGHTS = torch.tensor([0.5, 2, 1]).double()
LOSSES = {
    "cross entropy": (F.cross_entropy, CLASSES),
    "ignoring": (partial(F.cross_entropy, ignore_index=2), CLASSES),
    "weighted": (partial(F.cross_entropy, weight=WEIGHTS, ignore_index=2), CLASSES),
    "smoothed": (partial(F.cross_entropy, weight=WEIGHTS, label_smoothing=0.1, ignore_index=2), CLASSES),
    "soft targets": (F.cross_entropy, AMOUNTS),
    "nll": (lambda x, y, **options: F.nll_loss(x.log_softmax(1), y, WEIGHTS, **options), CLASSES),
    "mse": (F.mse_loss, AMOUNTS),
    "l1": (F.l1_loss, AMOUNTS),
    "huber": (partial(F.huber_loss, delta=0.3), AMOUNTS),
    "smooth l1": (F.smooth_l1_loss, AMOUNTS),
    "bce": (lambda x, y, **options: F.binary_cross_entropy(x.sigmoid(), y, **options), AMOUNTS),
    "bce with logits": (F.binary_cross_entropy_with_logits, AMOUNTS),
    "with a positive weight": (partial(F.binary_cross_entropy_with_logits, pos_weight=WEIGHTS), AMOUNTS),
    "kl": (lambda x, y, reduction: F.kl_div(x, y, reduction=reduction.replace("mean", "batchmean")), AMOUNTS),
    "poisson": (F.poisson_nll_loss, AMOUNTS),
    "gaussian": (lambda x, y, **options: F.gaussian_nll_loss(x, y, x.exp(), **options), AMOUNTS),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_loss_splits_by_step(name, reduction):
    function, targets = LOSSES[name]
    run, hs, loss = traced_cell_loop(lambda hs: function(torch.cat(hs), targets, reduction=reduction))
    each = function(torch.cat(hs), targets, reduction="none").reshape(4, -1).sum(1)
    assert_close(run.losses(), numbers(each * loss / each.sum()))
    assert_states(run, hs)


@pytest.mark.parametrize(
    "total",
    [torch.nansum, lambda e: torch.einsum("tb->", e), lambda e: e.cumsum(0)[-1].sum(),
     lambda e: torch.tensordot(e, torch.ones(4, 2).double()), lambda e: e.masked_select(e > 0).sum()],
)  # fmt: skip
def test_other_ways_to_add_up_the_steps(total):
    run, hs, _ = traced_cell_loop(lambda hs: total(torch.stack(hs).square().sum(2)))
    assert_close(run.losses(), numbers(h.square().sum() for h in hs))


def test_cross_entropy_with_the_classes_in_the_middle():
    run, hs, _ = traced_cell_loop(lambda hs: nn.CrossEntropyLoss()(torch.stack(hs, 2), IDS.T))
    assert_close(run.losses(), numbers(F.cross_entropy(h, ids) / 4 for h, ids in zip(hs, IDS)))


def test_a_choice_that_is_fed_back_as_a_one_hot_input():
    cell, x, h = nn.RNNCell(3, 3).double(), randn(2, 3), None
    with pytorch.trace_steps(cell) as run:
        for _ in range(3):
            h = cell(x, h)
            x = torch.zeros(2, 3).double()
            x[np.arange(2), h.argmax(1)] = 1
        h.sum().backward()
    assert ("cell_0_0", "cell_0_1", "choice") in links(run)

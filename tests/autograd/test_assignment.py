"""Item assignment and in-place methods change what PyTorch changes, or raise an error. They never vanish."""

import gc
import random
import weakref

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn

pytestmark = pytest.mark.filterwarnings("ignore:backward.. went through")  # p is written to after `h = p * 2`


def after(library, program):
    """Run on x, which is plain; h, which has a graph; and the leaves p and v. Returns their values and gradients."""
    numbers = np.random.default_rng(0).normal(size=(4, 3, 4))
    p, v = (library.tensor(array, requires_grad=True) for array in numbers[:2])
    p.grad = library.tensor(numbers[2])
    names = {"lib": library, "x": library.tensor(numbers[3]), "h": p * 2, "p": p, "v": v}
    exec(program, names)
    tensors = [names[name] for name in "xhpv"]
    sum((y * y * (i + 1)).sum() for i, y in enumerate(tensors)).backward()
    return [y.detach().numpy() for y in (*tensors, p.grad, v.grad)]


def assert_same(ours, theirs, program):
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, 1e-12, 1e-12, err_msg=program, strict=True)


PROGRAMS = """
x[0] = 1
x[1][2] = 0.1
x[1][2] += v[0, 0]
x[lib.tensor(1)][lib.tensor(2)] = 7
x[:, 1:][::2][..., -1] *= v[0, :2]
x[None][0][1] = v[None, :1]
x[[0, 2]] = v[:2]
x[1, [0, 3]] = v[0, :2]
x[x > 0] = 0
h[h > 0] *= 3
h[0] = h[1] + v[0]
h[:, 0] = v.sum()
h[0] = lib.arange(4)
h[:0] = 1
h.T[0] = v[:, 0]
h.view(-1)[5] = v[0, 0]
x.flatten()[::2] = 0
x.unsqueeze(0).squeeze()[0] = 2
x.t().reshape(-1)[0] = 9
x[:, 1:].reshape(-1)[0] = 9
x[:, 1:].contiguous()[0] = 9
x[1:].reshape(-1)[0] = 9
x[[0, 1]][0] = 9
x.clone()[0] = 9
x.to("cpu").contiguous()[0] = 9
for row in x: row[0] = 1
for part in x.chunk(2, 1): part.mul_(2)
for part in x.split(1): part.zero_()
x.narrow(1, 1, 2).fill_(3)
x[0][0].add_(v[0, 0])
row = x[0]; x[0, 1] = 5; row[0] = 7; h[0] = row[0]
flat = p.data.view(-1); flat[3] += 1; flat[3] *= 2
p.data[0] = 0
p.data[0][1] += 1
p.detach()[1:].fill_(1)
p[0].data.zero_()
p[0].detach()[1] = 4
p.data.add_(p.grad.data, alpha=-0.1)
p.data.sub_(p.grad, alpha=2).clamp_(-1, 1).div_(3)
p.data.copy_(v.data[0])
with lib.no_grad(): p[0][1] = 5
with lib.no_grad(): p[1].mul_(2); h[0] = 1
p.grad.zero_()
p.grad.data.zero_()
p.grad[:] *= 0.5
p.grad[0][1] = 0
p.grad.view(-1)[5] = 0
g = p.grad; g[0] = 1; g[1] += 1
g = p.grad; p.grad = None; g.zero_()
h.data[0] = 0
d = h.detach(); d[0] = v[0]; x[0] = d[0]
h.add_(v).mul_(3)
h.zero_()
h.copy_(v)
x.copy_(v[0])
y = x[0]; y.unsqueeze_(-1); y[1, 0] = 8
y = x[0]; x.unsqueeze_(0); y[1] = 8
y = (h * 1).view(-1); y += 1; y[0] = 0; x[0] = y[:4]
"""


@pytest.mark.parametrize("program", PROGRAMS.strip().splitlines())
def test_as_in_pytorch(torch, program):
    assert_same(after(tr, program), after(torch, program), program)


def random_program(choose):
    """Some views, some of them kept under a name, and writes through them."""
    views = ["[1:]", "[:, :2]", "[::2]", ".T", ".data", ".detach()", "[None][0]", ".reshape(2, -1)", ".clone()"]
    writes = ["[0] = 1", "[-1, 0] = v[0, 0]", "[0][0] += v[1, 1]", ".mul_(2)", "[:, 0] *= 3", ".zero_()", "[[0]] = 5"]
    names, lines = ["x", "h", "p.data", "p.grad"], []
    for i in range(5):
        tensor = choose(names) + "".join(choose(views) for _ in range(choose([0, 1, 2])))
        if choose([True, False, False]):
            lines.append(f"view{i} = {tensor}")
            names += [f"view{i}"] * 3
        else:
            lines.append(tensor + choose(writes))
    return "\n".join(lines)


def test_random_writes_through_views_agree_with_pytorch_or_are_refused(torch):
    agreed = 0
    for seed in range(300):
        program = random_program(random.Random(seed).choice)
        try:
            theirs = after(torch, program)
        except RuntimeError:
            continue
        assert_same(after(tr, program), theirs, program)
        agreed += 1
    assert agreed > 150


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("p[0] = 1", "no_grad"),
        ("p[0][1] = 1", "no_grad"),
        ("p.zero_()", "no_grad"),
        ("x[0] = None", "not object"),
        ("x[0] = v", r"\(3, 4\).*\(4,\)"),
        ("x[0].expand(2, 4).add_(1)", "expand"),
    ],
)
def test_what_cannot_be_done_rightly_is_refused(program, message):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        after(tr, program)


def test_a_refused_write_changes_nothing():
    p = nn.Parameter(tr.ones(2, 2))
    row = p[0]
    with pytest.raises(RuntimeError):
        row[0] = 5
    assert (p.tolist(), row.tolist()) == ([[1, 1], [1, 1]], [1, 1])


def test_a_recorded_graph_keeps_the_values_that_it_ran_on():
    w, x = tr.ones(2, requires_grad=True), tr.tensor([2.0, 3.0])
    y = w * x
    x[0] = 100
    y.sum().backward()
    assert (w.grad.tolist(), x.tolist()) == ([2, 3], [100, 3])


def test_of_two_values_for_one_place_the_last_stays_and_gets_the_gradient():
    x, v = tr.zeros(2), tr.tensor([1.0, 2.0], requires_grad=True)
    x[[0, 0]] = v
    x.sum().backward()
    assert (x.tolist(), v.grad.tolist()) == ([2, 0], [0, 1])


def test_a_parameter_keeps_its_name_and_gradient():
    layer = nn.Linear(2, 2)
    layer(tr.ones(2)).sum().backward()
    layer.state_dict()["weight"][0] = 3
    weight = layer.weight
    assert (weight[0].tolist(), weight.name, weight.is_leaf, weight.grad.sum().item()) == ([3, 3], "weight", True, 4)


@pytest.mark.parametrize("steps", [1, 3])
def test_a_layers_state_and_output_are_separate(steps):
    out, h = nn.GRU(2, 2)(tr.ones(steps, 1, 2))
    before = out.tolist()
    h[0] = 0
    assert out.tolist() == before


def test_detaching_lets_go_of_the_graph():
    out = tr.ones(2, 2, requires_grad=True) * 2
    kept, reference = out[-1].detach(), weakref.ref(out)
    del out
    gc.collect(0)
    assert reference() is None
    kept[0] = 5
    assert kept.tolist() == [5, 2]


def test_detaching_again_and_again_shares_one_memory():
    first = h = tr.zeros(2)
    for _ in range(100):
        h = h.detach()
    h[0] = 1
    assert first.tolist() == [1, 0]


def test_outputs_written_step_by_step_trace_as_stacked_ones_do():
    cell, xs = nn.RNNCell(2, 3), tr.randn(4, 1, 2)

    def step_losses(assigning):
        with tr.trace_steps() as run:
            h, outputs = None, tr.zeros(4, 1, 3) if assigning else [None] * 4
            for t in range(4):
                with tr.step(t):
                    h = cell(xs[t], h)
                outputs[t] = h
            ((outputs if assigning else tr.stack(outputs)) ** 2).sum().backward()
        return run.losses()

    np.testing.assert_allclose(step_losses(True), step_losses(False), 1e-6)


def test_a_loss_summed_by_add_splits_by_step():
    with tr.trace_steps() as run:
        out, _ = nn.RNN(2, 3)(tr.randn(4, 1, 2))
        loss = tr.zeros(())
        for h in out:
            loss.add_(h.sum())
        loss.backward()
    np.testing.assert_allclose(run.losses(), out.detach().numpy().sum((1, 2)), 1e-5)

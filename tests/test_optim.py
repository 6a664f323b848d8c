"""Optimizers follow PyTorch's trajectories, and can be saved and resumed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_rnn as tr

every_rule = pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}), ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.1}),
        ("Adagrad", {}), ("Adagrad", {"lr": 0.1, "weight_decay": 0.1, "eps": 0.01}),
        ("RMSprop", {}), ("RMSprop", {"alpha": 0.5, "eps": 0.01, "weight_decay": 0.1, "momentum": 0.5}),
        ("Adam", {}), ("Adam", {"lr": 0.1, "betas": (0.5, 0.8), "eps": 0.01, "weight_decay": 0.1}),
        ("AdamW", {}), ("AdamW", {"lr": 0.1, "betas": (0.0, 0.8), "weight_decay": 0.3}),
    ],
)  # fmt: skip


class Training:
    """Three parameters in two groups, one of which has a gradient only at every other step."""

    def __init__(self, library, name, options, start=None, dtype=np.float64):
        start = start or [[[1.0, -2.0], [0.5, 0.0]], [0.3, 2.0], -1.0]
        self.parameters = [library.tensor(np.array(x, dtype), requires_grad=True) for x in start]
        groups = [{"params": self.parameters[:2]}, {"params": self.parameters[2:], "lr": 0.02}]
        self.optimizer = getattr(library.optim, name)(groups, **options)

    def run(self, steps):
        (w, b, s), trajectory = self.parameters, []
        for t in range(steps):
            self.optimizer.zero_grad()
            (((w @ w).tanh() * s + (b if t % 2 else 1)) ** 2).sum().backward()
            self.optimizer.step()
            self.optimizer.param_groups[0]["lr"] *= 0.9
            trajectory.append(np.concatenate([p.detach().numpy().ravel() for p in self.parameters]))
        return np.array(trajectory)

    def resumed(self, name):
        twin = Training(tr, name, {}, [p.tolist() for p in self.parameters])
        twin.optimizer.load_state_dict(self.optimizer.state_dict())
        return twin


@every_rule
def test_the_trajectory_is_pytorchs(torch, name, options):
    assert_allclose(Training(tr, name, options).run(20), Training(torch, name, options).run(20), rtol=0, atol=1e-12)


@every_rule
def test_a_state_dict_resumes_exactly(name, options):
    training = Training(tr, name, options)
    training.run(3)
    twin = training.resumed(name)
    assert training.run(4).tolist() == twin.run(4).tolist()


@every_rule
def test_pytorchs_state_dict_resumes_here(torch, name, options):
    training = Training(torch, name, options)
    training.run(3)
    twin = training.resumed(name)
    assert_allclose(training.run(4), twin.run(4), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "option", "more"),
    [("SGD", "nesterov", {"momentum": 0.9}), ("Adam", "amsgrad", {}), ("RMSprop", "centered", {})],
)
def test_a_saved_option_that_we_lack_is_not_ignored(torch, name, option, more):
    with pytest.raises(ValueError, match=option):
        Training(torch, name, {option: True, **more}).resumed(name)


def test_another_optimizers_state_dict_changes_nothing():
    adam, sgd = Training(tr, "Adam", {}), Training(tr, "SGD", {})
    adam.run(2)
    before = sgd.optimizer.state_dict()
    with pytest.raises(ValueError, match=r"betas|momentum"):
        sgd.optimizer.load_state_dict(adam.optimizer.state_dict())
    assert sgd.optimizer.state_dict() == before


@pytest.mark.parametrize("shapes", [[(3,)], [(2,), (2,)]])
def test_a_state_dict_for_other_parameters(shapes):
    p = tr.ones(2, requires_grad=True)
    p.sum().backward()
    saved = tr.optim.Adam([p])
    saved.step()
    with pytest.raises(ValueError, match="saved"):
        tr.optim.Adam([tr.ones(shape, requires_grad=True) for shape in shapes]).load_state_dict(saved.state_dict())


@every_rule
def test_float32_stays_float32(name, options):
    training = Training(tr, name, options | {"lr": np.float64(0.01)}, dtype=np.float32)
    assert training.run(3).dtype == tr.float32
    for state in training.optimizer.state_dict()["state"].values():
        assert all(x.dtype == tr.float32 for key, x in state.items() if key != "step")


def test_momentum_by_hand():
    p = tr.tensor(0.0, requires_grad=True)
    optimizer, path = tr.optim.SGD([p], lr=1, momentum=0.5), []
    p.backward()
    for _ in range(3):
        optimizer.step()
        path.append(p.item())
    assert path == [-1, -2.5, -4.25] and p.grad.item() == 1


@pytest.mark.parametrize(
    ("mistake", "error", "advice"),
    [
        (lambda p: tr.optim.SGD(p), TypeError, "list"),
        (lambda p: tr.optim.SGD(iter([])), ValueError, "used up"),
        (lambda p: tr.optim.SGD([p, p]), ValueError, "twice"),
        (lambda p: tr.optim.SGD([p * 2]), TypeError, "leaf"),
        (lambda p: tr.optim.SGD([p], lr=-1), ValueError, "lr"),
        (lambda p: tr.optim.SGD([p], lr=np.nan), ValueError, "lr"),
        (lambda p: tr.optim.SGD([p], nesterov=True), TypeError, "nesterov"),
        (lambda p: tr.optim.SGD([{"params": [p], "learning_rate": 1}]), TypeError, "learning_rate"),
        (lambda p: tr.optim.Adam([p], betas=(0.9, 1)), ValueError, "betas"),
    ],
)
def test_mistakes_get_advice(mistake, error, advice):
    with pytest.raises(error, match=advice):
        mistake(tr.ones(2, requires_grad=True))


def test_a_pytorch_state_whose_rates_are_tensors(torch):
    theirs, ours = torch.ones(2, requires_grad=True), tr.ones(2, requires_grad=True)
    their_adam = torch.optim.Adam([theirs], lr=torch.tensor(0.25), betas=(torch.tensor(0.5), torch.tensor(0.75)))
    our_adam = tr.optim.Adam([ours])
    our_adam.load_state_dict(their_adam.state_dict())
    for p, adam in (theirs, their_adam), (ours, our_adam):
        for _ in range(2):
            adam.zero_grad()
            (p**2).sum().backward()
            adam.step()
    np.testing.assert_allclose(ours.detach(), theirs.detach().numpy(), rtol=1e-6)

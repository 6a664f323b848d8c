"""A user's torch.autograd.Function is one op of the trace, with the user's own backward."""

import pytest
import torch

from tests.pytorch.runs import assert_close, assert_states, chain, kept, links, numbers, randn, traced_cell_loop
from tinygrad_rnn import pytorch


class Spike(torch.autograd.Function):
    """A step, with the slope of a fast sigmoid as its surrogate gradient."""

    @staticmethod
    def forward(ctx, x, sharpness):
        ctx.save_for_backward(x)
        ctx.sharpness = sharpness
        return torch.zeros_like(x).masked_fill_(x > 0, 1)

    @staticmethod
    def backward(ctx, grad):
        return grad / (1 + ctx.sharpness * ctx.saved_tensors[0].abs()) ** 2, None


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.view_as(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return -grad


class Sampled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.from_numpy(torch.bernoulli(x.sigmoid()).numpy()), x * 2

    @staticmethod
    def backward(ctx, of_sample, of_double):
        return of_sample + 2 * of_double


@pytest.mark.parametrize("spike", [Spike.apply, torch.overrides.wrap_torch_function(lambda *args: args)(Spike.apply)])
def test_a_leaky_integrate_and_fire_neuron(spike):
    w, xs = randn(3, 4, requires_grad=True), randn(5, 2, 3)

    def losses_with(weights, potentials):
        v, losses = torch.zeros(2, 4).double(), []
        for x, weight in zip(xs, weights):
            v = kept(0.9 * v + x @ weight - spike(v - 1, 5), potentials)
            losses.append((spike(v - 1, 5) - 0.3).square().sum())
        return losses

    copies, potentials = [w.detach().requires_grad_() for _ in xs], []
    sum(losses := losses_with(copies, potentials)).backward()
    with pytorch.trace_steps(w=w) as run:
        sum(losses_with([w] * 5, [])).backward()
    assert_states(run, potentials)
    assert_close(run.weight_grads(w), numbers(copy.grad for copy in copies))
    assert_close(run.losses(), numbers(losses))
    assert_close(w.grad.numpy(), run.weight_grads(w).sum(0))
    assert chain(5) <= links(run)


@pytest.mark.parametrize("function", [Reversed.apply, lambda x: torch.mul(*Sampled.apply(x))])
def test_a_view_with_another_gradient_and_a_random_pair(function):
    run, hs, _ = traced_cell_loop(lambda hs: function(torch.stack(hs)).sin().sum())
    assert_states(run, hs)


def test_pytorch_is_as_it_was_afterwards():
    before = dict(vars(torch.autograd.Function.__base__))
    with pytest.raises(KeyError), pytorch.trace_steps():
        raise KeyError
    assert vars(torch.autograd.Function.__base__) == before

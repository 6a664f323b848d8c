"""Real-time recurrent learning (Williams and Zipser, 1989): the same gradient, computed forward in time.

BPTT multiplies the chain rule's factors from the loss backward, so it must keep every state.
RTRL multiplies them in the other order. Let h_t = tanh(a_t) with a_t = x_t U + h_{t−1} W, and let θ be
the entries of U and W. Beside h_t, RTRL carries the sensitivity S_t = ∂h_t/∂θ:

    S_t = diag(1 − h_t²) (Wᵀ S_{t−1} + ∂⁺a_t/∂θ)        ∂L_t/∂θ = ∂L_t/∂h_t · S_t

∂⁺ is the immediate derivative, which treats h_{t−1} as a constant.

So each loss has its exact gradient at once, and memory does not grow with T. But with H units, S
has about H³ numbers and a step costs H⁴, where a step of BPTT costs H². In the picture, BPTT's time
hardly grows: at these sizes, Python's work for each op takes longer than the arithmetic.
"""

from functools import partial

import numpy as np
from common import SMALL, EchoNet, cpu_seconds, echoes, full_bptt, gradient, relative_error, report, save, truncated

import tinygrad_rnn as tr
from tinygrad_rnn import viz


def gradients_so_far(net, xs, ys):
    """After each step, the gradients for U, W and V of all the losses up to it. Plain NumPy, with no graph."""
    U, W, V = (weight.detach().numpy() for weight in (net.U, net.W, net.V))
    theta = np.vstack([U, W])  # a_t = [x_t, h_{t−1}] θ
    h = np.zeros((xs.shape[1], len(W)))
    S = np.zeros((len(h), *theta.shape, len(W)))  # S[b, i, j, k] = ∂h[b, k] / ∂θ[i, j]
    dtheta, dV = 0, 0
    for x, y in zip(xs, ys):
        z = np.hstack([x, h])
        h = z @ theta if net.linear else np.tanh(z @ theta)
        slope = np.ones_like(h) if net.linear else 1 - h**2
        immediate = z[:, :, None, None] * np.eye(len(W))  # θ[i, j] adds z[i] to unit j alone
        S = (S @ W + immediate) * slope[:, None, None, :]

        dy = 2 * (h @ V - y)
        dtheta = dtheta + np.einsum("bijk,bk->ij", S, dy @ V.T)
        dV = dV + h.T @ dy
        yield dtheta[: len(U)], dtheta[len(U) :], dV


def rtrl(net, xs, ys):
    for grads in gradients_so_far(net, xs, ys):
        net.U.grad, net.W.grad, net.V.grad = map(tr.tensor, grads)  # an optimizer could use them at any step


def main():
    rng = np.random.default_rng(0)
    net, (xs, ys) = EchoNet(rng), echoes(rng, 12 if SMALL else 40)
    full = gradient(full_bptt, net, xs, ys)
    errors = [relative_error(gradient(method, net, xs, ys), full) for method in (rtrl, truncated)]
    report("Error of RTRL's gradient", errors[0], "chunks of 8", errors[1], ".1e")

    plot = viz.Plot(1, 2, size=(11, 4.2))
    of_steps, of_sizes = plot.axes
    steps = range(1, len(xs) + 1)
    forward, backward = [dW[0, :3] for _, dW, _ in gradients_so_far(net, xs, ys)], []
    for t in steps[3::4]:
        gradient(full_bptt, net, xs[:t], ys[:t])
        backward.append(net.W.grad.numpy()[0, :3])
    lines = of_steps.plot(steps, forward, color="#0072B2", linestyle="-")
    dots = of_steps.plot(steps[3::4], backward, "ko", fillstyle="none")
    of_steps.legend([lines[0], dots[0]], ["RTRL, in one pass", "BPTT, run again for each t"], frameon=False)
    of_steps.set(title="Three entries of the gradient of L₁ + … + Lₜ", xlabel="step t", ylabel="∂L/∂W")

    sizes = [4, 8] if SMALL else [4, 8, 16, 32, 64, 128]
    nets = [EchoNet(rng, hidden) for hidden in sizes]
    for name, method in {"RTRL": rtrl, "BPTT": full_bptt}.items():
        seconds = [cpu_seconds(partial(method, net, xs[:10], ys[:10])) for net in nets]
        of_sizes.loglog(sizes, seconds, marker="o", label=name)
    of_sizes.set(title="What it costs", xlabel="units H", ylabel="CPU seconds for 10 steps")
    of_sizes.set_xticks(sizes, sizes)
    of_sizes.minorticks_off()
    of_sizes.legend(frameon=False)
    save(plot, __file__)


if __name__ == "__main__":
    main()

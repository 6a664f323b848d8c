"""An echo state network (Jaeger, 2001): leave U and W random, and fit the output layer alone.

The state is h_t = tanh(x_t U + h_{t−1} W), and the output h_t V should repeat the input of 6 steps ago.
No gradient goes back through time. The states are fixed features of the past, so the best V is the
answer to a least-squares problem. BPTT agrees: at that V, its gradient for V is almost zero.
What is left of it comes from the small penalty in `fit`.

What the states remember depends on the spectral radius ρ of W, its largest |eigenvalue|. Near
0, an input fades before it is needed. Well over 1, the network never forgets its first state, so
equal inputs no longer give equal states: it has lost the echo state property. The best ρ lies between.
"""

import numpy as np
from common import DELAY, GREY, SMALL, EchoNet, echoes, full_bptt, report, save, train

import tinygrad_rnn as tr
from tinygrad_rnn import viz

HIDDEN = 32


def states(net, xs, h):
    with tr.no_grad():
        return tr.unroll(net.step, xs, h)[0].numpy()


def fit(net, xs, ys):
    """Ridge regression. The small penalty keeps V from relying on traces that are too faint to measure."""
    H, Y = states(net, xs, net.zeros(xs.shape[1])).reshape(-1, len(net.W)), ys.reshape(-1, 1)
    net.V.data = tr.tensor(np.linalg.solve(H.T @ H + 1e-4 * np.eye(len(net.W)), H.T @ Y))


def output_layer_only(net, xs, ys):
    """The gradient that such a network would use: exact for V, and none for U and W."""
    h = net.zeros(xs.shape[1])
    for x, y in zip(xs, ys):
        with tr.no_grad():
            h = net.step(x, h)
        net.error(h, y).backward()


def main():
    rng = np.random.default_rng(0)
    training, validation, test = (echoes(rng, 20 if SMALL else 200) for _ in range(3))

    def mean_error(net, xs, ys):
        return net(xs, ys)[0].item() / ys.size

    def gradient_of_V(net):
        net.zero_grad()
        full_bptt(net, *training)
        return np.linalg.norm(net.V.grad.numpy())

    radii = [0.5, 0.9, 2] if SMALL else [0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1, 1.1, 1.3, 1.5, 2, 3]
    nets = {radius: EchoNet(np.random.default_rng(1), HIDDEN, radius) for radius in radii}  # one W, scaled
    unfitted = {radius: gradient_of_V(net) for radius, net in nets.items()}
    for net in nets.values():
        fit(net, *training)
    errors = {radius: mean_error(net, *validation) for radius, net in nets.items()}
    best = min(errors, key=errors.get)
    report("Norm of BPTT's gradient for V, once fitted", gradient_of_V(nets[best]), "before", unfitted[best], ".1e")

    learner = EchoNet(np.random.default_rng(1), HIDDEN)
    train(learner, lambda: learner(*echoes(rng, 40))[0], steps=500)
    report(
        f"Squared error at ρ = {best}", mean_error(nets[best], *test), "full BPTT", mean_error(learner, *test), ".4f"
    )

    plot = viz.Plot(1, 2, size=(11, 4.2))
    of_states, of_errors = plot.axes
    xs, other_start = test[0][:60], tr.tensor(rng.uniform(-0.1, 0.1, (8, HIDDEN)))
    for radius in (0.5, 0.9, 2):
        net = nets[radius]
        gaps = states(net, xs, net.zeros(8)) - states(net, xs, other_start)
        of_states.semilogy(np.arange(1, len(xs) + 1), np.linalg.norm(gaps, axis=2).mean(1), label=f"ρ = {radius}")
    of_states.set(
        title="Two different first states, the same inputs",
        xlabel="step",
        ylabel="distance between the states",
        ylim=(1e-8, 30),
    )
    of_errors.semilogy(radii, list(errors.values()), marker="o", label="only V is fitted")
    of_errors.axhline(mean_error(learner, *validation), color=GREY, linestyle=":", label="all weights, by full BPTT")
    of_errors.set(title=f"Recalling the input of {DELAY} steps ago", xlabel="spectral radius ρ", ylabel="squared error")
    for axes in plot.axes:
        axes.legend(frameon=False)
    save(plot, __file__)


if __name__ == "__main__":
    main()

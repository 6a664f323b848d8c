"""Why doesn't it learn? Trace one batch, read the findings, and apply them.

An LSTM forecasts a town's demand for power, an hour ahead. The readings go in as the meter gave them,
around 480 megawatts. The squared error starts at 480² and only creeps down. The loss shows that
something is wrong, and `run.diagnose()` looks for the reason.

Here it is the scale. Weights start near 0.1, so a reading of 480 drives every gate to ±50, where a
sigmoid is flat: the gates are stuck at 0 or 1, ignore the input, and pass no gradient. The targets are as
large, and the outputs start near 0. Standardise both, and look again, since one cause can hide another.

Now nothing is found. The report adds that the last gradient reaches only 11 steps back, which is a fact
and no fault: every hour has its own loss. We open the gates to lengthen the reach, and gain nothing: the
last few hours teach enough to start with, and training lengthens the reach by itself, as the last
picture shows. In lesson 6, the only loss depends on steps far back, and the same fact is a finding.
"""

import numpy as np
from common import BAD, GOOD, GREY, SMALL, report, save

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, optim, viz

WINDOW, HIDDEN, UPDATES = 48, 32, 3 if SMALL else 1000
rng = np.random.default_rng(0)


def demand(days):
    """Hourly megawatts: a peak each morning and evening, a drift with the weather, and noise."""
    hours = np.arange(24 * days) % 24
    daily = 130 * np.exp(-(((hours - 8) / 2) ** 2)) + 190 * np.exp(-(((hours - 19) / 2.5) ** 2))
    weather = np.convolve(rng.normal(0, 3, len(hours)), np.ones(96), "same")
    return (425 + daily + weather + rng.normal(0, 8, len(hours))).astype(np.float32)


def windows(readings, count):
    """(WINDOW, count, 1) readings, and the reading that follows each."""
    chosen = readings[np.arange(WINDOW + 1)[:, None, None] + rng.integers(len(readings) - WINDOW, size=(count, 1))]
    return tr.tensor(chosen[:-1]), tr.tensor(chosen[1:])


class Forecaster(nn.Module):
    def __init__(self, mean=0.0, std=1.0, gate_bias=0):
        tr.manual_seed(0)  # every attempt starts from the same weights
        self.lstm, self.next_reading = nn.LSTM(1, HIDDEN), nn.Linear(HIDDEN, 1)
        self.mean, self.std = mean, std
        self.lstm.bias_hh_l0.data[:HIDDEN] -= gate_bias  # the input gate
        self.lstm.bias_hh_l0.data[HIDDEN : 2 * HIDDEN] += gate_bias  # the forget gate

    def loss(self, readings, following):
        states, _ = self.lstm((readings - self.mean) / self.std)
        return F.mse_loss(self.next_reading(states), (following - self.mean) / self.std)

    def error(self, readings, following):
        """The mean squared error in megawatts², whatever scale the model works in."""
        return self.loss(readings, following).item() * self.std**2


def examined(title, model):
    with tr.trace_steps() as run:
        model.loss(*one_batch).backward()
    print(f"\n{title}\n{run.diagnose()}\n")
    return run


def trained(model):
    """The error at each update, and the gradient's reach at every 50th."""
    optimizer, errors, reaches = optim.Adam(model.parameters(), lr=0.01), [], tr.ReachLog(every=50)
    for _ in range(UPDATES):
        optimizer.zero_grad()
        with reaches.watching():
            loss = model.loss(*windows(training, 32))
            loss.backward()
        optimizer.step()
        errors.append(loss.item() * model.std**2)
    return errors, reaches


training, test = np.split(demand(days=400), [24 * 300])
one_batch, held_out = windows(training, 32), windows(test, 8 if SMALL else 1000)
mean, std = float(training.mean()), float(training.std())  # of the training set alone
attempts = {
    "raw readings": Forecaster(),
    "standardised": Forecaster(mean, std),
    "standardised, gates open": Forecaster(mean, std, gate_bias=4),
}
runs = {name: examined(f"Before training, {name}:", model) for name, model in attempts.items()}
histories = {name: trained(model) for name, model in attempts.items()}
baseline = F.mse_loss(*held_out).item()
for name, model in attempts.items():
    report(f"Squared error, {name}", model.error(*held_out), "the last reading again", baseline, ".0f")

plot = viz.Plot()
for (name, (errors, _)), colour in zip(histories.items(), [BAD, "#0072B2", GOOD]):
    plot.axes.semilogy(errors, color=colour, linestyle="-", linewidth=1, label=name)
plot.axes.axhline(baseline, color=GREY, linestyle=":", label="the last reading again")
plot.axes.set(title="One LSTM, before and after the findings", xlabel="update", ylabel="squared error (MW²)")
plot.axes.legend(frameon=False, loc="center right")
save(plot, __file__)

megawatts = one_batch[0][:, 0, 0].long()
save(viz.plot_values(runs["raw readings"], inputs=megawatts), "18_why_it_does_not_learn_stuck")
fixed = examined("After training, standardised:", attempts["standardised"])
save(viz.plot_values(fixed, inputs=megawatts), "18_why_it_does_not_learn_gates")
save(viz.plot_gradient_reach(histories["standardised"][1]), "18_why_it_does_not_learn_reach")

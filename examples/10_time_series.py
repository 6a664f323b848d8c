"""Time series: label every frame of a noisy recording, as a speech recogniser labels frames with sounds.

A recording is cut into short frames, and each frame becomes a spectrum. One frame is too noisy to
tell which note is playing, but a note lasts a while, so its neighbours are evidence too. A forward
layer hears only the past, and is late at every change of note. A bidirectional layer adds a second
pass from the end, so each frame hears both sides.

Recordings differ in length. A batch pads them to the longest: `lengths=` tells the layer where each
one ends (the backward pass must start there), and the label PADDING keeps the rest out of the loss.
"""

import numpy as np
from common import BAD, PADDING, SMALL, accuracy, report, save, train

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import nn, viz

RATE, FRAME = 4000, 32  # samples in a second, and in a frame
PITCHES = np.array([0, 440, 660, 880, 1100, 1320])  # in hertz; 0 is a rest
BINS = FRAME // 2 + 1
tr.manual_seed(0)
rng = np.random.default_rng(0)


def recording():
    """A random tune under loud noise: its spectra (frames, BINS), and the note in each frame."""
    count = rng.integers(4, 10)
    notes = np.repeat(rng.integers(len(PITCHES), size=count), rng.integers(5, 13, size=count))
    hertz = np.repeat(PITCHES[notes], FRAME)
    wave = np.sin(2 * np.pi * hertz.cumsum() / RATE) * (hertz > 0) + rng.normal(0, 1.5, len(hertz))
    return np.abs(np.fft.rfft(wave.reshape(-1, FRAME))) / 10 - 1, notes


def padded_batch(size):
    recordings = [recording() for _ in range(size)]
    lengths = [len(notes) for _, notes in recordings]
    spectra = np.zeros((max(lengths), size, BINS), np.float32)
    labels = np.full((max(lengths), size), PADDING)
    for row, (spectrum, notes) in enumerate(recordings):
        spectra[: len(notes), row], labels[: len(notes), row] = spectrum, notes
    return spectra, labels, lengths


class FrameLabeller(nn.Module):
    def __init__(self, directions):
        self.spectrum = nn.Linear(BINS, 32)
        self.gru = nn.GRU(32, 64 // directions, bidirectional=directions == 2) if directions else None
        self.note = nn.Linear(64 if directions else 32, len(PITCHES))

    def forward(self, spectra, lengths):
        features = self.spectrum(spectra).relu()
        if self.gru:
            features, _ = self.gru(features, lengths=lengths)
        return self.note(features)


def trained(model):
    def batch_loss():
        spectra, labels, lengths = padded_batch(32)
        return F.cross_entropy(model(spectra, lengths).flatten(0, 1), labels.flatten(), ignore_index=PADDING)

    train(model, batch_loss, steps=400)
    return model.requires_grad_(False)


spectra, labels, lengths = padded_batch(8 if SMALL else 500)  # held out: training draws its own tunes
real = labels != PADDING
names = ["each frame alone", "forward GRU", "bidirectional GRU"]
logits = {name: trained(FrameLabeller(directions))(spectra, lengths) for directions, name in enumerate(names)}
scores = {name: accuracy(logits[name][real], labels[real]) for name in names}
for name in names[1:]:
    report(f"Frames labelled correctly, {name}", scores[name], names[0], scores[names[0]])

plot = viz.Plot(4, 1, size=(9, 7.5))
frames, truth = np.arange(lengths[0]), PITCHES[labels[: lengths[0], 0]]
plot.axes[0].pcolormesh(frames, np.fft.rfftfreq(FRAME, 1 / RATE), spectra[frames, 0].T, cmap="magma")
plot.axes[0].set_title("What the models hear: the spectrum of each frame of a held-out recording", loc="left")
for axes, name in zip(plot.axes[1:], names):
    heard = PITCHES[logits[name].numpy()[frames, 0].argmax(-1)]
    axes.plot(frames, truth, "s", color="0.85", markersize=10, label="note played")
    axes.plot(frames[heard == truth], heard[heard == truth], "o", markersize=4, label="labelled rightly")
    axes.plot(frames[heard != truth], heard[heard != truth], "x", color=BAD, label="labelled wrongly")
    axes.set_title(f"{name}: {scores[name]:.0%} of all held-out frames", loc="left")
    axes.set(xlim=plot.axes[0].get_xlim(), ylim=(-150, 1470), yticks=PITCHES, yticklabels=["rest", *PITCHES[1:]])
plot.axes[-1].set_xlabel("frame")
plot.figure.supylabel("pitch (Hz)", fontsize="medium")
plot.figure.legend(*plot.axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
save(plot, __file__)

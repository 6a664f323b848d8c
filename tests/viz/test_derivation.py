"""What a class does with the slides: take the opening frame's numbers, and redo all the others."""

import re

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.viz import hello
from tests.viz.frames import find, off_the_page, printed_sums, slides
from tinygrad_rnn import nn, viz


@pytest.mark.parametrize(
    ("kind", "units", "loss", "mean"),
    [
        ("rnn", 3, "cross-entropy", False),
        ("rnn", 4, "cross-entropy by hand", True),
        ("rnn", 2, "squared error by hand", False),
        ("gru", 3, "squared error", True),
        ("lstm", 4, "cross-entropy", True),
    ],
)
def test_every_number_follows_from_the_opening_frame(kind, units, loss, mean):
    run, weights = hello.traced(kind, loss=loss, mean=mean, units=units)
    figures = list(
        viz.walkthrough(run, **hello.LABELS, weight=[weights[W] for W in ("W_ih", "W_hh", "W_hz")], digits=3)
    )
    frames = slides(figures)
    by_hand = hello.check(frames, kind, loss=loss, mean=mean)
    assert not any(map(off_the_page, figures))
    assert not any('class="map"' in figure.source for figure in figures)

    text = "\n".join(frame.text for frame in frames)
    assert ("÷ 4" in find(frames, "Forward, step 2: the output").text) == mean
    assert ("p₂\n−\ny₂: ‘l’" if loss.startswith("cross") else "ŷ₂\n−\ny₂") in text
    assert "to h₂: W_hzᵀ d" in text and re.search(r"From h₄ back to \(?h₁", text)
    assert re.search(r"dW_ih,2 = da₂ x₂ᵀ.*dW_hh,2 = da₂′? h₁ᵀ.*dW_hz,2 = d.₂ h₂ᵀ", text, re.DOTALL)
    for W, sums in by_hand.sums.items():  # a total is rounded as it would be alone
        assert np.allclose(sums[f"∂L/∂{W}"], weights[W].grad.numpy())
        tables = [table for frame in frames for table in frame.tables() if table[0].startswith(f"∂L/∂{W}")]
        assert np.abs(np.concatenate([x for _, x in tables]) - sums[f"∂L/∂{W}"].ravel()).max() <= 0.00050001


@pytest.mark.parametrize(("kind", "window", "only"), [("rnn", 2, None), ("rnn", 4, 3), ("gru", 2, 4), ("lstm", 3, 3)])
def test_loss_and_window_choose_what_slides_show(kind, window, only):
    frames = slides(viz.walkthrough(hello.traced(kind)[0], **hello.LABELS, window=window, loss=only and only - 1))
    hello.check(frames, kind, window=window, only=only)
    assert ("with no cut" in frames[-1].text) == (window < 4)
    assert sum(frame.caption.startswith("The loss") for frame in frames) == -(-4 // window)
    steps_back = [word for frame in frames if "The chain" in frame.caption for word in frame.words if "back to" in word]
    assert len(steps_back) == ((only or 4) - 1) % window
    if only:
        backward = [frame.caption for frame in frames if frame.caption.startswith("Backward")]
        assert all(f"from L{hello.SUB[only]}" in caption and "meet" not in caption for caption in backward)


def test_what_a_cell_sends_back_is_printed_the_same_where_it_arrives():
    frames = slides(hello.walkthrough(digits=2))
    for t in 1, 2, 3:
        here, h = find(frames, f"Backward, step {t} of 4"), f"to h{hello.SUB[t]}"
        assert np.array_equal(here[f"from step {t + 1}"], find(frames, f"Backward, step {t + 1} of 4")[h])
        assert np.array_equal(here["from above"], find(frames, f"Backward, step {t}:")[h])


@pytest.mark.parametrize(("digits", "eighth"), [(None, "0.125"), (2, "0.13"), (5, "0.12500")])
def test_one_format_serves_the_whole_deck(digits, eighth):
    W = tr.tensor([[0.125, -1e-7], [12.5, 0.0]], requires_grad=True).named("W")
    with tr.trace_steps() as run:
        tr.unroll(lambda x, h: (W @ h + x).tanh(), tr.randn(3, 2), tr.ones(2))[0].sum().backward()
    frames = slides(viz.walkthrough(run, digits=digits))
    texts = [text for frame in frames for part in frame.panel + frame.board if part[1:] for text in part[1]]
    places = len(eighth) - 2
    assert texts[:4] == [eighth, f"{0:.{places}f}", f"{12.5:.{places}f}", "0"]
    assert all(re.fullmatch(rf"0|−?\d+\.\d{{{places}}}", text) for text in texts if text != " ")
    assert not any(re.fullmatch(r"−0\.0*", text) for text in texts)
    assert all(left == right for frame in frames for left, right in printed_sums(frame))


def test_an_output_layer_with_a_bias_and_an_activation_for_one_row_of_a_batch():
    rnn, head, targets = nn.RNN(2, 3), nn.Linear(3, 2), tr.randn(2, 3, 2)
    with tr.trace_steps() as run:
        states = rnn(tr.randn(2, 3, 2))[0]
        F.mse_loss(head(states).sigmoid(), targets).backward()
    frames, h, y = slides(viz.walkthrough(run, row=1)), states.detach().numpy()[1, 1], targets.numpy()[1, 1]
    W, b = (p.detach().numpy() for p in head.parameters())
    made = hello.sigmoid(W @ h + b)
    dz = 2 * (made - y) / 12 * made * (1 - made)
    forward, backward = find(frames, "Forward, step 2:"), find(frames, "Backward, step 2:")
    for shown, expected in [(forward["W h₂"], W @ h), (forward["ŷ₂"], made), (forward["y₂"], y), (backward["dz₂"], dz)]:
        assert np.allclose(shown, expected, atol=0.001)
    assert np.allclose(backward["to h₂"], dz @ W, atol=0.001) and "× 2\n÷ 12" in backward.text


@pytest.mark.parametrize(
    "loss",
    [
        lambda z, y: (z - y).abs().sum(),
        lambda z, y: ((z - y) ** 4).sum(),
        lambda z, y: ((z - y) ** 2).sum(1).sqrt().sum(),
        lambda z, y: F.cross_entropy(z, tr.tensor([[0.9, 0.1], [0.2, 0.8]])),
        lambda z, y: (F.cross_entropy(z, [0, 1], reduction="none") ** 2).sum(),
    ],
)
def test_another_loss_is_not_passed_off_as_the_textbooks(loss):
    rnn, head = nn.RNN(2, 3), nn.Linear(3, 2)
    with tr.trace_steps() as run:
        loss(head(rnn(tr.randn(2, 2))[0]), tr.randn(2, 2)).backward()
    text = "\n".join(frame.text for frame in slides(viz.walkthrough(run)))
    assert "Wᵀ d" in text and "−log" not in text and "− y" not in text


def test_a_deeper_output_layer_is_not_passed_off_as_one_product():
    rnn, head = nn.RNN(2, 2), nn.Sequential(nn.Linear(2, 2, bias=False), nn.Tanh(), nn.Linear(2, 2, bias=False))
    with tr.trace_steps() as run:
        F.cross_entropy(head(rnn(tr.randn(2, 2))[0]), [0, 1]).backward()
    text = "\n".join(frame.text for frame in slides(viz.walkthrough(run)))
    assert "p₂\n−\ny₂" in text and "ᵀ dz" not in text


@pytest.mark.parametrize("seed", range(5))
def test_sums_add_up_when_the_same_numbers_come_again_and_again(seed):
    rnn, head = nn.RNN(2, 2, dtype=tr.float64), nn.Linear(2, 4, dtype=tr.float64)
    factors = tr.tensor(np.random.default_rng(seed).integers(-3, 4, (5, 4)) / 14.96)
    with tr.trace_steps() as run:
        (head(rnn(tr.randn(5, 2, dtype=tr.float64))[0]) * factors).sum().backward()
    sums = [pair for frame in slides(viz.walkthrough(run, weight=head.bias)) for pair in printed_sums(frame)]
    assert len(sums) > 15 and all(left == right for left, right in sums)

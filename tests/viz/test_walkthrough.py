"""The frames of a walkthrough, as figures and as files. `test_player.py` has the page."""

import re
import sys

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.viz import hello
from tests.viz.dot import nodes, statements
from tests.viz.frames import equations, off_the_page
from tinygrad_rnn import nn, viz
from tinygrad_rnn.viz.frames.numbers import Numbers

POWERS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")


def texts(figure):
    return [line for item in statements(figure) for line in item.lines]


def tables(figure):
    """The numbers that follow each label, and the size of their last digit. Later tables replace earlier ones."""
    found, label, scale = {}, None, 1
    for item in statements(figure):
        kind = item.attributes.get("class")
        if kind in ("label", "formula"):
            label, _, power = item.lines[0].partition(" (×10")
            scale = 10.0 ** int(power.rstrip(")").translate(POWERS) or 0)
            found[label] = [], scale / 100
        elif kind == "number" and label:
            found[label][0].append(scale * float(item.lines[0].translate(POWERS)))
            if item.lines[0].lstrip("−").startswith("."):
                found[label] = found[label][0], 0.001
        elif kind == "panel":
            label = None
    return found


def assert_shows(figure, expected):
    shown = tables(figure)
    for label, numbers in expected.items():
        found, last_digit = shown[label]
        assert np.abs(found - np.ravel(numbers)).max() <= 0.5001 * last_digit, label


@pytest.mark.parametrize("window", [4, 2])
def test_each_frame_shows_the_numbers_worked_by_hand(window):
    frames, expected = hello.walkthrough(window), hello.by_hand(window)[0]
    assert len(frames) == len(expected)
    for frame, (caption, panels, board) in zip(frames, expected):
        assert isinstance(frame, viz.Figure) and texts(frame)[0].startswith(caption)
        assert_shows(frame, board | {label: numbers for label, numbers in panels.items() if label})


def test_the_last_frame_is_the_weights_grad_or_says_that_it_is_not():
    run, weight = hello.traced()
    last = viz.walkthrough(run)[-1]
    assert_shows(last, {"∂L/∂W": weight.grad.numpy()})
    assert "This is W.grad." in texts(last)
    weight.grad = weight.grad * 0.5
    assert any("differs" in text for text in texts(viz.walkthrough(run)[-1]))


def test_nothing_moves_between_frames():
    places = [
        {name: node.attributes["pos"] for name, node in nodes(frame, "cell").items()} for frame in hello.walkthrough()
    ]
    assert len(places[0]) == 4 and all(frame == places[0] for frame in places)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_an_lstms_gates_and_their_gradients_are_the_textbooks():
    cell, xs = nn.LSTMCell(2, 2, dtype=tr.float64), tr.randn(2, 3, 2, dtype=tr.float64)
    with tr.trace_steps() as run:
        first = cell(xs[0])
        h2, c2 = cell(xs[1], first)
        (h2.sum() + 2 * c2.sum()).backward()
    frames, (h, c) = viz.walkthrough(run, row=2), (part.detach().numpy()[2] for part in first)
    W_ih, W_hh, b_ih, b_hh = (p.detach().numpy() for p in cell.parameters())
    i, f, g, o = np.split(W_ih @ xs.numpy()[1, 2] + W_hh @ h + b_ih + b_hh, 4)
    i, f, g, o = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
    new_c = f * c + i * g
    gates = {"f = σ(W_if x₂ + W_hf h₁ + b_f)": f, "g = tanh(W_ig x₂ + W_hg h₁ + b_g)": g}
    assert_shows(frames[1], gates | {"f ⊙ c₁": f * c, "i ⊙ g": i * g, "h₂ = o ⊙ tanh(c₂)": o * np.tanh(new_c)})

    through_h = o * (1 - np.tanh(new_c) ** 2)
    dc = 2 + through_h
    da = np.concatenate([dc * g * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - g**2), np.tanh(new_c) * o * (1 - o)])
    expected = {"through h₂": through_h, "∂L/∂c₂": dc, "do = dh₂ ⊙ tanh c₂": np.tanh(new_c), "df = dc₂ ⊙ c₁": dc * c}
    expected |= {
        "di = dc₂ ⊙ g": dc * g,
        "dg = dc₂ ⊙ i": dc * i,
        "to c₁: dc₂ ⊙ f": dc * f,
        "to h₁: W_hhᵀ da₂": W_hh.T @ da,
    }
    assert_shows(frames[3], expected)
    assert "Back through the gates" in texts(frames[3])
    assert any("row 3 of 3" in text and "all rows" in text for text in texts(frames[3]))


def test_a_grus_gates_and_their_gradients_are_the_textbooks():
    cell, x, h = nn.GRUCell(2, 2, bias=False), tr.randn(2), tr.randn(2)
    with tr.trace_steps() as run:
        cell(x, h).sum().backward()
    (x_r, x_z, x_n), (h_r, h_z, h_n) = (
        np.split((p @ v).detach().numpy(), 3) for p, v in zip(cell.parameters(), (x, h))
    )
    r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
    n, frames = np.tanh(x_n + r * h_n), viz.walkthrough(run)
    assert_shows(frames[0], {"r = σ(W_ir x₁ + W_hr h₀)": r, "n = tanh(W_in x₁ + r ⊙ (W_hn h₀))": n})
    assert_shows(frames[2], {"dn = dh₁ ⊙ (1 − z)": 1 - z, "dz = dh₁ ⊙ (h₀ − n)": h.numpy() - n})


@tr.op
def tanh(x):
    """Not what its name says."""
    return np.sin(x), lambda g: (g * np.cos(x),)


@pytest.mark.parametrize(
    ("cell", "shown", "not_shown"),
    [
        (lambda x, h, W: (h @ W + x).sigmoid(), ["h₂ (1 − h₂)", "to h₁: da₂ Wᵀ", "dW₂ = h₁ᵀ da₂"], []),
        (lambda x, h, W: 0.5 * h + (W @ h + x).tanh(), ["0.5 ⊙ h₁", "tanh(W h₁ + x₂)"], ["1 − h₂²", "Wᵀ"]),
        (lambda x, h, W: (W @ (W @ h) + x).tanh(), ["W (W h₁)", "1 − h₂²"], ["dW₂ =", "Wᵀ"]),
        (lambda x, h, W: (2 * (W @ h) + x).tanh(), ["2 ⊙ (W h₁)"], ["dW₂ =", "Wᵀ"]),
        (lambda x, h, W: (x - (W @ h - x) ** 2).relu(), ["a₂ = x₂ − (W h₁ − x₂)^2", "[h₂ > 0]"], []),
        (lambda x, h, W: x - (W @ h - x), ["h₂ = x₂ − (W h₁ − x₂)"], []),
        (lambda x, h, W: tanh(W @ h + x), [], ["1 − h₂²"]),
    ],
)
def test_only_formulas_that_the_run_computed_are_shown(cell, shown, not_shown):
    W = tr.randn(2, 2, requires_grad=True).named("W")
    with tr.trace_steps() as run:
        tr.unroll(lambda x, h: cell(x, h, W), tr.randn(2, 2), tr.randn(2))[1].sum().backward()
    frames = viz.walkthrough(run)
    written = "\n".join(text for i in (1, 3) for text in texts(frames[i]) if ".py:" not in text)
    assert all(formula in written for formula in shown), written
    assert not any(formula in written for formula in not_shown), written


def test_states_that_are_columns_show_a_column():
    W, xs = tr.randn(2, 2, requires_grad=True), tr.randn(2, 2, 2)
    with tr.trace_steps() as run:
        states, last = tr.unroll(lambda x, h: (W @ h + x).tanh(), xs, tr.zeros(2, 2))
        last.sum().backward()
    assert_shows(viz.walkthrough(run, row=1)[1], {"h₂": states.detach().numpy()[1, :, 1]})
    first_column = ", ".join(f"{x:.2f}" for x in states.detach().numpy()[0, :, 0].round(2))
    assert f"[{first_column}]" in nodes(viz.unrolled(run, values=True), "cell")["cell_0_0"].lines


@pytest.mark.parametrize("loss", ["cross_entropy", "nll_loss", "shuffled", "masked"])
def test_the_probabilities_are_those_of_the_shown_row(loss):
    rnn, head, targets = nn.RNN(2, 3), nn.Linear(3, 4), tr.tensor([[0, 1, 2], [3, 2, 1]])
    with tr.trace_steps() as run:
        logits = head(rnn(tr.randn(2, 3, 2))[0])
        rows, ids = logits.flatten(0, 1), targets.flatten()
        chosen = {"shuffled": [5, 0, 3, 2, 4, 1], "masked": [0, 1, 2, 5]}.get(loss, slice(None))
        if loss == "nll_loss":
            F.nll_loss(F.log_softmax(rows, 1), ids).backward()
        else:
            F.cross_entropy(rows[chosen], ids[chosen]).backward()
    powers = np.exp(logits.detach().numpy()[1, 2])
    shown = "|".join(texts(viz.walkthrough(run, row=2, classes="abcd")[1]))
    assert "|".join(f"{p:.2f}|{name}" for p, name in zip(powers / powers.sum(), ["a", "b✓", "c", "d"])) in shown
    if loss == "masked":
        assert "The probabilities p₂" not in texts(viz.walkthrough(run, row=0)[1])


def test_an_output_is_what_the_head_made_and_not_the_error():
    rnn, head = nn.RNN(2, 3), nn.Linear(3, 2)
    with tr.trace_steps() as run:
        y = head(rnn(tr.randn(2, 3, 2))[0]).sigmoid()
        (1 - y * tr.randn(2, 3, 2)).relu().mean().backward()
    found, _ = tables(viz.walkthrough(run, row=1)[1])["y₂"]
    assert np.allclose(found[:2], y.detach().numpy()[1, 1], atol=0.005)


def test_any_weight_can_be_followed_and_its_other_uses_are_a_term():
    rnn, head = nn.RNN(2, 2), nn.Linear(2, 2)
    with tr.trace_steps() as run:
        states = rnn(tr.randn(3, 2, 2))[0]
        (head(states).sum() + (head.weight**2).sum()).backward()
    expected = {f"dW{t}": np.tile(h.sum(0), (2, 1)) for t, h in zip("₁₂₃", states.detach().numpy())}
    expected |= {"other uses": 2 * head.weight.detach().numpy(), "∂L/∂weight": head.weight.grad.numpy()}
    assert_shows(viz.walkthrough(run, weight=head.weight)[-1], expected)


def test_the_sums_of_an_encoder_and_a_decoder_are_told_apart():
    encoder, decoder = nn.RNN(2, 2), nn.RNN(2, 2)
    with tr.trace_steps() as run:
        decoder(tr.randn(2, 2), encoder(tr.randn(3, 2))[1])[0].sum().backward()
    *_, of_decoder, of_encoder = viz.walkthrough(run)
    for frame, layer, steps in (of_decoder, decoder, "4–5"), (of_encoder, encoder, "1–3"):
        assert any(f"W_hh (steps {steps})" in text for text in texts(frame))
        assert_shows(frame, {"∂L/∂W_hh": layer.weight_hh_l0.grad.numpy()})


def test_a_long_run_folds_and_still_adds_up():
    rnn = nn.RNN(2, 2, dtype=tr.float64)
    with tr.trace_steps() as run:
        rnn(tr.randn(60, 1, 2, dtype=tr.float64))[0].sum().backward()
    frames = viz.walkthrough(run)
    assert len(frames) < 20 and nodes(frames[0], "gap") and not off_the_page(frames)
    found, last_digit = tables(frames[-1])["∂L/∂W_hh"]
    assert np.allclose(found, rnn.weight_hh_l0.grad.numpy().ravel(), atol=10 * last_digit, rtol=0.005)
    worked, full = frames._storyboard.worked, rnn.weight_hh_l0.grad.numpy()
    for truncation in frames._truncations()[1:]:
        *_, (_, total) = equations(frames._storyboard.deck(truncation), Numbers(worked.values, truncation.grads))
        error = np.linalg.norm(total - full) / np.linalg.norm(full)
        assert error == pytest.approx(run.truncation_errors(rnn.weight_hh_l0, [truncation.window])[0])


def test_a_run_with_no_backward_has_its_forward_frames(tmp_path):
    with tr.trace_steps() as run:
        nn.GRU(2, 3, bidirectional=True)(tr.randn(3, 1, 2))
    frames = viz.walkthrough(run)
    assert [texts(frame)[0].split(",")[0] for frame in frames] == ["Forward"] * 6
    assert frames.save(tmp_path / "forward.html").exists()


@pytest.mark.parametrize(("scale", "sign"), [(1e-80, "×10⁻"), (np.nan, "NaN"), (np.inf, "∞")])
def test_extreme_gradients_are_written_as_they_are(scale, sign, tmp_path):
    rnn = nn.RNN(2, 2, dtype=tr.float64)
    with np.errstate(all="ignore"), tr.trace_steps() as run:
        (rnn(tr.randn(2, 1, 2, dtype=tr.float64))[0] * scale).sum().backward()
    frames = viz.walkthrough(run)
    assert any(sign in text for text in texts(frames[3]))
    assert "This is weight_hh_l0.grad." in texts(frames[-1])
    assert frames.save(tmp_path / "extreme.html").exists()


def test_what_cannot_be_shown_is_refused_with_a_remedy(tmp_path):
    run, _ = hello.traced()
    for options, message in [({"row": 1}, "no row 1"), ({"classes": "abc"}, "4 classes"), ({"theme": "red"}, "dark")]:
        with pytest.raises(ValueError, match=message):
            viz.walkthrough(run, **options)
    with pytest.raises(TypeError, match="the trace itself"):
        viz.walkthrough(run.snapshot())
    with pytest.raises(IndexError, match="0 to 9"):
        viz.walkthrough(run)[10]
    with pytest.raises(ValueError, match=r"frames\[i\]"):
        viz.walkthrough(run).save(tmp_path / "frames.png")
    with tr.trace_steps() as deep:
        nn.RNN(1, 1, num_layers=9)(tr.randn(20, 1, 1))
    with pytest.raises(ValueError, match="up to 3,000 in 8"):
        viz.walkthrough(deep)
    with tr.trace_steps() as wide:
        nn.RNN(1, 1)(tr.randn(20, 1, 1))
    with pytest.raises(ValueError, match="Choose fewer"):
        viz.walkthrough(wide, steps=range(20))


def test_the_player_needs_no_graphviz(monkeypatch, tmp_path):
    monkeypatch.setattr("shutil.which", lambda name: None)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    frames = hello.walkthrough()
    assert not re.search(r'(src|href)="', frames.save(tmp_path / "bptt.html").read_text("utf-8"))
    assert "<iframe" in frames._repr_html_()


@pytest.fixture
def two_steps():
    with tr.trace_steps() as run:
        nn.RNN(2, 2)(tr.randn(2, 1, 2))[0].sum().backward()
    return viz.walkthrough(run)


@pytest.mark.native
def test_slides_are_vector_pages_of_16_by_9_with_legible_text(two_steps, tmp_path):
    pages = pytest.importorskip("pypdf").PdfReader(two_steps.save(tmp_path / "bptt.pdf")).pages
    assert len(pages) == len(two_steps)
    sizes = []

    def note_size(text, matrix, text_matrix, font, size):
        if text.strip():
            sizes.append(abs(size * text_matrix[3] * matrix[3]))

    for page, frame in zip(pages, two_steps):
        assert page.mediabox.width * 9 == page.mediabox.height * 16 and not page.images
        assert texts(frame)[0][:8] in page.extract_text(visitor_text=note_size)
    assert min(sizes) >= pages[0].mediabox.height / 45 - 0.01


@pytest.mark.native
def test_the_gif_loops_through_every_frame(two_steps, tmp_path):
    with pytest.importorskip("PIL.Image").open(two_steps.save(tmp_path / "bptt.gif")) as gif:
        assert (gif.n_frames, gif.size, gif.info["loop"]) == (len(two_steps), (1280, 720), 0)

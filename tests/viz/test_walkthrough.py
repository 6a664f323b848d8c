"""The frames of a walkthrough, as figures and as files. `test_derivation.py` redoes their arithmetic."""

import re
import sys

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.viz import hello
from tests.viz.dot import nodes
from tests.viz.frames import find, off_the_page, printed_sums, read_slide, slides
from tinygrad_rnn import nn, viz


def assert_shows(frame, expected):
    for label, numbers in expected.items():
        assert np.abs(frame[label] - np.ravel(numbers)).max() <= 0.001, label


def test_the_last_frame_is_the_weights_grad_or_says_that_it_is_not():
    run, weights = hello.traced()
    assert "This is W_hh.grad." in read_slide(viz.walkthrough(run)[-1]).words
    weights["W_hh"].grad = weights["W_hh"].grad * 0.5
    assert "differs" in read_slide(viz.walkthrough(run)[-1]).text


def test_nothing_moves_between_frames():
    places = {tuple(node.attributes["pos"] for node in nodes(frame, "cell").values()) for frame in hello.walkthrough()}
    assert sorted(map(len, places)) == [0, 4]  # a tall panel takes the board's place


def test_a_weight_that_changes_between_chunks_is_not_given_as_one():
    rnn = nn.RNN(2, 2)
    optimizer = tr.optim.SGD(rnn.parameters(), lr=0.5)

    def chunk_loss(x, state):
        out, state = rnn(x, state)
        return out.sum(), state

    with tr.trace_steps() as run:
        for _ in tr.truncated_bptt(chunk_loss, tr.randn(4, 2), window=2):
            optimizer.step()
            optimizer.zero_grad()
    assert "W_hh changes during the run" in read_slide(viz.walkthrough(run)[0]).text


def test_an_upper_layer_reads_the_lower_ones_state_by_name():
    with tr.trace_steps() as run:
        nn.RNN(2, 2, num_layers=2, bias=False)(tr.randn(2, 2))[0].sum().backward()
    frames = slides(viz.walkthrough(run))
    assert "aₜ⁽²⁾ = W_ih⁽²⁾ hₜ⁽¹⁾ + W_hh⁽²⁾ hₜ₋₁⁽²⁾" in frames[0].words
    upper, lower = (find(frames, f"Forward, step 2 of 2, layer {layer}") for layer in (2, 1))
    assert np.array_equal(upper["h₂⁽¹⁾"], lower["h₂⁽¹⁾"]) and "x₂" not in dict(upper.tables())


@tr.op
def tanh(x):
    """Not what its name says."""
    return np.sin(x), lambda g: (g * np.cos(x),)


@pytest.mark.parametrize(
    ("cell", "shown", "not_shown"),
    [
        (
            lambda x, h, W: (h @ W + x).sigmoid(),
            ["h₂ ⊙ (1 − h₂)", "to h₁: da₂ Wᵀ", "dW₂ = h₁ᵀ da₂", "diag(h₂ ⊙ (1 − h₂)) Wᵀ"],
            [],
        ),
        (lambda x, h, W: 0.5 * h + (W @ h + x).tanh(), ["0.5 · h₁", "tanh(W h₁ + x₂)"], ["1 − h₂²"]),
        (lambda x, h, W: (W @ (W @ h) + x).tanh(), ["W (W h₁)", "to h₁: Wᵀ (Wᵀ da₂)"], ["dW₂ ="]),
        (lambda x, h, W: (2 * (W @ h) + x).tanh(), ["2 · (W h₁)", "dW₂ = (da₂ · 2) h₁ᵀ"], []),
        (lambda x, h, W: (x - (W @ h - x) ** 2).relu(), ["a₂ = x₂ − (W h₁ − x₂)^2", "[h₂ > 0]"], ["Wᵀ"]),
        (lambda x, h, W: x - (W @ h - x), ["h₂ = x₂ − (W h₁ − x₂)"], []),
        (lambda x, h, W: (W @ tr.cat([x[:1], h[1:]], -1)).tanh(), ["W ["], ["cat("]),
        (lambda x, h, W: (W.chunk(2, 1)[1] @ h[:1] + x).tanh(), ["W[:, 1:2]"], ["dW₂ ="]),
        (lambda x, h, W: tanh(W @ h + x), [], ["1 − h₂²", "Wᵀ", "diag"]),
    ],
)
def test_only_formulas_that_the_run_computed_are_shown(cell, shown, not_shown):
    W = tr.randn(2, 2, requires_grad=True).named("W")
    with tr.trace_steps() as run:
        tr.unroll(lambda x, h: cell(x, h, W), tr.randn(2, 2), tr.randn(2))[1].sum().backward()
    lines = [line for frame in slides(viz.walkthrough(run)) for line in frame.text.splitlines()]
    written = "\n".join(line for line in lines if ".py:" not in line)
    assert all(formula in written for formula in shown), written
    assert not any(formula in written for formula in not_shown), written


def test_states_that_are_columns_show_a_column():
    W, xs = tr.randn(2, 2, requires_grad=True), tr.randn(2, 2, 2)
    with tr.trace_steps() as run:
        states, last = tr.unroll(lambda x, h: (W @ h + x).tanh(), xs, tr.zeros(2, 2))
        last.sum().backward()
    assert_shows(find(slides(viz.walkthrough(run, row=1)), "Forward, step 2"), {"h₂": states.detach().numpy()[1, :, 1]})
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
    frame = find(slides(viz.walkthrough(run, row=2, classes="abcd")), "Forward, step 2:")
    assert_shows(frame, {"p₂": powers / powers.sum(), "−log p₂[‘b’]": -np.log(powers[1] / powers.sum())})
    if loss == "masked":
        assert "p₂" not in find(slides(viz.walkthrough(run, row=0)), "Forward, step 2:").text


def test_of_many_classes_the_likeliest_and_the_target_are_named():
    rnn, head = nn.RNN(2, 3), nn.Linear(3, 12)
    with tr.trace_steps() as run:
        logits = head(rnn(tr.randn(1, 2))[0])
        F.cross_entropy(logits, logits.argmin(1)).backward()
    p = F.softmax(logits, 1).detach().numpy()[0]
    shown = find(slides(viz.walkthrough(run, digits=3)), "Forward, step 1:").tables()
    classes = sorted([p.argmin(), *p.argsort()[-5:]])
    expected = [(f"{k}{'✓' if k == p.argmin() else ''}", f"{p[k]:.3f}") for k in classes]
    assert [(name, f"{x.item():.3f}") for name, x in shown if name[0].isdigit()] == expected


def test_an_output_is_what_the_head_made_and_not_the_error():
    rnn, head = nn.RNN(2, 3), nn.Linear(3, 2)
    with tr.trace_steps() as run:
        y = head(rnn(tr.randn(2, 3, 2))[0]).sigmoid()
        (1 - y * tr.randn(2, 3, 2)).relu().mean().backward()
    assert_shows(find(slides(viz.walkthrough(run, row=1)), "Forward, step 2:"), {"ŷ₂": y.detach().numpy()[1, 1]})


def test_any_weight_can_be_followed_and_its_other_uses_are_a_term():
    rnn, head = nn.RNN(2, 2), nn.Linear(2, 2)
    with tr.trace_steps() as run:
        states = rnn(tr.randn(3, 2, 2))[0]
        (head(states).sum() + (head.weight**2).sum()).backward()
    expected = {f"dW{t}": np.tile(h.sum(0), (2, 1)) for t, h in zip("₁₂₃", states.detach().numpy())}
    expected |= {"other uses": 2 * head.weight.detach().numpy(), "∂L/∂W": head.weight.grad.numpy()}
    assert_shows(read_slide(viz.walkthrough(run, weight=head.weight)[-1]), expected)


def test_the_sums_of_an_encoder_and_a_decoder_are_told_apart():
    encoder, decoder = nn.RNN(2, 2), nn.RNN(2, 2)
    with tr.trace_steps() as run:
        decoder(tr.randn(2, 2), encoder(tr.randn(3, 2))[1])[0].sum().backward()
    frames = slides(viz.walkthrough(run))
    for symbol, layer in ("W_hh", encoder), ("W_hh′", decoder):
        assert_shows(frames[0], {symbol: layer.weight_hh_l0.detach().numpy()})
        assert_shows(find(frames, f"The sum: the gradient of {symbol} "), {f"∂L/∂{symbol}": layer.weight_hh_l0.grad})


def test_a_long_run_folds_and_still_adds_up():
    rnn, xs = nn.RNN(2, 2, dtype=tr.float64), tr.randn(60, 1, 2, dtype=tr.float64)
    with tr.trace_steps() as run:
        (rnn(xs)[0].sum((1, 2)) * tr.tensor(1 + 9.0 * (np.arange(60) == 30))).sum().backward()
    figures, W = viz.walkthrough(run), rnn.weight_hh_l0
    assert nodes(figures[1], "gap") and not any(map(off_the_page, figures))
    frames, largest = slides(figures), run.weight_grad_norms(W).argmax()
    assert_shows(find(frames, "The sum"), {"∂L/∂W_hh": W.grad})
    assert f"The largest single share is folded away: step {largest + 1}," in frames[-1].text
    assert all(left == right for frame in frames for left, right in printed_sums(frame))

    frames = slides(viz.walkthrough(run, window=7, steps=[0, 58]))
    captions = [frame.caption for frame in frames if frame.caption.startswith("The loss")]
    assert captions == ["The loss: one number for the whole run"]
    error = np.linalg.norm(frames[-1]["lost at the cuts"]) / np.linalg.norm(frames[-1]["with no cut"])
    assert error == pytest.approx(run.truncation_errors(W, [7])[0], rel=0.01)
    captions = [frame.caption for frame in slides(viz.walkthrough(run, window=2)) if "The loss" in frame.caption]
    assert captions[1:] == ["The loss of chunks 2–29, steps 3–58", "The loss of chunk 30, steps 59–60"]
    assert find(slides(viz.walkthrough(run, loss=30)), "Backward from L₃₁, step 31 of 60")


def test_a_loss_on_the_state_itself_says_so_and_losses_that_are_folded_away_are_one_row():
    with tr.trace_steps() as run:
        F.mse_loss(nn.RNN(1, 1)(tr.randn(8, 1))[0], tr.randn(8, 1)).backward()
    frames = slides(viz.walkthrough(run, steps=[0, 1, 6, 7]))
    assert "ŷₜ = hₜ" in frames[0].words
    assert len(find(frames, "The terms").rows["others"]) == 2  # steps 2 and 3–6; h₀ is 0, and none reaches a later step


def test_only_a_row_that_has_ended_is_said_to_have(monkeypatch):
    monkeypatch.setattr("tinygrad_rnn.marks.MAX_CELLS_AS_EQUATIONS", 0)  # a fused step rounds in its own way
    with tr.trace_steps() as run:
        nn.GRU(2, 3)(tr.randn(3, 2, 2), lengths=[3, 2])[0].sum().backward()
    for row, ended in (0, []), (1, ["Forward, step 3 of 3"]):
        frames = slides(viz.walkthrough(run, row=row))
        assert [frame.caption[:20] for frame in frames if "This row has ended, so its old" in frame.text] == ended


def test_a_run_with_no_backward_has_its_forward_frames(tmp_path):
    with tr.trace_steps() as run:
        nn.GRU(2, 3, bidirectional=True)(tr.randn(3, 1, 2))
    frames = viz.walkthrough(run)
    assert sum("the cell makes" in frame.caption for frame in slides(frames)) == 6
    assert frames.save(tmp_path / "forward.html").exists()


@pytest.mark.parametrize(("scale", "sign"), [(1e-80, "±1.0e−80"), (np.nan, "NaN"), (np.inf, "∞")])
def test_extreme_gradients_are_written_as_they_are(scale, sign, tmp_path):
    rnn = nn.RNN(2, 2, dtype=tr.float64)
    with np.errstate(all="ignore"), tr.trace_steps() as run:
        (rnn(tr.randn(2, 1, 2, dtype=tr.float64))[0] * scale).sum().backward()
    frames = viz.walkthrough(run)
    assert any(sign in frame.source for frame in frames)
    assert "This is weight_hh_l0.grad." in read_slide(frames[-1]).words
    assert frames.save(tmp_path / "extreme.html").exists()


def test_what_cannot_be_shown_is_refused_with_a_remedy(tmp_path):
    run, _ = hello.traced()
    for options, message in [
        ({"row": 1}, "no row 1"), ({"classes": "abc"}, "4 classes"), ({"theme": "red"}, "dark"),
        ({"loss": 4}, "steps 0 to 3"), ({"loss": "last"}, "steps 0 to 3"), ({"window": 0}, "1 or more"),
        ({"digits": 0}, "1 to 6"), ({"digits": 2.5}, "1 to 6"),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=message):
            viz.walkthrough(run, **options)
    with pytest.raises(TypeError, match="the trace itself"):
        viz.walkthrough(run.snapshot())
    with pytest.raises(IndexError, match="no frame 99"):
        viz.walkthrough(run)[99]
    with pytest.raises(TypeError, match="the parameter itself"):
        viz.walkthrough(run, weight=["W_hh"])
    with tr.trace_steps() as both_ways:
        nn.RNN(1, 1, bidirectional=True)(tr.randn(3, 1))[0].sum().backward()
    with pytest.raises(ValueError, match="one direction"):
        viz.walkthrough(both_ways, window=2)
    with pytest.raises(ValueError, match=r"frames\[i\]"):
        viz.walkthrough(run).save(tmp_path / "frames.png")
    with tr.trace_steps() as deep:
        nn.RNN(1, 1, num_layers=9)(tr.randn(20, 1, 1))
    with pytest.raises(ValueError, match="9 rows, and a walkthrough takes 8"):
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


@pytest.mark.native
@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for dot is a shell script")
def test_nor_does_it_need_a_graphviz_that_works(monkeypatch, tmp_path):
    (tmp_path / "dot").write_text("#!/bin/sh\n/bin/cat >/dev/null\necho 'no such layout' >&2\nexit 1\n")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    frames = hello.walkthrough()
    assert "<iframe" in frames._repr_html_() and frames._repr_png_() is None


@pytest.mark.native
def test_an_export_without_html_gets_a_picture(two_steps):
    assert two_steps._repr_png_().startswith(b"\x89PNG")


def test_in_a_browser_slides_are_refused_with_advice_that_can_be_followed(two_steps, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "emscripten")
    with pytest.raises(ValueError, match=r"Save the player as \.html"):
        two_steps.save(tmp_path / "bptt.pdf")


@pytest.fixture
def two_steps():
    with tr.trace_steps() as run:
        nn.RNN(2, 2)(tr.randn(2, 1, 2))[1].sum().backward()
    return viz.walkthrough(run)


@pytest.mark.native
def test_slides_are_vector_pages_of_16_by_9_with_legible_text(two_steps, tmp_path):
    pages = pytest.importorskip("pypdf").PdfReader(two_steps.save(tmp_path / "bptt.pdf")).pages
    assert len(pages) == len(two_steps)
    sizes = []

    def note_size(text, matrix, text_matrix, font, size):
        if text.strip() not in ("", "hh", "ih", "hh,1", "hh,2"):  # subscripts are smaller
            sizes.append(abs(size * text_matrix[3] * matrix[3]))

    for page, frame in zip(pages, two_steps):
        assert page.mediabox.width * 9 == page.mediabox.height * 16 and not page.images
        assert read_slide(frame).caption[:8] in page.extract_text(visitor_text=note_size)
    assert min(sizes) >= pages[0].mediabox.height / 45 - 0.01


@pytest.mark.native
def test_the_gif_loops_through_every_frame(two_steps, tmp_path):
    with pytest.importorskip("PIL.Image").open(two_steps.save(tmp_path / "bptt.gif")) as gif:
        assert (gif.n_frames, gif.size, gif.info["loop"]) == (len(two_steps), (1280, 720), 0)

import math
import signal

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.lm.tiny import TEXT, after_step, read_checkpoint, stored, train
from tinygrad_rnn import lm, viz
from tinygrad_rnn.nn import functional as F

NOISE = "".join(np.random.default_rng(0).choice(list("abcdefgh"), 300))  # can only be learned by heart
OVERFITS = {"hidden": 32, "embedding": 8, "window": 10, "batch": 9, "lr": 0.03}


@pytest.fixture
def windows(monkeypatch):
    """For each step of training, the ids (window, batch) that the model read, and its last state."""
    seen, forward = [], lm.CharModel.forward

    def watched(model, ids, state=None):
        logits, state = forward(model, ids, state)
        if model.training:
            seen.append((np.asarray(ids), tr.detach(state)))
        return logits, state

    monkeypatch.setattr(lm.CharModel, "forward", watched)
    return seen


@pytest.mark.parametrize(("cell", "embedding"), [("rnn", 4), ("gru", 0), ("lstm", 4)])
def test_it_learns_what_takes_memory(tmp_path, cell, embedding):
    model = train(tmp_path / "m", "aab" * 100, cell=cell, embedding=embedding, steps=80, lr=0.05)
    assert lm.generate(model, "aaba", 8, beam=1) == "abaabaab"
    assert lm.evaluate(model, "aab" * 30) < 0.1  # without a state, the best is ⅔ ln 2 = 0.46


def test_the_state_is_carried_across_windows(tmp_path, windows):
    model = train(tmp_path / "m", lr=1e-9, steps=4)
    ids = np.concatenate([ids for ids, _ in windows])[: 3 * 6 + 1]
    in_one_go = F.cross_entropy(model(ids[:-1])[0].flatten(0, 1), ids[1:].ravel()).item()
    assert stored(tmp_path / "m", "history")["loss"][:3].mean() == pytest.approx(in_one_go, abs=1e-5)


def test_each_stream_starts_from_zeros_now_and_then_as_a_prompt_does(tmp_path, windows):
    epoch = math.ceil((len(TEXT) * 9 // 10 - 1) / (3 * 6))
    model, from_zeros = train(tmp_path / "m", lr=1e-9, steps=epoch + 1), []
    for step, (ids, (_, c)) in enumerate(windows):
        _, (_, cold) = model(ids)
        same = np.isclose(c.numpy(), cold.detach().numpy(), rtol=0, atol=1e-6).all((0, 2))
        from_zeros += [(step, row) for row in np.flatnonzero(same)]
    assert from_zeros == [(0, 0), (0, 1), (0, 2), (30, 2), (31, 1), (32, 0), (epoch, 0), (epoch, 1), (epoch, 2)]


def test_clipping_bounds_the_gradient_and_the_history_has_it_unclipped(tmp_path, monkeypatch):
    grads = []
    after_step(monkeypatch, 1, lambda parameters: grads.extend(p.grad.numpy().ravel() for p in parameters))
    train(tmp_path / "m", clip=0.01, steps=1)
    assert np.linalg.norm(np.concatenate(grads)) == pytest.approx(0.01, rel=1e-3)
    assert stored(tmp_path / "m", "history")["grad_norm"][0] > 0.1


def test_the_held_out_text_is_never_trained_on_yet_is_in_the_vocabulary(tmp_path, windows, capsys):
    vocabulary = train(tmp_path / "m", "ab" * 45 + "z" * 10, quiet=False).vocabulary
    assert vocabulary.characters == "abz" and ", 10 characters held out" in capsys.readouterr().err
    assert set(vocabulary.decode(np.ravel([ids for ids, _ in windows]))) == {"a", "b"}


def test_a_small_text_does_not_end_overfitted(tmp_path):
    model = train(tmp_path / "m", NOISE, **OVERFITS, steps=90)
    assert lm.evaluate(model, NOISE[270:]) < np.log(8) + 0.1
    model.load_state_dict(stored(tmp_path / "m", "weights"))  # those of the last step
    assert lm.evaluate(model, NOISE[270:]) > np.log(8) + 1


@pytest.mark.parametrize(
    ("text", "options", "stop"),
    [(TEXT, {"dropout": 0.3, "layers": 2}, 7), (TEXT, {"cell": "gru", "embedding": 0}, 36), (NOISE, OVERFITS, 31)],
    ids=["dropout", "one-hot", "overfitting"],
)
def test_an_extended_run_equals_one_that_never_stopped(tmp_path, text, options, stop):
    train(tmp_path / "whole", text, **options, steps=50, quiet=False)  # printing samples changes nothing either
    train(tmp_path / "parts", text, **options, steps=stop)
    tr.manual_seed(99)
    lm.train(text, tmp_path / "parts", resume=True, steps=50, quiet=True)
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_saves_and_resumes_exactly(tmp_path, monkeypatch, number):
    handler = signal.getsignal(number)
    train(tmp_path / "whole", dropout=0.2)
    after_step(monkeypatch, 5, lambda _: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "parts", dropout=0.2)
    assert read_checkpoint(tmp_path / "parts")[0]["model_step"] == 5
    lm.train(TEXT, tmp_path / "parts", resume=True, quiet=True)
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()
    assert signal.getsignal(number) is handler


@pytest.mark.parametrize(("characters", "limit"), [(4, 9), (100, 3 * np.log(100))])
def test_a_run_diverges_at_a_loss_above_both_9_and_three_times_guessing(tmp_path, monkeypatch, characters, limit):
    def train_at(loss):
        monkeypatch.setattr(F, "cross_entropy", lambda logits, *_, **__: 0 * logits.sum() + loss)
        train(tmp_path / "m", "".join(chr(0x100 + i) for i in range(characters)) * 10, steps=1, overwrite=True)

    train_at(limit - 0.01)
    with pytest.raises(ValueError, match="diverged"):
        train_at(limit + 0.01)


def test_the_bar_ends_on_the_latest_numbers_of_a_run_checked_every_100_steps(tmp_path, capsys):
    train(tmp_path / "m", TEXT, cell="rnn", batch=1, window=2, steps=100, quiet=False)
    history = read_checkpoint(tmp_path / "m")[1]
    losses, norms, checks = (history[f"training.history.{name}"] for name in ("loss", "grad_norm", "held_out"))
    assert checks[:, 0].tolist() == [0, 100]
    log = capsys.readouterr().err
    assert f"loss {losses[-1]:.3f}, validation {checks[-1, 1]:.3f}, grad {norms[-1]:.2f}" in log
    assert log.count("/100 ") < 50  # a log file keeps every redraw


def test_the_last_lines_say_which_step_was_kept_and_why(tmp_path, capsys):
    train(tmp_path / "last", quiet=False)
    assert "with the weights of step 12.\n" in capsys.readouterr().out
    train(tmp_path / "early", NOISE, **OVERFITS, steps=30, quiet=False)
    kept = read_checkpoint(tmp_path / "early")[0]["model_step"]
    assert kept < 30 and f"step {kept}; later ones did no better on the validation text." in capsys.readouterr().out


def test_the_plot_shows_the_history_that_the_checkpoint_holds(tmp_path, monkeypatch):
    plots = []
    monkeypatch.setattr(viz.Plot, "save", lambda plot, path: plots.append(plot))
    train(tmp_path / "m", NOISE, **OVERFITS, steps=30, clip=0.1, plot=tmp_path / "history.svg")
    facts, arrays = read_checkpoint(tmp_path / "m")
    above, below = plots[0].axes
    losses, held_out, kept = (line.get_xydata().tolist() for line in above.lines)
    norms, clip = below.lines
    assert losses == [[step, loss] for step, loss in enumerate(arrays["training.history.loss"], 1)]
    assert held_out == arrays["training.history.held_out"].tolist()
    assert kept == [min(held_out, key=lambda check: check[1])] and kept[0][0] == facts["model_step"] < 30
    assert list(norms.get_ydata()) == arrays["training.history.grad_norm"].tolist()
    assert set(clip.get_ydata()) == {0.1} and below.get_yscale() == "log"


def test_a_run_that_diverges_on_its_last_update_keeps_the_earlier_file(tmp_path):
    train(tmp_path / "m")
    before = (tmp_path / "m").read_bytes()
    with pytest.raises(ValueError, match="diverged"):
        train(tmp_path / "m", resume=True, steps=13, lr=1e4)
    assert (tmp_path / "m").read_bytes() == before


def test_a_resumed_run_takes_a_new_rate(tmp_path):
    def update(name, **rate):
        train(tmp_path / name)
        before = stored(tmp_path / name, "weights")["head.weight"]
        train(tmp_path / name, resume=True, steps=13, **rate)
        return stored(tmp_path / name, "weights")["head.weight"] - before

    np.testing.assert_allclose(update("new", lr=0.5), 0.5 / 0.01 * update("old"), atol=1e-5)


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"lr": float("nan")}, "lr must be a number"), ({"hidden": 1.5}, "hidden must be an integer from 1 to 4,096"),
     ({"steps": 0}, "steps"), ({"cell": "cnn"}, "cell"), ({"lines": "no"}, "lines must be True or False")],
)  # fmt: skip
def test_senseless_settings_are_named(tmp_path, setting, message):
    with pytest.raises(ValueError, match=message):
        train(tmp_path / "m", **setting)

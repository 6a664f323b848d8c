import signal

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.lm.tiny import TEXT, TINY
from tinygrad_rnn import lm
from tinygrad_rnn.lm import checkpoint, evaluation, generation, settings, training
from tinygrad_rnn.lm.resuming import resumed
from tinygrad_rnn.lm.settings import Settings
from tinygrad_rnn.lm.trainer import Trainer
from tinygrad_rnn.nn import functional as F
from tinygrad_rnn.viz.plot import Plot

NOISE = "".join(np.random.default_rng(0).choice(list("abcdefgh"), 300))  # can only be learned by heart
OVERFITS = {"hidden": 32, "embedding": 8, "window": 10, "batch": 9, "lr": 0.03}


def train(out, text=TEXT, **options):
    return lm.train(text, out, **{"quiet": True} | TINY | options)


def after_step(monkeypatch, number, action):
    step = Trainer.step

    def watched(trainer):
        step(trainer)
        if trainer.steps_done == number:
            action(trainer)

    monkeypatch.setattr(Trainer, "step", watched)


@pytest.mark.parametrize(("cell", "embedding"), [("rnn", 4), ("gru", 0), ("lstm", 4)])
def test_it_learns_what_takes_memory(tmp_path, cell, embedding):
    model = train(tmp_path / "m", "aab" * 100, cell=cell, embedding=embedding, steps=80, lr=0.05)
    assert lm.generate(model, "aaba", 8, beam=1) == "abaabaab"
    assert lm.evaluate(model, "aab" * 30) < 0.1  # without a state, the best is ⅔ ln 2 = 0.46


def test_the_state_is_carried_across_windows():
    trainer = Trainer(TEXT, Settings(**TINY, lr=1e-9))
    ids = trainer.streams.ids[: 3 * TINY["window"] + 1].astype(int)
    in_one_go = F.cross_entropy(trainer.model(ids[:-1])[0].flatten(0, 1), ids[1:].ravel()).item()
    for _ in range(3):
        trainer.step()
    assert np.mean(trainer.losses) == pytest.approx(in_one_go, abs=1e-5)


def test_each_stream_starts_from_zeros_now_and_then_as_a_prompt_does():
    trainer = Trainer(TEXT, Settings(**TINY, lr=1e-9))
    from_zeros = []
    for step in range(trainer.streams.windows + 1):
        _, (_, cold) = trainer.model(trainer.streams.window_at(step)[0])
        trainer.step()
        same = np.isclose(trainer.state[1].numpy(), cold.detach().numpy(), rtol=0, atol=1e-6).all((0, 2))
        from_zeros += [(step, row) for row in np.flatnonzero(same)]
    assert from_zeros == [(0, 0), (0, 1), (0, 2), (30, 2), (31, 1), (32, 0), (step, 0), (step, 1), (step, 2)]


def test_clipping_bounds_the_gradient_and_the_history_has_it_unclipped():
    trainer = Trainer(TEXT, Settings(**TINY, clip=0.01))
    trainer.step()
    clipped = np.linalg.norm(np.concatenate([p.grad.numpy().ravel() for p in trainer.model.parameters()]))
    assert clipped == pytest.approx(0.01, rel=1e-3) and trainer.grad_norms[0] > 0.1


def test_the_held_out_text_is_never_trained_on_yet_is_in_the_vocabulary():
    trainer = Trainer("ab" * 45 + "z" * 10, Settings(**TINY))
    assert trainer.held_out == "z" * 10
    assert set(trainer.vocabulary.decode(trainer.streams.ids.ravel())) == {"a", "b"}


def test_a_small_text_does_not_end_overfitted(tmp_path):
    model = train(tmp_path / "m", NOISE, **OVERFITS, steps=90)
    last = resumed(tmp_path / "m", NOISE, {}).model
    assert lm.evaluate(model, NOISE[270:]) < np.log(8) + 0.1 and lm.evaluate(last, NOISE[270:]) > np.log(8) + 1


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
    assert checkpoint.read(tmp_path / "parts")[0]["model_step"] == 5
    lm.train(TEXT, tmp_path / "parts", resume=True, quiet=True)
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()
    assert signal.getsignal(number) is handler


@pytest.mark.parametrize(("value", "step"), [(np.nan, 6), (1e30, 8)], ids=["between saves", "just before a save"])
def test_a_diverged_run_leaves_the_last_good_file_and_its_plot(tmp_path, monkeypatch, value, step):
    def spoil(trainer):
        trainer.model.head.weight.data = trainer.model.head.weight.data * value

    monkeypatch.setattr(training, "SAVE_EVERY", 4)
    after_step(monkeypatch, step, spoil)
    with pytest.raises(ValueError, match=rf"diverged after step {step}.*Lower --lr.*at step 4"):
        train(tmp_path / "m", plot=tmp_path / "history.svg")
    assert resumed(tmp_path / "m", TEXT, {}).steps_done == 4
    assert "gradient norm" in (tmp_path / "history.svg").read_text("utf-8")


@pytest.mark.parametrize(("characters", "limit"), [(4, 9), (100, 3 * np.log(100))])
def test_a_run_diverges_at_a_loss_above_both_9_and_three_times_guessing(characters, limit):
    trainer = Trainer("".join(chr(0x100 + i) for i in range(characters)) * 10, Settings(**TINY))
    trainer._stop_if_diverged(limit - 0.01, norm=1)
    with pytest.raises(ValueError, match="diverged"):
        trainer._stop_if_diverged(limit + 0.01, norm=1)


def test_the_bar_ends_on_the_latest_numbers_of_a_run_checked_every_100_steps(tmp_path, capsys):
    train(tmp_path / "m", TEXT, cell="rnn", batch=1, window=2, steps=100, quiet=False)
    history = checkpoint.read(tmp_path / "m")[1]
    losses, norms, checks = (history[f"training.history.{name}"] for name in ("loss", "grad_norm", "held_out"))
    assert checks[:, 0].tolist() == [0, 100]
    log = capsys.readouterr().err
    assert f"loss {losses[-1]:.3f}, validation {checks[-1, 1]:.3f}, grad {norms[-1]:.2f}" in log
    assert log.count("/100 ") < 50  # a log file keeps every redraw


def test_the_last_lines_say_which_step_was_kept_and_why(tmp_path, capsys):
    train(tmp_path / "last", quiet=False)
    assert "with the weights of step 12.\n" in capsys.readouterr().out
    train(tmp_path / "early", NOISE, **OVERFITS, steps=30, quiet=False)
    kept = checkpoint.read(tmp_path / "early")[0]["model_step"]
    assert kept < 30 and f"step {kept}; later ones did no better on the validation text." in capsys.readouterr().out


@pytest.mark.parametrize(("cell", "layers", "embedding"), [("rnn", 1, 0), ("gru", 2, 5), ("lstm", 3, 4)])
def test_the_limits_count_what_the_model_really_has(monkeypatch, cell, layers, embedding):
    chosen, vocabulary = Settings(cell, layers, hidden=7, embedding=embedding, window=6, batch=3), lm.Vocabulary("abc")
    parameters = sum(weight.numel() for weight in chosen.new_model(vocabulary).parameters())
    activations = 6 * 3 * (embedding + layers * 7 + 3)
    for limit, count in [("MAX_ACTIVATIONS", activations), ("MAX_PARAMETERS", parameters)]:
        monkeypatch.setattr(settings, limit, count)
        with monkeypatch.context() as lowered:
            lowered.setattr(settings, limit, count - 1)
            with pytest.raises(ValueError, match=f" {count:,} "):
                chosen.new_model(vocabulary)
    chosen.new_model(vocabulary)  # at both limits, and past neither


def test_the_plot_shows_the_history_that_the_checkpoint_holds(tmp_path, monkeypatch):
    plots = []
    monkeypatch.setattr(Plot, "save", lambda plot, path: plots.append(plot))
    train(tmp_path / "m", NOISE, **OVERFITS, steps=30, clip=0.1, plot=tmp_path / "history.svg")
    facts, arrays = checkpoint.read(tmp_path / "m")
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
    train(tmp_path / "m")
    assert resumed(tmp_path / "m", TEXT, {"lr": 0.5}).optimizer.param_groups[0]["lr"] == 0.5


def test_scoring_and_prompts_do_not_depend_on_the_size_of_a_piece_or_on_dropout(monkeypatch):
    model = lm.CharModel(lm.Vocabulary(TEXT), hidden_size=8, dropout=0.5).eval()
    ids = model.vocabulary.encode(TEXT[:50]).astype(int)
    logits, _ = model(ids)
    model.train()
    monkeypatch.setattr(evaluation, "PIECE", 7)
    monkeypatch.setattr(generation, "PIECE", 7)
    for end in (43, 44, 45):  # the last piece predicts 7 characters, 1 and 2
        assert lm.evaluate(model, TEXT[:end]) == pytest.approx(F.cross_entropy(logits[: end - 1], ids[1:end]).item())
    following = [lm.generate(model, TEXT[:end], 1, beam=1) for end in range(1, 51)]
    assert "".join(following) == model.vocabulary.decode(logits.argmax(1))
    assert model.training


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"lr": float("nan")}, "lr must be a number"), ({"hidden": 1.5}, "hidden must be an integer from 1 to 4,096"),
     ({"steps": 0}, "steps"), ({"cell": "cnn"}, "cell"), ({"lines": "no"}, "lines must be True or False")],
)  # fmt: skip
def test_senseless_settings_are_named(tmp_path, setting, message):
    with pytest.raises(ValueError, match=message):
        train(tmp_path / "m", **setting)

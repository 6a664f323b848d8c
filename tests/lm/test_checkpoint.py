import os
import shutil

import numpy as np
import pytest

from tests.lm.tiny import TEXT, TINY, VERSION_1, read_checkpoint, write_checkpoint
from tinygrad_rnn import lm


def test_a_version_1_file_still_loads_and_resumes(tmp_path):
    before = lm.evaluate(lm.load(VERSION_1), TEXT)
    assert before == pytest.approx(2.2264, abs=1e-4)
    shutil.copy(VERSION_1, tmp_path / "m")
    assert lm.evaluate(lm.train(TEXT, tmp_path / "m", resume=True, steps=80, quiet=True), TEXT) < before


@pytest.mark.parametrize(("cell", "embedding"), [("lstm", 4), ("gru", 0), ("rnn", 4)])
def test_pytorch_loads_the_weights_and_gives_the_same_logits(torch, tmp_path, cell, embedding):
    from safetensors.torch import load_file

    settings = TINY | {"cell": cell, "embedding": embedding, "layers": 2, "dropout": 0.2}
    lm.train(TEXT, tmp_path / "m", quiet=True, **settings)
    ours = lm.load(tmp_path / "m")
    size, ids = len(ours.vocabulary), ours.vocabulary.encode(TEXT[:40])
    theirs = torch.nn.ModuleDict({
        "embedding": torch.nn.Embedding(size, embedding) if embedding else None,
        "rnn": getattr(torch.nn, cell.upper())(embedding or size, 8, 2),
        "head": torch.nn.Linear(8, size),
    })  # fmt: skip
    theirs.load_state_dict({k: x for k, x in load_file(tmp_path / "m").items() if not k.startswith("training.")})
    x = (theirs.embedding.weight if embedding else torch.eye(size))[ids.tolist()]
    expected = theirs.head(theirs.rnn(x)[0])
    np.testing.assert_allclose(ours(ids)[0].detach().numpy(), expected.detach().numpy(), atol=1e-5)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    shutil.copy(VERSION_1, tmp_path / "m")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space left"):
        lm.train(TEXT, tmp_path / "m", overwrite=True, quiet=True, **TINY)
    assert os.listdir(tmp_path) == ["m"] and (tmp_path / "m").read_bytes() == VERSION_1.read_bytes()


@pytest.mark.parametrize("length", [0, 5, 100, -1])
def test_a_truncated_file_is_refused(tmp_path, length):
    (tmp_path / "m").write_bytes(VERSION_1.read_bytes()[:length])
    with pytest.raises(ValueError, match="cut short"):
        lm.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda facts, arrays: facts.update(format_version=4), "version 4.*Upgrade"),
     (lambda facts, arrays: facts.clear(), "damaged.*format_version"),
     (lambda facts, arrays: facts.update(vocabulary=facts["vocabulary"][::-1]), "damaged.*out of order"),
     (lambda facts, arrays: facts["settings"].update(hidden=9), "damaged.*shape"),
     (lambda facts, arrays: facts["settings"].update(hidden=4096, layers=16), "damaged.*limit"),
     (lambda facts, arrays: arrays.pop("head.bias"), "damaged.*head.bias"),
     (lambda facts, arrays: arrays.update({"head.bias": arrays["head.bias"] > 0}), "damaged.*wrong type, bool"),
     (lambda facts, arrays: arrays["head.bias"].fill(np.nan), "damaged.*not finite")],
)  # fmt: skip
def test_what_is_wrong_with_a_file_is_named(tmp_path, spoil, message):
    facts, arrays = read_checkpoint(VERSION_1)
    spoil(facts, arrays)
    write_checkpoint(tmp_path / "m", facts, arrays)
    with pytest.raises(ValueError, match=message):
        lm.load(tmp_path / "m")


@pytest.mark.parametrize("lost", ["", "optimizer.head.bias", "optimizer.head.bias.exp_avg_sq", "state", "weights"])
def test_a_file_without_some_training_state_loads_but_does_not_resume(tmp_path, lost):
    facts, arrays = read_checkpoint(VERSION_1)
    rest = {name: x for name, x in arrays.items() if not name.startswith("training." + lost)}
    write_checkpoint(tmp_path / "m", facts, rest)
    assert lm.evaluate(lm.load(tmp_path / "m"), TEXT) == lm.evaluate(lm.load(VERSION_1), TEXT)
    with pytest.raises(ValueError, match="damaged"):
        lm.train(TEXT, tmp_path / "m", resume=True)

"""`save` and `load` keep a state exactly, in a file that PyTorch's safetensors can read."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn, optim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def test_weights_go_to_pytorch_and_come_back(torch, path):
    from safetensors.torch import load_file, save_file

    ours, theirs, x = nn.GRU(2, 3), torch.nn.GRU(2, 3), np.ones((4, 2), np.float32)
    tr.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    np.testing.assert_allclose(ours(x)[0].detach(), theirs(torch.tensor(x))[0].detach(), atol=1e-6)
    theirs = torch.nn.GRU(2, 3)
    save_file(theirs.state_dict(), path.with_name("theirs"))
    ours.load_state_dict(tr.load(str(path.with_name("theirs")), map_location="cpu"))
    np.testing.assert_allclose(ours(x)[0].detach(), theirs(torch.tensor(x))[0].detach(), atol=1e-6)


def test_training_resumes_exactly(path):
    def start():
        model = nn.Linear(2, 1)
        return model, optim.Adam(model.parameters(), lr=0.1)

    def train(model, optimizer):
        for _ in range(3):
            optimizer.zero_grad()
            (model(tr.ones(2)) ** 2).sum().backward()
            optimizer.step()
        return model.weight.tolist()

    first, second = start(), start()
    train(*first)
    tr.save({"model": first[0].state_dict(), "optimizer": first[1].state_dict(), "epoch": 3}, path)
    saved = tr.load(path)
    second[0].load_state_dict(saved["model"])
    second[1].load_state_dict(saved["optimizer"])
    assert (train(*second), saved["epoch"]) == (train(*first), 3)


def test_every_kind_of_entry_comes_back(path):
    x = tr.arange(6.0).reshape(2, 3)
    tensors = {"a.b": x.T, "__metadata__": x > 1, "한글": x[0, 0].double(), "none": x[:0], 1: x[0].long().expand(2, 3)}
    plain = {"tensor": "dict", "list": [None, (1, 2.5, True)], "loss": float("inf")}
    tr.save({**tensors, "a": {"b": np.ones(2)}, "plain": plain}, path)
    loaded = tr.load(path)
    assert list(loaded) == [*tensors, "a", "plain"]
    assert (loaded["plain"], loaded["a"]["b"].tolist()) == (plain, [1, 1])
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(loaded[name].numpy(), tensor.numpy(), strict=True)


def test_a_whole_model_is_refused_and_the_old_file_stays(path):
    tr.save(tr.ones(1), path)
    with pytest.raises(TypeError, match=r"state_dict\(\)"):
        tr.save(nn.Linear(1, 1), path)
    with path.open("rb") as file, pytest.raises(TypeError, match="path"):
        tr.load(file)
    assert tr.load(path).tolist() == [1]


def test_a_file_of_another_kind_is_explained(torch, path):
    with pytest.raises(FileNotFoundError):
        tr.load(path)
    torch.save({"w": torch.ones(1)}, path)
    with pytest.raises(ValueError, match=r"torch\.load"):
        tr.load(path)

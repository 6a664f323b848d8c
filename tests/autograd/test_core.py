"""The engine's folder runs alone, under any name."""

import operator
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tinygrad_rnn import autograd
from tinygrad_rnn.autograd import Tensor, no_grad

CORE = Path(autograd.__file__).parent
TRAINING = """
import sys
import numpy as np
from my_engine import Tensor, no_grad

random = np.random.default_rng(0)
weights = [random.normal(0, 0.3, shape) for shape in [(1, 8), (8, 8), (8,), (8, 1)]]
bits = random.integers(2, size=(3000, 16, 1))
h, losses = Tensor(np.zeros((16, 8))), []
for start in range(2, len(bits) - 6, 6):  # say the bit of two steps ago
    U, W, b, V = leaves = [Tensor(w, requires_grad=True) for w in weights]
    h, loss = h.detach(), 0
    for t in range(start, start + 6):
        h = (bits[t] @ U + h @ W + b).tanh()
        p, y = (h @ V).sigmoid(), bits[t - 2]
        loss = loss - (y * p.log() + (1 - y) * (1 - p).log()).sum() / 96
    loss.backward()
    losses.append(loss.numpy())
    weights = [w.numpy() - 0.5 * np.asarray(w.grad) for w in leaves]
print(losses[0], np.mean(losses[-10:]), "tinygrad_rnn" in sys.modules)
"""


@pytest.mark.native
def test_a_copy_trains_an_rnn_with_truncated_bptt(tmp_path):
    shutil.copytree(CORE, tmp_path / "my_engine")
    done = subprocess.run([sys.executable, "-c", TRAINING], cwd=tmp_path, capture_output=True, text=True, check=True)
    first, last, used_the_package = done.stdout.split()
    assert float(first) > 0.6 and float(last) < 0.05 and used_the_package == "False"


def test_it_is_short():
    assert sum(len(path.read_text(encoding="utf-8").splitlines()) for path in CORE.glob("*.py")) <= 450


def assert_gradients_are_finite_differences(function, *shapes):
    random = np.random.default_rng(0)
    arrays = [random.uniform(0.5, 2, shape) for shape in shapes]
    upstream = random.normal(size=function(*map(Tensor, arrays)).numpy().shape)
    leaves = [Tensor(array, requires_grad=True) for array in arrays]
    (function(*leaves) * upstream).sum().backward()
    for i, leaf in enumerate(leaves):
        direction = random.normal(size=arrays[i].shape)
        ends = [[x + step * direction if j == i else x for j, x in enumerate(arrays)] for step in (1e-6, -1e-6)]
        above, below = ((function(*map(Tensor, end)).numpy() * upstream).sum() for end in ends)
        assert leaf.grad.shape == arrays[i].shape
        assert (leaf.grad * direction).sum() == pytest.approx((above - below) / 2e-6, 1e-6)


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv])
@pytest.mark.parametrize("shapes", [[(2, 3), (2, 3)], [(4, 1, 3), (2, 1)], [(), (3,)], [(), ()]])
def test_arithmetic_broadcasts(op, shapes):
    assert_gradients_are_finite_differences(op, *shapes)
    for number in 2, 0.5, np.float64(3), np.ones(shapes[1]):
        assert_gradients_are_finite_differences(lambda x, n=number: op(x, n) + 2 * op(n, x), shapes[0])


@pytest.mark.parametrize("left", [(3,), (2, 3), (4, 2, 3)])
@pytest.mark.parametrize("right", [(3,), (3, 5), (4, 3, 5), (2, 1, 3, 5)])
def test_products(left, right):
    assert_gradients_are_finite_differences(operator.matmul, left, right)


@pytest.mark.parametrize("source", ["-x", "x.exp()", "x.log()", "x.tanh()", "x.sigmoid()", "x.sum(1)", "x.sum()"])
def test_the_other_ops(source):
    assert_gradients_are_finite_differences(lambda x: eval(source, {"x": x}), (2, 3))


def test_no_grad_and_detach_record_nothing():
    w = Tensor(2, requires_grad=True)
    with no_grad():
        unrecorded = w * w
    (w * w.detach() + unrecorded).backward()
    assert w.grad == 2
    with pytest.raises(RuntimeError, match="requires_grad"):
        unrecorded.backward()


def test_a_second_pass_needs_the_graph_retained():
    w = Tensor(3.0, requires_grad=True)
    y = w * w
    y.backward(retain_graph=True)
    y.backward()
    assert w.grad == 12
    with pytest.raises(RuntimeError, match="detach"):
        y.backward()

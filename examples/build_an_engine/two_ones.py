"""Once every stage passes, train an RNN on your engine: python two_ones.py

It reads bits, and should answer 1 wherever this bit and the one before are both 1.
"""

import numpy as np
from engine import Tensor

BATCH, HIDDEN, WINDOW, CHUNKS = 32, 6, 4, 300
random = np.random.default_rng(0)
weights = [random.normal(0, 0.5, shape) for shape in [(1, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN,), (HIDDEN, 1), (1,)]]
h, bit = Tensor(np.zeros((BATCH, HIDDEN))), np.zeros((BATCH, 1))

for chunk in range(1, CHUNKS + 1):
    W_xh, W_hh, b_h, W_hy, b_y = leaves = [Tensor(weight, requires_grad=True) for weight in weights]
    h, loss, right = h.detach(), Tensor(np.zeros(())), []  # the state crosses the cut, and its gradient does not
    for _ in range(WINDOW):
        before, bit = bit, random.integers(2, size=(BATCH, 1)).astype(float)
        h = (Tensor(bit) @ W_xh + h @ W_hh + b_h).tanh()
        error = (h @ W_hy + b_y).sigmoid() - Tensor(bit * before)
        loss = loss + (error * error).sum()
        right.append(abs(error.numpy()) < 0.5)
    loss.backward()
    weights = [leaf.numpy() - 0.02 * np.asarray(leaf.grad) for leaf in leaves]
    if chunk == 1 or chunk % 50 == 0:
        print(f"chunk {chunk}: {np.mean(right):.0%} right")

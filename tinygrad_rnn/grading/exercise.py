"""An exam question on BPTT, with its numbers drawn from a seed and worked out step by step.

A seed must give the same question for good. So the numbers come from SHA-256, not from a library's generator, and
nothing that `drawn` does may change.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from .arrays import Array

MIN_STEPS, MAX_STEPS = 2, 6
_ENTRIES = -2, -1, 1, 2


@dataclass
class Exercise:
    """h_t = f(W h_{t−1} + u x_t) and s_t = V h_t, in two units. Each list has one entry for each step, from step 1.

    f is the ReLU, and L_t = ½ (s_t − y_t)². Or f is tanh, and L_t is the cross-entropy of softmax(s_t) at class y_t.
    """

    tanh: bool
    W: Array
    u: Array
    V: Array
    h0: Array
    x: list[int]
    y: list[int]

    def __post_init__(self) -> None:
        self.steps, self.cut = len(self.x), (len(self.x) + 1) // 2  # the cut comes after this step
        self.a: list[Array] = []
        self.h = [self.h0]  # the one list that starts at step 0
        for x in self.x:
            self.a.append(self.W @ self.h[-1] + self.u * x)
            self.h.append(np.tanh(self.a[-1]) if self.tanh else np.maximum(self.a[-1], 0))
        self.s = [self.V @ h for h in self.h[1:]]
        if self.tanh:
            self.p = [np.exp(s) / np.exp(s).sum() for s in self.s]
            self.losses = [-np.log(p[y - 1]) for p, y in zip(self.p, self.y)]
            self.ds = [p - np.eye(2)[y - 1] for p, y in zip(self.p, self.y)]
        else:
            self.ds = [s - y for s, y in zip(self.s, self.y)]
            self.losses = [ds[0] ** 2 / 2 for ds in self.ds]
        self.slopes = [1 - h**2 if self.tanh else np.sign(h) for h in self.h[1:]]
        self.full, self.truncated = Backward(self, cut=None), Backward(self, self.cut)

    def is_fair(self) -> bool:
        """Whether the numbers are small, no answer is 0, and a classic mistake would change the answers."""
        gradients = np.concatenate([*self.full.dh, self.full.dW, self.truncated.dW], axis=None)
        if self.W[0, 1] == self.W[1, 0] or abs(gradients).min() < 0.05 or abs(gradients).max() > 99:
            return False
        if abs(self.full.dW - self.truncated.dW).max() < 0.05 or abs(np.array(self.a)).min() < 0.05:
            return False  # the cut changes nothing, or a unit is at the ReLU's kink
        if self.tanh:
            return bool(abs(np.array(self.a)).max() < 2.1)
        zeros = np.sum(np.array(self.a) < 0, axis=1)  # at each step. Some make the ReLU matter; many make it trivial
        return bool(np.max(self.h) <= 9 and zeros.max() == 1 and zeros.sum() <= max(1, self.steps - 2))


class Backward:
    """BPTT through an exercise, with nothing carried back from step `cut` + 1 to step `cut`."""

    def __init__(self, run: Exercise, cut: int | None) -> None:
        self.own = [run.V.T @ ds for ds in run.ds]
        self.carried = [np.zeros(2) for _ in run.x]
        self.dh, self.da = list(self.own), list(self.own)
        for t in reversed(range(run.steps)):
            if t + 1 not in (run.steps, cut):
                self.carried[t] = run.W.T @ self.da[t + 1]
            self.dh[t] = self.own[t] + self.carried[t]
            self.da[t] = self.dh[t] * run.slopes[t]
        self.shares = [np.outer(da, h) for da, h in zip(self.da, run.h)]
        self.dW = np.sum(self.shares, axis=0)


def drawn(seed: int, steps: int, tanh: bool = False) -> Exercise:
    """The first fair exercise that this seed gives."""
    if not MIN_STEPS <= steps <= MAX_STEPS:
        raise ValueError(f"An exercise has {MIN_STEPS} to {MAX_STEPS} steps, and {steps} were asked for.")
    candidates = (_candidate(f"{seed} {steps} {attempt}", steps, tanh) for attempt in count())
    return next(exercise for exercise in candidates if exercise.is_fair())


def _candidate(text: str, steps: int, tanh: bool) -> Exercise:
    digest = iter(hashlib.sha256(text.encode()).digest())

    def pick(length: int, choices: Sequence[int] = _ENTRIES) -> Array:
        return np.array([choices[next(digest) % len(choices)] for _ in range(length)])

    W, u, x = pick(4).reshape(2, 2), pick(2), pick(steps).tolist()
    if tanh:
        return Exercise(True, W / 2, u / 2, pick(4).reshape(2, 2), pick(2) / 2, x, pick(steps, [1, 2]).tolist())
    V, h0 = pick(2)[None], pick(2, [1, 2])
    scores = np.ravel(Exercise(False, W, u, V, h0, x, [0] * steps).s)
    return Exercise(False, W, u, V, h0, x, (scores - pick(steps)).tolist())  # targets near the scores keep it small

"""The lecture's example, "hello", once for the engine and once worked by hand in NumPy."""

import numpy as np

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import viz

INPUTS, TARGETS = [0, 1, 2, 2], [1, 2, 2, 3]
rng = np.random.default_rng(3)
U, W, V = (rng.normal(0, 0.8, shape) for shape in [(3, 4), (3, 3), (4, 3)])
H0 = rng.normal(0, 0.5, 3)
SUBSCRIPTS = "₀₁₂₃₄"


def traced(window=4):
    u, w, v = (tr.tensor(x, requires_grad=True).named(name) for name, x in {"U": U, "W": W, "V": V}.items())
    with tr.trace_steps() as run:
        h, loss = tr.tensor(H0), 0
        for t, x in enumerate(np.eye(4)[INPUTS]):
            h = h.detach() if t and t % window == 0 else h
            with tr.step(t):
                h = tr.tanh(u @ tr.tensor(x) + w @ h)
            loss = loss + F.cross_entropy(v @ h, tr.tensor(TARGETS[t]))
        loss.backward()
    return run, w


def walkthrough(window=4, **options):
    return viz.walkthrough(traced(window)[0], **{"inputs": "hell", "targets": "ello", "classes": "helo"} | options)


def by_hand(window=4, only=None):
    """For each frame, its caption's start, what its panels show by label, and what the board shows by label."""
    h, p = [H0], [None]
    for x in INPUTS:
        h.append(np.tanh(U[:, x] + W @ h[-1]))
        p.append(np.exp(V @ h[-1]) / np.exp(V @ h[-1]).sum())
    L = "L" if only is None else f"L{SUBSCRIPTS[only]}"
    frames, board, shares = [], {}, {}
    for start in range(1, 5, window):
        chunk = range(start, min(start + window, 5))
        for t in chunk:
            now, before, x = SUBSCRIPTS[t], SUBSCRIPTS[t - 1], INPUTS[t - 1]
            board[f"h{now}"] = h[t]
            panels = {
                f"x{now}": np.eye(4)[x],
                f"h{before}": h[t - 1],
                f"U x{now}": U[:, x],
                f"W h{before}": W @ h[t - 1],
            }
            frames.append((f"Forward, step {t} of 4", panels | {f"a{now}": np.arctanh(h[t]), "": h[t]}, dict(board)))
        frames.append(("The loss", {}, dict(board)))
        from_later = np.zeros(3)
        for t in reversed(chunk):
            now, before = SUBSCRIPTS[t], SUBSCRIPTS[t - 1]
            above = V.T @ (p[t] - np.eye(4)[TARGETS[t - 1]]) * (only in (None, t))
            dh = board[f"∂{L}/∂h{now}"] = above + from_later
            da = (1 - h[t] ** 2) * dh
            panels = {"from above": above, f"∂{L}/∂h{now}": dh, f"1 − h{now}²": 1 - h[t] ** 2, f"da{now}": da}
            if t != chunk[-1]:
                panels[f"from step {t + 1}"] = from_later
            from_later = panels[f"to h{before}: Wᵀ da{now}"] = W.T @ da
            panels |= {"before": sum(shares.values())} if len(shares) > 1 else shares
            shares[f"dW{now}"] = panels[f"dW{now}"] = np.outer(da, h[t - 1])
            frames.append((f"Backward, step {t} of 4", panels | {"so far": sum(shares.values())}, dict(board)))
    frames.append(("The sum", shares | {f"∂{L}/∂W": sum(shares.values())}, board))
    return frames, p[1:]

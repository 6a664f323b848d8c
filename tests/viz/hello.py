"""The lecture's example, "hello": once for the engine, and once in plain NumPy from what the opening frames print."""

import re

import numpy as np

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.viz.frames import printed_sums
from tinygrad_rnn import nn, viz

INPUTS, TARGETS = np.eye(4)[[0, 1, 2, 2]], [1, 2, 2, 3]
LABELS = {"inputs": "hell", "targets": "ello", "classes": "helo"}
SUB = "₀₁₂₃₄"
LOSSES = {
    "cross-entropy": lambda z, k: F.cross_entropy(z, k),
    "cross-entropy by hand": lambda z, k: -(z.exp() / z.exp().sum())[k].log(),
    "squared error": lambda z, k: F.mse_loss(z, tr.tensor(np.eye(4)[k]), reduction="sum"),
    "squared error by hand": lambda z, k: ((error := tr.tensor(np.eye(4)[k]) - z) * error).sum(),
}


def traced(kind="rnn", window=4, loss="cross-entropy", mean=False, units=3):
    """The run, and its weights by their symbols. Each is given to three decimals, so a frame can print it in full."""
    rng = np.random.default_rng(3)

    def given(*shape):
        return rng.normal(0, 0.8, shape).round(3)

    weights = {"W_hz": nn.Parameter(tr.tensor(given(4, units))).named("W_hz")}
    if kind == "rnn":
        for name, columns in {"W_ih": 4, "W_hh": units}.items():
            weights[name] = nn.Parameter(tr.tensor(given(units, columns))).named(name)

        def cell(x, h):
            return tr.tanh(weights["W_ih"] @ x + weights["W_hh"] @ h)
    else:
        cell = {"gru": nn.GRUCell, "lstm": nn.LSTMCell}[kind](4, units, dtype=tr.float64)
        for name, weight in zip(["W_ih", "W_hh", "b_ih", "b_hh"], cell.parameters()):
            weight.data, weights[name] = given(*weight.shape), weight
    with tr.trace_steps() as run:
        state, total = tr.tensor(given(units)), 0
        state = (state, tr.tensor(given(units))) if kind == "lstm" else state
        for t, x in enumerate(INPUTS):
            state = tr.detach(state) if t and t % window == 0 else state
            with tr.step(t):
                state = cell(tr.tensor(x), state)
            total = total + LOSSES[loss](weights["W_hz"] @ (state[0] if kind == "lstm" else state), TARGETS[t])
        (total / 4 if mean else total).backward()
    return run, weights


def walkthrough(**options):
    return viz.walkthrough(traced()[0], **LABELS | options)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class ByHand:
    """BPTT as the textbook has it. `at[t]` holds step t's numbers, under the labels that the frames give them."""

    def __init__(self, frames, kind, window=4, only=None, loss="cross-entropy", mean=False):
        given = dict(table for frame in frames if frame.caption.startswith("What is given") for table in frame.tables())
        self.kind, self.n, self.window = kind, len(given["h₀"]), window
        self.W = {name: given[name].reshape(-1, 4 if name == "W_ih" else self.n) for name in ("W_ih", "W_hh", "W_hz")}
        self.b_ih, self.b_hh = given.get("b_ih", 0), given.get("b_hh", 0)
        self.x = {t: given[f"x{SUB[t]}"] for t in range(1, 5)}
        self.states = [np.concatenate([given["h₀"], given.get("c₀", [])])]
        self.at, self.anywhere, self.dz = {}, given | {"L": 0}, {}
        for t in range(1, 5):
            state, self.at[t] = self.step(t, self.states[-1])
            self.states.append(state)
            self.output(t, loss, 4 if mean else 1)
        self.terms = {t: self.backward([t], window) for t in range(1, 5)}
        uncut, name = self.backward([only] if only else self.x, 4), f"L{SUB[only]}" if only else "L"
        self.shares = self.backward([only] if only else self.x, window)
        self.sums = {}
        for W, shares in self.shares.items():
            self.anywhere |= {f"d{W},{t}": share for t, share in shares.items()}
            cut, whole = sum(shares.values()), sum(uncut[W].values())
            self.sums[W] = {f"∂{name}/∂{W}": cut, "with no cut": whole, "lost at the cuts": whole - cut}
        self.chain(only or 4)

    def step(self, t, state):
        (h, c), now, old = np.split(state, [self.n]), SUB[t], SUB[t - 1]
        from_x, from_h = self.W["W_ih"] @ self.x[t] + self.b_ih, self.W["W_hh"] @ h + self.b_hh
        if self.kind == "rnn":
            new = np.tanh(from_x + from_h)
            shown = {f"W_ih x{now}": from_x, f"W_hh h{old}": from_h, f"a{now}": from_x + from_h}
            return new, shown | {f"h{now}": new, f"1 − h{now}²": 1 - new**2}
        if self.kind == "gru":
            r, z, _ = np.split(sigmoid(from_x + from_h), 3)
            n = np.tanh(from_x[-self.n :] + r * from_h[-self.n :])
            new = (1 - z) * n + z * h
            shown = {"r": r, "z": z, "n": n, "(1 − z) ⊙ n": (1 - z) * n, f"z ⊙ h{old}": z * h, f"h{now}": new}
            return new, shown | {f"a{now}": from_x, f"a{now}′": from_h}
        i, f, g, o = np.split(from_x + from_h, 4)
        i, f, g, o = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
        shown = {"i": i, "f": f, "g": g, "o": o, f"f ⊙ c{old}": f * c, "i ⊙ g": i * g, f"c{now}": (c := f * c + i * g)}
        shown |= {f"W_ih x{now} + b_ih": from_x, f"W_hh h{old} + b_hh": from_h, f"a{now}": from_x + from_h}
        return np.concatenate([o * np.tanh(c), c]), shown | {f"h{now}": o * np.tanh(c)}

    def output(self, t, loss, count):
        now, z, y = SUB[t], self.W["W_hz"] @ self.states[t][: self.n], np.eye(4)[TARGETS[t - 1]]
        if loss.startswith("cross"):
            name, p = ("s" if self.kind == "gru" else "z") + now, np.exp(z) / np.exp(z).sum()
            own, self.dz[t] = -np.log(p @ y), (p - y) / count
            shown = {f"exp({name})": np.exp(z), "Σ": np.exp(z).sum(), f"p{now}": p, f"p{now} − y{now}": p - y}
            shown[f"−log p{now}[‘{'ello'[t - 1]}’]"] = own
        else:
            name, own, self.dz[t] = f"ŷ{now}", ((z - y) ** 2).sum(), 2 * (z - y) / count
            shown = {f"{name} − y{now}": z - y, f"({name} − y{now})²": (z - y) ** 2, "Σ": own}
        self.at[t] |= shown | {name: z, f"y{now}": y, f"d{name}": self.dz[t], f"to h{now}": self.dz[t] @ self.W["W_hz"]}
        self.anywhere |= {label: x for label, x in self.at[t].items() if label in (f"h{now}", f"c{now}")}
        self.anywhere |= {f"L{now}": own / count, "L": self.anywhere["L"] + own / count}

    def backward(self, losses, window):
        shares, later_h, later_c = {name: {} for name in self.W}, np.zeros(self.n), np.zeros(self.n)
        for t in range(4, 0, -1):
            at, now, old, (h, c) = self.at[t], SUB[t], SUB[t - 1], np.split(self.states[t - 1], [self.n])
            if t % window == 0:
                later_h, later_c = 0 * later_h, 0 * later_c
            dz = self.dz[t] * (t in losses)
            dh = at[f"dh{now}"] = self.anywhere[f"dh{now}"] = dz @ self.W["W_hz"] + later_h
            at |= {"from above": dz @ self.W["W_hz"], f"from step {t + 1}": [later_h, later_c]}
            if self.kind == "rnn":
                da = da_h = dh * at[f"1 − h{now}²"]
            elif self.kind == "gru":
                r, z, n = at["r"], at["z"], at["n"]
                at |= {
                    "dn": dh * (1 - z),
                    "dz": dh * (h - n),
                    "dr": dh * (1 - z) * (1 - n**2) * at[f"a{now}′"][-self.n :],
                }
                da = np.concatenate([at["dr"] * r * (1 - r), at["dz"] * z * (1 - z), at["dn"] * (1 - n**2)])
                da_h = at[f"da{now}′"] = da * np.concatenate([np.ones(2 * self.n), r])
            else:
                i, f, g, o, squashed = *(at[gate] for gate in "ifgo"), np.tanh(at[f"c{now}"])
                through_h = at[f"dh{now} ⊙ o ⊙ (1 − tanh(c{now})²)"] = dh * o * (1 - squashed**2)
                dc = at[f"dc{now}"] = later_c + through_h
                at |= {"di": dc * g, "df": dc * c, "dg": dc * i, "do": dh * squashed, f"to c{old}": (later_c := dc * f)}
                slopes = i * (1 - i), f * (1 - f), 1 - g**2, o * (1 - o)
                da = da_h = np.concatenate([at[f"d{gate}"] * slope for gate, slope in zip("ifgo", slopes)])
            later_h = at[f"to h{old}"] = da_h @ self.W["W_hh"] + (dh * at["z"] if self.kind == "gru" else 0)
            at[f"da{now}"] = da
            shares["W_ih"][t], shares["W_hh"][t] = np.outer(da, self.x[t]), np.outer(da_h, h)
            shares["W_hz"][t] = np.outer(dz, self.states[t][: self.n])
        return shares

    def chain(self, t):
        """The Jacobians come from finite differences."""
        names = [f"(h{k}, c{k})" if self.kind == "lstm" else f"h{k}" for k in SUB]
        above, product = self.dz[t] @ self.W["W_hz"], np.eye(self.n, len(self.states[0]))
        self.anywhere[f"∂L{SUB[t]}/∂h{SUB[t]}"] = above
        for k in range(t, 1, -1):
            old, nudges = self.states[k - 1], 1e-6 * np.eye(len(self.states[0]))
            jacobian = np.array([self.step(k, old + d)[0] - self.step(k, old - d)[0] for d in nudges]).T / 2e-6
            product = product @ jacobian
            self.anywhere[f"∂{names[k]}/∂{names[k - 1]}"] = jacobian
            self.anywhere[f"∂h{SUB[t]}/∂{names[k - 1]}"] = product
            self.anywhere[f"∂L{SUB[t]}/∂{names[k - 1]}"] = above @ product

    def expected(self, frame):
        """For each table of the frame, in order: its label, what it shows, and what it should."""
        t, weight, seen = None, None, []
        if step := re.search(r"step (\d)", frame.caption) or re.search(r"Jacobian of step (\d)", frame.text):
            t = int(step[1])
        elif step := re.search(r"back to \(?h(.)", frame.text):
            t = SUB.index(step[1]) + 1
        if whose := re.search(r"(?:∂|gradient of )(W_\w\w)", frame.text):
            weight = whose[1]
        for label, shown in frame.tables():
            weight = label[1:5] if label.startswith("dW") else weight
            whole_label, _, rows = label.removesuffix("]").partition(" [")
            known = self.anywhere | self.at.get(t, {}) | self.sums.get(weight, {})
            if label in ("before", "so far"):
                weight = next(
                    name[1:5] for name, _ in frame.tables()[len(seen) - (label == "so far") :] if "dW" in name
                )
                visited = [k for k in self.x if self.rank(k) < self.rank(t) + (label == "so far") / 2]
                known[label] = sum(self.shares[weight][k] for k in visited)
            elif label == "together":
                known[label] = sum(known[name] for name in seen)
            elif label.startswith("from step"):
                known[label] = known[label][seen.count(label)]
            seen.append(label)
            yield label, shown, known[whole_label][slice(*map(int, rows.split(":")))] if rows else known[label]

    def rank(self, t):
        """When the backward pass visits step t: the chunks go forward, and each goes back."""
        return 10 * ((t - 1) // self.window) - t


def check(frames, kind, **options):
    """Every number in every panel and on the board is the one worked by hand, and every sum adds up as printed."""
    by_hand, sums = ByHand(frames, kind, **options), 0
    for frame in frames:
        board = [(label, shown, by_hand.anywhere[label]) for label, shown in frame.tables("board")]
        for label, shown, expected in board + list(() if "The terms" in frame.caption else by_hand.expected(frame)):
            assert np.abs(shown - np.ravel(expected)).max() < 0.00151, (frame.caption, label)
        for left, right in printed_sums(frame):
            assert left == right, frame.caption
            sums += 1
    assert sums > 10
    return by_hand

"""Right backward passes as students write them, to be spoiled line by line; and an oracle that needs no backward.

They are source text, so that a test plants a mistake by changing the line that a student would get wrong.
"""

import linecache
from dataclasses import dataclass

import numpy as np

from tests.grading.homework import changed
from tinygrad_rnn import testing

B, T, D, H, C = 3, 5, 2, 4, 6
PRELUDE = "import numpy as np; sigmoid = lambda a: 1 / (1 + np.exp(-a))"


@dataclass
class Student:
    source: str
    shapes: dict  # an array in place of a shape is used as it is
    time_axis: int | None

    def changed(self, *old_and_new, **shapes):
        return Student(changed(self.source, *old_and_new), self.shapes | shapes, self.time_axis)

    @property
    def inputs(self):
        random = np.random.default_rng(5)
        return {name: random.normal(0, 0.6, s) if type(s) is tuple else s for name, s in self.shapes.items()}

    def functions(self):
        text, names = PRELUDE + self.source, {}
        linecache.cache["student.py"] = len(text), None, text.splitlines(keepends=True), "student.py"
        exec(compile(text, "student.py", "exec"), names)
        return names["forward"], names["backward"]

    def graded(self):
        return testing.grade(*self.functions(), self.inputs, self.time_axis)

    def true_gradients(self, upstream):
        """By the complex step: f(x + ih) ≈ f(x) + ih f′(x), which subtracts nothing and so loses no digit."""
        forward, gradients = self.functions()[0], {}
        floats = {name: x.astype(complex) for name, x in self.inputs.items() if x.dtype.kind == "f"}
        inputs = self.inputs | floats
        for name, x in floats.items():
            gradients[name] = np.zeros(x.shape)
            for index in np.ndindex(x.shape):
                x[index] += 1e-30j
                *outputs, _ = forward(*inputs.values())
                gradients[name][index] = sum(np.vdot(g, np.imag(y)) for g, y in zip(upstream, outputs)) / 1e-30
                x[index] = x[index].real
        return gradients

    def truly_wrong(self):
        """The names of the inputs whose gradients differ from the oracle's."""
        forward, backward = self.functions()
        *outputs, cache = forward(*self.inputs.values())
        random = np.random.default_rng(9)
        upstream = [random.normal(size=np.shape(y)) if np.size(y) > 1 else np.ones(np.shape(y)) for y in outputs]
        true = self.true_gradients(upstream)
        pairs = zip(true.items(), backward(*upstream, cache), strict=True)
        return [name for (name, right), got in pairs if np.shape(got) != right.shape or not np.allclose(got, right)]


RNN = Student(
    """
def forward(x, h0, Wx, Wh, b):
    hs = [h0]
    for t in range(x.shape[1]):
        hs.append(np.tanh(x[:, t] @ Wx + hs[-1] @ Wh + b))
    return np.stack(hs[1:], 1), (x, hs, Wx, Wh)

def backward(dout, cache):
    x, hs, Wx, Wh = cache
    T = x.shape[1]
    dx, dWx, dWh, db, dh_next = np.zeros_like(x), 0, 0, 0, 0
    for t in reversed(range(T)):
        h, h_prev = hs[t + 1], hs[t]
        dh = dout[:, t] + dh_next
        da = dh * (1 - h**2)
        dx[:, t] = da @ Wx.T
        dWx += x[:, t].T @ da
        dWh += h_prev.T @ da
        db += da.sum(0)
        dh_next = da @ Wh.T
    return dx, dh_next, dWx, dWh, db
""",
    {"x": (B, T, D), "h0": (B, H), "Wx": (D, H), "Wh": (H, H), "b": (H,)},
    time_axis=1,
)
RELU = RNN.changed("np.tanh(", "(lambda a: a * (a.real > 0))(", "(1 - h**2)", "(h > 0)")

# The double sum of the lecture notes: each output t goes back through the steps k, down to STOP.
WINDOW = Student(
    RNN.source.partition("    for t in reversed")[0]
    + """
    for t in range(T):
        dh = dout[:, t]
        for k in range(t, STOP, -1):
            da = dh * (1 - hs[k + 1] ** 2)
            dx[:, k] += da @ Wx.T
            dWx += x[:, k].T @ da
            dWh += hs[k].T @ da
            db += da.sum(0)
            dh = da @ Wh.T
        dh_next += dh * (k == 0)
    return dx, dh_next, dWx, dWh, db
""",
    RNN.shapes,
    time_axis=1,
)

RNN_STEP = Student(
    """
def forward(x, h, U, W, b):
    new = np.tanh(x @ U.T + h @ W.T + b)
    return new, (x, h, U, W, new)

def backward(dh, cache):
    x, h, U, W, new = cache
    da = dh * (1 - new**2)
    return da @ U, da @ W, da.T @ x, da.T @ h, da.sum(0)
""",
    {"x": (B, D), "h": (B, H), "U": (H, D), "W": (H, H), "b": (H,)},
    time_axis=None,
)

LSTM = Student(
    """
def forward(x, h, c, Wx, Wh, b):
    steps, hs = [], []
    for x_t in x:
        ai, af, ao, ag = np.split(x_t @ Wx + h @ Wh + b, 4, axis=1)
        i, f, o, g = sigmoid(ai), sigmoid(af), sigmoid(ao), np.tanh(ag)
        h_prev, c_prev = h, c
        c = f * c + i * g
        h = o * np.tanh(c)
        steps.append((x_t, h_prev, c_prev, i, f, o, g, c))
        hs.append(h)
    return np.array(hs), (steps, Wx, Wh)

def backward(dout, cache):
    steps, Wx, Wh = cache
    dx, dWx, dWh, db, dh_next, dc_next = [], 0, 0, 0, 0, 0
    for t in reversed(range(len(steps))):
        x_t, h_prev, c_prev, i, f, o, g, c = steps[t]
        dh = dout[t] + dh_next
        dc = dc_next + dh * o * (1 - np.tanh(c) ** 2)
        dai, daf = dc * g * i * (1 - i), dc * c_prev * f * (1 - f)
        dao, dag = dh * np.tanh(c) * o * (1 - o), dc * i * (1 - g**2)
        da = np.hstack([dai, daf, dao, dag])
        dx.insert(0, da @ Wx.T)
        dWx += x_t.T @ da
        dWh += h_prev.T @ da
        db += da.sum(0)
        dh_next, dc_next = da @ Wh.T, dc * f
    return np.array(dx), dh_next, dc_next, dWx, dWh, db
""",
    {"x": (T, B, D), "h0": (B, H), "c0": (B, H), "Wx": (D, 4 * H), "Wh": (H, 4 * H), "b": (4 * H,)},
    time_axis=0,
)

# Columns for the batch, one weight on [h, x] for each gate, and two outputs before the cache.
LSTM_STEP = Student(
    """
def forward(x, h, c_prev, Wf, bf, Wi, bi, Wg, bg, Wo, bo):
    z = np.vstack([h, x])
    f, i, g, o = sigmoid(Wf @ z + bf), sigmoid(Wi @ z + bi), np.tanh(Wg @ z + bg), sigmoid(Wo @ z + bo)
    c = f * c_prev + i * g
    return o * np.tanh(c), c, (z, c_prev, f, i, g, o, c, [Wf, Wi, Wg, Wo])

def backward(dh, dc_out, cache):
    z, c_prev, f, i, g, o, c, weights = cache
    dc = dc_out + dh * o * (1 - np.tanh(c) ** 2)
    das = dc * c_prev * f * (1 - f), dc * g * i * (1 - i), dc * i * (1 - g**2), dh * np.tanh(c) * o * (1 - o)
    dz = sum(W.T @ da for W, da in zip(weights, das))
    return dz[len(c):], dz[:len(c)], dc * f, *[d for da in das for d in (da @ z.T, da.sum(1, keepdims=True))]
""",
    {"x": (D, B), "h": (H, B), "c": (H, B)}
    | {kind + gate: shape for gate in "figo" for kind, shape in [("W", (H, H + D)), ("b", (H, 1))]},
    time_axis=None,
)

# As in PyTorch: the reset gate acts after the product, and z keeps the old state.
GRU = Student(
    """
def forward(x, h, Wi, Wh, bi, bh):
    steps, hs = [], []
    for x_t in x:
        (xr, xz, xn), (hr, hz, hn) = np.split(x_t @ Wi.T + bi, 3, 1), np.split(h @ Wh.T + bh, 3, 1)
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        n = np.tanh(xn + r * hn)
        h_prev, h = h, (1 - z) * n + z * h
        steps.append((x_t, h_prev, h, r, z, n, hn))
        hs.append(h)
    return np.array(hs), (steps, Wi, Wh)

def backward(dout, cache):
    steps, Wi, Wh = cache
    dx, dWi, dWh, dbi, dbh, dh_next = [], 0, 0, 0, 0, 0
    for t in reversed(range(len(steps))):
        x_t, h_prev, h, r, z, n, hn = steps[t]
        dh = dout[t] + dh_next
        dn = dh * (1 - z) * (1 - n**2)
        dz, dr = dh * (h_prev - n) * z * (1 - z), dn * hn * r * (1 - r)
        from_x, from_h = np.hstack([dr, dz, dn]), np.hstack([dr, dz, dn * r])
        dx.insert(0, from_x @ Wi)
        dWi, dWh = dWi + from_x.T @ x_t, dWh + from_h.T @ h_prev
        dbi, dbh = dbi + from_x.sum(0), dbh + from_h.sum(0)
        dh_next = from_h @ Wh + dh * z
    return np.array(dx), dh_next, dWi, dWh, dbi, dbh
""",
    {"x": (T, B, D), "h0": (B, H), "Wi": (3 * H, D), "Wh": (3 * H, H), "bi": (3 * H,), "bh": (3 * H,)},
    time_axis=0,
)

# The reset gate acts before the product, z takes the candidate, and each gate has its own weights.
GRU_STEP = Student(
    """
def forward(x, h, Wz, Uz, Wr, Ur, Wn, Un):
    z, r = sigmoid(x @ Wz + h @ Uz), sigmoid(x @ Wr + h @ Ur)
    n = np.tanh(x @ Wn + (r * h) @ Un)
    return (1 - z) * h + z * n, (x, h, z, r, n, Wz, Uz, Wr, Ur, Wn, Un)

def backward(dh, cache):
    x, h, z, r, n, Wz, Uz, Wr, Ur, Wn, Un = cache
    dn, dz = dh * z * (1 - n**2), dh * (n - h) * z * (1 - z)
    dr = (dn @ Un.T) * h * r * (1 - r)
    dx = dz @ Wz.T + dr @ Wr.T + dn @ Wn.T
    dh_prev = dh * (1 - z) + dz @ Uz.T + dr @ Ur.T + (dn @ Un.T) * r
    return dx, dh_prev, x.T @ dz, h.T @ dz, x.T @ dr, h.T @ dr, x.T @ dn, (r * h).T @ dn
""",
    {"x": (B, D), "h": (B, H)} | {kind + gate: (size, H) for gate in "zrn" for kind, size in [("W", D), ("U", H)]},
    time_axis=None,
)

# The full model of the lecture, with no batch and no biases.
MODEL = Student(
    """
def forward(x, h0, W_xh, W_hh, W_hy, targets):
    h, p, loss = {-1: h0}, {}, 0
    for t in range(len(x)):
        h[t] = np.tanh(W_xh @ x[t] + W_hh @ h[t - 1])
        p[t] = np.exp(W_hy @ h[t]) / np.exp(W_hy @ h[t]).sum()
        loss -= np.log(p[t][targets[t]])
    return loss, (x, h, p, W_xh, W_hh, W_hy, targets)

def backward(dloss, cache):
    x, h, p, W_xh, W_hh, W_hy, targets = cache
    dx, dW_xh, dW_hh, dW_hy, dh_next = np.zeros_like(x), 0, 0, 0, 0
    for t in reversed(range(len(x))):
        y = np.eye(len(W_hy))[targets[t]]
        dy = p[t] - y
        dW_hy += np.outer(dy, h[t])
        da = (W_hy.T @ dy + dh_next) * (1 - h[t] ** 2)
        dW_xh += np.outer(da, x[t])
        dW_hh += np.outer(da, h[t - 1])
        dx[t], dh_next = W_xh.T @ da, W_hh.T @ da
    return dx, dh_next, dW_xh, dW_hh, dW_hy
""",
    {"x": (T, D), "h0": (H,), "W_xh": (H, D), "W_hh": (H, H), "W_hy": (C, H), "targets": np.array([1, 0, 5, 2, 2])},
    time_axis=0,
)
CHARACTERS = MODEL.changed(
    "W_xh @ x[t]", "W_xh[:, x[t]]", "np.outer(da, x[t])", "np.outer(da, np.eye(2)[x[t]])",
    "dx[t], dh_next = W_xh.T @ da,", "dh_next =", "return dx,", "return", x=np.array([0, 1, 1, 0, 1]),
)  # fmt: skip
REGRESSION = MODEL.changed(
    "np.exp(W_hy @ h[t]) / np.exp(W_hy @ h[t]).sum()", "W_hy @ h[t]",
    "loss -= np.log(p[t][targets[t]])", "loss += ((p[t] - targets[t]) ** 2).sum() / 2",
    "np.eye(len(W_hy))[targets[t]]", "targets[t]",
)  # fmt: skip

# Targets that are floats are inputs like any other, and have a gradient.
ONE_HOT = MODEL.changed(
    "np.log(p[t][targets[t]])", "targets[t] @ np.log(p[t])", "np.eye(len(W_hy))[targets[t]]", "targets[t]",
    "dW_hh, dW_hy\n", "dW_hh, dW_hy, -np.log(list(p.values()))\n", targets=np.eye(C)[MODEL.shapes["targets"]],
)  # fmt: skip
FORECAST = REGRESSION.changed(
    "return loss,", "return ((np.array(list(p.values())) - targets) ** 2).sum() / 2,",
    "dW_hh, dW_hy\n", "dW_hh, dW_hy, targets - np.array(list(p.values()))\n", targets=(T, C),
)  # fmt: skip

# No textbook cell.
SINE = RNN.changed(
    "np.tanh(", "np.sin(", "(x, hs, Wx, Wh)", "(x, hs, Wx, Wh, b)", "x, hs, Wx, Wh = cache", "x, hs, Wx, Wh, b = cache",
    "(1 - h**2)", "np.cos(x[:, t] @ Wx + h_prev @ Wh + b)",
)  # fmt: skip

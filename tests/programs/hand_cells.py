"""Cells as users write them. `w(name)` is a weight: U reads the input, W the state."""


def tanh_cell(core, w, x, h):
    return core.tanh(x @ w("U") + h @ w("W") + w("b"))


def cat_cell(core, w, x, h):
    return core.tanh(core.cat([x, h], -1) @ w("W") + w("b"))


def leaky_cell(core, w, x, h):
    return 0.7 * h + 0.3 * tanh_cell(core, w, x, h)


def gru_cell(core, w, x, h):
    z, r = core.sigmoid(x @ w("U") + h @ w("W") + w("b")).chunk(2, -1)
    candidate = core.tanh(x @ w("U_n") + (r * h) @ w("W_n"))
    return (1 - z) * h + z * candidate


def lstm_cell(core, w, x, state):
    h, c = state
    i, f, g, o = (x @ w("U") + h @ w("W") + w("b")).chunk(4, -1)
    c = core.sigmoid(f) * c + core.sigmoid(i) * core.tanh(g)
    return core.sigmoid(o) * core.tanh(c), c


def two_back_cell(core, w, x, history):
    h, older = history
    return core.tanh(x @ w("U") + h @ w("W") + older @ w("V") + w("b"))


def hand_cell(kind, inputs, hidden):
    """The cell's function, and the shapes of its weights."""

    def gates(count):
        return {"U": (inputs, count * hidden), "W": (hidden, count * hidden), "b": (count * hidden,)}

    return {
        "hand tanh": (tanh_cell, gates(1)),
        "hand cat": (cat_cell, {"W": (inputs + hidden, hidden), "b": (hidden,)}),
        "hand leaky": (leaky_cell, gates(1)),
        "hand GRU": (gru_cell, gates(2) | {"U_n": (inputs, hidden), "W_n": (hidden, hidden)}),
        "hand LSTM": (lstm_cell, gates(4)),
        "hand two back": (two_back_cell, gates(1) | {"V": (hidden, hidden)}),
    }[kind]

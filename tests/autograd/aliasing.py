"""Random programs of views, in-place writes, optimizer steps and backward(), as lines that either library can run."""

import random
import warnings
from functools import cache

import numpy as np

START = """
p = lib.nn.Parameter(lib.tensor(numbers(2, 4)))
q = lib.nn.Parameter(lib.tensor(numbers(4)))
x = lib.tensor(numbers(2, 4))
y = lib.tensor(numbers(4))
model = lib.nn.Module(); model.p, model.q = p, q
optimizer = lib.optim.SGD([p, q], lr=0.1, momentum=0.5)
"""
VIEWS = [
    "{a}[0]", "{a}[-1]", "{a}[1:]", "{a}[::2]", "{a}[..., 1:3]", "{a}[None]", "{a}[lib.tensor(1)]", "{a}.t()",
    "{a}.transpose(0, -1)", "{a}.reshape(-1)", "{a}.reshape(2, -1)", "{a}.flatten()", "{a}.squeeze()",
    "{a}.chunk(2, -1)[1]", "{a}.unbind()[0]", "{a}.split(1)[-1]", "{a}.expand(2, *{a}.shape)", "{a}.contiguous()",
    "{a}.detach()", "{a}.data", "{a}.grad", "{a}.narrow(0, 0, 1)", "model.state_dict()['p']",
    "lib.nn.Parameter({a}.detach())", "{a}.detach().requires_grad_()",
]  # fmt: skip
RESULTS = ["{a} * 2", "{a} * {b}", "{a} + {b}", "{a}.tanh()", "{a}.clone()", "{a}.flip(0)", "{a}[[0]]", "{a}.sum(0)"]
WRITES = [
    "{a} += {b}", "{a} *= {b}", "{a} -= 0.5", "{a}.mul_(0.5)", "{a}.copy_({b})", "{a}.zero_()", "{a}[0] = 3",
    "{a}[0] = {b}", "{a}[..., -1] += {b}.sum()", "{a}[[0]] = {b}", "{a}.clamp_(-0.5, 0.5)", "{a}.data -= 0.25",
    "{a}.data[0] = 1", "{a}.masked_fill_({a} > 0, 0.75)",
]  # fmt: skip
OTHERS = [
    "({a} * weights({a})).sum().backward()", "({a} * weights({a})).sum().backward(retain_graph=True)",
    "({a} * {a}).sum().backward()", "optimizer.step()", "optimizer.zero_grad()", "optimizer.zero_grad(False)",
    "{a}.data = {b}.data", "{a}.grad = {b}.detach()", "{a}.detach_()", "lib.nn.utils.clip_grad_value_([p, q], 1)",
    "model.load_state_dict({{'q': {a}.detach().clone()}}, strict=False)",
]  # fmt: skip


@cache
def compiled(source):
    return compile(source, "<string>", "exec")


def started(lib, seed):
    draw = np.random.default_rng(seed)

    def weights(x):
        return lib.tensor(np.cos(np.arange(x.numel())).reshape(tuple(x.shape)))

    names = {"lib": lib, "numbers": lambda *shape: draw.normal(size=shape), "weights": weights}
    exec(compiled(START), names)
    return names


def tensors(names):
    return {name: x for name, x in names.items() if isinstance(x, names["lib"].Tensor)}


def a_line(draw, names):
    known = tensors(names)
    a, b = (draw.choice(list(known)[-draw.choice([3, 99]) :]) for _ in range(2))
    kind = draw.choices([VIEWS, RESULTS, WRITES, OTHERS], [4, 2, 4, 3])[0]
    overlap = known[a].untyped_storage().data_ptr() == known[b].untyped_storage().data_ptr()
    # PyTorch's result is undefined where a write overlaps what it reads.
    line = draw.choice(kind).format(a=a, b=f"{b}.clone()" if overlap and kind is WRITES else b)
    if kind in (VIEWS, RESULTS):
        line = f"t{len(known)} = {line}"
    if ".data =" in line or ".grad =" in line:  # another shape is a documented error here
        return line if known[a].shape == known[b].shape else "pass"
    return f"with lib.no_grad(): {line}" if kind is WRITES and draw.random() < 0.3 else line


def a_program(torch, seed, length=14):
    """Lines that PyTorch accepts. One that it refuses may have done half its work, so the rest are run again."""
    draw, lines = random.Random(seed), []
    names = started(torch, seed)
    while len(lines) < length:
        line = a_line(draw, names)
        try:
            run([line], names)
            lines.append(line)
        except (RuntimeError, IndexError, AttributeError, TypeError, ValueError):
            run(lines, names := started(torch, seed))
    return lines


def run(lines, names, read_between=True):
    """Returns the warnings. Both libraries update a view only when it is read, so it matters when that is."""
    with warnings.catch_warnings(record=True, action="always") as warned:
        for line in lines:
            exec(compiled(line), names)
            for x in tensors(names).values() if read_between else ():
                assert x.is_leaf in (True, False)
    return [str(warning.message) for warning in warned]


def readings(names):
    """Each tensor's numbers, and a leaf's gradient."""
    found = {}
    for name, x in tensors(names).items():
        grad = x.grad if x.is_leaf else None
        found[name] = x.tolist(), None if grad is None else grad.tolist()
    return found


def outcome(lib, seed, lines):
    """The readings at the end, and the warnings on the way."""
    names = started(lib, seed)
    warned = run(lines, names, read_between=lib.__name__ == "torch" or seed % 2)
    with warnings.catch_warnings(action="ignore"):
        return readings(names), warned


def differences(ours, theirs):
    def is_same(a, b):
        return a is b if a is None or b is None else np.shape(a) == np.shape(b) and np.allclose(a, b, 1e-9, 1e-12)

    return [name for name in theirs if name not in ours or not all(map(is_same, ours[name], theirs[name]))]


def verdict(tr, torch, seed):
    """ "equal", "error", "warned" (different, and we said why) or "silently different"; and the program."""
    lines = a_program(torch, seed)
    theirs, _ = outcome(torch, seed, lines)
    try:
        ours, warned = outcome(tr, seed, lines)
    except RuntimeError as error:
        return "error", [*lines, str(error)]
    if not (different := differences(ours, theirs)):
        return "equal", lines
    was_told = any("has been updated since" in message for message in warned)
    return "warned" if was_told else "silently different", [*lines, f"differ in {different}"]

"""Each classic mistake warns once, at the user's line, and its remedy is silent.

conftest.py makes a `MistakeWarning` an error in the tests of the lessons and of the gradient kit.
"""

import warnings

import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn, optim, testing
from tinygrad_rnn.nn import functional as F

SETUP = """
gru, head = nn.GRU(2, 3), nn.Linear(3, 4)
optimizer = optim.SGD(gru.parameters(), lr=0.1)
x, state, ids = tr.randn(5, 4, 2), None, tr.randint(4, (5, 4))
logits = head(tr.randn(5, 4, 3))
model = nn.Module()
"""


def warned(program):
    """The warnings that Python shows by default, each as (the line that it points at, its message)."""
    names = {"tr": tr, "nn": nn, "optim": optim, "F": F, "testing": testing, "__name__": "student"}
    exec(SETUP, names)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        exec(compile(program, "student.py", "exec"), names)
    assert all(w.category is tr.MistakeWarning and w.filename == "student.py" for w in caught)
    return [(program.splitlines()[w.lineno - 1].strip(), str(w.message)) for w in caught]


def loop(*lines):
    return "for i in range(4):\n" + "".join(f"    {line}\n" for line in lines)


FORWARD, BACKWARD, STEP, CLEAR = "out, h = gru(x)", "out.sum().backward()", "optimizer.step()", "optimizer.zero_grad()"
CARRY, RETAIN = "out, state = gru(x, state)", "out.sum().backward(retain_graph=True)"
BY_HAND = "for p in gru.parameters(): p.data -= 0.1 * p.grad"
TWO_MODELS = "other = optim.SGD(head.parameters(), lr=0.1)\n"


@pytest.mark.parametrize(
    ("program", "line", "advice"),
    [
        (loop(CARRY, CLEAR, RETAIN, STEP), RETAIN, "tr.detach(state)"),
        (loop(CARRY, CLEAR, RETAIN, BY_HAND), RETAIN, "tr.detach(state)"),
        (loop(FORWARD, BACKWARD, STEP), BACKWARD, "zero_grad"),
        (loop(FORWARD, BACKWARD, "nn.utils.clip_grad_norm_(gru.parameters(), 0.1)", STEP), BACKWARD, "zero_grad"),
        (loop("out = head(gru(x)[0])", "head.zero_grad()", BACKWARD, STEP), STEP, "zero_grad"),
    ],
)
def test_a_mistake_over_several_lines(program, line, advice):
    ((where, message),) = warned(program)
    assert where == line and advice in message


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("F.cross_entropy(F.softmax(tr.tensor([20.0, 0, 0]), 0), 0)", "pass it the logits"),
        ("F.cross_entropy(F.softmax(logits.detach(), -1).flatten(0, 1), ids.flatten())", "pass it the logits"),
        ("nn.CrossEntropyLoss()(nn.Softmax(1)(logits[0]), ids[0])", "pass it the logits"),
        ("F.cross_entropy(logits[0].exp() / logits[0].exp().sum(1, True), ids[0])", "pass it the logits"),
        ("F.cross_entropy(tr.cat([F.softmax(step, 1) for step in logits]), ids.flatten())", "pass it the logits"),
        ("F.nll_loss(F.softmax(logits[0], 1), ids[0])", "log_softmax"),
        ("F.binary_cross_entropy_with_logits(logits.sigmoid().flatten(), tr.ones(80))", "Leave out your sigmoid"),
        ("F.cross_entropy(logits, ids)", "flatten(0, 1)"),
        ("F.cross_entropy(logits / 2, tr.ones(5, 4, 4) / 4)", "flatten(0, 1)"),
        ("F.cross_entropy(gru(x)[0] @ head.weight.T + head.bias, ids)", "flatten(0, 1)"),
        ("F.cross_entropy(tr.stack([head(h) for h in gru(x)[0]]), ids)", "flatten(0, 1)"),
        ("F.nll_loss(F.log_softmax(logits, -1), ids)", "flatten(0, 1)"),
        ("(tr.randn(3, requires_grad=True) * 0.01).grad", "requires_grad_()"),
        ("y = logits.tanh(); y.data.clamp_(0, 1); y.sum().backward(retain_graph=True)", "updated since"),
    ],
)
def test_a_mistake_in_one_line(line, advice):
    ((where, message),) = warned(loop(line))
    assert where == line and advice in message


@pytest.mark.parametrize(
    "program",
    [
        loop(CARRY, CLEAR, BACKWARD, STEP, "state = tr.detach(state)"),
        loop(CARRY, RETAIN) + STEP,
        loop(FORWARD, RETAIN, "h.sum().backward()", STEP, CLEAR),
        loop(FORWARD, RETAIN, "gru.requires_grad_(False).requires_grad_(True)", BACKWARD),
        loop(FORWARD, BACKWARD, "if i % 2: optimizer.step(); optimizer.zero_grad()"),
        loop(FORWARD, BACKWARD, STEP, "gru.zero_grad(set_to_none=False)"),
        loop(FORWARD, BACKWARD, STEP, "for p in gru.parameters(): p.grad.zero_()"),
        loop(FORWARD, BACKWARD, STEP, "for p in gru.parameters(): p.grad *= 0"),
        loop(FORWARD, CLEAR, BACKWARD, STEP, STEP),
        TWO_MODELS + loop(
            FORWARD, "other.zero_grad()", "head(out).sum().backward(retain_graph=True)", "other.step()",
            CLEAR, "head(out).sum().backward()", STEP,
        ),
        loop(FORWARD, CLEAR, BACKWARD, STEP, "with tr.trace_steps(): gru(x)[0].sum().backward()"),
        loop(FORWARD, CLEAR, RETAIN, STEP) + "testing.gradcheck(lambda x: gru(x)[0], [x[:2, :1].requires_grad_()])",
        "F.cross_entropy(logits.flatten(0, 1), ids.flatten())",
        "F.cross_entropy(logits.transpose(1, 2), ids)",
        "F.cross_entropy(tr.stack([head(h) for h in gru(x[:4])[0]], 2), ids[:4])",
        "F.cross_entropy(head.weight @ tr.ones(5, 3, 4), ids)",
        "F.cross_entropy(F.log_softmax(logits[0], 1), ids[0])",
        "F.cross_entropy(logits[0], F.softmax(logits[1], 1))",
        "F.cross_entropy(tr.tensor([[0.5, 0.5]]), [0])",
        "F.cross_entropy(nn.Parameter(tr.eye(4))[ids[0]], ids[0])",
        "F.cross_entropy(logits[0] * 0, ids[0])",
        "F.binary_cross_entropy_with_logits(logits.sigmoid() * logits, tr.ones(5, 4, 4))",
        "(tr.randn(3) * 0.01).requires_grad_().grad; tr.ones(2).grad; logits.retain_grad(); logits.grad",
        "y = x @ gru.weight_ih_l0.T; y.data.masked_fill_(y > 0, 0); y.sum().backward()",
        "head.bias.data[:2] += 1; head.bias.data += 1; x[0].data = x[1]",
        "model.cells = nn.ModuleList([nn.ModuleList([gru])]); model.parameters()",
        "model.gru, model.head = gru, head; model.pairs = [(gru, head)]; model.parameters()",
        "model.loop = [[1]]; model.loop.append(model.loop); model.parameters()",
    ],
)  # fmt: skip
def test_correct_code_is_silent(program):
    assert warned(program) == []


@pytest.mark.parametrize(
    "program",
    [
        "model.cells = [[nn.GRUCell(2, 3)]]",
        "model.cells = {'a': (gru,)}",
        "model.cells = {gru}",
        "model.cells = [[0]] * 500 + [[nn.Dropout()]]",
        "model.w = [[]]; model.w[0].append(head.bias); nn.Sequential(model).state_dict()",
    ],
)
def test_members_that_parameters_would_miss_are_an_error(program):
    with pytest.raises(TypeError, match="ModuleList"):
        warned(program)


@pytest.mark.parametrize(
    ("module", "x", "state", "advice"),
    [
        (nn.GRU(2, 3), (5, 2, 2), (1, 4, 3), "smaller last batch.*[:, :2]"),
        (nn.GRUCell(2, 3), (2, 2), (4, 3), "smaller last batch.*[:2]"),
        (nn.GRU(2, 3, batch_first=True), (4, 5, 2), (4, 1, 3), "transpose(0, 1)"),
        (nn.GRU(2, 3), (5, 4, 2), (1, 1, 3), "expand()"),
        (nn.GRUCell(2, 3), (4, 2), (3,), "expand()"),
        (nn.GRU(2, 3), (5, 4, 2), (4, 3), "unsqueeze(0)"),
        (nn.GRU(2, 3, 2), (5, 4, 2), (1, 4, 3), "layers · directions"),
        (nn.GRU(2, 3), (5, 4, 2), (1, 2, 3), "from a smaller batch"),
        (nn.GRU(2, 3), (5, 4, 2), (1, 4, 2), "hidden size, 3"),
        (nn.GRU(2, 3), (5, 2), (1, 1, 3), "an axis too many"),
    ],
)
def test_a_wrong_states_message_fits_the_cause(module, x, state, advice):
    with pytest.raises(ValueError) as error:
        module(tr.ones(x), tr.ones(state))
    assert all(part in str(error.value) for part in advice.split(".*"))
    assert ("expand" in str(error.value)) == ("expand" in advice)

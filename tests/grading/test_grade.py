"""`grade`'s verdicts, beside an oracle that knows nothing of it; the mistakes it names, and those it does not."""

import io

import numpy as np
import pytest

from tests.grading.students import (
    CHARACTERS,
    FORECAST,
    GRU,
    GRU_STEP,
    LSTM,
    LSTM_STEP,
    MODEL,
    ONE_HOT,
    REGRESSION,
    RELU,
    RNN,
    RNN_STEP,
    SINE,
    WINDOW,
    B,
    D,
    H,
    T,
)  # fmt: skip
from tinygrad_rnn import testing

FORGOTTEN = "dout[:, t] + dh_next", "dout[:, t]"
OVERWRITTEN = "dWh +=", "dWh ="
WITH_LOSS = "a tanh RNN with an output layer and a cross-entropy loss"
SQUARE = {"x": (H, H, H), "h0": (H, H), "Wx": (H, H)}
LAST_ONLY = RNN.changed("np.stack(hs[1:], 1)", "hs[-1]", "dout[:, t]", "dout * (t == T - 1)")
REORDERED = LSTM.changed("ai, af, ao, ag", "ag, af, ai, ao", "dai, daf, dao, dag", "dag, daf, dai, dao")

RIGHT = {
    "tanh": (RNN, "a tanh RNN"),
    "ReLU": (RELU, "a ReLU RNN"),
    "one step": (RNN_STEP, "a tanh RNN"),
    "LSTM": (LSTM, "an LSTM"),
    "other gate order": (REORDERED, "an LSTM"),
    "LSTM step": (LSTM_STEP, "an LSTM"),
    "GRU": (GRU, "a GRU"),
    "GRU step": (GRU_STEP, "a GRU"),
    "square gates": (GRU_STEP.changed(x=(B, H), Wz=(H, H), Wr=(H, H), Wn=(H, H)), "a GRU"),
    "full model": (MODEL, WITH_LOSS),
    "squared error": (REGRESSION, "a tanh RNN with an output layer and a squared-error loss"),
    "float targets": (FORECAST, "a tanh RNN with an output layer and a squared-error loss"),
    "one-hot targets": (ONE_HOT, WITH_LOSS),
    "forget bias": (LSTM.changed("sigmoid(af)", "sigmoid(af + 1)"), "an LSTM"),
    "ids": (CHARACTERS, WITH_LOSS),
    "mean loss": (MODEL.changed("return loss,", "return loss / len(x),", "p[t] - y", "(p[t] - y) / len(x)"), WITH_LOSS),
    "loss in an array": (MODEL.changed("return loss,", "return np.array([loss]),"), WITH_LOSS),
    "all sizes equal": (RNN.changed(**SQUARE), "a tanh RNN"),
    "last state only": (LAST_ONLY, "a tanh RNN"),
    "list of states": (LSTM.changed("np.array(hs)", "hs"), "an LSTM"),
    "adds into dout": (RNN.changed("dh = dout[:, t] + dh_next", "dh = dout[:, t]; dh += dh_next"), "a tanh RNN"),
    "unknown": (SINE, None),
}  # fmt: skip


@pytest.mark.parametrize("case", RIGHT)
def test_right_code_passes_and_its_model_is_recognised(case):
    student, model = RIGHT[case]
    assert student.truly_wrong() == []
    report = student.graded()
    assert (report.passed, report.wrong, report.mistake, report.model) == (True, [], None, model)


@pytest.mark.parametrize("outputs", ["o * np.tanh(c), c", "(o * np.tanh(c), c)"])
@pytest.mark.parametrize("arguments", ["dh, dc_out, cache):", "douts, cache):\n    dh, dc_out = douts"])
def test_several_outputs_come_singly_or_as_a_tuple(outputs, arguments):
    student = LSTM_STEP.changed("o * np.tanh(c), c", outputs, "dh, dc_out, cache):", arguments)
    assert student.graded().passed
    assert "dc that backward is given" in student.changed("dc_out + ", "").graded().mistake


@pytest.mark.parametrize(
    "returned", ["b=db, x=dx, h0=dh_next, Wx=dWx, Wh=dWh", "db=db, dx=dx, dh0=dh_next, dWx=dWx, dWh=dWh"]
)
def test_gradients_may_come_in_a_dict(returned):
    student = RNN.changed("dx, dh_next, dWx, dWh, db\n", f"dict({returned})\n")
    assert student.graded().passed
    assert student.changed(*OVERWRITTEN).graded().wrong == ["Wh"]


def test_parameters_may_come_in_a_dict():
    def graded(student):
        forward, backward = student.functions()
        x, h0, *weights = student.inputs.items()
        inputs = dict([x, h0], params=dict(weights))
        return testing.grade(lambda x, h0, params: forward(x, h0, **params), backward, inputs)

    student = RNN.changed("dWx, dWh, db\n", "dict(Wx=dWx, Wh=dWh, b=db)\n")
    assert graded(student).points == 5
    assert "overwrites dWh" in graded(student.changed(*OVERWRITTEN)).mistake


@pytest.mark.parametrize("student", [RNN, SINE])
@pytest.mark.parametrize(
    ("returned", "missing"),
    [("dWx, dWh, db", ["x", "h0"]), ("dx, dWx, dWh, db", ["h0"]), ("None, dh_next, dWx, dWh, db", ["x"]),
     ("dict(dWx=dWx, dWh=dWh, db=db)", ["x", "h0"])],
)  # fmt: skip
def test_the_data_and_the_state_need_no_gradient(student, returned, missing):
    student = student.changed("return dx, dh_next, dWx, dWh, db", f"return {returned}")
    report = student.graded()
    assert report.passed and [name for name, v in report.verdicts.items() if v.status == "not given"] == missing
    report = student.changed(*OVERWRITTEN).graded()
    assert report.wrong == ["Wh"] and (report.model is None or "overwrites dWh" in report.mistake)


@pytest.mark.parametrize("student", [RNN, SINE])
def test_a_weight_needs_its_gradient(student):
    assert not student.changed("dx, dh_next, dWx, dWh, db\n", "dict(dWx=dWx, dWh=dWh)\n").graded().passed


def test_a_right_forward_pass_with_its_state_in_a_closure_is_not_doubted():
    student = RNN.changed("(x, h0,", "(x,", "[h0]", f"[np.ones(({B}, {H}))]", "dx, dh_next,", "dx,", *OVERWRITTEN)
    del student.shapes["h0"]
    report = student.graded()
    assert report.wrong == ["Wh"] and "forward" not in str(report)


# The words that the report must hold, the student, and the old and new text of each line that is spoiled.
MISTAKES = [
    ("next step is forgotten", RNN, *FORGOTTEN),
    ("next step is forgotten", LSTM, "dout[t] + dh_next", "dout[t]"),
    ("next step is forgotten", GRU, "dout[t] + dh_next", "dout[t]"),
    ("next step is forgotten", CHARACTERS, " + dh_next", ""),
    ("Only the last step's", RNN, "dout[:, t] + dh_next", "dout[:, t] if t == T - 1 else dh_next"),
    ("dh_next is accumulated", RNN, "dh_next = da", "dh_next += da"),
    ("overwrites dWh, so", RNN, *OVERWRITTEN),
    ("overwrites dWx, dWh, db, so", LSTM, "+=", "="),
    ("overwrites dW_hy, so", MODEL, "dW_hy +=", "dW_hy ="),
    ("h_t is used for h_{t−1} in dWh", RNN, "h_prev.T", "h.T"),
    ("h_t is used for h_{t−1} in dW", RNN_STEP, "da.T @ h", "da.T @ new"),
    ("Index −1 wraps", RNN, "h_prev.T", "hs[1:][t - 1].T"),
    ("initial state is left out", RNN, "h_prev.T", "(t > 0) * h_prev.T"),
    ("h_{t−1} is used for h_t in dW_hy", MODEL, "dy, h[t]", "dy, h[t - 1]"),
    ("`return` indented", RNN, "    return dx,", "        return dx,"),
    ("`return` indented", LSTM, "    return np.array(dx)", "        return np.array(dx)"),
    ("`return` indented", MODEL, "    return dx,", "        return dx,"),
    ("only 3 steps, its own and 2 before", WINDOW, "STOP", "max(t - 3, -1)"),
    ("cut after every 2 steps", LSTM, "+ dh_next", "+ dh_next * (t % 2 == 0)",
     "dc_next +", "dc_next * (t % 2 == 0) +"),
    ("only the last 2 steps", RNN, "reversed(range(T))", "[T - 1, T - 2]"),
    ("stops at k = t − 1 in dWh", WINDOW, "STOP", "-1", "dWh +=", "dWh += (k < t) *"),
    ("own output is all that reaches dx.", RNN, "dx[:, t] = da", "dx[:, t] = dout[:, t] * (1 - h**2)"),
    ("wrong side", RNN, "da @ Wh.T", "(dh @ Wh.T) * (1 - h**2)"),
    ("wrong side", RNN, "da = dh * (1 - h**2)", "da = dout[:, t] * (1 - h**2) + dh_next", "Wh.T", "Wh.T * (1 - h**2)"),
    ("norm is clipped in dWx, dWh", RNN, "return dx, dh_next, dWx, dWh,",
     "s = min(1, 2 / np.linalg.norm(np.vstack([dWx, dWh]))); return dx, dh_next, s * dWx, s * dWh,"),
    ("norm is clipped in dWx, dWh", RNN, "dWx, dWh, db\n", "*[g / np.linalg.norm(g) for g in (dWx, dWh)], db\n"),
    ("slope of tanh is left out", RNN, " * (1 - h**2)", ""),
    ("slope of tanh is left out", LSTM, " * (1 - g**2)", ""),
    ("cell state c", LSTM, " * (1 - np.tanh(c) ** 2)", ""),
    ("tanh is applied twice", RNN, "h**2", "np.tanh(h) ** 2"),
    ("tanh is applied twice", GRU_STEP, "n**2", "np.tanh(n) ** 2"),
    ("from its input", LSTM, "np.tanh(c) ** 2", "c**2"),
    ("with the square", RNN, "h**2", "h"),
    ("the sigmoid's", RNN, "(1 - h**2)", "h * (1 - h)"),
    ("slope is taken at h_{t−1}", RNN, "h**2", "h_prev**2"),
    ("left out of dh_next", RNN, "da @ Wh.T", "dh @ Wh.T"),
    ("ReLU is left out", RELU, "h > 0", "h >= 0"),
    ("mask is taken from the gradient", RELU, "h > 0", "dh > 0"),
    ("gates' sigmoid is left out", GRU, " * z * (1 - z)", "", " * r * (1 - r)", ""),
    ("sigmoid is applied twice", GRU,
     "z * (1 - z)", "sigmoid(z) * sigmoid(-z)", "r * (1 - r)", "sigmoid(r) * sigmoid(-r)"),
    ("transpose of the recurrent", RNN, "Wh.T", "Wh"),
    ("transpose of the recurrent", GRU_STEP, "Uz.T", "Uz", "Ur.T", "Ur", "Un.T", "Un"),
    ("transpose of the input", RNN.changed(**SQUARE), "Wx.T", "Wx"),
    ("transpose of the output", MODEL.changed(W_hy=(H, H), targets=np.arange(T) % H), "W_hy.T", "W_hy"),
    ("transposed in dWx", RNN, "x[:, t].T @ da", "da.T @ x[:, t]"),
    ("runs forward", RNN, "reversed(range(T))", "range(T)"),
    ("runs forward", MODEL, "reversed(range(len(x)))", "range(len(x))"),
    ("skips the first", RNN, "reversed(range(T))", "range(T - 1, 0, -1)"),
    ("skips the last", MODEL, "reversed(range(len(x)))", "reversed(range(len(x) - 1))"),
    ("not summed over the batch in db", RNN, "da.sum(0)", "da"),
    ("not summed over the batch in db", RNN, "da.sum(0)", "da[0]"),
    ("not summed over the batch in dbf, dbi, dbg, dbo", LSTM_STEP, "da.sum(1, keepdims=True)", "da"),
    ("averaged in db", RNN, "da.sum(0)", "da.mean(0)"),
    ("averaged in dWx, dWh", RNN, "dWx, dWh, db\n", "dWx / T, dWh / T, db\n"),
    ("clipped in dWh", RNN, "dWx, dWh, db\n", "dWx, dWh.clip(-1, 1), db\n"),
    ("Nothing reaches dWh.", RNN, "dWh +=", "dWh *="),
    ("Nothing reaches dx, dh0, dWx, dWh, db.", RNN, "da = dh", "da = 0 * dh"),
    ("Nothing reaches dW.", RNN_STEP, "da.T @ h", "0 * W"),
    ("dc is not carried", LSTM, "dc_next + dh", "dh"),
    ("dc that backward is given", LSTM_STEP, "dc_out + ", ""),
    ("without the forget gate", LSTM, "dc * f\n", "dc\n"),
    ("c_t is used for c_{t−1}", LSTM, "dc * c_prev", "dc * c"),
    ("output gate is left out", LSTM, "dh * o * (1 - np", "dh * (1 - np"),
    ("c in place of tanh(c)", LSTM, "dh * np.tanh(c)", "dh * c"),
    ("candidate and the output gate have changed places", LSTM, "daf, dao, dag", "daf, dag, dao"),
    ("direct path", GRU, " + dh * z", ""),
    ("reset gate is left out", GRU_STEP, "(dn @ Un.T) * r\n", "dn @ Un.T\n"),
    ("wrong sign", GRU_STEP, "n - h", "h - n"),
    ("in the gates' gradients", GRU, "h_prev - n", "h - n"),
    ("is y − p", MODEL, "p[t] - y", "y - p[t]"),
    ("squared error's gradient has the wrong sign", REGRESSION, "dy = p[t] - y", "dy = y - p[t]"),
    ("next step is forgotten", REGRESSION, " + dh_next", ""),
    ("overwrites dW_hh, so", FORECAST, "dW_hh +=", "dW_hh ="),
    ("is y − p", ONE_HOT, "p[t] - y", "y - p[t]"),
    ("subtract 1 at the target", MODEL, "p[t] - y", "p[t]"),
    ("not divided as the loss is", MODEL, "return loss,", "return loss / len(x),"),
    ("that the loss is not divided by", MODEL, "p[t] - y", "(p[t] - y) / len(x)"),
]  # fmt: skip


@pytest.mark.parametrize("case", MISTAKES, ids=lambda case: case[0])
def test_one_mistake_is_named_alone_and_the_verdicts_are_the_oracles(case):
    words, student, *changes = case
    student = student.changed(*changes)
    report = student.graded()
    assert report.wrong == student.truly_wrong() != []
    assert words in report.mistake
    assert "Also:" not in report.mistake and "Or:" not in report.mistake


def test_two_known_mistakes_are_both_named():
    first, second = RNN.changed(*FORGOTTEN, *OVERWRITTEN).graded().mistake.split("Also:")
    assert "next step is forgotten" in first and "overwrites dWh" in second
    first, second = WINDOW.changed("STOP", "max(t - 3, -1)", "da.sum(0)", "da.mean(0)").graded().mistake.split("Also:")
    assert "truncated" in first and "averaged in db" in second


@pytest.mark.parametrize(
    "student",
    [
        RNN.changed(*FORGOTTEN, *OVERWRITTEN, "h**2", "h"),
        RNN.changed(*FORGOTTEN, "da.sum(0)", "da.max(0)"),
        RNN.changed("dWx, dWh, db\n", "dWx / 7, dWh / 7, db\n"),
        RNN.changed("+ dh_next", "+ 0.999 * dh_next"),
        LSTM.changed("dc * g * i", "dc * f * i"),
        SINE.changed(*FORGOTTEN),
        RNN.changed("dWx, dWh, db\n", "dWx / np.linalg.norm(dWx), 0 * dWh, db\n"),
    ],
    ids=["three", "known and unknown", "a factor", "nearly right", "unknown", "unknown cell", "0 is no clipping"],
)
def test_no_mistake_is_named_unless_it_gives_the_numbers(student):
    report = student.graded()
    assert report.wrong == student.truly_wrong() != []
    assert report.mistake is None


def test_mistakes_that_give_the_same_numbers_are_offered_as_such():
    last_only = LAST_ONLY.changed("return dx, dh_next,", "return dx,", "(x, h0,", "(x,")
    student = last_only.changed("[h0]", f"[np.zeros(({B}, {H}))]", " + dh_next", "")
    del student.shapes["h0"]
    mistake = student.graded().mistake
    assert mistake.startswith("These give the same numbers") and "forgotten" in mistake and "runs forward" in mistake


# Places


def facts(student, name):
    return " ".join(student.graded().verdicts[name].facts)


@pytest.mark.parametrize("student", [RNN, SINE])
def test_the_length_and_the_step_at_which_it_goes_wrong(student):
    told = facts(student.changed(*FORGOTTEN), "x")
    assert "right for a sequence of one step, but not for two" in told
    assert "right at step 4, and wrong from step 3 back" in told
    told = facts(student.changed("+ dh_next", "+ dh_next * (t != T - 4)"), "x")
    assert "right for sequences of one and two steps" in told and "wrong from step 1 back" in told


def test_float_targets_are_cut_short_with_the_sequence():
    assert "right for a sequence of one step, but not for two" in facts(FORECAST.changed(" + dh_next", ""), "x")


def test_nothing_is_said_of_one_step_if_it_only_broadcasts_against_the_targets():
    student = RNN.changed(
        "np.stack(hs[1:], 1),", "((np.stack(hs[1:], 1) - Y) ** 2).sum(),",
        "def forward", "Y = np.ones((5, 1))\ndef forward",
        "    T = x.shape[1]", "    T, dout = x.shape[1], 2 * (np.stack(hs[1:], 1) - Y)", *OVERWRITTEN,
    )  # fmt: skip
    assert student.graded().wrong == ["Wh"] and "one step" not in facts(student, "Wh")


def test_the_gate_in_which_it_goes_wrong():
    student = LSTM.changed("o * (1 - o)", "o")
    assert "With one step, it is wrong only in the block of the output gate." in facts(student, "Wh")
    unknown = student.changed("sigmoid(af)", "sigmoid(af + 0.3)")
    assert f"wrong only in columns {2 * H} to {3 * H - 1}" in facts(unknown, "Wh")


@pytest.mark.parametrize(
    ("changes", "name", "words"),
    [
        (("da.sum(0)", "da.sum(0, keepdims=True)"), "b", f"Its shape is (1, {H}). It must be ({H},)"),
        (("dWh, db\n", "dWh, None\n"), "b", "no array of numbers"),
        (("dWh, db\n", "dWh, 7 * db\n"), "b", "7 times the right"),
        (("da.sum(0)", "da.sum(0) * np.log(-1.0)"), "b", "NaN or infinity"),
        (("db += da.sum(0)", "db = S[0] = S[0] + da.sum(0)", "def back", "S = [0]\ndef back"), "b", "ran again"),
    ],
)  # fmt: skip
def test_a_fault_in_one_gradient_leaves_the_others_their_marks(changes, name, words):
    report = RNN.changed(*changes).graded()
    assert report.wrong == [name] and report.mistake is None
    assert words in str(report)


def test_gradients_in_the_wrong_order():
    assert "It is the right dc0" in facts(
        LSTM.changed("np.array(dx), dh_next, dc_next", "np.array(dx), dc_next, dh_next"), "h0"
    )


# Hard inputs


def test_inputs_that_hide_a_mistake_do_not_earn_the_marks():
    student = RNN.changed("Wh.T", "Wh", Wh=np.eye(H) / 2)
    assert student.truly_wrong() == []
    report = student.graded()
    assert "transpose" in report.mistake and "right on the given inputs, but not on random inputs" in str(report)


@pytest.mark.parametrize(
    "student",
    [
        SINE.changed("Wh.T", "Wh", Wh=np.eye(H)),
        SINE.changed("hs = [h0]", "assert Wh.min() >= 0; hs = [h0]", "Wh.T", "Wh", Wh=np.eye(H)),
        SINE.changed("dWx, dWh, db\n", "dWx, dWh.clip(-50, 50), db\n"),
        ONE_HOT.changed("np.tanh(", "np.tanh(0.3 + ", "W_hh.T", "W_hh", W_hh=np.eye(H)),
    ],
    ids=["identity", "positive weights only", "clipping", "one-hot targets"],
)  # fmt: skip
def test_an_unknown_cell_must_be_right_at_a_generic_point_too(student):
    assert student.truly_wrong() == []
    report = student.graded()
    assert report.model is None and "right on the given inputs, but not on random" in str(report) and not report


@pytest.mark.parametrize(
    ("student", "gain", "steps"), [(RNN, 6, 150), (RELU, 4, 60), (RNN, 0.01, 30), (RELU, 0, 3), (SINE, 5, 30)]
)
def test_exploding_vanishing_and_dead_runs(student, gain, steps):
    weight = gain * np.random.default_rng(1).normal(size=(H, H))
    student = student.changed(x=np.zeros((1, steps, 1)), h0=(1, H), Wx=(1, H), Wh=weight, b=np.zeros(H))
    assert student.graded().passed
    assert student.changed(*OVERWRITTEN).graded().wrong == ["Wh"]


def test_an_unknown_cell_keeps_its_one_hot_targets_when_it_is_judged_on_other_inputs():
    leaky = ONE_HOT.changed(
        "np.tanh(",
        "np.tanh(0.5 * ",
        "dW_xh += np.outer(da,",
        "dW_xh += np.outer(da / 2,",
        "W_xh.T @ da",
        "W_xh.T @ da / 2",
    )
    report = leaky.changed(W_hh=1e-30 * np.ones((H, H))).graded()
    assert report.model is None and "Judged on random inputs" in str(report) and report.passed


@pytest.mark.parametrize("student", [RNN, SINE])
def test_code_that_rounds_to_float32(student):
    student = student.changed("Wh + b))", "Wh + b).astype(np.float32))")
    assert student.graded().passed
    assert student.changed("da.sum(0)", "1.02 * da.sum(0)").graded().wrong == ["b"]


@pytest.mark.parametrize("student", [MODEL, REGRESSION])
def test_a_loss_that_is_rounded_to_float32(student):
    assert student.changed("return loss,", "return np.float32(loss),").graded().passed


def test_a_forward_pass_with_no_slope_to_measure_is_undecided():
    report = testing.grade(
        lambda x: (np.sin(1e13 * x), x), lambda g, x: 1e13 * g * np.cos(1e13 * x), {"x": np.ones(3)}, None
    )
    assert (report.passed, report.wrong, report.verdicts["x"].status) == (False, [], "undecided")


# Code that does not run


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (("Wx.T", "Wx"), "backward raised ValueError at line 16 of student.py (`dx[:, t] = da @ Wx`)"),
        (("hs = [h0]", "hs = [h]"), "forward raised NameError at line 3 of student.py"),
        (("T = x.shape[1]", "raise SystemExit"), "backward raised SystemExit at line 10"),
        (("dWh, db\n", "dWh\n"), "returned a tuple of 4 at line 21 of student.py"),
        (("dx, dh_next, dWx, dWh, db\n", "{'dx': dx}\n"), "a dict with the keys ['dx'] at line 21"),
        (("return dx,", "dx,"), "returned None at line 21"),
        (("(dout, cache)", "(cache)"), "TypeError in the function that ends at line 21"),
        ((", (x, hs, Wx, Wh)", ""), "return out, cache"),
        (("np.stack(hs[1:], 1)", "None"), "must be an array of numbers"),
        (("np.tanh(", "np.log("), "forward returned NaN or infinity"),
        (("+ b)", "+ b + np.random.default_rng().random())"), "different outputs for the same inputs"),
    ],
)
def test_a_failure_is_a_line_in_the_report(changes, words):
    report = RNN.changed(*changes).graded()
    assert words in report.problem and words in " ".join(str(report).split())
    assert not report and report.wrong == list(RNN.shapes) and report.mistake is None


def test_exit_is_reported_at_the_students_line(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())  # exit() closes it
    student = RNN.changed("T = x.shape[1]", "from _sitebuiltins import Quitter; Quitter(0, 0)()")
    assert "SystemExit at line 10 of student.py" in student.graded().problem


def test_a_report_quotes_no_string_and_no_comment():
    for line in "T = 1 / 0  # hunter2", "T = 1 / 0, 'hunter2'":
        problem = RNN.changed("T = x.shape[1]", line).graded().problem
        assert "T = 1 / 0" in problem and "hunter2" not in problem


@pytest.mark.native  # in WebAssembly, NumPy is not told of an invalid operation
def test_the_line_at_which_a_nan_starts():
    assert "It starts at line 5 of student.py" in RNN.changed("np.tanh(", "np.log(").graded().problem
    assert "It starts at line 19 of student.py" in facts(RNN.changed("da.sum(0)", "np.log(da).sum(0)"), "b")


def test_the_code_works_on_its_own_copies_and_prints_once(capsys):
    student = RNN.changed("    return dx,", "    x *= 0; Wh *= 0; dout *= 0; print('done')\n    return dx,")
    inputs = student.inputs
    assert testing.grade(*student.functions(), inputs).passed
    assert all(np.array_equal(inputs[name], x) for name, x in student.inputs.items())
    assert capsys.readouterr().out == "done\n"


@pytest.mark.parametrize(
    ("inputs", "time_axis", "words"),
    [
        ([np.ones(2)], 0, "maps names to arrays"),
        ({"x": "text"}, 0, "x is no array"),
        ({"x": [np.nan]}, 0, "holds NaN"),
        ({"x": [1, 2]}, 0, "nothing to grade"),
        ({}, None, "nothing to grade"),
        ({"x": np.ones(2)}, 1, "no axis of the first input"),
        ({"x": np.ones(20_001)}, 0, "up to 20,000"),
    ],
)
def test_the_markers_own_mistakes_raise(inputs, time_axis, words):
    with pytest.raises((TypeError, ValueError), match=words):
        testing.grade(*RNN.functions(), inputs, time_axis)


# The report


def graded_beside_the_oracle(student):
    """The report, and the true gradients for the dout that backward was first given."""
    forward, backward = student.functions()
    given = []
    report = testing.grade(forward, lambda dout, cache: given.append(dout) or backward(dout, cache), student.inputs)
    return report, student.true_gradients(given[:1])


@pytest.mark.parametrize("student", [RNN, SINE])
def test_the_markers_data_is_the_oracles(student):
    report, true = graded_beside_the_oracle(student.changed("da.sum(0)", "da.mean(0)"))
    for name, verdict in report.verdicts.items():
        np.testing.assert_allclose(verdict.expected, true[name], atol=1e-7)
    assert report.verdicts["b"].error == pytest.approx(1 - 1 / B)
    assert [verdict.status for verdict in report.verdicts.values()] == ["right"] * 4 + ["wrong"]


def test_names_stay_text_in_a_notebook():
    html = testing.grade(lambda x: (x, None), lambda g, _: -g, {"<b>": np.ones(2)}, None)._repr_html_()
    assert "d&lt;b&gt;" in html and "<b>" not in html and "-1 times the right gradient" in html


@pytest.mark.native
def test_the_plot_shows_both_gradients_by_step(tmp_path):
    report, true = graded_beside_the_oracle(RNN.changed(*FORGOTTEN, "da.sum(0)", "da"))
    plot = report.plot()
    right, theirs, difference = (line.get_ydata() for line in plot.figure.axes[0].lines)
    np.testing.assert_allclose(right, np.linalg.norm(true["x"], axis=(0, 2)))
    np.testing.assert_allclose(theirs, np.linalg.norm(report.verdicts["x"].got, axis=(0, 2)))
    assert difference[-1] < 1e-12 < difference[:-1].min()
    np.testing.assert_allclose(plot.figure.axes[2].lines[-1].get_xdata(), true["Wx"].reshape(D * H))
    assert plot.save(tmp_path / "plot.png").exists()

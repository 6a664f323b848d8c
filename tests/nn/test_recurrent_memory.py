"""A layer holds its activations only while a backward pass could need them."""

import pytest

import tinygrad_rnn as tr
from tests.autograd.memory_use import counting_bytes
from tests.nn.recurrent_cases import build, every_kind, parts

STEPS, BATCH, HIDDEN = 200, 16, 32
OUTPUT = STEPS * BATCH * HIDDEN * 4  # bytes


@every_kind
@pytest.mark.parametrize("frozen", [False, True], ids=["no_grad", "frozen"])
def test_nothing_is_saved_when_no_backward_can_follow(kind, frozen):
    layer, x = build(kind, 2, HIDDEN).requires_grad_(not frozen), tr.randn(STEPS, BATCH, 2)
    run = layer if frozen else tr.no_grad()(layer.forward)
    run(x)
    with counting_bytes() as used:
        out, _ = run(x)
        held, peak = used()
    assert not out.requires_grad
    assert held < 1.1 * OUTPUT
    assert peak < 3 * OUTPUT  # the gates of every step would be 4 more


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_the_gates_are_saved_until_backward(kind):
    layer, x = build(kind, 2, HIDDEN), tr.randn(STEPS, BATCH, 2)
    with counting_bytes() as used:
        loss = layer(x)[0].sum()
        before = used()[0]
        loss.backward()
        after = used()[0]
    assert before > 5 * OUTPUT
    assert after < 0.2 * OUTPUT


@every_kind
def test_a_loss_on_a_small_last_state_does_not_hold_the_whole_sequence(kind):
    layer, x = build(kind, 200, 4), tr.randn(500, 1, 200)
    with counting_bytes() as used:
        loss = parts(layer(x)[1])[0].sum()
        loss.backward()
        held = used()[0]
    assert held < x.numpy().nbytes / 4

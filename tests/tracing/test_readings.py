"""Loops whose steps or states are easy to misread. The oracle is the engine's backward(), on retained states."""

from contextlib import nullcontext

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.tracing.runs import along, grads, kept, links, randn, upward, values, weight
from tinygrad_rnn import nn

pytestmark = pytest.mark.filterwarnings("error")
T, BATCH, SIZE = 4, 2, 3


# Which tensor is the state


@pytest.mark.parametrize("depth", [2, 3])
def test_a_memory_that_zigzags_through_a_stack_belongs_to_the_top_cell(depth):
    def cell(weights, x, h, c, memory):
        u, w, v, o = weights
        c, memory = 0.5 * c + tr.tanh(x @ u + h @ w), 0.5 * memory + tr.tanh(x @ u + memory @ v)
        return tr.sigmoid(h @ o) * tr.tanh((c + memory) @ o), c, memory

    stack = [[weight(SIZE, SIZE) for _ in range(4)] for _ in range(depth)]
    memory = randn(BATCH, SIZE)
    hs, cs, tops = [memory] * depth, [memory] * depth, []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            for i, weights in enumerate(stack):
                hs[i], cs[i], memory = cell(weights, hs[i - 1] if i else x, hs[i], cs[i], memory)
            kept(hs[-1], tops)
        tr.stack(tops).sum().backward()
    assert [len(layer.weights) for layer in run.snapshot().layers] == [4] * depth
    np.testing.assert_allclose(run.state_grads(depth - 1), grads(tops))
    assert {link for link in links(run) if link[1] == (0, 1)} == {((0, 0), (0, 1)), ((depth - 1, 0), (0, 1))}


def test_the_position_of_a_window_is_no_layer():
    lower, upper = nn.GRUCell(SIZE, SIZE).double(), nn.GRU(SIZE, SIZE).double()
    move, text = weight(SIZE, 1), randn(5, SIZE)
    h, place, window, windows = None, 0, 0, []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            h = lower(x + window, h)
            place = place + (h @ move).exp()
            windows.append(window := (-((place - tr.arange(5)) ** 2)).exp() @ text)
        (out := upper(tr.stack(windows))[0]).sum().backward()
    np.testing.assert_allclose(run.states(1), out.detach().numpy())


def test_a_cell_whose_state_is_rewritten_from_its_output_is_one_row():
    lstm, head, pool = nn.LSTMCell(SIZE, SIZE).double(), weight(SIZE, SIZE), weight(2 * SIZE, SIZE)
    place, x, h, c, hs, loss = *randn(4, BATCH, SIZE), [], 0
    with tr.trace_steps() as run:
        for _ in range(T):
            h, c = lstm(x, (h, c))
            x = h @ head
            place, loss = place + x, loss + (x**2).sum()
            h = kept(tr.tanh(tr.cat([h, place], 1) @ pool), hs)
        (loss + h.sum()).backward()
    assert len(run.snapshot().layers) == 1
    np.testing.assert_allclose(run.state_grads(), grads(hs))


@pytest.mark.parametrize("marked", [False, True])
def test_a_padding_mask_does_not_swap_h_and_c(marked):
    cell, hs, cs = nn.LSTMCell(SIZE, SIZE).double(), [], []
    h = c = 0 * randn(BATCH, SIZE)
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(T, BATCH, SIZE)):
            with tr.step(t) if marked else nullcontext():
                m = tr.tensor([[1.0], [float(t < 2)]]).double()
                h2, c2 = cell(x, (h, c))
                h, c = kept(m * h2 + (1 - m) * h, hs), kept(m * c2 + (1 - m) * c, cs)
        h.sum().backward()
    np.testing.assert_allclose(run.states()[:, 0], values(hs)[:, 0])
    np.testing.assert_allclose(run.states(state="c")[:, 0], values(cs)[:, 0])
    np.testing.assert_allclose(run.state_grads()[:, 0], grads(hs)[:, 0])


@pytest.mark.parametrize("also", ["a forecast fed back", "the last state kept", "the state before last"])
def test_what_else_a_step_hands_on_is_not_h(also):
    U, W, V, hs = weight(SIZE, SIZE), weight(SIZE, SIZE), weight(SIZE, SIZE), []
    x = randn(BATCH, SIZE)
    h = last = older = 0 * x
    with tr.trace_steps() as run:
        for t in range(T):
            with tr.step(t):
                skip = older @ V if also == "the state before last" else 0
                older, h = h, kept((x @ U + h @ W + skip).tanh(), hs)
                x = x + h @ V if also == "a forecast fed back" else randn(BATCH, SIZE)
                last = tr.where(tr.tensor([[True], [t < 2]]), h, last)
        ((last if also == "the last state kept" else h) + x).sum().backward()
    np.testing.assert_allclose(run.states(), values(hs))
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def test_a_reshaped_state_that_the_last_turn_only_joins_is_a_state():
    W, h, c, hs, outs = weight(4, 4), randn(BATCH, 4), randn(BATCH, 2, 2), [], []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, 4):
            c = c * (x + h @ W).reshape(BATCH, 2, 2).sigmoid()
            h = kept(c.tanh().reshape(BATCH, 4), hs)
            outs.append(tr.cat([h, x], 1))
        (tr.stack(outs) ** 2).sum().backward()
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def two_states(declare):
    W, fast, slow = weight(SIZE, SIZE), [], []
    a = b = randn(BATCH, SIZE)
    with tr.trace_steps() as run:
        for t in range(T):
            with tr.step(t) as s:
                a = kept((a @ W).tanh(), fast)
                b = kept(0.9 * b + 0.1 * a, slow)
                if declare:
                    s.state(slow=b, fast=a)
        b.sum().backward()
    return run, fast, slow


def test_an_average_of_the_states_that_feeds_nothing_back_is_no_state():
    run, fast, _ = two_states(declare=False)
    np.testing.assert_allclose(run.states(), values(fast))
    np.testing.assert_allclose(run.state_grads(), grads(fast))


@pytest.mark.parametrize("built_in", [False, True])
def test_a_leaky_cell_of_one_step_has_two_readings_and_names_the_line_to_add(built_in):
    W, before, cell = weight(SIZE, SIZE), randn(BATCH, SIZE), nn.RNNCell(SIZE, SIZE).double()
    with tr.trace_steps() as run, nullcontext() if built_in else tr.step(0):
        new = cell(randn(BATCH, SIZE), before) if built_in else (before @ W).tanh()
        ((0.9 * before + 0.1 * new) ** 2).sum().backward()
    with pytest.raises(ValueError, match=r"s\.state\(h=h\)"):
        run.states()


@pytest.mark.parametrize("built_in", [False, True])
def test_two_layers_in_one_marked_block_are_two_rows(built_in):
    cell, U, W = nn.GRUCell(SIZE, SIZE).double(), weight(SIZE, SIZE), weight(SIZE, SIZE)
    (low, high), lows, highs = randn(2, BATCH, SIZE), [], []
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(T, BATCH, SIZE)):
            with tr.step(t):
                low = kept(cell(x, low) if built_in else (x + low @ U).tanh(), lows)
                high = kept((low + high @ W).tanh(), highs)
        high.sum().backward()
    np.testing.assert_allclose(run.state_grads(0), grads(lows))
    np.testing.assert_allclose(run.state_grads(1), grads(highs))


def test_a_backward_layer_made_by_flipping_runs_backward_in_time():
    x, forward, backward = randn(T, BATCH, SIZE), nn.GRU(SIZE, 4).double(), nn.GRU(SIZE, 4).double()
    with tr.trace_steps() as run:
        out = tr.cat([forward(x)[0], backward(x.flip(0))[0].flip(0)], -1)
        (losses := (out.sum(-1) ** 2).sum(1)).sum().backward()
    np.testing.assert_allclose(run.states(), out.detach().numpy())
    np.testing.assert_allclose(run.losses(), losses.detach().numpy())


def test_a_layer_on_reversed_data_runs_backward_beneath_a_loop_that_reads_its_flipped_outputs():
    gru, W, reversed_x, z, zs = nn.GRU(SIZE, SIZE).double(), weight(SIZE, SIZE), randn(T, BATCH, SIZE), 0, []
    with tr.trace_steps() as run:
        future = gru(reversed_x)[0].flip(0)
        for t in range(T):
            z = kept(((future[t] + z) @ W).tanh(), zs)
        sum(z.sum() for z in zs).backward()
    np.testing.assert_allclose(run.states(0), future.detach().numpy())
    np.testing.assert_allclose(run.states(1), values(zs))


def test_a_top_layer_whose_outputs_are_flipped_back_runs_backward():
    lower, upper = nn.GRU(SIZE, SIZE).double(), nn.GRU(SIZE, SIZE).double()
    with tr.trace_steps() as run:
        low = lower(randn(T, BATCH, SIZE))[0]
        (high := upper(low.flip(0))[0].flip(0)).sum().backward()
    np.testing.assert_allclose(run.states(0), low.detach().numpy())
    np.testing.assert_allclose(run.states(1), high.detach().numpy())


def test_joining_two_directions_last_states_as_well_does_not_hide_their_directions():
    x, forward, backward = randn(T, BATCH, SIZE), nn.GRU(SIZE, 4).double(), nn.GRU(SIZE, 4).double()
    with tr.trace_steps() as run:
        (ahead, first), (back, second) = forward(x), backward(x.flip(0))
        ((ahead * back.flip(0)).sum() + (first * second).sum()).backward()
    np.testing.assert_allclose(run.states(), tr.cat([ahead, back.flip(0)], -1).detach().numpy())


@pytest.mark.parametrize(("pack", "unpack"), [(tr.cat, lambda state: state.chunk(2)), (tr.stack, tr.unbind)])
def test_two_layers_that_hand_on_one_joined_state_keep_their_steps(pack, unpack):
    U, W, state, lows, highs = weight(SIZE, SIZE), weight(SIZE, SIZE), pack(list(randn(2, BATCH, SIZE))), [], []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            low, high = unpack(state)
            low = kept((x + low @ U).tanh(), lows)
            state = pack([low, kept((low + high @ W).tanh(), highs)])
        highs[-1].sum().backward()
    assert links(run) == along(0, range(T)) | along(1, range(T)) | upward(0, 1, range(T)) | upward(1, "out", [T - 1])
    np.testing.assert_allclose(run.state_grads(1), grads(highs))


def test_a_part_stays_above_the_row_that_it_reads():
    U, W, V, (a, b, c), cs = weight(SIZE, SIZE), weight(SIZE, SIZE), weight(SIZE, SIZE), randn(3, BATCH, SIZE), []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            a, b = (x + a @ U).tanh(), (x + b @ W).tanh()
            c = kept((c + b @ V).tanh(), cs)
        (a + c).sum().backward()
    np.testing.assert_allclose(run.state_grads(1), grads(cs))


def test_a_filters_mean_stands_above_the_covariance_that_sets_its_gain():
    A, mean, cov, means = weight(SIZE, SIZE), randn(BATCH, SIZE), tr.eye(SIZE).double(), []
    with tr.trace_steps() as run:
        for y in randn(T, BATCH, SIZE):
            mean, cov = mean @ A.T, A @ cov @ A.T
            gain = cov.tanh()
            mean, cov = kept(mean + (y - mean) @ gain, means), cov - gain @ cov
        (mean**2).sum().backward()
    assert run.states(0).shape == (T, SIZE, SIZE)
    np.testing.assert_allclose(run.state_grads(1), grads(means))


@pytest.mark.parametrize("layers", [1, 2])
def test_a_decoder_that_starts_afresh_comes_after_what_it_attends_to(layers):
    encoder, decoder = nn.GRU(SIZE, SIZE, layers).double(), nn.GRU(SIZE, SIZE, layers).double()
    with tr.trace_steps() as run:
        memory, queries = encoder(randn(T, SIZE))[0], decoder(randn(2, SIZE))[0]
        (losses := (((queries @ memory.T).softmax(-1) @ memory) ** 2).sum(1)).sum().backward()
    np.testing.assert_allclose(run.losses(), [*[0] * T, *losses.tolist()])
    np.testing.assert_allclose(run.states(-1)[:, 0], tr.cat([memory, queries]).detach().numpy())


def test_a_layer_that_reads_a_flipped_copy_of_anothers_input_runs_backward():
    x, forward, backward = randn(T, BATCH, SIZE), nn.GRU(SIZE, 4).double(), nn.GRU(SIZE, 4).double()
    with tr.trace_steps() as run:
        (ahead, _), (back, _) = forward(x), backward(x.flip(0))
        (ahead[-1] * back[-1]).sum().backward()
    np.testing.assert_allclose(run.states(), tr.cat([ahead, back.flip(0)], -1).detach().numpy())


@pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell])
def test_a_state_may_pass_through_a_matrix_before_its_built_in_cell(kind):
    cell, W, (h, c), hs = kind(SIZE, SIZE).double(), weight(SIZE, SIZE), randn(2, BATCH, SIZE), []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            h, c = cell(x, (h @ W, c)) if kind is nn.LSTMCell else (cell(x, h @ W), c)
            kept(h, hs)
        h.sum().backward()
    assert list(run.snapshot().cells["cell_0_1"].states) == ["h", "c"][: 1 + (kind is nn.LSTMCell)]
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def test_two_directions_that_are_only_set_side_by_side_are_known_by_their_order():
    x, forward, backward = randn(T, BATCH, SIZE), nn.GRU(SIZE, 4).double(), nn.GRU(SIZE, 2).double()
    with tr.trace_steps() as run:
        back = list(range(T))[::-1]
        (losses := (tr.cat([forward(x)[0], backward(x[back])[0][back]], -1) ** 2).sum((1, 2))).sum().backward()
    np.testing.assert_allclose(run.losses(), losses.tolist())


def test_a_mask_on_a_stacked_layers_whole_state_keeps_the_layers_apart():
    lstm, keep, (h, c), outs = nn.LSTM(SIZE, SIZE, 2).double(), tr.rand(T, BATCH, 1) < 0.7, randn(2, 2, BATCH, SIZE), []
    with tr.trace_steps() as run:
        for x, mask in zip(randn(T, 1, BATCH, SIZE), keep):
            out, (h, c) = lstm(x, (mask * h, mask * c))
            outs.append(out[0])
        tr.stack(outs).sum().backward()
    assert links(run) == along(0, range(T)) | along(1, range(T)) | upward(0, 1, range(T)) | upward(1, "out", range(T))
    np.testing.assert_allclose(run.states(1), values(outs))


def test_both_rows_of_a_nested_layer_stand_above_the_layer_that_it_reads():
    inner, W, (h, c), cs = nn.GRUCell(SIZE, SIZE).double(), weight(SIZE, SIZE), randn(2, BATCH, SIZE), []
    with tr.trace_steps() as run:
        for x in nn.GRU(SIZE, SIZE).double()(randn(T, BATCH, SIZE))[0]:
            z = (x + h) @ W
            c = kept(inner(z, c), cs)
            h = z.sigmoid() * c
        h.sum().backward()
    np.testing.assert_allclose(run.state_grads(1), grads(cs))


def test_calls_of_a_function_with_no_matrix_are_steps():
    w, hs = weight(), []

    def unit(x, h):
        return kept((w * h + x).tanh(), hs)

    with tr.trace_steps() as run:
        unit(0.3, unit(0.2, unit(0.1, 0.5))).backward()
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def test_a_declared_state_is_taken_as_it_is():
    run, fast, slow = two_states(declare=True)
    np.testing.assert_allclose(run.states(), values(slow))
    np.testing.assert_allclose(run.state_grads(state="fast"), grads(fast))


def test_a_state_is_declared_by_name():
    with tr.trace_steps(), tr.step(0) as s, pytest.raises(TypeError, match="by name"):
        s.state(h=np.zeros(2))


# Which ops are a step


class Elman(nn.Module):
    def __init__(self):
        self.both, self.head = nn.Linear(2 * SIZE, SIZE).double(), nn.Linear(SIZE, 5).double()

    def forward(self, x, h):
        h = self.both(tr.cat([x, h], -1)).tanh()
        return self.head(h), h


def test_a_module_that_is_called_on_its_own_output_needs_no_mark():
    model, h, hs, losses = Elman(), 0 * randn(BATCH, SIZE), [], []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            logits, h = model(x, h)
            kept(h, hs)
            losses.append(F.cross_entropy(logits, tr.tensor([0, 4])))
        sum(losses).backward()
    assert links(run) == along(0, range(T)) | upward(0, "out", range(T))
    np.testing.assert_allclose(run.state_grads(), grads(hs))
    np.testing.assert_allclose(run.losses(), values(losses))


@pytest.mark.parametrize("marked", [False, True])
def test_two_cells_in_each_step_are_two_rows(marked):
    W, cell = weight(SIZE, SIZE), nn.GRUCell(SIZE, SIZE).double()
    lower, low, high = nn.RNNCell(SIZE, SIZE).double(), randn(BATCH, SIZE), None
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(T, BATCH, SIZE)):
            if marked:
                with tr.step(t):
                    low = (x + low @ W).tanh()
                with tr.step(t):
                    high = cell(low, high)
            else:
                low = lower(x, low)
                high = cell(low, high)
        high.sum().backward()
    assert links(run) == along(0, range(T)) | along(1, range(T)) | upward(0, 1, range(T)) | upward(1, "out", [T - 1])


def test_a_loop_of_bare_ops_goes_on_from_a_layer():
    W, hs = weight(SIZE, SIZE), []
    with tr.trace_steps() as run:
        out, _ = nn.GRU(SIZE, SIZE).double()(randn(T, BATCH, SIZE))
        h = out[-1]
        for _ in range(T):
            h = kept((h @ W).tanh(), hs)
        h.sum().backward()
    assert links(run) == along(0, range(2 * T)) | upward(0, "out", [2 * T - 1])
    np.testing.assert_allclose(run.state_grads(of=W), grads(hs))


def test_a_slow_upper_layer_stands_above_the_steps_that_it_reads():
    fast, slow = nn.GRUCell(SIZE, SIZE).double(), nn.GRUCell(SIZE, SIZE).double()
    low = high = None
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(6, BATCH, SIZE)):
            low = fast(x, low)
            if t % 2:
                high = slow(low, high)
        high.sum().backward()
    assert links(run) == along(0, range(6)) | along(1, [1, 3, 5]) | upward(0, 1, [1, 3, 5]) | upward(1, "out", [5])


@pytest.mark.parametrize(
    "weighing", [lambda states: F.dropout(states, 0.2), lambda states: states * tr.arange(18).reshape(3, 2, 3)]
)
def test_noise_or_fixed_factors_on_the_sub_steps_are_no_targets(weighing):
    cell, h, hs, loss = nn.RNNCell(SIZE, SIZE).double(), None, [], 0
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            inner = []
            for _ in range(3):
                inner.append(h := cell(x, h))
            loss = loss + weighing(tr.stack(inner)).sum()
            hs.append(h)
        loss.backward()
    np.testing.assert_allclose(run.states(), values(hs))


def test_a_run_under_no_grad_that_goes_on_from_the_last_state_is_left_out():
    w = weight(SIZE, SIZE)

    def last_state(xs, h):
        for x in xs:
            h = tr.tanh(x + h @ w)
        return h

    with tr.trace_steps() as run:
        h = last_state(randn(T, BATCH, SIZE), randn(BATCH, SIZE))
        with tr.no_grad():
            target = last_state(randn(2, BATCH, SIZE), h)
        ((h - target) ** 2).sum().backward()
    assert len(run.states()) == T


@pytest.mark.parametrize("is_leaky", [False, True])
def test_two_layers_in_one_function_stay_two_when_their_output_is_fed_back(is_leaky):
    u, v, w_low, w_high, head = (weight(SIZE, SIZE) for _ in range(5))

    def step(x, low, high):
        low = 0.9 * low + x @ u if is_leaky else tr.tanh(x @ u + low @ w_low)
        return low, 0.9 * high + tr.tanh(low) @ v if is_leaky else tr.tanh(low @ v + high @ w_high)

    x, low, high, lows, loss = *randn(3, BATCH, SIZE), [], 0
    with tr.trace_steps() as run:
        for _ in range(T):
            low, high = step(x, low, high)
            x = tr.tanh(high) @ head + (0 if is_leaky else x)
            loss = loss + (x**2).sum()
            lows.append(low)
        loss.backward()
    assert len(run.snapshot().layers) == 2
    np.testing.assert_allclose(run.states(0), values(lows))


def with_gaps(series, declared=False):
    u, w, h, hs = weight(SIZE), weight(SIZE, SIZE), weight(SIZE), []
    with tr.trace_steps() as run:
        for t, x in enumerate(series):
            with tr.step(t) if declared else nullcontext() as step:
                h = kept(0.875 * h if x is None else tr.tanh(w @ h + u * x), hs)
                if declared:
                    step.state(h=h)
        h.sum().backward()
    return run, hs


@pytest.mark.parametrize("series", [(0.5, None, 0.75, None), (None, 0.5, None, 0.75), (0.5, 0.25, None, 0.75)])
def test_turns_that_take_different_branches_hand_on_one_state(series):
    run, hs = with_gaps(series)
    np.testing.assert_allclose(run.states(), values(hs))
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def test_a_branch_that_only_the_last_turn_takes_needs_its_state_declared():
    with pytest.raises(ValueError, match=r"s.state\(h=h\)"):
        with_gaps((0.5, 0.75, None))[0].states()
    run, hs = with_gaps((0.5, 0.75, None), declared=True)
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def test_two_turns_of_which_the_first_has_no_state():
    u, w, h, hs = weight(SIZE), weight(SIZE, SIZE), None, []
    with tr.trace_steps() as run:
        for x in 0.5, 0.25:
            h = kept(tr.tanh(u * x) if h is None else tr.tanh(w @ h + u * x), hs)
        h.sum().backward()
    np.testing.assert_allclose(run.state_grads(), grads(hs))

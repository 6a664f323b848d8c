"""Where layers stand: above what they read step by step, and after all else that they read."""

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import grads, kept, links, randn, values, weight
from tinygrad_rnn import nn

pytestmark = pytest.mark.filterwarnings("error")
T, BATCH, SIZE = 4, 2, 3


def places(run):
    return sorted((layer.depth, layer.columns[0], layer.columns[-1]) for layer in run.snapshot().layers)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("window", [2, T])
def test_runs_over_a_sliding_window_of_forecasts_follow_each_other(window, layers):
    gru, x, outs = nn.GRU(SIZE, SIZE, layers).double(), randn(window, BATCH, SIZE), []
    with tr.trace_steps() as run:
        for _ in range(4):
            outs.append(gru(x)[0])
            x = tr.cat([x[1:], outs[-1][-1:]])
        x.sum().backward()
    assert places(run) == [(depth, 0, 4 * window - 1) for depth in range(layers)]
    np.testing.assert_allclose(run.states(-1), np.concatenate(values(outs)))


def test_a_layer_that_runs_again_over_its_own_outputs_stands_above_itself():
    gru = nn.GRU(SIZE, SIZE).double()
    with tr.trace_steps() as run:
        gru(gru(randn(T, BATCH, SIZE))[0])[0].sum().backward()
    assert places(run) == [(0, 0, T - 1), (1, 0, T - 1)]


@pytest.mark.parametrize("as_state", [False, True])
def test_a_decoder_comes_after_the_whole_of_an_encoder_that_reads_its_source_backward(as_state):
    encoder, decoder = nn.GRUCell(SIZE, SIZE).double(), nn.GRU(SIZE, SIZE).double()
    source, target, h = randn(T, BATCH, SIZE), randn(T, BATCH, SIZE), None
    with tr.trace_steps() as run:
        for t in reversed(range(T)):
            h = encoder(source[t], h)
        out, _ = decoder(target, h[None]) if as_state else decoder(target + h)
        (losses := (out**2).sum((1, 2))).sum().backward()
    np.testing.assert_allclose(run.losses(), [0] * T + losses.tolist())


def test_a_norm_across_time_between_two_layers_leaves_one_above_the_other():
    lower, upper, scale = nn.GRU(SIZE, SIZE).double(), nn.GRU(SIZE, SIZE).double(), weight(SIZE)
    with tr.trace_steps() as run:
        low, _ = lower(randn(T, BATCH, SIZE))
        normal = (low - low.mean((0, 1))) / low.std((0, 1))
        (high := upper(scaled := kept(normal * scale, []))[0]).sum().backward()
    assert places(run) == [(0, 0, T - 1), (1, 0, T - 1)]
    np.testing.assert_allclose(run.states(1), high.detach().numpy())
    np.testing.assert_allclose(run.weight_grads(scale), (scaled.grad * normal).sum(1).detach().numpy())


def test_layers_that_compute_their_matrices_in_each_step_are_rows():
    shared, xs, states = weight(SIZE, SIZE), randn(T, BATCH, SIZE), [[], []]
    with tr.trace_steps() as run:
        for hs in states:
            U, W, h = weight(SIZE, SIZE), weight(SIZE, SIZE), randn(BATCH, SIZE)
            for t in range(T):
                h = kept((xs[t] @ (shared @ U) + h @ (shared @ W)).tanh(), hs)
            xs = tr.stack(hs)
        xs.sum().backward()
    for layer, hs in enumerate(states):
        np.testing.assert_allclose(run.state_grads(layer), grads(hs))


def test_a_backward_pass_by_hand_does_not_turn_time_round():
    W, hs = weight(SIZE, SIZE), [randn(BATCH, SIZE)]
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            kept((x + hs[-1] @ W).tanh(), hs)
        sum(h.sum() for h in hs[1:]).backward()
        dh, dW = 0 * x, 0
        for t in reversed(range(T)):
            da = (dh + 1) * (1 - hs[t + 1] ** 2)
            dh, dW = da @ W.T, dW + hs[t].T @ da
    np.testing.assert_allclose(run.state_grads(), grads(hs[1:]))


def test_a_state_that_changes_its_shape_has_norms():
    W, h, hs = weight(2 * SIZE, SIZE), randn(BATCH, T + 1, SIZE), []
    with tr.trace_steps() as run:
        for _ in range(T):
            h = kept((tr.cat([h[:, :-1], h[:, 1:]], 2) @ W).tanh(), hs)
        h.sum().backward()
    np.testing.assert_allclose(run.state_grad_norms(), [h.grad.norm().item() for h in hs])


def test_what_follows_a_loop_is_no_part_of_a_first_step_before_it():
    weights, x = [weight(SIZE, SIZE) for _ in range(2)], randn(BATCH, SIZE)

    def cell(x, h, W):
        return (x + h @ W).tanh()

    with tr.trace_steps() as run:
        hs = []
        for W in weights:
            hs.append(cell(x, x, W))
        for _ in range(T):
            for i, W in enumerate(weights):
                hs[i] = cell(hs[0] if i else x, hs[i], W)
        hs[1].sum().exp().backward()
    with pytest.raises(ValueError, match="may be one more step"):
        run.losses()


def rnn():
    U, W = weight(SIZE, SIZE), weight(SIZE, SIZE)
    return lambda x, h: (x @ U + h @ W).tanh()


@pytest.mark.parametrize("built_in", [False, True])
def test_a_dialogues_answers_come_after_their_questions_and_keep_their_own_losses(built_in):
    def run_over(cell, xs, h):
        return tr.unroll(cell, xs, h)[0] if built_in else tr.stack([h := cell(x, h) for x in xs])

    encoder, context, decoder, zero, losses = rnn(), rnn(), rnn(), tr.zeros(BATCH, SIZE).double(), []
    with tr.trace_steps() as run:
        g = zero
        for question in randn(2, 3, BATCH, SIZE):
            g = context(run_over(encoder, question, zero)[-1], g)
            losses.append((run_over(decoder, randn(2, BATCH, SIZE), g) ** 2).sum((1, 2)))
        tr.cat(losses).sum().backward()
    assert places(run) == [(0, 0, 7), (0, 3, 9), (1, 2, 7)]
    np.testing.assert_allclose(run.losses(), [0, 0, 0, *losses[0].tolist(), 0, 0, 0, *losses[1].tolist()])


@pytest.mark.parametrize("as_state", [False, True])
def test_the_rows_of_one_loop_stay_together_if_only_the_top_one_reads_an_encoder(as_state):
    encoder, lower, upper, low = rnn(), rnn(), rnn(), randn(BATCH, SIZE)
    with tr.trace_steps() as run:
        _, last = tr.unroll(encoder, randn(T, BATCH, SIZE), low)
        high, context = (last, 0) if as_state else (low, last)
        for x in randn(T, BATCH, SIZE):
            low = lower(x, low)
            high = upper(low + context, high)
        high.sum().backward()
    assert places(run) == [(0, 0, T - 1), (0, T, 2 * T - 1), (1, T, 2 * T - 1)]


def test_two_layers_whose_steps_are_joined_in_all_pairs_both_run_forward():
    sound, text = nn.GRU(SIZE, SIZE).double(), nn.GRU(SIZE, SIZE).double()
    with tr.trace_steps() as run:
        a, b = sound(randn(T, BATCH, SIZE))[0], text(randn(3, BATCH, SIZE))[0]
        (a[:, None] + b).tanh().sum().backward()
    np.testing.assert_allclose(run.states(of=text), b.detach().numpy())


@pytest.mark.parametrize("other", ["makes the data", "makes the targets", "has a vector for each turn"])
def test_a_loop_beside_the_model_is_no_layer_if_it(other):
    model, teacher, A = nn.GRU(SIZE, SIZE).double(), nn.GRU(SIZE, SIZE).double(), randn(SIZE, SIZE)
    with tr.trace_steps() as run:
        x = randn(T, BATCH, SIZE)
        if other == "makes the data":
            s = x[0]
            x = tr.stack([s := (s @ A + noise).sin() for noise in x])
        y = out = model(x)[0]
        if other == "makes the targets":
            with tr.no_grad():
                target = teacher(x)[0]
            y = out - target
        for gain in weight(3, SIZE) if other == "has a vector for each turn" else ():
            y = (y * gain).tanh()
        (losses := (y**2).sum((1, 2))).sum().backward()
    assert places(run) == [(0, 0, T - 1)]
    np.testing.assert_allclose(run.states(), out.detach().numpy())
    np.testing.assert_allclose(run.losses(), losses.tolist())


def test_a_projection_that_every_step_reads_is_split_among_them():
    P, cell, image, start = weight(SIZE, SIZE), rnn(), randn(BATCH, SIZE), randn(BATCH, SIZE)

    def backward(projections, h):
        for features in projections:
            h = cell(features, h)
        h.sum().backward()

    with tr.trace_steps() as run:
        backward([image @ P] * T, start)
    copies = [P.detach().requires_grad_() for _ in range(T)]
    backward([image @ own for own in copies], start)
    np.testing.assert_allclose(run.weight_grads(P), grads(copies))


def test_a_second_batch_comes_after_the_first_ones_decoder():
    encoder, decoder = nn.GRU(SIZE, SIZE), nn.GRU(SIZE, SIZE)
    with tr.trace_steps() as run:
        for x in tr.randn(2, 5, BATCH, SIZE):
            decoder(x[3:], encoder(x[:3])[1])[0].sum().backward()
    assert run.steps(of=encoder).tolist() == [0, 1, 2, 5, 6, 7]
    assert run.steps(of=decoder).tolist() == [3, 4, 8, 9]


@pytest.mark.parametrize("lengths", [(1, 2, 3), (2, 1, 3), (2, 3, 1)])
def test_a_sentence_of_one_word(lengths):
    words, context, g, outs = nn.GRU(SIZE, SIZE).double(), nn.GRUCell(SIZE, SIZE).double(), None, []
    with tr.trace_steps() as run:
        for length in lengths:
            outs.append(words(randn(length, BATCH, SIZE))[0])
            g = context(outs[-1][-1], g)
        g.sum().backward()
    np.testing.assert_allclose(run.states(0), tr.cat(outs).detach().numpy())
    assert run.steps(layer=1).tolist() == (np.cumsum(lengths) - 1).tolist()


@pytest.mark.parametrize("start", [0, None])
def test_layers_whose_first_turn_has_no_state_stand_above_each_other(start):
    x, states = randn(T, BATCH, SIZE), [[], []]
    with tr.trace_steps() as run:
        for vs in states:
            x, v, spikes = x @ weight(SIZE, SIZE), start, []
            for t in range(T):
                v = x[t] + 0 if v is None else 0.5 * v + x[t]
                spikes.append(v.sigmoid())
                v = kept((1 - spikes[-1]) * v, vs)
            x = tr.stack(spikes)
        (x.sum() + sum(vs[-1].sum() for vs in states)).backward()
    assert places(run) == [(0, 0, T - 1), (1, 0, T - 1)]
    assert ((0, 0), (1, 0)) in links(run)
    np.testing.assert_allclose(run.state_grads(1), grads(states[1]))


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("shifts", [(-1, 0, 1), (0, 1, 2), (-2, -1, 0)])
def test_a_convolution_across_time_between_two_layers_leaves_one_above_the_other(shifts, bidirectional):
    lower, upper = (nn.GRU(size, SIZE, bidirectional=bidirectional).double() for size in (SIZE, 2))
    kernel, edge = weight(3, SIZE * (1 + bidirectional), 2), randn(2, BATCH, SIZE * (1 + bidirectional))
    with tr.trace_steps() as run:
        padded = tr.cat([edge, lower(randn(T, BATCH, SIZE))[0], edge])
        mixed = sum(padded[2 + shift : 2 + shift + T] @ own for shift, own in zip(shifts, kernel))
        (losses := (upper(mixed)[0] ** 2).sum((1, 2))).sum().backward()
    assert set(places(run)) == {(0, 0, T - 1), (1, 0, T - 1)}
    np.testing.assert_allclose(run.losses(), losses.tolist())


def test_a_decoder_that_reads_every_step_of_an_encoder_as_long_as_itself_comes_after_it():
    encoder, decoder, across = nn.GRU(SIZE, SIZE).double(), nn.GRU(SIZE, SIZE).double(), weight(T, T)
    with tr.trace_steps() as run:
        code = across @ encoder(randn(T, BATCH, SIZE))[0].flatten(1)
        decoder(code.reshape(T, BATCH, SIZE))[0].sum().backward()
    assert places(run) == [(0, 0, T - 1), (0, T, 2 * T - 1)]


def test_a_decoder_whose_first_step_has_no_context_yet_comes_after_an_encoder_as_long_as_itself():
    encoder, decoder, h, context = nn.GRU(SIZE, SIZE).double(), nn.GRUCell(SIZE, SIZE).double(), None, 0
    with tr.trace_steps() as run:
        keys = encoder(randn(T, BATCH, SIZE))[0]
        for y in randn(T, BATCH, SIZE):
            h = decoder(y + context, h)
            context = (nn.functional.softmax((keys * h).sum(-1, keepdim=True), 0) * keys).sum(0)
        context.sum().backward()
    assert places(run) == [(0, 0, T - 1), (0, T, 2 * T - 1)]


def test_a_word_stands_above_the_last_of_its_letters_in_both_directions():
    letters, words = nn.GRU(2, 2, bidirectional=True).double(), nn.GRU(4, SIZE).double()
    with tr.trace_steps() as run:
        words(tr.stack([letters(randn(length, 2))[1].flatten() for length in (3, 2, 4)]))[0].sum().backward()
    assert run.steps(layer=1).tolist() == [2, 4, 8]


def test_a_cell_whose_state_is_corrected_from_above_stays_below():
    lower, upper = (nn.GRUCell(SIZE, SIZE).double() for _ in range(2))
    correction, low, high, highs = weight(SIZE, SIZE), None, None, []
    with tr.trace_steps() as run:
        for x in randn(T, BATCH, SIZE):
            low = lower(x, low)
            highs.append(high := upper(low, high))
            low = low + high @ correction
        low.sum().backward()
    np.testing.assert_allclose(run.states(1), values(highs))
    assert {link.kind for link in run.snapshot().links if link[:2] == ("cell_1_2", "cell_0_2")} == {"fed back"}


def test_a_layer_that_runs_again_over_every_second_output_stands_above_itself():
    gru = nn.GRU(SIZE, SIZE).double()
    with tr.trace_steps() as run:
        gru(gru(randn(6, BATCH, SIZE))[0][1::2])[0].sum().backward()
    assert places(run) == [(0, 0, 5), (1, 1, 5)]


def test_a_decoder_comes_after_all_that_its_context_is_made_of():
    encoder, decoder, h = nn.GRU(SIZE, SIZE).double(), nn.GRUCell(SIZE, SIZE).double(), None
    with tr.trace_steps() as run:
        states = encoder(randn(T, BATCH, SIZE))[0]
        context = states[0] + states.mean(0)
        for _ in range(3):
            h = decoder(context, h)
        h.sum().backward()
    assert places(run) == [(0, 0, T - 1), (0, T, T + 2)]


def test_a_run_that_scores_the_models_own_choices_comes_after_the_run_that_made_them():
    gru, table = nn.GRU(SIZE, SIZE).double(), randn(SIZE, SIZE)
    with tr.trace_steps() as run:
        chosen = gru(randn(T, BATCH, SIZE))[0].argmax(-1)
        gru(nn.functional.embedding(chosen, table))[0].sum().backward()
    assert places(run) == [(0, 0, 2 * T - 1)]

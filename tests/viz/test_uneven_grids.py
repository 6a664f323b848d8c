"""Step numbers and words in runs that are not one layer over steps 0 to T − 1."""

import re

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn, viz


def text(frames):
    return " ".join(re.sub("<[^<>]*>", "", frame.source) for frame in frames)


def slow_run(steps, scale=1):
    lower, upper, h, g = nn.RNNCell(2, 2), nn.RNNCell(2, 2), None, None
    upper.weight_hh.data *= scale
    with tr.trace_steps() as run:
        for t, x in enumerate(tr.randn(steps, 1, 2)):
            h = lower(x, h)
            g = upper(h, g) if t % 3 == 2 else g
        g.sum().backward()
    return run, upper


def test_a_slow_layers_formulas_name_only_the_states_that_it_has():
    run, upper = slow_run(6)
    assert set(re.findall("h([₁-₉])⁽²⁾", text(viz.walkthrough(run)))) == {"₃", "₆"}
    assert "Step 5 of layer 1" in viz.step(run, 5, of=upper).source


def test_a_slow_layers_distances_are_in_steps_of_the_grid():
    (finding,) = [finding for finding in slow_run(30, scale=0.05)[0].diagnose() if finding.layer == 1]
    assert finding.numbers["distance"] == 29 - 2


def test_each_batch_has_its_own_loss():
    rnn = nn.RNN(2, 2)
    with tr.trace_steps() as run:
        for x in tr.randn(2, 2, 1, 2):
            rnn(x)[0].sum().backward()
    assert re.findall("The loss of chunk (.), steps (...)", text(viz.walkthrough(run)))[-1] == ("2", "3–4")


def test_a_norm_across_time_is_not_called_attention():
    lower, upper = nn.RNN(2, 2), nn.RNN(2, 2)
    with tr.trace_steps() as run:
        low = lower(tr.randn(3, 2, 2))[0]
        upper(low / low.std((0, 1)))[0].sum().backward()
    assert {link.kind for link in run.snapshot().links} == {"state", "input", "context", "output"}


def test_labels_that_fit_only_an_encoder_are_no_targets():
    encoder, decoder = nn.RNN(2, 2), nn.RNN(2, 2)
    with tr.trace_steps() as run:
        decoder(tr.randn(3, 1, 2), encoder(tr.randn(4, 1, 2))[1])[0].sum().backward()
    with pytest.raises(ValueError, match="4 labels, but the run has 3 targets"):
        viz.unrolled(run, targets="wxyz")


def test_a_bound_is_drawn_over_its_own_layers_singular_values():
    pytest.importorskip("matplotlib")
    rnn = nn.RNN(2, 2, num_layers=2)
    with tr.trace_steps() as run:
        rnn(tr.randn(4, 1, 2))
    *_, largest, _ = viz.plot_singular_values(run, rnn.weight_hh_l1).axes.lines
    np.testing.assert_allclose(largest.get_ydata(), run.singular_values(1)[:, 0])


def test_a_share_is_not_filed_under_other_uses_because_its_step_has_no_cell():
    cell, head, h, loss = nn.RNNCell(2, 2), nn.Linear(2, 2), None, 0
    with tr.trace_steps() as run:
        for t, x in enumerate(tr.randn(4, 1, 2)):
            h = h if t == 2 else cell(x, h)
            loss = loss + head(h).sum()
        loss.backward()
    with pytest.raises(ValueError, match="keeps its old state"):
        viz.walkthrough(run, weight=head.weight)


def test_a_head_that_reads_the_input_beside_the_state_is_not_said_to_read_the_state():
    u, v, h, loss = nn.Linear(5, 3), nn.Linear(5, 2), tr.zeros(1, 3), 0
    with tr.trace_steps() as run:
        for x in tr.randn(3, 1, 2):
            both = tr.cat([x, h], 1)
            h = tr.tanh(u(both))
            loss = loss + nn.functional.cross_entropy(v(both), tr.tensor([1]))
        loss.backward()
    assert set(re.findall("W′ (.)[₀-₉]", text(viz.walkthrough(run)))) == {"u"}


def test_steps_with_weights_of_their_own_are_not_said_to_share_them():
    cells, h = [nn.Linear(2, 2) for _ in range(3)], tr.randn(2)
    with tr.trace_steps() as run:
        for t, cell in enumerate(cells):
            with tr.step(t):
                h = tr.tanh(cell(h))
    assert "same weights" not in viz.unrolled(run, gradients=False).source
    assert "same weights" in viz.unrolled(slow_run(6)[0], gradients=False).source


def test_attention_with_a_softmax_written_by_hand_is_called_attention():
    encoder, decoder = nn.RNN(2, 2), nn.RNNCell(2, 2)
    with tr.trace_steps() as run:
        keys, (h,) = encoder(tr.randn(3, 1, 2))
        for _ in range(3):
            powers = (keys * h).sum(-1, keepdim=True).exp()
            h = decoder((powers / powers.sum(0) * keys).sum(0), h)
        h.sum().backward()
    assert {link.kind for link in run.snapshot().links if link[:2] == ("cell_0_0", "cell_0_5")} == {"attention"}


def test_a_second_batchs_context_is_not_called_fed_back():
    encoder, decoder = nn.RNN(2, 2), nn.RNN(2, 2)
    with tr.trace_steps() as run:
        for source, target in tr.randn(2, 2, 3, 1, 2):
            decoder(target + encoder(source)[1])[0].sum().backward()
    assert {link.kind for link in run.snapshot().links} == {"state", "context", "output"}

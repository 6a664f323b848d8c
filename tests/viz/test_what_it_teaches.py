"""Grids that could teach something false, and the other forms of the grid."""

import re
from itertools import combinations

import numpy as np
import pytest

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.tracing.runs import classify, randn
from tests.viz.dot import NUMBER, edges, ends_in, nodes, statements
from tinygrad_rnn import nn, viz


def test_each_attention_link_shows_its_own_gradient_and_an_argmax_none():
    encoder, decoder = nn.GRUCell(3, 4).double(), nn.GRUCell(8, 4).double()
    words, head = nn.Embedding(5, 4).double(), nn.Linear(4, 5).double()
    h, memory, read, token, loss = None, [], [], tr.tensor(0), 0
    with tr.trace_steps() as run:
        for x in randn(3, 3):
            memory.append(h := encoder(x, h))
        for target in 1, 2:
            read.append(keys := tr.stack(memory))
            keys.retain_grad()
            h = decoder(tr.cat([words(token), F.softmax(keys @ h, 0) @ keys]), h)
            logits = head(h)
            loss, token = loss + F.cross_entropy(logits, target), logits.argmax()
        loss.backward()
    figure = viz.unrolled(run)
    assert set(nodes(figure, "cell")) == {f"cell_0_{t}" for t in range(5)}
    shown = {(arrow.name, arrow.head): arrow.attributes["tooltip"].split()[-1] for arrow in edges(figure, "gradient")}
    for t, k in (3, 0), (3, 1), (4, 0), (4, 1), (4, 2):
        assert ends_in(shown[f"cell_0_{t}", f"cell_0_{k}"], np.linalg.norm(read[t - 3].grad[k].numpy()))
    assert ("output_3", "cell_0_4") in {(arrow.name, arrow.head) for arrow in edges(figure, "forward")}
    assert ("cell_0_4", "output_3") not in shown


def test_one_number_for_each_step_is_no_loss_until_backward():
    with tr.trace_steps() as run:
        nn.Linear(4, 1).double()(nn.RNN(3, 4).double()(randn(3, 3))[0])
    figure = viz.unrolled(run)
    assert (len(nodes(figure, "output")), len(nodes(figure, "loss"))) == (3, 0)


def test_a_cut_that_only_h_meets_is_not_called_truncation():
    cell, state = nn.LSTMCell(3, 4).double(), None
    with tr.trace_steps() as run:
        for t, x in enumerate(randn(4, 3)):
            state = cell(x, (state[0].detach(), state[1]) if t == 2 else state)
        state[0].sum().backward()
    assert "A partial cut" in viz.unrolled(run).source


def test_the_gradient_of_an_ended_row_is_shown_apart():
    rnn = nn.RNN(3, 4).double()
    with tr.trace_steps() as run:
        (3 * rnn(randn(3, 2, 3), lengths=[3, 1])[1]).sum().backward()
    cells = nodes(viz.unrolled(run), "cell").values()
    held = [[line for line in cell.lines if line.startswith("held")] for cell in cells]
    assert held[0] == []
    assert ends_in(*held[1], np.linalg.norm([3] * 4))


def test_one_tensor_as_both_starts_gets_no_number_of_either():
    cell, zeros = nn.LSTMCell(3, 4).double(), 0 * randn(4)
    with tr.trace_steps() as run:
        tr.unroll(cell, randn(2, 3), (zeros, zeros))[0].sum().backward()
    figure = viz.unrolled(run)
    assert len(nodes(figure, "start")) == 2
    assert not [arrow for arrow in edges(figure, "gradient") if arrow.head.startswith("start")]


def test_values_are_the_first_rows_signed_numbers():
    rnn, upstream = nn.RNN(3, 2).double(), randn(2, 2)
    with tr.trace_steps() as run:
        out, _ = rnn(randn(3, 2, 3))
        (out[-1] * upstream).sum().backward()
    _, state, gradient, _ = nodes(viz.unrolled(run, values=True), "cell")["cell_0_2"].lines
    assert ends_in(state.replace("−", "-"), *out[-1, 0].tolist())
    assert ends_in(gradient.replace("−", "-"), *upstream[0].tolist())


def test_a_dark_grid_has_light_text_and_the_same_words():
    run = classify(nn.LSTM(3, 4).double(), window=2)[0]
    light, dark = viz.unrolled(run), viz.unrolled(run, theme="dark")
    assert [item.lines for item in statements(dark)] == [item.lines for item in statements(light)]

    def brightness(colour):
        return sum(bytes.fromhex(colour)) / 3 / 255

    assert brightness(re.search('bgcolor="#(\\w{6})"', dark.source)[1]) < 0.2
    cells = "".join(line for line in dark.source.splitlines() if 'class="cell"' in line)
    assert min(map(brightness, re.findall('FONT[^>]* COLOR="#(\\w{6})"', cells))) > 0.5


@pytest.mark.native
def test_four_compact_steps_are_legible_in_a_column_of_a_paper(tmp_path):
    figure = viz.unrolled(classify(nn.RNN(3, 4, 2).double(), window=2)[0], "hell", targets="ello", compact=True)
    svg = figure.save(tmp_path / "grid.svg").read_text(encoding="utf-8")
    shrunk = (8.5 / 2.54 * 72) / float(re.search(f'<svg width="({NUMBER})pt"', svg)[1])
    assert shrunk * min(map(float, re.findall(f'font-size="({NUMBER})"', svg))) >= 6


def test_a_join_of_x_and_h_that_the_output_also_reads_is_part_of_the_cell():
    class Cell(nn.Module):
        def __init__(self):
            self.to_state, self.to_output = nn.Linear(5, 3), nn.Linear(5, 2)

        def forward(self, x, h):
            both = tr.cat([x, h], 1)
            return self.to_output(both), self.to_state(both)

    cell, h, loss = Cell(), tr.zeros(1, 3), 0
    with tr.trace_steps() as run:
        for x in tr.randn(3, 1, 2):
            y, h = cell(x, h)
            loss = loss + y.sum()
        loss.backward()
    assert [box.lines[0] for box in nodes(viz.step(run, 1), "input").values()] == ["xₜ", "hₜ₋₁"]


def test_a_run_under_no_grad_has_no_gradient_to_stop():
    with tr.trace_steps() as run, tr.no_grad():
        nn.Linear(4, 2)(nn.GRU(3, 4)(tr.randn(3, 3))[0])
    assert {link.passage for link in run.snapshot().links} == {"open"}


def test_the_zeros_that_a_memory_is_written_into_are_no_input_and_give_no_direction():
    encoder, decoder, memory, h = nn.GRUCell(2, 3), nn.GRUCell(3, 3), tr.zeros(4, 3), None
    with tr.trace_steps() as run:
        for t, x in enumerate(tr.randn(2, 1, 2)):
            h = encoder(x, h)
            memory[t] = h[0]
        for _ in range(2):
            h = decoder(F.softmax(h @ memory.T, 1) @ memory, h)
    assert set(nodes(viz.unrolled(run), "input")) == {"input_0", "input_1"}
    assert [band.reverse for band in run.snapshot().layers] == [False, False]


def test_no_two_boxes_overlap_and_each_arrow_runs_between_its_own():
    lstm = nn.LSTM(3, 4, 2, bidirectional=True).double()
    figure = viz.unrolled(classify(lstm, steps=3)[0])
    boxes = {name: box for kind in ("cell", "loss", "input", "start") for name, box in nodes(figure, kind).items()}

    def corners(box):
        centre = np.array(re.findall(NUMBER, box.attributes["pos"]), float)
        half = 36 * np.array([box.attributes["width"], box.attributes["height"]], float)
        return centre - half, centre + half

    for (low, high), (other_low, other_high) in combinations(map(corners, boxes.values()), 2):
        assert (high <= other_low).any() or (other_high <= low).any()
    for arrow in edges(figure, "forward"):
        ends = np.array([corners(boxes[name]) for name in (arrow.name, arrow.head)]).reshape(-1, 2)
        points = np.array(re.findall(NUMBER, arrow.attributes["pos"]), float).reshape(-1, 2)
        assert (ends.min(0) - 1 <= points).all() and (points <= ends.max(0) + 1).all()


def test_a_decoder_that_joins_its_word_with_a_context_still_has_an_input():
    encoder, decoder, h = nn.GRU(2, 3), nn.GRUCell(5, 3), None
    with tr.trace_steps() as run:
        context = encoder(tr.randn(2, 2))[1][0]
        for word in tr.randn(2, 2):
            h = decoder(tr.cat([word, context]), h)
    assert set(nodes(viz.unrolled(run), "input")) == {f"input_{t}" for t in range(4)}

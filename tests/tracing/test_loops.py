"""A step is one turn of a loop, however the loop is written and whatever the turn computes.

The oracle runs the same program with no trace, and with a copy of each weight for each step.
"""

import asyncio
from contextlib import nullcontext
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np
import pytest

import tinygrad_rnn as tr
from tests.tracing.runs import grads, kept, randn, values, weight
from tinygrad_rnn import viz

pytestmark = pytest.mark.filterwarnings("error")
T = SIZE = 3  # and so is the batch, so that no shape gives a hint


class Model:
    """A program takes its weights from here, and says what its states and its losses are."""

    def __init__(self, untied):
        tr.manual_seed(0)
        self.shared = {name: weight(SIZE, SIZE) for name in "UWV"}
        self.copies = [{n: w.detach().requires_grad_() for n, w in self.shared.items()} for _ in range(T)]
        self.weights = self.copies if untied else [self.shared] * T
        self.xs, self.start, self.states, self.losses = randn(T, SIZE, SIZE), randn(SIZE, SIZE), [], [0 * randn()] * T

    def cell(self, t, h):
        return self.state((self.xs[t] @ self.weights[t]["U"] + h @ self.weights[t]["W"]).tanh())

    def state(self, h):
        return kept(h, self.states)

    def score(self, t, h):
        self.losses[t] = self.losses[t] + ((h @ self.weights[t]["V"]) ** 2).sum()

    def score_all(self, hs):
        for t, h in enumerate(hs):
            self.score(t, h)


def a_for_loop(m):
    h = m.start
    for t in range(T):
        h = (m.xs[t] @ m.weights[t]["U"] + h @ m.weights[t]["W"]).tanh()
        m.score(t, m.state(h))


def a_while_loop(m):
    h, t = m.start, 0
    while t < T:
        h = m.cell(t, h)
        m.score(t, h)
        t += 1


def continue_break_and_try(m):
    h, t = m.start, -1
    while True:
        t += 1
        try:
            h = m.cell(t, h)
            raise KeyError
        except KeyError:
            m.score(t, h)
        if t < T - 1:
            continue
        break


def a_comprehension(m):
    h = m.start
    m.score_all([h := m.cell(t, h) for t in range(T)])


def a_generator(m):
    def states(h):
        for t in range(T):
            yield (h := m.cell(t, h))

    m.score_all(states(m.start))


def recursion(m):
    def state(t):
        return m.start if t < 0 else m.cell(t, state(t - 1))

    state(T - 1)
    m.score_all(m.states)


def accumulated(m):
    m.score_all(list(accumulate(range(T), lambda h, t: m.cell(t, h), initial=m.start))[1:])


def reduced(m):
    reduce(lambda h, t: m.cell(t, h), range(T), m.start)
    m.score_all(m.states)


def written_out(m):
    first = m.cell(0, m.start)
    second = m.cell(1, first)
    m.score_all([first, second, m.cell(2, second)])


def calls_before_and_after_the_loop(m):
    h = m.cell(0, m.start)
    for t in range(1, T - 1):
        h = m.cell(t, h)
    m.cell(T - 1, h)
    m.score_all(m.states)


def a_first_call_before_the_loop(m):
    h = m.cell(0, m.start)
    for t in range(1, T):
        h = m.cell(t, h)
    m.score_all(m.states)


def a_last_call_after_the_loop(m):
    h = m.start
    for t in range(T - 1):
        h = m.cell(t, h)
        m.score(t, h)
    m.score(T - 1, m.cell(T - 1, h))


def a_coroutine(m):
    async def steps(h):
        for t in range(T):
            h = m.cell(t, h)
            await asyncio.sleep(0)
            m.score(t, h)

    list(steps(m.start).__await__())  # with no event loop, as a browser's is running already


def another_branch_at_each_turn(m):
    h = m.start
    for t in range(T):
        if t % 2:
            h = (m.xs[t] @ m.weights[t]["U"] + h @ m.weights[t]["W"]).tanh()
        else:
            h = (m.xs[t] + h @ m.weights[t]["W"]).sigmoid()
        m.score(t, m.state(h))


def a_rate_network(m):
    v = m.start
    for t in range(T):
        v = m.state(0.8 * v + 0.2 * (v.tanh() @ m.weights[t]["W"] + m.xs[t] @ m.weights[t]["U"]))
        m.score(t, v)


def chunks_around_it(m):
    h = m.start
    for chunk in range(2), range(2, T):
        for t in chunk:
            h = m.cell(t, h)
            m.score(t, h)


def a_loop_over_gates_inside_it(m):
    h = m.start
    for t in range(T):
        gate, candidate = [m.xs[t] + h @ m.weights[t][name] for name in "UW"]
        h = m.state(gate.sigmoid() * candidate.tanh())
        m.score(t, h)


def a_solvers_sub_steps(m):
    h = m.start
    for t in range(T):
        drive = m.xs[t] @ m.weights[t]["U"]
        for _ in range(4):
            h = h + 0.25 * ((drive + h @ m.weights[t]["W"]).tanh() - h)
        m.score(t, m.state(h))


def sub_steps_that_read_their_times(m):
    h = m.start
    for t in range(T):
        times = tr.linspace(t, t + 1, 4)
        for start, end in pairwise(times):
            h = h + (end - start) * (h @ m.weights[t]["V"]).tanh()
        h = m.cell(t, h)
        m.score(t, h)


def sub_steps_on_a_detached_output(m):
    h = m.start
    for t in range(T):
        drive = h.detach() @ m.weights[t]["U"]
        for _ in range(2):
            h = (drive + h @ m.weights[t]["W"]).tanh()
        m.score(t, m.state(h))


def hops_over_the_same_graphs_in_each_step(m):
    h, graphs = m.start, list(m.xs.sin())
    for t in range(T):
        h = h + m.xs[t] @ m.weights[t]["U"]
        for graph in graphs:
            h = graph @ h
        h = m.state((h @ m.weights[t]["W"]).tanh())
        m.score(t, h)


def a_chunk_that_ends_on_its_own_output(m):
    h = m.start
    for chunk in range(2), range(2, T):
        for t in chunk:
            x = h.detach() @ m.weights[t]["V"] if t == 1 else m.xs[t]
            h = m.state((x @ m.weights[t]["U"] + h @ m.weights[t]["W"]).tanh())
            m.score(t, h - m.xs[t])


def a_state_that_is_filled_block_by_block(m):
    h = m.start
    for t in range(T):
        new = tr.zeros_like(h)
        for k in range(SIZE):
            new[:, k] = (m.xs[t, :, k] + h[:, k:] @ m.weights[t]["W"][k:, k]).tanh() if t % (k + 1) == 0 else h[:, k]
        h = m.state(new)
        m.score(t, h)


def a_constant_in_each_turns_loss(m):
    h = m.start
    for t in range(T):
        h = m.cell(t, h)
        m.losses[t] = (h**2).sum() + 10


def a_linear_term_from_the_step_before(m):
    h = m.start
    hs = tr.stack([h := m.cell(t, h) for t in range(T)])
    m.losses = list((hs**2 + tr.cat([m.start[None], hs[:-1]]) - 1).sum((1, 2)))


def a_scan_with_no_weight(m):
    drives = tr.stack([m.xs[t] @ m.weights[t]["U"] for t in range(T)])
    gates, h = drives.sigmoid(), m.start
    for t in range(T):
        h = m.state(gates[t] * h + drives[t])
    m.score_all(m.states)


def a_scan_whose_first_turn_only_reshapes(m):
    h = None
    for drive in tr.stack([m.xs[t] @ m.weights[t]["U"] for t in range(T)]).split(1):
        h = drive if h is None else drive + drive.sigmoid() * h
        h = m.state(h.view(SIZE, SIZE))
    m.score_all(tr.stack(m.states))


def a_state_that_is_reshaped(m):
    h = m.start
    for t in range(T):
        new = (m.xs[t] @ m.weights[t]["U"] + h @ m.weights[t]["W"]).view(-1, SIZE, 1).tanh()
        h = m.state(new.view(SIZE, SIZE))
    m.score_all(tr.stack(m.states))


def a_slice_of_all_of_the_state_is_handed_on(m):
    h = m.start
    for t in range(T):
        out = m.cell(t, h)
        h = out[-SIZE:]
        m.score(t, out)


def a_score_before_the_update(m):
    h = m.start
    for t in range(T):
        m.score(t, h + m.xs[t])
        h = m.cell(t, h)
    m.score(T - 1, h)


def a_detached_target(m):
    h = m.start
    hs = [h := m.cell(t, h) for t in range(T)]
    for t in range(T):
        m.score(t, hs[t] - hs[min(t + 1, T - 1)].detach() / 2)


def a_counter_beside_the_state(m):
    h, count = m.start, tr.zeros(SIZE, 1).double()
    for t in range(T):
        count = count + 1
        h = m.state((m.xs[t] @ m.weights[t]["U"] + h @ m.weights[t]["W"] / count).tanh())
        m.score(t, h)


def a_penalty_on_a_weight_in_each_turn(m):
    h = m.start
    for t in range(T):
        h = m.cell(t, h)
        m.score(t, h)
        m.losses[t] = m.losses[t] + (m.weights[t]["W"] ** 2).sum()


def a_weight_that_each_turn_normalises(m):
    h = m.start
    for t in range(T):
        W = m.weights[t]["W"] / m.weights[t]["W"].norm()
        h = m.state((m.xs[t] @ m.weights[t]["U"] + h @ W).tanh())
        m.score(t, h)


def padding_and_a_pooled_loss(m):
    h, is_real = m.start, (tr.arange(T)[:, None] < tr.tensor([3, 1, 2]))[..., None]
    for t in range(T):
        h = m.state(tr.where(is_real[t], (m.xs[t] @ m.weights[t]["U"] + h @ m.weights[t]["W"]).tanh(), h))
    pooled = (tr.stack(m.states) * is_real).sum(0) / is_real.sum(0)
    for row, last_step in enumerate([2, 0, 1]):
        m.score(last_step, pooled[row])


def only_the_first_state_learns(m):
    h, W = m.start.requires_grad_(), m.shared["W"].detach()
    for t in range(T):
        h = m.state((m.xs[t] + h @ W.T).tanh())
        m.losses[t] = (h**2).sum()


def reflections_inside_each_step(m):
    h, vectors = m.start, tr.nn.Parameter(m.xs[0].sin())
    for t in range(T):
        for v in vectors:
            h = h - 2 * (h @ v)[:, None] * v / (v @ v)
        h = m.cell(t, h)
        m.score(t, h)


def neurons_one_by_one_inside_each_step(m):
    h, rows = m.start, tr.nn.Parameter(m.xs.sin())
    for t in range(T):
        a, x = h, m.xs[t]
        for i in range(3):
            a = (a + x @ rows[i]).tanh()
        h = m.cell(t, a)
        m.score(t, h)


def no_weight_and_no_input(m):
    h = m.start.requires_grad_()
    for t in range(T):
        h = m.state((2 * h).sin())
        m.losses[t] = (h**2).sum()


PROGRAMS = [
    a_for_loop, a_while_loop, continue_break_and_try, a_comprehension, a_generator, recursion, accumulated, reduced,
    written_out, chunks_around_it, a_loop_over_gates_inside_it, a_solvers_sub_steps, a_scan_with_no_weight,
    a_scan_whose_first_turn_only_reshapes, a_state_that_is_reshaped, a_slice_of_all_of_the_state_is_handed_on,
    a_score_before_the_update, a_detached_target, a_counter_beside_the_state, a_penalty_on_a_weight_in_each_turn,
    a_weight_that_each_turn_normalises, padding_and_a_pooled_loss, calls_before_and_after_the_loop,
    a_first_call_before_the_loop, a_last_call_after_the_loop, a_coroutine, another_branch_at_each_turn, a_rate_network,
    sub_steps_that_read_their_times, hops_over_the_same_graphs_in_each_step, a_chunk_that_ends_on_its_own_output,
    a_state_that_is_filled_block_by_block, a_constant_in_each_turns_loss, a_linear_term_from_the_step_before,
    sub_steps_on_a_detached_output, only_the_first_state_learns, no_weight_and_no_input, reflections_inside_each_step,
    neurons_one_by_one_inside_each_step,
]  # fmt: skip


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_step_has_its_own_state_loss_and_shares(program):
    model, oracle = Model(untied=False), Model(untied=True)
    with tr.trace_steps() as run:
        program(model)
        sum(model.losses).backward()
    program(oracle)
    sum(oracle.losses).backward()

    assert [list(cell.states) for cell in run.snapshot().cells.values()] == [["h"]] * T
    np.testing.assert_allclose(run.states(), values(oracle.states))
    np.testing.assert_allclose(run.state_grads(), grads(oracle.states))
    np.testing.assert_allclose(run.grads("h"), grads(oracle.states))
    np.testing.assert_allclose(run.losses(), [loss.item() for loss in oracle.losses])
    for name in (name for name, shared in model.shared.items() if shared.grad is not None):
        shares = [np.zeros((SIZE, SIZE)) if own[name].grad is None else own[name].grad.numpy() for own in oracle.copies]
        np.testing.assert_allclose(run.weight_grads(model.shared[name]), shares, atol=1e-12)


def test_two_directions_in_one_loop_go_by_its_turns():
    model, W, backward = Model(untied=False), weight(SIZE, SIZE), []
    first = second = model.start
    with tr.trace_steps() as run:
        for t in range(T):
            first = model.state((model.xs[t] + first @ W).tanh())
            second = kept((model.xs[-1 - t] + second @ W).tanh(), backward)
        (first * second).sum().backward()
    np.testing.assert_allclose(run.state_grads(), np.concatenate([grads(model.states), grads(backward)], -1))


def test_a_loop_over_the_batch_inside_each_turn():
    W, xs, hs = weight(SIZE, SIZE), randn(T, 4, SIZE), list(randn(4, SIZE))

    def backward(weights, hs):
        for x, own in zip(xs, weights):
            hs = [(row + h @ own).tanh() for row, h in zip(x, hs)]
        sum(hs).sum().backward()

    with tr.trace_steps() as run:
        backward([W] * T, hs)
    backward(copies := [W.detach().requires_grad_() for _ in xs], hs)
    np.testing.assert_allclose(run.weight_grads(W), grads(copies))


@pytest.mark.parametrize("is_first", [False, True])
def test_a_step_that_is_written_out_beside_its_loop_has_two_readings(is_first):
    W, h = weight(SIZE, SIZE), randn(2, SIZE)
    with tr.trace_steps() as run:
        h = (h @ W).tanh() if is_first else h
        for x in randn(T, 2, SIZE):
            h = (x + h @ W).tanh()
        (h if is_first else (h @ W).tanh()).sum().backward()
    with pytest.raises(ValueError, match="and around that line if it is one"):
        run.weight_grads(W)


def test_a_first_state_that_is_made_with_the_loops_input_weight_has_two_readings():
    U, W, xs = weight(SIZE, SIZE), weight(SIZE, SIZE), randn(T, 2, SIZE)
    with tr.trace_steps() as run:
        h = (xs[0] @ U).tanh()
        for x in xs[1:]:
            h = (x @ U + h @ W).tanh()
        h.sum().backward()
    with pytest.raises(ValueError, match=r"h = \(xs\[0\] @ U\)\.tanh\(\)"):
        run.weight_grads(U)


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("idle", range(T))
def test_a_turn_that_keeps_the_old_state_is_a_step_with_its_own_loss(idle, marked):
    def chunk(m, h, start):
        for t in range(T):
            with tr.step(start + t) if marked else nullcontext():
                h = h if t == idle else m.cell(t, h)
                m.score(t, h)
        return h.detach()

    models, oracles = [Model(untied=False) for _ in "ab"], [Model(untied=True) for _ in "ab"]
    models[1].weights = models[0].weights
    with tr.trace_steps() as run:
        chunk(models[1], chunk(models[0], models[0].start, 0), T)
        sum(loss for model in models for loss in model.losses).backward()
    chunk(oracles[1], chunk(oracles[0], oracles[0].start, 0), T)
    sum(losses := [loss for oracle in oracles for loss in oracle.losses]).backward()

    assert run.steps().tolist() == [t for t in range(2 * T) if t % T != idle]
    assert ("only 4 of steps" in str(run)) and f"output_{T + idle}" in viz.unrolled(run).source
    np.testing.assert_allclose(run.losses(), values(losses))
    shares = grads(own["V"] for oracle in oracles for own in oracle.copies)
    np.testing.assert_allclose(run.weight_grads(models[0].shared["V"]), shares)


@pytest.mark.parametrize("how", ["targets", "targets in a loop", "outputs fed back", "one target"])
def test_an_inner_loop_that_is_given_one_input_is_over_time_if_each_turn_has_more_of_its_own(how):
    W, V, h, hs = weight(SIZE, SIZE), weight(SIZE, SIZE), randn(2, SIZE), []
    with tr.trace_steps() as run:
        for x in randn(2, 2, SIZE):
            ys = []
            for _ in range(3):
                h = kept((x + h @ W).tanh(), hs)
                ys.append(h @ V)
                x = ys[-1] if how == "outputs fed back" else x
            wanted = randn(3, 2, SIZE) if "targets" in how else randn(2, SIZE).expand(3, 2, SIZE)
            errors = tr.stack([y - own for y, own in zip(ys, wanted)]) if "loop" in how else tr.stack(ys) - wanted
            (errors**2).sum().backward()
            h = h.detach()
    np.testing.assert_allclose(run.state_grads(), grads(hs[2::3] if how == "one target" else hs))


@pytest.mark.parametrize("loop", ["over layers", "of discounted rewards"])
def test_not_every_loop_is_over_time(loop):
    h, rewards = randn(2, SIZE), randn(T, 2, SIZE)
    with tr.trace_steps() as run:
        for t in range(T):
            h = (h @ weight(SIZE, SIZE)).tanh() if loop == "over layers" else rewards[-1 - t] + 0.9 * h
        (h @ weight(SIZE, 1)).sum().backward()
    with pytest.raises(ValueError, match="The trace is empty"):
        run.states()


def test_a_loop_at_the_top_of_a_script_or_a_notebooks_cell():
    model = Model(untied=False)
    script = "with tr.trace_steps() as run:\n    for x in m.xs:\n        h = m.state((x + h @ W).tanh())"
    exec(script, names := {"tr": tr, "m": model, "h": model.start, "W": weight(SIZE, SIZE)})
    np.testing.assert_allclose(names["run"].states(), values(model.states))


def test_a_score_that_reads_no_step_is_a_remainder_even_before_the_sum_over_the_batch():
    model, oracle = Model(untied=False), Model(untied=True)
    with tr.trace_steps() as run:
        a_for_loop(model)
        gold = model.shared["W"][[0, 1, 1], [1, 1, 2]] * 2
        (model.states[-1].logsumexp(1) - gold).sum().backward()
    a_for_loop(oracle)
    oracle.states[-1].logsumexp(1).sum().backward()
    with pytest.warns(UserWarning, match="from no step"):
        np.testing.assert_allclose(run.weight_grads(model.shared["W"]), grads(own["W"] for own in oracle.copies))
    np.testing.assert_allclose(run.weight_grad_remainder(model.shared["W"]), [[0, -2, 0], [0, -2, -2], [0, 0, 0]])
    assert f"{-gold.sum().item():.4g} at no step" in str(run)


@pytest.mark.parametrize("inputs", ["tokens that come again", "numbers that each chunk scales"])
def test_chunks_of_plain_inputs_are_no_sub_steps(inputs):
    shape = (SIZE,) if "tokens" in inputs else ()
    E, w, h, hs = weight(5, *shape), weight(*shape), randn(*shape), []
    with tr.trace_steps() as run:
        for chunk in [1, 2, 3], [4, 2, 3]:
            for x in chunk if shape else 2 * E[chunk]:
                h = kept(((E[x] if shape else x) + h * w).tanh(), hs)
        h.sum().backward()
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def test_chunks_of_a_loop_with_no_input_are_known_by_their_cuts():
    W, h, hs = weight(SIZE, SIZE), randn(2, SIZE), []
    with tr.trace_steps() as run:
        for _ in range(3):
            for _ in range(4):
                h = kept((h @ W).tanh(), hs)
            h.sum().backward()
            h = h.detach()
    np.testing.assert_allclose(run.state_grads(), grads(hs))


def test_a_logged_perplexity_is_not_the_loss():
    model = Model(untied=False)
    with tr.trace_steps() as run:
        a_for_loop(model)
        (sum(model.losses) / T).exp()
    np.testing.assert_allclose(run.losses(), values(model.losses) / T)


def test_a_batch_that_shrinks_is_padded():
    W, h, hs = weight(SIZE, SIZE), randn(3, SIZE), []
    with tr.trace_steps() as run:
        for rows in 3, 2, 2, 1:
            h = kept((randn(rows, SIZE) + h[:rows] @ W).tanh(), hs)
        sum(h.sum() for h in hs).backward()
    for state, grad, h in zip(run.states(), run.state_grads(), hs, strict=True):
        np.testing.assert_allclose(state[: len(h)], h.detach().numpy())
        np.testing.assert_allclose(grad, np.pad(h.grad.numpy(), [(0, 3 - len(h)), (0, 0)]))
    np.testing.assert_allclose(run.states()[-1, 2], hs[0][2].detach().numpy())


def test_print_shows_what_was_recorded():
    model = Model(untied=False)
    model.shared["W"].named("W_hh")
    with tr.trace_steps() as run:
        a_for_loop(model)
        (loss := sum(model.losses)).backward()
    assert all(words in str(run) for words in ("3 step(s)", "state h (3, 3)", "W_hh", f"{loss.item():.4g}"))


def test_the_graph_of_ops_groups_a_plain_loop_by_step():
    model = Model(untied=False)
    with tr.trace_steps() as run:
        a_for_loop(model)
    source = viz.graph(sum(model.losses), run).source
    assert [f"step {t} of layer 0" in source for t in range(T + 1)] == [True] * T + [False]


def test_a_loop_is_read_alike_while_python_warms_up_to_it():
    W, xs, h = weight(SIZE, SIZE), randn(200, 2, SIZE), randn(2, SIZE)
    exec("def run(h):\n    return [h := step(xs[t], h) for t in range(199, -1, -1)]", names := {"xs": xs})
    names["step"] = lambda x, h: (x + h @ W).tanh()
    with tr.trace_steps() as run:
        hs = names["run"](h)
    np.testing.assert_allclose(run.states(), values(hs[::-1]))

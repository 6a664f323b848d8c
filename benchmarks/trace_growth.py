"""How the time and memory of a trace grow with the number of steps, for each question whose answer is linear in size.

python benchmarks/trace_growth.py

Each figure covers running, tracing and asking.
"""

from functools import partial

from timing import in_turns, peak_bytes, print_machine, print_row

# isort: split

import numpy as np

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tinygrad_rnn import marks, nn, viz

STEPS, BATCH, SIZE, CLASSES = 100, 4, 16, 30
marks.MAX_CELLS_AS_EQUATIONS = 0  # or only the long run's layer would be recorded fused, which would flatter it
embedding, head = nn.Embedding(CLASSES, SIZE), nn.Linear(SIZE, CLASSES)
layer, cell = nn.LSTM(SIZE, SIZE), nn.LSTMCell(SIZE, SIZE)


def one_loss(x, y):
    return F.cross_entropy(head(layer(embedding(x))[0]).flatten(0, 1), y.flatten())


def loss_loop(x, y):
    logits = head(layer(embedding(x))[0])
    return sum(F.cross_entropy(logits[t], y[t]) for t in range(len(y)))


def cell_loop(x, y):
    state, loss = None, 0
    for t in range(len(x)):
        state = cell(embedding(x[t]), state)
        loss = loss + F.cross_entropy(head(state[0]), y[t])
    return loss


PROGRAMS = {"one loss": one_loss, "a loss loop over `logits[t]`": loss_loop, "a cell loop": cell_loop}
QUESTIONS = {
    "`states`, `state_grads`, `losses`": lambda run: (run.states(), run.state_grads(), run.losses()),
    "`state_grad_norms(loss=-1)`": lambda run: run.state_grad_norms(loss=-1),
    "`weight_grad_norms`": lambda run: run.weight_grad_norms(),
    "`weight_grads` of the head and the embedding": lambda run: [run.weight_grads(m.weight) for m in (head, embedding)],
    "`values`": lambda run: run.values("forget gate f"),
    "`diagnose`": lambda run: run.diagnose(),
    "`viz.unrolled`": viz.unrolled,
}


def ask(program, question, steps):
    with tr.trace_steps() as run:
        program(*tr.randint(CLASSES, (2, steps, BATCH))).backward()
    question(run)


def untraced(program):
    program(*tr.randint(CLASSES, (2, STEPS, BATCH))).backward()


def main():
    print_machine(np)
    print_row(f"{10 * STEPS:,} steps over {STEPS}: time, memory", *PROGRAMS, header=True)
    for name, question in QUESTIONS.items():
        ratios = []
        for program in PROGRAMS.values():
            runs = [partial(ask, program, question, steps) for steps in (STEPS, 10 * STEPS)]
            short, long = in_turns(*runs, rounds=5, seconds=0.5)
            ratios.append(f"{long / short:.1f}, {peak_bytes(runs[1]) / peak_bytes(runs[0]):.1f}")
        print_row(name, *ratios)
    costs = [in_turns(partial(ask, program, id, STEPS), partial(untraced, program)) for program in PROGRAMS.values()]
    print_row(f"Recording alone, over an untraced run of {STEPS} steps", *(f"{a / b:.1f}" for a, b in costs))


if __name__ == "__main__":
    main()

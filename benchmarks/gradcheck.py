"""testing.gradcheck beside torch.autograd.gradcheck: faults caught, and false alarms on right ops.

python benchmarks/gradcheck.py faults
python benchmarks/gradcheck.py chaos
python benchmarks/gradcheck.py ops [--cases 10000] [--torch-cases 1000] [--minutes M] [--only OP…] [--skip OP…]

PyTorch checks the very same forward and VJP, wrapped as one of its Functions, in float64 and with
its default settings. So the checker is the only thing that differs.
"""

import argparse
import sys
import time
import zlib
from collections import Counter
from pathlib import Path

from timing import print_machine, print_row

sys.path.insert(0, str(Path(__file__).parents[1]))  # the cases are the tests' own

import numpy as np
import torch

import tinygrad_rnn as tr
import tinygrad_rnn.nn.functional as F
from tests.autograd.op_table import OPS, NumpySource
from tests.testing.faults import FAULTS
from tinygrad_rnn import nn, testing
from tinygrad_rnn.testing.subject import Subject

SEEDS = 10  # for each fault
CHAOTIC_RUNS = 50  # for each loss
LOSSES = {
    "the last state": lambda states: states[-1],
    "the sum of the states": lambda states: states.sum(),
    "a thousandth of their mean": lambda states: states.mean() / 1000,
    "a mean cross-entropy": lambda states: F.cross_entropy(states[:, 0], tr.tensor(np.arange(len(states)) % 32)),
}


def ours(function, inputs, params=()):
    """("passed", "undecided" or "failed"; the error)."""
    try:
        testing.gradcheck(function, inputs, params=params)
    except testing.UndecidedWarning:
        return "undecided", None
    except testing.GradientError as error:
        return "failed", error
    return "passed", None


class Wrapped(torch.autograd.Function):
    @staticmethod
    def forward(context, function, *tensors):
        inputs = [tr.tensor(x.detach().numpy()) for x in tensors]
        context.subject = Subject(lambda: function(*inputs), {str(i): x for i, x in enumerate(inputs)})
        return torch.from_numpy(context.subject.y)

    @staticmethod
    def backward(context, g):
        grad = context.subject.gradient(g.numpy())
        return None, *[torch.as_tensor(grad[at]) for at in context.subject.positions.values()]


@np.errstate(all="ignore")
def torch_fails(function, inputs):
    tensors = [torch.tensor(x.detach().numpy(), dtype=torch.float64, requires_grad=True) for x in inputs]
    try:
        return not torch.autograd.gradcheck(lambda *xs: Wrapped.apply(function, *xs), tensors, raise_exception=False)
    except ValueError:  # the engine refused a gradient's shape
        return True


def vanished(seed):
    """A wrong tanh in an RNN of 30 steps, seen only through the gradient of h₀."""
    wrong_tanh = next(fault.op for fault in FAULTS if str(fault) == "tanh_slope_not_squared")
    random = np.random.default_rng(seed)
    xs, w, h0 = random.standard_normal((30, 4)), random.uniform(-0.5, 0.5, (4, 4)), random.standard_normal(4)
    return lambda h: tr.unroll(lambda x, h: wrong_tanh(x + h @ w), xs, h)[1], [tr.tensor(h0, requires_grad=True)]


def faults():
    print_row("fault", "caught", "right op blamed", "PyTorch caught", header=True)
    rows = [(str(fault), str(fault), fault.planted) for fault in FAULTS]
    total = np.zeros(3, int)
    for label, guilty, case in [*rows, ("dh₀ alone at T = 30", "tanh_slope_not_squared", vanished)]:
        counts = np.zeros(3, int)
        for seed in range(SEEDS):
            _, error = ours(*case(seed))
            counts += error is not None, error is not None and error.op == guilty, torch_fails(*case(seed))
        print_row(label, *counts)
        total += counts
    print_row(f"all, of {SEEDS * (len(rows) + 1)}", *total)


def exploding_verdict(loss, seed):
    """On a right tanh RNN of 32 units, with a recurrent gain of 2 to 5, over 25 to 130 steps."""
    random = np.random.default_rng(seed)
    tr.manual_seed(seed)
    rnn, xs = nn.RNN(2, 32), 0.3 * tr.randn(int(random.integers(25, 131)), 1, 2)
    rnn.weight_hh_l0.data = tr.randn(32, 32) * random.uniform(2, 5) / 32**0.5
    return ours(lambda xs: loss(rnn(xs)[0]), [xs], params=rnn)[0]


def chaos():
    print_row("output", "passed", "undecided", "false alarms", header=True)
    for label, loss in LOSSES.items():
        counts = Counter(exploding_verdict(loss, seed) for seed in range(CHAOTIC_RUNS))
        print_row(label, counts["passed"], counts["undecided"], counts["failed"])


def ops(chosen, first, cases, torch_cases, minutes):
    """The ops take turns, so a run that is cut short by `minutes` has given each the same number of cases."""
    counts, end = {op: Counter() for op in chosen}, time.monotonic() + 60 * minutes
    for case in range(first, cases):
        for op, count in counts.items():
            function, *inputs = OPS[op](NumpySource([zlib.crc32(op.__name__.encode()), case]))
            verdict, error = ours(function, inputs)
            count.update(["cases", verdict])
            if error:
                print(f"{op.__name__}, case {case}: {error}", file=sys.stderr, flush=True)
            # PyTorch's checker cannot hold a detached value fixed, and does not claim to.
            if case < torch_cases and op.__name__ != "detach":
                count.update({"shared": 1, "failed of shared": bool(error), "torch": torch_fails(function, inputs)})
        if time.monotonic() > end:
            break
    columns = "cases", "failed", "undecided", "shared", "failed of shared", "torch"
    print_row("op", "cases", "false alarms", "undecided", "shared cases", "ours on those", "PyTorch's", header=True)
    for op, count in counts.items():
        print_row(op.__name__, *[count[column] for column in columns])
    print_row("all", *[sum(count[column] for count in counts.values()) for column in columns])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["faults", "chaos", "ops"])
    parser.add_argument("--cases", type=int, default=10_000, help="for each op")
    parser.add_argument("--first", type=int, default=0, help="the case to go on from, after a run that stopped early")
    parser.add_argument("--torch-cases", type=int, default=1000, help="how many of them PyTorch checks too")
    parser.add_argument("--only", nargs="+", default=[], metavar="OP")
    parser.add_argument("--skip", nargs="+", default=[], metavar="OP")
    parser.add_argument("--minutes", type=float, default=np.inf, help="stop early, after this long")
    args = parser.parse_args()
    chosen = [op for op in OPS if op.__name__ in (args.only or [op.__name__]) and op.__name__ not in args.skip]
    print_machine(np, torch)
    if args.part == "faults":
        faults()
    elif args.part == "chaos":
        chaos()
    else:
        ops(chosen, args.first, args.cases, args.torch_cases, args.minutes)

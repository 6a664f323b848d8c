"""What `diagnose()` says of the models that the lessons train, each on one more of its training batches.

It runs the lessons in full, in a temporary folder, which takes some minutes.

python benchmarks/lesson_findings.py [NUMBER...]
"""

import contextlib
import inspect
import io
import runpy
import sys
import tempfile
import warnings
from pathlib import Path

from timing import print_row

# isort: split

import tinygrad_rnn as tr

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES))

import common  # noqa: E402


def findings_of(model, backpropagate):
    """Nothing for a model that has no recurrent step, as some baselines have none."""
    with tr.trace_steps() as run:
        backpropagate()
    model.zero_grad()
    try:
        return [(type(model).__name__, run.diagnose())]
    except ValueError as error:
        if "no recurrent step" not in str(error):
            raise
        return []


def trained_by_their_own_loops(number, names):
    if number == "03":
        x, targets = names["echo"](12)
        weights = {name: tr.tensor(array, requires_grad=True) for name, array in names["weights"].items()}
        with tr.trace_steps() as run:
            names["engine_loss"](targets, tr.tensor(x), **weights).backward()
        yield "by hand", run.diagnose()
    if number == "04":
        for window in names["LENGTH"], names["WINDOW"]:
            model, _ = names["trained"](window)
            batch = names["sequences"](names["LENGTH"], 32)
            yield from findings_of(model, lambda m=model, b=batch, w=window: names["backpropagate"](m, *b, w))
    if number == "05":
        models, new_model = [], names["Summer"]

        def remembered_model():
            models.append(new_model())
            return models[-1]

        inspect.unwrap(names["trained"]).__globals__["Summer"] = remembered_model
        for seed in names["seeds"]:
            names["trained"](seed, names["MAX_NORM"])
            batch = names["running_sums"](names["rng"], 32)
            yield from findings_of(models[-1], lambda b=batch: models[-1].loss(*b).backward())
    if number == "18":
        for model in names["attempts"].values():
            yield from findings_of(model, lambda m=model: m.loss(*names["one_batch"]).backward())


def diagnosed(lesson):
    found, train = [], common.train

    def train_and_diagnose(model, batch_loss, *arguments, **options):
        losses = train(model, batch_loss, *arguments, **options)
        found.extend(findings_of(model, lambda: batch_loss().backward()))
        return losses

    common.train = train_and_diagnose
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        names = runpy.run_path(str(lesson), run_name="__main__")
    common.train = train
    return [*found, *trained_by_their_own_loops(lesson.name[:2], names)]


def main():
    warnings.simplefilter("error", tr.MistakeWarning)  # no lesson makes a classic mistake
    print_row("Lesson", "Model", "Findings", header=True)
    for lesson in sorted(EXAMPLES.glob("[0-9]*.py")):
        if not sys.argv[1:] or int(lesson.name[:2]) in map(int, sys.argv[1:]):
            for model, findings in diagnosed(lesson):
                print_row(lesson.stem, model, " ".join(f"{f.kind}: {f.message}" for f in findings) or "none")


if __name__ == "__main__":
    main()

"""The `grade` and `exercise` commands."""

import argparse
from pathlib import Path
from typing import Any

from ..grading.exam import papers
from ..grading.exercise import MAX_STEPS, MIN_STEPS, drawn
from ..grading.output import write_folder
from .flags import between, command


def add_commands(commands: Any) -> None:
    grade = command(commands, "grade", "mark a class's work on an assignment", _grade)
    grade.description = "It runs the students' code with your rights, and is no sandbox: use a container."
    grade.add_argument("assignment", type=Path, help="a folder with a checks.py, such as examples/homework")
    grade.add_argument("submissions", type=Path, help="a folder of .py files, notebooks, folders and zip archives")
    grade.add_argument("--out", type=Path, required=True, metavar="DIR", help="for marks.csv and the feedback")
    grade.add_argument(
        "--timeout", type=between(float, 0.1, 3600), default=5, metavar="SECONDS", help="for one run (%(default)s)"
    )
    grade.add_argument("--gradescope", action="store_true", help="also write Gradescope's results.json")

    exercise = command(commands, "exercise", "write an exam question on BPTT, and its key", _exercise)
    exercise.add_argument("--seed", type=between(int, 0), default=0, help="each gives its own numbers (%(default)s)")
    exercise.add_argument("--steps", type=between(int, MIN_STEPS, MAX_STEPS), default=3, help="(%(default)s)")
    exercise.add_argument("--tanh", action="store_true", help="tanh and softmax, which need a calculator")
    exercise.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the .md and .tex files")


def _grade(flags: argparse.Namespace) -> None:
    from ..grading.marking import mark_class  # here, so that --help need not load tqdm

    print(mark_class(flags.assignment, flags.submissions, flags.out, flags.timeout, flags.gradescope))


def _exercise(flags: argparse.Namespace) -> None:
    texts = papers(drawn(flags.seed, flags.steps, flags.tanh))
    write_folder(flags.out, "exercise", texts)
    print(f"Wrote {', '.join(texts)} in {flags.out}")

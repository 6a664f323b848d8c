"""Traces of random recurrent programs, against PyTorch with a copy of each weight for each step.

python benchmarks/programs.py [--count 5000] [--first 0] [--only FEATURE=VALUE…] [--pytorch]
python benchmarks/programs.py --seed N [--pytorch]

A program is "wrong" if any number or link differs, "refused" if a question got a ValueError, and "crashed" if one got
another error. The run fails if any is wrong or crashed, or if one is refused that has no hand-written loop of one step.
"""

import argparse
import sys
from collections import Counter, defaultdict
from itertools import count, islice
from pathlib import Path

from timing import print_machine, print_row

sys.path.insert(0, str(Path(__file__).parents[1]))  # the programs are the tests' own

import numpy as np
import torch
from tqdm import tqdm

from tests.programs.libraries import Ours
from tests.programs.on_pytorch import PyTorch, without_unroll
from tests.programs.recipes import choose
from tests.programs.verdicts import VERDICTS, Trial

SEEDS_LISTED = 30
SEEDS_SEARCHED = 100_000


def features(recipe):
    return [f"{name}={value}" for name, value in recipe.features().items()]


def survey(recipes, library):
    """Print the verdicts by feature, and return whether they are good enough."""
    counts, seeds = defaultdict(Counter), defaultdict(list)
    for recipe in tqdm(recipes, disable=None, leave=False):
        trial = Trial(recipe, library)
        for feature in ["all", *features(recipe)]:
            counts[feature][trial.verdict] += 1
        if trial.verdict == "refused" and not trial.is_acceptable:
            seeds["refused without cause"].append(recipe.seed)
        elif trial.verdict != "right":
            seeds[trial.verdict].append(recipe.seed)

    total = counts.pop("all")
    print_row("feature", "programs", *VERDICTS, header=True)
    for feature, verdicts in [*sorted(counts.items()), ("all", total)]:
        print_row(feature, verdicts.total(), *[verdicts[verdict] for verdict in VERDICTS])
    for kind, found in seeds.items():
        print(f"\n{kind}: {len(found)}. The first seeds:", *found[:SEEDS_LISTED])
    return seeds.keys() <= {"refused"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--only", nargs="+", default=[], metavar="FEATURE=VALUE", help="as in the table's first column")
    parser.add_argument("--seed", type=int, help="run this program alone; print its recipe and each difference")
    parser.add_argument("--pytorch", action="store_true", help="run the programs on PyTorch, and trace them there")
    args = parser.parse_args()
    library = PyTorch if args.pytorch else Ours

    def recipe_of(seed):
        return without_unroll(choose(seed)) if args.pytorch else choose(seed)

    if args.seed is not None:
        trial = Trial(recipe_of(args.seed), library)
        print(trial.report())
        sys.exit(0 if trial.is_acceptable else 1)

    candidates = map(recipe_of, islice(count(args.first), max(args.count, SEEDS_SEARCHED)))
    recipes = list(islice((recipe for recipe in candidates if set(args.only) <= set(features(recipe))), args.count))
    if not recipes:
        parser.error("No program has those features. Give them as the table does, such as cell=LSTM.")
    print_machine(np, torch)
    sys.exit(0 if survey(recipes, library) else 1)

"""The `demo` and `draw` commands."""

import argparse
from pathlib import Path
from typing import Any

from ..lm.model import CELLS
from ..rng import generator, manual_seed
from ..viz.figure import format_of
from .flags import between

STEPS, MOST_STEPS = 6, 5000
PICTURE = "an .svg, .png, .pdf or .dot file (%(default)s)"


def add_commands(commands: Any) -> None:
    demo = commands.add_parser("demo", help="train a small RNN, check its gradients and draw the run")
    demo.add_argument("--out", type=_picture, default="demo.svg", help=f"{PICTURE}; the player goes beside it")
    demo.set_defaults(run=_demo)

    draw = commands.add_parser("draw", help="draw the unrolled grid of a new network, with its real gradients")
    draw.add_argument("--cell", choices=list(CELLS), type=str.lower, default="rnn")
    draw.add_argument("--layers", type=between(int, 1, 8), default=1)
    draw.add_argument("--hidden", type=between(int, 1, 256), default=16, help="units per layer (%(default)s)")
    draw.add_argument("--bidirectional", action="store_true")
    source = draw.add_mutually_exclusive_group()
    source.add_argument("--steps", type=between(int, 1, MOST_STEPS), help=f"of random input ({STEPS})")
    source.add_argument("--text", help="to read, predicting each next character")
    draw.add_argument("--window", type=between(int, 1), help="cut the graph every so many steps (default: never)")
    draw.add_argument("--show", type=int, nargs="+", metavar="T", help="the steps to show; the others are folded")
    draw.add_argument(
        "--loss", type=int, metavar="T", help="show the gradient of this step's loss alone; -1 is the last"
    )
    draw.add_argument("--seed", type=between(int, 0), default=0)
    draw.add_argument("--out", type=_picture_or_player, default="grid.svg", help=f"{PICTURE}, or .html for the player")
    draw.set_defaults(run=_draw)


def _picture(name: str) -> Path:
    path = Path(name)
    try:
        format_of(path)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return _in_a_folder(path)


def _picture_or_player(name: str) -> Path:
    return _in_a_folder(Path(name)) if name.lower().endswith(".html") else _picture(name)


def _in_a_folder(path: Path) -> Path:
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}; make it first")
    return path


def _demo(flags: argparse.Namespace) -> None:
    from ..demo import demo  # here, so that --help need not load Hypothesis

    demo(flags.out)


def _draw(flags: argparse.Namespace) -> None:
    from ..demo import draw

    text = flags.text
    if text is None:
        manual_seed(flags.seed)
        text = "".join(generator().choice(list("abcde"), (flags.steps or STEPS) + 1))
    elif len(text) > MOST_STEPS:
        raise ValueError(f"--text has {len(text):,} characters, and draw takes up to {MOST_STEPS:,}. Shorten it.")
    picture = draw(
        text, cell=flags.cell, layers=flags.layers, hidden=flags.hidden, bidirectional=flags.bidirectional,
        window=flags.window, seed=flags.seed, labelled=flags.text is not None, steps=flags.show, loss=flags.loss,
        as_player=flags.out.suffix.lower() == ".html",
    )  # fmt: skip
    print(f"Drew {picture.save(flags.out)}")

"""The `demo` and `draw` commands."""

import argparse
from pathlib import Path
from typing import Any

from ..files import save_unnamed
from ..lm.model import CELLS
from ..rng import generator, manual_seed
from ..viz.figure import format_of
from .flags import between, command

STEPS, MAX_STEPS = 6, 5000
PICTURE = "an .svg, .png, .pdf or .dot file"


def add_commands(commands: Any) -> None:
    demo = command(commands, "demo", "train a small RNN, check its gradients and draw the run", _demo)
    demo.add_argument("--out", type=Path, help=f"{PICTURE} (demo.svg); the player goes beside it")

    draw = command(commands, "draw", "draw the unrolled grid of a new network, with its real gradients", _draw)
    draw.add_argument("--cell", choices=list(CELLS), type=str.lower, default="rnn")
    draw.add_argument("--layers", type=between(int, 1, 8), default=1)
    draw.add_argument("--hidden", type=between(int, 1, 256), default=16, help="units per layer (%(default)s)")
    draw.add_argument("--bidirectional", action="store_true")
    source = draw.add_mutually_exclusive_group()
    source.add_argument("--steps", type=between(int, 1, MAX_STEPS), help=f"of random input ({STEPS})")
    source.add_argument("--text", help="to read, predicting each next character")
    draw.add_argument("--window", type=between(int, 1), help="cut the graph every so many steps (default: never)")
    draw.add_argument("--show", type=int, nargs="+", metavar="T", help="the steps to show; the others are folded")
    draw.add_argument("--loss", type=int, metavar="T", help="show this step's loss alone; -1 is the last")
    draw.add_argument("--seed", type=between(int, 0), default=0)
    draw.add_argument("--out", type=Path, help=f"{PICTURE} (grid.svg), or .html for the player")


def _check_picture(out: Path | None) -> None:
    """Refuse a bad name before the work is done."""
    if out:
        format_of(out)
        if not out.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {out.parent}. Make it first.")


def _demo(flags: argparse.Namespace) -> None:
    from ..demo import demo  # here, so that --help need not load Hypothesis

    _check_picture(flags.out)
    demo(flags.out)


def _draw(flags: argparse.Namespace) -> None:
    from ..demo import draw

    as_player = flags.out is not None and flags.out.suffix.lower() == ".html"
    if not as_player:
        _check_picture(flags.out)
    text = flags.text
    if text is None:
        manual_seed(flags.seed)
        text = "".join(generator().choice(list("abcde"), (flags.steps or STEPS) + 1))
    elif len(text) > MAX_STEPS:
        raise ValueError(f"--text has {len(text):,} characters, and draw takes up to {MAX_STEPS:,}. Shorten it.")
    picture = draw(
        text, cell=flags.cell, layers=flags.layers, hidden=flags.hidden, bidirectional=flags.bidirectional,
        window=flags.window, seed=flags.seed, labelled=flags.text is not None, steps=flags.show, loss=flags.loss,
        as_player=as_player,
    )  # fmt: skip
    drawn = picture.save(flags.out) if flags.out else save_unnamed(picture.save, Path("grid.svg"), "draw")
    print(f"Drew {drawn}")

"""The character model's commands: train, sample, eval and cells."""

from argparse import SUPPRESS, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from .. import lm
from ..files import check_distinct, check_writable, write_atomically
from ..lm.evaluation import described
from ..lm.model import CELLS
from ..lm.page import held_out_source
from ..lm.settings import NUMBERS, Settings
from ..lm.text import library_source
from ..rng import manual_seed
from .flags import between


def add_commands(commands: Any) -> None:
    for add in (_add_train, _add_sample, _add_eval, _add_cells):
        add(commands)


def _add_train(commands: Any) -> None:
    parser = _command(commands, "train", "train a character model on your text", _train)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="default: Python's standard library")
    parser.add_argument("--out", type=Path, default="model.safetensors", help="the checkpoint (default: %(default)s)")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="continue the run in --out, with its settings")
    existing.add_argument("--overwrite", action="store_true", help="start again, and replace --out")
    parser.add_argument("--plot", type=Path, metavar="PICTURE", help="draw the loss and gradient norm: .png .svg .pdf")
    parser.add_argument("--quiet", action="store_true", help="print errors only")
    _add_encoding(parser)
    # Only flags that were typed reach the namespace, so that --resume can take the rest from the file.
    group = parser.add_argument_group("settings", argument_default=SUPPRESS)
    group.add_argument("--cell", choices=list(CELLS), help=f"the recurrence (default: {Settings.cell})")
    for setting in NUMBERS:
        about, default = setting.metadata, getattr(Settings, setting.name)
        group.add_argument(
            "--" + setting.name.replace("_", "-"),
            type=between(type(default), about["low"], about["high"]),
            metavar="N" if setting.type is int else "X",
            help=f"{about['meaning']} (default: {default:g})",
        )


def _train(args: Namespace) -> None:
    check_distinct([args.out, args.plot], args.files)
    text = lm.read_text(*args.files, encoding=args.encoding) if args.files else library_source()
    given = {setting.name: getattr(args, setting.name) for setting in fields(Settings) if setting.name in args}
    lm.train(text, args.out, resume=args.resume, overwrite=args.overwrite, plot=args.plot, quiet=args.quiet, **given)


def _add_sample(commands: Any) -> None:
    parser = _command(commands, "sample", "write text with a trained model", _sample)
    _add_model(parser)
    parser.add_argument("--prompt", default="", metavar="TEXT", help="the text to continue")
    parser.add_argument("--length", type=between(int, 1, 1_000_000), default=500, metavar="N", help="default: 500")
    parser.add_argument("--seed", type=between(int, 0), metavar="S", help="default: another text each time")
    parser.add_argument("--temperature", type=between(float, 1e-6), metavar="T", help="lower is tamer (default: 1)")
    parser.add_argument("--top-k", type=between(int, 1), metavar="K", help="draw among the K likeliest characters")
    search = parser.add_mutually_exclusive_group()
    search.add_argument("--greedy", action="store_const", const=1, dest="beam", help="always take the likeliest")
    search.add_argument("--beam", type=between(int, 1, 1000), metavar="W", help="search with W beams")


def _sample(args: Namespace) -> None:
    model = lm.load(args.model)
    if args.seed is not None:
        manual_seed(args.seed)
    choice = {"temperature": args.temperature, "top_k": args.top_k, "beam": args.beam}
    print(args.prompt + lm.generate(model, args.prompt, args.length, **choice))


def _add_eval(commands: Any) -> None:
    parser = _command(commands, "eval", "measure a model's loss on a text", _eval)
    _add_model(parser)
    parser.add_argument("file", type=Path, metavar="FILE", help="the text to score, all of it")
    _add_encoding(parser)


def _eval(args: Namespace) -> None:
    print(described(lm.evaluate(lm.load(args.model), lm.read_text(args.file, encoding=args.encoding))))


def _add_cells(commands: Any) -> None:
    parser = _command(commands, "cells", "colour a text by what each hidden unit does", _cells)
    _add_model(parser)
    default = "default: held-out library code if the model learned that, else its own writing"
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help=default)
    parser.add_argument("--out", type=Path, default="cells.html", help="the page (default: %(default)s)")
    _add_encoding(parser)


def _cells(args: Namespace) -> None:
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The result is a web page, so --out must end in .html; got {args.out}.")
    check_distinct([args.out], [args.model, args.file])
    check_writable(args.out)
    model = lm.load(args.model)
    text = lm.read_text(args.file, encoding=args.encoding) if args.file else held_out_source(args.model)
    manual_seed(0)  # if the model writes the text, it is the same each time
    write_atomically(args.out, lm.cells_page(model, text).encode())
    print(f"Saved {args.out}. Open it in a browser.")


def _command(commands: Any, name: str, summary: str, run: Any) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
    parser.set_defaults(run=run)
    return parser


def _add_model(parser: Any) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file that `train` wrote")


def _add_encoding(parser: Any) -> None:
    parser.add_argument("--encoding", default="utf-8", metavar="E", help="of the text (default: %(default)s)")

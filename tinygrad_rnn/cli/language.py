"""The character model's commands: train, sample, eval and cells."""

import sys
from argparse import SUPPRESS, BooleanOptionalAction, Namespace
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from .. import lm
from ..files import check_distinct, check_writable, save_unnamed, write_atomically
from ..lm.evaluation import cleaned_for, described, readable
from ..lm.model import CELLS
from ..lm.page import characters_read, held_out_source
from ..lm.paths import files_under, text_files
from ..lm.progress import Console
from ..lm.settings import NUMBERS, Settings
from ..lm.text import library_source
from ..rng import manual_seed
from .flags import between, command

MODEL = "a file that `train` wrote"
SKIP_UNKNOWN = "leave out characters that the model never saw"


def add_commands(commands: Any) -> None:
    """Add the four commands to argparse's subparsers."""
    for add in (_add_train, _add_sample, _add_eval, _add_cells):
        add(commands)


def _add_train(commands: Any) -> None:
    parser = command(commands, "train", "train a character model on your text", _train)
    _add_files(parser, "*", "default: Python's standard library")
    parser.add_argument("--out", type=Path, default="model.safetensors", help="the checkpoint (default: %(default)s)")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="continue the run in --out, with its settings")
    existing.add_argument("--overwrite", action="store_true", help="start again, and replace --out")
    parser.add_argument("--plot", type=Path, metavar="PICTURE", help="draw the loss and gradient norm: .png .svg .pdf")
    parser.add_argument("--quiet", action="store_true", help="print errors only")
    # Only flags that were typed reach the namespace, so that --resume can take the rest from the file.
    group = parser.add_argument_group("settings", argument_default=SUPPRESS)
    lines = "each line is an example, as in a list of names (default: if the text looks like a list)"
    group.add_argument("--lines", action=BooleanOptionalAction, help=lines)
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
    check_distinct([args.out, args.plot], text_files(args.files))
    text = _text(args, args.quiet) if args.files else library_source()
    given = {setting.name: getattr(args, setting.name) for setting in fields(Settings) if setting.name in args}
    lm.train(text, args.out, resume=args.resume, overwrite=args.overwrite, plot=args.plot, quiet=args.quiet, **given)


def _add_sample(commands: Any) -> None:
    parser = command(commands, "sample", "write text with a trained model", _sample)
    parser.add_argument("model", type=Path, metavar="MODEL", help=MODEL)
    parser.add_argument("--prompt", default="", metavar="TEXT", help="the text to continue")
    length = "characters to write; a model of lines then ends its last line (default: %(default)s)"
    parser.add_argument("--length", type=between(int, 1, 1_000_000), default=500, metavar="N", help=length)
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
    text = args.prompt + lm.generate(model, args.prompt, args.length, **choice)
    print(text.removesuffix("\n") if model.lines else text)


def _add_eval(commands: Any) -> None:
    parser = command(commands, "eval", "measure a model's loss on a text", _eval)
    parser.add_argument("model", type=Path, metavar="MODEL", help=MODEL)
    _add_files(parser, "+", "all of it is scored")
    parser.add_argument("--skip-unknown", action="store_true", help=SKIP_UNKNOWN)


def _eval(args: Namespace) -> None:
    model = lm.load(args.model)
    text = _text(args)
    print(described(lm.evaluate(model, text, skip_unknown=args.skip_unknown)))
    if args.skip_unknown:
        _count_skipped(model, cleaned_for(model, text))


def _add_cells(commands: Any) -> None:
    parser = command(commands, "cells", "colour a text by what each hidden unit does", _cells)
    parser.add_argument("model", type=Path, metavar="MODEL", help=MODEL)
    _add_files(parser, "*", "default: held-out library code if the model learned that, else its own writing")
    parser.add_argument("--out", type=Path, help="the page (default: cells.html)")
    parser.add_argument("--skip-unknown", action="store_true", help=SKIP_UNKNOWN)


def _cells(args: Namespace) -> None:
    out = args.out or Path("cells.html")
    if out.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The result is a web page, so --out must end in .html; got {out}.")
    check_distinct([out], [args.model, *text_files(args.files)])
    check_writable(out)
    model = lm.load(args.model)
    text = _text(args) if args.files else held_out_source(args.model)
    manual_seed(0)  # if the model writes the text, it is the same each time
    save = partial(write_atomically, data=lm.cells_page(model, text, skip_unknown=args.skip_unknown).encode())
    if args.out:
        save(out)
    else:
        out = save_unnamed(save, out, "cells")
    print(f"Saved {out}. Open it in a browser.")
    if args.skip_unknown and text:
        _count_skipped(model, cleaned_for(model, text)[: characters_read(model)])


def _text(args: Namespace, quiet: bool = False) -> str:
    text = lm.read_text(*args.files, encoding=args.encoding)
    left_out = [file for path in args.files if path.is_dir() for file in files_under(path, txt=False)]
    if left_out and not quiet:
        note = f"Note: only a folder's .txt files are read. Left out: {len(left_out):,}, such as {left_out[0]}."
        print(note, file=Console(sys.stderr))
    return text


def _count_skipped(model: lm.CharModel, text: str) -> None:
    skipped = len(text) - len(readable(model, text, skip_unknown=True))
    print(f"Skipped {skipped:,} of {len(text):,} characters, which the model has never seen.")


def _add_files(parser: Any, count: str, remark: str) -> None:
    meaning = f"text files, folders of .txt files, or patterns with * ({remark})"
    parser.add_argument("files", nargs=count, type=Path, metavar="FILE", help=meaning)
    parser.add_argument("--encoding", default="utf-8", metavar="E", help="of the text (default: %(default)s)")

"""Every row of every table in docs/differences.md is run, from the page's own text, in both libraries."""

import ast
import inspect
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import testing

PAGE = (Path(__file__).parents[1] / "docs" / "differences.md").read_text(encoding="utf-8")
SETUP = re.search(r"## Reading the tables.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
LITERALS = {"inf": np.inf, "nan": np.nan, **{name: name for name in ("float32", "float64", "int64", "uint64")}}


def rows():
    for table in re.findall(r"(?:^\|.*\n)+", PAGE, re.MULTILINE):
        header, _, *body = [tuple(line[2:-2].split(" | ")) for line in table.splitlines()]
        yield from (pytest.param(header, row, id=row[0].strip("`")) for row in body)


def spans(cell):
    return re.findall(r"`([^`]+)`", cell)


def starting_names(library):
    names = {"torch": library, "tr": library, "np": np, "testing": testing}
    exec(SETUP, names)
    return names


def run(library, cell):
    """The value of the cell's last expression, or the error that it raised; and the names of its warnings."""
    program = ast.parse("\n".join(spans(line)[0] for line in cell.split("<br>")))
    last = program.body.pop().value if isinstance(program.body[-1], ast.Expr) else ast.parse("None").body[0].value
    names = starting_names(library)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(compile(program, "row", "exec"), names)
            result = plain(eval(compile(ast.Expression(last), "row", "eval"), names))
        except NameError:  # a typo in the row is not the error that it promises
            raise
        except Exception as error:
            result = error
    return result, {warning.category.__name__ for warning in caught}


def plain(x):
    if isinstance(x, (tuple, list)):
        return [plain(item) for item in x]
    if "dtype" in type(x).__name__.lower():
        return str(x).removeprefix("torch.")
    return x.tolist() if hasattr(x, "tolist") else x


def same(found, expected):
    """The page gives four digits."""
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(same, found, expected))
    if type(expected) in (int, float):
        return type(found) in (int, float) and np.isclose(found, expected, rtol=5e-4, atol=0, equal_nan=True)
    return type(found) is type(expected) and found == expected


def check_outcome(library, code, claim):
    """A claim starts with "an error" or with a value. It names each of our warnings, and may name the error."""
    result, warned = run(library, code)
    if claim.startswith("an error"):
        assert isinstance(result, Exception), result
        assert [name for name in spans(claim) if name.endswith("Error")] in ([], [type(result).__name__])
    else:
        assert claim.startswith("`")
        assert same(result, plain(eval(spans(claim)[0], dict(LITERALS)))), result
    if library is tr:
        assert warned == {name for name in spans(claim) if name.endswith("Warning")}


def check_difference(torch, code, theirs, ours):
    assert theirs != ours
    check_outcome(torch, code, theirs)
    check_outcome(tr, code, ours)


def check_agreement(torch, code, both):
    check_outcome(torch, code, both)
    check_outcome(tr, code, both)


def check_replacement(torch, missing, instead):
    assert isinstance(run(tr, missing)[0], (AttributeError, TypeError))
    expected, found = run(torch, missing)[0], run(tr, instead)[0]
    assert same(found, expected), (found, expected)


def check_lacking_arguments(torch, names, arguments):
    for name in spans(names):
        ours, theirs = (eval(name, starting_names(library)) for library in (tr, torch))
        for argument in spans(arguments):
            assert argument not in inspect.signature(ours).parameters
            assert argument in theirs.__doc__ or argument in inspect.signature(theirs).parameters


def check_extra(torch, names, _):
    for name in spans(names):
        assert not isinstance(run(tr, f"`{name}`")[0], Exception)
        assert isinstance(run(torch, f"`{name}`")[0], AttributeError)


CHECKS = {
    ("Code", "PyTorch", "Here"): check_difference,
    ("Code", "Both"): check_agreement,
    ("In PyTorch", "Instead"): check_replacement,
    ("Name", "Arguments that it lacks"): check_lacking_arguments,
    ("Name", "What it does"): check_extra,
}


@pytest.mark.parametrize(("header", "row"), list(rows()))
def test_the_row_is_true(torch, header, row):
    CHECKS[header](torch, *row)


@pytest.mark.parametrize(
    "claim", ["`[1, 3]`", "`[1]`", "`True`", "an error", "the same", "`[1, 2]`, with a `RuntimeWarning`"]
)
def test_a_false_row_fails(claim):
    with pytest.raises(AssertionError):
        check_outcome(tr, "`x`", claim)

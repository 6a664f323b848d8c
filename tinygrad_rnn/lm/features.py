"""Things that a unit might track, as one number for each character.

The labels are made by rules that suit Python, C-like code and prose. They are patterns, not parsers.
"""

import re

import numpy as np

from ..tensors import Array

# One pattern for both, so that a quote in a comment opens nothing, nor does a # in a string.
_QUOTE_OR_COMMENT = re.compile(
    r"""
    (?P<comment> \#(?!include|define|if|else|endif) [^\n]*
      | (?: ^[ \t]* | (?<=[;{}]) [ \t]* ) // [^\n]*       # elsewhere, // is Python's division
      | (?<!\S) /\* .*? (?: \*/ | \Z ) )
    | \"{3} .*? \"{3} | '{3} .*? '{3}
    | " (?: \\. | [^"\\\n] | \n(?!\n) ){0,2000}+ "       # speech may span lines, but not paragraphs
    | (?<!\w) [rbfu]{0,2} ' (?: \\. | [^'\\\n] ){0,2000}+ ' (?!\w)  # not the apostrophes of don't and 'tis
    | “ [^“”]* ” | ‘ [^‘’\n]* ’ | 「 [^「」]* 」 | « [^«»]* »
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_CONDITION = re.compile(r"^[ \t}]*+(?:el|else )?if\b([^\n]*)[:{][ \t]*$", re.MULTILINE)


def features(text: str) -> dict[str, Array]:
    """For each feature an array (characters,): its value just after each character is read."""
    quoted, comment, code = _quotes_and_comments(text)
    column, indentation = _columns_and_indentation(text)
    return {
        "inside quotes": quoted,
        "inside a comment": comment,
        **({"inside quotes or a comment": quoted + comment} if quoted.any() and comment.any() else {}),
        "inside an if condition": _conditions(code),
        "position in the line": column,
        "indentation": indentation,
        "bracket depth": _bracket_depth(code),
    }


def _quotes_and_comments(text: str) -> tuple[Array, Array, str]:
    """Where each holds, and the text with both blanked out."""
    quoted, comment = np.zeros((2, len(text)))
    code = list(text)
    for match in _QUOTE_OR_COMMENT.finditer(text):
        end = match.end()
        start = end - len(match[0].lstrip())  # the match of a // comment includes the spaces before it
        if match["comment"]:
            comment[start:end] = 1
        else:
            quoted[start : end - 1] = 1  # once the closing mark is read, we are outside
        code[start:end] = " " * (end - start)
    return quoted, comment, "".join(code)


def _conditions(code: str) -> Array:
    inside = np.zeros(len(code))
    for match in _CONDITION.finditer(code):
        inside[match.start(1) : match.end(1)] = 1
    return inside


def _columns_and_indentation(text: str) -> tuple[Array, Array]:
    column, indentation = np.zeros((2, len(text)))
    for line in re.finditer(r"([ \t]*)[^\n]*", text):
        read = np.arange(1, len(line[0]) + 1)
        column[line.start() : line.end()] = read
        indentation[line.start() : line.end()] = np.minimum(read, len(line[1]))
    return column, indentation


def _bracket_depth(code: str) -> Array:
    depth = np.zeros(len(code))
    open_brackets = 0
    for i, character in enumerate(code):
        if character in "([{":
            open_brackets += 1
        elif character in ")]}" and open_brackets:
            open_brackets -= 1
        depth[i] = open_brackets
    return depth

"""Things that a unit might track, as one number for each character.

The labels are made by rules that suit Python, C-like code and prose. They are patterns, not parsers.
"""

import re

import numpy as np

from ..autograd.arrays import Array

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
    """Each feature's value just after each character is read."""
    quoted, comment, condition, column, indentation, depth = np.zeros((6, len(text)))
    code = list(text)  # with strings and comments blanked out
    for match in _QUOTE_OR_COMMENT.finditer(text):
        start, end = match.end() - len(match[0].lstrip()), match.end()
        if match["comment"]:
            comment[start:end] = 1
        else:
            quoted[start : end - 1] = 1  # once the closing mark is read, we are outside
        code[start:end] = " " * (end - start)
    for match in _CONDITION.finditer("".join(code)):
        condition[match.start(1) : match.end(1)] = 1
    for line in re.finditer(r"([ \t]*)[^\n]*", text):
        read = np.arange(1, len(line[0]) + 1)
        column[line.start() : line.end()] = read
        indentation[line.start() : line.end()] = np.minimum(read, len(line[1]))
    open_brackets = 0
    for i, character in enumerate(code):
        depth[i] = open_brackets = max(open_brackets + (character in "([{") - (character in ")]}"), 0)
    return {
        "inside quotes": quoted,
        "inside a comment": comment,
        "inside an if condition": condition,
        "position in the line": column,
        "indentation": indentation,
        "bracket depth": depth,
    }

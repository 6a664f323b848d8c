"""The ready homework's files as text, to be spoiled line by line."""

from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
HOMEWORK = EXAMPLES / "homework"
STARTER = (HOMEWORK / "rnn.py").read_text("utf-8")
SOLUTION = (EXAMPLES / "solutions" / "homework.py").read_text("utf-8")


def changed(source, *old_and_new):
    for old, new in zip(old_and_new[::2], old_and_new[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    return source


def defined(source):
    names = {}
    exec(compile(source, "student.py", "exec"), names)
    return names

"""The program in which a submission runs. It answers each pickled request with a line of JSON, and judges nothing."""

import __future__

import ast
import faulthandler
import io
import json
import linecache
import os
import pickle
import runpy
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from .submission import Problem, call, quietly

MAX_MEMORY, MAX_FILE = 2 * 2**30, 10 * 2**20  # bytes
MAX_PRINTED = 1_000_000  # characters, in one run
_DEFINITIONS = ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom


class Printed(io.TextIOBase):
    """Counts what is printed, and keeps none of it."""

    count = 0

    def write(self, text: str) -> int:
        self.count += len(text)
        if self.count > MAX_PRINTED:
            raise OverflowError(f"it printed more than {MAX_PRINTED:,} characters")
        return len(text)


class Worker:
    """Each request names one of these methods."""

    def load(self, checks: str, cells: dict[str, str]) -> list[str]:
        """Read the assignment, and split the student's code into statements. Returns its syntax errors."""
        self.assignment = runpy.run_path(checks)["ASSIGNMENT"]
        _hide_the_library()
        _set_limits()
        sys.path.append(os.getcwd())
        self.module = ModuleType("submission" if "your file" in cells else "__main__")
        sys.modules[self.module.__name__] = self.module
        self.statements: list[tuple[str, ast.stmt]] = []
        errors = []
        for name, source in cells.items():
            linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
            try:
                self.statements += [(name, statement) for statement in ast.parse(source).body]
            except (SyntaxError, ValueError) as error:
                where = f"line {getattr(error, 'lineno', None) or 1} of {name}"
                errors.append(f"{type(error).__name__} at {where}: {error.args[0]}. None of {name} ran.")
        return errors

    def execute(self, index: int, only_definitions: bool) -> bool:
        """Run one statement, so that its failure costs no other. Returns False after the last."""
        for name, statement in self.statements[index : index + 1]:
            if isinstance(statement, _DEFINITIONS) or not only_definitions:
                flags = __future__.annotations.compiler_flag  # the statement that asks for it is compiled apart
                code = call("Python", compile, ast.Module([statement], []), name, "exec", flags)
                call("A line outside the functions", exec, code, vars(self.module))
        return index < len(self.statements)

    def run(self, *request: Any) -> Any:
        """One attempt at one part."""
        return self.assignment.run(vars(self.module), *request)


def main() -> None:
    """The real streams are put out of the student's way. On a crash or a timeout, the stack goes to the old stderr."""
    requests, replies, log = open(os.dup(0), "rb"), open(os.dup(1), "w", encoding="ascii"), os.dup(2)  # noqa: SIM115
    for stream in 0, 1, 2:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    faulthandler.enable(log)
    worker = Worker()
    while requests.peek(1):
        seconds, method, arguments = pickle.load(requests)
        sys.stdout = sys.stderr = Printed()
        faulthandler.dump_traceback_later(seconds, exit=True, file=log)
        try:
            with quietly():
                reply = {"value": getattr(worker, method)(*arguments)}
        except Problem as problem:
            reply = {"problem": str(problem)}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply, default=lambda array: array.tolist()), file=replies, flush=True)


def _hide_the_library() -> None:
    """Our engine and our examples are solutions. In their place is only a `check` that does nothing."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "tinygrad_rnn"]:
        del sys.modules[name]
    for name in "tinygrad_rnn", "tinygrad_rnn.grading.homework", "checks", "examples":
        sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        vars(sys.modules[name])["check"] = lambda *arguments: None


def _set_limits() -> None:
    if sys.platform != "win32":
        import resource

        limits = {resource.RLIMIT_AS: MAX_MEMORY, resource.RLIMIT_FSIZE: MAX_FILE, resource.RLIMIT_CORE: 0}
        for kind, limit in limits.items():
            with suppress(ValueError, OSError):  # the limit is lower already, or macOS refuses it
                resource.setrlimit(kind, (limit, limit))


if __name__ == "__main__":
    main()

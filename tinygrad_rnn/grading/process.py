"""One student's work, running in a process of its own. After a crash or a timeout it starts again."""

import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from .handed_in import Work
from .submission import Problem

MAX_REPLY = 20_000_000  # bytes
MAX_FATAL = 3  # statements that may end the process before only definitions are run. At twice as many, none are
STARTING = 60  # seconds
_FRAME = re.compile(r'File "(your file|code cell \d+)", line (\d+) in (\S+)')


class Process:
    """`ask` is an assignment's `run` on the student's code. `folder` is an empty one, for that code to run in."""

    def __init__(self, checks: Path, work: Work, folder: Path, timeout: float) -> None:
        self.checks, self.work, self.folder, self.timeout = checks, work, folder, timeout
        self.child: subprocess.Popen[bytes] | None = None
        self.errors: list[str] = []  # in the code outside the functions
        self.fatal: set[int] = set()
        for name, data in work.modules.items():
            (folder / name).write_bytes(data)

    def ask(self, *request: Any) -> Any:
        """Raises Problem."""
        while self.child is None:
            self._start()
        return self._send(self.timeout, "run", *request)

    def close(self) -> None:
        """End the process, and any that it has started."""
        if child := self.child:
            self.child = None
            _kill(child)
            with suppress(OSError), child:  # closes its pipes, and waits
                pass

    def _start(self) -> None:
        if len(self.fatal) >= 2 * MAX_FATAL:
            raise Problem("The code outside the functions keeps crashing or running out of time.")
        # The marker's own variables may hold secrets, which an error message could carry to the student.
        kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
        roots = str(Path(__file__).parents[2]), str(Path(np.__file__).parents[1])
        with (self.folder / ".log").open("wb") as log:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", "tinygrad_rnn.grading.worker"],
                env=kept | {"PYTHONPATH": os.pathsep.join(roots), "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
                cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True,
            )  # fmt: skip
        try:
            self.errors += self._send(STARTING, "load", str(self.checks.resolve()), self.work.cells)
        except Problem:
            self.fatal.update(range(2 * MAX_FATAL))
            raise
        only_definitions = len(self.fatal) >= MAX_FATAL
        for index in count():
            try:
                if index not in self.fatal and self._send(self.timeout, "execute", index, only_definitions) is not True:
                    return
            except Problem as problem:
                self.errors.append(str(problem))
                if self.child is None:
                    self.fatal.add(index)
                    return

    def _send(self, seconds: float, method: str, *arguments: Any) -> Any:
        child = self.child
        assert child and child.stdin and child.stdout
        backstop = threading.Timer(2 * seconds + 5, _kill, [child])  # the worker's own timer gives the line
        backstop.daemon = True
        backstop.start()
        try:
            child.stdin.write(pickle.dumps((seconds, method, arguments)))
            child.stdin.flush()
            reply = json.loads(child.stdout.readline(MAX_REPLY))  # not a pickle, which could run code here
            if "value" in reply:
                return reply["value"]
            problem = str(reply["problem"])
        except (OSError, ValueError, TypeError, LookupError, RecursionError):
            self.close()
            raise Problem(self._why_it_ended(seconds)) from None
        finally:
            backstop.cancel()
        if "MemoryError" in problem:  # the next part should not find the memory full
            self.close()
        raise Problem(problem)

    def _why_it_ended(self, seconds: float) -> str:
        log = self.folder / ".log"
        stack = log.read_text("ascii", "replace") if log.is_file() else ""
        frame = _FRAME.search(stack)
        where = f" at line {frame[2]} of {frame[1]}, in {frame[3]}" if frame else ""
        if stack.startswith("Timeout"):
            return f"The code was still running after {seconds:g} seconds{where}. Look for a loop that never ends."
        return f"The code crashed, or ended its own process{where}."


def _kill(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)

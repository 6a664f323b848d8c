"""Which turn of which of the user's loops is running, read from the call stack.

A loop is a backward jump in a function's bytecode. A new turn has begun when the loop's variables have changed, or when
an op comes from an earlier place in the loop than the last one did.
"""

import dis
import inspect
import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..tensors.callers import is_library

_NEVER_FALL_THROUGH = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_SET_LOOP_VARIABLES = ("FOR_ITER", "UNPACK_", "STORE_", "EXTENDED_ARG", "NOT_TAKEN")


@dataclass(eq=False)
class Turn:
    """One turn of a loop, or one call of a function."""

    source: Hashable  # which loop or function, in the program's text
    loop: object | None  # the same for all the turns of one execution of a loop; None for a call
    outer: "Turn | None"
    part_of: "Turn | None" = None  # set if this proved to be no turn of its own

    def and_outer(self) -> Iterator["Turn"]:
        turn: Turn | None = self
        while turn is not None:
            yield turn.part_of or turn
            turn = turn.outer


@dataclass(slots=True)
class Site:
    """Where in the user's program an op came from."""

    code: CodeType
    instruction: int
    turn: Turn  # the innermost

    @property
    def place(self) -> tuple[int, int]:
        """It is the same at every turn."""
        return id(self.code), self.instruction


class _Loop(NamedTuple):
    start: int
    body: int  # before this, a `for` fetches its next item, which is no part of any turn
    end: int
    variables: tuple[str, ...]  # those that only the `for` itself sets


@lru_cache(maxsize=256)
def _places_in(code: CodeType) -> dict[int, tuple[int, list[_Loop]]]:
    """For each `f_lasti`, its instruction and the loops around that.

    As code warms up, `f_lasti` moves on to a call's cache, or back to PRECALL.
    """
    instructions = list(dis.get_instructions(code))
    places, loops, start, end = {}, _loops_in(instructions), 0, len(code.co_code)
    for instruction in reversed(instructions):
        start = start if instruction.opname == "PRECALL" else instruction.offset
        around = [loop for loop in loops if loop.start <= start <= loop.end]
        places.update(dict.fromkeys(range(instruction.offset, end, 2), (start, around)))
        end = instruction.offset
    return places


def _loops_in(instructions: list[dis.Instruction]) -> list[_Loop]:
    """Outer loops first. An exception handler also jumps backward, but no ordinary jump leads to it."""
    ends, targets, is_reached = dict[int, int](), set(), True
    for instruction in instructions:
        is_reached = is_reached or instruction.offset in targets
        if is_reached and instruction.opcode in dis.hasjrel:
            targets.add(instruction.argval)
            if instruction.argval <= instruction.offset and "NO_INTERRUPT" not in instruction.opname:
                # A `while` has two starts if `continue` jumps to its test, and its end to its body.
                start = next((start for start, end in ends.items() if start <= instruction.argval <= end), None)
                ends[instruction.argval if start is None else start] = instruction.offset
        is_reached = is_reached and not instruction.opname.startswith(_NEVER_FALL_THROUGH)
    return [_loop([i for i in instructions if start <= i.offset <= ends[start]]) for start in sorted(ends)]


def _loop(instructions: list[dis.Instruction]) -> _Loop:
    count = 0
    if any(instruction.opname == "FOR_ITER" for instruction in instructions[:2]):
        count = next(n for n, i in enumerate(instructions) if not i.opname.startswith(_SET_LOOP_VARIABLES))
    variables = _stored(instructions[:count]) - _stored(instructions[count:])
    return _Loop(instructions[0].offset, instructions[count].offset, instructions[-1].offset, tuple(variables))


def _stored(instructions: list[dis.Instruction]) -> set[str]:
    names: set[str] = set()
    for instruction in instructions:
        if instruction.opname.startswith(("STORE_FAST", "STORE_NAME", "STORE_DEREF")):
            operands = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            names.update(operands[: instruction.opname.count("STORE")])
    return names


class _Execution:
    """One loop, while it runs."""

    def __init__(self, loop: _Loop) -> None:
        self.loop, self.identity = loop, object()  # the tape keeps the identity, and not the user's variables
        self.turn: Turn | None = None
        self.values: dict[str, Any] = {}  # of its variables, in this turn
        self.first_values: dict[str, Any] = {}
        self.repeats: list[Turn] = []  # the turns that have had ops from only one instruction

    def starts_again(self, names: Any) -> bool:
        """Whether a variable has gone back to its first value, so that the loop around this one has turned."""
        changed = [name for name, value in self.values.items() if names.get(name) is not value]
        return any(names.get(name) is self.first_values[name] for name in changed)


class _Frame:
    """One call of a function of the user's."""

    def __init__(self, frame: FrameType, outer: Turn | None) -> None:
        self.frame, self.places = frame, _places_in(frame.f_code)
        self.call = Turn(id(frame.f_code), None, outer)
        self.site = Site(frame.f_code, -1, self.call)
        self.running: list[_Execution] = []  # the outermost first
        self.callee: FrameType | None = None
        self.inner: _Frame | None = None

    def move(self, at: int, around: list[_Loop]) -> None:
        """An op is coming from this instruction, which lies in these loops."""
        running, turn = self.running, self.call
        while running and running[-1].loop not in around:
            running.pop()
        names: Any = self.frame.f_locals if around else None
        if running:
            self._end_turns(at, names)
        for loop in around[len(running) :]:
            running.append(_Execution(loop))
        for execution in running:
            if execution.turn is None and at >= execution.loop.body:
                execution.turn = Turn((id(self.frame.f_code), execution.loop.start), execution.identity, turn)
                execution.values = {name: names.get(name) for name in execution.loop.variables}
                execution.first_values = execution.first_values or execution.values
                execution.repeats = [*execution.repeats, execution.turn]
            turn = execution.turn or turn
        self.site = Site(self.frame.f_code, at, turn)

    def _end_turns(self, at: int, names: Any) -> None:
        last, running, turned = self.site.instruction, self.running, self._outermost_that_turned(names)
        if turned is None and at < last:
            turned = len(running) - 1
        if turned is not None:
            if turned and not running[turned - 1].loop.variables and running[turned].starts_again(names):
                turned -= 1
            del running[turned + 1 :]
            running[turned].turn, running[turned].repeats = None, []
        elif at == last and running[-1].repeats:
            # The same instruction again is the next turn, or else a function such as sum() making several ops.
            running[-1].turn = None
        else:
            for turn in running[-1].repeats[1:] if running[-1].loop.variables else ():
                turn.part_of = running[-1].repeats[0]
            for execution in running:
                execution.repeats = []

    def _outermost_that_turned(self, names: Any) -> int | None:
        for i, execution in enumerate(self.running):
            for name, value in execution.values.items():
                if names.get(name) is not value:
                    return i
        return None


class CallStack:
    """Follows the user's frames from op to op, from the one that began the trace inward."""

    def __init__(self) -> None:
        self._around: set[FrameType] = set()
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            self._around.add(frame)
            frame = frame.f_back
        self._resumable: dict[FrameType, _Frame] = {}  # generators, and the frames that began the trace

    def site(self) -> Site:
        """That of the op that is running."""
        pairs, callee = [], sys._getframe(1)
        while (frame := callee.f_back) is not None:
            if not is_library(frame) or frame.f_back is None:
                pairs.append((frame, callee))
                if frame in self._around:
                    break
            callee = frame
        caller: _Frame | None = None
        for frame, callee in reversed(pairs):
            known = caller.inner if caller else None
            if known is None or known.frame is not frame:
                known = self._resumable.get(frame) or self._entered(frame, caller)
            at, around = known.places[frame.f_lasti]
            if callee is not known.callee or at != known.site.instruction:
                known.move(at, around)
            if caller is not None:
                caller.inner = known
            known.callee, caller = callee, known
        assert caller is not None
        return caller.site

    def _entered(self, frame: FrameType, caller: _Frame | None) -> _Frame:
        known = _Frame(frame, caller.site.turn if caller else None)
        if caller is None or frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE):
            self._resumable[frame] = known
        return known

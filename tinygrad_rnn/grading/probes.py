"""The small programs that test an engine. Each tries one thing, so the way in which it fails names the mistake."""

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array

Program: TypeAlias = Callable[..., Any]  # from tensors to a loss, or to several, one after the other

OVERWRITES = "A gradient is overwritten: = for +=. A value that is used twice gets the sum of both gradients."
NOT_REVERSED = "The topological order is wrong. backward() must start from the loss, and go from last op to first."
TOO_EARLY = (
    "The topological order is wrong: a value sends its gradient back before all of it has arrived. "
    "List each value after its inputs, and go through that list in reverse."
)
NOT_VISITED = "There is no visited set, so a value is handled once for each path to it. Handle each value once."
RECURSION = "The graph is walked by recursion, which Python limits to about 1,000 calls. Use a loop and a stack."
NOT_SUMMED = "A gradient is not unbroadcast. Sum it over the axes along which its input was repeated."
TRANSPOSE = "A transpose is wrong in @. For a @ b, a gets g @ b.T, and b gets a.T @ g."
NOT_CUT = "detach() does not cut the graph. Return a new tensor with the same values, and no link to the old one."

BINARY = {"*": operator.mul, "+": operator.add, "-": operator.sub, "/": operator.truediv, "@": operator.matmul}
UNARY = "tanh", "sigmoid", "exp", "log"
SQUARE = 3, 3
_NEVER_FREED: list[Any] = []  # Python frees a long chain by recursion, which overflows a browser's stack


@dataclass(eq=False)
class Probe:
    """`program` gets a tensor of each shape, and the gradients of the first `checked` are judged."""

    name: str
    program: Program
    shapes: Sequence[tuple[int, ...]]
    needs: Sequence[str] = ()  # the probes that must have passed, for a failure here to mean anything
    checked: int = 1
    mistakes: Mapping[str, Sequence[Program]] = field(default_factory=dict)  # programs that give a mistake's gradients
    data: list[Array] = field(default_factory=list)  # more inputs, which need no gradient

    def __post_init__(self) -> None:
        # Positive, so that log and / are defined, and so that each path adds to a gradient.
        random = np.random.default_rng(0)
        self.arrays = [np.asarray(random.uniform(0.5, 1.5, shape)) for shape in self.shapes]


def _kept(x: Any) -> Any:
    return x


def _cut(x: Any) -> Any:
    return x.detach()


def _ops() -> Iterator[Probe]:
    yield Probe("a.sum()", lambda a: a.sum(), [(2, 3)])
    nothing = [lambda a: (a * 0).sum()]
    yield Probe("a.sum().sum()", lambda a: a.sum().sum(), [(2, 3)], ["a.sum()"], mistakes={NOT_REVERSED: nothing})
    yield Probe("a * b", lambda a, b, w: (a * b * w).sum(), [SQUARE] * 3, ["a.sum().sum()"], 3)
    yield Probe("a.sum() * b", lambda a, b: a.sum() * b, [(2, 3), ()], ["a * b"])
    for symbol in "+-/@":
        yield Probe(f"a {symbol} b", _weighted(BINARY[symbol]), [SQUARE] * 3, ["a * b"], 2)
    yield Probe("a @ b, not square", _weighted(operator.matmul), [(2, 3), (3, 4), (2, 4)], ["a @ b"], 2)
    for name in UNARY:
        yield Probe(f"a.{name}()", _weighted(operator.methodcaller(name)), [SQUARE] * 2, ["a * b"])


def _weighted(op: Callable[..., Any]) -> Program:
    """The weights give the op an upstream gradient that is not all ones."""
    return lambda *inputs: (op(*inputs[:-1]) * inputs[-1]).sum()


def _reuse() -> Iterator[Probe]:
    """An op may overwrite only if its turn comes last. So it is used twice, and whichever use comes last will."""

    def probe(name: str, op: Callable[..., Any], needs: str) -> Probe:
        def program(first: Callable[[Any], Any], second: Callable[[Any], Any]) -> Program:
            return lambda x, y, z, v, w: (op(first(x), y) * v + op(second(x), z) * w).sum()

        one_use = [program(_kept, _cut), program(_cut, _kept)]
        return Probe(name, program(_kept, _kept), [SQUARE] * 5, [needs, "a + b"], 3, {OVERWRITES: one_use})

    for symbol, op in BINARY.items():
        yield probe(f"a {symbol} b with a used again", op, f"a {symbol} b")
        yield probe(f"a {symbol} b with b used again", lambda b, a, op=op: op(a, b), f"a {symbol} b")
    for name in UNARY:
        yield probe(f"a.{name}() with a used again", lambda a, _, name=name: getattr(a, name)(), f"a.{name}()")
    one_sum = [lambda a, w: a.sum() * w, lambda a, w: a.sum()]
    twice = {OVERWRITES: one_sum}
    yield Probe("a.sum() with a used again", lambda a, w: a.sum() * w + a.sum(), [(3,), ()], ["a + b"], 1, twice)


def _order() -> Iterator[Probe]:
    def branching(x: Any, w: Any) -> Any:
        """Each value reaches the loss by a short path and by a long one, on either side of a +."""
        a = x * w
        b = a + a * w * w
        return (b * w * w + b).sum()

    needs = ["a * b with a used again", "a * b with b used again", "a + b with a used again"]
    # No order can lose a path in h + h. So if one is lost, a gradient inside the graph is overwritten.
    one_path = {OVERWRITES: [lambda a, b: (a * b).sum()]}
    yield Probe("h + h, where h = a * b", lambda a, b: ((h := a * b) + h).sum(), [(3,)] * 2, needs, 1, one_path)
    yield Probe("a graph that branches and joins", branching, [(3,)] * 2, needs)
    yield Probe("a ladder of 8 joins", ladder, [(3,)] * 2, needs)


def ladder(x: Any, w: Any, rungs: int = 8) -> Any:
    """The number of paths doubles at each rung."""
    for _ in range(rungs):
        x = x * w + x * w
    return x.sum()


def _broadcasting() -> Iterator[Probe]:
    pairs = [((2, 3), (3,)), ((2, 1), (1, 3)), ((), (2, 3)), ((3, 3), (3,)), ((4, 2, 3), (2, 1))]
    for symbol, pair in product("+-*/", pairs):
        for a, b in pair, pair[::-1]:
            shapes = [a, b, np.broadcast_shapes(a, b)]
            yield Probe(f"{a} {symbol} {b}", _weighted(BINARY[symbol]), shapes, [f"a {symbol} b"], 2)


def _chain(x: Any, w: Any) -> Any:
    h = x * w
    for _ in range(10_000):
        h = h + w
    if sys.platform == "emscripten":
        _NEVER_FREED.append(h)
    return h.sum()


def _detach(name: str, program: Program) -> Probe:
    mistakes = {NOT_CUT: [lambda a, b, c: program(a, b, c, _kept)]}
    return Probe(name, lambda a, b, c: program(a, b, c, _cut), [(3,)] * 3, ["a * b"], 3, mistakes)


def _two_ones() -> Probe:
    """Answer 1 where this bit and the one before are both 1. The state crosses each cut, and its gradient does not."""
    bits = np.array([[1, 1, 0, 1, 1, 1, 0, 0, 1], [0, 1, 1, 1, 0, 1, 0, 1, 1]], float).T[..., None]
    targets = bits * np.concatenate([0 * bits[:1], bits[:-1]])

    def chunks(W_xh: Any, W_hh: Any, b: Any, W_hy: Any, h: Any, *data: Any) -> Iterator[Any]:
        for start in range(0, len(bits), 3):
            h, losses = h.detach(), []
            for t in range(start, start + 3):
                h = (data[t] @ W_xh + h @ W_hh - b - b).tanh()
                error = (h @ W_hy).sigmoid() - data[len(bits) + t]
                losses.append((error * error).sum())
            yield losses[0] + losses[1] + losses[2]

    shapes = [(1, 3), SQUARE, (3,), (3, 1), (2, 3)]
    return Probe("truncated BPTT on the two-ones task", chunks, shapes, checked=5, data=[*bits, *targets])


STAGES = {  # in the order in which a student builds them
    "ops": list(_ops()),
    "reuse": list(_reuse()),
    "order": list(_order()),
    "broadcasting": list(_broadcasting()),
    "chain": [Probe("a chain of 10,000 steps", _chain, [(3,)] * 2, ["a * b", "a + b"])],
    "detach": [
        _detach("(a * b).detach() * c", lambda a, b, c, cut: (cut(a * b) * c).sum()),
        _detach("h * h.detach(), where h = a * b", lambda a, b, c, cut: ((h := a * b) * cut(h)).sum()),
    ],
    "bptt": [_two_ones()],
}

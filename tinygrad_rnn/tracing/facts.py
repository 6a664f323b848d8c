"""What each op states about itself. Nothing else in a trace or a picture asks which op it is looking at.

To teach the trace a new built-in op, add its line to the table. An op with no line is probed (`probing`).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..autograd import ops
from ..nn import ops as nn_ops
from ..tensors import Array, Node, Op, products, storage
from ..tensors import ops as more_ops
from ..tensors.watchers import Call
from . import patterns, probing
from .patterns import Pattern, Patterns

ALL_INPUTS = range(2**31)


@dataclass(frozen=True)
class Facts:
    patterns: Patterns  # which elements reach which
    finer_patterns: Patterns | None = None  # a costlier answer, for when `patterns` would mix steps
    live: Callable[[Call, int], Array] | None = None  # where input i counts, if zeros can hide it
    reads_every_input: bool = True  # whether each element of the result reads something of each input
    linear_in: tuple[Sequence[int], ...] = ()  # sets of inputs; it is linear in each, with the others held
    elementwise: bool = False
    rearranges: bool = False  # it only moves, copies or joins elements
    joins: bool = False  # it puts several inputs together, as `stack` does
    picks: bool = False  # it takes part of its input, as x[t] does
    fills: bool = False  # it writes into its first input, which is room and no data
    reverses: bool = False
    cuts: bool = False
    collects: bool = False  # it only adds or chooses, as a running total does
    scales: bool = False  # it multiplies or divides element by element
    is_product: bool = False  # of matrices
    shares_rows: bool = False  # each row of the first input meets all of the other inputs
    is_softmax: bool = False
    reduces: bool = False
    attends: bool = False  # it is a whole attention layer
    scores: bool = False  # it is what losses are made of
    classes_at: int | None = None  # for a loss over logits, the input that holds the right classes
    slope: str | None = None  # an activation's derivative, in terms of its result {y}; never above 1
    flat: Literal["at both ends", "below 0", "somewhere"] | None = None  # where an activation passes no gradient
    symbol: str | None = None
    written: Callable[[Call], str | None] | str | None = None  # in a formula, with {0} for its first input

    @property
    def is_probed(self) -> bool:
        """Whether its patterns come from its VJP."""
        return self.patterns is probing.by_axes


def _masked_by(live: Callable[[Call, int], Array], facts: Facts) -> Facts:
    return replace(facts, live=live, patterns=patterns.masked(live))


def _other_factor_is_nonzero(call: Call, i: int) -> Array:
    """Masks and attention weights hide with their zeros. Dropout's fall by chance, and its other factors exceed 1."""
    factor = call.arrays[1 - i]
    return np.asarray(True if (factor > 1).any() else factor != 0)


def _is_chosen(call: Call, i: int) -> Array:
    return np.asarray([True, call.arrays[0], ~call.arrays[0]][i])


def _result_is_nonzero(call: Call, i: int) -> Array:
    return np.asarray(call.result_arrays[0] != 0)


def _discrete(call: Call, asked: Sequence[int]) -> Iterator[Pattern]:
    if call.options.get("axis") is not None and len(call.results[0].shape) == len(call.inputs[0].shape):
        return patterns.across_one_axis(call, asked)
    if "axis" in call.options:
        return patterns.reduced(call, asked)
    if isinstance(call.options["function"], np.ufunc):
        return patterns.element_by_element(call, asked)
    return patterns.along_leading_axes(call, asked)


def _written_linear(call: Call) -> str:
    return "{1} {0} + {2}" if len(call.inputs) == 3 else "{1} {0}"


def _written_power(call: Call) -> str:
    return f"{{0}}^{call.options['exponent']:g}"


def _written_permute(call: Call) -> str | None:
    return "{0}ᵀ" if tuple(call.options["dims"]) == (1, 0) else None


_EACH = Facts(patterns.element_by_element, elementwise=True)
_ADDS = replace(_EACH, linear_in=(ALL_INPUTS,), collects=True)
_MOVES = Facts(patterns.moved, linear_in=((0,),), rearranges=True, collects=True)
_JOINS = replace(_MOVES, patterns=patterns.joined, linear_in=(ALL_INPUTS,), reads_every_input=False, joins=True)
_REDUCES = Facts(patterns.reduced, reduces=True)
_SUMS = replace(_REDUCES, linear_in=(ALL_INPUTS,), collects=True)
_EITHER_FACTOR = ((0,), (1,))
_MATMUL = Facts(patterns.rows_and_columns, patterns.past_nonzero_factors, linear_in=_EITHER_FACTOR, is_product=True)
_LINEAR = Facts(patterns.row_by_row, linear_in=((0, 2), (1, 2)), is_product=True, shares_rows=True)

_TABLE: dict[Op | None, Facts] = {
    ops.add: replace(_ADDS, symbol="+", written="{0} + {1}"),
    ops.sub: replace(_ADDS, symbol="−", written="{0} − {1}"),
    ops.neg: replace(_ADDS, written="−{0}"),
    ops.mul: _masked_by(
        _other_factor_is_nonzero, replace(_EACH, linear_in=_EITHER_FACTOR, scales=True, symbol="×", written="{0} ⊙ {1}")
    ),
    ops.div: replace(_EACH, linear_in=((0,),), scales=True, symbol="÷", written="{0} / {1}"),
    products.matmul: replace(_MATMUL, symbol="@", written="{0} {1}"),
    ops.exp: _masked_by(_result_is_nonzero, _EACH),
    ops.log: _EACH,
    ops.tanh: replace(_EACH, slope="1 − {y}²", flat="at both ends"),
    ops.sigmoid: replace(_EACH, slope="{y} (1 − {y})", flat="at both ends", symbol="σ"),
    more_ops.relu: replace(_EACH, slope="[{y} > 0]", flat="below 0"),
    ops.sum: _SUMS,
    more_ops.stack: _JOINS,
    more_ops.unbind: replace(_MOVES, picks=True),
    ops.detach: replace(_MOVES, linear_in=(), cuts=True),
    more_ops.power: replace(_EACH, scores=True, written=_written_power),
    more_ops.pow: _EACH,
    more_ops.sqrt: _EACH,
    more_ops.sin: _EACH,
    more_ops.cos: _EACH,
    more_ops.abs: _EACH,
    more_ops.maximum: replace(_EACH, collects=True, flat="somewhere"),
    more_ops.clamp: replace(_EACH, flat="somewhere"),
    more_ops.where: _masked_by(_is_chosen, replace(_ADDS, linear_in=((1, 2),))),
    more_ops.cast: replace(_ADDS, rearranges=True, symbol="copy"),
    more_ops.mean: _SUMS,
    more_ops.amax: _REDUCES,
    more_ops.chosen: Facts(patterns.across_one_axis),
    more_ops.logsumexp: _REDUCES,
    more_ops.reshape: _MOVES,
    more_ops.permute: replace(_MOVES, written=_written_permute),
    more_ops.flip: replace(_MOVES, reverses=True),
    more_ops.take: _MOVES,
    storage.as_strided: replace(_MOVES, picks=True),
    more_ops.expand: _MOVES,
    more_ops.index: replace(_MOVES, picks=True),
    more_ops.put: replace(_JOINS, fills=True),
    more_ops.cat: _JOINS,
    more_ops.chunk: replace(_MOVES, symbol="split"),
    more_ops.discrete: Facts(_discrete, symbol="choice"),
    nn_ops.linear: replace(_LINEAR, written=_written_linear),
    nn_ops.embedding: Facts(patterns.row_by_row, linear_in=((1,),), shares_rows=True),
    more_ops.log_softmax: Facts(
        patterns.across_one_axis, patterns.across_what_is_possible, is_softmax=True, scores=True
    ),
    nn_ops.binary_cross_entropy: replace(_EACH, scores=True),
    nn_ops.softplus: replace(_EACH, scores=True),
    nn_ops.cross_entropy: Facts(patterns.along_leading_axes, scores=True, classes_at=1),
}
_SYMBOLS = {op.__name__: facts.symbol for op, facts in _TABLE.items() if op and facts.symbol}
UNSTATED = Facts(probing.by_axes, probing.by_elements, reads_every_input=False)


def facts_of(call: Call) -> Facts:
    return _TABLE.get(call.function, UNSTATED)


def add_op(op: Op, like: Op | None = None, **facts: Any) -> None:
    """For an op that is defined above the trace: these facts, and otherwise those of `like`, or none."""
    _TABLE[op] = replace(_TABLE.get(like, UNSTATED), **facts)


def symbol_of(node: Node) -> str:
    """How a picture writes the op. A plain node knows its op only by name."""
    return _SYMBOLS.get(node.op, node.op)


def written(call: Call) -> str:
    """How a formula writes the call, with {0} for its first input. "…" stands for its options."""
    facts = facts_of(call)
    stated = facts.written(call) if callable(facts.written) else facts.written
    arguments = [f"{{{i}}}" for i in range(len(call.inputs))] + (["…"] if call.options else [])
    name = (facts.symbol or call.op).replace("{", "{{").replace("}", "}}")
    return stated or f"{name}({', '.join(arguments)})"


def summands(call: Call, varying: Sequence[int]) -> Sequence[int] | None:
    """The inputs whose parts add up to the result, if the op is linear in the `varying` ones."""
    return next((inputs for inputs in facts_of(call).linear_in if all(i in inputs for i in varying)), None)

"""The chain rule over a cell's ops, in symbols: backward for its gradients, and forward for its Jacobians.

Where a path meets an op that has no rule here, there is no formula.
"""

import re
from typing import NamedTuple

from ...tracing.run import Operation
from ..worked.data import Stop
from .formulas import Formulas, grouped
from .wording import Wording

MAX_LENGTH = 300  # characters
UNKNOWN = "\0"
SIGNS = "^−| [+−·] "  # that a factor of a matrix product may not have

# By the op's formula, for each input: its gradient from the result's gradient {g}; and the op's Jacobian.
_RULES = {
    "{0} + {1}": [("{g}", ""), ("{g}", "")],
    "{0} − {1}": [("{g}", ""), ("−{g}", "−")],
    "−{0}": [("−{g}", "−")],
    "{0} ⊙ {1}": [("{g} ⊙ {1}", "diag({1})"), ("{g} ⊙ {0}", "diag({0})")],
    "{0} {1}": [("{g} {1}ᵀ", "{1}ᵀ"), ("{0}ᵀ {g}", "{0}")],
    "{1} {0}": [("{1}ᵀ {g}", "{1}"), ("{g} {0}ᵀ", UNKNOWN)],
    "{1} {0} + {2}": [("{1}ᵀ {g}", "{1}"), ("{g} {0}ᵀ", UNKNOWN), ("{g}", "")],
}


class Share(NamedTuple):
    """dW_t, from the gradient of the `result` of the weight's op, and from the row's values that it multiplies."""

    formula: str
    result: int
    read: list[int]


class Derivatives(Formulas):
    def __init__(self, wording: Wording, stop: Stop) -> None:
        super().__init__(wording, stop)
        # Of a state, what comes through the cell's later ops. Of what the cell reads, what it sends back.
        self.gradients: dict[int, str] = {}
        for i in reversed(range(len(self.quantities))):
            terms = [self._back(op, j) for op in self.readers[i] for j, read in enumerate(op.inputs) if read == i]
            is_explained = i not in self.opened.opaque or i in self.opened.states.values()
            if is_explained and _is_known(formula := _added(terms) or "0"):
                self.gradients[i] = formula

    def d(self, i: int) -> str:
        """The whole gradient of something that the cell makes, by its symbol if it has one."""
        return f"d{self.symbols[i]}" if i in self.symbols else self.gradients.get(i, UNKNOWN)

    def share(self, number: int) -> Share | None:
        """If the example's weight with this number is used once."""
        weight = next((i for i, own in self.opened.weights.items() if own == number), -1)
        if len(self.readers[weight]) != 1 or not (formula := self.gradients.get(weight)):
            return None
        [op] = self.readers[weight]
        is_added = formula == self.d(op.results[0])
        return Share(formula, op.results[0], [i for i in op.inputs if i in self.opened.by_row and not is_added])

    def jacobians(self) -> list[str]:
        """An equation for each part of the new state, and each part of the old."""
        equations = []
        for old in self.opened.before.values():
            of = {old: "I"}  # what does not depend on it is not here
            for i, op in self.maker.items():
                if not of.keys().isdisjoint(op.inputs):
                    of[i] = formula if _is_known(formula := self._jacobian(i, op, of)) else UNKNOWN
                if i in of and i in self.opened.states.values():
                    name = f"∂{self.symbols[i]}/∂{self.symbols[old]}"
                    equations.append(f"{name} = {of[i]}")
                    of[i] = name
        return [] if UNKNOWN in "".join(equations) else equations

    def slope(self, i: int) -> str:
        """Of the activation that made a quantity."""
        times = "·" if self.opened.tables[i].size == 1 else "⊙"
        return (self.maker[i].slope or "").replace("} (", f"}} {times} (").format(y=self.written(i))

    def activated(self) -> tuple[int, int] | None:
        """If the state is an activation of something that nothing else reads: the state, and that."""
        state = next(iter(self.opened.states.values()), -1)
        op = self.maker.get(state)
        is_plain = op and op.slope and op.inputs[0] in self.opened.by_row and len(self.readers[op.inputs[0]]) == 1
        return (state, op.inputs[0]) if op and is_plain else None

    def _back(self, op: Operation, j: int) -> str:
        if op.symbol == "split" and op.inputs[0] in self.opened.by_row:
            return f"[{'; '.join(map(self.d, op.results))}]"
        if op.symbol == "cat":
            return grouped(self.d(op.results[0])) + self.span(op.inputs, j, op.results[0])
        return self._applied(self._rule(op, j)[0], op)

    def _jacobian(self, i: int, op: Operation, of: dict[int, str]) -> str:
        if op.symbol == "split":
            return grouped(of[op.inputs[0]]) + self.span(op.results, op.results.index(i), op.inputs[0])
        if op.symbol == "cat":
            return f"[{'; '.join(of.get(read, '0') for read in op.inputs)}]"
        inner = {j: of[read] for j, read in enumerate(op.inputs) if read in of}
        return _added([_product(self._applied(self._rule(op, j)[1], op), inner[j]) for j in inner])

    def _rule(self, op: Operation, j: int) -> tuple[str, str]:
        """The rules are for a matrix and a vector, or else for an input that is not broadcast."""
        fits = self.opened.tables[op.inputs[j]].shape == self.opened.tables[op.results[0]].shape
        if op.is_product and j < 2:
            axes = {i: len(self.quantities[i].shape) for i in op.inputs[:2]}
            fits = max(axes.values()) == 2 and any(axes[i] == 2 and i not in self.opened.by_row for i in axes)
        if op.slope:
            return "{g} ⊙ {s}", "diag({s})"
        return _RULES[op.written][j] if fits and op.written in _RULES else (UNKNOWN, UNKNOWN)

    def _applied(self, rule: str, op: Operation) -> str:
        result, count = op.results[0], len(op.inputs)
        arguments = [*map(self.written, op.inputs), self.d(result), self.slope(result)]
        return self.filled(rule.replace("{g}", f"{{{count}}}").replace("{s}", f"{{{count + 1}}}"), op, arguments)


def _is_known(formula: str) -> bool:
    return UNKNOWN not in formula and len(formula) <= MAX_LENGTH


def _added(terms: list[str]) -> str:
    return " + ".join(terms).replace(" + −", " − ")


def _product(factor: str, jacobian: str) -> str:
    if factor in ("", "−"):
        return factor + (grouped(jacobian, SIGNS) if factor else jacobian)
    if constant := re.fullmatch(r"diag\(([\d.]+)\)", factor):
        return f"{constant[1]} · {grouped(jacobian, SIGNS)}"
    return factor if jacobian == "I" else f"{grouped(factor, SIGNS)} {grouped(jacobian, SIGNS)}"

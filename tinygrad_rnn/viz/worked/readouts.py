"""What the shown row makes of one step: its output, the layer that made it, and the loss that scored it.

A layer or a loss can be written in many ways, so each is recognised by its numbers: the textbook's formula must give
the run's value and the run's gradient. What is not recognised is left out.
"""

import math
from collections.abc import Callable

import numpy as np

from ...tensors import Array, Value
from ...tensors.ops import log_softmax
from ...tensors.watchers import Call
from ...tracing.facts import facts_of, symbol_of, written
from ...tracing.grid import Grid
from ...tracing.losses import Output
from ...tracing.replay import Totals, replay
from .data import Head, Readout, Score, is_close
from .rows import Rows


class Readouts:
    def __init__(self, grid: Grid, rows: Rows, number_of: Callable[[Value], int]) -> None:
        """`number_of` gives a weight's position among those of the example."""
        self.grid, self.structure, self.tape, self.rows = grid, grid.structure, grid.structure.tape, rows
        self._number_of, self._from_cells = number_of, grid.structure.lineage.comes_from_cells
        self._outputs: set[Value] = set()  # of an output layer, with its bias and activation
        scored: set[Value] = set()
        for call in self.structure.lineage.outside:
            facts = facts_of(call)
            if (facts.scores and not facts.is_softmax) or not scored.isdisjoint(call.inputs):
                scored.update(call.results)
            elif self._makes_an_output(call):
                self._outputs.update(call.results)

    @np.errstate(all="ignore")
    def of(self, part: Output) -> Readout | None:
        calls = self.tape.behind(part.elements, self._is_part_of_the_loss)
        compared = [pair for call in calls if (pair := self._compared(call, part.column))]
        read = dict.fromkeys([*part.elements, *(value for call in calls for value in call.inputs)])
        found = [value for value in read if self._is_last(value) and len(self._at(value, part.column))]
        found = found or [value for value, _ in compared]
        if len(found) != 1:
            return None
        call = self.tape.producer[found[0]]
        value = call.inputs[0] if _classifies(call) else found[0]
        positions = self._by_row(value, part.column, call.options.get("dim", -1) if _classifies(call) else None)
        row = self._shown_row(value, positions)
        if row is None:
            return None

        losses = self.grid.losses
        totals = self._outside_cells(losses.seeds_of([part]) if losses.looks_like_a_loss else {})
        outputs, grads = (x.flat[positions].astype(np.float64) for x in (self.tape.data[value], totals[value]))
        log_p = log_softmax(outputs, dim=1)[0]
        p = np.exp(log_p)
        one_hot = (np.arange(p.shape[1]) == grads.argmin(1)[:, None]).astype(float)
        guesses = [(Score("cross-entropy", one_hot), -np.where(one_hot, log_p, 0), p - one_hot)]
        for prediction, targets in compared:
            elements = self._at(prediction, part.column)
            if np.array_equal(self.tape.data[prediction].flat[elements], outputs.flat[np.argsort(positions, None)]):
                y = targets.flat[elements][np.searchsorted(np.sort(positions, None), positions)].astype(np.float64)
                guesses.insert(0, (Score("squared error", y), (outputs - y) ** 2, 2 * (outputs - y)))
        score = None
        for guess, terms, slopes in guesses if grads[row].any() else ():
            if factor := _factor(terms, slopes, losses.value(part), grads):
                score = score or Score(guess.name, self.rows.table(guess.target[row]), factor)

        is_scored_by_class = score is not None and score.name == "cross-entropy"
        probabilities = tuple(p[row].tolist()) if is_scored_by_class or _classifies(call) else ()
        target = int(grads[row].argmin()) if probabilities and (grads[row] < 0).sum() == 1 else None
        head = self._head(value, part, outputs[row], grads[row], totals)
        output, grad = self.rows.table(outputs[row]), self.rows.table(grads[row])
        return Readout(value.name, output, grad, head, score, probabilities, target)

    def _head(self, value: Value, part: Output, output: Array, grad: Array, totals: Totals) -> Head | None:
        """If the output is W h + b, or an activation of that, and h is what the loss reads of the cells."""
        calls = self.tape.behind([value], lambda call: not self._outputs.isdisjoint(call.results))
        given = [(call, x) for call in calls for x in call.inputs if not self._from_cells(x)]
        weights = {w: call for call, x in given for w in self.structure.lineage.weights(x) or [x]}
        links = [link for link in self.grid.links if link.target is part]
        links.sort(key=lambda link: self.structure.layer_of[link.source].row)
        if not (links and 1 <= len(weights) <= 2 and all(weight in self.tape.data for weight in weights)):
            return None
        weight, *biases = weights
        h = np.concatenate([self.rows.own(link.source, self.tape.data[link.value]) for link in links]).astype(float)
        sent = np.concatenate([self.rows.own(link.source, totals[link.value]) for link in links])
        activation = next((call for call in calls if facts_of(call).slope), None)
        matrix, bias = np.atleast_2d(self.tape.data[weight]), sum(self.tape.data[b].ravel() for b in biases)
        for is_first, W in (True, matrix), (False, matrix.T):
            if W.shape != (len(output), len(h)) or np.size(bias) not in (1, len(output)):
                continue
            z, slope = W @ h + bias, np.ones(len(output))
            y, vjp = activation.function(z) if activation and activation.function else (z, None)
            slope = vjp(slope)[0] if vjp else slope
            if is_close(y, output) and is_close((grad * slope) @ W, sent):
                names = (symbol_of(activation), facts_of(activation).slope or "") if activation else None
                numbers = self._number_of(weight), self._number_of(biases[0]) if biases else None
                return Head(*numbers, is_first, names, *map(self.rows.table, (h, z, slope, sent)))
        return None

    def _compared(self, call: Call, column: int) -> tuple[Value, Array] | None:
        """If the call takes the difference of a prediction at this step and its targets: those two."""
        varying = [i for i, value in enumerate(call.inputs) if self._from_cells(value)]
        if written(call) != "{0} − {1}" or len(varying) != 1:
            return None
        prediction, targets = call.inputs[varying[0]], call.arrays[1 - varying[0]]
        if math.prod(prediction.shape) != math.prod(call.results[0].shape) or not len(self._at(prediction, column)):
            return None
        return prediction, np.broadcast_to(targets, call.results[0].shape)

    def _makes_an_output(self, call: Call) -> bool:
        facts, lineage = facts_of(call), self.structure.lineage
        varying = [value for value in call.inputs if lineage.comes_from_cells(value)]
        if not varying or facts.is_product:
            return len(varying) == 1
        if not self._outputs.issuperset(varying):
            return False
        adds_a_bias = facts.elementwise and all(value in varying or lineage.weights(value) for value in call.inputs)
        return bool(facts.slope or facts.rearranges or (adds_a_bias and len(varying) == 1 < len(call.inputs)))

    def _is_last(self, value: Value) -> bool:
        """Whether it is an output or a softmax: what comes after that is the loss."""
        call = self.tape.producer.get(value)
        if call is None or call in self.structure.cell_of or value.dtype.kind != "f":
            return False
        return value in self._outputs or _classifies(call)

    def _is_part_of_the_loss(self, call: Call) -> bool:
        return call not in self.structure.cell_of and not any(map(self._is_last, call.results))

    def _at(self, value: Value, column: int) -> Array:
        """The flat positions of the elements that belong to this step."""
        last = np.broadcast_to(self.structure.columns(value)[1], math.prod(value.shape))
        return np.flatnonzero(last == column)

    def _by_row(self, value: Value, column: int, class_axis: int | None) -> Array:
        """The same, with a row for each row of the batch."""
        elements, batch = self._at(value, column), self.rows.batch
        if class_axis is not None:
            classes_last = np.moveaxis(np.arange(math.prod(value.shape)).reshape(value.shape), class_axis, -1)
            positions = classes_last.reshape(-1, classes_last.shape[-1])
            return positions[np.isin(positions[:, 0], elements)]
        if len(elements) % batch:
            return np.zeros((0, 0), int)
        return elements.reshape(-1, batch).T if -1 in self.rows.axes.values() else elements.reshape(batch, -1)

    def _shown_row(self, value: Value, positions: Array) -> int | None:
        """The row of positions whose gradient goes to the shown row of the states and to no other."""
        rows, cell_of = self.rows, self.structure.producing_cell
        if rows.batch == 1:
            return 0 if len(positions) == 1 else None
        for row in np.roll(np.arange(len(positions)), -rows.row).tolist():
            seed = np.zeros(value.shape, value.dtype)
            seed.flat[positions[row]] = np.sqrt(np.arange(positions.shape[1]) + 1)  # unequal, so they do not cancel
            totals = self._outside_cells({value: seed})
            reached = [(cell_of[state], totals[state]) for state in list(totals.of) if state in cell_of]
            everywhere = sum(np.count_nonzero(grad) for _, grad in reached)
            if 0 < sum(np.count_nonzero(rows.own(cell, grad)) for cell, grad in reached) == everywhere:
                return int(row)
        return None

    def _outside_cells(self, seeds: dict[Value, Array]) -> Totals:
        return replay(self.tape, seeds, lambda call: call not in self.structure.cell_of and call.vjp is not None)


def _classifies(call: Call) -> bool:
    facts = facts_of(call)
    return facts.is_softmax or facts.classes_at is not None


def _factor(terms: Array, slopes: Array, loss: float, grads: Array) -> float | None:
    """The one factor, such as a mean's 1/T, that makes the loss of these terms and its gradient of these slopes."""
    counted = grads.any(1)
    factor = float(np.sum(grads[counted] * slopes[counted]) / np.sum(slopes[counted] ** 2))
    if 0 < factor < math.inf and math.isclose(1 / factor, round(1 / factor), rel_tol=1e-3):
        factor = 1 / round(1 / factor)
    gives_the_loss = is_close(terms[counted].sum(), np.divide(loss, factor))
    return factor if gives_the_loss and is_close(slopes[counted], grads[counted] / factor) else None

"""Tracing one program, and judging all that the trace says of it."""

import warnings
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np

from tests.programs.compare_arrays import chosen_losses, compare_arrays, recurrent_weight
from tests.programs.compare_grid import Grid
from tests.programs.layers import Place
from tests.programs.libraries import Ours
from tests.programs.oracle import Oracle
from tests.programs.program import Program
from tinygrad_rnn import marks, viz

VERDICTS = ["right", "refused", "crashed", "wrong"]


def agree(found, expected):
    return np.shape(found) == np.shape(expected) and np.allclose(found, expected, rtol=1e-8, atol=1e-11)


class Trial:
    """One program, traced on a library and compared with the oracle. A refusal is a ValueError; any other crashes."""

    def __init__(self, recipe, library=Ours):
        self.recipe, self.library, self.oracle = recipe, library(recipe), Oracle(recipe)
        self.differences, self.refusals, self.crashes = [], [], []
        self.run = None
        program = Program(self.library)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with self._asking("the program"):
                with self.library.trace() as run, self._long_layers():
                    program.run()
                self._compare_totals()
                self.run = run
            if self.run is not None:
                compare_arrays(self._check, self.library.weights, self.oracle)
                self._compare_grids()
        messages = dict.fromkeys(str(warning.message) for warning in caught)
        self.warnings = [text for text in messages if not (recipe.decay and "weight_grad_remainder" in text)]
        if recipe.decay and len(messages) == len(self.warnings) and not (self.refusals or self.crashes):
            self.differences.append("weight_grads() left out the weight decay, and gave no warning")

    @property
    def verdict(self):
        """A warning excuses no number, and the trace has no cause to give one."""
        if self.differences or self.warnings:
            return "wrong"
        if self.crashes:
            return "crashed"
        return "refused" if self.refusals else "right"

    @property
    def is_acceptable(self):
        return self.verdict == "right" or (self.verdict == "refused" and self.recipe.may_be_refused)

    def report(self):
        found = {"warning": self.warnings, "refused": self.refusals, "crash": self.crashes, "wrong": self.differences}
        lines = [f"{kind}: {text}" for kind, texts in found.items() for text in texts]
        return "\n".join([str(self.recipe), self.verdict, *lines])

    def _long_layers(self):
        """In every other program, the built-in layers are recorded as long ones are."""
        return patch.object(marks, "MAX_CELLS_AS_EQUATIONS", 0) if self.recipe.seed % 2 else nullcontext()

    @contextmanager
    def _asking(self, question):
        try:
            yield
        except ValueError as error:
            self.refusals.append(f"{question}: {error}")
        except Exception as error:
            self.crashes.append(f"{question}: {error!r}")

    def _compare_totals(self):
        """The whole gradients owe nothing to the trace. If they differ, the two libraries ran different programs."""
        for name in self.oracle.weights_at_work():
            total = self.oracle.weight_grads(name).sum(0) + self.oracle.weight_grad_remainder(name)
            assert agree(np.asarray(self.library.weights[name].grad), total), f"{name}.grad differs"

    def _check(self, expected, method, *arguments, **options):
        words = [self._in_words(argument) for argument in arguments]
        words += [f"{key}={self._in_words(value)}" for key, value in options.items() if value is not None]
        question = f"{method}({', '.join(words)})"
        with self._asking(question):
            found = getattr(self.run, method)(*arguments, **options)
            if not agree(found, expected):
                self.differences.append(f"{question} should be {_outline(expected)}, but is {_outline(found)}")

    def _in_words(self, argument):
        names = [name for name, weight in self.library.weights.items() if weight is argument]
        return names[0] if names else repr(argument)

    def _compare_grids(self):
        """The whole grid, then the last loss's, and each layer's shares."""
        losses = chosen_losses(self.oracle)
        for loss in [loss for loss in (None, -1) if loss in losses]:
            if grid := self._grid(losses[loss], loss=loss):
                self.differences += [f"grid, loss={loss}: {text}" for text in grid.compare_boxes()]
                if self.recipe.twist in ("none", "scores first"):  # the oracle has no links for the others
                    self.differences += [f"grid, loss={loss}: {text}" for text in grid.compare_links()]
        recipe = self.recipe
        for part, columns in zip(["encoder", "decoder"], recipe.parts):
            for layer in range(recipe.depth):
                for reverse in recipe.reversals:
                    name = recurrent_weight(recipe, part, layer, reverse)
                    places = [Place(layer, reverse, column) for column in columns]
                    if grid := self._grid(None, weight=self.library.weights[name]):
                        self.differences += [f"grid of {name}: {text}" for text in grid.compare_shares(name, places)]

    def _grid(self, column, **options):
        figure = None
        with self._asking("viz.unrolled"):
            figure = viz.unrolled(self.run, **options)
        return None if figure is None else Grid(figure, self.oracle, column)


def _outline(array):
    """Its shape, and a number for each step."""
    array = np.asarray(array)
    steps = array if array.ndim == 1 else [np.linalg.norm(step) for step in array]
    return f"{array.shape} [{' '.join(f'{value:.4g}' for value in steps)}]"

"""Choosing a recurrent program. A recipe says what the program computes and how its author wrote it."""

import random
import zlib
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

BUILT_IN = {"RNN": 3, "ReLU RNN": 1, "GRU": 3, "LSTM": 5}
BY_HAND = {"hand tanh": 3, "hand cat": 2, "hand leaky": 1, "hand GRU": 1, "hand LSTM": 2, "hand two back": 1}
LAYER_LOOPS = {"layer": 8, "layer by token": 2}
MARKED_LOOPS = {"step": 3, "step without layer": 2, "step with state": 2}
UNMARKED_BY_HAND = ("unmarked module", "bare")
STEP_LOSSES = {"sum": 4, "mean": 4, "per-sequence mean": 2, "dot": 1, "clone": 1}


@dataclass
class Recipe:
    seed: int
    cell: str = "RNN"
    loop: str = "layer"
    steps: int = 3
    batch: int = 2
    depth: int = 1
    glue: str = "none"  # what follows each layer
    direction: str = "forward"
    padding: str = "none"
    start: str = "zeros"
    embedding: bool = False
    feedback: str = "none"
    decoder_steps: int = 0
    attention: str = "none"  # the decoder's goes "into the cell" or "into the head"; the rest is causal self-attention
    warm_up: int = 0  # steps under no_grad
    window: int = 0  # steps in a chunk
    one_backward: bool = False  # on the stack of the chunks' losses
    time_outside: bool = False  # whether the loop over time holds the loop over layers
    wide_marks: bool = False  # whether a step's mark also holds its input, head and loss
    head_in_module: bool = False  # whether the user's module returns a prediction beside its state
    marks_restart: bool = False  # whether each chunk, and the decoder, counts its marks from 0
    stacked: bool = False  # whether glue, head and loss take all the steps at once
    error: str = "squared"
    loss: str = "sum"
    decay: bool = False
    twist: str = "none"  # "scores first", "detached target" or "attention penalty": each tempts a shift by one step

    def features(self):
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "seed"}

    def spelled_out(self):
        """The same mathematics, one cell and one step at a time, so that the oracle sees each use of a weight."""
        start = "zeros" if self.start == "None" else self.start
        return replace(self, loop="step", stacked=False, head_in_module=False, start=start)

    def random(self, name):
        """A generator that gives every library the same numbers for the same name."""
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    @property
    def may_be_refused(self):
        """Only a hand-written loop of a single step, where nothing shows what is handed on."""
        return self.loop not in (*LAYER_LOOPS, "unroll") and 1 in map(len, [*self.parts, *self.chunks])

    @property
    def columns(self):
        return range(self.steps + self.decoder_steps)

    @property
    def parts(self):
        """The columns of the encoder, or of the only network, and then the decoder's."""
        return [part for part in (self.columns[: self.steps], self.columns[self.steps :]) if part]

    @property
    def chunks(self):
        """The columns between cuts. A warm-up is the first."""
        starts = {0, *self.columns[self.warm_up :: self.window or len(self.columns)]}
        return [range(start, stop) for start, stop in pairwise([*sorted(starts), len(self.columns)])]

    @property
    def reversals(self):
        """For each direction of a layer, whether it runs from the last step to the first."""
        return {"forward": [False], "reverse": [True], "both": [False, True]}[self.direction]

    @property
    def lanes(self):
        return "hc" if "LSTM" in self.cell else "h"

    @property
    def lengths(self):
        """Of the rows of the batch. The first is never padded."""
        return np.array([self.steps, *self.random("lengths").integers(1, self.steps + 1, self.batch - 1)])

    @property
    def present(self):
        """(columns, batch): false where a row has ended. A decoder's rows are whole."""
        present = np.ones((len(self.columns), self.batch), bool)
        if self.padding != "none":
            present[: self.steps] = np.arange(self.steps)[:, None] < self.lengths
        return present


def choose(seed):
    """The recipe of this seed. Each choice is among those that fit the earlier ones."""
    recipe, dice = Recipe(seed), Dice(seed)
    for decide in (_choose_cell_and_loop, _choose_task, _choose_layers, _choose_loss, _choose_wording, _choose_twist):
        decide(recipe, dice)
    return recipe


class Dice(random.Random):
    def pick(self, odds):
        return self.choices(list(odds), list(odds.values()))[0]

    def chance(self, probability):
        return self.random() < probability


def _choose_cell_and_loop(recipe, dice):
    recipe.cell = dice.pick(BUILT_IN | BY_HAND)
    if recipe.cell in BUILT_IN:
        recipe.loop = dice.pick(LAYER_LOOPS | MARKED_LOOPS | {"unroll": 2, "unmarked cell": 4})
    elif recipe.cell == "hand two back":
        recipe.loop = dice.pick(MARKED_LOOPS | {"bare": 4})
    else:
        recipe.loop = dice.pick(MARKED_LOOPS | {"unroll": 3, "unmarked module": 3, "bare": 8})
    recipe.steps = dice.pick({1: 1, 2: 2, 3: 4, 4: 5, 5: 4, 6: 3})
    if recipe.loop in UNMARKED_BY_HAND:  # one turn hands nothing on, so it is no step
        recipe.steps = max(recipe.steps, 2)
    recipe.batch = dice.pick({1: 1, 2: 3, 3: 2})
    recipe.embedding = dice.chance(0.35)


def _choose_task(recipe, dice):
    has_own_loop = recipe.loop not in ("layer", "unroll")
    task = dice.pick({"whole": 11, "chunks": 4, "translation": 5})
    if task == "translation":
        recipe.steps = min(recipe.steps, 4)
        recipe.decoder_steps = dice.pick({2: 3, 3: 3} | ({} if recipe.loop in UNMARKED_BY_HAND else {1: 1}))
        recipe.attention = dice.pick({"none": 3, "into the head": 2} | ({"into the cell": 3} if has_own_loop else {}))
    elif task == "chunks" and recipe.steps > 1:
        if dice.chance(0.3):
            recipe.warm_up = dice.randint(1, recipe.steps - 1)
        if not recipe.warm_up or dice.chance(0.3):
            recipe.window = dice.randint(1, min(3, recipe.steps - 1))
            recipe.one_backward = dice.chance(0.25)

    if has_own_loop and not recipe.warm_up and dice.chance(0.5 if recipe.decoder_steps else 0.15):
        recipe.feedback = dice.choice(["output", "argmax"]) if recipe.attention == "none" else "argmax"
        recipe.embedding = recipe.feedback == "argmax"
    elif task == "whole" and dice.chance(0.12):
        recipe.attention = dice.choice(["causal by where", "causal by adding"])
    elif task == "whole" and recipe.loop != "layer by token":
        can_tell = recipe.loop in ("unroll", *MARKED_LOOPS)  # a lone direction that no code declares has no other
        can_be_both = can_tell or recipe.loop == "layer" or recipe.steps > 1
        recipe.direction = dice.pick({"forward": 12, "both": 5 * can_be_both, "reverse": 1 * can_tell})


def _choose_layers(recipe, dice):
    recipe.depth = dice.pick({1: 6, 2: 4} | ({3: 1} if recipe.direction != "both" else {}))
    if dice.chance(0.55 if recipe.depth > 1 else 0.2):
        recipe.glue = dice.pick({"residual": 3, "dropout": 3, "projection": 2, "own ReLU": 1, "own layer norm": 1})

    paddings = ["lengths"] if recipe.loop in ("layer", "unroll") else ["multiply", "where"]
    can_pad = recipe.batch > 1 and recipe.loop != "layer by token" and recipe.cell != "hand two back"
    if can_pad and len(recipe.chunks) == 1 and dice.chance(0.3):
        recipe.padding = dice.choice(paddings)
    can_omit_start = recipe.cell in BUILT_IN and recipe.padding in ("none", "lengths")
    recipe.start = dice.pick({"zeros": 2, "random": 1} | ({"None": 4} if can_omit_start else {}))


def _choose_loss(recipe, dice):
    losses = dict(STEP_LOSSES)
    if recipe.direction != "reverse":
        losses["RMSE"] = 1
        if recipe.feedback == "none" and recipe.attention == "none":
            losses |= {"last": 3, "mean pooled": 1} | ({"max pooled": 1} if recipe.padding == "none" else {})
    recipe.loss = dice.pick(losses)
    if recipe.loss != "RMSE":
        recipe.error = dice.pick({"squared": 5, "cross entropy": 5, "own hinge": 1})
    # A window of one is a step, and its decay would be that step's. The oracle has decay only outside the steps.
    recipe.decay = dice.chance(0.1) and (recipe.window != 1 or recipe.one_backward)


def _choose_wording(recipe, dice):
    if recipe.loop == "layer by token" or recipe.feedback != "none" or recipe.attention == "into the cell":
        recipe.time_outside = True
    elif recipe.loop not in ("layer", "unroll") and recipe.direction == "forward":
        recipe.time_outside = dice.chance(0.7)
    if recipe.loop in MARKED_LOOPS:
        recipe.wide_marks = recipe.time_outside and recipe.depth == 1 and dice.chance(0.5)
        recipe.marks_restart = dice.chance(0.5)
    is_one_cell = recipe.depth == 1 and recipe.glue == recipe.attention == "none" and not recipe.decoder_steps
    if recipe.loop == "unmarked module" and is_one_cell and recipe.loss in STEP_LOSSES and not recipe.warm_up:
        recipe.head_in_module = recipe.time_outside and dice.chance(0.7)
    recipe.stacked = dice.chance(0.8 if recipe.loop in ("layer", "unroll") else 0.4)


def _choose_twist(recipe, dice):
    is_plain = recipe.loss in STEP_LOSSES and not recipe.head_in_module and recipe.feedback == "none"
    if recipe.attention == "into the cell" and recipe.loss == "sum" and dice.chance(0.5):
        recipe.twist = "attention penalty"
    elif is_plain and recipe.attention == "none" and recipe.direction == "forward" and dice.chance(0.3):
        recipe.twist = "scores first" if recipe.time_outside and dice.chance(0.7) else "detached target"
    if recipe.twist == "detached target" and recipe.padding != "none":  # it would read a padded step's output
        recipe.twist = "none"
    if recipe.twist == "scores first":
        recipe.stacked, recipe.start = False, recipe.start.replace("None", "zeros")

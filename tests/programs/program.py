"""The program that a recipe describes: its inputs, attention, head and loss, on any library."""

from contextlib import nullcontext

import numpy as np

from tests.programs.layers import HIDDEN, cell_name, new_layers
from tests.programs.recipes import STEP_LOSSES
from tests.programs.sequences import as_written, each, parts_of, stacked

CLASSES = 4  # the head's width, and the number of tokens
NEVER = -1e9  # a score that softmax turns into exactly 0


class Program:
    """Making one makes its weights; `run()` is the part to trace."""

    def __init__(self, library):
        self.library, self.core, self.functional = library, library.core, library.functional
        self.recipe = recipe = library.recipe
        self.has_step_losses = recipe.loss in (*STEP_LOSSES, "RMSE")
        self.is_causal = recipe.attention.startswith("causal")
        self.prediction = None  # the latest, if it is fed back
        self.attended = 0  # the sum of the attention maps
        self.memory = self.keys = None  # what the decoder attends to

        # Only an input as wide as the state has a residual around the first layer.
        inputs = {"none": HIDDEN, "argmax": 2, "output": CLASSES}[recipe.feedback]
        self.encoder = new_layers(library, "encoder", inputs)
        if recipe.decoder_steps:
            context = HIDDEN if recipe.attention == "into the cell" else 0
            self.decoder = new_layers(library, "decoder", inputs + context)
        if recipe.embedding:
            for part in ["encoder", "decoder"][: len(recipe.parts)]:
                library.add_weight(f"{part}.embedding", CLASSES, inputs)
        if recipe.attention != "none":
            library.add_weight("query", HIDDEN, HIDDEN)
            library.add_weight("key", HIDDEN, HIDDEN)
        context = HIDDEN if recipe.attention == "into the head" else 0
        library.add_weight("head.weight", CLASSES, self.encoder.width + context)
        library.add_weight("head.bias", CLASSES)
        if recipe.head_in_module:
            self.module = library.module(self.cell_and_head, (cell_name("encoder", 0, False), "head"))

        random, shape = recipe.random("data"), (len(recipe.columns), recipe.batch)
        self.xs, self.ys = random.normal(size=(*shape, inputs)), random.normal(size=(*shape, CLASSES))
        self.tokens, self.labels = random.integers(CLASSES, size=(2, *shape))
        self.step_weights = random.uniform(0.5, 2, len(recipe.columns))

    def run(self):
        recipe, library = self.recipe, self.library
        layers, states, chunks = self.encoder, self.encoder.start(), recipe.chunks
        if recipe.warm_up:
            with library.no_grad():
                _, states = self.read(chunks.pop(0), states)
        if recipe.decoder_steps:
            outs, states = self.read(recipe.parts[0], states)
            if recipe.attention != "none":
                self.remember(outs, recipe.parts[0])
            layers, chunks = self.decoder, recipe.parts[1:]

        losses = []
        for columns in chunks:
            loss, states = self.chunk_loss(layers, columns, states)
            if recipe.twist == "attention penalty":
                loss = loss + library.term(columns[-1], ((1 - self.attended) ** 2).sum(), part=1)
            if recipe.one_backward:
                losses.append(loss)
            else:
                library.backward(self.with_decay(loss))
            if recipe.window:
                states, self.prediction = library.detach([states, self.prediction])
        if losses:
            library.backward(self.with_decay(self.core.stack(losses).mean()))

    def read(self, columns, states):
        """The encoder, or a warm-up: steps with no loss."""
        layers = self.encoder
        if not self.recipe.time_outside:
            return layers.all_steps(self.inputs(layers, columns), columns, states)
        outs = []
        for column in columns:
            with self.wide_mark(layers, column, columns) as mark:
                out, states = layers.one_step(self.input(layers, column), column, columns, states, mark)
            outs.append(out)
        return as_written(self.library, outs), states

    def chunk_loss(self, layers, columns, states):
        if self.recipe.head_in_module:
            return self.chunk_loss_of_module(columns, states)
        if self.recipe.time_outside:
            return self.chunk_loss_by_step(layers, columns, states)
        outs, states = layers.all_steps(self.inputs(layers, columns), columns, states)
        return self.loss_of_outputs(outs, columns, layers, states), states

    def chunk_loss_by_step(self, layers, columns, states):
        recipe = self.recipe
        scores_in_loop = self.has_step_losses and not recipe.stacked and not self.is_causal
        scores_in_loop = scores_in_loop and recipe.twist != "detached target"
        outs, predictions, errors, total = [], [], [], 0
        for column in columns:
            with self.wide_mark(layers, column, columns) as mark:
                x = self.input(layers, column)
                if recipe.attention == "into the cell":
                    query = self.library.query(column, layers.top_states(states)[0])
                    x = self.core.cat([x, self.context(column, query)], -1)
                if recipe.twist == "scores first":
                    predictions.append(self.head(column, self.library.handed_to(column, layers.top_states(states)[0])))
                out, states = layers.one_step(x, column, columns, states, mark)
                outs.append(out)
                if (scores_in_loop or recipe.feedback != "none") and recipe.twist != "scores first":
                    predictions.append(self.head(column, out))
                if recipe.feedback != "none":
                    self.prediction = predictions[-1]
                if scores_in_loop:
                    errors.append(self.step_error(column, predictions[-1]))
                if scores_in_loop and recipe.loss == "sum":
                    total = total + errors[-1].sum()
        if errors:
            return total if recipe.loss == "sum" else self.combined(errors, columns), states
        if predictions:
            return self.combined(each(self.step_error, columns, self.core.stack(predictions)), columns), states
        return self.loss_of_outputs(as_written(self.library, outs), columns, layers, states), states

    def chunk_loss_of_module(self, columns, states):
        [[state]], predictions = states, []
        for column in columns:
            prediction, state = self.module(self.input(self.encoder, column), state, column)
            predictions.append(prediction)
            if self.recipe.feedback != "none":
                self.prediction = prediction
        errors = each(self.step_error, columns, as_written(self.library, predictions))
        return self.combined(errors, columns), [[state]]

    def cell_and_head(self, x, state, column):
        state = self.encoder.cells[0, False](x, state, column)
        return self.head(column, parts_of(state)[0]), state

    def wide_mark(self, layers, column, columns):
        return layers.mark(0, column, columns) if self.recipe.wide_marks else nullcontext()

    # Inputs

    def inputs(self, layers, columns):
        if self.recipe.stacked:
            return self.input(layers, slice(columns.start, columns.stop))
        return [self.input(layers, column) for column in columns]

    def input(self, layers, at):
        if not self.recipe.embedding:
            return self.core.tensor(self.xs[at]) if self.prediction is None else self.prediction
        tokens = self.core.tensor(self.tokens[at]) if self.prediction is None else self.prediction.argmax(-1)
        return self.functional.embedding(tokens, self.library.weight(f"{layers.part}.embedding", at))

    # Attention

    def projected(self, name, columns, sequence):
        return each(lambda at, x: x @ self.library.weight(name, at), columns, sequence)

    def remember(self, outs, columns):
        self.memory = stacked(self.library, outs)
        self.keys = stacked(self.library, self.projected("key", columns, outs))

    def context(self, at, h):
        """What the decoder takes from the encoder's steps."""
        scores = self.scores(h @ self.library.weight("query", at), self.keys)
        if self.recipe.padding != "none":
            scores = scores + self.core.tensor(np.where(self.recipe.present[: self.recipe.steps], 0, NEVER))
        if self.recipe.twist == "attention penalty":
            self.attended = self.attended + self.functional.softmax(scores, -2)
        return self.blend(scores, self.memory)

    def self_attended(self, outs, columns):
        """Each output, plus what it takes from itself and the earlier ones."""
        core = self.core
        queries, keys = self.projected("query", columns, outs), self.projected("key", columns, outs)
        if isinstance(outs, list):
            scores = [self.scores(query, core.stack(keys[: t + 1])) for t, query in enumerate(queries)]
            return [out + self.blend(scores[t], core.stack(outs[: t + 1])) for t, out in enumerate(outs)]
        scores, is_past = self.scores(queries, keys), np.tri(len(columns), dtype=bool)[..., None]
        if self.recipe.attention == "causal by where":
            return outs + self.blend(core.where(core.tensor(is_past), scores, NEVER), outs)
        return outs + self.blend(scores + core.tensor(np.where(is_past, 0, NEVER)), outs)

    def scores(self, query, keys):
        """(..., batch, hidden) and (keys, batch, hidden) give (..., keys, batch)."""
        return (query.unsqueeze(-3) * keys).sum(-1)

    def blend(self, scores, values):
        return (self.functional.softmax(scores, -2).unsqueeze(-1) * values).sum(-3)

    # The head and the loss

    def head(self, at, out):
        if self.recipe.attention == "into the head":
            out = self.core.cat([out, self.context(at, out)], -1)
        return self.functional.linear(out, self.library.weight("head.weight", at), self.library.weight("head.bias", at))

    def loss_of_outputs(self, outs, columns, layers, states):
        if not self.has_step_losses:
            last = columns[-1]
            summary = self.summary(outs, columns, layers, states)
            if self.recipe.loss == "mean pooled" and layers.padding != "none" and self.library.is_oracle:
                return self.loss_by_row_ends(summary, columns)
            prediction = self.head(last, summary)
            return self.library.term(last, self.error(last, prediction).mean())
        if self.is_causal:
            outs = self.self_attended(outs, columns)
        predictions = each(self.head, columns, outs)
        if self.recipe.twist == "detached target":
            predictions = self.less_the_next(predictions)
        return self.combined(each(self.step_error, columns, predictions), columns)

    def less_the_next(self, predictions):
        """As in a temporal-difference error. The last step has no next one, and takes its own."""
        if isinstance(predictions, list):
            return [now - 0.5 * then.detach() for now, then in zip(predictions, [*predictions[1:], predictions[-1]])]
        return predictions - 0.5 * self.core.cat([predictions[1:], predictions[-1:]]).detach()

    def loss_by_row_ends(self, summary, columns):
        """A padded row's mean reads nothing after the row's end, so its loss counts there."""
        ends, loss = columns[0] + self.recipe.present[columns].sum(0) - 1, 0
        for end in set(ends.tolist()):
            errors = self.error(columns[-1], self.head(end, summary)) * self.core.tensor((ends == end).astype(float))
            loss = loss + self.library.term(end, errors.mean())
        return loss

    def summary(self, outs, columns, layers, states):
        """One vector for each row of the batch."""
        if self.recipe.loss == "last":
            return outs[-1] if layers.padding == "none" else self.core.cat(layers.top_states(states), -1)
        outs = stacked(self.library, outs)
        if self.recipe.loss == "max pooled":
            return outs.amax(0)
        if layers.padding == "none":
            return outs.mean(0)
        present = self.core.tensor(self.recipe.present[columns, :, None].astype(float))
        return (outs * present).sum(0) / present.sum(0)

    def error(self, at, prediction):
        """One number for each step and row."""
        if self.recipe.error == "squared":
            return ((prediction - self.core.tensor(self.ys[at])) ** 2).sum(-1)
        if self.recipe.error == "own hinge":
            return self.library.hinge(prediction, self.core.tensor(np.sign(self.ys[at]))).sum(-1)
        return self.cross_entropy(at, prediction, "none").reshape(self.labels[at].shape)

    def cross_entropy(self, at, prediction, reduction):
        labels = self.core.tensor(self.labels[at].reshape(-1))
        return self.functional.cross_entropy(prediction.reshape(-1, CLASSES), labels, reduction=reduction)

    def step_error(self, at, prediction):
        recipe = self.recipe
        takes_the_mean = recipe.loss == "mean" and recipe.padding == "none"
        if takes_the_mean and recipe.error == "squared":
            error = self.functional.mse_loss(prediction, self.core.tensor(self.ys[at]))
        elif takes_the_mean and recipe.error == "cross entropy":
            error = self.cross_entropy(at, prediction, "mean")
        else:
            error = self.error(at, prediction)
        if recipe.padding != "none":
            error = error * self.core.tensor(recipe.present[at].astype(float))
        return error if recipe.loss == "RMSE" else self.library.term(at, error)

    def combined(self, errors, columns):
        """The loss, from the errors of its steps."""
        if self.recipe.loss == "sum" and isinstance(errors, list):
            return sum(error.sum() for error in errors)
        errors = stacked(self.library, errors)
        match self.recipe.loss:
            case "sum":
                return errors.sum()
            case "mean":
                return errors.mean()
            case "per-sequence mean":
                lengths = self.core.tensor(self.recipe.present[columns].sum(0).astype(float))
                return (errors.sum(0) / lengths).mean()
            case "dot":
                return self.core.tensor(self.step_weights[columns]) @ errors.mean(1)
            case "clone":
                return errors.sum().clone()
            case "RMSE":
                return self.library.term(columns[-1], errors.mean().sqrt())

    def with_decay(self, loss):
        if not self.recipe.decay:
            return loss
        return loss + 0.01 * sum((self.library.weight(name, None) ** 2).sum() for name in self.library.weights)

"""The same programs on PyTorch, traced where they are."""

from dataclasses import replace

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tests.programs.libraries import EPSILON, Library
from tinygrad_rnn import pytorch


def without_unroll(recipe):
    """PyTorch has no `unroll`, so its users write the loop, and mask the padding themselves."""
    if recipe.loop != "unroll":
        return recipe
    if recipe.padding == "lengths":
        recipe = replace(recipe, padding="where", start="zeros" if recipe.start == "None" else recipe.start)
    return replace(recipe, loop="step with state")


class PyTorch(Library):
    def __init__(self, recipe):
        super().__init__(recipe, torch)

    def trace(self):
        return pytorch.trace_steps()

    def run_layer(self, module, xs, state, lengths):
        if lengths is None:
            return module(xs, state)
        packed, state = module(pack_padded_sequence(xs, torch.tensor(lengths), enforce_sorted=False), state)
        return pad_packed_sequence(packed)[0], state

    # Ops that the trace has no translation of, as it has none of a user's own.

    def relu(self, x):
        return self.functional.threshold(x, 0, 0)

    def layer_norm(self, x):
        return self.functional.rms_norm(x - x.mean(-1, keepdim=True), x.shape[-1:], eps=EPSILON)

    def hinge(self, scores, signs):
        return self.functional.margin_ranking_loss(scores, torch.zeros_like(scores), signs, margin=1, reduction="none")

"""Each array that a trace returns, beside the oracle's."""

import numpy as np

from tests.programs.layers import cell_name
from tests.programs.recipes import BUILT_IN

WINDOWS = [1, 2]


def recurrent_weight(recipe, part, layer, reverse):
    """The name of the weight that reads the state."""
    return f"{cell_name(part, layer, reverse)}.{'weight_hh' if recipe.cell in BUILT_IN else 'W'}"


def norms(steps):
    return np.array([np.linalg.norm(step) for step in steps])


def chosen_losses(oracle):
    """Values of `loss=`, each with its column: the whole loss, one step's, and the last."""
    columns = sorted(oracle.step_losses)
    if not oracle.losses()[columns].all():  # a hinge that is flat at some step shows no sign of reading it
        return {None: None}
    some = int(oracle.recipe.random("loss").choice(columns))
    return {None: None, some: some, -1: columns[-1]}


def compare_arrays(check, weights, oracle):
    """`check(expected, method, *arguments, **options)` asks the trace. `weights` are the traced run's, by name."""
    check(oracle.losses(), "losses")
    losses = chosen_losses(oracle)
    for layer in range(oracle.recipe.depth):
        _compare_states(check, weights, oracle, layer)
    for name in oracle.weights_at_work():
        check(oracle.weight_grad_remainder(name), "weight_grad_remainder", weights[name])
        for loss, column in losses.items():
            if loss is None or weights[name].ndim == 2:  # a bias goes the way of its matrix
                check(oracle.weight_grads(name, column), "weight_grads", weights[name], loss=loss)

    # The dearer questions are put about one layer and one weight, which change with the seed.
    random = oracle.recipe.random("questions")
    layer, name = int(random.integers(oracle.recipe.depth)), str(random.choice(oracle.weights_at_work()))
    _compare_norms(check, weights, oracle, layer, name)
    _compare_experiments(check, weights, oracle, layer)


def _compare_states(check, weights, oracle, layer):
    recipe = oracle.recipe
    for lane in recipe.lanes:
        state = None if lane == "h" else lane
        check(oracle.states(layer, lane), "states", layer, state=state)
        for loss, column in chosen_losses(oracle).items():
            check(oracle.state_grads(layer, lane, column), "state_grads", layer, state=state, loss=loss)
    if recipe.decoder_steps:
        for part, columns in zip(["encoder", "decoder"], recipe.parts):
            weight = weights[recurrent_weight(recipe, part, layer, False)]
            check(oracle.states(layer, "h", columns), "states", of=weight)
            check(oracle.state_grads(layer, "h", None, columns), "state_grads", of=weight)
    if recipe.direction == "both":
        for reverse, half in zip(recipe.reversals, np.split(oracle.states(layer, "h"), 2, -1)):
            check(half, "states", of=weights[recurrent_weight(recipe, "encoder", layer, reverse)])
    if recipe.cell == "LSTM":
        check(oracle.forget_gates(layer), "values", "forget gate f", layer=layer)


def _compare_norms(check, weights, oracle, layer, name):
    weight = weights[name]
    check(norms(oracle.state_grads(layer, "h")), "state_grad_norms", layer)
    check(norms(oracle.weight_grads(name)), "weight_grad_norms", weight)
    check(oracle.by_loss(lambda t: norms(oracle.state_grads(layer, "h", t))), "loss_to_step", layer=layer)
    check(oracle.by_loss(lambda t: norms(oracle.weight_grads(name, t))), "loss_to_step", weight)
    check(oracle.by_loss(lambda t: oracle.weight_grads(name, t)), "weight_grads_by_loss", weight)

    # Which weights are the layer's own is plain only where nothing but the cell has any.
    recipe = oracle.recipe
    has_more = recipe.glue == "projection" or recipe.embedding or recipe.head_in_module
    if not has_more and recipe.feedback == recipe.attention == "none":
        own = [name for name in weights if f".{layer}." in name]
        shares = [np.concatenate([oracle.share(name, t).ravel() for name in own]) for t in recipe.columns]
        check(norms(shares), "weight_grad_norms", layer=layer)


def _compare_experiments(check, weights, oracle, layer):
    recipe = oracle.recipe
    if recipe.direction != "forward" or recipe.warm_up:
        return
    row = recipe.batch - 1
    jacobians = oracle.jacobians(layer, row)
    check(jacobians, "jacobians", layer, row=row)
    check(np.linalg.svd(jacobians, compute_uv=False), "singular_values", layer, row=row)

    # A window has one meaning only where the state alone crosses from step to step.
    if recipe.feedback == recipe.attention == "none" and recipe.cell != "hand two back" and not recipe.decay:
        name = recurrent_weight(recipe, "encoder", layer, False)
        full = oracle.truncated_gradient(name, len(recipe.columns))
        if np.any(full):
            errors = norms([oracle.truncated_gradient(name, window) - full for window in WINDOWS])
            check(errors / np.linalg.norm(full), "truncation_errors", weights[name], WINDOWS)

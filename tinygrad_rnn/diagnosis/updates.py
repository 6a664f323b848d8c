"""What the optimizers that exist now will do with the run's gradients. PyTorch's cannot be seen from its weights."""

from collections.abc import Iterator

from .. import optim
from ..tensors import Value
from .batch import Batch
from .report import Finding, listed, name_and_shape, name_of

# For Adam and RMSprop, which move a weight by about the learning rate, whatever its gradient.
SMALL_RATE, LARGE_RATE = 1e-6, 0.5


def bad_updates(batch: Batch) -> Iterator[Finding]:
    if not (rates := _rates(batch)):
        return
    in_cells = {weight: None for layer in batch.structure.layers for weight in layer.weights}
    weights = [x for x in list(batch.grads.of) if x in batch.tape.parameters or x in in_cells]
    if missing := [x for x in weights if x.requires_grad and x not in rates and batch.grads[x].any()]:
        yield Finding(
            "not updated",
            f"No optimizer holds {listed(sorted(map(name_and_shape, missing)))}, so no step() uses their gradients.",
            "Give the optimizer every module's parameters, after the modules are made. If these are meant to stay as "
            "they are, say so with requires_grad_(False).",
            {"weights": len(missing)},
            names=tuple(sorted(map(name_of, missing))),
        )
    scaled = [rates[x][1] for x in in_cells if x in rates and isinstance(rates[x][0], (optim.Adam, optim.RMSprop))]
    if scaled and not SMALL_RATE <= (rate := max(scaled)) < LARGE_RATE:
        yield Finding(
            "learning rate",
            f"The learning rate is {rate:g}. With this optimizer, one update moves a weight by up to about that much.",
            "Use one between 0.001 and 0.01. After updates that were too large, start again from new weights.",
            {"learning rate": rate},
        )


def optimizers_in_words(batch: Batch) -> str:
    if held := {f"{type(optimizer).__name__} at {rate:g}" for optimizer, rate in _rates(batch).values()}:
        return f"The optimizer is {listed(sorted(held))}."
    return "No optimizer of tinygrad_rnn holds these weights now, so the updates and learning rate were not checked."


def _rates(batch: Batch) -> dict[Value, tuple[optim.Optimizer, float]]:
    """For each of the run's weights, the newest optimizer that holds it: a notebook keeps old ones alive."""
    rates = {}
    for optimizer in list(optim.existing.values()):
        for group in optimizer.param_groups:
            used = [p.value for p in group["params"] if batch.tape.readers.get(p.value)]
            rates.update(dict.fromkeys(used, (optimizer, float(group.get("lr", "nan")))))
    return rates

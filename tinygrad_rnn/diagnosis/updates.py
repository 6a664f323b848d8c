"""What the optimizers that exist now will do with the run's gradients. PyTorch's cannot be seen from its weights."""

from collections.abc import Iterator

from .. import optim
from ..tensors import Value
from ..tracing.grid import Structure
from ..tracing.replay import Totals
from .report import Finding, listed, name_and_shape, name_of

LARGE_RATE = 0.5  # for Adam and RMSprop, which move a weight by about this much whatever its gradient


def bad_updates(structure: Structure, whole: Totals) -> Iterator[Finding]:
    if not (rates := _rates(structure)):
        return
    in_cells = {weight: None for layer in structure.layers for weight in layer.weights}
    weights = [x for x in list(whole.of) if x in structure.tape.parameters or x in in_cells]
    if missing := [x for x in weights if x.requires_grad and x not in rates and whole[x].any()]:
        yield Finding(
            "not updated",
            f"No optimizer holds {listed(sorted(map(name_and_shape, missing)))}, so no step() uses their gradients.",
            "Give the optimizer every module's parameters, after the modules are made. If these are meant to stay as "
            "they are, say so with requires_grad_(False).",
            {"weights": len(missing)},
            names=tuple(sorted(map(name_of, missing))),
        )
    scaled = [rates[x][1] for x in in_cells if x in rates and isinstance(rates[x][0], (optim.Adam, optim.RMSprop))]
    if (rate := max(scaled, default=0)) >= LARGE_RATE:
        yield Finding(
            "learning rate",
            f"The learning rate is {rate:g}. With this optimizer, one update can move every weight by that much.",
            "Start again from new weights, with a learning rate between 0.001 and 0.01.",
            {"learning rate": rate},
        )


def optimizers_in_words(structure: Structure) -> str:
    if held := {f"{type(optimizer).__name__} at {rate:g}" for optimizer, rate in _rates(structure).values()}:
        return f"The optimizer is {listed(sorted(held))}."
    return "No optimizer of tinygrad_rnn holds these weights, so the updates and the learning rate were not checked."


def _rates(structure: Structure) -> dict[Value, tuple[optim.Optimizer, float]]:
    """For each of the run's weights, the newest optimizer that holds it: a notebook keeps old ones alive."""
    rates = {}
    for optimizer in list(optim.existing.values()):
        for group in optimizer.param_groups:
            used = [p.value for p in group["params"] if structure.tape.readers.get(p.value)]
            rates.update(dict.fromkeys(used, (optimizer, float(group.get("lr", "nan")))))
    return rates

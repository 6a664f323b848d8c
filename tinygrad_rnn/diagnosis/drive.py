"""What drives an activation to where it is flat: the inputs, the old state, or the biases.

Its argument is a sum, a = W_ih x + W_hh h + b. Each term's part in Σ|a| is gradient × value: xᵀ W_ihᵀ sign(a) for x.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..tensors import Array, Value
from ..tensors.watchers import Call
from ..tracing.cells import inputs_of
from ..tracing.facts import facts_of
from ..tracing.grid import Structure
from ..tracing.replay import replay
from .activations import Use

Driver = Literal["input", "state", "bias"]
STEPS_SAMPLED = 8


def strongest_driver(structure: Structure, uses: Sequence[Use]) -> Driver:
    parts: dict[Driver, float] = {"input": 0.0, "state": 0.0, "bias": 0.0}
    for use in uses[:: max(len(uses) // STEPS_SAMPLED, 1)]:
        argument, calls = use.call.arrays[0], _linear_calls_behind(structure, use)
        totals = replay(structure.tape, {use.call.inputs[0]: np.sign(argument)}, set(calls).__contains__)
        own: dict[Driver, float] = {"input": 0.0, "state": 0.0, "bias": float(abs(argument).sum())}
        for driver, terms in _terms(structure, use).items():
            own[driver] = sum(float(np.vdot(totals[term], structure.tape.data[term])) for term in terms)
            own["bias"] -= own[driver]
        if np.isfinite(own["bias"]):
            parts = {driver: parts[driver] + own[driver] for driver in parts}
    return max(parts, key=parts.__getitem__)


def input_numbers(structure: Structure, uses: Sequence[Use]) -> Array:
    """All that these uses read as input, flat."""
    terms = {term: None for use in uses for term in _terms(structure, use)["input"]}
    numbers = np.concatenate([structure.tape.data[term].ravel() for term in terms], dtype=np.float64)
    return numbers[np.isfinite(numbers)]


def _linear_calls_behind(structure: Structure, use: Use) -> list[Call]:
    """Those in the same cell. Outside the cells, those back to the layer's product."""

    def is_linear(call: Call) -> bool:
        readers = (reader for value in call.results for reader in structure.tape.readers[value])
        if use.cell is None and any(facts_of(reader).is_product for reader in readers):
            return False
        is_own = structure.cell_of.get(call) is use.cell and call.function is not None
        return is_own and call.vjp is not None and bool(facts_of(call).linear_in)

    return structure.tape.behind(use.call.inputs[:1], is_linear)


def _terms(structure: Structure, use: Use) -> dict[Driver, list[Value]]:
    """What the sum is made of, less the weights and the factors, such as gates, that the cell has computed."""
    tape, cell = structure.tape, use.cell
    inputs = inputs_of([*_linear_calls_behind(structure, use), use.call])
    inputs = [value for value in inputs if value.dtype.kind == "f" and value.shape and value not in tape.parameters]
    if cell is None:
        return {"input": [value for value in inputs if tape.weight_behind(value) is None]}
    weights = {*structure.layer_of[cell].weights, *structure.forms_of_weights}
    given = [value for value in inputs if value in cell.inputs and value not in weights]
    states = [value for value in given if value in cell.before.values()]
    return {"input": [value for value in given if value not in states], "state": states}

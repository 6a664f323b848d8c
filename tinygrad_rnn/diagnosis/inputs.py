"""Inputs that vary too little for a layer to tell them apart."""

from collections.abc import Iterator

import numpy as np

from ..tracing.grid import Structure
from .reach import unpadded
from .report import Finding, layer_in_words, steps_of

SMALL = 0.001  # the range of a feature; standardised data has one of about 6


def small_inputs(structure: Structure) -> Iterator[Finding]:
    data = structure.tape.data
    for layer in (layer for layer in structure.layers if layer.weights):
        read = [(cell, data[x]) for cell in layer.cells for x in structure.data_inputs(cell)]
        tables = [unpadded(structure, cell, x) for cell, x in read]
        if len({table.shape[1] for table in tables}) != 1 or any(x.dtype.kind != "f" for _, x in read):
            continue
        rows = np.concatenate(tables)
        spread = float(np.ptp(rows, axis=0).max(initial=0)) if len(rows) else 0
        gain = max([1, *(abs(data[weight]).max(initial=0) for weight in layer.weights if weight in data)])
        if 0 < spread * gain < SMALL:  # an input that is constant is so on purpose
            yield Finding(
                "small inputs",
                f"No feature of the input of {layer_in_words(structure, layer)} varies by more than {spread:.2g}, over "
                "all rows and steps. So the states hardly depend on it.",
                "Standardise the inputs. If they come from an earlier layer, make its inputs or weights larger.",
                {"range": spread},
                layer.depth,
                steps_of(layer.cells),
            )

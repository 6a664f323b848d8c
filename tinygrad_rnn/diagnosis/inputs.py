"""Inputs that vary too little for a layer to tell them apart."""

from collections.abc import Iterator

import numpy as np

from .batch import Batch
from .report import Finding

SMALL = 0.001  # the range of a feature; standardised data has one of about 6
ADVICE = "Standardise the inputs. If they come from an earlier layer, make its inputs or weights larger."


def small_inputs(batch: Batch) -> Iterator[Finding]:
    data = batch.tape.data
    for layer in (layer for layer in batch.structure.layers if layer.weights):
        tables = [batch.unpadded(cell, data[x]) for cell in layer.cells for x in batch.structure.data_inputs(cell)]
        if len({table.shape[1] for table in tables}) != 1 or any(table.dtype.kind != "f" for table in tables):
            continue
        rows = np.concatenate(tables)
        spread = float(np.ptp(rows, axis=0).max(initial=0)) if len(rows) else 0
        gain = max([1, *(abs(data[weight]).max(initial=0) for weight in layer.weights if weight in data)])
        if 0 < spread * gain < SMALL:  # an input that is constant is so on purpose
            message = (
                f"No feature of the input of {batch.name(layer)} varies by more than {spread:.2g}, over all rows and "
                "steps. So the states hardly depend on it."
            )
            yield Finding("small inputs", message, ADVICE, {"range": spread}, layer.depth, layer.columns)

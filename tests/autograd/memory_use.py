"""Bytes allocated by a piece of code, NumPy's arrays included."""

import gc
import tracemalloc
from contextlib import contextmanager


@contextmanager
def counting_bytes():
    """Yields a function that gives (held now, peak). The cycle collector is off, so it frees nothing."""
    gc.disable()
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()
        gc.enable()

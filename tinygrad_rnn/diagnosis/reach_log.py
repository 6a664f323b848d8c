"""`ReachLog`: how far back the gradient gets, noted now and then all through a training."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..nn.module import check_sizes
from ..tensors import Array
from ..tracing.analysis import Which
from ..tracing.tape import Tape
from ..tracing.trace import Trace


class ReachLog(dict[int, Array]):
    """A dict from the number of an update to its `Trace.gradient_reach`, for `viz.plot_gradient_reach`.

    Put each update's forward and backward pass in `with log.watching():`. Every `every`th is traced, from the first.
    """

    def __init__(self, every: int = 50, layer: int = 0, *, of: Which = None) -> None:
        check_sizes(every=every)
        self._every, self._layer, self._of = every, layer, of
        self._updates = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """One update. If it is traced, its reach is kept and the trace is let go."""
        update = self._updates
        self._updates += 1
        if update % self._every:
            yield
            return
        tape = _TapeOfFusedSteps()
        with tape.watching():
            yield
        self[update] = Trace(tape).gradient_reach(self._layer, of=self._of)


class _TapeOfFusedSteps(Tape):
    """Only the states matter here. An LSTM's step is then 2 ops and not 13, and a trace costs well under half."""

    wants_equations = False

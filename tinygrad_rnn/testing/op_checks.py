"""`check_op`: a gradient check on many drawn inputs, with any failure shrunk to the plainest that shows it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import strategies as st

from ..tensors import Shape, Tensor
from ..tensors.foreign import refuse_torch
from .audit import audit
from .blame import GradientError, UndecidedWarning
from .gradients import judge, subject_of
from .strategies import Domain, broadcastable_shapes, named_shapes, tensors


def check_op(
    fn: Callable[..., Any], *inputs: Domain | st.SearchStrategy[Any],
    shapes: str | st.SearchStrategy[tuple[Shape, ...]] | None = None, max_examples: int = 100,
) -> bool:  # fmt: skip
    """Run `gradcheck(fn, …)` on drawn inputs. Returns True, or raises GradientError with a case to paste.

    Describe each input by a domain, such as "positive", or by a strategy. With none described, every
    required argument of `fn` is "real". `shapes` is for the inputs that have a domain: a pattern such
    as "m k, k n", or a strategy. By default they are any shapes that broadcast together.
    """
    __tracebackhide__ = True
    refuse_torch(fn)
    drawn = _arguments(inputs or ("real",) * _arity(fn), shapes)
    cases, verified = Cases(), []

    # Seeded. But Hypothesis also draws on the constants in the user's modules, so an edit there can change the cases.
    @settings(
        max_examples=max_examples, derandomize=True, database=None, deadline=None, report_multiple_bugs=False,
        phases=[Phase.generate, Phase.shrink], suppress_health_check=list(HealthCheck), verbosity=Verbosity.quiet,
    )  # fmt: skip
    @given(drawn)
    def check(arguments: list[Any]) -> None:
        case = f"The smallest case found:\n  {_pasted(fn, arguments)}"
        advice = "If that is no valid input, give domains or shapes=."
        with cases.checking(case, advice), subject_of(fn, arguments) as subject:
            judge(subject)
            verified.append(arguments)

    try:
        check()
    except GradientError as error:
        raise GradientError(str(error), error.op) from None  # without Hypothesis's own frames and notes
    # A gradient near 1 reaches neither a limit that clips nor one that flushes to 0.
    for arguments, scale in product(verified[-5:], [2.0**30, 2.0**-60]):
        with subject_of(fn, arguments) as subject:
            audit(subject, scale * np.isfinite(subject.y))
    return cases.mostly_decided()


class Cases:
    """Drawn cases reach for extremes, so some are bound to be undecided. The others must make up for them."""

    def __init__(self) -> None:
        self.count, self.undecided = 0, list[UndecidedWarning]()

    @contextmanager
    def checking(self, case: str, advice: str) -> Iterator[None]:
        """Say which case failed. Any error but a GradientError may mean that the case was unfit, so advise on that."""
        self.count += 1
        try:
            yield
        except UndecidedWarning as error:
            self.undecided.append(error)
        except GradientError as error:
            raise GradientError(f"{error}\n{case}", error.op) from None
        except Exception as error:
            error.add_note(f"{case}\n{advice}")
            raise

    def mostly_decided(self) -> bool:
        """Returns True, or raises UndecidedWarning."""
        if 2 * (count := len(self.undecided)) > self.count:
            raise UndecidedWarning(f"{count} of {self.count} cases were undecided. The first: {self.undecided[0]}")
        return True


def _arguments(inputs: tuple[Any, ...], shapes: Any) -> st.SearchStrategy[list[Any]]:
    count = sum(not isinstance(x, st.SearchStrategy) for x in inputs)
    if shapes is None:
        shapes = broadcastable_shapes(count) if count else st.just(())

    def of_shapes(drawn: tuple[Shape, ...]) -> st.SearchStrategy[list[Any]]:
        if len(drawn) != count:
            raise ValueError(f"shapes= gives {len(drawn)} shapes for {count} inputs. Give one each, as in 'm k, k n'.")
        each = iter(drawn)
        strategies = [x if isinstance(x, st.SearchStrategy) else tensors(next(each), x) for x in inputs]
        return st.tuples(*strategies).map(list)

    return (named_shapes(shapes) if isinstance(shapes, str) else shapes).flatmap(of_shapes)


def _arity(fn: Callable[..., Any]) -> int:
    parameters = inspect.signature(getattr(fn, "forward", fn)).parameters.values()
    count = sum(p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)
    if not count:
        raise TypeError("Cannot tell how many inputs this function takes. Describe each: check_op(fn, 'real', 'real').")
    return count


def _pasted(fn: Callable[..., Any], arguments: list[Any]) -> str:
    name = getattr(fn, "__name__", "")
    public = name.isidentifier() and not name.startswith("__")
    return f"testing.gradcheck({name if public else 'fn'}, {_as_code(arguments)})"


def _as_code(x: Any) -> str:
    if type(x) in (list, tuple):
        items = f"[{', '.join(map(_as_code, x))}]"
        return items if type(x) is list else f"tuple({items})"
    if not isinstance(x, (Tensor, np.ndarray)):
        return repr(x)
    array = x.array if isinstance(x, Tensor) else x
    # Through a string, a float32 keeps only the digits that it needs.
    numbers = array.astype(str).astype(float) if array.dtype == np.float32 else array
    dtype = ", dtype=tr.float64" if array.dtype == np.float64 else ""
    requires_grad = ", requires_grad=True" if isinstance(x, Tensor) and x.requires_grad else ""
    return f"tr.tensor({numbers.tolist()}{dtype}{requires_grad})"

"""Every op's VJP against finite differences, driven by the one table."""

import importlib
import inspect
import pkgutil
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.autograd.op_table import OPS, HypothesisSource, NumpySource
from tinygrad_rnn import testing
from tinygrad_rnn.autograd import ops
from tinygrad_rnn.autograd.scope import current_watcher, setting
from tinygrad_rnn.autograd.tensor import record
from tinygrad_rnn.nn import kernels
from tinygrad_rnn.nn import ops as nn_ops

each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.__name__)


class Spy:
    """A watcher that lists the ops that run."""

    def __init__(self):
        self.seen = []

    def run(self, op, inputs, options):
        self.seen.append(op)
        return record(op.__name__, inputs, *op(*[x._array for x in inputs], **options))


def test_the_table_has_every_op():
    in_kernels = [
        importlib.import_module(m.name) for m in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}.")
    ]
    functions = [f for module in (ops, nn_ops, *in_kernels) for _, f in inspect.getmembers(module, inspect.isfunction)]
    assert {f for f in functions if inspect.signature(f, eval_str=True).return_annotation == ops.Result} == set(OPS)


@each_op
def test_each_recipe_runs_the_op_that_it_names(op):
    for seed in range(10):
        function, *inputs = OPS[op](NumpySource(seed))
        with setting(current_watcher, Spy()) as spy:
            function(*inputs)
        assert op in spy.seen


@each_op
@pytest.mark.filterwarnings("ignore::tinygrad_rnn.testing.UndecidedWarning")
@settings(max_examples=8)
@given(data=st.data())
def test_on_cases_that_shrink(op, data):
    function, *inputs = OPS[op](HypothesisSource(data.draw))
    assert testing.gradcheck(function, inputs)


@each_op
def test_at_many_scales_and_mostly_decided(op, recwarn):
    warnings.simplefilter("always", testing.UndecidedWarning)
    for seed in range(10):
        function, *inputs = OPS[op](NumpySource(seed))
        assert testing.gradcheck(function, inputs)
    assert len(recwarn) <= 3

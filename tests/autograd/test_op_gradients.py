"""Every op's VJP against finite differences, driven by the one table."""

import importlib
import inspect
import pkgutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.autograd.op_table import OPS, HypothesisSource, NumpySource
from tinygrad_rnn import testing
from tinygrad_rnn.autograd import ops
from tinygrad_rnn.nn import kernels
from tinygrad_rnn.nn import ops as nn_ops
from tinygrad_rnn.tensors import Result, products, storage
from tinygrad_rnn.tensors import ops as more_ops
from tinygrad_rnn.tensors.watchers import Recorder

each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.__name__)


def test_the_table_has_every_op():
    in_kernels = [
        importlib.import_module(m.name) for m in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}.")
    ]
    modules = ops, more_ops, nn_ops, products, storage, *in_kernels
    functions = [
        f for module in modules for name, f in inspect.getmembers(module, inspect.isfunction) if name[0] != "_"
    ]
    assert {f for f in functions if inspect.signature(f, eval_str=True).return_annotation == Result} == set(OPS)


@each_op
def test_each_recipe_runs_the_op_that_it_names(op):
    for seed in range(10):
        function, *inputs = OPS[op](NumpySource(seed))
        with Recorder().watching() as recorder:
            function(*inputs)
        assert op in [call.function for call in recorder.calls]


@each_op
@settings(max_examples=8)
@given(data=st.data())
def test_on_cases_that_shrink(op, data):
    function, *inputs = OPS[op](HypothesisSource(data.draw))
    with suppress(testing.UndecidedWarning):
        assert testing.gradcheck(function, inputs)


@each_op
def test_at_many_scales_and_mostly_decided(op):
    decided = 0
    for seed in range(10):
        function, *inputs = OPS[op](NumpySource(seed))
        with suppress(testing.UndecidedWarning):
            decided += testing.gradcheck(function, inputs)
    assert decided >= 7

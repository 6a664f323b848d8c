"""`help()` has something to say about every public function, class and method."""

import inspect

import pytest

import tinygrad_rnn as tr
from tinygrad_rnn import nn, optim


def public_things(module):
    names = [*module.__all__, "max", "min"] if module is tr else module.__all__
    for name in names:
        thing = getattr(module, name)
        if inspect.isfunction(thing) or inspect.isclass(thing):
            yield name, thing
        if inspect.isclass(thing):
            for inner, member in inspect.getmembers(thing, lambda x: inspect.isfunction(x) or isinstance(x, property)):
                if not inner.startswith("_"):
                    yield f"{name}.{inner}", member


@pytest.mark.parametrize("module", [tr, tr.cuda, nn, nn.functional, nn.utils, nn.init, optim], ids=lambda m: m.__name__)
def test_everything_public_has_a_docstring(module):
    things = dict(public_things(module))
    assert things and [name for name, thing in things.items() if not thing.__doc__] == []

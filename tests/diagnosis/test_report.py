import pickle

import pytest

import tinygrad_rnn as tr
from tests.diagnosis.manual import ROWS
from tests.diagnosis.planted import at_the_end, kinds, rnn_with_gain, series, shares_left, summed, traced
from tinygrad_rnn import nn, optim


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True, "dropout": 0.3}])
def test_a_new_layer_is_well(layer, options):
    findings = summed(layer(2, 16, **options), series(10).float()).diagnose()
    assert findings == [] and str(findings).startswith("Nothing was found in this run.")


def test_with_nothing_found_it_says_what_it_checked_and_what_to_try():
    rnn, x = rnn_with_gain(0.5), series(14)
    run, reach = summed(rnn, x), (shares_left(rnn, x) >= 1e-3).sum() - 1
    text = " ".join(str(run.diagnose()).split())
    assert all(words in text for words in [*ROWS, f"reaches {reach} of 13 steps", "not checked", "Try next"])
    optimizer = optim.SGD(rnn.parameters(), lr=0.25)
    assert f"{type(optimizer).__name__} at 0.25" in " ".join(str(run.diagnose()).split())


@pytest.mark.parametrize("cell", [nn.MambaCell, nn.RWKVCell])
def test_a_new_state_space_cell_is_well(cell):
    assert kinds(traced(lambda: tr.unroll(cell(2).double(), series(10))[0].sum())) == []


def test_it_prints_as_numbered_advice_and_gives_each_piece_once():
    findings = at_the_end(nn.GRU(2, 4, num_layers=2).double(), series(50)).diagnose()
    text = " ".join(str(findings).split())
    assert text.startswith(f"1. vanishing: {findings[0].message} Try: {findings[0].advice} 2. vanishing: In layer 1")
    assert text.endswith("Try: As for 1.")
    assert str(pickle.loads(pickle.dumps(findings))) == str(findings)


def test_without_backward_it_says_what_it_did_not_see():
    with tr.trace_steps() as run:
        rnn_with_gain(0.1)(series(30))
    assert run.diagnose() == [] and "call backward()" in str(run.diagnose())


def test_it_changes_no_gradient():
    rnn = rnn_with_gain(0.5)
    run = summed(rnn, 100 * series(20))
    before = [p.grad.numpy().copy() for p in rnn.parameters()]
    assert run.diagnose() == run.diagnose() != []
    assert all((p.grad.numpy() == grad).all() for p, grad in zip(rnn.parameters(), before))

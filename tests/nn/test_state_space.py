"""The Mamba and RWKV recurrences equal their closed forms: weighted sums over the whole past."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_rnn as tr
from tinygrad_rnn import nn


def mamba_sum(x, p):
    """y_t = D x_t + Σ_{s≤t} C_t · exp(A Σ_{s<r≤t} Δ_r) Δ_s B_s x_s"""
    delta = np.log(1 + np.exp(x @ p["to_delta.weight"].T + p["to_delta.bias"]))
    a, b, c = -np.exp(p["a_log"]), x @ p["to_b.weight"].T, x @ p["to_c.weight"].T
    y = p["d"] * x
    for t in range(len(x)):
        for s in range(t + 1):
            fading = np.exp(delta[s + 1 : t + 1].sum(0)[..., None] * a)
            y[t] += np.einsum("...n,...dn,...n->...d", c[t], fading, b[s]) * delta[s] * x[s]
    return y


def rwkv_sum(x, p):
    """wkv_t is the mean of v_s, weighted by exp(k_s − (t − 1 − s) w) for s < t and by exp(u + k_t) for s = t."""
    before = np.concatenate([np.zeros_like(x[:1]), x[:-1]])
    r, k, v = (
        (p[f"mix_{name[0]}"] * x + (1 - p[f"mix_{name[0]}"]) * before) @ p[f"{name}.weight"].T
        for name in ("receptance", "key", "value")
    )
    wkv = []
    for t in range(len(x)):
        past = [k[s] - (t - 1 - s) * np.exp(p["time_decay"]) for s in range(t)]
        weights = np.exp([*past, p["time_first"] + k[t]])
        wkv.append((weights * v[: t + 1]).sum(0) / weights.sum(0))
    return (np.array(wkv) / (1 + np.exp(-r))) @ p["output.weight"].T


def assert_equals_closed_form(cell, closed_form, x, tolerance):
    """Gradients come from the complex step, Im f(x + iε) / ε, which has no rounding error to speak of."""
    rng = np.random.default_rng(0)
    leaves = {"x": x, **dict(cell.named_parameters())}
    values = {name: leaf.detach().numpy().astype(complex) for name, leaf in leaves.items()}
    out, upstream = tr.unroll(cell, x)[0], rng.normal(size=x.shape)
    out.backward(upstream)
    assert out.dtype == x.dtype
    assert_allclose(out.detach().numpy(), closed_form(values["x"], values).real, rtol=tolerance, atol=tolerance)
    for name, leaf in leaves.items():
        direction = rng.normal(size=leaf.shape)
        nudged = values | {name: values[name] + 1e-30j * direction}
        expected = (closed_form(nudged["x"], nudged).imag * upstream).sum() / 1e-30
        found = 0 if leaf.grad is None else (leaf.grad.numpy() * direction).sum()
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False, err_msg=name)


@pytest.mark.parametrize(
    ("make", "closed_form"), [(lambda size: nn.MambaCell(size, 2), mamba_sum), (nn.RWKVCell, rwkv_sum)]
)
@given(steps=st.integers(1, 5), batch=st.sampled_from([(2,), ()]), size=st.integers(1, 3), seed=st.integers(0, 999))
def test_values_and_gradients(make, closed_form, steps, batch, size, seed):
    tr.manual_seed(seed)
    cell = make(size).double()
    for p in cell.parameters():
        p.data = tr.randn(p.shape)
    x = tr.randn(steps, *batch, size, dtype=tr.float64, requires_grad=True)
    assert_equals_closed_form(cell, closed_form, x, 1e-9)


@pytest.mark.parametrize("signs", [[1] * 5, [-1] * 5, [1, -1, -1, 1, -1], [-1, -1, 1, 1, -1]])
def test_rwkv_with_keys_whose_exponentials_are_beyond_float32(signs):
    cell, data = nn.RWKVCell(3), np.random.default_rng(1).normal(size=(5, 2, 3))
    data[:, :, 0] = np.array(signs)[:, None]
    cell.mix_k.data = np.ones(3)
    cell.key.weight.data = [[100, 1, 0], [-100, 0, 1], [100, 0, 0]]
    # Near 100, float32 keys are 8e-6 apart, and their gradient is multiplied by 100 on its way to x.
    assert_equals_closed_form(cell, rwkv_sum, tr.tensor(data, tr.float32, requires_grad=True), 1e-4)


@pytest.mark.parametrize("make", [nn.MambaCell, nn.RWKVCell])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_padded_row_runs_as_it_would_alone(make, reverse):
    cell, x = make(3).double(), np.random.default_rng(0).normal(size=(4, 2, 3))
    x[2:, 1] = np.nan
    out, alone = tr.unroll(cell, x, lengths=[4, 2], reverse=reverse)[0], tr.unroll(cell, x[:2, 1], reverse=reverse)[0]
    assert_allclose(out.detach().numpy()[:2, 1], alone.detach().numpy(), rtol=1e-12, equal_nan=False)
    out.sum().backward()
    assert all(np.isfinite(p.grad.numpy()).all() for p in cell.parameters())


@pytest.mark.parametrize("make", [nn.MambaCell, nn.RWKVCell])
def test_a_state_carries_on_and_is_never_broadcast(make):
    cell, x = make(3), tr.randn(6, 1, 3)
    state = tr.detach(tr.unroll(cell, x[:2])[1])
    assert tr.unroll(cell, x[2:], state)[0].tolist() == tr.unroll(cell, x)[0][2:].tolist()
    with pytest.raises(ValueError, match=r"\(4, 3.*\(1, 3"):
        cell(tr.zeros(4, 3), state)

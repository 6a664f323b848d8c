"""Two modern recurrences. Their state is updated linearly, with no tanh to squeeze the gradient.

Both are cells for `tr.unroll`. The output differs from the memory, so it is the state's first tensor.
x and the output are (batch, size); the batch axis may be left out.
"""

from typing import Any, NamedTuple

import numpy as np

from ..creation import linspace, ones, zeros
from ..functions import maximum, where
from ..marks import Mark, marking
from ..tensors import Tensor, as_tensor
from .functional import softplus
from .layers import Linear
from .module import Module, Parameter, check_sizes


class MambaState(NamedTuple):
    y: Tensor
    h: Tensor  # (batch, size, state_size)


class MambaCell(Module):
    """Mamba's selective scan. The input sets Δ, which decides how much to forget and how much to write.

    h′[d, n] = exp(Δ_d A_dn) h[d, n] + Δ_d B_n x_d,   y_d = Σ_n C_n h′[d, n] + D_d x_d
    """

    def __init__(self, size: int, state_size: int = 16, *, dtype: Any = None) -> None:
        check_sizes(size=size, state_size=state_size)
        self.size, self.state_size = size, state_size
        self.to_delta = Linear(size, size, dtype=dtype)
        self.to_b, self.to_c = (Linear(size, state_size, bias=False, dtype=dtype) for _ in range(2))
        self.a_log = Parameter(linspace(1, state_size, state_size, dtype=dtype).log().repeat(size, 1))
        self.d = Parameter(ones(size, dtype=dtype))
        # Δ starts between 0.001 and 0.1, so that the channels remember for different lengths of time.
        first_delta = np.geomspace(1e-3, 1e-1, size)
        self.to_delta.load_state_dict({"bias": np.log(np.expm1(first_delta))}, strict=False)

    def forward(self, input: Tensor, state: MambaState | None = None) -> MambaState:
        """(batch, size) and the last state, or None for zeros, give the new state."""
        x = as_tensor(input)
        (h,) = _memory(state, x, [(*x.shape, self.state_size)])
        with marking(Mark(x=x, before=[h])) as mark:
            mark.computed = self._step(x, h)
        return MambaState(*mark.computed)

    def _step(self, x: Tensor, h: Tensor) -> MambaState:
        delta = softplus(self.to_delta(x)).named("Δ")[..., None]
        b, c = self.to_b(x).named("B")[..., None, :], self.to_c(x).named("C")[..., None, :]
        keep = (delta * -self.a_log.exp()).exp().named("keep")
        h = (keep * h + delta * x[..., None] * b).named("h")
        return MambaState(((c * h).sum(-1) + self.d * x).named("y"), h)


class RWKVState(NamedTuple):
    y: Tensor
    x: Tensor  # the input that was just read
    a: Tensor  # Σ e^k v over the past, decayed, and divided by e^peak
    b: Tensor  # Σ e^k, likewise
    peak: Tensor  # the largest exponent in those sums, kept apart so that nothing overflows


class RWKVCell(Module):
    """RWKV-4's time mixing: an average of past values v, weighted by e^k and fading at rate w.

    wkv = (a + e^{u+k} v) / (b + e^{u+k}),   a′ = e^{−w} a + e^k v,   b′ = e^{−w} b + e^k,
    y = W_o (σ(r) ⊙ wkv)
    """

    def __init__(self, size: int, *, dtype: Any = None) -> None:
        check_sizes(size=size)
        self.size = size
        self.mix_r, self.mix_k, self.mix_v = (Parameter(linspace(0.1, 0.9, size, dtype=dtype)) for _ in range(3))
        self.time_decay = Parameter(linspace(-5, 1, size, dtype=dtype))  # log w: from slow channels to fast
        self.time_first = Parameter(zeros(size, dtype=dtype))  # u, the bonus for the present step
        self.receptance, self.key, self.value, self.output = (
            Linear(size, size, bias=False, dtype=dtype) for _ in range(4)
        )

    def forward(self, input: Tensor, state: RWKVState | None = None) -> RWKVState:
        """(batch, size) and the last state, or None for zeros, give the new state."""
        x = as_tensor(input)
        memory = _memory(state, x, [x.shape] * 4)
        with marking(Mark(x=x, before=memory)) as mark:
            mark.computed = self._step(x, *memory)
        return RWKVState(*mark.computed)

    def _step(self, x: Tensor, x_before: Tensor, a: Tensor, b: Tensor, peak: Tensor) -> RWKVState:
        r = self.receptance(x_before + self.mix_r * (x - x_before)).named("r")
        k = self.key(x_before + self.mix_k * (x - x_before)).named("k")
        v = self.value(x_before + self.mix_v * (x - x_before)).named("v")
        peak = where(b == 0, -np.inf, peak)  # an empty sum has no peak, so zeros are a valid start

        past, present, _ = _rescaled(peak, self.time_first + k)
        wkv = ((past * a + present * v) / (past * b + present)).named("wkv")
        past, present, peak = _rescaled(peak - self.time_decay.exp(), k)
        y = self.output(r.sigmoid() * wkv).named("y")
        return RWKVState(y, x.clone(), past * a + present * v, past * b + present, peak)


def _rescaled(p: Tensor, q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """e^p and e^q, each divided by the larger, and the larger exponent."""
    peak = maximum(p, q)
    return (p - peak).exp(), (q - peak).exp(), peak


def _memory(state: tuple[Tensor, ...] | None, x: Tensor, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    """What a step reads of the state: all but the last output."""
    if state is None:
        return [zeros(shape, dtype=x.dtype) for shape in shapes]
    if (found := [part.shape for part in state[1:]]) != shapes:
        raise ValueError(
            f"For an input of shape {x.shape}, the state after its output must have shapes {shapes}, not {found}. "
            "Pass what the cell returned, or None to start."
        )
    return list(state[1:])

"""Tracing a PyTorch model where it is. This package alone imports torch.

PyTorch runs the user's code as usual. `mirror` is told of each call (`calls`), and does the same to our own tensors,
the `shadows`, so that an ordinary tape records it. It uses our ops where `translations`, `losses` or `recurrent` name
some, and wraps PyTorch's function as an op (`wrapped`) where they do not. `functions` makes a user's
autograd.Function such a call. `checks` holds the two runs equal, at each call and at each `backward`.
"""

from .recording import trace_steps

__all__ = ["trace_steps"]

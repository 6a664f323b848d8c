"""The character model: an embedding, a recurrence, and a score for each possible next character."""

from typing import Any

from .. import nn
from ..nn import functional as F
from ..tensors import Tensor, as_tensor
from .vocabulary import Vocabulary

CELLS: dict[str, Any] = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


class CharModel(nn.Module):
    """p(next character | those so far). With `embedding_size=0` the input is one-hot.

    Dropout follows each recurrent layer. It never touches the state that goes on to the next step.
    """

    lines = False  # true if it was trained with --lines

    def __init__(
        self, vocabulary: Vocabulary, cell: str = "lstm", num_layers: int = 1, hidden_size: int = 128,
        embedding_size: int = 32, dropout: float = 0.0,
    ) -> None:  # fmt: skip
        if cell not in CELLS:
            raise ValueError(f"The cell is one of {', '.join(CELLS)}, not {cell!r}.")
        self.vocabulary = vocabulary
        self.embedding = nn.Embedding(len(vocabulary), embedding_size) if embedding_size else None
        self.rnn = CELLS[cell](embedding_size or len(vocabulary), hidden_size, num_layers, dropout=dropout)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(hidden_size, len(vocabulary))

    def forward(self, ids: Any, state: Any = None) -> tuple[Tensor, Any]:
        """Ids (T, batch) or (T,) to logits (T, batch, vocabulary) or (T, vocabulary), and the last state."""
        if self.embedding is None:
            x = F.one_hot(ids, len(self.vocabulary)).to(self.head.weight.dtype)
        else:
            x = self.embedding(ids)
        h, state = self.rnn(x, state)
        return self.head(self.dropout(h)), state

    def step(self, tokens: Any, state: Any = None) -> tuple[Tensor, Any]:
        """The step function for decoding: ids (N,) to logits (N, vocabulary). The state's batch axis is 1."""
        logits, state = self(as_tensor(tokens)[None], state)
        return logits[0], state

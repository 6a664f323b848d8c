"""A character language model, and decoding for any model that predicts one token at a time."""

from .decoding import beam_search, greedy, sample
from .model import CharModel
from .vocabulary import Vocabulary

__all__ = ["CharModel", "Vocabulary", "beam_search", "greedy", "sample"]

"""A character language model, and decoding for any model that predicts one token at a time."""

from .checkpoint import load
from .decoding import beam_search, greedy, sample
from .evaluation import evaluate
from .generation import generate
from .model import CharModel
from .page import cells_page
from .text import read_text
from .training import train
from .vocabulary import Vocabulary

__all__ = [
    "CharModel", "Vocabulary", "beam_search", "cells_page", "evaluate", "generate", "greedy", "load", "read_text",
    "sample", "train",
]  # fmt: skip

"""Text from a character model: read the prompt, then hand its state to a decoder."""

from typing import Any

from ..tensors import Array
from .decoding import beam_search, greedy, sample
from .evaluation import PIECE, inference
from .model import CharModel
from .text import cleaned

MAX_OVERRUN = 1000  # characters past `length` that a model of lines may take to end its last line


def generate(
    model: CharModel, prompt: str = "", length: int = 500, *,
    temperature: float | None = None, top_k: int | None = None, beam: int | None = None,
) -> str:  # fmt: skip
    """The next `length` characters after `prompt`: sampled, or the best of `beam` beams. One beam is greedy.

    A model that was trained on lines reads the prompt as the start of a line, and goes on to the end of its last line.
    """
    if beam is not None and (temperature, top_k) != (None, None):
        raise ValueError("Greedy and beam search draw nothing at random. Leave out --temperature and --top-k.")
    vocabulary, prompt = model.vocabulary, cleaned(prompt)
    vocabulary.check(prompt)

    def continued(text: str, **limits: Any) -> str:
        ids = vocabulary.encode(text)
        with inference(model):
            start = model.step, int(ids[-1]), _state_after(model, ids[:-1])  # the decoder reads the last one itself
            if beam is None:
                tokens = sample(*start, temperature=1 if temperature is None else temperature, top_k=top_k, **limits)[0]
            elif beam == 1:
                tokens = greedy(*start, **limits)[0]
            else:
                tokens = beam_search(*start, width=beam, batch_dim=1, **limits)[0].tokens
        return vocabulary.decode(tokens)

    if not model.lines:
        opening = "\n" if "\n" in vocabulary.characters else vocabulary.characters[0]
        return continued(prompt or opening, max_length=length)
    text = continued("\n" + prompt, max_length=length)
    if text.endswith("\n"):
        return text
    rest = continued("\n" + prompt + text, max_length=MAX_OVERRUN, end=vocabulary.characters.index("\n"))
    if len(rest) < MAX_OVERRUN:
        return text + rest + "\n"
    # The last line shows no sign of ending. Leave it out, unless it is the only one.
    whole_lines = text[: text.rfind("\n") + 1]
    return whole_lines or text


def _state_after(model: CharModel, ids: Array) -> Any:
    state = None
    for start in range(0, len(ids), PIECE):
        _, state = model(ids[start : start + PIECE, None], state)
    return state

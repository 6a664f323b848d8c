"""Text from a character model: read the prompt, then hand its state to a decoder."""

from typing import Any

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
    choice: dict[str, Any] = {"temperature": 1.0 if temperature is None else temperature, "top_k": top_k, "beam": beam}
    characters = model.vocabulary.characters
    prompt = cleaned(prompt)
    model.vocabulary.check(prompt)
    if not model.lines:
        opening = "\n" if "\n" in characters else characters[0]
        return _continuation(model, prompt or opening, length, **choice)

    text = _continuation(model, "\n" + prompt, length, **choice)
    if text.endswith("\n"):
        return text
    rest = _continuation(model, "\n" + prompt + text, MAX_OVERRUN, end=characters.index("\n"), **choice)
    if len(rest) < MAX_OVERRUN:
        return text + rest + "\n"
    # The last line shows no sign of ending. Leave it out, unless it is the only one.
    whole_lines = text[: text.rfind("\n") + 1]
    return whole_lines or text


def _continuation(
    model: CharModel, prompt: str, length: int, *,
    temperature: float, top_k: int | None, beam: int | None, end: int | None = None,
) -> str:  # fmt: skip
    ids = model.vocabulary.encode(prompt)
    context, last = ids[:-1, None], int(ids[-1])  # the decoder reads the last character itself
    state = None
    limits: dict[str, Any] = {"max_length": length, "end": end}
    with inference(model):
        for start in range(0, len(context), PIECE):
            _, state = model(context[start : start + PIECE], state)
        if beam is None:
            tokens = sample(model.step, last, state, temperature=temperature, top_k=top_k, **limits)[0]
        elif beam == 1:
            tokens = greedy(model.step, last, state, **limits)[0]
        else:
            tokens = beam_search(model.step, last, state, width=beam, batch_dim=1, **limits)[0].tokens
    return model.vocabulary.decode(tokens)

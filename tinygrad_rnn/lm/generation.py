"""Text from a character model: read the prompt, then hand its state to a decoder."""

from .decoding import beam_search, greedy, sample
from .evaluation import PIECE, inference
from .model import CharModel
from .text import cleaned


def generate(
    model: CharModel, prompt: str = "", length: int = 500, *,
    temperature: float | None = None, top_k: int | None = None, beam: int | None = None,
) -> str:  # fmt: skip
    """The next `length` characters after `prompt`: sampled, or the best of `beam` beams. One beam is greedy."""
    if beam is not None and (temperature, top_k) != (None, None):
        raise ValueError("Greedy and beam search draw nothing at random. Leave out --temperature and --top-k.")
    characters = model.vocabulary.characters
    ids = model.vocabulary.encode(cleaned(prompt) or ("\n" if "\n" in characters else characters[0]))
    context, last, state = ids[:-1, None], int(ids[-1]), None
    with inference(model):
        for start in range(0, len(context), PIECE):
            _, state = model(context[start : start + PIECE], state)
        if beam is None:
            temperature = 1.0 if temperature is None else temperature
            tokens = sample(model.step, last, state, max_length=length, temperature=temperature, top_k=top_k)[0]
        elif beam == 1:
            tokens = greedy(model.step, last, state, max_length=length)[0]
        else:
            tokens = beam_search(model.step, last, state, max_length=length, width=beam, batch_dim=1)[0].tokens
    return model.vocabulary.decode(tokens)

import tracemalloc
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lm.tiny import TEXT, train
from tinygrad_rnn import lm


@pytest.mark.parametrize(
    ("saved", "encoding"),
    [(TEXT, "utf-8"), ("\ufeff" + TEXT, "utf-8"), (TEXT.replace("\n", "\r\n"), "utf-8"),
     (TEXT.replace("\n", "\r"), "utf-8"), (unicodedata.normalize("NFD", TEXT), "utf-8"), (TEXT, "utf-16")],
    ids=["clean", "BOM", "CRLF", "CR", "decomposed", "UTF-16"],
)  # fmt: skip
def test_however_a_text_was_saved_it_reads_the_same(tmp_path, saved, encoding):
    (file := tmp_path / "text").write_bytes(saved.encode(encoding))
    assert lm.read_text(file, file, encoding=encoding) == TEXT + TEXT


def test_a_long_text_takes_a_few_bytes_per_character(tmp_path):
    train(tmp_path / "first", steps=1)  # what it imports does not count
    text = "to be, or not to be\n" * 100_000
    tracemalloc.start()
    train(tmp_path / "m", text, steps=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(text)


@given(st.text("ab \n\0é한\uffff😀", min_size=1))
def test_ids_follow_code_point_order_and_decode_to_the_text(text):
    vocabulary = lm.Vocabulary(text)
    assert vocabulary.encode(text).tolist() == [sorted(set(text)).index(c) for c in text]
    assert vocabulary.decode(vocabulary.encode(text)) == text


@pytest.mark.parametrize("size", [256, 257, 70_000])
def test_ids_never_wrap_around(size):
    text = "".join(map(chr, range(0x10000, 0x10000 + size)))
    ids = lm.Vocabulary(text).encode(text)
    np.testing.assert_array_equal(ids, np.arange(size))
    assert ids.itemsize == {256: 1, 257: 2, 70_000: 4}[size]


def test_what_is_outside_the_vocabulary_is_named():
    with pytest.raises(ValueError, match=r"'q' \(U\+0071, line 2\)"):
        lm.Vocabulary("xy\nxy").encode("x\nq")
    with pytest.raises(IndexError, match="-1"):
        lm.Vocabulary("xy").decode([-1])

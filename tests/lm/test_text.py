import os
import sys
import tracemalloc
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lm.tiny import TEXT, TINY
from tinygrad_rnn import lm
from tinygrad_rnn.lm import text as texts
from tinygrad_rnn.lm.settings import Settings
from tinygrad_rnn.lm.streams import Streams
from tinygrad_rnn.lm.trainer import Trainer


@pytest.mark.parametrize(
    ("saved", "encoding"),
    [(TEXT, "utf-8"), ("\ufeff" + TEXT, "utf-8"), (TEXT.replace("\n", "\r\n"), "utf-8"),
     (TEXT.replace("\n", "\r"), "utf-8"), (unicodedata.normalize("NFD", TEXT), "utf-8"), (TEXT, "utf-16")],
    ids=["clean", "BOM", "CRLF", "CR", "decomposed", "UTF-16"],
)  # fmt: skip
def test_however_a_text_was_saved_it_reads_the_same(tmp_path, saved, encoding):
    (file := tmp_path / "text").write_bytes(saved.encode(encoding))
    assert lm.read_text(file, file, encoding=encoding) == TEXT + TEXT


def test_the_size_limit_counts_all_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "MAX_BYTES", 10)
    (file := tmp_path / "text").write_text("12345")
    assert lm.read_text(file, file) == "12345\n12345"
    with pytest.raises(ValueError, match="limit of 10 bytes"):
        lm.read_text(file, file, file)


@pytest.mark.skipif(sys.platform != "linux", reason="names a pipe by /dev/fd")
def test_a_pipe_is_read_whole_or_refused_and_never_cut_short(tmp_path, monkeypatch):
    def read_file_then_pipe(data):
        reader, writer = os.pipe()
        with open(reader, "rb"):
            os.write(writer, data)
            os.close(writer)
            return lm.read_text(file, f"/dev/fd/{reader}")

    monkeypatch.setattr(texts, "MAX_BYTES", 10)
    (file := tmp_path / "text").write_text("1234")
    assert read_file_then_pipe(b"abcdef") == "1234\nabcdef"
    with pytest.raises(ValueError, match="limit of 10 bytes"):
        read_file_then_pipe(b"abcdefg")


def test_a_long_text_takes_a_few_bytes_per_character():
    text = "to be, or not to be\n" * 100_000
    tracemalloc.start()
    Trainer(text, Settings(**TINY))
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


@given(st.integers(1, 5), st.integers(1, 9), st.integers(0, 200))
def test_streams_continue_from_window_to_window_and_cover_the_text(batch, window, extra):
    ids = np.arange(batch * window + 1 + extra)
    streams = Streams(ids, batch, window)
    inputs, targets = (np.concatenate(part) for part in zip(*map(streams.window_at, range(streams.windows))))
    assert inputs.shape == (streams.windows * window, batch)
    assert (targets == inputs + 1).all() and (np.diff(inputs, axis=0) == 1).all()
    assert len(ids) - 1 - len(np.unique(inputs)) < (window if batch == 1 else 1)

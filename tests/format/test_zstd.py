import random

import pytest

from gitmeta_format.compression import zstd
from gitmeta_format.errors import BadData
from gitmeta_format.limits import CHUNK_BYTES


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@pytest.mark.parametrize("size", [0, 1, 1000, CHUNK_BYTES, 3 * CHUNK_BYTES + 1])
def test_what_was_compressed_comes_back(size):
    data = (bytes(random.Random(size).sample(range(256), 256)) * (size // 256 + 1))[:size]
    frame = zstd.compress(data, 1)
    assert frame.startswith(zstd.MAGIC)
    assert zstd.decompress(frame, size) == data
    for step in (7, 1 << 20):
        assert b"".join(zstd.decompress_stream(pieces(frame * 2, step))) == data * 2


def test_a_frame_over_the_limit_is_refused():
    with pytest.raises(BadData, match="more than 99 bytes"):
        zstd.decompress(zstd.compress(bytes(100), 1), 99)


@pytest.mark.parametrize("keep", [0, 3, -1])
def test_data_that_is_cut_short_is_refused(keep):
    frame = zstd.compress(b"some text " * 100, 1)[:keep]
    with pytest.raises(BadData):
        zstd.decompress(frame, 1000)
    with pytest.raises(EOFError, match="cut short"):
        list(zstd.decompress_stream([frame]))

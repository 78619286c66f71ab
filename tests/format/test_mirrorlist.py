import pytest

from gitmeta_format.mirrorlist import parse_metalink, parse_mirrorlist
from tests.support.repos import metalink


def test_a_metalink_ranks_the_current_repomd_before_its_alternates():
    parsed = parse_metalink(metalink(["http://a/x", "http://b/y"], b"new", b"old"))
    assert parsed.mirrors == ["http://a/x/", "http://b/y/"]
    assert [parsed.rank(raw) for raw in (b"new", b"old", b"other")] == [0, 1, None]


def test_a_list_from_the_network_cannot_name_local_files():
    text = (
        "\ufeff# gitmeta=file:///x#c\r\n# gitmeta=http://g/r.git#c\r\nfile:///etc\r\n http://m \r\n"
    )
    assert parse_mirrorlist(text.encode())[:2] == (["http://m"], ["http://g/r.git#c"])


@pytest.mark.corpus
def test_a_real_metalink_with_alternates(corpus):
    parsed = parse_metalink(next(corpus.glob("loose/**/metalink-with-alternates.xml")).read_bytes())
    assert len(parsed.repomds) > 1
    assert parsed.mirrors
    assert not any("repomd" in url or url.startswith("rsync") for url in parsed.mirrors)

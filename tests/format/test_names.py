import pytest

from gitmeta_format.errors import UsageError
from gitmeta_format.names import check_tag, parse_channel
from gitmeta_format.text import parse_seconds, printable
from gitmeta_format.urls import join_url, redact


def test_a_channel_name():
    assert parse_channel("fedora-42/updates-x86_64") == ("fedora-42", "updates-x86_64")


@pytest.mark.parametrize(
    "name", ["a", "a/b/c", "../a", "a/-b", "a/b..c", "a/b.lock", "a/b.", "a/HEAD", "a/b\n", "é/a"]
)
def test_a_name_that_a_path_or_git_would_misread_is_refused(name):
    with pytest.raises(UsageError):
        parse_channel(name)


@pytest.mark.parametrize("tag", ["latest", "2026-03-01", "abcdef0"])
def test_a_tag_cannot_look_like_another_way_to_name_a_snapshot(tag):
    with pytest.raises(UsageError, match="reads as"):
        check_tag(tag)


def test_a_token_stays_at_the_end_and_is_never_shown():
    url = join_url("https://me:pw@host/repo/?token=1", "a b#c?.rpm")
    assert url == "https://me:pw@host/repo/a%20b%23c%3F.rpm?token=1"
    assert redact(url) == "https://host/repo/a%20b%23c%3F.rpm"


def test_control_characters_do_not_reach_a_terminal():
    assert printable("é\x1b[2J\n") == "é\\x1b[2J\\n"


def test_durations():
    assert [parse_seconds(text) for text in ("90", "15M", "1.5 h", "2d")] == [90, 900, 5400, 172800]

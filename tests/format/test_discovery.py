"""A discovery file chooses a folder on its own mirror, and nothing else."""

import pytest

from gitmeta_format.discovery import DISCOVERY_BYTES, discovered_source, render_discovery
from gitmeta_format.errors import BadData, NewerFormat

MIRROR = "https://me:secret@mirror.test:8443/pub/epel/8/x86_64/?token=1"
GOOD = render_discovery("gitmeta.d/epel-8", "x86_64")


def naming(path="gitmeta.d/epel-8", channel="x86_64"):
    return f"gitmeta 1\npath {path}\nchannel {channel}\nend\n".encode()


@pytest.mark.parametrize(
    ("mirror", "path", "expected"),
    [
        (
            MIRROR,
            "gitmeta.d/r",
            "https://me:secret@mirror.test:8443/pub/epel/8/x86_64/gitmeta.d/r?token=1#c",
        ),
        ("http://mirror.test", "gitmeta.d/r", "http://mirror.test/gitmeta.d/r#c"),
        ("http://mirror.test/a/b", "../c++ #1/r", "http://mirror.test/a/c%2B%2B%20%231/r#c"),
        ("http://mirror.test/a//b/#x@prod", "../../r", "http://mirror.test/r#c"),
    ],
)
def test_the_path_is_relative_to_the_repository(mirror, path, expected):
    assert discovered_source(mirror, render_discovery(path, "c")) == expected


def test_unknown_lines_and_other_line_ends_change_nothing():
    more = GOOD.replace(b"end\n", b"trust 1\npin prod\nend\n").replace(b"\n", b"\r\n")
    assert discovered_source(MIRROR, b"\xef\xbb\xbf" + more) == discovered_source(MIRROR, GOOD)


@pytest.mark.parametrize(
    "raw",
    [
        naming("http://other.test/r"),
        naming("//other.test/r"),
        naming("/etc/r"),
        naming("file:///etc/r"),
        naming("../../../../../r"),
        naming("a/../r"),
        naming("%2e%2e/r"),
        naming("a%2fb/r"),
        naming("a\\b/r"),
        naming("a%0d%0a/r"),
        naming("a?b/r"),
        naming("r#c@prod"),
        naming(".."),
        naming(""),
        naming(channel="x86_64@prod"),
        naming(channel="../x"),
        GOOD[:-4],
        GOOD + b"\n" * DISCOVERY_BYTES,
        b"",
        b"<html>Welcome</html>",
        b"\xff\xfe",
    ],
)
def test_what_leads_elsewhere_or_is_malformed_is_refused(raw):
    with pytest.raises(BadData) as refusal:
        discovered_source(MIRROR, raw)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("mirror", ["file:///srv/repo", "/srv/repo", "ftp://mirror.test/repo"])
def test_only_web_mirrors_are_followed(mirror):
    with pytest.raises(BadData, match="web mirror"):
        discovered_source(mirror, GOOD)


def test_a_later_format_says_to_upgrade():
    with pytest.raises(NewerFormat):
        discovered_source(MIRROR, GOOD.replace(b"gitmeta 1", b"gitmeta 99"))

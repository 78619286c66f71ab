import pytest

from gitmeta_format.checksum import Checksum
from gitmeta_format.errors import BadData
from gitmeta_format.repomd import parse_repomd, render_repomd


def record(type="primary", href="repodata/x.gz", more='<checksum type="sha">AB</checksum>'):
    return f'<data type="{type}"><location href="{href}"/>{more}</data>'


def repomd(*parts):
    return parse_repomd(f"<repomd>{''.join(parts)}</repomd>".encode())


def test_old_generators_sha_and_fractional_timestamps():
    parsed = repomd(record(more='<checksum type="sha"> AB </checksum><timestamp>12.5</timestamp>'))
    assert parsed.records["primary"].checksum == Checksum("sha1", "ab")
    assert parsed.timestamp == 12


def test_a_copy_in_another_encoding_is_stored_only_without_the_plain_type():
    names = "primary primary_db primary_zck group_gz group_gz_zck other_db odd"
    stored = repomd(*map(record, names.split())).stored
    assert list(stored) == ["primary", "group_gz", "other_db", "odd"]


@pytest.mark.parametrize(
    "href", ["../x", "/etc/passwd", "a/../../x", "%2e%2e/x", "..\\x", "http://h/x", "//h/x"]
)
def test_an_href_that_leaves_the_repository_is_refused(href):
    with pytest.raises(BadData, match="leaves the repository"):
        repomd(record(href=href))


@pytest.mark.parametrize("type", ["../x", "a/b", ".git", "", "repomd.xml", "-x", "a b"])
def test_a_type_that_is_no_safe_name_is_refused(type):
    with pytest.raises(BadData, match="not safe"):
        repomd(record(type=type))


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "not valid XML"),
        (b"<!DOCTYPE html>\n<html><body>Sign in", "HTML page"),
        (b'<!DOCTYPE r [<!ENTITY a "b">]><repomd>&a;</repomd>', "DOCTYPE"),
        (b"<metalink/>", "expected <repomd>"),
        (b'<repomd><data type="a"><location href="b"/></data></repomd>', "no checksum"),
    ],
)
def test_what_is_not_a_repomd_is_named(raw, cause):
    with pytest.raises(BadData, match=cause):
        parse_repomd(raw)


def test_rendering_keeps_revision_and_tags_as_text():
    tags = '<revision>a&lt;b</revision><tags><distro cpeid="c&quot;">F &amp; G</distro></tags>'
    original = repomd(tags, record())
    again = parse_repomd(render_repomd(original.records.values(), like=original))
    assert (again.records, again.revision) == (original.records, "a<b")
    assert [(tag.attrib, tag.text) for tag in again.tags] == [({"cpeid": 'c"'}, "F & G")]

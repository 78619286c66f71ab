"""What a sync commits, and that it all comes back."""

from datetime import UTC, datetime

import pytest

from gitmeta_bench.rpms import build_rpm
from gitmeta_format.errors import BadData
from gitmeta_mirror.data import Data
from tests.support import repos
from tests.support.repos import package, primary, write_repo
from tests.support.server import run
from tests.support.syncing import NAME, exported, sync_day, sync_from
from tests.support.tags import all_refs

FILES = repos.on_day(0, 50)


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [
        ("", "md5"),
        (".gz", "sha"),
        (".gz", "sha224"),
        (".xz", "sha384"),
        (".bz2", "sha512"),
        (".zst", "sha256"),
    ],
)
def test_each_compression_and_checksum(data, upstream, suffix, kind):
    files = FILES | {"unknown": b"\0\1 not XML", "empty": b""}
    write_repo(upstream.folder, files, suffix=suffix, kind=kind)
    assert sync_from(data, upstream.url).snapshot.packages == 50
    assert exported(data) == files


ODD = {
    "one NEVRA with two checksums": primary([package("a"), package("a", build="again")]),
    "a package listed twice": primary([package("a"), package("b"), package("a")]),
    "another order than filelists": primary([package(f"pkg{n:04}") for n in range(49, -1, -1)]),
    "a wrong count": primary([package("a")], count=7),
    "control characters": primary([package("a", summary="\x01\x1b[2J"), package("b\x1b")]),
    "bytes that are not UTF-8": primary([package("a", summary="caf?").replace(b"f?", b"f\xe9")]),
    "CDATA": primary([package("a", summary="<![CDATA[<package ><name>b</name></package>]]>")]),
    "one line": FILES["primary"].replace(b"\n", b""),
    "xml:base": primary([package("a", location='xml:base="http://127.0.0.1:1/" href="a.rpm"')]),
    "an absolute href": primary([package("a", location='href="http://127.0.0.1:1/a.rpm"')]),
    "an href with ../": primary([package("a", location='href="../../a.rpm"')]),
    "no packages": primary([]),
}


@pytest.mark.parametrize("case", ODD)
def test_kept_byte_for_byte(data, tmp_path, case):
    files = FILES | {"primary": ODD[case]}
    sync_day(data, 1)
    outcome = sync_from(data, write_repo(tmp_path, files, timestamp=200))
    assert exported(data) == files
    assert "\x1b" not in data.release("r").commit(outcome.snapshot.id).message


def test_kept_without_filelists(data, tmp_path):
    sync_from(data, write_repo(tmp_path, {"primary": FILES["primary"]}))
    assert exported(data) == {"primary": FILES["primary"]}


@pytest.mark.parametrize(
    "options",
    [
        {"opened": False},
        {"edit": lambda raw: raw.replace(b"</open-checksum>", b"0</open-checksum>")},
        {
            "edit": lambda raw: raw.replace(
                b'open-checksum type="sha256"', b'open-checksum type="md5"'
            )
        },
    ],
    ids=["absent", "wrong", "weaker"],
)
def test_without_a_usable_open_checksum_the_file_is_kept_as_compressed(data, tmp_path, options):
    sync_from(data, write_repo(tmp_path, FILES, **options))
    channel = data.channel(NAME)
    tree = channel.tree(channel.latest)
    ((_, blob),) = tree.file("primary").shards
    assert tree.read(blob, "blob") == repos.file_of(tmp_path, "primary").read_bytes()
    assert (exported(data), channel.latest.packages) == (FILES, 50)
    later = write_repo(tmp_path, repos.on_day(1, 50), timestamp=2, **options)
    assert sync_from(data, later).snapshot.summary == "1 upgraded"


def test_an_unchanged_upstream_commits_and_downloads_nothing(data, upstream):
    write_repo(upstream.folder, FILES)
    first = sync_from(data, upstream.url)
    upstream.take_log()
    again = sync_from(data, upstream.url)
    assert (again.state, again.snapshot) == ("unchanged", first.snapshot)
    assert upstream.log[0].headers["If-None-Match"]
    assert upstream.take_log() == ["repomd.xml", "repomd.xml.asc"]


def test_only_changed_files_are_downloaded(data, upstream):
    write_repo(upstream.folder, FILES)
    sync_from(data, upstream.url)
    upstream.take_log()
    write_repo(upstream.folder, FILES | {"updateinfo": b"<updates/>"}, timestamp=2)
    assert sync_from(data, upstream.url).snapshot.summary == "Changed updateinfo"
    assert [name[17:] for name in upstream.take_log() if ".gz" in name] == ["updateinfo.xml.gz"]


def test_the_message_says_what_changed(data, tmp_path):
    old = [package("a", "1"), package("b", "10"), package("c"), package("d")]
    new = [package("a", "2"), package("b", "9"), package("c", build="again"), package("e")]
    for time, records in enumerate((old, new)):
        sync_from(data, write_repo(tmp_path, {"primary": primary(records)}, timestamp=time))
    message = run("git", "-C", data.release("r").git_dir, "log", "-1", "--format=%B").stdout
    assert message.splitlines()[:7] == [
        "1 upgraded, 1 added, 1 removed, 1 downgraded, 1 rebuilt",
        "",
        "upgraded a.noarch 1-1 -> 2-1",
        "downgraded b.noarch 10-1 -> 9-1",
        "rebuilt c-1-1.noarch",
        "removed d-1-1.noarch",
        "added e-1-1.noarch",
    ]


def test_views_are_nested_and_equal_input_gives_equal_ids(data, tmp_path):
    twin = Data(tmp_path / "twin")
    for each in (data, twin):
        for day in (1, 2):
            sync_day(each, day, date=datetime(2026, 1, day, tzinfo=UTC))
    release = data.release("r")
    assert all_refs(release) == all_refs(twin.release("r"))
    types = {
        ref: [entry.name for entry in release.commit(id).tree if entry.type_str == "tree"]
        for ref, id in all_refs(release).items()
    }
    assert types == {
        "refs/views/core/c": ["primary", "updateinfo"],
        "refs/views/files/c": ["filelists", "primary", "updateinfo"],
        "refs/heads/c": ["filelists", "other", "primary", "updateinfo"],
    }
    assert run("git", "-C", release.git_dir, "fsck", "--strict").stderr == ""


def test_a_signature_that_comes_late_is_a_snapshot(data, tmp_path, key):
    sync_from(data, write_repo(tmp_path, FILES))
    key.sign(tmp_path)
    assert sync_from(data, tmp_path).snapshot.summary == "Changed signature"
    channel = data.channel(NAME)
    signature = (tmp_path / "repodata/repomd.xml.asc").read_bytes()
    assert channel.tree(channel.latest).signature == signature


def test_a_folder_of_bare_rpms(data, tmp_path):
    folder = tmp_path / "rpms"
    folder.mkdir()
    build_rpm(folder, "hello", "1")
    assert [sync_from(data, folder).state for _ in range(2)] == ["new", "unchanged"]
    build_rpm(folder, "world", "1")
    assert sync_from(data, folder).snapshot.summary == "1 added"
    assert not (folder / "repodata").exists()
    (folder / "broken.rpm").write_text("not an RPM")
    with pytest.raises(BadData, match=r"broken\.rpm"):
        sync_from(data, folder)

import random
import re

import pytest

from gitmeta_format import shards
from gitmeta_format.shards import join, records, split
from tests.support import repos

TYPES = ["primary", "filelists", "updateinfo", "group", "modules", "prestodelta", "unknown"]
FRAGMENTS = [
    b'<package type="rpm">',
    b"<name>",
    b"</name>",
    b'<package name="',
    b'<newpackage name="',
    b'"',
    b"<update>",
    b"<id>",
    b"<group>",
    b"---\ndocument: x\n name: ",
    b"../",
    b".git",
    b"\0",
    b"\xff\xfe",
    b"\r\n",
    b"x" * 900,
]


def chunked(data, rng):
    at = 0
    while at < len(data):
        size = rng.choice([0, 1, 7, 1023, 1025, 5000])
        yield data[at : at + size]
        at += size


@pytest.mark.parametrize("seed", range(40))
def test_any_bytes_join_to_what_was_split_however_they_were_chunked(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(shards, "SOFT_CAP_BYTES", 1500)
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 4000)
    data = b"".join(
        rng.choice(FRAGMENTS) + bytes(rng.randrange(256) for _ in range(rng.randrange(3)))
        for _ in range(rng.choice([0, 1, 50, 600]))
    )
    for type in TYPES:
        cut = list(split(type, chunked(data, rng)))
        assert b"".join(join(cut)) == data
        assert cut == list(split(type, [data]))
        assert len({shard.name for shard in cut}) == len(cut)
        assert all(re.fullmatch(r"\w[\w.+-]*\.[0-9a-f]{8}", shard.name) for shard in cut)
        assert all(0 < len(shard.data) <= 4000 for shard in cut)


def test_an_upgrade_changes_one_shard_and_no_name():
    old, new = (list(split("primary", [repos.on_day(day, 1000)["primary"]])) for day in (5, 6))
    assert 15 < len(old) < 60
    assert sum(shard.records for shard in old) == 1000
    assert [shard.name for shard in old] == [shard.name for shard in new]
    assert len(set(new) - set(old)) == 1


def test_the_versions_of_a_name_stay_together():
    packages = [repos.package(f"p{n}", version) for n in range(300) for version in (1, 2, 3)]
    cut = list(split("primary", [repos.primary(packages)]))
    assert len(cut) > 3
    assert all(shard.records % 3 == 0 for shard in cut)


def test_two_types_never_share_the_end_of_a_path():
    files = repos.on_day(0)
    ends = [{shard.name[-8:] for shard in split(t, [files[t]])} for t in ("primary", "filelists")]
    assert len(ends[0]) == len(ends[1]) > 2
    assert not ends[0] & ends[1]


@pytest.mark.parametrize(
    ("type", "record"),
    [
        ("other", '<package pkgid="0" name="{}" arch="x"/>'),
        ("updateinfo", '<update from="a">\n <id>{}</id></update>'),
        ("group", "<group>\n <id>{}</id></group>"),
        ("modules", "---\ndocument: modulemd\nversion: 2\ndata:\n  name: {}\n...\n"),
        ("deltainfo", '<newpackage name="{}" epoch="0"/>'),
    ],
)
def test_each_type_is_cut_between_its_records(type, record):
    written = [record.format(f"name{n}").encode() for n in range(300)]
    cut = list(split(type, written))
    assert len(cut) > 3
    assert [found for shard in cut for found in records(type, shard.data)] == written

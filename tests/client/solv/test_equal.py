"""A patched cache holds what real libsolv builds from the new XML, attribute by attribute."""

import random
import re
import zlib

import pytest

from tests.client.solv import reference
from tests.client.solv.invented import Invented
from tests.client.solv.machine import ALL, Machine
from tests.support import repos


def small_shards(type, plain):
    """Cut before about every third record, by its content."""
    starts = re.finditer(rb"<update " if type == "updateinfo" else rb"<package ", plain)
    cuts = [m.start() for m in starts if zlib.crc32(plain[m.start() : m.start() + 90]) % 3 == 0]
    return [plain[a:b] for a, b in zip([0, *cuts], [*cuts, len(plain)])]


def cuts_anywhere(type, plain):
    """Cut also inside records and inside their start tags, as a server is free to."""
    pieces = []
    for shard in small_shards(type, plain):
        pick = random.Random(shard)
        last_start = max(0, shard.rfind(b"<update " if type == "updateinfo" else b"<package "))
        at = pick.choice((0, 0, 0, last_start + 3, pick.randrange(len(shard))))
        pieces += [shard[:at], shard[at:]] if at else [shard]
    return pieces


def walk(folder, seed, steps, cut, userdata=reference.HAS_USERDATA):
    invented = Invented(seed)
    machine = Machine(folder, userdata).start(invented.content(), resolves=seed % 2, cut=cut)
    for step in range(steps):
        invented.change()
        patched = machine.update(invented.content(), resolves=step % 20 in (2, 19), cut=cut)
        assert patched.types == ALL, patched


@pytest.mark.parametrize(("seed", "cut"), [(0, None), (1, small_shards), (2, cuts_anywhere)])
def test_random_changes(tmp_path, seed, cut):
    walk(tmp_path, seed, 4, cut)


def test_without_filelists_as_on_dnf5(tmp_path):
    def content():
        return {type: xml for type, xml in invented.content().items() if type != "filelists"}

    invented = Invented(4)
    machine = Machine(tmp_path).start(content())
    for _ in range(3):
        invented.change()
        assert machine.update(content(), resolves=False).types == ("primary", "updateinfo")


def depending(name, kind, *entries):
    listed = "".join(f"<rpm:entry {entry}/>" for entry in entries)
    format = f"<format><rpm:{kind}>{listed}</rpm:{kind}></format>"
    return repos.package(name).replace(b"<format/>", format.encode())


@pytest.mark.parametrize("version", ["", ' flags="EQ" epoch="0" ver="1" rel="1"'])
def test_the_order_of_recommends_does_not_depend_on_the_caches_history(tmp_path, version):
    """The solver takes the first of two that conflict. The one that is used more comes first."""
    r1, r2 = (f'name="{name}"{version}' for name in ("r1", "r2"))
    users = [depending(f"user{n}", "requires", r2) for n in range(5)]
    providers, app = (
        [repos.package("r1"), repos.package("r2")],
        depending("a", "recommends", r1, r2),
    )
    machine = Machine(tmp_path).start({"primary": repos.primary(providers + users)})
    for records, first in [
        ([*providers, *users, app], "r2"),
        ([*providers, app], "r1"),
        ([*reversed(providers), app], "r2" if version else "r1"),
    ]:
        assert machine.update({"primary": repos.primary(records)}).types == ("primary",)
        assert f"solvable:recommends:\n  {first}" in reference.dump(machine.solv.primary)[-1]


def test_caches_of_older_libdnf(tmp_path):
    walk(tmp_path, 3, 4, small_shards, userdata=False)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "cut"), [(10, None), (11, small_shards), (12, cuts_anywhere)])
def test_a_hundred_patches_in_a_row(tmp_path, seed, cut):
    walk(tmp_path, seed, 100, cut)


def test_the_comparison_notices_one_wrong_attribute(tmp_path):
    content = Invented(0).content()
    right = Machine(tmp_path / "right").start(content).solv
    for type, old, new in [
        ("primary", b' pre="1"', b""),
        ("primary", b'flags="GE"', b'flags="GT"'),
        ("primary", b"<rpm:requires>", b'<rpm:requires><rpm:entry name="z1"/>'),
        ("filelists", b"/usr/share/", b"/usr/shave/"),
        ("updateinfo", b'stream="1"', b'stream="2"'),
    ]:
        edited = {**content, type: content[type].replace(old, new)}
        wrong = Machine(tmp_path / "wrong").start(edited).solv
        assert reference.dump(getattr(wrong, type))[1:] != reference.dump(getattr(right, type))[1:]

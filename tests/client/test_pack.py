"""The client reads what real git packs, and refuses a damaged pack with its cause."""

import lzma
import random
import struct
import subprocess
import zlib

import pytest

from gitmeta_client.cache.objects import LARGE_BYTES, LooseObjects
from gitmeta_client.cache.pack import unpack
from gitmeta_format.compression import zstd
from gitmeta_format.errors import BadData
from gitmeta_format.limits import GIB, MIB

DAYS = 6


class Source:
    """A repository in which a small and a large file change a little in each commit."""

    def __init__(self, folder):
        self.folder, pick = folder, random.Random(0)
        self.git("init", "-q")
        lines = [b"%0120x\n" % pick.getrandbits(300) for _ in range(4000)]
        for day in range(DAYS):
            lines.insert(pick.randrange(len(lines)), lines.pop(pick.randrange(len(lines))) * 2)
            (folder / "large").write_bytes(b"".join(lines))
            (folder / "small").write_bytes(b"".join(lines[:9]) + b"%d" % day)
            (folder / "empty").touch()
            self.git("add", ".")
            self.git("-c", "user.name=x", "-c", "user.email=x", "commit", "-qm", str(day))

    def git(self, *args, stdin=b""):
        return subprocess.check_output(["git", "-C", str(self.folder), *args], input=stdin)

    def pack(self, revisions, *options):
        lines = "".join(line + "\n" for line in revisions).encode()
        return self.git("pack-objects", "-q", "--revs", "--stdout", *options, stdin=lines)

    def ids(self, revision):
        listed = self.git("rev-list", "--objects", revision).decode()
        return {line.split()[0] for line in listed.splitlines()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return Source(tmp_path_factory.mktemp("source"))


@pytest.fixture
def objects(tmp_path):
    return LooseObjects(tmp_path)


def in_pieces(pack, size):
    return (pack[at : at + size] for at in range(0, len(pack), size))


@pytest.mark.parametrize("piece", [7, MIB])
@pytest.mark.parametrize("options", [[], ["--delta-base-offset"], ["--compression=0"]])
def test_whole_and_thin_packs_give_gits_objects(source, objects, options, piece):
    unpack(in_pieces(source.pack(["HEAD~3"], *options), piece), objects, GIB)
    assert set(objects.paths()) == source.ids("HEAD~3")
    thin = source.pack(["HEAD", "^HEAD~3"], "--thin", *options)
    assert len(thin) < 9000
    unpack(in_pieces(thin, piece), objects, GIB)
    assert set(objects.paths()) == source.ids("HEAD")
    assert all(map(objects.is_intact, objects.paths()))


def test_changes_to_what_the_store_lacks_are_passed_over(source, objects):
    def large(*revisions):
        return {source.git("rev-parse", each + ":large").decode().strip() for each in revisions}

    unpack([source.pack(["HEAD~3"])], objects, GIB)
    absent = large(*(f"HEAD~{back}" for back in range(DAYS)))
    for id in absent & set(objects.paths()):
        objects.paths()[id].unlink()
    unpack([source.pack(["HEAD", "^HEAD~3"], "--thin", "--delta-base-offset")], objects, GIB)
    assert set(objects.paths()) == source.ids("HEAD") - absent


def test_a_store_of_format_1_or_without_libzstd_holds_only_gits_objects(
    source, objects, monkeypatch
):
    with monkeypatch.context() as patched:
        patched.setattr(zstd, "available", lambda: False)
        unpack([source.pack(["HEAD~1"])], objects, GIB)
    assert not any(map(objects.frame, objects.paths()))
    unpack([source.pack(["HEAD", "^HEAD~1"], "--thin")], objects, GIB)
    (framed,) = filter(objects.frame, objects.paths())
    assert objects.read(framed, "blob") == (source.folder / "large").read_bytes()
    assert set(objects.paths()) == source.ids("HEAD")


def test_a_damaged_frame_is_noticed(objects):
    id = objects.write("blob", random.Random(0).getrandbits(8 * LARGE_BYTES).to_bytes(MIB, "big"))
    frame = objects.frame(id)
    for damaged in (frame[:-1], frame[:-99] + bytes(99), b"x"):
        objects.paths()[id].write_bytes(damaged)
        assert not objects.is_intact(id)


def number(value):
    return bytes([value & 127 | 128]) + number(value >> 7) if value > 127 else bytes([value])


def entry(type, content, size=None, base=b""):
    size = len(content) if size is None else size
    head = bytes([128 | type << 4 | size & 15]) + number(size >> 4)
    return head + base + zlib.compress(content)


def pack_of(*entries):
    return b"PACK" + struct.pack(">II", 2, len(entries)) + b"".join(entries) + bytes(20)


BLOB = entry(3, b"0123456789")


def delta(size, steps):
    return entry(6, number(10) + number(size) + steps, base=bytes([len(BLOB)]))


DAMAGED = {
    "not a git pack": b"<html>" * 9,
    "limit of 500,000 objects": b"PACK" + struct.pack(">II", 2, 10**9),
    "cut short": pack_of(BLOB)[:-1],
    "goes on after": pack_of(BLOB) + b"x",
    "damaged entry at byte 12": pack_of(entry(5, b"x")),
    "damaged entry": pack_of(BLOB, entry(6, b"\1\1\1x", base=b"\1")),
    "damaged object": pack_of(BLOB[:-2] + b"xx"),
    "another size": pack_of(entry(3, bytes(MIB), size=5)),
    "too long": pack_of(b"\xff" * 99),
    "an object in the pack is larger": pack_of(entry(3, b"x", size=GIB)),
    "larger than the limit of 33,554,432": pack_of(BLOB, delta(GIB, b"\1x")),
    "unpacked, it is larger": pack_of(BLOB, delta(2 * MIB, b"\1x")),
    "has a delta that": pack_of(BLOB, delta(1, bytes(99) + b"\1x")),
    "that does not": pack_of(BLOB, entry(6, b"\x09\1\1x", base=bytes([len(BLOB)]))),
    "too much work": pack_of(BLOB, delta(1, b"\x91\x0a" * 8 * MIB)),
    "does not fit": pack_of(BLOB, delta(11, b"\x90\x0b")),
    "fit its base": pack_of(BLOB, delta(15, b"\x90\x0a" * 9)),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_damage_is_named(objects, cause):
    with pytest.raises(BadData, match=cause):
        unpack([DAMAGED[cause]], objects, MIB)


def test_work_is_measured_against_the_size_in_which_a_pack_was_sent(objects):
    pack = pack_of(*[BLOB] * 9000)
    unpack([pack], objects, MIB)
    with pytest.raises(BadData, match="too much work"):
        unpack([pack], objects, MIB, sent=len(lzma.compress(pack)))


def test_the_base_of_a_small_delta_counts_towards_the_size(objects):
    base = bytes.fromhex(objects.write("blob", bytes(MIB)))
    small = entry(7, number(MIB) + b"\1\1x", base=base)
    with pytest.raises(BadData, match="unpacked, it is larger"):
        unpack([pack_of(*[small] * 9)], objects, 8 * MIB)


def test_random_damage_gives_bad_data_or_true_objects(source, objects):
    unpack([source.pack(["HEAD~1"])], objects, GIB)
    thin, pick, refused = source.pack(["HEAD", "^HEAD~1"], "--thin"), random.Random(1), 0
    for _ in range(150):
        damaged = bytearray(thin)
        damaged[pick.randrange(len(thin))] ^= 1 << pick.randrange(8)
        try:
            unpack([bytes(damaged)], objects, GIB)
        except BadData:
            refused += 1
    assert refused > 100
    assert all(map(objects.is_intact, objects.paths()))

"""Patches append to primary and updateinfo while there is room, and libsolv then makes more."""

import pytest

from gitmeta_client.solv import append, renumber, room
from tests.client.solv.machine import ALL, Machine
from tests.support import repos

TYPES = ("primary", "updateinfo")


def on_day(day, extra=0):
    content = repos.metadata({"a": day, "b": 1, **{f"new{day}-{n}": 1 for n in range(day + extra)}})
    needs_a_file = b'<format><rpm:requires><rpm:entry name="/bin/sh"/></rpm:requires></format>'
    return {**content, "primary": content["primary"].replace(b"<format/>", needs_a_file)}


def room_in(machine, type="primary"):
    with getattr(machine.solv, type).open("rb") as cache:
        return room.find_room(cache.fileno())


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path, in_process=True).start(on_day(1))
    assert room_in(machine) is None
    assert machine.update(on_day(2), resolves=False).types == ALL
    return machine


@pytest.mark.parametrize("type", TYPES)
def test_a_patch_uses_spare_strings_and_renumbers_nothing(machine, type):
    before = room_in(machine, type)
    assert machine.update(on_day(3), resolves=False).types == ALL
    after = room_in(machine, type)
    assert after.layout.string_count == before.layout.string_count
    assert after.layout.relations.startswith(before.layout.relations)
    assert after.spare < before.spare


def test_a_change_that_does_not_fit_gets_more_room(machine, monkeypatch):
    before = room_in(machine)
    monkeypatch.setattr(append, "_REPOMD_STRINGS", before.spare - 50)
    assert machine.update(on_day(3, extra=100), resolves=False).types == ALL
    assert room_in(machine).spare > before.spare


def test_garbage_goes_whenever_room_is_made(machine, monkeypatch):
    monkeypatch.setattr(append, "MOST_KEYS", len(room_in(machine).layout.keys) + 1)
    sizes = []
    for day in range(3, 9):
        assert machine.update(on_day(day), resolves=False).types == ALL
        sizes.append(len(room_in(machine).layout.keys))
    assert sizes[0] > sizes[1] and sizes == sizes[:2] * 3


def test_a_cache_that_dnf_keeps_writing_gets_room_for_one_patch_only(machine):
    ample = room_in(machine).spare
    machine.update(on_day(3), resolves=True)
    assert room_in(machine) is None
    assert machine.update(on_day(4), resolves=False).types == ALL
    assert room_in(machine).spare < ample / 4


@pytest.mark.parametrize(
    ("offset", "byte"), [(0, b"G"), (8, b"\x7f"), (11, b"\xff"), (12, b"\x7f"), (15, b"\x01")]
)
def test_a_damaged_trailer_is_not_believed(machine, offset, byte):
    trailer = room_in(machine).pages.stop
    with machine.solv.primary.open("r+b") as cache:
        cache.seek(trailer + offset)
        cache.write(byte)
    assert room_in(machine) is None
    assert machine.update(on_day(3)).types == ALL


def test_a_value_of_an_unknown_type_leaves_the_cache_to_dnf(machine, monkeypatch):
    monkeypatch.setattr(renumber, "_CHECKSUM_BYTES", {})
    assert "unknown type sha256" in machine.update(on_day(3)).skipped["primary"]


def test_a_fault_in_the_callers_own_process_leaves_the_caches_to_dnf(machine, monkeypatch):
    monkeypatch.setattr(room, "render_trailer", None)
    assert "TypeError" in machine.update(on_day(3)).skipped["primary"]

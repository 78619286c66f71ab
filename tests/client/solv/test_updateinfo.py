"""Patches append to updateinfo while it has spare strings, and libsolv then makes more."""

import pytest

from gitmeta_client.solv import updateinfo
from gitmeta_client.solv.layout import read_cache
from tests.client.solv.machine import ALL, Machine
from tests.support import repos


def on_day(day, advisories=1):
    records = "".join(f"<update><id>{day}-{n}</id></update>" for n in range(advisories))
    return {**repos.on_day(day, 3), "updateinfo": f"<updates>{records}</updates>".encode()}


def patched(machine, content):
    assert machine.update(content).types == ALL
    with machine.solv.updateinfo.open("rb") as cache:
        return read_cache(cache.fileno())[0]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path).start(on_day(1))


def test_a_patch_uses_spare_strings_until_they_run_out(machine):
    first, second = (patched(machine, on_day(day)) for day in (2, 3))
    assert second.string_count == first.string_count
    assert second.relations.startswith(first.relations)
    assert patched(machine, on_day(4, advisories=2000)).string_count > first.string_count


def test_garbage_goes_whenever_room_is_made(machine, monkeypatch):
    monkeypatch.setattr(updateinfo, "MOST_KEYS", len(patched(machine, on_day(2)).keys) + 1)
    sizes = [len(patched(machine, on_day(day)).keys) for day in range(3, 9)]
    assert sizes[0] > sizes[1] and sizes == sizes[:2] * 3


def test_a_change_that_only_removes_or_does_nothing(machine):
    for advisories in (3, 2, 2):
        assert patched(machine, on_day(2, advisories)).record_count == advisories

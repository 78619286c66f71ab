"""Searching and comparing snapshots, on upstream's branch and off it."""

import itertools
import random

import pytest

from gitmeta_mirror.history import deltas, diffs, queries, search
from gitmeta_mirror.history.database import index_path
from gitmeta_mirror.history.diffs import Span
from gitmeta_mirror.history.indexer import current_index, update_index
from gitmeta_mirror.history.paging import Window, parse_window
from tests.support.repos import package
from tests.support.timeline import Timeline, advisory


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path / "data", tmp_path / "upstream")


def test_snapshots_off_the_branch_are_listed_and_compared_like_any_other(timeline, tmp_path):
    """Another channel's snapshots stand in for curated ones."""
    dice, states = random.Random(2), {}
    other = Timeline(timeline.folder, tmp_path / "other", "r/other")
    pool = [(f"p{n}", str(version)) for n in range(12) for version in (1, 2)]
    for source in (timeline, other, other, timeline, other):
        chosen = set(dice.sample(pool, 14))
        records = [(package(n, v), advisory(f"{n}-{v}-1.noarch")) for n, v in sorted(chosen)]
        states[source.add(*zip(*records, strict=True))] = {f"{n}-{v}-1.noarch" for n, v in chosen}
    channel = timeline.channel
    for old, new in itertools.product(states, repeat=2):
        packages = diffs.package_changes(channel, Span(old, new)).items
        advisories = diffs.advisory_changes(channel, Span(old, new)).items
        gone, come = sorted(states[old] - states[new]), sorted(states[new] - states[old])
        assert [c.old.nevra for c in packages if c.old] == gone
        assert [c.new.nevra for c in packages if c.new] == come
        assert [c.id for c in advisories] == sorted(gone + come)
        assert sum(diffs.count_changes(channel, Span(old, new)).values()) == len(packages)
    for snapshot, nevras in states.items():
        assert {p.nevra for p in search.packages(channel, snapshot).items} == nevras
        assert [a.id for a in search.advisories(channel, snapshot).items] == sorted(nevras)
        with current_index(channel) as index:
            for nevra in (f"{n}-{v}-1.noarch" for n, v in pool):
                found = index.package_at(index.number(snapshot), f"{nevra}.rpm")
                assert bool(found) == (nevra in nevras)


def test_the_closest_name_comes_first(timeline):
    names = ["R", "r", "R-core", "rpm", "Arc", "bar", "abc"]
    at = timeline.add([package(name, summary="A tool for R") for name in sorted(names)])
    first = search.packages(timeline.channel, at, "R", Window(3))
    rest = search.packages(timeline.channel, at, "R", parse_window(9, first.cursor))
    assert [found.name for found in first.items + rest.items] == names
    changes = diffs.package_changes(timeline.channel, Span(None, at), text="R").items
    assert [change.package.name for change in changes] == names[:-1]


def test_a_removed_package_is_found_with_its_last_version(timeline):
    days = [["1"], ["2", "10"], [], ["11"]]
    made = [
        timeline.add([package("up", str(n)), *(package("gone", v) for v in versions)])
        for n, versions in enumerate(days)
    ]
    found = [search.removed_packages(timeline.channel, at, "").items for at in made]
    assert [[(r.package.nevra, r.removed.id) for r in items] for items in found] == [
        [],
        [],
        [("gone-10-1.noarch", made[2].id)],
        [],
    ]


def test_a_rebuild_packs_nothing_and_a_lost_index_only_a_few(timeline, monkeypatch):
    for version in range(7):
        timeline.add([package("a", str(version))])
    channel, packed, write_pack = timeline.channel, [], deltas.write_pack
    before = queries.snapshots(channel)
    monkeypatch.setattr(deltas, "write_pack", lambda *args: packed.append(write_pack(*args)))
    update_index(channel, rebuild=True)
    assert (queries.snapshots(channel), len(packed)) == (before, 0)
    index_path(channel).unlink()
    update_index(channel)
    assert len(packed) == 4
    update_index(channel)
    assert queries.snapshots(channel) == before

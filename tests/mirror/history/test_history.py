import itertools
import random
import shutil
import sqlite3
from collections import Counter

import createrepo_c
import pytest

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import parse_channel
from gitmeta_mirror.dates import parse_time
from gitmeta_mirror.history import diffs, queries, search
from gitmeta_mirror.history.database import index_path
from gitmeta_mirror.history.diffs import Span
from gitmeta_mirror.history.indexer import update_index
from gitmeta_mirror.history.paging import Window, parse_window
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.jobs import derive, upkeep
from gitmeta_mirror.jobs.check import check
from gitmeta_mirror.rpm.changes import KINDS
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.sync import SyncOptions, sync
from tests.support.repos import file_of, package
from tests.support.timeline import Timeline, advisory


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path / "data", tmp_path / "upstream")


def changes(channel, old, new):
    found = diffs.package_changes(channel, Span(old, new)).items
    return [(c.kind, c.old and c.old.nevra, c.new and c.new.nevra) for c in found]


def everything(channel):
    return (
        queries.snapshots(channel),
        queries.package_history(channel, "bash"),
        queries.fix(channel, "CVE-2026-1234"),
        search.packages(channel, channel.latest),
    )


def test_each_kind_of_change_in_both_directions(timeline):
    one, two, three = timeline.three_days()
    assert changes(timeline.channel, one, two) == [
        ("upgraded", "bash-1.9-1.noarch", "bash-1.10-1.noarch"),
        ("downgraded", "down-2-1.noarch", "down-2~rc1-1.noarch"),
        ("removed", "gone-1-1.noarch", None),
        ("added", None, "new-1-1.noarch"),
        ("rebuilt", "re-1-1.noarch", "re-1-1.noarch"),
    ]
    back = changes(timeline.channel, three, one)
    assert back[0] == ("downgraded", "bash-2-1.noarch", "bash-1.9-1.noarch")
    assert [kind for kind, *_ in back[1:]] == ["upgraded", "added", "removed", "rebuilt"]
    assert changes(timeline.channel, two, two) == []
    assert queries.snapshot(timeline.channel, two.id).changes.model_dump() == dict.fromkeys(
        KINDS, 1
    )
    advisories = diffs.advisory_changes(timeline.channel, Span(one, three)).items
    assert [(a.kind, a.id) for a in advisories] == [
        ("changed", "EDIT-1"),
        ("added", "FIX:1"),
        ("removed", "OLD-1"),
    ]


def test_any_two_snapshots_of_a_disorderly_history(timeline):
    """Packages come back, are listed twice, change place, and move to other files."""
    dice = random.Random(1)
    pool = [(f"p{n}", str(v), href) for n in range(40) for v in (1, 2) for href in ("a", "b")]
    states = {}
    listed = dice.choices(pool, k=80)
    for _ in range(8):
        listed = [item for item in listed if dice.random() < 0.9] + dice.choices(pool, k=8)
        records = [package(n, v, location=f'href="{href}/{n}-{v}.rpm"') for n, v, href in listed]
        states[timeline.add(records)] = {f"{n}-{v}-1.noarch" for n, v, _ in listed}
    channel = timeline.channel
    for old, new in itertools.permutations(states, 2):
        found = changes(channel, old, new)
        assert sorted(nevra for _, nevra, _ in found if nevra) == sorted(states[old] - states[new])
        assert sorted(nevra for _, _, nevra in found if nevra) == sorted(states[new] - states[old])
    for snapshot, nevras in states.items():
        assert sorted(p.nevra for p in search.packages(channel, snapshot).items) == sorted(nevras)


def test_a_file_that_is_stored_compressed_is_indexed_too(timeline):
    one, two = (timeline.add([package("a", v), package("b")], opened=False) for v in "12")
    assert changes(timeline.channel, one, two) == [("upgraded", "a-1-1.noarch", "a-2-1.noarch")]


def test_unparsable_records_are_reported_and_fail_nothing(timeline, caplog):
    broken = package("broken", summary="a < b")
    timeline.add([broken, package("fine")], [advisory("BAD", "\x01"), advisory("GOOD")])
    assert "<name>broken</name>" in caplog.text
    info = queries.snapshot(timeline.channel)
    assert (info.unreadable, info.changes.added, info.advisories) == (2, 1, 1)


def test_a_fix_is_dated_by_when_its_advisory_first_named_the_cve(timeline):
    cve = "CVE-2026-1234"
    one = timeline.add([], [advisory("A-1")])
    two = timeline.add([], [advisory("A-1", cve=cve)])
    three = timeline.add([], [advisory("A-2", cve=cve)])
    fix = queries.fix(timeline.channel, cve.lower())
    assert fix.first_snapshot.id == two.id
    assert [(a.advisory.id, a.snapshot.id, a.listed) for a in fix.arrivals] == [
        ("A-1", two.id, False),
        ("A-2", three.id, True),
    ]
    assert queries.fix(timeline.channel, "A-1").first_snapshot.id == one.id
    with pytest.raises(NotFound, match="CVE-2026-9999"):
        queries.fix(timeline.channel, "CVE-2026-9999")


def test_parts_join_up_even_within_one_name(timeline):
    timeline.add([package(name, str(version)) for name in "ab" for version in range(1, 12)])
    channel = timeline.channel
    for query in (
        lambda window: search.packages(channel, channel.latest, "", window),
        lambda window: diffs.package_changes(channel, Span(None, channel.latest), window),
        lambda window: queries.package_history(channel, "a", window),
    ):
        parts = [query(Window(3))]
        while parts[-1].cursor:
            parts.append(query(parse_window(3, parts[-1].cursor)))
        assert len(parts) > 3
        assert [item for part in parts for item in part.items] == query(Window()).items


def _remove(path):
    path.unlink()


def _overwrite(path):
    path.write_bytes(b"not a database" * 100)


def _from_another_version(path):
    with sqlite3.connect(path) as db:
        db.executescript("DROP TABLE changes; PRAGMA user_version = 99")
    db.close()


@pytest.mark.parametrize("damage", [_remove, _overwrite, _from_another_version])
def test_a_lost_index_is_made_again_from_git(timeline, damage):
    _, two, _ = timeline.three_days()
    channel = timeline.channel
    before = everything(channel)
    damage(index_path(channel))
    assert resolve(channel, "2026-01-02") == resolve(channel, two.id[:8]) == two
    assert everything(channel)[1] == before[1]
    derive.update(timeline.data, channel, static=False)  # only a sync packs, to measure deltas
    assert everything(channel) == before


def test_check_rebuilds_an_index_that_is_wrong(timeline):
    timeline.three_days()
    before = everything(timeline.channel)
    with sqlite3.connect(index_path(timeline.channel)) as db:
        db.execute("UPDATE snapshots SET delta_bytes = 1, added = 77")
    db.close()
    assert check(timeline.data, timeline.channel).problems == []
    assert everything(timeline.channel) == before


def test_an_index_that_is_behind_or_ahead_gives_no_wrong_answer(timeline, tmp_path):
    one = timeline.add([package("a", "1")])
    channel = timeline.channel
    shutil.copy(index_path(channel), tmp_path / "old")
    two = timeline.add([package("a", "2")])
    shutil.copy(tmp_path / "old", index_path(channel))
    assert [resolve(channel, s) for s in ("2026-01-01", "2026-01-05", two.repomd)] == [
        one,
        two,
        two,
    ]
    assert queries.snapshot(channel).changes.upgraded == 1

    channel.release.refs.write(channel.branch, one.id)  # as after restoring a backup
    with pytest.raises(NotFound):
        resolve(channel, two.id)
    assert [s.id for s in queries.snapshots(channel).items] == [one.id]


def test_dates_when_snapshots_are_out_of_order(timeline):
    days = [5, 9, 3, 7, 7, 12, 8]
    made = [
        timeline.add([package("a", str(n))], date=f"2026-01-{d:02}") for n, d in enumerate(days)
    ]
    channel = timeline.channel
    for day in range(3, 14):
        date = f"2026-01-{day:02}"
        assert resolve(channel, date) == [s for s in made if s.time.day <= day][-1]
        listed = queries.snapshots(channel, queries.parse_period("2026-01-06", date)).items
        assert [s.id for s in listed] == [s.id for s in reversed(made) if 6 <= s.time.day <= day]
    assert resolve(channel, "2026-01-03T02:00:00+02:00") == made[2]
    with pytest.raises(NotFound):
        resolve(channel, "2026-01-02T23:59:59")
    with pytest.raises(UsageError, match="not a date"):
        resolve(channel, "2026-13-01")


def test_delta_bytes_are_those_of_the_static_pack_and_outlive_it(timeline):
    timeline.add([package("a", "1")], static=True)
    timeline.add([package("a", "2")], static=True)
    channel = timeline.channel
    (pack,) = channel.release.static.glob("c/files/packs/*.f1.xz")
    size = pack.stat().st_size
    shutil.rmtree(channel.release.static)
    assert [s.delta_bytes for s in queries.snapshots(channel).items] == [size, None]
    update_index(channel, rebuild=True)
    newest = queries.snapshot(channel)
    assert newest.delta_bytes == size
    assert newest.download_bytes == file_of(timeline.upstream, "primary").stat().st_size


def test_queries_do_no_more_work_with_ten_times_the_snapshots(timeline, monkeypatch):
    """Work is counted in SQLite's instructions and in commits read."""
    work = Counter()
    connect, commit = sqlite3.connect, Release.commit

    def counting(*args, **options):
        db = connect(*args, **options)
        db.set_progress_handler(lambda: work.update(["sqlite"]), 1)
        return db

    def cost_at(days):
        for day in days:
            timeline.add([package("a", str(day))], [advisory(f"A-{day}")])
        channel = timeline.channel
        work.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            patch.setattr(Release, "commit", lambda *args: work.update(["git"]) or commit(*args))
            queries.snapshots(channel, window=Window(1))
            queries.snapshots(channel, queries.parse_period("2026-01-02", "2026-01-02"))
            queries.package_history(channel, "a", Window(1))
            queries.days(channel, window=Window(1))
            queries.fix(channel, "A-2")
            span = diffs.find_span(channel, "2026-01-01", resolve(channel, "2026-01-02").id[:9])
            diffs.package_changes(channel, span)
        return work.copy()

    few, many = cost_at(range(1, 4)), cost_at(range(4, 31))
    assert many["git"] == few["git"] > 0
    assert 0 < many["sqlite"] <= few["sqlite"] * 1.1


@pytest.fixture
def no_upkeep(monkeypatch):
    """Repacking real repodata takes longer than all that is tested with it here."""
    monkeypatch.setattr(upkeep, "needs_repack", lambda _: False)


def whole_primary(folder):
    found = set()

    def add(p):
        found.add((p.name, p.epoch or "0", p.version, p.release, p.arch, p.pkgId))

    createrepo_c.xml_parse_primary(str(file_of(folder, "primary")), pkgcb=add, do_files=False)
    return found


@pytest.mark.corpus
@pytest.mark.parametrize(("series", "step"), [("epel8", 1), ("trivy-el7", 25)])
def test_real_diffs_equal_a_comparison_of_the_whole_files(corpus, data, no_upkeep, series, step):
    name, states = parse_channel("r/c"), {}
    for folder in sorted((corpus / "series" / series).glob("0*"))[::step]:
        options = SyncOptions(str(folder), allow_rollback=True, static=False)
        states[sync(data, name, options).snapshot] = whole_primary(folder)
    channel = data.channel(name)
    for old, new in itertools.permutations(states, 2):
        found = diffs.package_changes(channel, Span(old, new)).items
        gone, come = (
            sorted((p.name, p.epoch, p.version, p.release, p.arch, p.pkgid) for p in side if p)
            for side in ([c.old for c in found], [c.new for c in found])
        )
        assert gone == sorted(states[old] - states[new])
        assert come == sorted(states[new] - states[old])


@pytest.mark.corpus
def test_real_advisories_can_be_queried(corpus, data, no_upkeep):
    name, folder = parse_channel("r/c"), corpus / "large/rhel6-server"
    options = SyncOptions(str(folder), parse_time("2012-12-19"), static=False)
    snapshot = sync(data, name, options).snapshot
    channel = data.channel(name)
    updates = createrepo_c.UpdateInfo(str(file_of(folder, "updateinfo"))).updates
    listed = search.advisories(channel, snapshot).items
    assert [advisory.id for advisory in listed] == sorted(update.id for update in updates)
    cves = {advisory.id: advisory.cves for advisory in listed}
    for update in updates:
        assert {r.id for r in update.references if r.type == "cve"} <= set(cves[update.id])
    fix = queries.fix(channel, "CVE-2010-3613")
    assert (fix.first_snapshot.id, fix.arrivals[0].advisory.id) == (snapshot.id, "RHSA-2010:0975")

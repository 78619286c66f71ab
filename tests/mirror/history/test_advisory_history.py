"""Advisories as real updateinfo has them: reordered, oddly laid out, revised, and sharing ids."""

import gzip
import sqlite3

import createrepo_c
import pytest

from gitmeta_format import shards
from gitmeta_mirror.history import diffs, queries, search
from gitmeta_mirror.history.database import index_path
from gitmeta_mirror.history.diffs import Span
from gitmeta_mirror.history.paging import Window, parse_window
from tests.support.timeline import Timeline, advisory

CVE, OTHER_CVE = "CVE-2026-1111", "CVE-2026-2222"


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path / "data", tmp_path / "upstream")


def changes(timeline, old, new):
    found = diffs.advisory_changes(timeline.channel, Span(old, new)).items
    return [(c.kind, c.old and c.old.title, c.new and c.new.title) for c in found]


def listed(timeline):
    channel = timeline.channel
    return [found.id for found in search.advisories(channel, channel.latest).items]


def with_late_id(id, padding=2000):
    prose = b"<description>%s</description><id>" % (b"x" * padding)
    return advisory(id).replace(b"<id>", prose)


@pytest.mark.parametrize(
    "rewritten",
    [
        advisory("A", packages=["b-1", "a-1"]),
        advisory("A", packages=["a-1", "b-1"]).replace(b"><", b">\n  <"),
        advisory("A", packages=["a-1", "b-1"]).replace(b'"1" arch="noarch"', b"'1'  arch='noarch'"),
        advisory("A", packages=["a-1", "b-1"]) + b"<!-- %s -->" % advisory("COMMENT"),
    ],
)
def test_order_and_layout_are_no_change(timeline, rewritten):
    one = timeline.add([], [advisory("A", packages=["a-1", "b-1"])])
    two = timeline.add([], [rewritten])
    three = timeline.add([], [advisory("A", packages=["b-2", "a-1"])])
    assert changes(timeline, one, two) == []
    assert queries.snapshot(timeline.channel, two.id).advisories == 0
    assert changes(timeline, two, three) == [("changed", "A fix", "A fix")]


def test_an_id_may_come_late(timeline):
    quoting = advisory("D").replace(b"A fix", b"<![CDATA[<update ></update>]]>")
    timeline.add([], [with_late_id("A"), advisory("B"), with_late_id("C"), quoting])
    assert listed(timeline) == ["A", "B", "C", "D"]
    assert queries.snapshot(timeline.channel).unreadable == 0


def test_a_late_id_moves_no_cut():
    records = [advisory("A"), with_late_id("B")]
    head, body = shards.split("updateinfo", [b"<updates>", *records])
    assert (head.data, body.data, body.records) == (b"<updates>", b"".join(records), 1)


def test_a_record_that_a_full_shard_cuts_in_two(timeline, monkeypatch):
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 5000)
    records = [with_late_id(f"A-{n}") for n in range(8)]
    one = timeline.add([], records)
    assert len(listed(timeline)) == 8
    records[4] = records[4].replace(b"A fix", b"B fix")
    assert changes(timeline, one, timeline.add([], records)) == [("changed", "A fix", "B fix")]


def test_records_that_share_an_id_stay_apart(timeline):
    web = advisory("A", "web", cve=CVE, packages=["web-1"])
    mail = advisory("A", "mail", issued="2026-01-02", cve=OTHER_CVE, packages=["mail-1"])
    newer_web = advisory("A", "web, again", cve=CVE, packages=["web-2"])
    one, two = timeline.add([], [web]), timeline.add([], [web, mail, mail])
    assert listed(timeline) == ["A", "A"]
    three = timeline.add([], [mail.replace(b">mail<", b">post<"), newer_web])
    four = timeline.add([], [newer_web])
    assert changes(timeline, one, two) == [("added", None, "mail")]
    assert sorted(changes(timeline, two, three)) == [
        ("changed", "mail", "post"),
        ("changed", "web", "web, again"),
    ]
    assert changes(timeline, three, four) == [("removed", "post", None)]

    def arrivals(name):
        found = queries.fix(timeline.channel, name).arrivals
        return [(a.snapshot.id, a.listed, [r.advisory.title for r in a.revisions]) for a in found]

    assert arrivals(CVE) == [(one.id, True, ["web", "web, again"])]
    assert arrivals(OTHER_CVE) == [(two.id, False, ["mail", "post"])]
    assert arrivals("a") == arrivals(CVE) + arrivals(OTHER_CVE)


def test_a_withdrawn_advisory_is_found_until_it_returns(timeline):
    fix = advisory("A", cve=CVE)
    made = [timeline.add([], [advisory("B"), *more]) for more in ([fix], [], [fix])]
    found = [search.withdrawn_advisories(timeline.channel, at, CVE).items for at in made]
    assert [[(w.advisory.id, w.removed.id) for w in items] for items in found] == [
        [],
        [("A", made[1].id)],
        [],
    ]
    (arrival,) = queries.fix(timeline.channel, CVE).arrivals
    assert (arrival.snapshot.id, arrival.listed, len(arrival.revisions)) == (made[0].id, True, 1)


def test_security_advisories_come_first_by_severity_across_parts(timeline):
    severities = {"A": "Low", "B": "None", "C": "critical", "D": "Moderate", "E": "Important"}
    records = [advisory(id, severity=severity) for id, severity in severities.items()]
    span = Span(None, timeline.add([], [advisory("0", type="bugfix"), *records]))
    first = diffs.advisory_changes(timeline.channel, span, Window(2), urgent_first=True)
    rest = parse_window(9, first.cursor)
    second = diffs.advisory_changes(timeline.channel, span, rest, urgent_first=True)
    assert "".join(change.id for change in first.items + second.items) == "CEDAB0"


def test_an_index_of_the_first_version_is_made_again_and_keeps_its_sizes(timeline):
    timeline.add([], [advisory("A")])
    timeline.add([], [advisory("A"), with_late_id("B")])
    with sqlite3.connect(index_path(timeline.channel)) as db:
        db.executescript("""
            DELETE FROM advisories; DROP TABLE mentions; PRAGMA user_version = 1;
            UPDATE snapshots SET delta_bytes = 1234 WHERE sequence = 2
        """)
    db.close()
    assert listed(timeline) == ["A", "B"]
    assert queries.snapshot(timeline.channel).delta_bytes == 1234


@pytest.mark.corpus
def test_real_advisories_that_share_ids_are_all_listed(timeline, corpus):
    (path,) = corpus.glob("broken/opensuse-11.0-update/repodata/updateinfo.xml*")
    ids = sorted(update.id for update in createrepo_c.UpdateInfo(str(path)).updates)
    timeline.add([], extra={"updateinfo": gzip.decompress(path.read_bytes())})
    assert listed(timeline) == ids
    assert len(queries.fix(timeline.channel, "opera").arrivals) == ids.count("opera") > 1

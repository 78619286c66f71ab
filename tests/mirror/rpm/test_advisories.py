import createrepo_c
import pytest

from gitmeta_format import shards
from gitmeta_mirror.rpm.advisories import parse_advisory
from tests.support.timeline import advisory


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("1700000000", "2023-11-14T22:13:20Z"),
        ("1700000000.5", "2023-11-14T22:13:20Z"),
        ("2020-01-02", "2020-01-02T00:00:00Z"),
        ("20200102", "2020-01-02T00:00:00Z"),
        ("2020-01-02 03:04", "2020-01-02T03:04:00Z"),
        ("2020-01-02 03:04:05 UTC", "2020-01-02T03:04:05Z"),
        ("2020-01-02T03:04:05+02:00", "2020-01-02T01:04:05Z"),
        ("0001-01-01 00:00:00", None),
        ("last Tuesday", None),
        ("9" * 30, None),
        (None, None),
    ],
)
def test_dates(written, read):
    assert parse_advisory(advisory("A-1", issued=written)).issued == read


def test_cves_come_from_references_titles_and_the_prose_of_security_fixes():
    record = advisory("A-1", "Fix cve-2020-0001", cve="CVE-2020-0002").replace(
        b"<references>", b"<description>Also CVE-2020-0003.</description><references>"
    )
    assert parse_advisory(record).cves == ["CVE-2020-0001", "CVE-2020-0002", "CVE-2020-0003"]
    assert "CVE-2020-0003" not in parse_advisory(record.replace(b"security", b"bugfix")).cves


def test_the_footer_of_the_file_is_no_part_of_the_last_record():
    record = advisory("A-1")
    assert parse_advisory(record + b"</updates>\n") == parse_advisory(record)
    assert parse_advisory(record).packages == ["bash-1:2-1.noarch"]


@pytest.mark.parametrize("record", [advisory("A-1")[:-20], advisory(""), advisory("A", "\x01")])
def test_malformed_records_give_nothing(record):
    assert parse_advisory(record) is None


@pytest.mark.corpus
def test_real_advisories_read_as_createrepo_c_reads_them(corpus):
    path = corpus / "loose/epel-4-SRPMS-updateinfo.xml"
    records = shards.records("updateinfo", path.read_bytes())
    ours = [(a.id, a.type, a.issued) for a in map(parse_advisory, records)]
    theirs = createrepo_c.UpdateInfo(str(path)).updates
    assert ours == [(u.id, u.type, f"{u.issued_date.isoformat()}Z") for u in theirs]

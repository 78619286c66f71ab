"""Format 1 is released. If one of these ids changes, stored data or running clients may break."""

from datetime import UTC, datetime

from tests.support import repos
from tests.support.syncing import sync_from
from tests.support.tags import all_refs


def test_the_same_upstream_gives_the_same_commits_and_files(data, tmp_path):
    for day in (1, 2):
        repos.write_repo(tmp_path, repos.on_day(day), timestamp=day, suffix="")
        sync_from(data, tmp_path, static=True, date=datetime(2026, 1, day, tzinfo=UTC))
    release = data.release("r")
    assert all_refs(release) == {
        "refs/heads/c": "122582aa9d8f91df14e44ffebca39f2f653b4294",
        "refs/views/core/c": "26099d3380e5e51ab92a3d3e40eab26d9671243a",
        "refs/views/files/c": "556f5689dec559579f6d5fa33d948169b662ea30",
    }
    assert {path.name for path in release.static.glob("c/core/packs/*.?1.xz")} == {
        "2f46e72a719bdbe2.f1.xz",
        "26099d3380e5e51a.b1.xz",
    }

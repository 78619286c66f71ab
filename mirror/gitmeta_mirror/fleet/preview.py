"""What promoting one tag to another would change, worked out from the index alone.

It knows which packages are held or picked, but not what those need. A dry run of the move does.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from gitmeta_format.names import LATEST, is_lock
from gitmeta_mirror.fleet import release_history
from gitmeta_mirror.fleet.holds import is_held
from gitmeta_mirror.history.shapes import PackageChange
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.release_tags import ReleaseMove, find_move, list_release_tags

_PRODUCTION = ("prod", "production", "stable")
_MOST_PREVIEWS = 6


@dataclass(frozen=True)
class Preview:
    source: str
    changes: Counter[str]  # packages by kind of change
    staying: Counter[str]  # packages by the reason why they would not change
    security_advisories: int


def likeliest_pin(tags: Iterable[str]) -> str | None:
    """The tag that machines most likely follow: one named for production, or else the last."""
    names = [tag for tag in tags if not is_lock(tag)]
    return next((tag for tag in (*_PRODUCTION, *reversed(names)) if tag in names), None)


def stages(release: Release) -> list[ReleaseMove]:
    """The release-wide tags in the order in which updates pass them: the newest state first."""

    def place(move: ReleaseMove) -> tuple[int, bool]:
        return -sum(to.sequence for to in move.snapshots.values()), move.tag in _PRODUCTION

    return sorted((m for m in list_release_tags(release).values() if not is_lock(m.tag)), key=place)


def promoted(release: Release, selector: str) -> ReleaseMove | None:
    """The state of the release-wide tag that the selector names, if it names one."""
    return find_move(release, release_history.steady(release, selector))


def why_it_stays(change: PackageChange, target: ReleaseMove | None) -> str | None:
    """Say "held" or "picked" if a promotion to the target would not make this change."""
    if target and is_held(change.package.name, target.holds):
        return "held"
    if target and change.old and change.kind in ("downgraded", "removed"):
        return next(("picked" for pick in target.picks if change.old.nevra in pick.packages), None)
    return None


def next_promotions(release: Release, stages: list[ReleaseMove]) -> dict[str, Preview]:
    """For each of the first stages, what a promotion from the stage before would change."""
    sources = [LATEST, *(stage.tag for stage in stages)]
    pairs = zip(sources, stages[:_MOST_PREVIEWS], strict=False)
    return {target.tag: _preview(release, source, target) for source, target in pairs}


def _preview(release: Release, source: str, target: ReleaseMove) -> Preview:
    span = release_history.find_span(release, target.tag, source)
    changes, staying = Counter[str](), Counter[str]()
    for change in release_history.package_changes(span).items:
        if reason := why_it_stays(change, target):
            staying[reason] += 1
        else:
            changes[change.kind] += 1
    advisories = release_history.advisory_changes(span).items
    security = {c.id for c in advisories if c.kind == "added" and c.advisory.is_security}
    return Preview(source, changes, staying, len(security))

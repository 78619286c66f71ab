"""What promoting one tag to another would change, worked out from the index alone.

It knows which packages are held or picked, but not what those need. A dry run of the move does.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from gitmeta_format.names import LATEST, is_lock
from gitmeta_mirror.fleet import release_history
from gitmeta_mirror.fleet.holds import is_held
from gitmeta_mirror.history.shapes import AdvisoryDifference, PackageChange
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.release_tags import ReleaseMove, find_move, list_release_tags

_PRODUCTION = ("prod", "production", "stable")
_MOST_PREVIEWS = 6


@dataclass(frozen=True)
class Preview:
    source: str
    changes: Counter[str]  # packages by their `fate`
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


def fate(change: PackageChange, target: ReleaseMove | None) -> str:
    """The kind of the change; or "held" or "picked" if a promotion to the target leaves it out."""
    if target and is_held(change.package.name, target.holds):
        return "held"
    if target and change.old and change.kind in ("downgraded", "removed"):
        picked = (pick for pick in target.picks if change.old.nevra in pick.packages)
        return "picked" if any(picked) else change.kind
    return change.kind


def advisory_fate(change: AdvisoryDifference, target: ReleaseMove | None) -> str:
    """The kind of the change; or "held" if a hold keeps its fix out; or "picked" if it stays."""
    if target and change.old and any(change.id in pick.advisories for pick in target.picks):
        return "picked"
    names = (nevra.rsplit("-", 2)[0] for nevra in change.advisory.packages)
    if target and change.kind == "added" and any(is_held(name, target.holds) for name in names):
        return "held"
    return change.kind


def count_fates(span: release_history.ReleaseSpan, target: ReleaseMove) -> Counter[str]:
    return Counter(fate(change, target) for change in release_history.package_changes(span).items)


def next_promotions(release: Release, stages: list[ReleaseMove]) -> dict[str, Preview]:
    """For each of the first stages, what a promotion from the stage before would change."""
    sources = [LATEST, *(stage.tag for stage in stages)]
    pairs = zip(sources, stages[:_MOST_PREVIEWS], strict=False)
    return {target.tag: _preview(release, source, target) for source, target in pairs}


def _preview(release: Release, source: str, target: ReleaseMove) -> Preview:
    span = release_history.find_span(release, target.tag, source)
    advisories = release_history.advisory_changes(span).items
    coming = (change for change in advisories if advisory_fate(change, target) == "added")
    security = {change.id for change in coming if change.advisory.is_security}
    return Preview(source, count_fates(span, target), len(security))

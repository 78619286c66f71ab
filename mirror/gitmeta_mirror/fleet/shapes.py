"""The JSON about tags and whole releases that the REST API, `--json` and webhooks give."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from gitmeta_mirror.history import shapes
from gitmeta_mirror.history.paging import Part
from gitmeta_mirror.history.shapes import S, Shape, SnapshotRef

_COMPLETE = "False if `keep_packages` is set and the server lacks some of the RPMs."
_BY = "The local user or the admin token that made the move."


class TagInfo(Shape):
    name: str
    snapshot: SnapshotRef
    complete: bool = Field(description=_COMPLETE)
    missing_packages: int


class MoveInfo(Shape):
    time: datetime
    snapshot: SnapshotRef | None = Field(description="Null if the tag was deleted.")
    note: str
    by: str = Field(description=_BY)


class PickInfo(Shape):
    name: str = Field(description="The advisory, CVE or package that was asked for.")
    advisories: list[str]
    packages: list[str] = Field(description="The NEVRAs that came with it.")


class ReleaseMoveInfo(Shape):
    id: str
    selector: str = Field(description="It names the tag as this move left it, for good.")
    time: datetime
    by: str = Field(description=_BY)
    summary: str
    note: str
    channel: str = Field(description="The one that moved; empty once the tag has moved as a whole.")
    snapshots: dict[str, SnapshotRef] = Field(description="By channel; empty after a deletion.")
    holds: list[str] = Field(description="Globs of package names that promotions leave alone.")
    picks: list[PickInfo]


class ReleaseTagInfo(ReleaseMoveInfo):
    """A tag on all its channels, with the fields of its last move."""

    name: str
    complete: bool = Field(description=_COMPLETE)
    missing_packages: dict[str, int] = Field(description="By channel, where any are missing.")


class LockInfo(Shape):
    name: str
    time: datetime = Field(description="Of its last change.")
    by: str = Field(description=_BY)
    note: str
    expires: datetime | None = Field(description="Null if it is kept for good.")
    packages: int
    bytes: int = Field(description="Of its RPMs. One that several locks list is stored once.")
    missing_packages: int


class LostFix(Shape):
    """A security advisory whose fix a tag has before a move, and not after it."""

    id: str
    severity: str
    cves: list[str]
    packages: list[str] = Field(description="The fixed NEVRAs that the tag no longer reaches.")


class MoveResult(Shape):
    """The plan of a move. It is the same for a dry run, a preview and the move itself."""

    changed: bool
    before: dict[str, SnapshotRef] = Field(description="By channel.")
    after: dict[str, SnapshotRef] = Field(description="By channel, with holds and picks applied.")
    holds: list[str] = Field(description="Afterwards.")
    picks: list[PickInfo] = Field(description="Afterwards.")
    packages: dict[str, int] = Field(
        description="By kind of change, or `held`, `picked` or `blocked`."
    )
    advisories: int = Field(description="How many come, go or change.")
    security_advisories: int = Field(description="How many of those come with a security fix.")
    held_advisories: int = Field(description="How many come without their fix, which is held.")
    lost_fixes: list[LostFix]
    lines: list[str] = Field(description="What holds, picks and blocks do, and why.")
    missing: list[str] = Field(description="The RPMs that could not be had; a dry run tries none.")
    warnings: list[str]


class Signed(Shape):
    time: datetime
    by: str = Field(description="The local user or the admin token.")
    note: str = Field(description="The reason.")


class BlockInfo(Signed):
    glob: str = Field(description="Of NAME-VERSION-RELEASE.ARCH.")
    lifted: Signed | None = Field(description="Null while the block holds.")


class BlockResult(Shape):
    changed: bool
    blocks: list[str] = Field(description="The globs that are blocked afterwards.")
    tags: dict[str, MoveResult] = Field(description="The plan of each tag that moves.")
    warnings: list[str]


class InChannel(Shape):
    channel: str


def labelled(shape: type[S], part: Part[tuple[str, Any]]) -> Part[S]:
    """Turn pairs of a channel's name and an item into one shape that has both."""

    def fields(item: Any) -> dict[str, Any]:
        if isinstance(item, Shape):
            return dict(item)
        return {key: getattr(item, key) for key in shape.model_fields.keys() - {"channel"}}

    items = [shape.model_validate(fields(item) | {"channel": name}) for name, item in part.items]
    return Part(items, part.cursor)


class ChannelSnapshot(shapes.SnapshotInfo, InChannel): ...


class ChannelPackage(shapes.PackageInfo, InChannel): ...


class ChannelPackageChange(shapes.PackageChange, InChannel): ...


class ChannelPackageEvent(shapes.PackageEvent, InChannel): ...


class ChannelAdvisoryDifference(shapes.AdvisoryDifference, InChannel): ...


class PlannedPackage(ChannelPackageChange):
    fate: str  # its kind; or "held", "picked" or "blocked" if only the source has this change


class PlannedAdvisory(ChannelAdvisoryDifference):
    fate: str  # its kind; or "held" if it comes without its fix; or "picked" if it stays


class PlanRows(Shape):
    packages: list[PlannedPackage]
    advisories: list[PlannedAdvisory]


class ChannelFix(shapes.Fix, InChannel): ...


class ChannelSpan(InChannel):
    old: SnapshotRef | None = Field(alias="from")
    new: SnapshotRef | None = Field(alias="to")
    changes: shapes.ChangeCounts


class Event(Shape):
    """A new snapshot or a tag's move."""

    id: str = Field(description="It is the same on every delivery, and on replicas.")
    event: Literal["snapshot", "tag"]
    time: datetime
    release: str
    channel: str | None = Field(description="Null if the tag moves as a whole.")
    text: str = Field(description="One line for people.")
    tag: str | None = None
    by: str = Field(default="", description=_BY)
    note: str = ""
    before: dict[str, SnapshotRef] = Field(description="By channel.")
    after: dict[str, SnapshotRef] = Field(description="By channel; empty after a deletion.")
    advisories: list[shapes.AdvisoryInfo] = Field(
        default=[], description="The security advisories that a snapshot brought or revised."
    )

"""What the REST API takes, and the lists that it gives."""

from typing import Any, Generic, Literal

from pydantic import BaseModel, ConfigDict, Field

from gitmeta_format.names import LATEST
from gitmeta_mirror.fleet import shapes as fleet
from gitmeta_mirror.history import shapes
from gitmeta_mirror.history.paging import T, Window, parse_window
from gitmeta_mirror.history.queries import Period, parse_period

MOST_ITEMS = 1000
CSV_REPLY: Any = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}
_SELECTOR = "A snapshot id, a tag, a date, `latest`, or the SHA-256 of a repomd.xml."


class ListQuery(BaseModel):
    limit: int = Field(default=100, ge=1, le=MOST_ITEMS)
    cursor: str = Field(default="", description="Set by the `next` link.")

    @property
    def window(self) -> Window:
        return parse_window(self.limit, self.cursor)


class PeriodQuery(ListQuery):
    since: str = Field(default="", description="An ISO 8601 date or time; UTC unless it says.")
    until: str = Field(default="", description="Likewise. A bare date includes that whole day.")

    @property
    def period(self) -> Period:
        return parse_period(self.since, self.until)


class DeltasQuery(PeriodQuery):
    limit: int = Field(default=MOST_ITEMS, ge=1, le=MOST_ITEMS)
    format: Literal["json", "csv"] = "json"


class DiffQuery(ListQuery):
    old: str = Field(default="", alias="from", description="By default, the one before `to`.")
    new: str = Field(default=LATEST, alias="to", description=_SELECTOR)
    q: str = Field(default="", description="Only the packages and advisories that match this text.")


class ChannelDiffQuery(DiffQuery):
    sort: Literal["id", "severity"] = Field(default="id", description="The order of advisories.")

    @property
    def urgent_first(self) -> bool:
        return self.sort == "severity"


class SearchQuery(ListQuery):
    q: str = Field(default="", description="Text to look for, in either case.")
    at: str = Field(default=LATEST, description=_SELECTOR)


class PlanQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    drop_picks: bool = Field(default=False, description="Do not carry the tag's picks along.")
    to: str = Field(default=LATEST, min_length=1, description="A tag, `TAG~1`, a date or `latest`.")


class AuditQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    at: str = Field(default="", description="A past date or time; by default, now.")
    format: Literal["json", "csv"] = "json"


class BlocksQuery(BaseModel):
    all: bool = Field(default=False, description="Also those that were lifted.")


class ChangeOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: str = Field(default="", max_length=1000, description="Why; it is kept in the record.")
    dry_run: bool = Field(default=False, description="Say what would happen, and change nothing.")


class BlockBody(ChangeOptions):
    globs: list[str] = Field(
        min_length=1, max_length=MOST_ITEMS, description="Of NAME-VERSION-RELEASE.ARCH."
    )


class MoveFields(ChangeOptions):
    allow_broken: bool = Field(default=False, description="Accept new broken dependencies.")
    strict: bool = Field(default=False, description="Refuse where the check would only warn.")
    require_packages: bool = Field(default=False, description="Refuse unless all RPMs are secured.")


class DeleteQuery(MoveFields):
    model_config = ConfigDict(extra="ignore")  # released clients may send any query


class MoveBody(MoveFields):
    snapshot: str = Field(
        min_length=1, description="A tag, `TAG~1`, a date, `latest`, or a channel's id."
    )
    drop_picks: bool = Field(default=False, description="Do not carry the tag's picks along.")


class HoldBody(MoveFields):
    globs: list[str] = Field(min_length=1, max_length=MOST_ITEMS, description="Of package names.")


class PickBody(MoveFields):
    advisories: list[str] = Field(default=[], max_length=MOST_ITEMS, description="Ids or CVEs.")
    packages: list[str] = Field(default=[], max_length=MOST_ITEMS, description="Names.")
    source: str = Field(default=LATEST, alias="from", description="Where to take them from.")


class FetchBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    at: str = Field(default=LATEST, description="A tag, a date or `latest`.")


class MovedTag(shapes.Shape):
    """The tag on one channel after a move, or as a dry run would leave it."""

    name: str
    snapshot: shapes.SnapshotRef
    complete: bool | None = Field(default=None, description="Null in a dry run.")
    missing_packages: int | None = Field(default=None, description="Null in a dry run.")
    plan: fleet.MoveResult


class Fetched(fleet.InChannel):
    fetched: int
    present: int = Field(description="The RPMs that the server had already.")
    failures: list[str]


class Checked(shapes.Shape):
    name: str = Field(description="RELEASE/CHANNEL, or RELEASE for what concerns all of it.")
    snapshots: int
    problems: list[str]


class Page(shapes.Shape, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The URL of the next page; null on the last.")


class Releases(Page[shapes.ReleaseInfo]): ...


class Channels(Page[shapes.ChannelInfo]): ...


class Snapshots(Page[shapes.SnapshotInfo]): ...


class Packages(Page[shapes.PackageInfo]): ...


class PackageEvents(Page[shapes.PackageEvent]): ...


class Advisories(Page[shapes.AdvisoryInfo]): ...


class AdvisoryDiff(Page[shapes.AdvisoryDifference]): ...


class Days(Page[shapes.DayInfo]): ...


class Tags(Page[fleet.TagInfo]): ...


class Moves(Page[fleet.MoveInfo]): ...


class Statuses(Page[shapes.ChannelStatus]): ...


class RemovedPackages(Page[shapes.RemovedPackage]): ...


class WithdrawnAdvisories(Page[shapes.WithdrawnAdvisory]): ...


class ReleaseTags(Page[fleet.ReleaseTagInfo]): ...


class ReleaseMoves(Page[fleet.ReleaseMoveInfo]): ...


class Checks(Page[Checked]): ...


class Fetches(Page[Fetched]): ...


class Locks(Page[fleet.LockInfo]): ...


class Blocks(Page[fleet.BlockInfo]): ...


class Holds(Page[str]): ...


class Picks(Page[fleet.PickInfo]): ...


class ReleaseSnapshots(Page[fleet.ChannelSnapshot]): ...


class ReleasePackages(Page[fleet.ChannelPackage]): ...


class ReleasePackageEvents(Page[fleet.ChannelPackageEvent]): ...


class ReleaseFixes(Page[fleet.ChannelFix]): ...


class ReleaseAdvisoryDiff(Page[fleet.ChannelAdvisoryDifference]): ...


class Diff(Page[shapes.PackageChange]):
    old: shapes.SnapshotRef | None = Field(alias="from")
    new: shapes.SnapshotRef = Field(alias="to")
    advisories: AdvisoryDiff = Field(description="The first page of /diff/advisories.")


class ReleaseDiff(Page[fleet.ChannelPackageChange]):
    channels: list[fleet.ChannelSpan]
    advisories: ReleaseAdvisoryDiff = Field(description="The first page of /diff/advisories.")

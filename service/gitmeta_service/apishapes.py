"""What the REST API takes, and the lists that it gives."""

from typing import Generic, Literal

from pydantic import BaseModel, ConfigDict, Field

from gitmeta_format.names import LATEST
from gitmeta_mirror.history import shapes
from gitmeta_mirror.history.paging import T, Window, parse_window
from gitmeta_mirror.history.queries import Period, parse_period

MOST_ITEMS = 1000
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


class SearchQuery(ListQuery):
    q: str = Field(default="", description="Text to look for, in either case.")
    at: str = Field(default=LATEST, description=_SELECTOR)


class TagBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    snapshot: str = Field(min_length=1, description=_SELECTOR)
    note: str = Field(default="", max_length=1000, description="Kept in the record of moves.")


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


class Tags(Page[shapes.TagInfo]): ...


class Moves(Page[shapes.MoveInfo]): ...


class Diff(Page[shapes.PackageChange]):
    old: shapes.SnapshotRef | None = Field(alias="from")
    new: shapes.SnapshotRef = Field(alias="to")
    advisories: AdvisoryDiff = Field(description="The first page of /diff/advisories.")

"""The JSON that the REST API and `--json` both give."""

from datetime import datetime
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from gitmeta_mirror.history.paging import Part
from gitmeta_mirror.rpm.changes import Kind


class Shape(BaseModel):
    model_config = ConfigDict(from_attributes=True, frozen=True)


S = TypeVar("S", bound=Shape)


def shaped(shape: type[S], part: Part[Any]) -> Part[S]:
    return Part([shape.model_validate(item) for item in part.items], part.cursor)


class SnapshotRef(Shape):
    id: str = Field(description="The commit id.")
    sequence: int = Field(description="Its place in the channel, from 1.")
    time: datetime


class ChangeCounts(Shape):
    added: int
    removed: int
    upgraded: int
    downgraded: int
    rebuilt: int


class SnapshotInfo(SnapshotRef):
    summary: str
    repomd: str = Field(description="The SHA-256 of upstream's repomd.xml.")
    packages: int
    changes: ChangeCounts = Field(description="Packages, against the snapshot before.")
    advisories: int = Field(description="Advisories that came, went or changed.")
    unreadable: int = Field(description="New records that are stored, but could not be parsed.")
    delta_bytes: int | None = Field(description="What dnf 4 pulls from the snapshot before.")
    download_bytes: int = Field(description="What dnf 4 downloads without gitmeta.")
    tags: list[str] = []


class PackageInfo(Shape):
    nevra: str
    name: str
    epoch: str
    version: str
    release: str
    arch: str
    evr: str
    pkgid: str
    checksum_type: str
    href: str
    size: int
    summary: str


class PackageChange(Shape):
    kind: Kind
    old: PackageInfo | None
    new: PackageInfo | None


class PackageEvent(PackageChange):
    snapshot: SnapshotRef


class RemovedPackage(Shape):
    package: PackageInfo = Field(description="The last package of that name.")
    removed: SnapshotRef = Field(description="The first snapshot without the name.")


class AdvisoryInfo(Shape):
    id: str
    type: str
    severity: str
    title: str
    issued: datetime | None
    updated: datetime | None
    cves: list[str]
    packages: list[str]


class AdvisoryDifference(Shape):
    kind: Literal["added", "removed", "changed"]
    id: str
    old: AdvisoryInfo | None
    new: AdvisoryInfo | None


class WithdrawnAdvisory(Shape):
    advisory: AdvisoryInfo = Field(description="As it last read.")
    removed: SnapshotRef = Field(description="The first snapshot without it.")


class Revision(Shape):
    snapshot: SnapshotRef
    advisory: AdvisoryInfo


class Arrival(Shape):
    snapshot: SnapshotRef
    advisory: AdvisoryInfo = Field(description="As it read in that snapshot.")
    listed: bool = Field(description="Whether the newest snapshot still has it.")
    revisions: list[Revision] = Field(description="Every way that it has read, oldest first.")
    removed: SnapshotRef | None = Field(description="The snapshot that withdrew it.")


class Fix(Shape):
    id: str = Field(description="The advisory or CVE that was asked for.")
    first_snapshot: SnapshotInfo
    arrivals: list[Arrival] = Field(description="Each advisory that names it, oldest first.")


class DayInfo(Shape):
    date: str
    snapshots: int
    delta_bytes: int | None = Field(description="The sum of the day's deltas.")
    download_bytes: int | None = Field(description="The sum of the downloads that they replace.")


class TagInfo(Shape):
    name: str
    snapshot: SnapshotRef


class MoveInfo(Shape):
    time: datetime
    snapshot: SnapshotRef | None = Field(description="Null if the tag was deleted.")
    note: str


class ChannelInfo(Shape):
    release: str
    name: str
    snapshots: int
    latest: SnapshotInfo
    checked: datetime | None = Field(description="When upstream last confirmed `latest`.")
    state: Literal["fresh", "stale", "failing"]
    error: str | None = Field(description="Why the last sync failed.")
    keeps_packages: bool
    delta_bytes: int = Field(description="Over the last 30 days that have snapshots.")
    download_bytes: int = Field(description="The downloads that those deltas replace.")


class ReleaseInfo(Shape):
    name: str
    private: bool
    channels: list[str]

"""The JSON that the REST API and `--json` both give."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gitmeta_mirror.history.paging import Part
from gitmeta_mirror.rpm.advisories import urgency
from gitmeta_mirror.rpm.changes import Kind
from gitmeta_mirror.store.curated import is_curated
from gitmeta_mirror.store.release import Snapshot


class Shape(BaseModel):
    model_config = ConfigDict(from_attributes=True, frozen=True, defer_build=True)


S = TypeVar("S", bound=Shape)


def shaped(shape: type[S], part: Part[Any]) -> Part[S]:
    return Part([shape.model_validate(item) for item in part.items], part.cursor)


class SnapshotRef(Shape):
    id: str = Field(description="The commit id.")
    sequence: int = Field(description="Its place in the channel from 1, or that of its base.")
    time: datetime
    curated: bool = Field(default=False, description="Made by holds and picks, not by upstream.")

    @model_validator(mode="before")
    @classmethod
    def _from_snapshot(cls, value: object) -> object:
        return (
            vars(value) | {"curated": is_curated(value)} if isinstance(value, Snapshot) else value
        )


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

    @property
    def package(self) -> PackageInfo:
        package = self.new or self.old
        assert package
        return package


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

    @property
    def is_security(self) -> bool:
        return self.type.lower() == "security"

    @property
    def urgency(self) -> int:
        return urgency(self.type, self.severity)


class AdvisoryDifference(Shape):
    kind: Literal["added", "removed", "changed"]
    id: str
    old: AdvisoryInfo | None
    new: AdvisoryInfo | None

    @property
    def advisory(self) -> AdvisoryInfo:
        advisory = self.new or self.old
        assert advisory
        return advisory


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


class ChannelStatus(Shape):
    release: str
    name: str
    state: Literal["fresh", "stale", "failing", "new"]
    error: str | None = Field(description="Why the last sync failed, or what is not served.")
    checked: datetime | None = Field(
        description="When upstream last confirmed the newest snapshot."
    )
    attempted: datetime | None = Field(description="When the last sync started.")
    changed: datetime | None = Field(description="The time of the newest snapshot.")
    snapshots: int
    packages: int
    delta_bytes: int = Field(description="Over the last 30 days that have snapshots.")
    download_bytes: int = Field(description="The downloads that those deltas replace.")
    misses: int = Field(description="repomd.xml files that were asked for and not here, ever.")
    recent_misses: int = Field(description="Those of the last 30 days, up to 1,000.")
    misses_refused: int = Field(description="Replies that no poll will bring such a file, ever.")


class ChannelInfo(ChannelStatus):
    latest: SnapshotInfo
    keeps_packages: bool


class ReleaseInfo(Shape):
    name: str
    private: bool
    channels: list[str]


class Lineage(Shape):
    """What another server needs in order to follow a release's renames."""

    former_names: dict[str, str] = Field(
        default={}, description="Today's name for each former RELEASE and RELEASE/CHANNEL."
    )
    first_snapshots: dict[str, Annotated[str, Field(pattern="^[0-9a-f]{40}$")]] = Field(
        default={}, description="By channel, if there are former names. A rename keeps them."
    )

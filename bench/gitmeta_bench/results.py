"""What a benchmark run finds. report.json is a `Report`."""

from statistics import fmean
from typing import Self

from pydantic import BaseModel, computed_field

from gitmeta_bench.link import Traffic
from gitmeta_bench.series import Kind, Series
from gitmeta_bench.usage import Usage


class Cost(BaseModel):
    """One run of a client. Bytes are TCP payload in both directions."""

    snapshot: str
    bytes: int
    sent_bytes: int
    requests: int
    seconds: float
    cpu_seconds: float
    peak_memory_bytes: int
    server_cpu_seconds: float

    @classmethod
    def of(cls, snapshot: str, traffic: Traffic, usage: Usage, server_cpu_seconds: float) -> Self:
        return cls(
            snapshot=snapshot,
            bytes=traffic.total,
            sent_bytes=traffic.sent,
            requests=len(traffic.paths),
            seconds=usage.seconds,
            cpu_seconds=usage.cpu_seconds,
            peak_memory_bytes=usage.peak_memory_bytes,
            server_cpu_seconds=server_cpu_seconds,
        )


class NotMeasured(BaseModel):
    not_measured: str  # why
    mean_update_bytes: None = None


class Packages(BaseModel):
    """The upgraded packages of one update, downloaded whole and as drpms."""

    count: int
    rpm_bytes: int
    drpm_bytes: int
    rebuild_cpu_seconds: float


class MethodResult(BaseModel):
    first: Cost
    updates: list[Cost]  # from each snapshot to the next
    behind: dict[int, Cost]  # to the newest snapshot, from so many before it
    noop: Cost
    publish_cpu_seconds: float  # on the server, for the newest snapshot
    client_disk_bytes: int
    server_disk_bytes: int
    packages: Packages | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean_update_bytes(self) -> int:
        return round(fmean(update.bytes for update in self.updates))


class Common(BaseModel):
    """The requests that tell any client what is current. No method's figures include them."""

    metalink_bytes: int
    metalink_mirrors: int
    repomd_bytes: int


class DnfRun(BaseModel):
    """One dnf command after an update, with and without gitmeta. Times are medians."""

    command: str
    link: str
    full_seconds: float
    gitmeta_seconds: float
    full_cpu_seconds: float
    gitmeta_cpu_seconds: float
    full_bytes: int
    gitmeta_bytes: int
    full_peak_memory_bytes: int = 0
    gitmeta_peak_memory_bytes: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def speedup(self) -> float:
        return self.full_seconds / self.gitmeta_seconds


class DnfResult(BaseModel):
    runs: list[DnfRun]
    break_even_mbit: float | None  # None: gitmeta is faster at every rate
    rtt_ms: float


class PrestoWay(BaseModel):
    name: str
    metadata_bytes: int
    package_bytes: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_bytes(self) -> int:
        return self.metadata_bytes + self.package_bytes


class PrestoCase(BaseModel):
    """The update of one small font. The three sizes are those of the files."""

    rpm_size: int
    drpm_size: int
    prestodelta_size: int
    ways: list[PrestoWay]


class Input(BaseModel):
    kind: Kind
    source: str
    snapshots: int
    types: list[str]

    @classmethod
    def of(cls, series: Series) -> "Input":
        types = list(series.newest.repomd.wanted(series.types))
        count = len(series.snapshots)
        return cls(kind=series.kind, source=series.source, snapshots=count, types=types)

    @property
    def description(self) -> str:
        kind = {
            "folder": "snapshots from a folder",
            "channel": "snapshots from a mirrored channel",
            "replay": "update days replayed from file times",
            "generated": "generated snapshots, not real data",
            "copies": "snapshots of renamed copies of a real repository",
        }[self.kind]
        return f"{self.snapshots} {kind} ({self.source}); {', '.join(self.types)}"


class Report(BaseModel):
    input: Input
    machine: str
    common: Common
    methods: dict[str, MethodResult | NotMeasured]
    dnf: DnfResult | NotMeasured | None = None  # None: not asked for
    presto_case: PrestoCase | NotMeasured | None = None

    @property
    def measured(self) -> dict[str, MethodResult]:
        return {name: one for name, one in self.methods.items() if isinstance(one, MethodResult)}


class WeekDay(BaseModel):
    """The bytes that a day's two dnf runs moved, to and from every server."""

    snapshot: str
    before_poll: bool  # whether dnf asked before the server's hourly poll had seen the snapshot
    plain_bytes: int
    zchunk_bytes: int | None
    gitmeta_bytes: int
    fell_back: bool  # whether dnf downloaded metadata itself in spite of gitmeta


class Week(BaseModel):
    input: Input
    metalink_mirrors: int  # none means that the repository has a baseurl
    days: list[WeekDay]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def plain_bytes(self) -> int:
        return sum(day.plain_bytes for day in self.days)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def zchunk_bytes(self) -> int | None:
        return sum(day.zchunk_bytes or 0 for day in self.days) or None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gitmeta_bytes(self) -> int:
        return sum(day.gitmeta_bytes for day in self.days)

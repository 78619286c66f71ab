"""What a benchmark run finds. report.json is a `Report`."""

from statistics import fmean
from typing import Self

from pydantic import BaseModel, computed_field

from gitmeta_bench.link import Traffic
from gitmeta_bench.series import Kind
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

    @property
    def description(self) -> str:
        kind = {
            "folder": "snapshots from a folder",
            "channel": "snapshots from a mirrored channel",
            "replay": "update days replayed from file times",
            "generated": "generated snapshots, not real data",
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

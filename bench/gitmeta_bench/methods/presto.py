"""Presto: a full download, and the prestodelta file that leads to the drpms."""

import filecmp
import shutil
from pathlib import Path

from gitmeta_bench import drpm, repodata, servers, tools, usage
from gitmeta_bench.drpm import Drpm, Upgrade
from gitmeta_bench.methods.base import WrongResult, download_command, measure_transfer
from gitmeta_bench.methods.full import Full
from gitmeta_bench.results import Packages
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.servers import Server


class Presto(Full):
    keeps_history = True

    def __init__(self, site: Path, server: Server, types: tuple[str, ...]) -> None:
        super().__init__(site, server, tuple(type for type in types if type != "prestodelta"))
        self._pool = site.with_name("pool")
        self._previous: Snapshot | None = None
        self._deltas: dict[Upgrade, Drpm] = {}

    @staticmethod
    def unavailable(series: Series) -> str | None:
        if not drpm.upgrades(*series.snapshots[-2:]):
            return "the last two snapshots hold no RPM files of an upgraded package"
        return tools.missing(*drpm.TOOLS)

    def publish(self, snapshot: Snapshot) -> None:
        super().publish(snapshot)
        shutil.rmtree(self._pool, ignore_errors=True)
        upgrades = drpm.upgrades(self._previous, snapshot) if self._previous else []
        self._deltas = {upgrade: drpm.make_drpm(upgrade, self._pool) for upgrade in upgrades}
        listing = drpm.prestodelta(list(self._deltas.values()))
        record = repodata.write_file(self._pool, "prestodelta", ".xml.gz", listing, 0)
        self.offer(record, self._pool / record.href)
        self._previous = snapshot

    def packages(self, scratch: Path) -> Packages:
        return measure_packages(self._deltas, self._pool, scratch)


def measure_packages(deltas: dict[Upgrade, Drpm], pool: Path, scratch: Path) -> Packages:
    """Download each package whole and as its drpm in `pool`, and rebuild it from the drpm."""
    for upgrade in deltas:
        shutil.copyfile(upgrade.new.path, pool / upgrade.new.path.name)
    with servers.file_server(pool) as server:
        whole, as_drpms = (
            measure_transfer(server, [download_command(server.url, names)], scratch, "")
            for names in (
                [upgrade.new.path.name for upgrade in deltas],
                [delta.href for delta in deltas.values()],
            )
        )
    used = usage.Usage()
    for upgrade, delta in deltas.items():
        fetched, rebuilt = scratch / Path(delta.href).name, scratch / "rebuilt"
        used = used.then(usage.measure(["applydeltarpm", "-r", upgrade.old.path, fetched, rebuilt]))
        if not filecmp.cmp(rebuilt, upgrade.new.path, shallow=False):
            raise WrongResult(f"{fetched.name} does not rebuild {upgrade.new.path.name}")
    return Packages(
        count=len(deltas),
        rpm_bytes=whole.bytes,
        drpm_bytes=as_drpms.bytes,
        rebuild_cpu_seconds=used.cpu_seconds,
    )

"""Whether a snapshot has a fix, judged by the versions that it lists and not by any record."""

from collections.abc import Iterable, Mapping

from gitmeta_mirror.history.indexer import current_index
from gitmeta_mirror.rpm.changes import Package, parse_nevra
from gitmeta_mirror.rpm.evr import evr_key
from gitmeta_mirror.store.release import Release, Snapshot


class Versions:
    """The versions that some snapshots list of the packages that `nevras` name."""

    def __init__(
        self, release: Release, snapshots: Mapping[str, Snapshot], nevras: Iterable[str]
    ) -> None:
        names = {parse_nevra(nevra).name for nevra in nevras}
        self._listed: dict[tuple[str, str], list[Package]] = {}
        for channel, snapshot in snapshots.items() if names else ():
            with current_index(release.channel(channel)) as index:
                at = index.number(snapshot)
                self._listed |= {(channel, name): index.named(at, name) for name in names}

    def lists(self, channel: str, nevra: str) -> bool:
        return any(
            p.nevra == nevra for p in self._listed.get((channel, parse_nevra(nevra).name), ())
        )

    def reaches(self, channel: str, nevra: str, any_epoch: bool = False) -> bool:
        """Whether the channel lists this package, or a newer one that takes its place.

        Advisories often leave the epoch out. With `any_epoch`, a missing one matches every one.
        """
        wanted = parse_nevra(nevra)

        def is_enough(package: Package) -> bool:
            epoch = package.epoch if any_epoch and wanted.epoch == "0" else wanted.epoch
            return package.order >= evr_key(epoch, wanted.version, wanted.release)

        listed = self._listed.get((channel, wanted.name), ())
        return any(is_enough(package) for package in listed if _line(package) == _line(wanted))


def _line(package: Package) -> tuple[str, str]:
    """Return a key that a package shares with its updates.

    It has the major version of a modular package, in which a module's streams differ.
    """
    return package.arch, package.version.partition(".")[0] if ".module" in package.release else ""

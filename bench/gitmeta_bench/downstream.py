"""A distribution's master that runs `gitmeta tree`, and mirrors that only rsync it."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from gitmeta_bench import product, servers, tools
from gitmeta_bench.dnfrace import MAKECACHE, is_metadata_file
from gitmeta_bench.dnfroot import DnfRoot
from gitmeta_bench.link import Traffic
from gitmeta_bench.methods.base import WrongResult
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.servers import Server
from gitmeta_format import files
from gitmeta_format.mirrorlist import render_metalink

REPOSITORY = "epel/8/Everything/x86_64"

_PREFIXES = ("pub/linux", "mirrors/another/prefix")


def put_repository(snapshot: Snapshot, folder: Path) -> None:
    """Replace a repository's repodata, as a compose does."""
    shutil.rmtree(folder / "repodata", ignore_errors=True)
    for path in (snapshot.folder / "repodata").iterdir():
        files.write_file(folder / "repodata" / path.name, path.read_bytes())


class Distribution:
    """The master, two mirrors under plain nginx, and a machine that names no gitmeta server."""

    def __init__(self, scratch: Path, mirrors: list[Server], metalink: bool) -> None:
        self.master = scratch / "master"
        self.copies = [scratch / f"mirror{n}/html" / prefix for n, prefix in enumerate(_PREFIXES)]
        self.dnf = DnfRoot(scratch / "dnf")
        self._scratch = scratch
        self._mirrors = mirrors
        self._urls = [f"{m.url}/{p}/{REPOSITORY}" for m, p in zip(mirrors, _PREFIXES, strict=True)]
        if metalink:
            self.dnf.add_repo("epel", metalink=f"{mirrors[0].url}/metalink")
        else:
            self.dnf.add_repo("epel", baseurl=self._urls[0])

    def publish(self, snapshot: Snapshot, *rsync_options: str) -> None:
        """Compose, run `gitmeta tree`, copy the result, and let the other mirror be first."""
        put_repository(snapshot, self.master / REPOSITORY)
        tools.run(product.command(self._scratch / "data", "tree", self.master))
        for copy in self.copies:
            copy.mkdir(parents=True, exist_ok=True)
            # Days pass within a second here, so rsync must compare times more finely.
            options = "-a", "--delete", "--modify-window=-1", *rsync_options
            tools.run(["rsync", *options, f"{self.master}/", copy])
        self._urls.reverse()
        metalink = render_metalink(self._urls, [], [snapshot.repomd])
        files.write_file(self._scratch / "mirror0/html/metalink", metalink)

    def refresh(self) -> list[Traffic]:
        """Run dnf with gitmeta switched on, and return its traffic to each mirror."""
        self.dnf.run(*MAKECACHE, gitmeta=True)
        return [mirror.link.take() for mirror in self._mirrors]


@contextlib.contextmanager
def distribution(scratch: Path, metalink: bool) -> Iterator[Distribution]:
    with (
        servers.plain_nginx(scratch / "mirror0") as first,
        servers.plain_nginx(scratch / "mirror1") as second,
    ):
        yield Distribution(scratch, [first, second], metalink)


def update_bytes(world: Distribution, series: Series) -> int:
    """Return all that the machine pays for the updates of a series, after its first download."""
    total = 0
    for number, snapshot in enumerate(series.snapshots):
        world.publish(snapshot)
        for traffic in world.refresh():
            if number and any(map(is_metadata_file, traffic.paths)):
                raise WrongResult(f"dnf did not use gitmeta: it asked for {traffic.paths}")
            total += traffic.total if number else 0
    return total

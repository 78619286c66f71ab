"""The floor: a `zstd -19 --patch-from` patch, made for exactly the state that the client has."""

import filecmp
from pathlib import Path

from gitmeta_bench import tools
from gitmeta_bench.methods.base import Client, Method, WrongResult, download_command, keep_only
from gitmeta_bench.series import Series, Snapshot
from gitmeta_bench.tools import Command

_ZSTD = ("zstd", "--quiet", "--force", "--long=31")


class Floor(Method):
    """Patches are made outside the measured time, when a client is about to ask."""

    @staticmethod
    def unavailable(series: Series) -> str | None:
        return tools.missing("zstd")

    @property
    def _plain(self) -> Path:
        return self.site.with_name("plain")

    def publish(self, snapshot: Snapshot) -> None:
        self._plain.mkdir(exist_ok=True)
        keep_only(self._plain, set())
        keep_only(self.site, set())
        for type in snapshot.repomd.wanted(self.types):
            with (self._plain / type).open("wb") as file:
                file.writelines(snapshot.read(type))

    def commands(self, client: Client, snapshot: Snapshot) -> list[Command]:
        patches: list[str] = []
        applying: list[Command] = []
        for new in sorted(self._plain.iterdir()):
            old, patch = client.folder / new.name, f"{new.name}.zst"
            if old.exists() and filecmp.cmp(old, new, shallow=False):
                continue
            base = [f"--patch-from={old}"] if old.exists() else []
            tools.run([*_ZSTD, "-19", *base, new, "-o", self.site / patch])
            patches.append(patch)
            applying.append([*_ZSTD, "-d", *base, patch, "-o", f"{new.name}.new"])
        return [download_command(self.server.url, patches), *applying] if patches else []

    def settle(self, client: Client, snapshot: Snapshot) -> None:
        for patched in client.folder.glob("*.new"):
            if not filecmp.cmp(patched, self._plain / patched.stem, shallow=False):
                raise WrongResult(f"the patched {patched.stem} differs from the server's")
            patched.replace(patched.with_suffix(""))
        keep_only(client.folder, set(snapshot.repomd.wanted(self.types)))

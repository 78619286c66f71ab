"""What dnf5's command line says, and its actions plugin does not pass on."""

import os
from pathlib import Path
from typing import List, NamedTuple, Tuple

from gitmeta_format.files import read_file

_FLAGS = ("-y", "--assumeyes", "--assumeno", "-q", "--quiet", "-C", "--cacheonly", "--refresh")
_WITH_VALUE = ("--enablerepo", "--enable-repo", "--installroot", "--releasever", "--setopt")
_LOCAL = (
    *("autoremove", "check", "clean", "config-manager", "copr", "leaves", "mark", "offline"),
    *("history info", "history list", "remove", "rm", "repo list", "repolist"),
)


class Command(NamedTuple):
    args: Tuple[str, ...] = ()  # none if the program is not dnf5, but another user of libdnf5

    @property
    def refreshes(self) -> bool:
        return "--refresh" in self.args

    @property
    def is_quiet(self) -> bool:
        return "-q" in self.args or "--quiet" in self.args

    @property
    def always_downloads(self) -> bool:
        """It takes no cache for fresh, whatever the settings."""
        return self._words()[:1] == ["reposync"]

    @property
    def loads_repos(self) -> bool:
        """True when in doubt, so that no pin is passed over."""
        words = self._words()
        if words[:1] in (["list"], ["info"]):
            return "--installed" not in self.args
        is_local = " ".join(words[:1]) in _LOCAL or " ".join(words[:2]) in _LOCAL
        return not is_local or "--duplicates" in self.args

    def _words(self) -> List[str]:
        """The arguments that are not options, up to an option that may or may not take a value."""
        words, args = [], iter(self.args)
        for arg in args:
            if not arg.startswith("-"):
                words.append(arg)
            elif arg in _WITH_VALUE:
                next(args, None)
            elif arg not in _FLAGS and "=" not in arg:
                break
        return words


def parse_command(cmdline: bytes) -> Command:
    program, *args = os.fsdecode(cmdline).rstrip("\0").split("\0")
    is_dnf = os.path.basename(program) in ("dnf5", "dnf", "yum", "microdnf")
    return Command(tuple(args) if is_dnf else ())


def read_command(pid: str) -> Command:
    return parse_command(read_file(Path("/proc", pid, "cmdline")))

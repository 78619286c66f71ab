"""What dnf5's command line says, and libdnf5 does not tell a plugin."""

import fnmatch
import os
import re
from typing import Dict, List, NamedTuple, Sequence, Tuple

URL_FLAGS = ("--location", "--url", "--urls")

_PROGRAMS = ("dnf5", "dnf", "yum", "microdnf")
_FLAGS = ("-y", "--assumeyes", "--assumeno", "-q", "--quiet", "-C", "--cacheonly", "--refresh")
_WITH_VALUE = ("--enablerepo", "--enable-repo", "--installroot", "--releasever", "--setopt")
_LOCAL = (
    *("autoremove", "check", "clean", "config-manager", "copr", "leaves", "mark", "offline"),
    *("history info", "history list", "remove", "rm", "repo list", "repolist"),
    *(f"system-upgrade {verb}" for verb in ("clean", "log", "reboot", "status")),
    *(f"versionlock {verb}" for verb in ("clear", "delete", "list")),
)
_NEED_ROOT = "distro-sync", "downgrade", "in", "install", "reinstall", "up", "update", "upgrade"
_WITHOUT_ROOT = ("--assumeno", "--downloadonly", "--installroot", "--setopt", "--store")
_QUERIES = ("list", "ls", "info", "if", "repoquery", "rq")
_WITH_AVAILABLE = ("--available", "--duplicates", "--extras", "--upgrades", "--providers-of")


class Command(NamedTuple):
    args: Tuple[str, ...] = ()  # none if the program is not dnf5, but another user of libdnf5

    @property
    def refreshes(self) -> bool:
        return "--refresh" in self.args

    @property
    def is_completion(self) -> bool:
        """Whether a shell is asking what TAB should offer."""
        return any(arg.startswith("--complete=") for arg in self.args[:1])

    @property
    def is_quiet(self) -> bool:
        return "-q" in self.args or "--quiet" in self.args

    @property
    def copies_metadata(self) -> bool:
        """Whether the command saves upstream's own metadata files, or lists their URLs."""
        return "--download-metadata" in self.args

    @property
    def prints_urls(self) -> bool:
        return any(flag in self.args for flag in URL_FLAGS)

    @property
    def loads_repos(self) -> bool:
        """Whether the command needs more than the installed packages. It is true when in doubt."""
        words = self._words()
        if self.is_completion or any(arg.startswith(_WITH_AVAILABLE) for arg in self.args):
            return True
        if self._only_dumps_settings() or self._lacks_sudo():
            return False
        if words and words[0] in _QUERIES:
            return "--installed" not in self.args
        return " ".join(words[:1]) not in _LOCAL and " ".join(words[:2]) not in _LOCAL

    def gitmeta_options(self, repo_id: str) -> Dict[str, str]:
        """Return the gitmeta keys that --setopt gives this repository. The last one holds."""
        options = {}
        for before, arg in zip(("", *self.args), self.args):
            setting = f"--setopt={arg}" if before == "--setopt" else arg
            match = re.fullmatch(r"--setopt=([^=]+)\.(gitmeta\w*)=(.*)", setting, re.DOTALL)
            if match and fnmatch.fnmatchcase(repo_id, match.group(1)):
                options[match.group(2)] = match.group(3)
        return options

    def _lacks_sudo(self) -> bool:
        """Whether dnf5 will stop for want of privileges, which it checks after the plugins."""
        is_excused = os.geteuid() == 0 or any(arg.startswith(_WITHOUT_ROOT) for arg in self.args)
        return not is_excused and " ".join(self._words()[:1]) in _NEED_ROOT

    def _only_dumps_settings(self) -> bool:
        line = " ".join(self.args)
        return bool(re.fullmatch(r"(-\S+ )*--dump-repo-config[= ]\S+( -\S+)*", line))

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


def parse_command(argv: Sequence[str]) -> Command:
    is_dnf = bool(argv) and os.path.basename(argv[0]) in _PROGRAMS
    return Command(tuple(argv[1:]) if is_dnf else ())

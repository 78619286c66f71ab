"""Turning the repositories in dnf's .repo files into the settings of channels."""

import configparser
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gitmeta_format.errors import UsageError
from gitmeta_format.names import ChannelName, check_name
from gitmeta_format.repofile import ini_line, parse_flag, read_ini, split_list, substitute
from gitmeta_format.text import read_text
from gitmeta_format.urls import redact, with_login
from gitmeta_mirror.fetch.variables import undefined_variable, with_derived
from gitmeta_mirror.settings import validate_settings

_NOT_REPOSITORIES = ("main", "gitmeta")  # the second is the client's on switch
_URLS = ("baseurl", "metalink", "mirrorlist", "gpgkey")
_FETCHED_SCHEMES = ("http://", "https://", "file://")
_COPIED = (
    "metalink",
    "mirrorlist",
    "username",
    "password",
    "sslcacert",
    "sslclientcert",
    "sslclientkey",
)

Table = dict[str, str | bool | list[str] | dict[str, str]]


@dataclass(frozen=True)
class ImportedRepository:
    """One section of a .repo file, as a channel."""

    id: str  # as dnf knows it
    name: ChannelName
    table: Table
    warnings: tuple[str, ...] = ()


def repo_files(paths: Iterable[Path]) -> list[Path]:
    """Replace each folder with the .repo files in it."""
    found = (sorted(path.glob("*.repo")) if path.is_dir() else [path] for path in paths)
    return list(dict.fromkeys(file for files in found for file in files))


def read_repositories(
    paths: Iterable[Path], release: str | None, variables: Mapping[str, str], disabled: bool = False
) -> list[ImportedRepository]:
    """Read .repo files. Without `release`, each gets its own, from its name and $releasever."""
    found: dict[ChannelName, ImportedRepository] = {}
    for path in paths:
        text = read_text(path)
        parser = read_ini(text, str(path))
        own_release = _as_name("-".join(filter(None, (path.stem, variables.get("releasever")))))
        for header in parser.sections():
            section = _Section(parser[header], variables)
            try:
                if header in _NOT_REPOSITORIES or not (section.flag("enabled", True) or disabled):
                    continue
                repository = section.repository(release or own_release)
                if found.setdefault(repository.name, repository) is not repository:
                    raise UsageError(f"an earlier section also becomes {repository.name}")
            except UsageError as error:
                line = ini_line(text, f"[{header}]", section.key)
                raise UsageError(f"{path}, line {line}: {error}") from None
    return list(found.values())


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "-", text).lstrip("._-")


class _Section:
    """A repository's keys, with variables expanded."""

    def __init__(self, values: configparser.SectionProxy, variables: Mapping[str, str]) -> None:
        self._values = values
        self._given = dict(variables)
        self._variables = with_derived(variables)
        self.key = ""  # the one last read, which an error is about

    def text(self, key: str) -> str:
        self.key = key
        text = substitute(self._values.get(key, ""), self._variables)
        if key in _URLS and (name := undefined_variable(text)):
            raise UsageError(f"{key} uses ${name}; give it a value with --var {name}=VALUE")
        return text

    def flag(self, key: str, default: bool) -> bool:
        return parse_flag(self.text(key) or str(default))

    def repository(self, release: str) -> ImportedRepository:
        id = substitute(self._values.name, self._variables)
        name = ChannelName(check_name(release, "release"), _as_name(id))
        baseurls = split_list(self.text("baseurl"))
        foreign = [url for url in baseurls if "://" in url and not url.startswith(_FETCHED_SCHEMES)]
        table = self._table()
        if usable := [url for url in baseurls if url not in foreign]:
            table = {"baseurl": usable, **table}
        elif foreign and not table.keys() & {"metalink", "mirrorlist"}:
            self.key = "baseurl"
            raise UsageError("baseurl: expected an http:// or https:// URL, or a folder")
        self.key = ""
        validate_settings({"channels": {str(name): table}}, "as a channel")
        warnings = (f"{redact(url)} is left out; gitmeta fetches by HTTP only" for url in foreign)
        return ImportedRepository(id, name, table, tuple(warnings))

    def _table(self) -> Table:
        table: Table = {key: self.text(key) for key in _COPIED}
        if table["metalink"] or table["mirrorlist"]:  # dnf expands them in the list's URLs too
            table["variables"] = self._given
        # Without repo_gpgcheck, dnf's gpgkey is for packages. Here it demands a signed repomd.xml.
        if self.flag("repo_gpgcheck", False):
            if not self._values.get("gpgkey"):
                raise UsageError("repo_gpgcheck is on, but there is no gpgkey")
            table["gpgkey"] = split_list(self.text("gpgkey"))
        else:  # a file:// key lies on the machine that the .repo file came from
            keys = split_list(substitute(self._values.get("gpgkey", ""), self._variables))
            table["package_gpgkey"] = [key for key in keys if re.fullmatch(r"https?://[^$]+", key)]
        if (proxy := self.text("proxy")) != "_none_":
            login = self.text("proxy_username"), self.text("proxy_password")
            table["proxy"] = with_login(proxy, *login)
        table = {key: value for key, value in table.items() if value}
        return table if self.flag("sslverify", True) else table | {"sslverify": False}

"""Turning dnf's .repo files into channels."""

import configparser
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gitmeta_format import files
from gitmeta_format.errors import UsageError
from gitmeta_format.names import check_name
from gitmeta_format.repofile import ini_line, parse_flag, read_ini, split_list, substitute
from gitmeta_format.text import read_text
from gitmeta_format.urls import with_login
from gitmeta_mirror.settings import parse_settings, validate_settings

_URLS = ("baseurl", "metalink", "mirrorlist", "gpgkey")
_COPIED = (
    "metalink",
    "mirrorlist",
    "username",
    "password",
    "sslcacert",
    "sslclientcert",
    "sslclientkey",
)

Table = dict[str, str | bool | list[str]]


@dataclass(frozen=True)
class Imported:
    added: list[str]
    present: list[str]  # left as they were


def read_channels(
    path: Path, release: str, variables: Mapping[str, str], disabled: bool = False
) -> dict[str, Table]:
    """The settings of each repository in a .repo file, by channel name."""
    check_name(release, "release")
    text = read_text(path)
    parser = read_ini(text, str(path))
    channels = {}
    for id in parser.sections():
        section = _Section(parser[id], variables)
        try:
            if id != "main" and (section.flag("enabled", True) or disabled):
                channel = re.sub(r"[^A-Za-z0-9._-]", "-", substitute(id, variables))
                name, table = f"{release}/{channel}", section.table()
                section.key = ""
                if name in channels:
                    raise UsageError(f"an earlier section also becomes {name}")
                validate_settings({"channels": {name: table}}, "as a channel")
                channels[name] = table
        except UsageError as error:
            line = ini_line(text, f"[{id}]", section.key)
            raise UsageError(f"{path}, line {line}: {error}") from None
    return channels


class _Section:
    def __init__(self, values: configparser.SectionProxy, variables: Mapping[str, str]) -> None:
        self._values = values
        self._variables = variables
        self.key = ""  # the one last read, which an error is about

    def text(self, key: str) -> str:
        self.key = key
        text = substitute(self._values.get(key, ""), self._variables)
        if key in _URLS and (left := re.search(r"\${?(\w+)", text)):
            raise UsageError(f"{key} uses ${left[1]}; give it a value with --var {left[1]}=VALUE")
        return text

    def flag(self, key: str, default: bool) -> bool:
        return parse_flag(self.text(key) or str(default))

    def table(self) -> Table:
        table: Table = {"baseurl": split_list(self.text("baseurl"))}
        table |= {key: self.text(key) for key in _COPIED}
        # Without repo_gpgcheck, dnf's gpgkey is for packages. Here it demands a signed repomd.xml.
        if self.flag("repo_gpgcheck", False):
            if not self._values.get("gpgkey"):
                raise UsageError("repo_gpgcheck is on, but there is no gpgkey")
            table["gpgkey"] = split_list(self.text("gpgkey"))
        if (proxy := self.text("proxy")) != "_none_":
            login = self.text("proxy_username"), self.text("proxy_password")
            table["proxy"] = with_login(proxy, *login)
        table = {key: value for key, value in table.items() if value}
        return table if self.flag("sslverify", True) else table | {"sslverify": False}


def add_channels(settings_file: Path, channels: dict[str, Table]) -> Imported:
    """Append to the settings file, leaving what is there, comments included, as it is."""
    settings_file.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(settings_file.parent):
        text = read_text(settings_file) if settings_file.exists() else ""
        present = parse_settings(text, str(settings_file)).channels
        added = [name for name in channels if name not in present]
        addition = "".join(_render(name, channels[name]) for name in added)
        parse_settings(text + addition, str(settings_file))
        settings_file.touch(0o600)  # it may now hold passwords
        with settings_file.open("a", encoding="utf-8") as file:
            file.write(addition)
    return Imported(added, [name for name in channels if name in present])


def _render(name: str, table: Table) -> str:
    # JSON's strings, lists and booleans are TOML's too.
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items()]
    return f'\n[channels."{name}"]\n{"".join(lines)}'

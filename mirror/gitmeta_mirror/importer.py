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
from gitmeta_format.repofile import parse_flag, read_ini, split_list, substitute
from gitmeta_format.text import read_text
from gitmeta_format.urls import with_login
from gitmeta_mirror.settings import parse_settings, validate_settings

_LISTS = ("baseurl", "gpgkey")
_TEXTS = (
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
    parser = read_ini(read_text(path), str(path))
    if not parser.sections():
        raise UsageError(f"{path} has no [repository] section")
    channels = {}
    for id in parser.sections():
        try:
            if id != "main" and (disabled or parse_flag(parser[id].get("enabled", "1"))):
                channel = re.sub(r"[^A-Za-z0-9._-]", "-", substitute(id, variables))
                name = f"{check_name(release, 'release')}/{check_name(channel, 'channel')}"
                if name in channels:
                    raise UsageError(f"an earlier section also becomes {name}")
                channels[name] = _table(parser[id], variables)
                validate_settings({"channels": {name: channels[name]}}, "as a channel")
        except UsageError as error:
            raise UsageError(f"{path}, [{id}]: {error}") from None
    return channels


def _table(section: configparser.SectionProxy, variables: Mapping[str, str]) -> Table:
    def value(key: str) -> str:
        text = substitute(section.get(key, ""), variables)
        if key in ("baseurl", "metalink", "mirrorlist") and (left := re.search(r"\${?(\w+)", text)):
            raise UsageError(f"{key} uses ${left[1]}; give it a value with --var {left[1]}=VALUE")
        return text

    table: Table = {key: split_list(value(key)) for key in _LISTS}
    table |= {key: value(key) for key in _TEXTS}
    if not parse_flag(section.get("repo_gpgcheck", "0")):
        del table["gpgkey"]  # there it is for packages only; here it demands a signed repomd.xml
    elif not table["gpgkey"]:
        raise UsageError("repo_gpgcheck is on, but there is no gpgkey")
    if (proxy := value("proxy")) not in ("", "_none_"):
        table["proxy"] = with_login(proxy, value("proxy_username"), value("proxy_password"))
    table = {key: setting for key, setting in table.items() if setting}
    return table if parse_flag(section.get("sslverify", "1")) else table | {"sslverify": False}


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

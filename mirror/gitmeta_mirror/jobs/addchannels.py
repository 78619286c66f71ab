"""Adding imported channels to the settings file."""

import json
import os
import re
import stat
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs

from gitmeta_format import files
from gitmeta_format.errors import UsageError
from gitmeta_format.text import read_text
from gitmeta_format.urls import is_metalink
from gitmeta_mirror.jobs.importer import ImportedRepository
from gitmeta_mirror.settings import ChannelSettings, Settings, parse_settings

# What public mirror lists are asked with. Any other query or variable may be a token.
_PUBLIC_NAMES = {"repo", "arch", "basearch", "release", "releasever", "infra", "protocol"}


@dataclass(frozen=True)
class Imported:
    added: list[ImportedRepository]
    present: list[ImportedRepository]  # left as they were
    warnings: list[str]
    settings: Settings  # afterwards


def add_channels(path: Path, repositories: list[ImportedRepository], basearch: str) -> Imported:
    """Append to the settings file, leaving what is there, comments included, as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.parent):
        text = read_text(path) if path.exists() else ""
        before = parse_settings(text, str(path))
        named = [_named_for(basearch, repository, before) for repository in repositories]
        added = [repository for repository in named if not before.channel(repository.name)]
        present = [repository for repository in named if repository not in added]
        addition = "".join(map(_render, added))
        after = parse_settings(text + addition, str(path))
        warnings = [f"{each.name}: {warning}" for each in added for warning in each.warnings]
        warnings += [
            f"{each.name} has another upstream in the settings; to add this one, use --release"
            for each in present
            if _upstream(_settings(each)) != _upstream(before.channels[str(each.name)])
        ]
        if any(_has_secret(_settings(each)) for each in added) and _hide_from_others(path):
            warnings.append(f"{path} now holds a secret, so only its owner may read it")
        if addition:
            _append(path, addition.encode())
    return Imported(added, present, warnings, after)


def _settings(repository: ImportedRepository) -> ChannelSettings:
    return ChannelSettings.model_validate(repository.table)


def _upstream(channel: ChannelSettings) -> list[str]:
    return [url for url in (*channel.baseurl, channel.mirrorlist, channel.metalink) if url]


def _named_for(
    basearch: str, repository: ImportedRepository, settings: Settings
) -> ImportedRepository:
    """Add the architecture to a channel's name if another architecture has the plain name."""
    taken = settings.channel(repository.name)
    if not taken or _is_for(basearch, taken) or not _is_for(basearch, _settings(repository)):
        return repository
    name = repository.name._replace(channel=f"{repository.name.channel}-{basearch}")
    return replace(repository, name=name)


def _is_for(basearch: str, channel: ChannelSettings) -> bool:
    named = _upstream(channel)
    if channel.mirrorlist and not is_metalink(channel.mirrorlist):  # its lines may hold $basearch
        named.append(channel.variables.get("basearch", ""))
    word = rf"(?<![a-z0-9]){re.escape(basearch)}(?![a-z0-9]|_v[0-9])"
    return re.search(word, " ".join(named)) is not None


def _has_secret(channel: ChannelSettings) -> bool:
    urls = [*_upstream(channel), *channel.gpgkey, channel.proxy or ""]
    queries = (parse_qs(url.partition("?")[2], keep_blank_values=True) for url in urls)
    names = {*channel.variables, *(name for query in queries for name in query)}
    has_login = channel.username or channel.password or any("@" in url for url in urls)
    return bool(has_login or names - _PUBLIC_NAMES)


def _hide_from_others(path: Path) -> bool:
    """Leave a file that anyone can read to its owner alone, and return whether it was one."""
    mode = path.stat().st_mode if path.exists() else 0
    if mode & stat.S_IROTH:
        path.chmod(mode & stat.S_IRWXU)
    return bool(mode & stat.S_IROTH)


def _append(path: Path, addition: bytes) -> None:
    """Append all or nothing. Replacing the file would lose its owner, links and bind mounts."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    size = os.fstat(descriptor).st_size
    try:
        while addition:
            addition = addition[os.write(descriptor, addition) :]
        os.fsync(descriptor)
    except OSError as error:
        os.ftruncate(descriptor, size)
        raise UsageError(f"{path}: {error.strerror}; nothing was added") from None
    finally:
        os.close(descriptor)


def _render(repository: ImportedRepository) -> str:
    lines = "".join(f"{key} = {_toml(value)}\n" for key, value in repository.table.items())
    return f'\n[channels."{repository.name}"]\n{lines}'


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # JSON's strings, lists and booleans are TOML's

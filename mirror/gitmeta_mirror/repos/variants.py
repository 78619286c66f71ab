"""A baseurl's .treeinfo, whose variants lead to the other channels at the same selector."""

import io
import posixpath
import re
from configparser import ConfigParser, SectionProxy
from urllib.parse import quote, urljoin

from gitmeta_format.errors import NotFound
from gitmeta_format.names import is_hash
from gitmeta_format.tree import TREEINFO_FILE
from gitmeta_mirror.fetch.download import as_url
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.rpm.treeinfo import installer_file, parse_treeinfo
from gitmeta_mirror.store.release import Channel, Snapshot
from gitmeta_mirror.store.status import read_status

_PATH_KEYS = ("packages", "packagedir")
_LIST_KEYS = ("variants", "addons")


def served_treeinfo(channel: Channel, snapshot: Snapshot, selector: str) -> bytes:
    """Return .treeinfo as a baseurl serves it.

    A variant that no channel has at the selector is left out, or the installer would fail.
    """
    text = installer_file(channel.tree(snapshot), TREEINFO_FILE)
    if not (parser := parse_treeinfo(text)):
        raise NotFound(f"{channel.name} has no {TREEINFO_FILE} at {selector}")
    sections = [parser[name] for name in parser.sections() if "repository" in parser[name]]
    elsewhere = [s for s in sections if posixpath.normpath(s["repository"]) != "."]
    if not elsewhere:
        return text
    own = next((_variant(s) for s in sections if not any(s is e for e in elsewhere)), "")
    for section in elsewhere:
        # A snapshot's id says nothing of the other channels.
        if not is_hash(selector) and (other := _channel_of(section, own, channel, selector)):
            _lead(section, f"../../{other}/{quote(selector, safe=':')}")
        elif section.name == "general":  # it repeats the first variant
            _lead(section, ".")
            section["variant"] = own
        else:
            _drop(parser, section.name)
    parser.write(written := io.StringIO())
    return written.getvalue().encode()


def _variant(section: SectionProxy) -> str:
    return section.get("variant") or section.name.partition("-")[2]


def _channel_of(section: SectionProxy, own: str, channel: Channel, selector: str) -> str | None:
    """The channel that mirrors the variant's URL, or else the one that is named after it."""
    wanted = {urljoin(url, section["repository"]).rstrip("/") + "/" for url in _upstream(channel)}
    others = channel.release.readable_channels()
    variant, name = _variant(section).lower(), channel.name.channel.lower()
    namesakes = variant, name.replace(own.lower(), variant) if own and own.lower() in name else ""
    found = [other for other in others if wanted & _upstream(other)]
    for other in found or (each for each in others if each.name.channel.lower() in namesakes):
        try:
            resolve(other, selector)
        except NotFound:
            continue
        return other.name.channel
    return None


def _upstream(channel: Channel) -> set[str]:
    status = read_status(channel)
    urls = *status.mirrors, *([as_url(status.folder)] if status.folder else [])
    return {url.rstrip("/") + "/" for url in urls}


def _lead(section: SectionProxy, path: str) -> None:
    for key in filter(section.__contains__, _PATH_KEYS):
        folder = section[key].removeprefix(section["repository"].rstrip("/")).lstrip("/")
        section[key] = posixpath.join(path, posixpath.basename(folder)).removeprefix("./")
    section["repository"] = path


def _drop(parser: ConfigParser, name: str) -> None:
    parser.remove_section(name)
    uid = name.partition("-")[2]
    for section in map(parser.__getitem__, parser.sections()):
        for key in filter(section.__contains__, _LIST_KEYS):
            if kept := [each for each in re.split(r"\s*,\s*", section[key]) if each != uid]:
                section[key] = ",".join(kept)
            else:
                del section[key]

"""The .repo file that puts a machine on a selector's baseurls."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from gitmeta_format.errors import NotFound
from gitmeta_format.names import ChannelName
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.variables import with_basearch
from gitmeta_mirror.repos.keys import package_key_urls, server_key_url


def matching(names: Iterable[str], globs: Sequence[str], where: str) -> list[str]:
    """Return the channels that match one of the globs, or all if there is no glob."""
    names = sorted(names)
    for glob in (glob for glob in globs if not fnmatch.filter(names, glob)):
        raise NotFound(f"{glob} matches no channel of {where}")
    return [name for name in names if any(fnmatch.fnmatch(name, g) for g in globs or ["*"])]


def render(
    data: Data,
    channels: Sequence[ChannelName],
    selector: str,
    root: str,
    login: tuple[str, str] | None = None,
    path: str = "",
) -> str:
    """Return a section for each channel. Those that differ only by architecture share one.

    `path` takes the place of the usual baseurl's, and has `{channel}` in it.
    """
    path = path or f"repos/{{release}}/{{channel}}/{quote(selector, safe=':')}"
    groups: dict[str, list[ChannelName]] = defaultdict(list)
    for name in channels:
        groups[with_basearch(name.channel)].append(name)
    sections = (
        _section(data, names, each if names[1:] else names[0].channel, selector, root, login, path)
        for each, names in groups.items()
    )
    return "\n".join(sections)


def _section(
    data: Data,
    names: list[ChannelName],
    channel: str,
    selector: str,
    root: str,
    login: tuple[str, str] | None,
    path: str,
) -> str:
    release = names[0].release
    server_key = server_key_url(data, root)
    package_keys = dict.fromkeys(url for n in names for url in package_key_urls(data, n, root))
    options = {
        "name": f"{release}/{channel} at {selector}",
        "baseurl": f"{root}/{path.format(release=release, channel=channel)}/",
        "enabled": "1",
        "skip_if_unavailable": "0",
        "metadata_expire": "6h",  # dnf's own default would leave a move unseen for two days
        "gpgcheck": "1",
        "repo_gpgcheck": server_key and "1",
        "gpgkey": " ".join(filter(None, [server_key, *package_keys])),
        "username": login and login[0],
        "password": login and login[1],
    }
    id = f"{release}-{channel}".replace("$basearch", "arch")
    return f"[{id}]\n" + "".join(f"{key}={value}\n" for key, value in options.items() if value)

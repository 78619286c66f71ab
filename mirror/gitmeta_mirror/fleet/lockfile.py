"""Locks: a .repo file that names exact snapshots, whose RPMs the server then keeps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from gitmeta_format.checksum import sha256
from gitmeta_format.errors import NotFound, UsageError
from gitmeta_mirror.data import Data
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.fetch.variables import with_basearch
from gitmeta_mirror.history.selectors import resolve_move, snapshots_named
from gitmeta_mirror.repos.keys import package_key_urls
from gitmeta_mirror.repos.repofile import matching
from gitmeta_mirror.store.release import Release, Snapshot


def choose(release: Release, selector: str, channels: Sequence[str]) -> dict[str, Snapshot]:
    """The selector's snapshots, on the channels that match one of the globs, or on all."""
    snapshots = snapshots_named(release, selector, move := resolve_move(release, selector))
    absent = [c.name for c in release.channels() if c.name.channel not in snapshots]
    if absent and move and move.channel and not channels:
        raise NotFound(f"{absent[0]} has no snapshot for {selector}; choose some with --channel")
    names = matching(snapshots, channels, f"{release.name} at {selector}")
    return {name: snapshots[name] for name in names}


def lock_name(snapshots: Mapping[str, Snapshot]) -> str:
    """The tag that keeps these snapshots. The same snapshots give the same name."""
    listing = "".join(f"{name} {snapshot.id}\n" for name, snapshot in sorted(snapshots.items()))
    return f"lock-{sha256(listing.encode())[:12]}"


def server_url(data: Data, url: str | None) -> str:
    """The address at which builds reach this server, without a slash at its end."""
    url = url or data.settings.server.url
    if not url:
        raise UsageError("give --url, or set server.url: the address that builds reach it at")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or any(char in url for char in " ?#,"):
        raise UsageError("--url must be a plain http:// or https:// address")
    return url.rstrip("/")


def mixed_architectures(snapshots: Mapping[str, Snapshot]) -> list[str]:
    """The channels whose names differ from another's only by architecture."""
    counts = Counter(map(with_basearch, snapshots))
    return [name for name in snapshots if counts[with_basearch(name)] > 1]


def render(
    data: Data,
    release: Release,
    snapshots: Mapping[str, Snapshot],
    url: str,
    kept: bool,
    by_basearch: bool = False,
) -> str:
    """The .repo file. It leaves gpgcheck to dnf.conf, and holds none of the settings' secrets.

    With `by_basearch`, channels of several architectures share a section, which names the lock.
    """
    lines = [f"# Exact snapshots of {release.name}, from `gitmeta lock`."]
    if kept:
        lines.append(f"# The server keeps their RPMs while it has the tag {lock_name(snapshots)}.")
    if data.is_private(release.name):
        lines.append("# The release is private: give dnf a username and password for each section.")
    mixed = mixed_architectures(snapshots) if by_basearch else []
    sections = {with_basearch(name) if name in mixed else name: name for name in snapshots}
    for channel, name in sections.items():
        selector = lock_name(snapshots) if name in mixed else snapshots[name].id
        lines += [
            "",
            f"[{release.name}-{channel}]".replace("$basearch", "arch"),
            f"name={release.name}/{channel} as of {format_time(snapshots[name].time)}",
            f"baseurl={url}/repos/{release.name}/{channel}/{selector}/",
            "enabled=1",
            "metadata_expire=never",
            "skip_if_unavailable=0",
        ]
        keys = package_key_urls(data, release.channel(name).name, url)
        lines += [f"gpgkey={' '.join(keys)}"] if keys else []
    return "\n".join(lines) + "\n"

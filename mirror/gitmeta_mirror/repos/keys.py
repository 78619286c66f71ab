"""The public keys that a machine on a baseurl needs: the server's, and those of the packages.

Their URLs name no release and need no login, since dnf5 sends none when it imports a key.
"""

import functools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gitmeta_format.checksum import sha256
from gitmeta_format.errors import BadData, DownloadError, NotFound, UsageError
from gitmeta_format.names import ChannelName
from gitmeta_format.signature import run_gpg
from gitmeta_format.urls import origin, redact, split_login
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.download import Downloader, as_url, local_path
from gitmeta_mirror.repos.generate import KEY_FILE
from gitmeta_mirror.repos.signing import read_key
from gitmeta_mirror.repos.waiting import waiting_for
from gitmeta_mirror.settings import ChannelDefaults, ChannelSettings

_REMEMBERED_SECONDS = 600
_downloaded: dict[str, tuple[float, bytes]] = {}  # by URL: until when it counts, and the content


def server_key_url(data: Data, root: str) -> str | None:
    """Return where the key that signs the baseurls is, if there is one."""
    return f"{root}/keys/{KEY_FILE}" if data.settings.server.signing_key else None


def package_key_urls(data: Data, name: ChannelName, root: str) -> list[str]:
    """Return where a machine gets the keys of a channel's packages.

    The server passes on those that a machine cannot reach. For a private release it passes on all,
    because dnf 4 sends a repository's login to the host of each key.
    """
    is_private = data.is_private(name.release)
    return [
        key if _is_public(key) and not is_private else f"{root}/keys/{_file(key)}"
        for key in _package_keys(data.settings.channel_or_defaults(name))
    ]


def read_public_key(data: Data, file: str) -> bytes:
    """Return what one of those URLs leads to. Only the public part of a key ever leaves."""
    if file == KEY_FILE and (path := data.settings.server.signing_key):
        return _public_part(read_key(path))
    for key, settings in _configured(data):
        if _file(key) == file:
            try:
                return _public_part(_download(data, as_url(key), settings))
            except (DownloadError, UsageError) as error:
                raise BadData(f"a package key cannot be read: {error}") from None
    raise NotFound("the settings name no such key")


def read_package_keys(downloader: Downloader) -> bytes:
    """Return the armored keys that must have signed the RPMs of the downloader's channel."""
    urls = map(as_url, _package_keys(downloader.settings))
    return b"".join(_public_part(downloader.read(url)) for url in urls)


def _download(data: Data, url: str, settings: ChannelSettings) -> bytes:
    """Download a public key.

    Anyone may ask, so a key is remembered for a time. Only upstream's hosts get the login.
    """
    expiry, content = _downloaded.get(url, (0.0, b""))
    if time.monotonic() < expiry and not local_path(url):
        return content
    upstreams = [*settings.baseurl, *settings.mirrors, settings.metalink, settings.mirrorlist]
    if origin(url) not in map(origin, filter(None, upstreams)):
        settings = settings.without_login()
    with waiting_for("the key"), Downloader(settings, data.settings.limits.value) as source:
        content = source.read(url)
    _downloaded[url] = time.monotonic() + _REMEMBERED_SECONDS, content
    return content


def _configured(data: Data) -> Iterator[tuple[str, ChannelSettings]]:
    """Yield each package key, with the settings under which it is downloaded."""
    for channel in data.settings.channels.values():
        yield from ((key, channel) for key in _package_keys(channel))
    for release in data.settings.releases.values():
        for key in _package_keys(release.defaults):
            settings = ChannelSettings(baseurl=(key,)).with_defaults(release.defaults)
            yield key, settings.without_login()


@functools.lru_cache(maxsize=64)
def _public_part(keys: bytes) -> bytes:
    """Give each key in a file an armor of its own, as rpm imports them."""
    with tempfile.TemporaryDirectory(prefix="gitmeta-") as folder:
        home = Path(folder)
        run_gpg(home, "--import", stdin=keys)
        listed = run_gpg(home, "--with-colons", "--list-keys").stdout.decode(errors="replace")
        ids = [line.split(":")[4] for line in listed.splitlines() if line.startswith("pub:")]
        if not ids:
            raise BadData("a file that the settings name as a key holds none")
        return b"".join(run_gpg(home, "--armor", "--export", id).stdout for id in ids)


def _package_keys(settings: ChannelDefaults) -> tuple[str, ...]:
    return settings.package_gpgkey or settings.gpgkey


def _file(key: str) -> str:
    """Name a key's file, so that it shows neither a path nor a secret."""
    return f"{sha256(split_login(key)[0].encode())[:32]}.key"


def _is_public(url: str) -> bool:
    is_plain = redact(url) == url and url.isprintable() and not {" ", ","} & set(url)
    return url.startswith(("http://", "https://")) and is_plain

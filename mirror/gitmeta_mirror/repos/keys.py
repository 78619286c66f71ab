"""The public keys that a machine on a baseurl needs: the server's, and those of the packages."""

import tempfile
from pathlib import Path

from gitmeta_format.errors import BadData, DownloadError, NotFound, UsageError
from gitmeta_format.names import LATEST, ChannelName
from gitmeta_format.signature import run_gpg
from gitmeta_format.urls import redact
from gitmeta_mirror.data import Data
from gitmeta_mirror.fetch.download import Downloader, as_url
from gitmeta_mirror.repos.generate import KEY_FILE
from gitmeta_mirror.repos.waiting import waiting_for
from gitmeta_mirror.settings import ChannelSettings

PACKAGE_KEY_FILE = "packages.key"


def server_key_url(data: Data, name: ChannelName, root: str) -> str | None:
    """Return where the key that signs the baseurls is, if there is one."""
    return _url(root, name, KEY_FILE) if data.settings.server.signing_key else None


def package_key_urls(data: Data, name: ChannelName, root: str) -> list[str]:
    """Return where a machine gets the keys of a channel's packages.

    The server passes on those that a machine cannot reach. For a private release it passes on all,
    because dnf sends a repository's login to the host of each key.
    """
    keys = _package_keys(data, name)
    if all(map(_is_public, keys)) and not (keys and data.is_private(name.release)):
        return list(keys)
    return [_url(root, name, PACKAGE_KEY_FILE)]


def read_package_keys(data: Data, name: ChannelName) -> bytes:
    """Return the public part of those keys, each in armor of its own, as rpm imports them."""
    if not (keys := _package_keys(data, name)):
        raise NotFound(f"the settings of {name} have no package_gpgkey")
    settings = data.settings.channel(name) or ChannelSettings(baseurl=keys).with_defaults(
        data.settings.release(name.release).defaults
    )
    with waiting_for("the keys"), Downloader(settings, data.settings.limits.value) as downloader:
        try:
            return b"".join(_public_part(downloader.read(as_url(key))) for key in keys)
        except (DownloadError, UsageError) as error:
            raise BadData(f"a key of {name} cannot be read: {error}") from None


def _public_part(keys: bytes) -> bytes:
    with tempfile.TemporaryDirectory(prefix="gitmeta-") as folder:
        home = Path(folder)
        run_gpg(home, "--import", stdin=keys)
        listed = run_gpg(home, "--with-colons", "--list-keys").stdout.decode(errors="replace")
        ids = [line.split(":")[4] for line in listed.splitlines() if line.startswith("pub:")]
        if not ids:
            raise BadData("a file that the settings name as a key holds none")
        return b"".join(run_gpg(home, "--armor", "--export", id).stdout for id in ids)


def _package_keys(data: Data, name: ChannelName) -> tuple[str, ...]:
    settings = data.settings.channel_or_defaults(name)
    return settings.package_gpgkey or settings.gpgkey


def _url(root: str, name: ChannelName, file: str) -> str:
    return f"{root}/repos/{name}/{LATEST}/repodata/{file}"


def _is_public(url: str) -> bool:
    is_plain = redact(url) == url and url.isprintable() and not {" ", ","} & set(url)
    return url.startswith(("http://", "https://")) and is_plain

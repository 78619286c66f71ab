"""How a channel's last sync went. It holds no secrets, and losing it costs one request."""

import contextlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gitmeta_format import files
from gitmeta_format.urls import redact
from gitmeta_mirror.settings import Settings
from gitmeta_mirror.store.release import Channel


class Conditional(BaseModel, frozen=True):
    """How to ask one mirror whether it still has one repomd.xml."""

    mirror: str
    repomd: str
    headers: dict[str, str]
    since: float


class Upload(BaseModel, frozen=True):
    """An RPM that is put into the channel's folder. The snapshot after `after` records it."""

    path: str
    nevra: str
    by: str
    after: str | None


class Status(BaseModel, frozen=True):
    checked: float = 0  # when upstream last confirmed the newest snapshot
    attempted: float = 0
    seconds: float = 0  # how long that attempt took
    error: str | None = None  # why it failed; anyone who may read the channel sees this
    downloaded_bytes: int = 0  # in all
    mirrors: tuple[str, ...] = ()  # upstream's base URLs, without logins and queries
    url_digests: tuple[str, ...] = ()  # digests of upstream's URLs, from a primary or a bundle
    folder: str | None = None  # set if upstream is a folder on this machine
    source: str | None = None  # the mirror that last confirmed the newest snapshot
    conditional: Conditional | None = None
    installer_sought: str = ""  # see `installer_files`
    upload: Upload | None = None  # the last one


def _path(channel: Channel) -> Path:
    return channel.folder / "status.json"


def _failure_marker(channel: Channel) -> Path:
    """Name the empty file that says the status could not be saved. It fits on a full disk."""
    return channel.folder / "status.failed"


def read_status(channel: Channel) -> Status:
    try:
        status = Status.model_validate_json(files.read_file(_path(channel)))
    except ValidationError:
        status = Status()
    try:
        failed = _failure_marker(channel).stat().st_mtime
    except FileNotFoundError:
        return status
    error = "the last sync could not write to the data folder; is its disk full?"
    return status.model_copy(update={"attempted": failed, "error": error})


def update_status(channel: Channel, **changes: object) -> None:
    """Change some fields of the status. The caller holds the sync lock."""
    status = read_status(channel).model_copy(update=changes)
    try:
        files.write_file(_path(channel), status.model_dump_json(indent=1).encode())
    except OSError:
        with contextlib.suppress(OSError):
            _failure_marker(channel).touch()
        raise
    files.remove(_failure_marker(channel))


def package_mirrors(settings: Settings, channel: Channel) -> list[str]:
    """Where clients can get the channel's packages. Safe to show: no URL holds a secret."""
    configured = settings.channel(channel.name)
    return list(map(redact, (configured and configured.mirrors) or read_status(channel).mirrors))

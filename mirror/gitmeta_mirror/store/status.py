"""How a channel's last sync went. It holds no secrets, and losing it costs one request."""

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


class Status(BaseModel, frozen=True):
    checked: float = 0  # when upstream last confirmed the newest snapshot
    attempted: float = 0
    seconds: float = 0  # how long that attempt took
    error: str | None = None  # why it failed
    downloaded_bytes: int = 0  # in all
    mirrors: tuple[str, ...] = ()  # upstream's base URLs, without logins and queries
    folder: str | None = None  # set if upstream is a folder on this machine
    conditional: Conditional | None = None


def _path(channel: Channel) -> Path:
    return channel.folder / "status.json"


def read_status(channel: Channel) -> Status:
    try:
        return Status.model_validate_json(files.read_file(_path(channel)))
    except ValidationError:
        return Status()


def update_status(channel: Channel, **changes: object) -> None:
    """The caller holds the sync lock."""
    status = read_status(channel).model_copy(update=changes)
    files.write_file(_path(channel), status.model_dump_json(indent=1).encode())


def package_mirrors(settings: Settings, channel: Channel) -> list[str]:
    """Where clients can get the channel's packages. Safe to show: no URL holds a secret."""
    configured = settings.channel(channel.name)
    return list(map(redact, (configured and configured.mirrors) or read_status(channel).mirrors))

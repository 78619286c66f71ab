"""What every route needs: the data folder, and the address at which clients reach the service."""

from flask import current_app, request

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import ChannelName, parse_channel
from gitmeta_mirror.data import Data
from gitmeta_mirror.store.release import Channel, Release


def data() -> Data:
    found: Data = current_app.extensions["gitmeta"]
    return found


def open_release(release: str) -> Release:
    try:
        return data().release(release)
    except UsageError as error:
        raise NotFound(str(error)) from None


def open_channel(release: str, channel: str) -> Channel:
    try:
        name = parse_channel(f"{release}/{channel}")
    except UsageError as error:
        raise NotFound(str(error)) from None
    return data().channel(name)


def source_url(name: ChannelName, root: str | None = None) -> str:
    """The value of gitmeta= for a channel."""
    return f"{(root or request.url_root).rstrip('/')}/git/{name.release}.git#{name.channel}"

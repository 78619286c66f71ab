"""What every route needs: the data folder, and the address at which clients reach the service."""

from typing import Any

from flask import current_app, g, request
from werkzeug.exceptions import RequestEntityTooLarge

from gitmeta_format.errors import NotFound, UsageError
from gitmeta_format.names import ChannelName, parse_channel
from gitmeta_mirror.data import Data
from gitmeta_mirror.history.states import expected_channels
from gitmeta_mirror.store.release import Channel, Release


def data() -> Data:
    """The data folder, with settings that follow any rename made since they were read."""
    if "data" not in g:
        g.data = current_app.extensions["gitmeta"].current()
    found: Data = g.data
    return found


def follow_renames(_endpoint: str | None, values: dict[str, Any] | None) -> None:
    """Give a route today's names in place of former ones, before access is checked."""
    if values and "release" in values:
        renames = data().renames
        values["release"] = renames.current(values["release"])
        if "channel" in values:
            name = renames.current(f"{values['release']}/{values['channel']}")
            values["channel"] = name.partition("/")[2]


class NotSynced(NotFound):
    """The server knows of the release or channel, and has no snapshot of it yet."""


def drop_last_slash(_endpoint: str | None, values: dict[str, Any] | None) -> None:
    """A package's name or an advisory's id may have a slash, but does not end in one."""
    if values:
        values.update(
            {key: values[key].removesuffix("/") for key in values.keys() & {"name", "id"}}
        )


def open_release(release: str) -> Release:
    try:
        return data().release(release)
    except UsageError as error:
        raise not_found(error, release) from None


def open_channel(release: str, channel: str) -> Channel:
    try:
        return data().channel(parse_channel(f"{release}/{channel}"))
    except UsageError as error:
        raise not_found(error, release, channel) from None


def not_found(error: object, release: str, channel: str = "") -> NotFound:
    """Tell a name that awaits its first snapshot from one that the server does not know."""
    if any(n.release == release and channel in ("", n.channel) for n in expected_channels(data())):
        return NotSynced(f"{release}{channel and '/'}{channel} has no snapshot yet")
    return NotFound(str(error))


def source_url(name: ChannelName, root: str | None = None) -> str:
    """The value of gitmeta= for a channel."""
    return f"{(root or request.url_root).rstrip('/')}/git/{name.release}.git#{name.channel}"


def posted_text() -> str:
    if len(body := request.get_data()) > data().settings.server.request_bytes:
        raise RequestEntityTooLarge
    return body.decode("utf-8-sig", errors="replace")

"""Reading a page's form, and showing the form again when its input cannot be used."""

import functools
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from flask import render_template, request

from gitmeta_format.errors import UsageError
from gitmeta_format.names import LATEST, check_selector, is_date
from gitmeta_mirror.dates import format_time, parse_time
from gitmeta_mirror.history import queries
from gitmeta_mirror.history.overview import describe_states
from gitmeta_mirror.history.paging import Part, Window, parse_window
from gitmeta_mirror.history.shapes import ChannelStatus
from gitmeta_mirror.store.release import Channel, Release
from gitmeta_mirror.store.taglog import tag_names
from gitmeta_service import access, errors
from gitmeta_service.context import NotSynced, data, not_found, open_channel, open_release
from gitmeta_service.links import next_url

ROWS = 100

Values = Mapping[str, object]

_TYPED_TIME = re.compile(
    r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})"
    r"(?:(?:T| +)([0-9]{1,2})(:[0-9:.]+) *(Z|[+-][0-9:]+)?)? *(?:UTC|GMT)?",
    re.IGNORECASE,
)


def argument(name: str) -> str:
    return request.args.get(name, "").strip()


def window() -> Window:
    return parse_window(ROWS, argument("cursor"))


def time_argument(name: str) -> str:
    """Read a field, and turn a date as people type or paste it, such as 2025-3-3, into ISO 8601."""
    if not (match := _TYPED_TIME.fullmatch(argument(name))):
        return argument(name)
    year, month, day, hour, rest, zone = match.groups("")
    date = f"{year}-{month:0>2}-{day:0>2}"
    return f"{date}T{hour:0>2}{rest}{zone.upper()}" if hour else date


def period() -> queries.Period:
    return queries.parse_period(time_argument("since"), time_argument("until"))


def selector(release: Release, name: str) -> str:
    """Read a field that names a snapshot. On a later page, that is what `next_page` has fixed."""
    if fixed := argument(f"{name}_id"):
        return fixed
    if argument(name) in tag_names(release):
        return argument(name)
    text = time_argument(name)
    try:
        return text and check_selector(text)
    except UsageError:
        raise UsageError(
            f"{text!r} is not a tag, an id, or a date such as 2026-03-01 or 2026-03-01 12:00"
        ) from None


def next_page(part: Part[Any], endpoint: str = "", **fixed: str) -> str | None:
    """Return the URL of a list's next part. The form there still shows what was typed."""
    return next_url(part, endpoint, **{f"{name}_id": id for name, id in fixed.items() if id})


def diff_sides(release: Release) -> tuple[str, str]:
    """Read From and To. A date means the end of that day, but one date in both is the whole day."""
    old, new = selector(release, "from"), selector(release, "to")
    if old == new and is_date(old) and len(old) == len("YYYY-MM-DD"):
        old = format_time(max(parse_time(old), queries.ALWAYS.since) - timedelta(seconds=1))
    return old, new or LATEST


def start_after(selector: str, channels: list[Channel]) -> datetime | None:
    """Return the time of the channels' first snapshot, if the selector is a date before it."""
    if not (is_date(selector) and channels):
        return None
    start = min(map(queries.earliest_time, channels))
    return start if parse_time(selector, end_of_day=True) < start else None


def visible_states(release: str, channel: str | None = None) -> list[ChannelStatus]:
    """Describe a release's channels, or one of them, whether or not they have synced."""
    names = [n for n in access.visible_channels() if n.release == release]
    return describe_states(data(), [n for n in names if channel in (None, n.channel)])


def unsynced_page(states: list[ChannelStatus], release: str, channel: str | None = None) -> str:
    """Show why a release or a channel that the server knows of has nothing to show."""
    return render_template("unsynced.html", release=release, channel=channel, channels=states)


def form_page(template: str) -> Callable[[Callable[..., Values]], Callable[..., tuple[str, int]]]:
    """Make a view of a function that takes the opened release or channel and gives the values.

    If the function raises `UsageError`, the template gets `problem` in place of those values.
    """

    def decorate(answer: Callable[..., Values]) -> Callable[..., tuple[str, int]]:
        @functools.wraps(answer)
        def view(release: str, channel: str | None = None, **path: str) -> tuple[str, int]:
            try:
                opened = open_channel(release, channel) if channel else _synced_release(release)
            except NotSynced:
                return unsynced_page(visible_states(release, channel), release, channel), 200
            try:
                status, values = 200, answer(opened, **path)
            except UsageError as error:
                status, message, _ = errors.explain(error)
                values = {"problem": message}
            return render_template(template, release=release, channel=channel, **values), status

        return view

    return decorate


def _synced_release(name: str) -> Release:
    if not (release := open_release(name)).channels():
        raise not_found(f"there is no release {name}", name)
    return release

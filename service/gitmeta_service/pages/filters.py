"""What every template may use: filters that format values, and functions that make links."""

import shlex
from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, request, url_for

from gitmeta_format.text import human_age, human_bytes, printable
from gitmeta_mirror.dates import format_time
from gitmeta_mirror.history.overview import SAVINGS_DAYS
from gitmeta_mirror.history.shapes import SnapshotRef
from gitmeta_mirror.rpm.advisories import CVE
from gitmeta_mirror.rpm.changes import KINDS
from gitmeta_mirror.store.curated import upstream_of
from gitmeta_mirror.store.misses import RECENT_DAYS
from gitmeta_service import access, logins
from gitmeta_service.context import data, open_channel

routes = Blueprint("filters", __name__)
routes.add_app_template_filter(printable, "plain")  # no bidirectional override can reorder a row
routes.add_app_template_filter(shlex.quote, "shell")
routes.add_app_template_filter(format_time, "iso")
routes.add_app_template_filter(SnapshotRef.model_validate, "ref")


@routes.app_context_processor
def _for_every_page() -> dict[str, object]:
    return {
        "kinds": (*KINDS, "held", "picked", "blocked"),
        "miss_days": RECENT_DAYS,
        "savings_days": SAVINGS_DAYS,
        "signed_in": list(dict.fromkeys(login.label for login in logins.current())),
        "some_are_hidden": not all(
            map(access.may_read, {*data().settings.releases, *data().release_names()})
        ),
    }


@routes.app_template_global()
def release_url(endpoint: str, **arguments: Any) -> str:
    """The URL of a page of the release that this request is about."""
    release = (request.view_args or {})["release"]
    return url_for(f"pages.releases.{endpoint}", release=release, **arguments)


@routes.app_template_global()
def channel_url(endpoint: str, channel: str | None = None, **arguments: Any) -> str:
    """The URL of a page of this request's channel, or of another channel of its release."""
    here = request.view_args or {}
    endpoint = endpoint if "." in endpoint else f"pages.channels.{endpoint}"
    return url_for(
        endpoint, release=here["release"], channel=channel or here["channel"], **arguments
    )


@routes.app_template_filter("upstream_time")
def _upstream_time(snapshot: SnapshotRef, channel: str) -> datetime:
    """How recent a snapshot is. Older curated ones are dated by the hold or pick that made them."""
    if not snapshot.curated:
        return snapshot.time
    opened = open_channel((request.view_args or {})["release"], channel)
    return upstream_of(opened, opened.snapshot(snapshot.id)).time


@routes.app_template_test("cve")
def _is_cve(text: str) -> bool:
    return bool(CVE.fullmatch(text))


@routes.app_template_filter("bytes")
def _bytes(size: int | None) -> str:
    return "" if size is None else human_bytes(size)


@routes.app_template_filter("count")
def _count(number: int, singular: str = "", plural: str = "") -> str:
    noun = singular if number == 1 or not singular else plural or f"{singular}s"
    return f"{number:,} {noun}".rstrip()


@routes.app_template_filter("when")
def _when(moment: datetime | None) -> str:
    """A time to the second, so that typing it into a form selects the same snapshot."""
    return f"{moment:%Y-%m-%d %H:%M:%S}" if moment else ""


@routes.app_template_filter("day")
def _day(moment: datetime | None) -> str:
    return moment.date().isoformat() if moment else ""


@routes.app_template_filter("ago")
def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return f"{human_age(seconds)} ago" if seconds >= 2 else "a moment ago"


@routes.app_template_filter("saved")
def _saved(sizes: Any) -> str:
    """How much less a delta is than its download. For a tiny repository it can be more."""
    if not (sizes.delta_bytes and sizes.download_bytes):
        return ""
    share = 100 * (1 - sizes.delta_bytes / sizes.download_bytes)
    return f"{min(share, 99.9):.1f}%" if share > 0 else "none"

"""The web pages. They run no script and load nothing from elsewhere."""

from datetime import UTC, datetime
from typing import Any

from apiflask import HTTPError
from flask import Blueprint, Response, redirect, render_template, request, url_for
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import HTTPException, Unauthorized
from werkzeug.wrappers import Response as BaseResponse

from gitmeta_format.errors import GitmetaError
from gitmeta_format.names import LATEST
from gitmeta_format.text import human_age, human_bytes, printable
from gitmeta_mirror.history import diffs, overview, queries, search
from gitmeta_mirror.history.paging import Window, parse_window
from gitmeta_mirror.history.selectors import resolve
from gitmeta_mirror.rpm.changes import KINDS
from gitmeta_mirror.store.release import Channel
from gitmeta_service import access, chart, errors
from gitmeta_service.context import data, open_channel, source_url
from gitmeta_service.links import next_url, span_ids

routes = Blueprint("pages", __name__)

_CHANNEL = "/channels/<release>/<channel>"
_ROWS = 100
_RECENT_SNAPSHOTS = 8
_RECENT_MOVES = 5
_CHART_DAYS = 90
_POLICY = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'"


@routes.after_request
def _protect(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.cache_control.no_cache = True
    return response


@routes.errorhandler(HTTPException)
@routes.errorhandler(HTTPError)
@routes.errorhandler(GitmetaError)
def _error_page(error: Exception) -> Response:
    status, message, headers = errors.explain(error)
    return Response(render_template("error.html", status=status, message=message), status, headers)


@routes.context_processor
def _constants() -> dict[str, object]:
    return {"kinds": KINDS, "savings_days": overview.SAVINGS_DAYS}


@routes.app_template_filter("bytes")
def _bytes(size: int | None) -> str:
    return "" if size is None else human_bytes(size)


@routes.app_template_filter("count")
def _count(number: int) -> str:
    return f"{number:,}"


@routes.app_template_filter("when")
def _when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else ""


@routes.app_template_filter("ago")
def _ago(moment: datetime | None) -> str:
    return f"{human_age((datetime.now(UTC) - moment).total_seconds())} ago" if moment else "never"


routes.add_app_template_filter(printable, "plain")  # no bidirectional override can reorder a row


@routes.app_template_filter("saved")
def _saved(sizes: Any) -> str:
    """How much less a delta is than its download. For a tiny repository it can be more."""
    if not (sizes.delta_bytes and sizes.download_bytes):
        return ""
    share = 100 * (1 - sizes.delta_bytes / sizes.download_bytes)
    return f"{min(share, 99.9):.1f}%" if share > 0 else "none"


def _render(template: str, channel: Channel, **values: object) -> str:
    def link(endpoint: str, **arguments: Any) -> str:
        endpoint = endpoint if "." in endpoint else f"pages.{endpoint}"
        return url_for(endpoint, **channel.name._asdict(), **arguments)

    return render_template(template, name=channel.name, link=link, **values)


def _window() -> Window:
    return parse_window(_ROWS, _argument("cursor"))


def _argument(name: str) -> str:
    return request.args.get(name, "").strip()


@routes.get("/")
def home() -> str:
    visible = (channel for channel in data().channels() if access.may_read(channel.name.release))
    hidden = not all(map(access.may_read, data().settings.releases))
    channels = [overview.describe_channel(data(), channel) for channel in visible]
    return render_template("home.html", channels=channels, hidden=hidden)


@routes.get("/login")
def login() -> BaseResponse:
    """A browser sends credentials to the front page only after a challenge beside it."""
    releases = data().settings.releases
    if not any(access.may_read(name) for name in releases if releases[name].private):
        challenge = WWWAuthenticate("basic", {"realm": "gitmeta"})
        raise Unauthorized("give a user's password, or a token as one", www_authenticate=challenge)
    return redirect(url_for(".home"))


@routes.get(_CHANNEL)
def channel(release: str, channel: str) -> str:
    opened = open_channel(release, channel)
    tags = queries.tags(opened, Window(_ROWS)).items
    return _render(
        "channel.html",
        opened,
        info=overview.describe_channel(data(), opened),
        chart=chart.draw(queries.days(opened, window=Window(_CHART_DAYS)).items),
        snapshots=queries.snapshots(opened, window=Window(_RECENT_SNAPSHOTS)).items,
        moves={t.name: queries.moves(opened, t.name, Window(_RECENT_MOVES)).items for t in tags},
        source=source_url(opened.name),
        signed=data().settings.server.signing_key is not None,
        private=data().settings.release(release).private,
    )


@routes.get(f"{_CHANNEL}/history")
def snapshots(release: str, channel: str) -> str:
    opened = open_channel(release, channel)
    period = queries.parse_period(_argument("since"), _argument("until"))
    part = queries.snapshots(opened, period, _window())
    return _render("history.html", opened, snapshots=part.items, more=next_url(part))


@routes.get(f"{_CHANNEL}/diff")
def diff(release: str, channel: str) -> str:
    opened = open_channel(release, channel)
    span = diffs.find_span(opened, _argument("from"), _argument("to"))
    part = diffs.package_changes(opened, span, _window())
    advisories = diffs.advisory_changes(opened, span, Window(0 if _argument("cursor") else _ROWS))
    return _render(
        "diff.html",
        opened,
        span=span,
        counts=diffs.count_changes(opened, span),
        changes=part.items,
        more=next_url(part, **span_ids(span)),
        advisories=advisories.items,
        more_advisories=advisories.items
        and next_url(advisories, ".advisory_diff", **span_ids(span)),
    )


@routes.get(f"{_CHANNEL}/diff/advisories")
def advisory_diff(release: str, channel: str) -> str:
    opened = open_channel(release, channel)
    span = diffs.find_span(opened, _argument("from"), _argument("to"))
    part = diffs.advisory_changes(opened, span, _window())
    more = next_url(part, **span_ids(span))
    return _render("diff.html", opened, span=span, advisories=part.items, more_advisories=more)


@routes.get(f"{_CHANNEL}/packages")
def packages(release: str, channel: str) -> str:
    opened = open_channel(release, channel)
    at = resolve(opened, _argument("at") or LATEST)
    part = search.packages(opened, at, _argument("q"), _window())
    more = next_url(part, at=at.id)
    return _render("packages.html", opened, at=at, packages=part.items, more=more)


@routes.get(f"{_CHANNEL}/packages/<path:package>")
def package(release: str, channel: str, package: str) -> str:
    opened = open_channel(release, channel)
    part = queries.package_history(opened, package, _window())
    return _render("package.html", opened, package=package, events=part.items, more=next_url(part))


@routes.get(f"{_CHANNEL}/advisories")
def advisories(release: str, channel: str) -> str:
    opened = open_channel(release, channel)
    at = resolve(opened, _argument("at") or LATEST)
    part = search.advisories(opened, at, _argument("q"), _window())
    more = next_url(part, at=at.id)
    return _render("advisories.html", opened, at=at, advisories=part.items, more=more)


@routes.get(f"{_CHANNEL}/advisories/<path:id>")
def fix(release: str, channel: str, id: str) -> str:
    opened = open_channel(release, channel)
    return _render("fix.html", opened, fix=queries.fix(opened, id))

"""Links from one part of a list to the next."""

from typing import Any
from urllib.parse import urlencode

from flask import request, url_for

from gitmeta_mirror.fleet.release_history import steady
from gitmeta_mirror.history.diffs import Span
from gitmeta_mirror.history.paging import Part
from gitmeta_mirror.store.release import Release

Json = dict[str, Any]


def next_url(part: Part[Any], endpoint: str = "", **fixed: str) -> str | None:
    """This request again, at the part's cursor. `fixed` replaces arguments that could move."""
    if part.cursor is None:
        return None
    path_arguments: dict[str, Any] = request.view_args or {}
    url = url_for(endpoint or request.endpoint or "", **path_arguments, _external=True)
    return f"{url}?{urlencode(request.args.to_dict() | fixed | {'cursor': part.cursor})}"


def page(part: Part[Any], endpoint: str = "", **fixed: str) -> Json:
    """The JSON of a part of a list."""
    return {"items": part.items, "next": next_url(part, endpoint, **fixed)}


def steady_sides(release: Release, old: str, new: str) -> dict[str, str]:
    """`from` and `to` of a release's diff, such that a tag's move changes nothing."""
    return {"from": steady(release, old), "to": steady(release, new)}


def span_ids(span: Span) -> dict[str, str]:
    """`from` and `to` as ids, so that a tag that moves between two pages changes nothing."""
    return {"from": span.old.id if span.old else "", "to": span.new.id if span.new else ""}

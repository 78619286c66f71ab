"""Reading a page's form, and showing the form again when its input cannot be used."""

import functools
from collections.abc import Callable, Mapping

from flask import render_template, request

from gitmeta_format.errors import UsageError
from gitmeta_mirror.history.paging import Window, parse_window
from gitmeta_service import errors
from gitmeta_service.context import open_channel, open_release

ROWS = 100

Values = Mapping[str, object]


def argument(name: str) -> str:
    return request.args.get(name, "").strip()


def window() -> Window:
    return parse_window(ROWS, argument("cursor"))


def form_page(template: str) -> Callable[[Callable[..., Values]], Callable[..., tuple[str, int]]]:
    """Make a view of a function that takes the opened release or channel and gives the values.

    If the function raises `UsageError`, the template gets `problem` in place of those values.
    """

    def decorate(answer: Callable[..., Values]) -> Callable[..., tuple[str, int]]:
        @functools.wraps(answer)
        def view(release: str, channel: str | None = None, **path: str) -> tuple[str, int]:
            opened = open_channel(release, channel) if channel else open_release(release)
            try:
                status, values = 200, answer(opened, **path)
            except UsageError as error:
                status, message, _ = errors.explain(error)
                values = {"problem": message}
            return render_template(template, release=release, channel=channel, **values), status

        return view

    return decorate

"""What the lines to paste into a client's settings are made of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from flask import request

from gitmeta_format.names import ChannelName, is_lock
from gitmeta_format.urls import with_login
from gitmeta_mirror.fleet.preview import likeliest_pin
from gitmeta_mirror.repos import repofile
from gitmeta_mirror.repos.keys import package_key_urls, server_key_url
from gitmeta_service import access
from gitmeta_service.context import data
from gitmeta_service.pages.forms import argument


@dataclass(frozen=True)
class Paste:
    pin: str
    choices: list[str]  # what else the reader may pin to
    root: str  # the server's URL; for a private release, with a login whose secret is left out
    secret: str | None  # the word that stands for the secret; None for a public release
    server_key: str | None  # its URL
    repo_file: str
    keyless: list[str]  # the channels whose settings name no key for their packages


def paste_lines(release: str, tags: Mapping[str, Iterable[str]], otherwise: str) -> Paste:
    """Make the lines for one of a release's tags.

    `tags` has the channels for each tag and for `otherwise`, with the oldest tag last.

    The page's `pin` argument chooses among them.
    """
    choices = [tag for tag in tags if not is_lock(tag)]
    likeliest = likeliest_pin(tag for tag in choices if tag != otherwise) or otherwise
    pin = argument("pin") if argument("pin") in choices else likeliest
    channels = [ChannelName(release, name) for name in sorted(tags[pin])]
    root, login = request.url_root.rstrip("/"), access.login_to_fill_in(release)
    repo_file = repofile.render(data(), channels, pin, root, login).rstrip()
    server_key = server_key_url(data(), root)
    keyless = [name.channel for name in channels if not package_key_urls(data(), name, root)]
    if login:
        root = with_login(root, *login)
    return Paste(pin, choices, root, login[1] if login else None, server_key, repo_file, keyless)

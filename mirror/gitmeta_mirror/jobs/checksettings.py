"""Settings that are valid, and probably not what was meant."""

import difflib

from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import Data
from gitmeta_mirror.store import privacy


def settings_warnings(data: Data) -> list[str]:
    return [*_unmatched_tables(data), *_closed_releases(data)]


def _unmatched_tables(data: Data) -> list[str]:
    """Name each [releases.NAME] that matches no release while some release is public.

    A slip in that name leaves the release that was meant open to everyone.
    """
    settings = data.settings
    known = {*data.release_names(), *(parse_channel(name).release for name in settings.channels)}
    unmatched = sorted(settings.releases.keys() - known)
    public = sorted(name for name in known if unmatched and not data.is_private(name))
    return [
        f"{data.settings_file}: [releases.{name}] matches no release; if it is meant for "
        f"{difflib.get_close_matches(name, public, n=1, cutoff=0)[0]}, that one is still public"
        for name in unmatched
        if public
    ]


def _closed_releases(data: Data) -> list[str]:
    return [
        f"{name} has been private and has no login now, so only admins can read it; give "
        f'[releases."{name}"] its tokens, or `tokens = []` to make it public'
        for name in data.release_names()
        if privacy.is_marked(data.folder, name) and not data.settings.release(name).private
    ]

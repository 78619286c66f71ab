"""Settings that are valid, and probably not what was meant."""

import difflib

from gitmeta_format.names import parse_channel
from gitmeta_mirror.data import Data


def settings_warnings(data: Data) -> list[str]:
    """Name each [releases.NAME] that matches no release while some release is public.

    A slip in that name leaves the release that was meant open to everyone.
    """
    settings = data.settings
    known = {*data.release_names(), *(parse_channel(name).release for name in settings.channels)}
    public = sorted(name for name in known if not settings.release(name).private)
    return [
        f"{data.settings_file}: [releases.{name}] matches no release; if it is meant for "
        f"{difflib.get_close_matches(name, public, n=1, cutoff=0)[0]}, that one is still public"
        for name in sorted(settings.releases.keys() - known)
        if public
    ]

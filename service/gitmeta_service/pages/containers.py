"""The page that turns a list of names into the lines of a Containerfile."""

import re
import shlex
from urllib.parse import quote, urlencode

from flask import Blueprint, request

from gitmeta_format.names import LATEST, check_selector
from gitmeta_mirror.fleet.preview import likeliest_pin
from gitmeta_mirror.history.selectors import resolve_release
from gitmeta_mirror.slices.cutting import chosen_channels
from gitmeta_mirror.slices.request import make_request, read_base
from gitmeta_mirror.slices.serving import make_slice, metadata_bytes
from gitmeta_mirror.store.curated import upstream_of
from gitmeta_mirror.store.release import Release
from gitmeta_mirror.store.tags import live_tags
from gitmeta_service import access
from gitmeta_service.context import data
from gitmeta_service.pages.forms import Values, argument, form_page, selector

routes = Blueprint("containers", __name__)


@routes.get("/releases/<release>/slice")
@form_page("slice.html")
def slice(release: Release) -> Values:
    if not (names := _names(argument("install"))):
        return {}
    at = check_selector(selector(release, "at") or likeliest_pin(live_tags(release)) or LATEST)
    arch, base = argument("arch"), argument("base")
    wanted = make_request(names, arch, (), read_base(data(), release.name, base) if base else None)
    made = make_slice(data(), release, at, wanted)
    whole = chosen_channels(resolve_release(release, at), wanted, release.name)
    places = [(release.channel(name), snapshot) for name, snapshot in whole.items()]
    trees = [channel.tree(upstream_of(channel, snapshot)) for channel, snapshot in places]
    options = {"install": ",".join(names), "arch": arch, "base": base}
    query = urlencode({k: v for k, v in options.items() if v}, safe=",@:/", quote_via=quote)
    return {
        "selector": at,
        "slice": made,
        "slice_bytes": metadata_bytes(data(), release, made),
        "url": f"{request.url_root}slice/{release.name}/{quote(at, safe=':')}?{query}",
        "arguments": shlex.join(names),
        "whole_packages": sum(snapshot.packages for snapshot in whole.values()),
        "whole_bytes": sum(tree.repomd.download_bytes() for tree in trees),
        "login": access.login_to_fill_in(release.name),
    }


def _names(text: str) -> list[str]:
    """Split the form's text into names.

    People paste what follows `dnf install`. With commas or quotes, a name may have spaces.
    """
    parts = (
        text.split(",") if "," in text else re.findall(r"""[^\s'"]*(?:"[^"]*"|'[^']*')|\S+""", text)
    )
    return list(dict.fromkeys(filter(None, (re.sub("['\"]", "", part).strip() for part in parts))))

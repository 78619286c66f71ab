"""One call by the plugin: write into yum's cache the one file that yum is about to download.

The plugin describes the repository as a JSON object, with the names of yum's own options.
"""

import contextlib
import tempfile
from pathlib import Path
from typing import Any, Dict, Iterator

from gitmeta_client.exact.originals import Originals
from gitmeta_client.exact.plan import NOT_REPRODUCIBLE
from gitmeta_client.host.hook import Order, checked_settings, fill, guarded
from gitmeta_client.host.repo import Repo
from gitmeta_client.network import NO_PROXY, read_network
from gitmeta_client.outcome import NotMirrored
from gitmeta_client.request import UpstreamConfig
from gitmeta_format import files
from gitmeta_format.repomd import parse_repomd
from gitmeta_format.tree import REPOMD_FILE

PLUGIN = "/usr/lib/yum-plugins/gitmeta.py"
# The plugin has these two names too.
STORE = "gitmeta"  # in the repository's cache folder
USELESS_MARK = "useless"  # in the store; while it is new, yum takes upstream's SQLite files again

_SET_ASIDE = ".old.tmp"  # what yum appends to the old files' names while it gets new ones


def run(asked: Dict[str, Any]) -> int:
    """Make the file of asked["type"] or, if there is none, only refuse a pin. Return the status."""
    return guarded(asked["id"], "yum", lambda: _work(asked))


def _work(asked: Dict[str, Any]) -> None:
    cache, type = Path(asked.get("cachedir", "")), asked["type"]
    repo = Repo(asked["id"], cache, _upstream(asked), None, asked["gitmeta"])
    settings = checked_settings(list(map(Path, asked["settings"])), repo, "yum")
    if not type:
        return
    repomd, store = parse_repomd((cache / REPOMD_FILE).read_bytes()), cache / STORE
    with _old_files(cache) as old:
        try:
            made = fill(repo, settings, Order(repomd, [repomd.records[type]], old, cache, store))
            is_useless = made.declined.get("primary", "").startswith(NOT_REPRODUCIBLE)
        except NotMirrored:
            is_useless = True
    if is_useless:
        (store / USELESS_MARK).touch()
    elif made.records and type == "primary":
        files.remove(store / USELESS_MARK)


@contextlib.contextmanager
def _old_files(cache: Path) -> Iterator[Originals]:
    """Yield the cache as it was before yum began to renew it, as a folder of links."""
    with tempfile.TemporaryDirectory(prefix="gitmeta-") as folder:
        for path in sorted(cache.absolute().iterdir(), key=_is_set_aside):
            link = Path(folder, path.stem.rpartition(".")[0] if _is_set_aside(path) else path.name)
            files.remove(link)
            link.symlink_to(path)
        yield Originals(Path(folder))


def _is_set_aside(path: Path) -> bool:
    return path.name.endswith(_SET_ASIDE)


def _upstream(asked: Dict[str, Any]) -> UpstreamConfig:
    network = read_network(asked.get, map(":".join, (asked["http_headers"] or {}).items()))
    proxies = {None: NO_PROXY, "libproxy": ""}  # yum reads _none_ as None
    network = network._replace(proxy=proxies.get(asked["proxy"], network.proxy))
    variables = tuple((name, str(value)) for name, value in asked.get("variables", {}).items())
    lists = asked.get("mirrorlist") or "", asked.get("metalink") or ""
    return UpstreamConfig(tuple(asked["baseurl"]), *lists, network, variables)

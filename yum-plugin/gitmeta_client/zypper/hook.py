"""One call of the plugin: write beside a new repomd.xml the files that zypper would download.

zypper checks the signature of repomd.xml afterwards, and takes a file only if its checksum fits.
Until then repomd.xml may be forged, so it chooses no folder and lifts no limit.
"""

import contextlib
import os
from pathlib import Path, PurePosixPath
from typing import Dict, List
from urllib.parse import parse_qsl, urlsplit

from gitmeta_client.cache.state import SavedState
from gitmeta_client.cache.store import Store
from gitmeta_client.exact.memory import time_download
from gitmeta_client.exact.originals import Originals
from gitmeta_client.host.hook import Order, checked_settings, fill, guarded
from gitmeta_client.host.repo import Repo
from gitmeta_client.host.session import drop_unused_stores
from gitmeta_client.network import NO_PROXY, Network
from gitmeta_client.request import UpstreamConfig
from gitmeta_client.zypper.config import STORES, Options, ZypperConfig, folder_name
from gitmeta_format.limits import DEFAULT_LIMITS, check_size
from gitmeta_format.repofile import split_list, substitute
from gitmeta_format.repomd import Record, Repomd, parse_repomd
from gitmeta_format.tree import REPOMD_FILE
from gitmeta_format.urls import join_url, with_login

# What zypper reads from a URL's query, and does not send to the mirror.
_OWN_PARAMETERS = ("proxy", "ssl_", "credentials=", "auth=", "timeout=", "head_requests=")


def run(index: Path, alias: str, root: Path = Path("/")) -> int:
    """Handle the index file that zypper has just downloaded, and return the exit status."""
    return guarded(alias, "zypper", lambda: _work(index, alias, ZypperConfig(root)))


def _work(index: Path, alias: str, config: ZypperConfig) -> None:
    options, variables = config.repos().get(alias, {}), config.variables()
    options = {key: substitute(value, variables) for key, value in options.items()}
    # The new metadata is in a sibling of the old: RAW/ALIAS??????/[PATH/]repodata/repomd.xml.
    inner = Path(*PurePosixPath("/", options.get("path", "")).parts[1:], "repodata")
    new = index.absolute().parents[len(inner.parts)]
    cache = new.with_name(folder_name(alias))
    repo = Repo(alias, cache, _upstream(options, variables), None, options.get("gitmeta", ""))
    settings = checked_settings(config.settings_files, repo, "zypper")
    is_in_cache = index.name == REPOMD_FILE and new.name.startswith(cache.name)
    if not (settings.enabled and is_in_cache and (repo.gitmeta or repo.upstream.is_remote)):
        return
    for name, value in config.proxy_environment().items():
        os.environ.setdefault(name, value)
    check_size(index.stat().st_size, DEFAULT_LIMITS.repomd_bytes, REPOMD_FILE)
    repomd, old = parse_repomd(index.read_bytes()), Originals(cache / inner)
    store = cache.parent / STORES / cache.name
    with Store(store).opened() as opened:
        _time_last_download(old, opened.state)
    records: List[Record] = []
    for record in _wanted(repomd, old):
        if old.holds(record):  # zypper would download even an unchanged file again
            with contextlib.suppress(FileExistsError):
                os.link(str(old.path(record)), str(index.with_name(old.path(record).name)))
        else:
            records.append(record)
    fill(repo, settings, Order(repomd, records, old, index.parent, store))
    drop_unused_stores(store.parent, settings.keep_unused)


def _wanted(repomd: Repomd, old: Originals) -> List[Record]:
    """List the files that zypper will ask for.

    That depends on its build, its locales and its environment, so the old cache is the best guide.
    """

    def is_wanted(type: str) -> bool:
        if old.repomd and type in old.repomd.records:
            return old.record(type) is not None
        is_skipped = type.startswith(("filelists", "other", "susedata.")) or type.endswith("_db")
        return not (is_skipped or f"{type}_zck" in repomd.records)

    return [record for record in repomd.records.values() if is_wanted(record.type)]


def _time_last_download(old: Originals, state: SavedState) -> None:
    """Learn the link's speed from when the files that were left to zypper last time arrived."""
    left = [old.path(record).stat() for record in map(old.record, state.declined) if record]
    arrived = [file for file in left if file.st_mtime > state.made_at]
    if arrived:
        seconds = max(file.st_mtime for file in arrived) - state.made_at
        time_download(state, sum(file.st_size for file in arrived), seconds)


def _upstream(options: Options, variables: Dict[str, str]) -> UpstreamConfig:
    urls = [url for url in split_list(options.get("baseurl", "")) if url.startswith("http")]
    query = dict(parse_qsl(urlsplit(urls[0]).query)) if urls else {}
    proxy = query.get("proxy") or options.get("proxy", "")
    if proxy not in ("", NO_PROXY):
        proxy = ("" if "://" in proxy else "http://") + proxy
        proxy += f":{query['proxyport']}" if query.get("proxyport") else ""
        proxy = with_login(proxy, query.get("proxyuser"), query.get("proxypass"))
    network = Network(
        proxy=proxy,
        sslclientcert=query.get("ssl_clientcert", ""),
        sslclientkey=query.get("ssl_clientkey", ""),
        sslverify=query.get("ssl_verify") != "no",
    )
    baseurls = tuple(_mirror_url(url, options.get("path", "")) for url in urls)
    lists = options.get("mirrorlist", ""), options.get("metalink", "")
    return UpstreamConfig(baseurls, *lists, network, tuple(variables.items()))


def _mirror_url(baseurl: str, path: str) -> str:
    parts = urlsplit(join_url(baseurl, path.strip("/")))
    kept = (pair for pair in parts.query.split("&") if not pair.startswith(_OWN_PARAMETERS))
    return parts._replace(query="&".join(kept)).geturl()

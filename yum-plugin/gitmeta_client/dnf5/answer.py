"""Telling the plugin how to load a repository. dnf5/load.cpp applies these fields:

load      usual      dnf5 goes its own way
          expired    the same, but it must not take the cache for fresh
          cached     it loads the cache as it is, and cannot download
          verified   the same, and without repo_gpgcheck, which the client has made
          refused    a command that loads this repository fails
pinned    1 if the repository may be neither skipped nor downloaded
receipt   a file that must still be there after the load
stamp     STAMP:PATH of a solv cache; if dnf5 writes that, solv/seals.py must be run with these
baseurl   where to get packages once the load is over
option    NAME=VALUE, to set along with `baseurl`
alone     1 if those options are for the gitmeta server, and must reach no other host
"""

from typing import List

from gitmeta_client.cache.output import Output
from gitmeta_client.dnf5.records import Fields
from gitmeta_client.host.repo import Repo, Verdict
from gitmeta_client.request import Request
from gitmeta_format.errors import GitmetaError

_LIST_SECONDS = 3  # a pinned machine may have no route to upstream, and must not wait long for it


def refusal() -> Fields:
    return Fields(load=["refused"])


def load_fields(repo: Repo, verdict: Verdict) -> Fields:
    if not verdict.ready:
        return Fields(load=["expired" if verdict.stale else "usual"], stamp=list(verdict.stamps))
    record = Fields(load=["verified" if verdict.verified else "cached"], stamp=list(verdict.stamps))
    if verdict.pinned:
        record["pinned"] = ["1"]
    if verdict.pinned or (verdict.verified and repo.keys):
        record["receipt"] = [str(Output(repo.cache).receipt_path)]
    return record


def kept_package_fields(request: Request, verdict: Verdict, may_ask: bool) -> Fields:
    """Return the fields that put the server first. dnf5 uses no baseurl beside a mirror list."""
    from gitmeta_client.host.packages import download_options  # most runs need none of this

    record = Fields(option=["metalink=", "mirrorlist="])
    for name, value in download_options(request, verdict).items():
        if isinstance(value, list):
            record[name] = value
        else:
            record["option"].append(f"{name}={value}")
    if verdict.packages_login is not None:
        record["alone"] = ["1"]
    elif may_ask and request.upstream and request.upstream.list_url:
        record["baseurl"] += listed_mirrors(request)
    return record


def lacks_mirrors(repo: Repo, verdict: Verdict) -> bool:
    """Whether dnf5 knows no URL for a package, since the pull had no need of the mirror list."""
    has_list = (repo.cache / repo.upstream.list_file).exists()
    return verdict.verified and bool(repo.upstream.list_url) and not (has_list or verdict.packages)


def listed_mirrors(request: Request) -> List[str]:
    """Return the mirrors in upstream's list, or none if it cannot be had."""
    from gitmeta_client.host.packages import package_mirrors

    assert request.upstream
    network = request.upstream.network._replace(timeout=_LIST_SECONDS)
    upstream = request.upstream._replace(network=network, countme=None)
    try:
        return package_mirrors(request._replace(upstream=upstream))
    except GitmetaError:
        return []

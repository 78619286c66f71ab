"""Telling the plugin how to load a repository. dnf5/load.cpp applies these fields:

load       usual      dnf5 goes its own way
           expired    the same, but it must not take the cache for fresh
           cached     it loads the cache as it is, and cannot download
           verified   the same, and without repo_gpgcheck, which the client has made
           refused    a command that loads this repository fails
pinned     1 if the repository may be neither skipped nor downloaded
receipt    a file that must still be there after the load
packages   a baseurl to ask for packages first, with `username` and `password`
"""

from gitmeta_client.cache.output import Output
from gitmeta_client.dnf5.records import Record
from gitmeta_client.host.session import Repo, Verdict


def refusal() -> Record:
    return Record(load=["refused"])


def answer(repo: Repo, verdict: Verdict) -> Record:
    if not verdict.ready:
        return Record(load=["expired" if verdict.stale else "usual"])
    record = Record(load=["verified" if verdict.verified else "cached"])
    if repo.is_pinned:
        record["pinned"] = ["1"]
    if repo.is_pinned or (verdict.verified and repo.keys):
        record["receipt"] = [str(Output(repo.cache).receipt_path)]
    if verdict.packages:
        record["packages"] = [verdict.packages]
    return record

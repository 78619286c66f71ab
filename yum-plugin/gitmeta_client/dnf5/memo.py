"""Saying what an answer rests on, so that the plugin can use it again without starting Python.

The plugin keeps an answer that has these fields, for as long as dnf5's settings stay the same:

    input    a file or folder that was read for the answer; any change to it ends the memo
    cache    the same, for one that the pull or the load may still change in this run
    covers   what a later run may want: type:NAME, switch, or one of the FLAGS in question.cpp
    ages     1 if the memo also ends when the cache reaches metadata_expire
    tag      a tag at one server; the memos of one run that share it must agree on `move`
"""

from pathlib import Path
from typing import Iterable, List

from gitmeta_client.cache.output import Output
from gitmeta_client.dnf5.answer import lacks_mirrors
from gitmeta_client.dnf5.command import URL_FLAGS
from gitmeta_client.dnf5.question import EXPIRED, SETTINGS_PATH, Invocation, wanted_types
from gitmeta_client.dnf5.records import Fields
from gitmeta_client.host import moves
from gitmeta_client.host.repo import Repo, Verdict
from gitmeta_client.request import Request

_OPTIONAL_TYPES = ("all", "appstream", "comps", "filelists", "other", "presto", "updateinfo")


def idle_memo(run: Invocation, repo: Repo, covers_switch: bool) -> Fields:
    """Return the memo for a repository that gitmeta leaves alone, whatever its cache holds."""
    flags = ["--refresh", "--download-metadata", "--dump-repo-config", *URL_FLAGS]
    return Fields(
        input=_inputs(run),
        cache=_stores(run, repo),
        covers=flags
        + ["switch"] * covers_switch
        + _type_wants([*run.optional_types, *_OPTIONAL_TYPES]),
    )


def cache_memo(run: Invocation, repo: Repo, request: Request, verdict: Verdict) -> Fields:
    """Return the memo for an answer that holds while the cache is unchanged and fresh."""
    receipt = Output(repo.cache).receipt if verdict.verified else None
    held = [name for name in _OPTIONAL_TYPES if receipt and receipt.covers(wanted_types([name]))]
    knows_urls = run.command.prints_urls or not lacks_mirrors(repo, verdict)
    stays_on = run.switched_on or repo.store.exists()  # else the switch has a store to make
    parts = ("repodata", EXPIRED, repo.upstream.list_file)
    caches = [folder / repo.cache.name / part for folder in _cachedirs(run, repo) for part in parts]
    memo = Fields(
        input=_inputs(run, request.keys.local_paths if request.keys else ()),
        cache=_stores(run, repo) + [str(path) for path in caches],
        covers=[*URL_FLAGS * knows_urls, *["switch"] * stays_on],
        ages=["1"],
    )
    memo["covers"] += _type_wants(run.optional_types + held)
    memo.update(tag=sorted(moves.tags_of(request)), move=[moves.move_of(repo)])
    return memo


def _inputs(run: Invocation, keys: Iterable[Path] = ()) -> List[str]:
    """List the files whose change ends a memo. This module is among them, so an upgrade counts."""
    return [str(path) for path in (__file__, SETTINGS_PATH, *run.repo_files.paths, *keys)]


def _cachedirs(run: Invocation, repo: Repo) -> List[Path]:
    return [repo.cache.parent, *filter(None, [run.system_cachedir])]


def _stores(run: Invocation, repo: Repo) -> List[str]:
    caches = (folder / repo.cache.name for folder in _cachedirs(run, repo))
    return [str(repo._replace(cache=cache).store) for cache in caches]


def _type_wants(optional_types: Iterable[str]) -> List[str]:
    return [f"type:{name}" for name in optional_types]

"""Saying what an answer rests on, so that the plugin can use it again without starting Python.

dnf5/memo.cpp keeps an answer that has these fields, for as long as dnf5's settings stay the same:

    input    a file or folder that was read for the answer; any change to it ends the memo
    cache    the same, for one that the pull or the load may still change in this run
    covers   what a later run may want: type:NAME, switch, --refresh or --download-metadata
    ages     1 if the memo also ends when the cache reaches metadata_expire
"""

from pathlib import Path
from typing import List

from gitmeta_client.cache.output import Output
from gitmeta_client.dnf5.question import EXPIRED, Run, wanted_types
from gitmeta_client.dnf5.records import Record
from gitmeta_client.host.session import Repo
from gitmeta_client.host.settings import Settings

_OPTIONAL_TYPES = ("all", "appstream", "comps", "filelists", "other", "presto", "updateinfo")


def memo_fields(run: Run, settings: Settings, settings_file: Path, repo: Repo) -> Record:
    inputs = [Path(__file__), settings_file, *run.repo_files.paths]
    receipt = Output(repo.cache).receipt
    is_on = run.switched_on or settings.always or repo.is_pinned or repo.store.exists()
    has_source = bool(repo.gitmeta or settings.server or repo.upstream.list_url)
    covers = ["switch"] if is_on or not has_source else []
    types = [*run.optional_types]
    if receipt or (is_on and has_source) or run.system_cachedir:
        inputs += repo.keys.local_paths if repo.keys else []
        types += [t for t in _OPTIONAL_TYPES if receipt and receipt.covers(wanted_types([t]))]
        record = Record(ages=["1"], cache=_cache_paths(run, repo))
    else:  # gitmeta leaves this repository alone, whatever becomes of its cache
        covers += ["--refresh", "--download-metadata"]
        types += _OPTIONAL_TYPES
        record = Record(cache=[str(repo.store)])
    record["input"] = [str(path) for path in inputs]
    record["covers"] = covers + [f"type:{name}" for name in types]
    return record


def _cache_paths(run: Run, repo: Repo) -> List[str]:
    caches = [repo.cache, *([run.system_cachedir / repo.cache.name] if run.system_cachedir else [])]
    names = ("repodata", EXPIRED, repo.upstream.list_file)
    return [str(repo.store), *(str(cache / name) for cache in caches for name in names)]

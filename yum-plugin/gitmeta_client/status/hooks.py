"""The report's parts for zypper and yum 3, and the accounts, which dnf's part shows too."""

import glob
import time
from pathlib import Path
from typing import Dict, Iterable, Iterator, Tuple

from gitmeta_client.cache.state import SavedState, read_state
from gitmeta_client.cache.store import Store
from gitmeta_client.host.repo import SWITCH
from gitmeta_client.host.repofiles import RepoFiles, read_sections, under
from gitmeta_client.host.settings import SETTINGS_FILE, Settings, read_settings
from gitmeta_client.source import may_be_pinned
from gitmeta_client.status.machine import is_set, with_variables
from gitmeta_client.yum3 import hook as yum3
from gitmeta_client.zypper import config as zypper
from gitmeta_format.repofile import split_list
from gitmeta_format.text import human_age, human_bytes, printable

Row = Tuple[str, str]


def zypper_status(root: Path) -> Iterator[str]:
    """Yield the lines of the report; none if the system under `root` has no zypper repository."""
    config = zypper.ZypperConfig(root)
    if not under(root, zypper.PLUGIN).exists():
        if config.repos():
            yield "zypper: gitmeta is off: the package gitmeta-zypper is not installed."
    elif not read_settings(config.settings_files).enabled:
        yield f"zypper: gitmeta is off: {SETTINGS_FILE} has enabled=0."
    else:
        yield "zypper: gitmeta is on in every refresh."
        for alias, options in sorted(config.repos().items()):
            if is_set(options, "enabled"):
                store = config.raw_cache / zypper.STORES / zypper.folder_name(alias)
                yield from section(f"{alias} (zypper)", _rows(options, store))


def yum3_status(root: Path) -> Iterator[str]:
    """Yield the lines of the report; none if the system under `root` lacks the plugin."""
    if not under(root, yum3.PLUGIN).exists():
        return
    yum_conf = under(root, "/etc/yum.conf")
    main = read_sections(yum_conf).get("main", {})
    settings = read_settings([under(root, "/etc/yum/pluginconf.d") / SETTINGS_FILE])
    if not settings.enabled:
        yield f"yum 3: gitmeta is off: {SETTINGS_FILE} has enabled=0."
        return
    reposdirs = split_list(main.get("reposdir", "/etc/yum.repos.d /etc/yum/repos.d"))
    sections = RepoFiles(yum_conf, [under(root, path) for path in reposdirs], root).read({})
    enabled = {id: options for id, (_, options) in sections.items() if is_set(options, "enabled")}
    is_always_on = enabled.pop(SWITCH, None) is not None or settings.always
    yield f"yum 3: {when_on(settings._replace(always=is_always_on))}"
    for id, options in sorted(enabled.items()):
        # Only yum knows its variables, so take the cache of this id that was used last.
        name = f"{main.get('cachedir', '/var/cache/yum').strip('/')}/{id}/{yum3.STORE}"
        stores = root.glob(with_variables(glob.escape(name), "*"))
        store = max(stores, key=lambda path: path.stat().st_mtime, default=root / name)
        yield from section(f"{id} (yum 3)", _rows(options, store))


def when_on(settings: Settings) -> str:
    runs = "every run" if settings.always else "runs with --enablerepo=gitmeta"
    stays = ", and stays on after one" * (settings.stay_on and not settings.always)
    return f"gitmeta is on in {runs}{stays}."


def section(name: str, rows: Iterable[Row]) -> Iterator[str]:
    yield from ("", printable(name))
    yield from (f"  {label + ':':<12}{printable(text)}" for label, text in rows)


def account_rows(state: SavedState) -> Iterator[Row]:
    """Yield the rows on bytes fetched and saved.

    Beside zchunk, nobody knows what dnf would have downloaded, or did in a fallback.
    """
    moved, plain = (size + state.fallback_bytes for size in (state.fetched_bytes, state.full_bytes))
    if state.has_zchunk:
        unknown = "the saving is not known, since upstream offers zchunk"
        yield "fetched", f"{human_bytes(state.fetched_bytes)}; {unknown}"
    elif plain:  # a fallback saves nothing, so its download counts on both sides
        sizes = f"fetched {human_bytes(moved)} for {human_bytes(plain)} of full downloads"
        yield "saved", f"{'-' * (plain < moved)}{human_bytes(abs(plain - moved))} ({sizes})"
    if state.fallbacks:
        size = "the metadata" if state.has_zchunk else f"about {human_bytes(state.fallback_bytes)}"
        yield "fallbacks", f"{state.fallbacks}, in which dnf downloaded {size}"


def _rows(options: Dict[str, str], store: Path) -> Iterator[Row]:
    state, (commit, _) = read_state(store), Store(store).snapshot()
    if may_be_pinned(options.get("gitmeta", "")):
        yield "refused", "it is pinned; use the time-travel baseurl in place of its gitmeta= line"
        return
    if commit:
        yield from (("source", state.source), ("snapshot", commit.snapshot[:12]))
    if state.made_at:
        yield "last run", f"{human_age(time.time() - state.made_at)} ago"
    else:
        yield "not in use", "no run with gitmeta has needed new metadata yet"
    if state.error:
        yield "last error", state.error
    yield from (("downloaded", f"{type}: {why}") for type, why in sorted(state.declined.items()))
    yield from account_rows(state)

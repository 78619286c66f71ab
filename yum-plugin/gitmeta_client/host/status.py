"""`gitmeta-client status`: what gitmeta has done for each repository, from files alone."""

import glob
import re
import time
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Tuple

from gitmeta_client.cache.output import Output, Receipt
from gitmeta_client.cache.state import State, read_state
from gitmeta_client.host.repo import STORES, SWITCH, Repo
from gitmeta_client.host.repofiles import DNF_CONF, PLUGIN_CONF_DIR, RepoFiles, read_sections, under
from gitmeta_client.host.requests import machine_pin
from gitmeta_client.host.session import Session
from gitmeta_client.host.settings import SETTINGS_FILE, Settings, read_settings
from gitmeta_client.request import SolvFiles, UpstreamConfig
from gitmeta_client.solv import state as solv_state
from gitmeta_client.source import parse_source
from gitmeta_format.errors import UsageError
from gitmeta_format.repofile import parse_flag, split_list, substitute
from gitmeta_format.repomd import parse_repomd
from gitmeta_format.text import human_age, human_bytes, printable

_REPOSDIRS = "/etc/yum.repos.d /etc/yum/repos.d /etc/distro.repos.d /usr/share/dnf5/repos.d"
_CACHEDIRS = ("/var/cache/dnf", "/var/cache/libdnf5")
_VARIABLE = re.compile(r"\$\{?(\w+)")

Row = Tuple[str, str]


def status(root: Path) -> Iterator[str]:
    """The lines of the report on the system under `root`."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder")
    dnf_conf = under(root, DNF_CONF)
    main = read_sections(dnf_conf).get("main", {})
    reposdirs = [under(root, path) for path in split_list(main.get("reposdir", _REPOSDIRS))]
    chosen = [main[key] for key in ("cachedir", "system_cachedir") if key in main]
    cachedirs = [under(root, path) for path in chosen or _CACHEDIRS]
    mistakes: List[str] = []
    settings = read_settings([under(root, PLUGIN_CONF_DIR) / SETTINGS_FILE], mistakes.append)
    sections = RepoFiles(dnf_conf, reposdirs, root).read({})
    switch = sections.pop(SWITCH, None)
    if switch and _is_enabled(switch.options):
        settings = settings._replace(always=True)

    yield _mode(settings)
    yield from map(printable, mistakes)
    if not sections:
        yield "No repository is configured."
    for id, (_, options) in sorted(sections.items()):
        if "gitmeta" in options or _is_enabled(options):
            yield ""
            yield printable(id)
            for label, text in _rows(_repo(id, options, cachedirs), options, settings):
                yield f"  {label + ':':<12}{printable(text)}"


def _is_enabled(options: Dict[str, str]) -> bool:
    try:
        return parse_flag(options.get("enabled", "1"))
    except UsageError:  # dnf keeps the default
        return True


def _mode(settings: Settings) -> str:
    if not settings.enabled:
        return f"gitmeta is off, and no pin holds: {SETTINGS_FILE} has enabled=0."
    runs = "every run" if settings.always else "runs with --enablerepo=gitmeta"
    stays = ", and stays on after one" * (settings.stay_on and not settings.always)
    pinned = f" This machine is pinned to {settings.pin}." * bool(settings.pin)
    return f"gitmeta is on in {runs}{stays}.{pinned}"


def _repo(id: str, options: Dict[str, str], cachedirs: List[Path]) -> Repo:
    """A cache's name depends on dnf's variables, so take the one of this id that was used last."""
    name = substitute(glob.escape(id), dict.fromkeys(_VARIABLE.findall(id), "*"))
    pattern = f"{name}-{'[0-9a-f]' * 16}"
    caches = [
        cachedir / path.name
        for cachedir in cachedirs
        for folder in (cachedir, cachedir / STORES)
        for path in folder.glob(pattern)
    ]
    cache = max(caches, key=_last_use, default=cachedirs[0] / "none")
    upstream = UpstreamConfig(
        tuple(split_list(options.get("baseurl", ""))),
        options.get("mirrorlist", ""),
        options.get("metalink", ""),
    )
    return Repo(id, cache, upstream, None, options.get("gitmeta", ""), solv=_solv_files(cache))


def _solv_files(cache: Path) -> SolvFiles:
    id = cache.name.rpartition("-")[0]
    return (
        SolvFiles.of_dnf5(cache, id)
        if (cache / "solv").is_dir()
        else SolvFiles.of_dnf4(cache.parent, id)
    )


def _last_use(cache: Path) -> float:
    store = cache.parent / STORES / cache.name
    return max(Output(cache).checked, store.stat().st_mtime if store.exists() else 0)


def _rows(repo: Repo, options: Dict[str, str], settings: Settings) -> Iterator[Row]:
    output, state = Output(repo.cache), read_state(repo.store)
    obstacle = _obstacle(repo, options, settings)
    if obstacle:
        yield "not in use", obstacle
    elif output.receipt:
        yield from _snapshot_rows(output.receipt, output.checked)
        if repo.solv:
            yield "patching", solv_state.describe(repo.solv) if settings.patch_solv else "off"
        if state.error:
            yield "last error", state.error
    else:
        yield "not in use", _why_idle(repo, settings, output, state)
    if not settings.enabled and (repo.is_pinned or machine_pin(repo, settings)):
        yield "warning", "its pin does not hold, and dnf takes upstream's newest"
    elif settings.pin and state.server_lacks:
        yield "warning", "it is not on the server, so the machine's pin does not cover it"
    yield from _account_rows(state)


def _account_rows(state: State) -> Iterator[Row]:
    """A fallback saves nothing, so its download counts on both sides."""
    moved, plain = (size + state.fallback_bytes for size in (state.fetched_bytes, state.full_bytes))
    if plain:
        sizes = f"fetched {human_bytes(moved)} for {human_bytes(plain)} of full downloads"
        yield "saved", f"{'-' * (plain < moved)}{human_bytes(abs(plain - moved))} ({sizes})"
    if state.fallbacks:
        size = human_bytes(state.fallback_bytes)
        yield "fallbacks", f"{state.fallbacks}, in which dnf downloaded about {size}"


def _snapshot_rows(receipt: Receipt, checked: float) -> Iterator[Row]:
    now, published = time.time(), parse_repomd(receipt.repomd.encode("latin-1")).timestamp
    notes = [" (pinned)" * bool(receipt.terms.pin), " (signed)" * bool(receipt.terms.keys)]
    ages = [f"published {human_age(now - published)} ago"] if published else []
    ages += [f"checked {human_age(now - checked)} ago"] if checked else ["its files are missing"]
    yield "source", receipt.source
    yield "snapshot", receipt.snapshot[:12] + "".join(notes)
    yield "age", ", ".join(ages)


def _obstacle(repo: Repo, options: Dict[str, str], settings: Settings) -> Optional[str]:
    """What in the settings keeps gitmeta from this repository."""
    if not settings.enabled:
        return "gitmeta is off"
    if not _is_enabled(options):
        return "the repository is disabled"
    try:
        for url in split_list(repo.gitmeta):
            if "$" not in url:  # only dnf knows the variables
                parse_source(url)
    except UsageError as error:
        return f"its gitmeta= line is wrong: {error}"
    if Session(settings, True, print, print).may_have_source(repo):
        return None
    if not repo.upstream.is_remote:
        return "it has no gitmeta= line, and is not fetched by HTTP"
    mirror = "its mirror has no gitmeta files" if settings.discover else "discover=0"
    return f"it has no gitmeta= line, {SETTINGS_FILE} has no server= line, and {mirror}"


def _why_idle(repo: Repo, settings: Settings, output: Output, state: State) -> str:
    if state.error:
        return f"the last pull failed: {state.error}"
    if state.server_lacks:
        return "the server does not mirror it"
    if not output.repomd and (repo.store.exists() or settings.always):
        return "its cache is empty; the next dnf run fills it"
    if not repo.store.exists():
        return "no dnf run has had gitmeta on yet"
    if state.channel:
        return "dnf downloaded the metadata itself, as it does in a run without gitmeta"
    return "dnf's own download is current, so nothing has been cloned; deltas start from it"

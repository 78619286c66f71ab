"""The report for people: what gitmeta has done for each repository."""

import time
from typing import Iterator, Optional

from gitmeta_client.cache.output import Output, Receipt
from gitmeta_client.cache.state import SavedState, read_state
from gitmeta_client.host.repo import PinError, Repo
from gitmeta_client.host.session import Session
from gitmeta_client.host.settings import SETTINGS_FILE, Settings
from gitmeta_client.solv import library
from gitmeta_client.solv.seals import Unpatchable
from gitmeta_client.source import parse_source
from gitmeta_client.status.facts import BASEURL, RepoFacts, gather
from gitmeta_client.status.hooks import Row, account_rows, section, when_on
from gitmeta_client.status.machine import Configured, Machine
from gitmeta_format.compression import frames
from gitmeta_format.errors import UsageError
from gitmeta_format.repofile import split_list
from gitmeta_format.repomd import parse_repomd
from gitmeta_format.text import human_age, printable


def status(machine: Machine) -> Iterator[str]:
    """Yield the lines of the report."""
    if machine.stopped_by:
        raise PinError(machine.stopped_by)
    facts = gather(machine)
    yield _mode(machine)
    yield from map(printable, facts.warnings)
    if facts.bypassing_programs:
        yield (
            f"These programs load no gitmeta plugin, and take upstream's newest in spite of a pin: "
            f"{', '.join(facts.bypassing_programs)}. A tag's baseurl holds for them too."
        )
    if not machine.has_repos:
        yield "No repository is configured."
    by_id = {each.id: each for each in facts.repositories}
    for configured in machine.repos:
        rows = _rows(configured, by_id.get(configured.repo.id), machine.settings)
        yield from section(configured.name, rows)


def _mode(machine: Machine) -> str:
    settings = machine.settings
    if not machine.loads_plugins:
        return "gitmeta is off, and no pin holds: dnf.conf has plugins=0."
    if not settings.enabled:
        return f"gitmeta is off, and no pin holds: {SETTINGS_FILE} has enabled=0."
    return when_on(settings) + f" This machine is pinned to {settings.pin}." * bool(settings.pin)


def _rows(configured: Configured, facts: Optional[RepoFacts], settings: Settings) -> Iterator[Row]:
    repo = configured.repo
    output, state = Output(repo.cache), read_state(repo.store)
    if facts and facts.pinned_by:
        yield "pinned", _pin(facts)
    obstacle = _obstacle(configured, settings)
    if obstacle:
        yield "not in use", obstacle
    elif output.receipt:
        yield from _snapshot_rows(output.receipt, output.checked)
        yield "patching", _patching(state) if settings.patch_solv else "off"
        if state.error:
            yield "last error", state.error
    else:
        yield "not in use", _why_idle(repo, settings, output, state)
    yield from (("warning", warning) for warning in (facts.warnings if facts else ()))
    yield from account_rows(state)


def _pin(facts: RepoFacts) -> str:
    where = f"{facts.release}/{facts.channel} at {facts.tag}" if facts.tag else "to no channel yet"
    how = "by its baseurl" if facts.pinned_by == BASEURL else "by the plugin"
    bound = facts.bound_by and f"bound by {facts.bound_by}"
    return ", ".join(filter(None, [where, facts.move, how, bound]))


def _patching(state: SavedState) -> str:
    try:
        library.version()
    except Unpatchable as error:
        return f"not available: {error}"
    if not frames.libsolv_reads_zstd():
        return "not available: libzstd is missing, or libsolv was built without it"
    left = [f"; dnf parsed {type}: {reason}" for type, reason in state.declined.items()]
    return (f"in use for {', '.join(state.patched)}" if state.patched else "ready") + "".join(left)


def _snapshot_rows(receipt: Receipt, checked: float) -> Iterator[Row]:
    now, published = time.time(), parse_repomd(receipt.repomd.encode("latin-1")).timestamp
    notes = [" (pinned)" * bool(receipt.terms.pin), " (signed)" * bool(receipt.terms.keys)]
    ages = [f"published {human_age(now - published)} ago"] if published else []
    ages += [f"checked {human_age(now - checked)} ago"] if checked else ["its files are missing"]
    yield "source", receipt.source
    yield "snapshot", receipt.snapshot[:12] + "".join(notes)
    yield "age", ", ".join(ages)


def _obstacle(configured: Configured, settings: Settings) -> Optional[str]:
    """What in the settings keeps gitmeta from this repository."""
    repo = configured.repo
    if not settings.enabled:
        return "gitmeta is off"
    if not configured.is_enabled:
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


def _why_idle(repo: Repo, settings: Settings, output: Output, state: SavedState) -> str:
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

"""What is pinned to which move. Text, JSON and Prometheus all show these facts."""

import contextlib
from typing import List, NamedTuple, Optional

from gitmeta_client.cache.output import Output
from gitmeta_client.cache.state import read_state
from gitmeta_client.host.moves import move_of
from gitmeta_client.host.pins import Pins
from gitmeta_client.host.repo import Repo
from gitmeta_client.host.settings import Settings
from gitmeta_client.source import Source, parse_source
from gitmeta_client.status.bypass import bypassing_programs
from gitmeta_client.status.machine import Configured, Machine, with_variables
from gitmeta_format.errors import BadData, UsageError
from gitmeta_format.names import parse_channel
from gitmeta_format.repofile import split_list
from gitmeta_format.repomd import parse_repomd

BASEURL, PLUGIN = "baseurl", "plugin"
_TIMER_SECONDS = 3 * 3600  # the longest pause of gitmeta-refresh.timer


class RepoFacts(NamedTuple):
    """What is known of one repository.

    The fields are the keys of `status --json`. None stands for "not known".
    """

    id: str
    pinned_by: Optional[str]  # BASEURL or PLUGIN; None if it is not pinned
    release: Optional[str]
    channel: Optional[str]
    tag: Optional[str]  # or a date or an id
    bound_by: Optional[str]  # what showed the machine's pin that this is the channel
    move: Optional[str]  # that the cache holds
    snapshot: Optional[str]
    published: Optional[int]  # Unix times
    checked: Optional[int]
    error: Optional[str]
    warnings: List[str]


class Facts(NamedTuple):
    enabled: bool
    pin: Optional[str]
    bypassing_programs: List[str]  # empty unless some pin rests on the plugin
    warnings: List[str]
    repositories: List[RepoFacts]


def gather(machine: Machine) -> Facts:
    settings = machine.settings
    repos = [_repo_facts(each, machine) for each in machine.repos if each.is_enabled]
    needs_plugin = any(repo.pinned_by == PLUGIN for repo in repos)
    programs = bypassing_programs(machine) if needs_plugin else []
    return Facts(settings.enabled, settings.pin or None, programs, machine.mistakes, repos)


def _repo_facts(configured: Configured, machine: Machine) -> RepoFacts:
    repo, settings = configured.repo, machine.settings
    pins, output = Pins(settings), Output(repo.cache)
    binding, is_held = pins.binding(repo), pins.holds(repo)
    warnings = [pins.warning(repo)] if settings.enabled else []
    if is_held and not (settings.enabled and machine.loads_plugins):
        is_held, warnings = False, ["its pin does not hold, since the plugin is off"]
    elif pins.needs_binding(repo) and binding is None:
        warnings = ["it is not bound to a channel yet; dnf stops unless its next run finds one"]
    is_in_use = is_held or repo.gitmeta or settings.server or repo.store.exists()
    if settings.enabled and is_in_use and 0 <= repo.metadata_expire < _TIMER_SECONDS:
        warnings.append(
            f"metadata_expire is only {repo.metadata_expire:g} seconds, so a program without "
            "plugins, such as rhsmcertd, downloads all of the metadata again; see dnf-gitmeta(8)"
        )
    cached = output.upstream_repomd
    is_served = repo.served_selector and (not cached or repo.upstream.note_in(cached))
    wanted = _pinned_source(repo, settings, pins) if is_held else None
    if not is_held and is_served:
        wanted = repo.upstream.served[0]
    held = _source_of(output)
    # A cache from before the pin, or from under another one, is at no move of this one.
    is_current = not is_held or bool(held and wanted and held.pin == wanted.pin)
    source = held if held and is_current else wanted
    if cached and not is_current:
        warnings.append(
            "its cache does not hold the pin; a program without the plugin may have run"
        )
    return RepoFacts(
        id=repo.id,
        pinned_by=PLUGIN if is_held else BASEURL if is_served else None,
        release=source.name.release if source else None,
        channel=source.channel if source else None,
        tag=wanted.pin if wanted else None,
        bound_by=binding.by if binding and binding.channel else None,
        move=(move_of(repo) or None) if wanted and is_current else None,
        snapshot=output.receipt.snapshot if output.receipt else None,
        published=_published(cached),
        checked=int(output.checked) or None,
        error=machine.stopped_by or read_state(repo.store).error or None,
        warnings=list(filter(None, warnings)),
    )


def _pinned_source(repo: Repo, settings: Settings, pins: Pins) -> Optional[Source]:
    """Return what the plugin holds a repository to."""
    binding = pins.binding(repo)
    if binding:
        release, channel = parse_channel(binding.channel)
        return Source(f"/{release}.git", channel, settings.tag_for(binding.release))
    for url in split_list(repo.gitmeta)[:1]:
        with contextlib.suppress(UsageError):
            source = parse_source(with_variables(url))
            return source._replace(pin=source.pin or settings.tag_for(source.name.release))
    return None


def _source_of(output: Output) -> Optional[Source]:
    with contextlib.suppress(UsageError):
        return parse_source(output.receipt.source) if output.receipt else None
    return None


def _published(repomd: bytes) -> Optional[int]:
    with contextlib.suppress(BadData):
        return parse_repomd(repomd).timestamp or None
    return None
